// What many accounts have used in a month, read in one statement. An account's month starts on its
// `renewsOn`, so each account has its own period.

import { ROLLING_WINDOW_MS, TOTAL, type Limit } from '../../contract/limits.js';
import { REFUSALS } from '../../contract/outcomes.js';
import { PERIOD_MS, periodAround, startOf } from '../../contract/periods.js';
import type { Span } from '../../metering/ledger/slices.js';
import type { Queryable } from '../../metering/policy/policy-tables.js';
import { join, sql, type Sql } from '../../platform/database/sql.js';
import { toStored } from '../../platform/database/stored-text.js';

/** In millionths. `credits` is the balance, and is null unless the account has had some. */
type Amounts = [cost: string, held: string, credited: string, credits: string | null];

/** An account's use of one pool in one window. */
type Use = [pool: string, window: Limit['window'], calls: number, ...Amounts];

export interface AccountMonth extends Span {
  uses: Use[];
}

const ROLLING_WINDOWS = Object.entries(ROLLING_WINDOW_MS).map(
  ([name, ms]) => sql`(${name}::text, now() - ${ms}::integer * INTERVAL '1 ms')`,
);

/** The account's month that starts in the calendar month `2027-01`, or else its present one. */
function periodOf(month: string | undefined, renewsOn = 1): Span {
  const moment = month ? startOf('month', Date.parse(month), 1) - 1 : Date.now();
  const { start, end } = periodAround('month', moment, renewsOn);
  return { from: start, to: end };
}

/**
 * The present use of every window, from the limiter's own tables. A rolling window also counts the
 * calls that never reached their skill, which is close enough to rank by.
 */
export function presentUse(isWanted: Sql): Sql {
  return sql`
    SELECT place, pool, name, sum(calls), sum(cost), sum(held), sum(credited), NULL::numeric FROM (
      SELECT account, pool, day, calls, cost, 0 AS held, credited FROM usage_days
      WHERE ${isWanted} AND subject = ''
      UNION ALL SELECT account, pool, day, day_count, 0, 0, 0 FROM meters WHERE ${isWanted}
      UNION ALL SELECT account, pool, day, 0, 0, hold, 0 FROM running_calls
                WHERE ${isWanted} AND hold > 0 AND deadline > now()
    ) days JOIN periods USING (account)
    JOIN (VALUES ('month', NULL), ('day', utc_day(now()))) windows (name, since)
      ON day >= coalesce(since, first_day)
    GROUP BY place, pool, name
    UNION ALL
    SELECT place, ${TOTAL}::text, 'month', 0, 0, 0, 0, sum(remaining * (ends_at > now())::integer)
    FROM credits JOIN periods USING (account) WHERE ${isWanted} GROUP BY place
    UNION ALL
    SELECT place, pool, name, last_number - number + 1, 0, 0, 0, NULL
    FROM (SELECT * FROM meters WHERE ${isWanted} AND last_at > now() - INTERVAL '1 hour') m
    JOIN periods USING (account), (VALUES ${join(ROLLING_WINDOWS)}) windows (name, since), LATERAL (
      SELECT number FROM calls
      WHERE account = m.account AND pool = m.pool AND refused = false AND at > since
      ORDER BY at, number LIMIT 1) earliest`;
}

/** The use in any month, from the totals that are kept for ever. It agrees with the usage report. */
export function totaledUse(isWanted: Sql): Sql {
  return sql`
    SELECT place, pool, 'month', sum(calls), coalesce(sum(cost), 0), sum(held),
           coalesce(sum(credited), 0), NULL::numeric FROM (
      SELECT account, pool, day, calls - refused AS calls, cost, 0 AS held, credited FROM daily_totals
      WHERE ${isWanted} AND day = ANY (ARRAY(
        SELECT min(first_day) + generate_series(0, max(end_day) - min(first_day) - 1) FROM periods))
      UNION ALL SELECT account, pool, day, count, cost, 0, credited FROM pending_totals
                WHERE ${isWanted} AND outcome <> ALL (${REFUSALS}::text[])
      UNION ALL SELECT account, pool, day, 0, 0, hold, 0 FROM running_calls
                WHERE ${isWanted} AND hold > 0 AND deadline > now()
    ) days JOIN periods USING (account)
    WHERE day >= first_day AND day < end_day GROUP BY place, pool`;
}

/** Each account's month, in order. `used` is one of the queries above, and covers these accounts. */
export async function readMonths(
  db: Queryable,
  accounts: { id: string; renewsOn?: number }[],
  month: string | undefined,
  used: Sql,
): Promise<AccountMonth[]> {
  const months = accounts.map(({ renewsOn }): AccountMonth => ({
    uses: [],
    ...periodOf(month, renewsOn),
  }));
  const ids = accounts.map(({ id }) => toStored(id));
  const days = (end: keyof Span) => months.map((period) => period[end] / PERIOD_MS.day);
  // One JSON value, because the driver takes far longer over each row than JSON.parse does.
  const [{ rows }] = await db.$queryRaw<[{ rows: string | null }]>`
    WITH periods AS (
      SELECT account COLLATE "C", place - 1 AS place,
             DATE 'epoch' + first_day AS first_day, DATE 'epoch' + end_day AS end_day
      FROM unnest(${ids}::text[], ${days('from')}::integer[], ${days('to')}::integer[])
           WITH ORDINALITY given (account, first_day, end_day, place))
    SELECT json_agg(json_build_array(
      place, pool, name, calls, cost::text, held::text, credited::text, credits::text))::text AS rows
    FROM (${used}) used (place, pool, name, calls, cost, held, credited, credits)`;
  for (const [place, ...use] of JSON.parse(rows ?? '[]') as [number, ...Use][]) {
    months[place]!.uses.push(use);
  }
  return months;
}

/** Adds up one window's use, of a pool or of `total`. */
export function sumUp({ uses }: AccountMonth, ofPool = TOTAL, ofWindow: Limit['window'] = 'month') {
  const sum = { calls: 0, cost: 0n, held: 0n, credited: 0n, credits: null as bigint | null };
  for (const [pool, window, calls, cost, held, credited, credits] of uses) {
    if (window !== ofWindow || (ofPool !== TOTAL && pool !== ofPool)) continue;
    sum.calls += calls;
    sum.cost += BigInt(cost);
    sum.held += BigInt(held);
    sum.credited += BigInt(credited);
    if (credits !== null) sum.credits = BigInt(credits);
  }
  return sum;
}
