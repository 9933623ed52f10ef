// Reads a table a slice at a time, beside the pages that should list the same rows.
import type { Queryable } from '../metering/policy/policy-tables.js';
import { all, sql, time, type Sql } from '../platform/database/sql.js';
import { LOWEST } from './chain.js';
import { blockStart, KEY_LENGTH, keyOf, numberOf, overlaps, PAGE, split } from './pages.js';
import type { RowEntry, SealPage } from './pages.js';
import { entryOf, hexOfAll, type Source } from './sources.js';

// The embedded database serves no call while a slice is read.
const ROWS_PER_SLICE = 2500;
const PAGES_PER_SLICE = 500;
const HIGHEST = Number.MAX_SAFE_INTEGER;

/**
 * A slice is read in one statement, so concurrent sealing, purging or forgetting cannot make its
 * rows and pages disagree.
 */
export interface SealedSlice {
  /** The newest seal at that moment. */
  head: number;
  rowCount: number;
  /** The pages that overlap the slice. They may also list rows outside it. */
  pages: SealPage[];
  /** The rows that no page lists as they are, and that are not on their way to being sealed. */
  strays: RowEntry[];
  /** The entries that no row matches, each with the id of its page. */
  unmatched: Map<RowEntry, string>;
  /** The entries that more than one page lists. */
  repeated: RowEntry[];
  /** The keys of all the rows. It is a function, since they are rarely needed. */
  keys: () => Set<string>;
  /** Where the next slice starts, if there is one. */
  next?: number;
}

const bigint = (number: number): Sql => sql`${String(number)}::bigint`;

async function lastNumberFrom(db: Queryable, source: Source, isFrom: Sql, first: number) {
  const [{ last }] = await db.$queryRaw<[{ last: number | null }]>`
    SELECT least(
      (SELECT ${source.number} FROM (
         SELECT ${source.order} FROM ${source.table} WHERE ${isFrom}
         ORDER BY ${source.order} OFFSET ${ROWS_PER_SLICE} LIMIT 1) farthest),
      (SELECT first_number FROM seal_pages
       WHERE source = ${source.name} AND first_number >= ${first}::bigint
       ORDER BY first_number OFFSET ${PAGES_PER_SLICE} LIMIT 1))::float8 AS last`;
  return last ?? HIGHEST;
}

/** The slice that starts at the number `first`. A row from before `horizon` cannot be waiting. */
export async function readSlice(
  db: Queryable,
  source: Source,
  first: number,
  horizon: number,
): Promise<SealedSlice> {
  const isFrom = all(first > LOWEST && sql`${source.order} >= ${source.valueOf(bigint(first))}`);
  const last = await lastNumberFrom(db, source, isFrom, first);
  const isInSlice = all(
    isFrom,
    last < HIGHEST && sql`${source.order} <= ${source.valueOf(bigint(last))}`,
  );
  const [start, low, high] = [bigint(blockStart(first)), bigint(first), bigint(last)];
  const [found] = await db.$queryRaw<
    [{ head: number; rows: string; waiting: string; pages: SealPage[] }]
  >`
    SELECT (SELECT coalesce(max(number), 0) FROM seals)::float8 AS head, rows,
           CASE WHEN newest >= ${time(horizon)} THEN (
             SELECT ${hexOfAll(sql`int8send(number) || uuid_send(id)`)} FROM (${source.waiting}) waiting
             WHERE at >= ${time(horizon)} AND number BETWEEN ${low} AND ${high}
           ) ELSE '' END AS waiting,
           (SELECT coalesce(json_agg(page), '[]') FROM (
              SELECT ${PAGE} FROM seal_pages WHERE ${overlaps(source.name, [start, low, high])}
            ) page) AS pages
    FROM (SELECT ${hexOfAll(entryOf(source))} AS rows, max(at) AS newest
          FROM ${source.table} WHERE ${isInSlice}) slice`;

  const { head, pages } = found;
  const unmatched = new Map<RowEntry, string>();
  const repeated: RowEntry[] = [];
  for (const page of pages) {
    const isInside = page.first >= first && page.last <= last;
    for (const entry of split(page.entries)) {
      if (isInside || (numberOf(entry) >= first && numberOf(entry) <= last)) {
        if (unmatched.has(entry)) repeated.push(entry);
        unmatched.set(entry, page.id);
      }
    }
  }
  const rows = split(found.rows);
  const waiting = new Set(split(found.waiting, KEY_LENGTH));
  const strays = rows.filter((row) => !unmatched.delete(row) && !waiting.delete(keyOf(row)));
  const keys = () => new Set(rows.map(keyOf));
  const next = last < HIGHEST ? last + 1 : undefined;
  return { head, rowCount: rows.length, pages, strays, unmatched, repeated, keys, next };
}
