// The feeds: the order in which pollers and webhooks get calls, changes and thresholds.
// - A row is marked as waiting in the commit that makes it final. It gets its place only later.
// - One transaction at a time gives out a feed's places, to the waiting rows that it can see. So
//   places become visible in order and without gaps, however the rows' own commits were ordered,
//   and a transaction that is still open holds nothing back.
// - Places are plain numbers in a table, so they survive a move and a dump.
import { setTimeout as sleep } from 'node:timers/promises';
import { EVENT_TYPES, type EventType } from '../../contract/schemas/index.js';
import type { PrismaClient } from '../../platform/database/generated/client.js';
import { sql, time, type Sql } from '../../platform/database/sql.js';
import { sweep, type Sweep } from '../../platform/database/sweep.js';

/** The entries after one place, up to and including another. */
export interface Stretch {
  after: number;
  last: number;
}

/** A place, and when it was given out. A restored database gives the same place out again. */
export type Mark = [place: number, placedAt: number];

/** How the rows that wait for a feed are found. */
export interface Intake {
  /** Two queries of a WITH: `taken`, which stops rows waiting, and `entries (at, number, id)`. */
  queries: Sql;
  /** In terms of `entries`. */
  order: Sql;
  /** The most rows that `taken` takes. */
  most: number;
}

const PAGE_SIZE = 500;
const SEALED_FEEDS: EventType[] = ['calls', 'change'];
const LOCK_CLASS = 72_707_372;
// Five seconds or more: enough for a replica that stalls with the lock, and not for a frozen one.
const LOCK_TRIES = 200;
const LOCK_PAUSE_MS = 25;

export const lastPlaceOf = (feed: Sql): Sql =>
  sql`(SELECT coalesce(max(last_place), 0) FROM feed_pages WHERE feed = ${feed})`;

/** A table of `place`, `number` and `id`. */
export function entriesOf(feed: EventType, { after, last }: Stretch): Sql {
  return sql`(
    SELECT last_place - size + nth AS place, number, id
    FROM feed_pages, unnest(numbers, ids) WITH ORDINALITY AS entry (number, id, nth)
    WHERE feed = ${feed} AND last_place > ${after}::bigint AND last_place < ${last + PAGE_SIZE}::bigint
      AND last_place - size + nth BETWEEN ${after + 1}::bigint AND ${last}::bigint)`;
}

/** The time that a call's number in a page stands for. */
export const timeOf = (number: Sql): Sql =>
  sql`to_timestamp(${number} / 1000::float8)::timestamptz(3)`;

/** Gives ledger rows new ids, in the feed too, so that no follower misses them. */
export async function renameCalls(
  transaction: Pick<PrismaClient, '$executeRaw'>,
  calls: { number: number; oldId: string; id: string }[],
): Promise<void> {
  if (calls.length === 0) return;
  await transaction.$executeRaw`
    SELECT pg_advisory_xact_lock(${LOCK_CLASS}::integer, ${EVENT_TYPES.indexOf('calls')}::integer)`;
  const pageWhere = (isPlaced: Sql) => sql`(
    SELECT last_place FROM feed_pages
    WHERE feed = 'calls' AND ${isPlaced} AND oldest_at <= renamed.at AND old_id = ANY (ids)
    ORDER BY placed_at LIMIT 1)`;
  // A call is placed soon after its time, unless the clock has stepped back.
  await transaction.$executeRaw`
    WITH renamed AS (
      SELECT ${timeOf(sql`number`)} AS at, "oldId" AS old_id, id AS new_id
      FROM json_to_recordset(${JSON.stringify(calls)}::json) AS call (number bigint, "oldId" uuid, id uuid)
    ), ledger AS (
      UPDATE calls SET id = new_id FROM renamed,
        LATERAL (SELECT ctid AS location FROM calls WHERE at = renamed.at AND id = old_id LIMIT 1) found
      WHERE calls.ctid = location RETURNING old_id, new_id, account
    ), pending AS (
      -- A pending refusal finds its row by account and id.
      UPDATE pending_totals SET id = new_id, account = ledger.account FROM ledger WHERE id = old_id
    )
    UPDATE feed_pages SET ids = ARRAY(
      SELECT coalesce(new_id, id)
      FROM unnest(ids) WITH ORDINALITY AS entry (id, nth) LEFT JOIN renamed ON old_id = id ORDER BY nth)
    WHERE feed = 'calls' AND last_place = ANY (ARRAY(
      SELECT coalesce(${pageWhere(sql`placed_at >= renamed.at`)}, ${pageWhere(sql`placed_at < renamed.at`)})
      FROM renamed))`;
}

export class FeedStore {
  constructor(private readonly db: PrismaClient) {}

  /** Gives a place to every waiting row. It gives up if others hold the feed's lock for too long. */
  async takeIn(feed: EventType, intake: Intake, signal?: AbortSignal): Promise<void> {
    for (let tries = 1; tries <= LOCK_TRIES && !signal?.aborted;) {
      const taken = await this.takeSome(feed, intake);
      if (taken === undefined) {
        tries++;
        await sleep(LOCK_PAUSE_MS);
      } else if (taken < intake.most) {
        return;
      }
    }
  }

  /** The entries that have not been purged. */
  async extent(feed: EventType): Promise<Stretch> {
    const [extent] = await this.db.$queryRaw<[Stretch]>`
      SELECT coalesce((SELECT last_place - size FROM feed_pages WHERE feed = ${feed}
                       ORDER BY last_place LIMIT 1), 0)::float8 AS after,
             ${lastPlaceOf(sql`${feed}`)}::float8 AS last`;
    return extent;
  }

  async markOf(feed: EventType, place: number): Promise<Mark> {
    const page = await this.pageWith(feed, place);
    return [place, page && page.after < place ? page.placedAt : 0];
  }

  /** The mark's place. After a restore from before it, the place at which the two histories part. */
  async placeOf(feed: EventType, [place, placedAt]: Mark): Promise<number> {
    const page = await this.pageWith(feed, place);
    const isPurged = page !== undefined && page.after >= place;
    return isPurged || page?.placedAt === placedAt ? place : this.placeAt(feed, placedAt + 1);
  }

  /** The last place that had been given out before this time. */
  async placeAt(feed: EventType, moment: number): Promise<number> {
    const [{ place }] = await this.db.$queryRaw<[{ place: number }]>`
      SELECT ${placeBefore(feed, moment)}::float8 AS place`;
    return place;
  }

  /** Deletes the pages from before this time. The last one stays, as the next place follows from it. */
  async purge(feed: EventType, before: number, signal?: AbortSignal): Promise<void> {
    const pages: Sweep = {
      table: 'feed_pages',
      order: { last_place: 'bigint' },
      range: sql`feed = ${feed} AND last_place < ${placeBefore(feed, before)}`,
      condition: sql`oldest_at <= ${time(before)} AND awaits_seal IS NOT TRUE`,
      payload: 'ids',
    };
    await sweep(this.db, pages, { signal });
  }

  /** The page that has the place, or else the next one. */
  private async pageWith(feed: EventType, place: number) {
    const [page] = await this.db.$queryRaw<{ after: number; placedAt: number }[]>`
      SELECT (last_place - size)::float8 AS after, epoch_ms(placed_at) AS "placedAt"
      FROM feed_pages WHERE feed = ${feed} AND last_place >= ${place}::bigint
      ORDER BY last_place LIMIT 1`;
    return page;
  }

  /** Undefined if another transaction holds the feed's lock. */
  private takeSome(feed: EventType, { queries, order }: Intake): Promise<number | undefined> {
    return this.db.$transaction(async (transaction) => {
      // A statement of its own, so that the next one sees what the lock's last holder wrote.
      const [{ hasLock }] = await transaction.$queryRaw<[{ hasLock: boolean }]>`
        SELECT pg_try_advisory_xact_lock(${LOCK_CLASS}::integer, ${EVENT_TYPES.indexOf(feed)}::integer)
               AS "hasLock"`;
      if (!hasLock) return undefined;
      const [{ taken }] = await transaction.$queryRaw<[{ taken: number }]>`
        WITH ${queries}, pages AS (
          INSERT INTO feed_pages (feed, last_place, size, placed_at, oldest_at, numbers, ids,
                                  awaits_seal)
          SELECT ${feed}, ${lastPlaceOf(sql`${feed}`)} + max(nth), count(*), clock_timestamp(), min(at),
                 array_agg(number ORDER BY nth),
                 coalesce(array_agg(id ORDER BY nth) FILTER (WHERE id IS NOT NULL), '{}'),
                 ${SEALED_FEEDS.includes(feed) || null}::boolean
          FROM (SELECT at, number, id, row_number() OVER (ORDER BY ${order}) AS nth FROM entries) numbered
          GROUP BY (nth - 1) / ${PAGE_SIZE}::integer
        )
        SELECT count(*)::integer AS taken FROM taken`;
      return taken;
    });
  }
}

function placeBefore(feed: EventType, moment: number): Sql {
  return sql`coalesce((
    SELECT last_place - size FROM feed_pages WHERE feed = ${feed} AND placed_at >= ${time(moment)}
    ORDER BY placed_at, last_place LIMIT 1), ${lastPlaceOf(sql`${feed}`)})`;
}
