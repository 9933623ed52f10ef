// What many accounts have used in a month, and their order by it.
// - An account's month starts on its `renewsOn`, so each account has its own period.
// - Every statement covers a few hundred accounts, since a long one would stall the embedded database.

import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Catalog } from '../../catalog/catalog.js';
import { poolsAndTotal } from '../../catalog/file/names.js';
import { ROLLING_WINDOW_MS, TOTAL, type Limit } from '../../contract/limits.js';
import { REFUSALS } from '../../contract/outcomes.js';
import { PERIOD_MS, periodAround, startOf } from '../../contract/periods.js';
import type { AccountSort } from '../../contract/schemas/index.js';
import { fullestOf } from '../../contract/verdicts.js';
import { DailyTotals } from '../../metering/ledger/daily-totals.js';
import type { Span } from '../../metering/ledger/slices.js';
import { PolicyStore } from '../../metering/policy/policy-store.js';
import { AccountStore } from '../../metering/policy/policy-tables.js';
import { amountView, limitView, termsInForce, type Terms } from '../../metering/policy/policy.js';
import { Database } from '../../platform/database/database.js';
import { join, sql, type Sql } from '../../platform/database/sql.js';
import { toStored } from '../../platform/database/stored-text.js';

/** An account's use of one pool in one window. Amounts are in millionths. */
type Use = [pool: string, window: Limit['window'], calls: number, cost: string, held: string];

export interface AccountMonth extends Span {
  uses: Use[];
}

/** An account's place in a ranking, which has the highest figure first. */
export type Rank = [figure: number, id: string];

const ACCOUNTS_PER_STATEMENT = 400;
// Ranking reads every account, so with more than this many the order is reused for a while.
const MOST_RANKED_AFRESH = 5000;
const RANKING_KEPT_MS = 60_000;
const MOST_RANKINGS_KEPT = 4;

const ROLLING_WINDOWS = Object.entries(ROLLING_WINDOW_MS).map(
  ([name, ms]) => sql`(${name}::text, now() - ${ms}::integer * INTERVAL '1 ms')`,
);

/** The account's month that starts in the calendar month `2027-01`, or else its present one. */
function periodOf(month: string | undefined, renewsOn = 1): Span {
  const moment = month ? startOf('month', Date.parse(month), 1) - 1 : Date.now();
  const { start, end } = periodAround('month', moment, renewsOn);
  return { from: start, to: end };
}

const runningHolds = (isWanted: Sql): Sql => sql`
  SELECT account, pool, day, 0, 0, hold FROM running_calls
  WHERE ${isWanted} AND hold > 0 AND deadline > now()`;

/**
 * The present use of every window, from the limiter's own tables. A rolling window also counts the
 * calls that never reached their skill, which is close enough to rank by.
 */
function presentUse(isWanted: Sql): Sql {
  return sql`
    SELECT place, pool, name, sum(calls), sum(cost), sum(held) FROM (
      SELECT account, pool, day, calls, cost, 0 AS held FROM usage_days WHERE ${isWanted} AND subject = ''
      UNION ALL SELECT account, pool, day, day_count, 0, 0 FROM meters WHERE ${isWanted}
      UNION ALL ${runningHolds(isWanted)}
    ) days JOIN periods USING (account)
    JOIN (VALUES ('month', NULL), ('day', utc_day(now()))) windows (name, since)
      ON day >= coalesce(since, first_day)
    GROUP BY place, pool, name
    UNION ALL
    SELECT place, pool, name, last_number - number + 1, 0, 0
    FROM (SELECT * FROM meters WHERE ${isWanted} AND last_at > now() - INTERVAL '1 hour') m
    JOIN periods USING (account), (VALUES ${join(ROLLING_WINDOWS)}) windows (name, since), LATERAL (
      SELECT number FROM calls
      WHERE account = m.account AND pool = m.pool AND refused = false AND at > since
      ORDER BY at, number LIMIT 1) earliest`;
}

/** The use in any month, from the totals that are kept for ever. It agrees with the usage report. */
function totaledUse(isWanted: Sql): Sql {
  return sql`
    SELECT place, pool, 'month', sum(calls), coalesce(sum(cost), 0), sum(held) FROM (
      SELECT account, pool, day, calls - refused AS calls, cost, 0 AS held FROM daily_totals
      WHERE ${isWanted} AND day = ANY (ARRAY(
        SELECT min(first_day) + generate_series(0, max(end_day) - min(first_day) - 1) FROM periods))
      UNION ALL SELECT account, pool, day, count, cost, 0 FROM pending_totals
                WHERE ${isWanted} AND outcome <> ALL (${REFUSALS}::text[])
      UNION ALL ${runningHolds(isWanted)}
    ) days JOIN periods USING (account)
    WHERE day >= first_day AND day < end_day GROUP BY place, pool`;
}

function totalOf({ uses }: AccountMonth, wantedPool: string, wantedWindow: Limit['window']) {
  const total = { calls: 0, cost: 0n, held: 0n };
  for (const [pool, window, calls, cost, held] of uses) {
    if (window !== wantedWindow || (wantedPool !== TOTAL && pool !== wantedPool)) continue;
    total.calls += calls;
    total.cost += BigInt(cost);
    total.held += BigInt(held);
  }
  return total;
}

export function spendIn(month: AccountMonth) {
  return totalOf(month, TOTAL, 'month');
}

@Injectable()
export class AccountMonths {
  private readonly rankings = new LRUCache<string, Promise<Rank[]>>({
    max: MOST_RANKINGS_KEPT,
    ttl: RANKING_KEPT_MS,
    ttlAutopurge: true,
  });

  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly policies: PolicyStore,
    private readonly totals: DailyTotals,
  ) {}

  /** Each account's month, in the same order. */
  async of(accounts: { id: string; renewsOn: number }[], month?: string): Promise<AccountMonth[]> {
    const months: AccountMonth[] = [];
    for (let start = 0; start < accounts.length; start += ACCOUNTS_PER_STATEMENT) {
      const some = accounts.slice(start, start + ACCOUNTS_PER_STATEMENT);
      const ids = some.map(({ id }) => toStored(id));
      months.push(
        ...(await this.read(some, month, totaledUse(sql`account = ANY (${ids}::text[])`))),
      );
    }
    return months;
  }

  /** A month's use, set against the monthly limits of these terms or, if `isPresent`, all of them. */
  limitsUsed(month: AccountMonth, terms: Terms, isPresent: boolean) {
    return poolsAndTotal(this.catalog.current).map((pool) => {
      const counted = (terms.limitsOf(pool) ?? []).filter(
        ({ window }) => isPresent || window === 'month',
      );
      const limits = counted.map((limit) => {
        const { calls, cost, held } = totalOf(month, pool, limit.window);
        const used = amountView(limit, limit.unit === 'cost' ? cost + held : calls);
        return Object.assign(limitView(limit), { used });
      });
      return { pool, limits };
    });
  }

  /** Every account. Equal figures are in the order of their ids. */
  async ranking(sort: AccountSort, month?: string): Promise<Rank[]> {
    const key = `${sort} ${month}`;
    const isLarge = await new AccountStore(this.database.adminPrisma).hasOver(MOST_RANKED_AFRESH);
    const ranking = this.rankings.get(key) ?? this.rank(sort, month);
    if (isLarge && !this.rankings.has(key)) {
      this.rankings.set(key, ranking);
      ranking.catch(() => this.rankings.delete(key));
    }
    return ranking;
  }

  private async rank(sort: AccountSort, month: string | undefined): Promise<Rank[]> {
    const useOf = sort === 'fullness' && !month ? presentUse : totaledUse;
    // Catching up only saves time, so a failure is ignored: a read-only database can still report.
    await this.totals.catchUp().catch(() => {});
    const ranks: Rank[] = [];
    const store = new AccountStore(this.database.adminPrisma);
    for await (const batch of store.inOrderOfId(ACCOUNTS_PER_STATEMENT, sort === 'fullness')) {
      const accounts = batch.map(([id, tokenPlan]) => {
        const policy = this.policies.of(id, tokenPlan);
        return { id, policy, renewsOn: policy.settings?.renewsOn };
      });
      const [first, last] = [accounts[0]!.id, accounts.at(-1)!.id].map(toStored);
      const months = await this.read(
        accounts,
        month,
        useOf(sql`account BETWEEN ${first} AND ${last}`),
      );
      for (const [place, { id, policy }] of accounts.entries()) {
        const own = months[place]!;
        const figure =
          sort === 'spend'
            ? Number(spendIn(own).cost)
            : this.fullness(own, termsInForce(this.catalog.current, policy, Date.now()), !month);
        ranks.push([figure, id]);
      }
    }
    return ranks.sort(byRank);
  }

  /** An account with no limit comes after one that has used nothing. */
  private fullness(month: AccountMonth, terms: Terms, isPresent: boolean): number {
    return fullestOf(this.limitsUsed(month, terms, isPresent))?.share ?? -1;
  }

  /** `used` is a query that covers these accounts, and may read their months from `periods`. */
  private async read(
    accounts: { id: string; renewsOn?: number }[],
    month: string | undefined,
    used: Sql,
  ): Promise<AccountMonth[]> {
    const months = accounts.map(({ renewsOn }): AccountMonth => ({
      ...periodOf(month, renewsOn),
      uses: [],
    }));
    const days = (end: keyof Span) => months.map((period) => period[end] / PERIOD_MS.day);
    // One JSON value, because the driver takes far longer over each row than JSON.parse does.
    const [{ rows }] = await this.database.adminPrisma.$queryRaw<[{ rows: string | null }]>`
      WITH periods AS (
        SELECT account COLLATE "C", place - 1 AS place,
               DATE 'epoch' + first_day AS first_day, DATE 'epoch' + end_day AS end_day
        FROM unnest(${accounts.map(({ id }) => toStored(id))}::text[], ${days('from')}::integer[],
                    ${days('to')}::integer[]) WITH ORDINALITY given (account, first_day, end_day, place))
      SELECT json_agg(json_build_array(place, pool, name, calls, cost::text, held::text))::text AS rows
      FROM (${used}) used (place, pool, name, calls, cost, held)`;
    for (const [place, ...use] of JSON.parse(rows ?? '[]') as [number, ...Use][]) {
      months[place]!.uses.push(use);
    }
    return months;
  }
}

export function byRank([figure, id]: Rank, [otherFigure, otherId]: Rank): number {
  return otherFigure - figure || Number(id > otherId) - Number(id < otherId);
}
