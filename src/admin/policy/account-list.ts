import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Catalog } from '../../catalog/catalog.js';
import { requireNames } from '../../catalog/file/names.js';
import type { Parsed } from '../../contract/schemas/index.js';
import { AccountStore, placeOf, type Account } from '../../metering/policy/policy-tables.js';
import { Database } from '../../platform/database/database.js';
import { decodeCursor, timeAndId, toPage, type Paging } from '../cursor.js';
import { PhraseFilter } from '../tasks/phrase-filter.js';
import { AccountMonths, byRank, type Rank } from './account-months.js';
import { PolicyReader } from './policy-reader.js';

type Search = Parameters<AccountStore['among']>[1];

/** Accounts in a list's order, a batch at a time, each with the key of the cursor that follows it. */
type Batches = AsyncGenerator<{ account: Account; key: unknown }[]>;

const ROWS_PER_STATEMENT = 2000;
const rankSchema = z.tuple([z.number(), z.string()]);

/** Filters, sorts and pages the accounts. */
@Injectable()
export class AccountList {
  private readonly store: AccountStore;

  constructor(
    private readonly catalog: Catalog,
    private readonly months: AccountMonths,
    private readonly reader: PolicyReader,
    { adminPrisma }: Database,
  ) {
    this.store = new AccountStore(adminPrisma);
  }

  /**
   * Returns a function that reads one page. All pages share one ranking, so that an export lists
   * each account exactly once.
   */
  async pages(query: Parsed<'listAccounts', 'query'>, signal: AbortSignal) {
    const { plan, suspended, sort, month, format } = query;
    requireNames(this.catalog.current, { plan });
    const phrase = query.q === undefined ? undefined : new PhraseFilter(query.q);
    const search = { suspended, phrase };
    const isWanted = ({ account }: { account: Account }): boolean =>
      (phrase?.isIn(account.id) ?? true) &&
      (plan === undefined || this.reader.termsOf(account).plan === plan);
    const ranking = sort && (await this.months.ranking(sort, month));
    const isFiltered = phrase ?? plan ?? (ranking && suspended !== undefined);

    return async ({ limit, cursor }: Paging) => {
      const size = isFiltered ? ROWS_PER_STATEMENT : limit + 1;
      const batches = ranking
        ? this.ranked(ranking, search, size, cursor)
        : this.newestFirst(search, size, cursor);
      const found = [];
      for await (const batch of batches) {
        found.push(...batch.filter(isWanted));
        if (found.length > limit) break;
        signal.throwIfAborted();
      }
      const { items, next } = toPage(found, limit, ({ key }) => key);
      const views = await this.reader.accountViews(
        items.map(({ account }) => account),
        1,
        month,
      );
      // A spreadsheet can add up a number, and not an object.
      const rows =
        format === 'csv' ? views.map((view) => ({ ...view, spend: view.spend.cost })) : views;
      return { items: rows, next };
    };
  }

  private async *newestFirst(search: Search, size: number, cursor?: string): Batches {
    const before = decodeCursor(timeAndId, cursor);
    for await (const accounts of this.store.batches({ ...search, before }, size)) {
      yield accounts.map((account) => ({ account, key: placeOf(account) }));
    }
  }

  private async *ranked(ranking: Rank[], search: Search, size: number, cursor?: string): Batches {
    const last = decodeCursor(rankSchema, cursor);
    const first = last ? ranking.findLastIndex((rank) => byRank(rank, last) <= 0) + 1 : 0;
    for (let start = first; start < ranking.length; start += size) {
      const ranks = new Map(ranking.slice(start, start + size).map((rank) => [rank[1], rank]));
      const accounts = await this.store.among([...ranks.keys()], search);
      yield accounts.map((account) => ({ account, key: ranks.get(account.id) }));
    }
  }
}
