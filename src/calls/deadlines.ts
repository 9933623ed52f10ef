/** A call's deadline is this long after its skill's timeout. It then stops counting as running. */
export const DEADLINE_MARGIN_MS = 4000;

/** During a database outage, a replica keeps trying to save an answer for at least this long. */
export const ANSWER_HELD_MS = 30_000;

/** How long past its deadline a call is left open, for an answer that came just in time. */
export const CLOSING_GRACE_MS = ANSWER_HELD_MS - DEADLINE_MARGIN_MS;

/** The longest wait for a caller's answer. A token is checked only when its request arrives. */
export const LONGEST_WAIT_MS = 600_000;
