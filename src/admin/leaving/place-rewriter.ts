import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Queryable } from '../../metering/policy/policy-tables.js';
import type { PrismaClient } from '../../platform/database/generated/client.js';
import { all, join, raw, sql, type Sql } from '../../platform/database/sql.js';
import type { Amendments } from '../../seals/amendments.js';
import type { IdPlace } from './id-places.js';
import type { Renaming, Row } from './renaming.js';
import { AWAIT_NEW_HOLDS, requireNoHold } from '../../tasks/legal-holds.js';
import { fromStored } from '../../platform/database/stored-text.js';

// The embedded database serves no call during a statement, so reads and writes are kept short.
const ROWS_PER_READ = 2000;
const ROWS_PER_WRITE = 400;
const PAUSE_MS = 2;

const columnsThat = ({ columns }: IdPlace, holding: string): string[] =>
  Object.keys(columns).filter((column) => columns[column] === holding);

function selected(place: IdPlace): Sql {
  const context = place.table === 'changes' ? ['action', 'role'] : [];
  return raw([...Object.keys(place.columns), ...context].join());
}

/** Replaces ids one table at a time, in short transactions. It can be stopped after any of them. */
export class PlaceRewriter {
  constructor(
    private readonly prisma: PrismaClient,
    private readonly amendments: Amendments,
    /** The schema of the ledger's SQL functions. */
    private readonly functions: string,
    private readonly renaming: Renaming,
  ) {}

  /** Walks the rows that may hold the ids. Each has its ctid as `location`. */
  async *pages(place: IdPlace): AsyncGenerator<Row[]> {
    const { account, subject } = this.renaming;
    const [[owner], [member]] = [columnsThat(place, 'owner'), columnsThat(place, 'member')];
    const names = Object.keys(place.order);
    const [table, key] = [raw(place.table), raw(names.join())];
    const types = Object.values(place.order);
    const valueOf = (values: string[]) =>
      join(values.map((value, at) => sql`${value}::text::${raw(types[at]!)}`));
    const range = all(
      place.only !== undefined && raw(place.only),
      !place.walksAll && sql`${raw(owner!)} = ${account}`,
    );
    // This spares reading the other members' calls, and the other accounts' totals.
    const isWanted = all(
      place.table === 'calls' &&
        subject !== undefined &&
        sql`${subject} IN (${raw(member!)}, client)`,
      place.table === 'daily_totals' && sql`account = ${account}`,
    );
    for (let start: string[] | undefined, isLast = false; !isLast;) {
      const rest = all(range, start && sql`(${key}) > (${valueOf(start)})`);
      yield await this.prisma.$transaction(async (db) => {
        // Without good statistics, the planner would read and sort the whole range for each page.
        await db.$executeRaw`
          SELECT set_config('enable_seqscan', 'off', true), set_config('enable_sort', 'off', true),
                 set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)`;
        const [last] = await db.$queryRaw<{ end: string[] }[]>`
          SELECT ARRAY[${raw(names.map((name) => `${name}::text`).join())}] AS end
          FROM (SELECT ${key} FROM ${table} WHERE ${rest}
                ORDER BY ${key} OFFSET ${ROWS_PER_READ} LIMIT 1) last`;
        [start, isLast] = [last?.end, last === undefined];
        const page = all(rest, last && sql`(${key}) <= (${valueOf(last.end)})`, isWanted);
        return db.$queryRaw<Row[]>`
          SELECT ctid::text AS location, ${selected(place)} FROM ${table}
          WHERE ${page} ORDER BY ${key}`;
      });
    }
  }

  /** Yields how many rows each step has changed. */
  async *rewrite(place: IdPlace): AsyncGenerator<number> {
    // A concurrent update changes a row's ctid, so passes repeat until one finds nothing to rename.
    for (let isClean = false; !isClean;) {
      isClean = true;
      for await (const page of this.pages(place)) {
        const locations = this.changed(place, page).map(({ location }) => location);
        while (locations.length > 0) {
          isClean = false;
          yield await this.write(place, locations.splice(0, ROWS_PER_WRITE));
          await sleep(PAUSE_MS);
        }
      }
    }
  }

  private changed(place: IdPlace, rows: Row[]): Row[] {
    return rows.flatMap((row) => {
      const renamed = this.renaming.row(place, row);
      return isDeepStrictEqual(renamed, row) ? [] : [renamed];
    });
  }

  private async write(place: IdPlace, locations: unknown[]): Promise<number> {
    const table = raw(place.table);
    const at = (some: unknown[]) => sql`ctid = ANY (${some}::text[]::tid[])`;
    let count = 0;
    const change = async (db: Queryable, isChosen: Sql) => {
      const { account, subject } = this.renaming;
      await db.$executeRaw(AWAIT_NEW_HOLDS);
      await requireNoHold(db, fromStored(account), subject && fromStored(subject));
      // The rows are read again under their locks, since a ctid may have passed to another row.
      const found = await db.$queryRaw<Row[]>`
        SELECT ctid::text AS location, ${selected(place)} FROM ${table} WHERE ${isChosen} FOR UPDATE`;
      const rows = this.changed(place, found);
      const isChanged = at(rows.map(({ location }) => location));
      if (place.table === 'calls') await this.dropMemberCalls(db, isChanged);
      const assignments = Object.keys(place.columns).map((name) => `${name} = new.${name}`);
      count = place.isDeleted
        ? await db.$executeRaw`DELETE FROM ${table} WHERE ${isChanged}`
        : await db.$executeRaw`
            UPDATE ${table} SET ${raw(assignments.join())}
            FROM json_array_elements(${JSON.stringify(rows)}::json) AS item,
                 json_populate_record(NULL::${table}, item) AS new
            WHERE ${table}.${isChanged} AND ${table}.ctid = (item ->> 'location')::tid`;
    };
    if (place.sealedAs) await this.amendments.rewrite(place.sealedAs, at(locations), change);
    else await this.prisma.$transaction((db) => change(db, at(locations)));
    return count;
  }

  /**
   * Deletes these calls' rows in member_calls, whose key is an unsalted hash of the account and
   * subject. The limiter copies the calls from the ledger again, under the pseudonym.
   */
  private dropMemberCalls(db: Queryable, isChosen: Sql) {
    return db.$executeRaw`
      DELETE FROM member_calls WHERE ctid = ANY (ARRAY(
        SELECT copy.ctid
        FROM (SELECT account, pool, subject, at, number FROM calls
              WHERE ${isChosen} AND at > now() - INTERVAL '1 day' OFFSET 0) c
        JOIN meters m USING (account, pool), generate_series(0, m.steps) step,
        LATERAL (SELECT ctid FROM member_calls
                 WHERE member = ${raw(this.functions)}.member_key(c.account, c.pool, step, c.subject)
                   AND at = c.at AND number = c.number LIMIT 1) copy))`;
  }
}
