import { startOf } from '../../contract/periods.js';
import type { Database } from '../../platform/database/database.js';
import { equal, sql, time } from '../../platform/database/sql.js';
import { fromStored } from '../../platform/database/stored-text.js';
import { DailyTotals } from '../ledger/daily-totals.js';

/** A change to a balance that no call made, in millionths. */
export type CreditStep = [at: number, amount: number];

/**
 * By account, the balance at the start of the day `from`, and then what was added, refunded, voided
 * or left to expire, in order. A replay spends these itself, as its own prices and limits have it.
 */
export async function creditHistory(
  database: Database,
  { account, from }: { account?: string; from: number },
  signal: AbortSignal,
): Promise<Map<string, CreditStep[]>> {
  const db = database.adminPrisma;
  const [isWanted, start] = [equal({ account }), time(from)];
  const rows = await db.$queryRaw<{ account: string; steps: string; opening: number }[]>`
    SELECT account, coalesce(json_agg(json_build_array(epoch_ms(at), amount) ORDER BY at)
                             FILTER (WHERE at IS NOT NULL), '[]')::text AS steps,
           sum(CASE WHEN at IS NULL THEN amount ELSE -amount END)::float8 AS opening
    FROM (
      SELECT account, NULL AS at, remaining AS amount FROM credits WHERE ends_at > now()
      UNION ALL
      SELECT account, added_at, amount FROM credits WHERE added_at >= ${start} AND refund_of IS NULL
      UNION ALL
      SELECT account, ends_at, -remaining - voided FROM credits WHERE ends_at BETWEEN ${start} AND now()
      UNION ALL
      SELECT account, at, credited FROM refunds WHERE at >= ${start} AND credited > 0
    ) steps WHERE ${isWanted} GROUP BY account`;
  if (rows.length === 0) return new Map();

  // The opening balance is today's, with every step since undone and every payment given back.
  const openings = new Map(rows.map((row) => [row.account, row.opening]));
  const days = { account, from, to: startOf('day', Date.now(), 1) };
  for await (const totals of new DailyTotals(database).slices(days, signal)) {
    const paid = await db.$queryRaw<{ account: string; credited: number }[]>(sql`
      SELECT account, sum(credited)::float8 AS credited FROM ${totals} totals
      WHERE credited > 0 GROUP BY account`);
    for (const { account, credited } of paid) {
      openings.set(account, (openings.get(account) ?? 0) + credited);
    }
  }
  return new Map(
    rows.map(({ account, steps }) => [
      fromStored(account),
      [[from, openings.get(account)!], ...(JSON.parse(steps) as CreditStep[])],
    ]),
  );
}
