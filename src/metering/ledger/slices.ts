import { Injectable } from '@nestjs/common';
import { isRefusal, type Outcome } from '../../contract/outcomes.js';
import { Database } from '../../platform/database/database.js';
import { all, equal, join, sql, time, type Sql } from '../../platform/database/sql.js';
import { toStored } from '../../platform/database/stored-text.js';

/** In milliseconds; `to` is exclusive. */
export interface Span {
  from: number;
  to: number;
}

export interface Slice extends Span {
  /** Its rows, as a table named `calls`. */
  calls: Sql;
}

export interface CallFilter extends Span {
  account?: string;
  subject?: string;
  client?: string;
  credential?: string;
  skill?: string;
  pool?: string;
  plan?: string;
  protocol?: string;
  outcome?: Outcome[];
  rule?: string;
  billable?: boolean;
}

/** Entries of one index that lie side by side, in order of time. */
export interface IndexRange {
  condition: Sql;
  newestFirst: Sql;
}

const WHOLE_LEDGER: IndexRange = { condition: sql`true`, newestFirst: sql`at DESC` };

export function within({ from, to }: Span): Sql {
  return sql`at >= ${time(from)} AND at < ${time(to)}`;
}

/** A key's calls include those of its grants, which are found through the index on their account. */
function madeWith(credential: string, account: string | undefined): Sql {
  if (account === undefined) return equal({ credential });
  const grants = sql`
    SELECT id FROM grants WHERE ${equal({ account })} AND ${toStored(credential)} = ANY (key_ids)`;
  return sql`(${equal({ credential })} OR credential IN (${grants}))`;
}

/** The filters that are best searched through the BRIN index, which covers all but `credential`. */
export function summarized(filter: CallFilter): Sql | undefined {
  const { subject, client, credential, skill, pool, plan, protocol } = filter;
  const columns = { subject, client, skill, pool, plan, protocol };
  if (credential !== undefined) return all(equal(columns), madeWith(credential, filter.account));
  return Object.values(columns).some((value) => value !== undefined) ? equal(columns) : undefined;
}

/** Everything in the filter but its times. */
export function matching(filter: CallFilter): Sql {
  const { account, outcome, rule, billable } = filter;
  return all(
    equal({ account, rule }),
    summarized(filter),
    outcome && sql`outcome = ANY (${outcome}::text[])`,
    billable !== undefined && sql`is_billable(billable, outcome) = ${billable}`,
  );
}

// Each range compares its index's first column with ANY, and sorts by it. With `=`, the planner
// may read the primary key instead, and a range that is empty then costs the whole ledger.

function accountRanges(account: string, pools: string[], outcomes?: Outcome[]): IndexRange[] {
  const refusedValues = outcomes ? [...new Set(outcomes.map(isRefusal))] : [false, true];
  return pools.flatMap((pool) =>
    refusedValues.map((refused) => ({
      condition: sql`account = ANY (ARRAY[${toStored(account)}::text])
                     AND pool = ${pool} AND refused = ${refused}`,
      newestFirst: sql`account DESC, at DESC`,
    })),
  );
}

/** Ranges that hold every call with one of these outcomes, unless `completed` is one. */
export function outcomeRanges(outcomes?: Outcome[]): IndexRange[] | undefined {
  if (!outcomes || outcomes.includes('completed')) return undefined;
  const running = sql`at = ANY (ARRAY(SELECT at FROM running_calls))`;
  return outcomes.map((outcome) => {
    if (outcome === 'running') return { ...WHOLE_LEDGER, condition: running };
    return {
      condition: sql`irregular_outcome = ANY (ARRAY[${outcome}::text])`,
      newestFirst: sql`irregular_outcome DESC, at DESC`,
    };
  });
}

/**
 * Cuts the ledger into spans of so many rows. Reading it a span at a time keeps each statement
 * short: a long one would stop the embedded database, and hold back a server's cleanup.
 */
@Injectable()
export class LedgerSlicer {
  constructor(private readonly database: Database) {}

  /** From the oldest call to now, or to the newest call if the database's clock is ahead. */
  async extent(): Promise<Span> {
    const [{ oldest, newest }] = await this.database.adminPrisma.$queryRaw<
      [{ oldest: Date | null; newest: Date | null }]
    >`SELECT min(at) AS oldest, max(at) AS newest FROM calls`;
    const to = Math.max(Date.now(), newest?.getTime() ?? 0) + 1;
    return { from: oldest?.getTime() ?? to, to };
  }

  /** The narrowest ranges that hold all of the filter's account, or else the whole ledger. */
  async rangesOf({ account, pool, outcome }: CallFilter): Promise<IndexRange[]> {
    if (account === undefined) return [WHOLE_LEDGER];
    const meters = await this.database.adminPrisma.meter.findMany({
      where: { account: toStored(account), pool: pool && toStored(pool) },
      select: { pool: true },
    });
    const pools = meters.map((meter) => meter.pool);
    return accountRanges(account, pools, outcome);
  }

  /** The newest part of `span` in which no range has much over `rows` entries. */
  async newestSlice(ranges: IndexRange[], span: Span, rows: number): Promise<Span> {
    const floors = ranges.map(
      ({ condition, newestFirst }) => sql`(
        SELECT at FROM calls WHERE ${condition} AND ${within(span)}
        ORDER BY ${newestFirst} OFFSET ${rows} LIMIT 1)`,
    );
    const [{ floor }] = await this.database.adminPrisma.$queryRaw<[{ floor: Date | null }]>`
      SELECT greatest(${join(floors)}) AS floor`;
    return { from: floor?.getTime() ?? span.from, to: span.to };
  }

  /** Slices that cover the filter's span, newest first. They still hold rows that do not match. */
  async *slices(filter: CallFilter, rows: number, signal: AbortSignal): AsyncGenerator<Slice> {
    // The console asks for these every few seconds, and they are found without reading the rest.
    const running =
      filter.outcome?.join() === 'running' ? outcomeRanges(filter.outcome) : undefined;
    const ranges = running ?? (await this.rangesOf(filter));
    for (let { to } = filter; to > filter.from && ranges.length > 0;) {
      signal.throwIfAborted();
      const span = await this.newestSlice(ranges, { from: filter.from, to }, rows);
      const selects = ranges.map(
        ({ condition }) => sql`SELECT * FROM calls WHERE ${condition} AND ${within(span)}`,
      );
      yield { ...span, calls: sql`(${join(selects, ' UNION ALL ')}) calls` };
      to = span.from;
    }
  }
}
