/** A call's deadline is this long after its skill's timeout. There it stops holding its limits. */
export const DEADLINE_MARGIN_MS = 4000;

/** A replica that cannot reach the database holds an answer for at least this long. */
export const ANSWER_HELD_MS = 30_000;

/** How long past its deadline a call is left open, for an answer that came just in time. */
export const CLOSING_GRACE_MS = ANSWER_HELD_MS - DEADLINE_MARGIN_MS;
