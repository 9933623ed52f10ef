// The ledger added up by day, account, skill, pool and plan, and kept for ever.
// - Every call is in exactly one of daily_totals, pending_totals and running_calls, and moves from
//   one to the next in a single commit. So one statement that reads all three agrees with the ledger.
import { Injectable } from '@nestjs/common';
import { FAILED_OUTCOMES, REFUSALS } from '../../contract/outcomes.js';
import { PERIOD_MS } from '../../contract/periods.js';
import { Database } from '../../platform/database/database.js';
import { all, equal, sql, time, type Sql } from '../../platform/database/sql.js';
import { FeedStore } from './feed-store.js';
import type { CallFilter, Span } from './slices.js';

export const TOTALED_COLUMNS = ['account', 'skill', 'pool', 'plan'] as const;

// Few enough that the embedded database's calls wait only briefly for a statement.
const PENDING_ROWS_PER_STATEMENT = 10_000;
// Also few enough to be grouped within PostgreSQL's default work_mem.
const ACCOUNT_DAYS_PER_SLICE = 4000;
// About twice what a minute's calls take at the fastest.
const MOST_PENDING_BYTES = 64 * 1024 * 1024;

const countIf = (outcomes: readonly string[]): Sql =>
  sql`count * (outcome = ANY (${outcomes}::text[]))::integer`;

/** Ledger or pending rows, each with the figures of daily_totals. */
export const FIGURES_OF_CALL = sql`
  count AS calls, count * is_billable(billable, outcome)::integer AS billable,
  ${countIf(REFUSALS)} AS refused, ${countIf(FAILED_OUTCOMES)} AS failed, cost, credited,
  CASE WHEN NOT is_unreached(unreached, outcome)
       THEN (1024 + latency_bin(duration_ms))::text END AS latencies`;

// A refusal waits until its second has passed, so that identical ones can share its row. Closing
// the row makes it final. If the row is locked, its pending totals stay for the next run.
const TAKE_PENDING = sql`
  waiting AS (
    SELECT ctid AS location, account, id, is_refusal
    FROM pending_totals, LATERAL (SELECT outcome = ANY (${REFUSALS}::text[]) AS is_refusal) kind
    WHERE (is_refusal AND date_trunc('second', at) BETWEEN now() - INTERVAL '1.2 s' AND now() + INTERVAL '1 s')
          IS NOT TRUE
    LIMIT ${PENDING_ROWS_PER_STATEMENT}
  ), unclosed AS (
    SELECT c.* FROM (SELECT DISTINCT account, id FROM waiting WHERE is_refusal) refusal, LATERAL (
      SELECT ctid AS location, id FROM calls
      WHERE refused AND account = refusal.account AND id = refusal.id AND is_closed IS NULL LIMIT 1) c
  ), closed AS (
    UPDATE calls SET is_closed = true WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM calls WHERE ctid = ANY (ARRAY(SELECT location FROM unclosed))
      FOR UPDATE SKIP LOCKED))
    RETURNING at, id
  ), taken AS (
    DELETE FROM pending_totals WHERE ctid = ANY (ARRAY(
      SELECT location FROM waiting
      WHERE (id IN (SELECT id FROM unclosed EXCEPT SELECT id FROM closed)) IS NOT TRUE))
    RETURNING day, account, skill, pool, coalesce(plan, '') AS plan, ${FIGURES_OF_CALL},
              at, id, duration_ms
  ), added AS (
    INSERT INTO daily_totals AS total
    SELECT day, account, skill, pool, plan, sum(calls), sum(billable), sum(refused),
           sum(failed), coalesce(sum(cost), 0), string_agg(latencies, ','),
           coalesce(sum(credited), 0)
    FROM taken GROUP BY day, account, skill, pool, plan
    ON CONFLICT (day, account, skill, pool, plan) DO UPDATE SET
      calls = total.calls + excluded.calls, billable = total.billable + excluded.billable,
      refused = total.refused + excluded.refused, failed = total.failed + excluded.failed,
      cost = total.cost + excluded.cost, credited = total.credited + excluded.credited,
      latencies = merge_latencies(total.latencies, excluded.latencies)
  ), entries AS (
    SELECT at, epoch_ms(at)::bigint AS number, id, duration_ms FROM (
      SELECT at, id, duration_ms FROM taken WHERE refused = 0 AND id IS NOT NULL
      UNION ALL SELECT at, id, 0 FROM closed) ended
  )`;

@Injectable()
export class DailyTotals {
  constructor(private readonly database: Database) {}

  /**
   * Adds up the calls that are pending, and puts them in their feed in the order in which they
   * ended. Readers of totals are right without this, but slower.
   */
  catchUp(signal?: AbortSignal): Promise<void> {
    const order = sql`number + duration_ms, number, id`;
    const intake = { queries: TAKE_PENDING, order, most: PENDING_ROWS_PER_STATEMENT };
    return new FeedStore(this.database.adminPrisma).takeIn('calls', intake, signal);
  }

  /**
   * Gives back the pages that a backlog left empty, since every reader scans them. On a server,
   * this takes the table's lock only while it is free, and lets go when a call wants it. The
   * embedded database has no such moments, and rewrites the table in the time of one scan.
   */
  async shrink(): Promise<void> {
    const { adminPool, isEmbedded } = this.database;
    const { rows } = await adminPool.query<{ bytes: number }>(
      "SELECT pg_relation_size('pending_totals')::float8 AS bytes",
    );
    if (rows[0]!.bytes <= MOST_PENDING_BYTES) return;
    await adminPool.query(
      `VACUUM (${isEmbedded ? 'FULL' : 'TRUNCATE, SKIP_LOCKED'}) pending_totals`,
    );
  }

  /** The part of a span of whole days in which there are calls. */
  async narrow({ from, to }: Span): Promise<Span> {
    const [{ first, last }] = await this.database.adminPrisma.$queryRaw<
      [Record<'first' | 'last', Date | null>]
    >`SELECT min(day) AS first, max(day) AS last FROM (
        SELECT min(day) AS day FROM daily_totals UNION ALL SELECT max(day) FROM daily_totals
        UNION ALL SELECT day FROM pending_totals UNION ALL SELECT utc_day(at) FROM running_calls) days`;
    if (!first || !last) return { from, to: from };
    return {
      from: Math.max(from, first.getTime()),
      to: Math.min(to, last.getTime() + PERIOD_MS.day),
    };
  }

  /**
   * Tables that together hold the filter's totals, for a span of whole days, a range of accounts
   * each. Their columns are `at`, which is the day's start, TOTALED_COLUMNS and the figures.
   */
  async *slices(filter: CallFilter, signal: AbortSignal): AsyncGenerator<Sql> {
    const { account, skill, pool, plan, from, to } = filter;
    const days = sql`ARRAY(SELECT utc_day(${time(from)}) + n
                           FROM generate_series(0, ${(to - from) / PERIOD_MS.day - 1}::integer) n)`;
    const accounts = Math.ceil((ACCOUNT_DAYS_PER_SLICE * PERIOD_MS.day) / (to - from));
    let first: string | undefined = '';
    while (first !== undefined) {
      signal.throwIfAborted();
      const next: string | undefined =
        account === undefined ? await this.accountAfter(first, accounts) : undefined;
      const isWanted = all(
        equal({ account, skill, pool, plan }),
        sql`account >= ${first}`,
        next !== undefined && sql`account < ${next}`,
      );
      yield sql`(
        SELECT day::timestamp AT TIME ZONE INTERVAL '0' AS at, * FROM (
          SELECT day, account, skill, pool, nullif(plan, '') AS plan,
                 calls, billable, refused, failed, cost, credited, latencies
          FROM daily_totals WHERE day = ANY (${days}) AND ${isWanted}
          UNION ALL
          SELECT day, account, skill, pool, plan, ${FIGURES_OF_CALL} FROM (
            SELECT day, count, cost, credited, duration_ms,
                   account, skill, pool, plan, outcome, billable, unreached
            FROM pending_totals
            UNION ALL
            SELECT utc_day(running.at), 1, NULL, NULL, NULL, call.* FROM running_calls running, LATERAL (
              SELECT account, skill, pool, plan, outcome, billable, unreached FROM calls
              WHERE at = running.at AND id = running.id LIMIT 1) call
          ) untotaled WHERE day = ANY (${days}) AND ${isWanted}
        ) totals)`;
      first = next;
    }
  }

  /** The id, in its stored form, of the account that is this many places after `first`. */
  private async accountAfter(first: string, places: number): Promise<string | undefined> {
    const [found] = await this.database.adminPrisma.$queryRaw<{ id: string }[]>`
      SELECT id FROM accounts WHERE id >= ${first} ORDER BY id OFFSET ${places} LIMIT 1`;
    return found?.id;
  }
}
