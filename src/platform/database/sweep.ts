import { setTimeout as sleep } from 'node:timers/promises';
import type { PrismaClient } from './generated/client.js';
import { all, join, raw, sql, type Sql } from './sql.js';

// The embedded database serves no call while a batch runs.
const BATCH_MS = 75;
const BATCH_BYTES = 16 * 1024 * 1024;
const FEWEST_ROWS = 50;
// On a busy gateway, a batch of far fewer spends most of its time on round trips.
const MOST_ROWS = 10_000;
const HELD_ROW_PAUSE_MS = 50;

/**
 * Rows to delete, found by walking an index. Give a `condition` only if `order` is unique, since
 * each batch starts at the key at which the last one ended.
 */
export interface Sweep {
  table: string;
  /** The index's columns that `range` leaves open, with their types. */
  order: Record<string, 'uuid' | 'text' | 'bigint' | 'date' | 'timestamptz'>;
  /** The rows to walk over. The index must find them without reading many others. */
  range: Sql;
  /** Which of them to delete, if not all. */
  condition?: Sql;
  /** Assignments to make instead of deleting. An updated row must fail `range` or `condition`. */
  set?: Sql;
  /** A column that may be large. */
  payload?: string;
  /** A statement to run first in each batch's transaction. */
  prelude?: Sql;
  /**
   * Reports the rows to revisit: those that were due but locked, and the others that meet this
   * `condition`. `note` receives each row's value of the first column of `order`.
   */
  leftovers?: { condition: Sql; note: (value: string) => void };
}

export interface SweepOptions {
  /** Waits for locked rows and takes no pauses. Otherwise, locked rows are left for the next run. */
  isUrgent?: boolean;
  signal?: AbortSignal;
  /** For deletions that must be accounted for in their own transaction. */
  witness?: {
    /** What to keep of each deleted row. */
    bytes: Sql;
    /** Opens the transaction of a batch. */
    around: (deleteBatch: (transaction: Session) => Promise<Batch>) => Promise<Batch>;
  };
}

type Session = Pick<PrismaClient, '$executeRaw' | '$queryRaw'>;

interface Batch {
  walked: number;
  wanted: number;
  deleted: number;
  /** Whether rows may remain after `last`. */
  hasMore: boolean;
  last: string[];
  leftovers: string[] | null;
  /** The witness's bytes of all the deleted rows, in hexadecimal. */
  witnessed: string | null;
}

function batchOf(target: Sweep, start: string[] | undefined, rows: number, witnessed?: Sql): Sql {
  const table = raw(target.table);
  const names = Object.keys(target.order);
  const columns = raw(names.join());
  const types = Object.values(target.order);
  const first = start && join(start.map((value, n) => sql`${value}::text::${raw(types[n]!)}`));
  // The stored size is known without reading the value.
  const bytes = raw(target.payload ? `pg_column_size(${target.payload})` : '0');
  const withinBytes = sql`
    SELECT * FROM (
      SELECT *, sum(bytes) FILTER (WHERE fate = 'wanted') OVER (
        ORDER BY ${columns} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
      FROM page
    ) summed WHERE coalesce(bytes_before, 0) < ${BATCH_BYTES}`;
  const isLeftOver = sql`fate IS NOT NULL AND (relation, place) NOT IN (SELECT * FROM locked)`;
  // A join by key could scan a table that has no statistics, so rows are found by ctid. With
  // tableoid, that is unique in a partitioned table too.
  return sql`
    WITH page AS (
      SELECT tableoid AS relation, ctid AS place, ${columns}, ${bytes} AS bytes,
             CASE WHEN ${target.condition ?? sql`true`} THEN 'wanted'
                  WHEN ${target.leftovers?.condition ?? sql`false`} THEN 'noted' END AS fate
      FROM ${table} WHERE ${all(target.range, first && sql`(${columns}) >= (${first})`)}
      ORDER BY ${columns} LIMIT ${rows}
    ), walked AS (
      ${target.payload ? withinBytes : sql`TABLE page`}
    ), locked AS (
      SELECT tableoid, ctid FROM ${table}
      WHERE ctid = ANY (ARRAY(SELECT place FROM walked WHERE fate = 'wanted'))
        AND ((tableoid, ctid) IN (SELECT relation, place FROM walked WHERE fate = 'wanted')) IS TRUE
      FOR UPDATE SKIP LOCKED
    ), deleted AS (
      ${target.set ? sql`UPDATE ${table} SET ${target.set}` : sql`DELETE FROM ${table}`}
      WHERE ctid = ANY (ARRAY(SELECT ctid FROM locked))
        AND ((tableoid, ctid) IN (SELECT * FROM locked)) IS TRUE
      RETURNING ${witnessed ?? sql`NULL::bytea`} AS witnessed
    )
    SELECT count(*)::integer AS walked, count(*) FILTER (WHERE fate = 'wanted')::integer AS wanted,
           (SELECT count(*)::integer FROM deleted) AS deleted,
           (SELECT encode(string_agg(witnessed, ''::bytea), 'hex') FROM deleted) AS witnessed,
           array_agg(${raw(names[0]!)}::text)
             FILTER (WHERE ${target.leftovers ? isLeftOver : sql`false`}) AS leftovers,
           count(*) = ${rows} OR count(*) < (SELECT count(*) FROM page) AS "hasMore",
           (SELECT ARRAY[${raw(names.map((name) => `${name}::text`).join())}] FROM (
              SELECT ${columns} FROM walked
              ORDER BY ${raw(names.map((name) => `${name} DESC`).join())} LIMIT 1) one) AS last
    FROM walked`;
}

/** Deletes in batches that are bounded in rows, bytes and time, and counts the rows. */
export async function sweep(
  prisma: PrismaClient,
  target: Sweep,
  { isUrgent = false, signal, witness }: SweepOptions = {},
): Promise<number> {
  let total = 0;
  let rows = FEWEST_ROWS;
  let start: string[] | undefined;
  while (!signal?.aborted) {
    let tookMs = 0;
    const query = batchOf(target, start, rows, witness?.bytes);
    const deleteBatch = async (transaction: Session) => {
      if (target.prelude) await transaction.$executeRaw(target.prelude);
      // Without statistics, the planner would read and sort the whole range for each batch.
      await transaction.$executeRaw`
        SELECT set_config('enable_seqscan', 'off', true), set_config('enable_sort', 'off', true),
               set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)`;
      // Only this statement is timed. Smaller batches would not shorten a wait for a lock.
      const startedAt = performance.now();
      const [batch] = await transaction.$queryRaw<[Batch]>(query);
      tookMs = performance.now() - startedAt;
      return batch;
    };
    const batch = await (witness?.around(deleteBatch) ?? prisma.$transaction(deleteBatch));
    total += batch.deleted;
    for (const value of batch.leftovers ?? []) target.leftovers?.note(value);
    if (isUrgent && batch.deleted < batch.wanted) {
      await sleep(HELD_ROW_PAUSE_MS);
      continue;
    }
    const isStuck = batch.deleted === 0 && batch.last?.join() === start?.join();
    if (!batch.hasMore || isStuck) break;
    start = batch.last;
    const fitting = Math.floor(batch.walked * Math.min(2, BATCH_MS / tookMs));
    rows = Math.max(FEWEST_ROWS, Math.min(fitting, MOST_ROWS));
    // Leaves the database to the calls for about half of the time.
    if (!isUrgent) await sleep(tookMs);
  }
  return total;
}
