import { Injectable } from '@nestjs/common';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';
import { PERIOD_MS, startOf } from '../../contract/periods.js';
import { invalidField } from '../../contract/problem.js';
import {
  USAGE_GROUPS,
  type Parsed,
  type UsagePage,
  type UsageRow,
} from '../../contract/schemas/index.js';
import {
  DailyTotals,
  FIGURES_OF_CALL,
  TOTALED_COLUMNS,
} from '../../metering/ledger/daily-totals.js';
import {
  LedgerSlicer,
  matching,
  within,
  type CallFilter,
  type Span,
} from '../../metering/ledger/slices.js';
import { Database } from '../../platform/database/database.js';
import { join, raw, sql, textOrNull, type Sql } from '../../platform/database/sql.js';
import { cursorTime, decodeCursor, toPage } from '../cursor.js';
import { UsageTally, type SliceTotals } from './usage-tally.js';

/** A part of the report's time range, as SQL with the columns of daily_totals. */
interface Slice {
  table: Sql;
  /** The rows are refunds, so `cost` and `credited` are amounts that were given back. */
  isRefunds?: boolean;
  /** The slices still to be read hold only calls from before this time. */
  completeFrom: number;
}

type TotalsRow = [number, string, number, number, number, number, string, string];

type Query = Parsed<'getUsage', 'query'>;

/** A cursor: the first page's time range, the row's bucket, and its group's key. */
type Place = [from: number, to: number, bucket: number, key: string];
const placeSchema = z.tuple([cursorTime, cursorTime, cursorTime, z.string()]);

const ROWS_PER_SLICE = 25_000;
const ROWS_PER_BATCH = 1000;
// A bucket's groups are all held in memory while they are counted.
const MAX_GROUPS = 500_000;

function bucketOf({ bucket }: Query): Sql {
  if (bucket === undefined) return sql`TIMESTAMPTZ 'epoch'`;
  if (bucket === 'month') return sql`date_trunc('month', at, 'UTC')`;
  return sql`date_bin(${`1 ${bucket}`}::interval, at, TIMESTAMPTZ 'epoch')`;
}

function labelsOf({ bucket, groupBy = [] }: Query, start: number, key: string) {
  const values = (JSON.parse(key) as (string | null)[]).map(textOrNull);
  return {
    ...(bucket && { bucket: new Date(start).toISOString() }),
    ...Object.fromEntries(groupBy.map((group, index) => [group, values[index]])),
  };
}

/** Whether the daily totals have every column that the query filters or groups by. */
function fitsTotals(query: Query): boolean {
  const { bucket = 'month', groupBy = [] } = query;
  if (query.billable !== undefined) return false;
  const totaled: readonly string[] = TOTALED_COLUMNS;
  const named = USAGE_GROUPS.filter((name) => query[name] !== undefined || groupBy.includes(name));
  return (bucket === 'day' || bucket === 'month') && named.every((name) => totaled.includes(name));
}

/** Refunds count when they are made, so that a past bill never changes. */
function refundsSlice(filter: CallFilter): Slice {
  const table = sql`(
    SELECT at, ${raw(USAGE_GROUPS.join())}, 0 AS calls, 0 AS billable, 0 AS refused, 0 AS failed,
           cost, credited, NULL AS latencies
    FROM (SELECT *, NULL::text AS rule FROM refunds) refunds
    WHERE ${within(filter)} AND ${matching(filter)})`;
  return { table, isRefunds: true, completeFrom: Infinity };
}

/**
 * Adds up the daily totals for whole days and the ledger for the rest, a slice at a time, and holds
 * only the buckets that are not yet complete.
 */
@Injectable()
export class UsageReport {
  constructor(
    private readonly database: Database,
    private readonly slicer: LedgerSlicer,
    private readonly totals: DailyTotals,
  ) {}

  async page(query: Query, signal: AbortSignal): Promise<UsagePage> {
    const span = await this.spanOf(query);
    const found: { row: UsageRow; place: Place }[] = [];
    for await (const batch of this.placedRows(query, span, signal)) {
      found.push(...batch);
      if (found.length > query.limit) break;
    }
    const { items, next } = toPage(found, query.limit, ({ place }) => place);
    const [from, to] = [new Date(span.from).toISOString(), new Date(span.to).toISOString()];
    // A sorted list has one page: counts change between requests, so more would skip and repeat rows.
    const paging = query.sort
      ? { next: null, truncated: next !== null }
      : { next, truncated: false };
    return { items: items.map(({ row }) => row), ...paging, from, to };
  }

  async *batches(query: Query, signal: AbortSignal): AsyncGenerator<UsageRow[]> {
    const span = await this.spanOf(query);
    for await (const batch of this.placedRows(query, span, signal)) {
      yield batch.map(({ row }) => row);
    }
  }

  private async spanOf(query: Query): Promise<Span> {
    const after = decodeCursor(placeSchema, query.cursor);
    if (after) return { from: after[0], to: after[1] };
    const to = query.to?.getTime() ?? (await this.slicer.extent()).to;
    return { from: query.from?.getTime() ?? Math.max(0, to - PERIOD_MS.day), to };
  }

  private async *placedRows(query: Query, span: Span, signal: AbortSignal) {
    const { sort } = query;
    const [, , lastBucket, lastKey = ''] = decodeCursor(placeSchema, query.cursor) ?? [];
    const resumeAt =
      query.bucket && lastBucket !== undefined && startOf(query.bucket, lastBucket, 1);
    const filter = { ...query, from: span.from, to: Math.min(span.to, resumeAt || Infinity) };
    // A range that reaches the present covers all of today so far, so today's totals can be used.
    const isOpen = fitsTotals(query) && (query.to?.getTime() ?? Infinity) >= Date.now();
    if (isOpen && filter.to === span.to) filter.to = startOf('day', span.to - 1, 1);

    for await (const [bucket, groups] of this.buckets(query, filter, signal)) {
      const ordered = [...groups]
        .filter(([key]) => bucket !== lastBucket || key > lastKey)
        .sort(
          ([key, one], [otherKey, other]) =>
            (sort ? Number(BigInt(other[sort]) - BigInt(one[sort])) : 0) ||
            (key < otherKey ? -1 : 1),
        );
      for (let start = 0; start < ordered.length; start += ROWS_PER_BATCH) {
        // Yields to the event loop, or calls would wait for the whole report.
        if (start > 0) await nextTurn();
        yield ordered.slice(start, start + ROWS_PER_BATCH).map(([key, tally]) => {
          const place: Place = [span.from, span.to, bucket, key];
          return { row: { ...labelsOf(query, bucket, key), ...tally.toRow() }, place };
        });
      }
    }
  }

  /** Each bucket's groups, newest bucket first. */
  private async *buckets(query: Query, filter: CallFilter, signal: AbortSignal) {
    const open = new Map<number, Map<string, UsageTally>>();
    const newestFirst = () => [...open].sort(([one], [other]) => other - one);
    // A report with no grouping has its one row even if there were no calls.
    if (!query.bucket && !query.groupBy) open.set(0, new Map([['[]', new UsageTally()]]));

    for await (const slice of this.slices(query, filter, signal)) {
      for (const row of await this.readSlice(query, slice)) {
        const groups = open.get(row.bucket) ?? new Map<string, UsageTally>();
        const tally = groups.get(row.key) ?? new UsageTally();
        if (slice.isRefunds) tally.addRefunds(row);
        else tally.add(row);
        open.set(row.bucket, groups.set(row.key, tally));
        if (groups.size <= MAX_GROUPS) continue;
        const advice = 'add a filter, or use a shorter bucket';
        throw invalidField('groupBy', `gives over ${MAX_GROUPS} groups in one bucket; ${advice}`);
      }
      for (const [bucket, groups] of newestFirst()) {
        if (!query.bucket || bucket < slice.completeFrom) break;
        open.delete(bucket);
        yield [bucket, groups] as const;
      }
    }
    yield* newestFirst();
  }

  /** The refunds, and then the calls, newest first. */
  private async *slices(
    query: Query,
    filter: CallFilter,
    signal: AbortSignal,
  ): AsyncGenerator<Slice, void> {
    yield refundsSlice(filter);
    const days = { from: startOf('day', filter.from - 1, 1), to: startOf('day', filter.to) };
    if (!fitsTotals(query) || days.from >= days.to) return yield* this.ledgerSlices(filter, signal);

    yield* this.ledgerSlices({ ...filter, from: days.to }, signal);
    // Catching up only saves time, so a failure is ignored: a read-only database can still report.
    await this.totals.catchUp(signal).catch(() => {});
    const used = await this.totals.narrow(days);
    for (let { to } = used; to > used.from;) {
      const from = Math.max(used.from, startOf(query.bucket ?? 'month', to - 1));
      for await (const table of this.totals.slices({ ...filter, from, to }, signal)) {
        yield { table, completeFrom: to };
      }
      to = from;
    }
    yield* this.ledgerSlices({ ...filter, to: days.from }, signal);
  }

  private async *ledgerSlices(
    filter: CallFilter,
    signal: AbortSignal,
  ): AsyncGenerator<Slice, void> {
    for await (const { calls, from } of this.slicer.slices(filter, ROWS_PER_SLICE, signal)) {
      const table = sql`(SELECT at, ${raw(USAGE_GROUPS.join())}, ${FIGURES_OF_CALL}
                         FROM ${calls} WHERE ${matching(filter)})`;
      yield { table, completeFrom: from };
    }
  }

  private async readSlice(query: Query, { table }: Slice): Promise<SliceTotals[]> {
    const groups = (query.groupBy ?? []).map((column) => raw(column));
    // One JSON value, because the driver takes far longer over each row than JSON.parse does.
    // The histograms are most of the bytes, so they get their own column and need no escaping.
    const [{ rows, histograms }] = await this.database.adminPrisma.$queryRaw<
      [Record<'rows' | 'histograms', string | null>]
    >`
      SELECT json_agg(json_build_array(bucket, key, calls, billable, refused, failed, cost, credited))::text
               AS rows,
             string_agg(coalesce(latencies, ''), ';') AS histograms FROM (
        SELECT epoch_ms(bucket) AS bucket,
               json_build_array(${groups.length > 0 ? join(groups) : sql``})::text AS key,
               sum(calls) AS calls, sum(billable) AS billable, sum(refused) AS refused,
               sum(failed) AS failed, coalesce(sum(cost), 0)::text AS cost,
               coalesce(sum(credited), 0)::text AS credited, string_agg(latencies, ',') AS latencies
        FROM (SELECT *, ${bucketOf(query)} AS bucket FROM ${table} figures) matches
        GROUP BY ${join([sql`matches.bucket`, ...groups])}
        ORDER BY matches.bucket DESC
      ) totals`;
    const texts = histograms?.split(';') ?? [];
    return (JSON.parse(rows ?? '[]') as TotalsRow[]).map((row, place) => {
      const [bucket, key, calls, billable, refused, failed, cost, credited] = row;
      return {
        bucket,
        key,
        calls,
        billable,
        refused,
        failed,
        cost,
        credited,
        latencies: texts[place]!,
      };
    });
  }
}
