// Accounts' spend and fullness in a month, and their order by either. Every statement covers a few
// hundred accounts, since a long one would stall the embedded database.

import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Catalog } from '../../catalog/catalog.js';
import { poolsAndTotal } from '../../catalog/file/names.js';
import { formatAmount } from '../../contract/amounts.js';
import { isMonthlyTotal } from '../../contract/limits.js';
import type { AccountSort } from '../../contract/schemas/index.js';
import { fullestOf } from '../../contract/phrases/verdicts.js';
import { DailyTotals } from '../../metering/ledger/daily-totals.js';
import { PolicyStore } from '../../metering/policy/policy-store.js';
import { AccountStore } from '../../metering/policy/policy-tables.js';
import { amountView, limitView, termsInForce, type Terms } from '../../metering/policy/policy.js';
import { Database } from '../../platform/database/database.js';
import { sql } from '../../platform/database/sql.js';
import { toStored } from '../../platform/database/stored-text.js';
import { presentUse, readMonths, sumUp, totaledUse, type AccountMonth } from './month-use.js';

/** An account's place in a ranking, which has the highest figure first. */
export type Rank = [figure: number, id: string];

const ACCOUNTS_PER_STATEMENT = 400;
// Ranking reads every account, so with more than this many the order is reused for a while.
const MOST_RANKED_AFRESH = 5000;
const RANKING_KEPT_MS = 60_000;
const MOST_RANKINGS_KEPT = 4;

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
        ...(await readMonths(
          this.database.adminPrisma,
          some,
          month,
          totaledUse(sql`account = ANY (${ids}::text[])`),
        )),
      );
    }
    return months;
  }

  /**
   * Compares a month's use with the monthly limits in `terms`. For the current month (`isPresent`),
   * the limits of every other window are included.
   */
  limitsUsed(month: AccountMonth, terms: Terms, isPresent: boolean) {
    return poolsAndTotal(this.catalog.current).map((pool) => {
      // A prepaid budget has no size against which an earlier month could be measured.
      const counted = (terms.limitsOf(pool) ?? []).filter(
        ({ window, amount }) => isPresent || (window === 'month' && amount > 0),
      );
      const limits = counted.map((limit) => {
        const { calls, cost, held, credited, credits } = sumUp(month, pool, limit.window);
        const takesCredits = isMonthlyTotal(pool, limit);
        const spent = cost + held - (takesCredits ? credited : 0n);
        const used = amountView(limit, limit.unit === 'cost' ? spent : calls);
        const view = Object.assign(limitView(limit), { used });
        if (!takesCredits || credits === null) return view;
        return { ...view, credited: formatAmount(credited), credits: formatAmount(credits) };
      });
      return { pool, limits };
    });
  }

  /** Ranks every account, highest figure first. Ties are ordered by id. */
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
      const months = await readMonths(
        this.database.adminPrisma,
        accounts,
        month,
        useOf(sql`account BETWEEN ${first} AND ${last}`),
      );
      for (const [place, { id, policy }] of accounts.entries()) {
        const own = months[place]!;
        const figure =
          sort === 'spend'
            ? Number(sumUp(own).cost)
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
}

export function byRank([figure, id]: Rank, [otherFigure, otherId]: Rank): number {
  return otherFigure - figure || Number(id > otherId) - Number(id < otherId);
}
