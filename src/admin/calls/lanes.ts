import { toStored } from '../../database/stored-text.js';
import type { Outcome } from '../../quota/outcome.js';
import { all, equal, join, sql, time, type Sql } from '../sql.js';

/** In milliseconds; `to` is exclusive. */
export interface Span {
  from: number;
  to: number;
}

export interface CallFilter extends Span {
  account?: string;
  subject?: string;
  client?: string;
  skill?: string;
  pool?: string;
  plan?: string;
  protocol?: string;
  outcome?: Outcome[];
}

/** A run of one index's entries that is in order of time. */
export interface Lane {
  condition: Sql;
  newestFirst: Sql;
}

export const WHOLE_LEDGER: Lane = { condition: sql`true`, newestFirst: sql`at DESC` };

const REFUSALS: Outcome[] = ['rate_limited', 'plan_required'];

export function within({ from, to }: Span): Sql {
  return sql`at >= ${time(from)} AND at < ${time(to)}`;
}

/** The filters that the calls_by_block index answers, or undefined if there are none. */
export function summarized(filter: CallFilter): Sql | undefined {
  const { subject, client, skill, pool, plan, protocol } = filter;
  const columns = { subject, client, skill, pool, plan, protocol };
  return Object.values(columns).some((value) => value !== undefined) ? equal(columns) : undefined;
}

/** Everything in the filter but its times. */
export function matching(filter: CallFilter): Sql {
  const { account, outcome } = filter;
  return all(
    equal({ account }),
    summarized(filter),
    outcome && sql`outcome = ANY (${outcome}::text[])`,
  );
}

/** The rows of some lanes in a span, as a table named `calls`. */
export function rowsOf(lanes: Lane[], span: Span): Sql {
  const selects = lanes.map(
    ({ condition }) => sql`SELECT * FROM calls WHERE ${condition} AND ${within(span)}`,
  );
  return sql`(${join(selects, ' UNION ALL ')}) calls`;
}

function refusedValues(outcomes?: Outcome[]): boolean[] {
  return outcomes ? [...new Set(outcomes.map((one) => REFUSALS.includes(one)))] : [false, true];
}

// Each lane compares its index's first column with ANY, and sorts by it. With `=`, the planner
// may read the primary key instead, and a lane that is empty then costs the whole ledger.

export function accountLanes(account: string, pools: string[], outcomes?: Outcome[]): Lane[] {
  return pools.flatMap((pool) =>
    refusedValues(outcomes).map((refused) => ({
      condition: sql`account = ANY (ARRAY[${toStored(account)}::text])
                     AND pool = ${pool} AND refused = ${refused}`,
      newestFirst: sql`account DESC, at DESC`,
    })),
  );
}

/** Lanes that hold every call with one of these outcomes, unless `completed` is one. */
export function outcomeLanes(outcomes?: Outcome[]): Lane[] | undefined {
  if (!outcomes || outcomes.includes('completed')) return undefined;
  const unsettled = sql`at >= (SELECT settled_before FROM gateway_state)`;
  return outcomes.map((outcome) => {
    if (outcome === 'running') return { ...WHOLE_LEDGER, condition: unsettled };
    return {
      condition: sql`irregular_outcome = ANY (ARRAY[${outcome}::text])`,
      newestFirst: sql`irregular_outcome DESC, at DESC`,
    };
  });
}
