import { setImmediate as nextTurn } from 'node:timers/promises';
import { OUTCOMES, type Outcome } from '../../contract/outcomes.js';
import type { Database } from '../../platform/database/database.js';
import { equal, sql, time, type Sql } from '../../platform/database/sql.js';
import { fromStored } from '../../platform/database/stored-text.js';
import type { CallFilter, Slice } from '../ledger/slices.js';

/** A ledger row, as the replay needs it. Amounts are in millionths. */
export interface PastCall {
  at: number;
  account: string;
  /** In its stored form (see stored-text.ts). Empty unless members were asked for. */
  subject: string;
  skill: string;
  pool: string;
  count: number;
  outcome: Outcome;
  billable: boolean;
  /** It ended before its service was reached. */
  isUnreached: boolean;
  /** Only for plan_required: the plan that it was refused on. */
  plan: string | null;
  /** False for a call outside the replay's period, pool or plan: it counts, but is not judged. */
  isAttempt: boolean;
  /** For a running call, until its deadline. */
  durationMs: number;
  hold: number;
  cost: number;
  isEstimated: boolean;
  /** JSON text. */
  quantities: string | null;
}

/** Which optional columns the replayed limits and prices need. */
export interface Detail {
  hasMembers: boolean;
  hasTotals: boolean;
}

const HASH_BYTES = 64 * 1024;
const ACCOUNT_BIT = sql`(hashtext(account) & ${HASH_BYTES * 8 - 1}::integer)`;

// A row's small fields come as the bits of one number, with its count above them.
const [OUTCOME_BITS, IS_ATTEMPT, IS_PRICED, IS_BILLABLE, IS_UNREACHED] = [15, 16, 32, 64, 128];
const ONE_CALL = 256;
const IS_PRICED_ROW = sql`(hold IS NOT NULL OR cost IS NOT NULL)`;

type Price = [
  hold: number | null,
  cost: number | null,
  quantities: string | null,
  isEstimated: boolean | null,
];

/** A column that nothing needs is null, and the last two have only the rows that need them. */
type Columns = Record<'account' | 'skill', string[]> &
  Record<'since' | 'bits' | 'durationMs', number[]> &
  Record<'subject' | 'pool', string[] | null> & {
    prices: Price[] | null;
    plans: (string | null)[] | null;
  };

/** Reads the ledger for one replay, as columns in one JSON value: far quicker than as rows. */
export class PastCalls {
  /** The accounts that made attempts, as one bit of a hash each. A false match only costs time. */
  private readonly accountBits = new Uint8Array(HASH_BYTES);
  private readonly pool: string | undefined;
  private readonly isAttempt: Sql;

  constructor(
    private readonly database: Database,
    { pool, plan, from }: CallFilter,
  ) {
    this.pool = pool;
    this.isAttempt = sql`(${equal({ pool, plan })} AND at >= ${time(from)})`;
  }

  /** The accounts with an attempt in the slice. `callsInEach` then gives their other calls too. */
  async noteAccountsIn({ calls }: Slice): Promise<string[]> {
    const [{ found }] = await this.database.adminPrisma.$queryRaw<[{ found: string | null }]>`
      SELECT json_agg(json_build_array(account, ${ACCOUNT_BIT}))::text AS found FROM (
        SELECT DISTINCT account FROM ${calls} WHERE ${this.isAttempt}) accounts`;
    const accounts = JSON.parse(found ?? '[]') as [string, number][];
    for (const [, bit] of accounts) this.accountBits[bit >> 3]! |= 1 << (bit & 7);
    return accounts.map(([account]) => fromStored(account));
  }

  /** Each slice's calls in turn. The database reads the next slice while one is being played. */
  async *callsInEach(slices: Slice[], detail: Detail): AsyncGenerator<PastCall[]> {
    let calls: PastCall[] | undefined;
    for (const slice of slices) {
      const reading = this.callsIn(slice, detail);
      // A replay that is abandoned never awaits it.
      reading.catch(() => {});
      // Lets the statement go out.
      await nextTurn();
      if (calls) yield calls;
      calls = await reading;
    }
    if (calls) yield calls;
  }

  /** The slice's attempts and other calls, in the order in which they were decided. */
  private async callsIn(
    { calls, from }: Slice,
    { hasMembers, hasTotals }: Detail,
  ): Promise<PastCall[]> {
    const pool = hasTotals ? undefined : this.pool;
    const [result] = await this.database.adminPrisma.$queryRaw<{ found: string }[]>`
      SELECT row_to_json(columns)::text AS found FROM (
        SELECT array_agg((epoch_ms(at) - ${from}::float8)::bigint) AS since,
               array_agg(account) AS account, array_agg(skill) AS skill,
               ${pool === undefined ? sql`array_agg(pool)` : sql`NULL::text`} AS pool,
               ${hasMembers ? sql`array_agg(subject)` : sql`NULL::text`} AS subject,
               array_agg(array_position(${OUTCOMES}::text[], outcome) - 1
                         + (${this.isAttempt} IS TRUE)::integer * ${IS_ATTEMPT}::integer
                         + ${IS_PRICED_ROW}::integer * ${IS_PRICED}::integer
                         + is_billable(billable, outcome)::integer * ${IS_BILLABLE}::integer
                         + is_unreached(unreached, outcome)::integer * ${IS_UNREACHED}::integer
                         + count * ${ONE_CALL}::integer) AS bits,
               array_agg(coalesce(duration_ms, (epoch_ms(deadline) - epoch_ms(at))::integer, 0))
                 AS "durationMs",
               array_agg(json_build_array(hold, cost, quantities, cost_estimated))
                 FILTER (WHERE ${IS_PRICED_ROW}) AS prices,
               array_agg(plan) FILTER (WHERE outcome = 'plan_required') AS plans
        FROM (
          SELECT * FROM ${calls}
          WHERE ${equal({ pool })} AND (${this.isAttempt}
            OR (NOT refused AND get_bit(${this.accountBits}::bytea, ${ACCOUNT_BIT}) = 1))
          ORDER BY at, number
        ) ordered HAVING count(*) > 0) columns`;
    if (!result) return [];

    const columns = JSON.parse(result.found) as Columns;
    let [priced, denied] = [0, 0];
    return columns.bits.map((bits, row) => {
      const price = bits & IS_PRICED ? columns.prices![priced++] : undefined;
      const outcome = OUTCOMES[bits & OUTCOME_BITS]!;
      return {
        at: from + columns.since[row]!,
        account: fromStored(columns.account[row]!),
        subject: columns.subject?.[row] ?? '',
        skill: columns.skill[row]!,
        pool: pool ?? columns.pool![row]!,
        count: Math.floor(bits / ONE_CALL),
        outcome,
        billable: (bits & IS_BILLABLE) !== 0,
        isUnreached: (bits & IS_UNREACHED) !== 0,
        plan: outcome === 'plan_required' ? columns.plans![denied++]! : null,
        isAttempt: (bits & IS_ATTEMPT) !== 0,
        durationMs: columns.durationMs[row]!,
        hold: price?.[0] ?? 0,
        cost: price?.[1] ?? 0,
        quantities: price?.[2] ?? null,
        isEstimated: price?.[3] ?? false,
      };
    });
  }
}
