// The tables that are sealed, and how the database digests their rows.
import type { SealedTable } from '../contract/schemas/index.js';
import { timeOf } from '../metering/ledger/feed-store.js';
import { raw, sql, type Sql } from '../platform/database/sql.js';

export interface Source {
  name: SealedTable;
  table: Sql;
  /** The columns that are digested. Changing a released list would break every existing seal. */
  columns: string[];
  /** The indexed column in whose order rows are sealed and verified. */
  order: Sql;
  /** `order` as a bigint. With `id`, it identifies a row. */
  number: Sql;
  id: Sql;
  /** The value of `order` that a number stands for. */
  valueOf: (number: Sql) => Sql;
  /** Common table expressions that mark a batch of rows as sealed. The last, `final`, has the rows. */
  take: Sql;
  /** A query for the `at`, `number` and `id` of the rows that are on their way to being sealed. */
  waiting: Sql;
  /** A cheap query for roughly the earliest `at` among the waiting rows. */
  oldestWaiting: Sql;
}

const PAGES_PER_SEAL = 4;
const REFUNDS_PER_SEAL = 2000;
const NO_ID = sql`'00000000-0000-0000-0000-000000000000'::uuid`;
const TIME_AS_NUMBER = sql`epoch_ms(at)::bigint`;

const takePages = (feed: string): Sql => sql`
  pages AS (
    UPDATE feed_pages SET awaits_seal = false WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM feed_pages WHERE feed = ${feed} AND awaits_seal
      ORDER BY last_place LIMIT ${PAGES_PER_SEAL}))
    RETURNING numbers, ids
  )`;

const oldestPage = (feed: string): Sql =>
  sql`(SELECT min(oldest_at) FROM feed_pages WHERE feed = ${feed} AND awaits_seal)`;

const calls: Source = {
  name: 'calls',
  table: raw('calls'),
  columns: `at id number deadline duration_ms count refused account subject client skill pool plan
    protocol outcome irregular_outcome task_id hold cost cost_estimated quantities is_closed
    credential billable unreached credited paid_from rule`.split(/\s+/),
  order: raw('at'),
  number: TIME_AS_NUMBER,
  id: raw('id'),
  valueOf: timeOf,
  take: sql`${takePages('calls')}, final AS (
    SELECT found.* FROM pages, unnest(numbers, ids) entry (number, id), LATERAL (
      SELECT * FROM calls
      WHERE at = ${timeOf(sql`entry.number`)} AND id = entry.id
      LIMIT 1) found
  )`,
  // A pending refusal has the time of its attempt, which is not that of the row which it shares.
  waiting: sql`
    SELECT at, ${TIME_AS_NUMBER} AS number, id FROM (
      SELECT at, id FROM running_calls
      UNION ALL
      SELECT coalesce(CASE WHEN duration_ms IS NULL THEN (
        SELECT at FROM calls WHERE refused AND account = pending.account AND id = pending.id
      ) END, at), id FROM pending_totals pending
    ) unplaced
    UNION ALL
    SELECT oldest_at, number, id FROM feed_pages, unnest(numbers, ids) entry (number, id)
    WHERE feed = 'calls' AND awaits_seal`,
  oldestWaiting: sql`SELECT least(
    (SELECT min(at) FROM running_calls), (SELECT min(at) FROM pending_totals), ${oldestPage('calls')})`,
};

const refunds: Source = {
  name: 'refunds',
  table: raw('refunds'),
  columns: `call_id at cost credited billable account subject client credential skill pool plan
    protocol outcome awaits_seal`.split(/\s+/),
  order: raw('at'),
  number: TIME_AS_NUMBER,
  id: raw('call_id'),
  valueOf: timeOf,
  take: sql`final AS (
    UPDATE refunds SET awaits_seal = false WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM refunds WHERE awaits_seal ORDER BY at LIMIT ${REFUNDS_PER_SEAL}))
    RETURNING *
  )`,
  waiting: sql`SELECT at, ${TIME_AS_NUMBER} AS number, call_id AS id FROM refunds WHERE awaits_seal`,
  oldestWaiting: sql`SELECT min(at) FROM refunds WHERE awaits_seal`,
};

const changes: Source = {
  name: 'changes',
  table: raw('changes'),
  columns: `id at operator role token_id action account target before after reason shown_accounts
    in_feed`.split(/\s+/),
  order: raw('id'),
  number: raw('id'),
  id: NO_ID,
  valueOf: (number) => number,
  take: sql`${takePages('change')}, final AS (
    SELECT found.* FROM pages, unnest(numbers) number,
         LATERAL (SELECT * FROM changes WHERE id = number LIMIT 1) found
  )`,
  waiting: sql`
    SELECT at, id AS number, ${NO_ID} AS id FROM changes WHERE NOT in_feed
    UNION ALL
    SELECT oldest_at, number, ${NO_ID} FROM feed_pages, unnest(numbers) number
    WHERE feed = 'change' AND awaits_seal`,
  oldestWaiting: sql`SELECT least(min(at), ${oldestPage('change')}) FROM changes WHERE NOT in_feed`,
};

export const SEALED_SOURCES: Record<SealedTable, Source> = { calls, refunds, changes };

/**
 * A row's entry in a page: its number, its id and 128 bits of its digest. The binary form of a row
 * tells null from empty, and does not depend on the session's time zone or date style.
 */
export function entryOf({ number, id, columns }: Source): Sql {
  const digest = raw(`sha256(record_send(ROW(${columns.join()})))`);
  return sql`int8send(${number}) || uuid_send(${id}) || substr(${digest}, 1, 16)`;
}

/** Aggregates bytes as one hexadecimal text. */
export const hexOfAll = (bytes: Sql): Sql =>
  sql`coalesce(encode(string_agg(${bytes}, ''::bytea), 'hex'), '')`;
