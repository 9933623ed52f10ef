// The limits that have been 80% or 100% used. sql/6-thresholds.sql writes them.
import { formatLimit, formatUse, TOTAL, type Limit } from '../contract/limits.js';
import { periodAround } from '../contract/periods.js';
import type { PrismaClient } from '../platform/database/generated/client.js';
import { sql, time } from '../platform/database/sql.js';
import { fromStored } from '../platform/database/stored-text.js';
import { sweep } from '../platform/database/sweep.js';
import { entriesOf, type Intake, type Stretch } from '../metering/ledger/feed-store.js';

const ROWS_PER_INTAKE = 2000;
const LONGEST_PERIOD_DAYS = 31;

export const WAITING_THRESHOLDS: Intake = {
  queries: sql`
    taken AS (
      UPDATE thresholds SET in_feed = true WHERE id = ANY (ARRAY(
        SELECT id FROM thresholds WHERE reached_at IS NOT NULL AND NOT in_feed
        ORDER BY id LIMIT ${ROWS_PER_INTAKE} FOR UPDATE SKIP LOCKED))
      RETURNING reached_at, id, percent
    ), entries AS (SELECT reached_at AS at, id AS number, NULL::uuid AS id, percent FROM taken)`,
  order: sql`at, percent, number`,
  most: ROWS_PER_INTAKE,
};

interface ThresholdRow {
  account: string;
  subject: string;
  pool: string | null;
  period: 'day' | 'month' | 'credits';
  starts_on: Date;
  is_cost: boolean;
  amount: bigint;
  percent: number;
  renews_on: number;
  used: bigint;
  reached_at: Date;
}

/** The limit that was reached, and when it resets. Credits never do. */
function limitOf(row: ThresholdRow, unitName: string) {
  if (row.period === 'credits') return { limit: 'credits', resetsAt: null };
  const limit: Limit = {
    scope: row.subject === '' ? 'account' : 'member',
    unit: row.is_cost ? 'cost' : 'calls',
    window: row.period,
    amount: Number(row.amount),
    unitName,
  };
  const { end } = periodAround(row.period, row.starts_on.getTime(), row.renews_on);
  return { limit: formatLimit(limit), resetsAt: new Date(end).toISOString() };
}

function thresholdView(row: ThresholdRow, unitName: string) {
  const { limit, resetsAt } = limitOf(row, unitName);
  return {
    at: row.reached_at.toISOString(),
    account: fromStored(row.account),
    subject: fromStored(row.subject) || null,
    pool: row.pool || TOTAL,
    limit,
    used: formatUse({ unit: row.is_cost ? 'cost' : 'calls' }, row.used),
    percent: row.percent,
    resetsAt,
  };
}

export class ThresholdStore {
  constructor(private readonly db: PrismaClient) {}

  async inFeed(stretch: Stretch, unitName: string) {
    const rows = await this.db.$queryRaw<ThresholdRow[]>`
      SELECT found.* FROM ${entriesOf('quota.threshold', stretch)} entry,
           LATERAL (SELECT * FROM thresholds WHERE id = entry.number LIMIT 1) found
      ORDER BY entry.place`;
    return rows.map((row) => thresholdView(row, unitName));
  }

  /** Deletes those of the periods that had ended by this time. */
  async purge(before: number, signal?: AbortSignal): Promise<void> {
    const range = sql`starts_on < utc_day(${time(before)}) - ${LONGEST_PERIOD_DAYS}::integer`;
    await sweep(this.db, { table: 'thresholds', order: { starts_on: 'date' }, range }, { signal });
  }
}
