import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Catalog } from '../../catalog/catalog.js';
import { poolsOf, requireNames } from '../../catalog/file/names.js';
import { formatAmount } from '../../contract/amounts.js';
import { ProblemError } from '../../contract/problem.js';
import { isRefusal, OUTCOMES, RULE_REFUSALS, type Outcome } from '../../contract/outcomes.js';
import type { CallView, Page, Parsed } from '../../contract/schemas/index.js';
import { entriesOf, type Stretch } from '../../metering/ledger/feed-store.js';
import {
  LedgerSlicer,
  matching,
  outcomeRanges,
  summarized,
  within,
  type CallFilter,
  type IndexRange,
  type Span,
} from '../../metering/ledger/slices.js';
import { Database } from '../../platform/database/database.js';
import { all, join, sql, textOrNull, time, type Sql } from '../../platform/database/sql.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import { cursorTime, decodeCursor, encodeCursor, toPage } from '../cursor.js';
import { searchesFor } from './call-by-id.js';
import { shownToOperators } from '../../tasks/retention.js';

/** A call's sort key in the ledger, which is also what a cursor holds. */
type Place = [at: number, id: string, account: string];
const placeSchema = z.tuple([cursorTime, z.guid(), z.string()]);

type CallRow = Omit<CallView, 'at' | 'quantities' | 'due'> & {
  atMs: number;
  quantities: string | null;
};

function callView(row: CallRow): CallView {
  const { id, atMs, skill, pool, plan, protocol, outcome, count, durationMs, taskStored } = row;
  const [account, subject] = [fromStored(row.account), fromStored(row.subject)];
  const made = { account, subject, client: textOrNull(row.client), skill, pool, plan, protocol };
  const ended = { outcome, billable: row.billable, count, durationMs };
  const task = { taskId: isRefusal(outcome) ? null : (row.taskId ?? id), taskStored };
  const quantities = JSON.parse(row.quantities ?? 'null') as CallView['quantities'];
  const charge = {
    cost: formatAmount(BigInt(row.cost)),
    quantities,
    costEstimated: row.costEstimated,
  };
  const credential = textOrNull(row.credential);
  const payment = {
    credited: formatAmount(BigInt(row.credited)),
    refunded: formatAmount(BigInt(row.refunded)),
    due: formatAmount(BigInt(row.cost) - BigInt(row.credited)),
  };
  return {
    id,
    at: new Date(atMs).toISOString(),
    ...made,
    ...ended,
    ...task,
    ...charge,
    credential,
    ...payment,
    rule: row.rule,
    clientName: row.clientName,
  };
}

/** Finds up to `limit` matches in the newest part of `span`, and says how far back it looked. */
type Step = (span: Span, limit: number) => Promise<{ rows: CallRow[]; reached: number }>;

const NEWEST_FIRST = sql`at DESC, id DESC, account DESC`;
const LOWEST_ID = '00000000-0000-0000-0000-000000000000';
const MOST_RANGE_ROWS = 16_000;
const FIRST_BLOCK_ROWS = 200_000;
const QUICK_STEP_MS = 60;
// The calls_by_block index is used only if this is its expression, word for word.
const minuteOf = (moment: Sql): Sql =>
  sql`date_bin(INTERVAL '1 minute', ${moment}, TIMESTAMPTZ '2000-01-01 00:00Z')`;

/** A completed call is always billable, so the index of the other outcomes finds the free ones. */
function possibleOutcomes({ outcome, billable, rule }: CallFilter): Outcome[] | undefined {
  if (rule !== undefined) return outcome ?? [...RULE_REFUSALS];
  if (outcome || billable !== false) return outcome;
  return OUTCOMES.filter((each) => each !== 'completed');
}

function olderThan([at, id, account]: Place): Sql {
  return sql`(at < ${time(at)} OR (id, account) < (${id}::uuid, ${toStored(account)}))`;
}

/**
 * Finds the newest calls that match a filter. The ledger has few indexes, because every call pays
 * for them, and which is best depends on how rare the filter's values are. So the search goes back
 * in short steps, each by the index that has lately covered the most time for its cost.
 */
@Injectable()
export class CallReader {
  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly slicer: LedgerSlicer,
  ) {}

  /** After `searchMs`, the page ends with what has been found, and its `next` goes on from there. */
  async page(
    query: Parsed<'listCalls', 'query'>,
    signal?: AbortSignal,
    searchMs = Infinity,
  ): Promise<Page<CallView>> {
    const { from, to, limit, cursor } = query;
    const filter = { ...query, from: from?.getTime(), to: to?.getTime() };
    const after = decodeCursor(placeSchema, cursor);
    const { rows, stoppedAt } = await this.find(filter, limit + 1, signal, after, searchMs);
    const items = rows.map(callView);
    if (stoppedAt !== undefined) return { items, next: encodeCursor([stoppedAt, LOWEST_ID, '']) };
    return toPage(items, limit, ({ at, id, account }): Place => [Date.parse(at), id, account]);
  }

  /** Throws if the ledger has no such row. */
  async one(id: string): Promise<CallView> {
    for (const search of searchesFor(id)) {
      const [row] = await this.select(search, 1);
      if (row) return callView(row);
    }
    throw new ProblemError(404, 'No such call is in the ledger. It may have been purged.');
  }

  /** Reads the calls in a stretch of the feed, in its order. Purged calls are left out. */
  async inFeed(stretch: Stretch): Promise<CallView[]> {
    const found = sql`
      SELECT entry.place, c.* FROM ${entriesOf('calls', stretch)} entry, LATERAL (
        SELECT * FROM calls WHERE at = to_timestamp(entry.number / 1000::float8)
          AND id BETWEEN entry.id AND entry.id ORDER BY id LIMIT 1) c`;
    const { text, values } = this.rowsOf(found, stretch.last - stretch.after, sql`place`);
    // A webhook reads every call, and Prisma takes longer than pg to decode a row.
    return (await this.database.adminPool.query<CallRow>(text, values)).rows.map(callView);
  }

  /** Throws if the plan or pool is neither in the configuration nor in the ledger. */
  async requireKnown({ plan, pool }: { plan?: string; pool?: string }, signal: AbortSignal) {
    const file = this.catalog.current;
    const isUnused = async (name: Partial<CallFilter>) =>
      (await this.find(name, 1, signal)).rows.length === 0;
    if (plan && !file.plans.has(plan) && (await isUnused({ plan }))) requireNames(file, { plan });
    if (pool && !poolsOf(file).includes(pool) && (await isUnused({ pool }))) {
      requireNames(file, { pool });
    }
  }

  private async find(
    wanted: Partial<CallFilter>,
    limit: number,
    signal?: AbortSignal,
    after?: Place,
    searchMs = Infinity,
  ): Promise<{ rows: CallRow[]; stoppedAt?: number }> {
    const extent = await this.slicer.extent();
    const from = Math.max(wanted.from ?? 0, extent.from);
    let to = Math.min(wanted.to ?? Infinity, extent.to, after ? after[0] + 1 : Infinity);
    const filter = { ...wanted, from, to };
    const ranges = await this.slicer.rangesOf(filter);
    if (ranges.length === 0) return { rows: [] };

    const condition = all(matching(filter), after && olderThan(after));
    const [byOutcome, byBlock] = [outcomeRanges(possibleOutcomes(filter)), summarized(filter)];
    const steps = [
      byOutcome && this.rangeStep(byOutcome, condition),
      (filter.account !== undefined || !byOutcome) && this.rangeStep(ranges, condition),
      byBlock && this.blockStep(byBlock, condition, extent),
    ];
    const ways = steps.flatMap((step) => (step ? [{ step, pace: Infinity }] : []));

    const found: CallRow[] = [];
    let spentMs = 0;
    while (to > from && found.length < limit) {
      signal?.throwIfAborted();
      if (spentMs > searchMs) return { rows: found, stoppedAt: to };
      const way = ways.reduce((best, other) => (other.pace > best.pace ? other : best));
      const started = performance.now();
      const { rows, reached } = await way.step({ from, to }, limit - found.length);
      const tookMs = performance.now() - started;
      way.pace = (to - reached) / tookMs;
      spentMs += tookMs;
      found.push(...rows);
      to = reached;
    }
    return { rows: found };
  }

  /** Reads the newest entries of some btree ranges: best for values that are common in them. */
  private rangeStep(ranges: IndexRange[], condition: Sql): Step {
    let entries = 2000;
    return async (span, limit) => {
      const slice = await this.slicer.newestSlice(ranges, span, entries);
      entries = Math.min(entries * 4, MOST_RANGE_ROWS);
      const selects = ranges.map(
        (range) => sql`(
          SELECT * FROM calls WHERE ${range.condition} AND ${within(slice)} AND ${condition}
          ORDER BY ${range.newestFirst} FETCH FIRST (${limit}::integer) ROWS WITH TIES)`,
      );
      const rows = await this.select(
        sql`SELECT * FROM (${join(selects, ' UNION ')}) ranges`,
        limit,
      );
      return { rows, reached: slice.from };
    };
  }

  /** Reads only the blocks that the BRIN index cannot rule out: best for rare or absent values. */
  private blockStep(values: Sql, condition: Sql, extent: Span): Step {
    const { adminPrisma } = this.database;
    let width: number | undefined;
    return async (span, limit) => {
      width ??= (extent.to - extent.from) * (await this.shareOfLedger(FIRST_BLOCK_ROWS));
      const slice = { from: Math.max(span.from, Math.floor(span.to - width)), to: span.to };
      const started = performance.now();
      // The planner cannot tell how few blocks will match, so its other plans are turned off.
      const matches = sql`
        SELECT * FROM (
          SELECT * FROM calls WHERE ${values} AND ${minuteOf(sql`at`)}
            BETWEEN ${minuteOf(time(slice.from))} AND ${time(slice.to)} OFFSET 0
        ) blocks WHERE ${within(slice)} AND ${condition}`;
      const [, rows] = await adminPrisma.$transaction([
        adminPrisma.$executeRaw`
          SELECT set_config('enable_seqscan', 'off', true),
                 set_config('enable_indexscan', 'off', true),
                 set_config('max_parallel_workers_per_gather', '0', true)`,
        this.select(matches, limit),
      ]);
      if (performance.now() - started < QUICK_STEP_MS) width *= 6;
      return { rows, reached: slice.from };
    };
  }

  private async shareOfLedger(rows: number): Promise<number> {
    const [{ total }] = await this.database.adminPrisma.$queryRaw<[{ total: number }]>`
      SELECT reltuples::float8 AS total FROM pg_class WHERE oid = 'calls'::regclass`;
    return rows / Math.max(rows, total);
  }

  private select(matches: Sql, limit: number) {
    return this.database.adminPrisma.$queryRaw<CallRow[]>(
      this.rowsOf(matches, limit, NEWEST_FIRST),
    );
  }

  private rowsOf(matches: Sql, limit: number, order: Sql): Sql {
    return sql`
      SELECT epoch_ms(at) AS "atMs", id, account, subject, client, skill, pool, plan, protocol,
             outcome, count, credential, rule, duration_ms AS "durationMs", task_id AS "taskId",
             is_billable(billable, outcome) AS billable, coalesce(cost, 0)::text AS cost, quantities,
             cost_estimated IS TRUE AS "costEstimated", coalesce(credited, 0)::text AS credited,
             coalesce(CASE WHEN cost > 0 THEN (SELECT cost FROM refunds WHERE call_id = page.id) END,
                      0)::text AS refunded,
             CASE WHEN starts_with(credential, 'grant_') THEN (
               SELECT client_name FROM grants WHERE id = page.credential AND account = page.account
             ) END AS "clientName",
             NOT refused AND coalesce((
               SELECT ${shownToOperators(this.catalog.current)} FROM tasks
               WHERE id = coalesce(page.task_id, page.id) AND account = page.account
             ), false) AS "taskStored"
      FROM (${matches} ORDER BY ${order} LIMIT ${limit}) page
      ORDER BY ${order}`;
  }
}
