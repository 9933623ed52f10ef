// Pages list the sealed rows, each with its own digest, so that a fault can be traced to its row.
import { randomBytes } from 'node:crypto';
import type { SealedTable } from '../contract/schemas/index.js';
import type { Queryable } from '../metering/policy/policy-tables.js';
import { sql, type Sql } from '../platform/database/sql.js';
import { digestOf } from '../platform/digest.js';

/** A row's number (8 bytes), id (16) and digest (16), in hexadecimal. */
export type RowEntry = string;

export interface SealPage {
  id: string;
  source: SealedTable;
  first: number;
  last: number;
  salt: string;
  /** Its entries, joined. */
  entries: string;
}

const NUMBER_LENGTH = 16;
export const KEY_LENGTH = 48;
const ENTRY_LENGTH = 80;
const PAGE_SIZE = 500;
// A page of up to this many entries fits inside its row, so it is cheap to write again.
const SMALL_PAGE_SIZE = 45;
// A page's row numbers all lie in one block of this size, which is ten minutes where the numbers
// are times. So the pages that may list a row are found in one short range of the index.
const BLOCK = 600_000;

export function split(joined: string, length = ENTRY_LENGTH): RowEntry[] {
  const entries: RowEntry[] = [];
  for (let at = 0; at < joined.length; at += length) entries.push(joined.slice(at, at + length));
  return entries;
}

export const keyOf = (entry: RowEntry): string => entry.slice(0, KEY_LENGTH);

export function numberOf(entry: RowEntry): number {
  const signedHighHalf = parseInt(entry.slice(0, NUMBER_LENGTH / 2), 16) | 0;
  return signedHighHalf * 2 ** 32 + parseInt(entry.slice(NUMBER_LENGTH / 2, NUMBER_LENGTH), 16);
}

export const idOf = (entry: RowEntry): string =>
  entry.slice(NUMBER_LENGTH, KEY_LENGTH).replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');

export const blockStart = (number: number): number => Math.floor(number / BLOCK) * BLOCK;
export const newSalt = (): string => randomBytes(16).toString('base64url');
export const pageId = (seal: number, index: number): string => `${seal}.${index}`;
export const latePageId = (seal: number, index: number): string => `${seal}.late${index}`;

/**
 * Seals keep this digest for ever. It is salted, and amending a page replaces the salt, so an old
 * digest cannot confirm a guess at a row that has been purged or forgotten.
 */
export const digestOfPage = ({ id, source, first, last, salt, entries }: SealPage): string =>
  digestOf(JSON.stringify([id, source, first, last, salt]) + entries);

/** Sorts entries, and cuts them into runs that each stay within a block and a size. */
export function runsOf(entries: RowEntry[], most = PAGE_SIZE) {
  const runs: { first: number; last: number; entries: RowEntry[] }[] = [];
  for (const entry of entries.toSorted()) {
    const number = numberOf(entry);
    const run = runs.at(-1);
    if (run && run.entries.length < most && blockStart(run.first) === blockStart(number)) {
      run.entries.push(entry);
      run.last = number;
    } else {
      runs.push({ first: number, last: number, entries: [entry] });
    }
  }
  return runs;
}

/** The columns of a SealPage. */
export const PAGE = sql`id, source, first_number::float8 AS first, last_number::float8 AS last, salt,
  encode(entries, 'hex') AS entries`;

/** The condition that a page may have a row in a range. `start` is the block of its first number. */
export const overlaps = (source: SealedTable, [start, first, last]: [Sql, Sql, Sql]): Sql =>
  sql`source = ${source} AND first_number BETWEEN ${start} AND ${last} AND last_number >= ${first}`;

/** The pages that may list these entries. */
export function pagesAround(
  db: Queryable,
  source: SealedTable,
  entries: RowEntry[],
): Promise<SealPage[]> {
  const runs = runsOf(entries, Infinity);
  const ranges = runs.map(({ first, last }) => ({
    start: blockStart(first),
    low: first,
    high: last,
  }));
  return db.$queryRaw<SealPage[]>`
    SELECT page.* FROM json_to_recordset(${JSON.stringify(ranges)}::json)
           AS wanted (start bigint, low bigint, high bigint),
         LATERAL (SELECT ${PAGE} FROM seal_pages
                  WHERE ${overlaps(source, [sql`start`, sql`low`, sql`high`])} OFFSET 0) page`;
}

/** The newest page of a block, if it has room for these entries. Pages of late rows take no others. */
export async function pageWithRoom(
  db: Queryable,
  source: SealedTable,
  entries: RowEntry[],
): Promise<SealPage | undefined> {
  if (entries.length >= SMALL_PAGE_SIZE) return undefined;
  const start = blockStart(numberOf(entries[0]!));
  const mostBytes = ((SMALL_PAGE_SIZE - entries.length) * ENTRY_LENGTH) / 2;
  const [page] = await db.$queryRaw<SealPage[]>`
    SELECT ${PAGE} FROM (
      SELECT * FROM seal_pages
      WHERE source = ${source} AND first_number >= ${start}::bigint
        AND first_number < ${start + BLOCK}::bigint
      ORDER BY first_number DESC LIMIT 1) newest
    WHERE length(entries) <= ${mostBytes}::integer AND id NOT LIKE '%late%'`;
  return page;
}

/** Adds or replaces pages, and deletes those that are empty. */
export async function savePages(db: Queryable, pages: SealPage[]): Promise<void> {
  if (pages.length === 0) return;
  const emptyIds = pages.filter(({ entries }) => entries === '').map(({ id }) => id);
  await db.$executeRaw`
    WITH emptied AS (DELETE FROM seal_pages WHERE id = ANY (${emptyIds}::text[]))
    INSERT INTO seal_pages
    SELECT id, source, first, last, salt, decode(entries, 'hex')
    FROM json_to_recordset(${JSON.stringify(pages)}::json)
      AS page (id text, source text, first bigint, last bigint, salt text, entries text)
    WHERE entries <> ''
    ON CONFLICT (id) DO UPDATE SET
      source = excluded.source, first_number = excluded.first_number,
      last_number = excluded.last_number, salt = excluded.salt, entries = excluded.entries`;
}
