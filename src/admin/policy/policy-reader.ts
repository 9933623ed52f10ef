import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Catalog } from '../../catalog/catalog.js';
import { poolsAndTotal, requireNames } from '../../catalog/file/names.js';
import type { Snapshot } from '../../catalog/snapshot.js';
import { formatAmount } from '../../contract/amounts.js';
import { formatLimits } from '../../contract/limits.js';
import { isoOrNull } from '../../contract/periods.js';
import type { AccountView, OverrideView, Page, PlanView } from '../../contract/schemas/index.js';
import { fullestOf } from '../../contract/phrases/verdicts.js';
import { settledAt } from '../../metering/policy/policy-records.js';
import { AccountStore, OverrideStore, type Account } from '../../metering/policy/policy-tables.js';
import {
  describeOverride,
  etagOf,
  isCurrent,
  limitView,
  permanentPlanOf,
  termsInForce,
  type Override,
  type OverridesByTarget,
  type Terms,
} from '../../metering/policy/policy.js';
import { Pseudonyms } from '../../identity/pseudonyms/pseudonyms.js';
import { Database } from '../../platform/database/database.js';
import { AccountMonths } from './account-months.js';
import { AccountUse } from './account-use.js';
import { sumUp, type AccountMonth } from './month-use.js';
import { decodeCursor, toPage, type Paging } from '../cursor.js';

const MEMBERS_LISTED = 5;

/** `pools` are those that the override could apply to. */
function overrideView(override: Override, pools: string[], terms: Terms): OverrideView {
  const { pool, until } = override;
  const view = { pool, ...describeOverride(override) };
  if (!pools.includes(pool)) return { ...view, status: 'orphaned' };
  if (!isCurrent(until, terms.at)) return { ...view, status: 'expired' };
  return { ...view, status: terms.limitsOf(pool) ? 'active' : 'dormant' };
}

/** Grouped by pool. Within a pool: the temporary override, the permanent one, then expired ones. */
function overrideViews(overrides: readonly Override[], pools: string[], terms: Terms) {
  const depthOf = ({ until }: Override) => (until === null ? 1 : until > terms.at ? 0 : 2);
  const placeOfPool = ({ pool }: Override) => overrides.findIndex((one) => one.pool === pool);
  return overrides
    .toSorted(
      (one, other) => placeOfPool(one) - placeOfPool(other) || depthOf(one) - depthOf(other),
    )
    .map((override) => overrideView(override, pools, terms));
}

/** The assigned plan and its status, which is reported even once it has expired or been removed. */
function assignedView(account: Account, terms: Terms, file: Snapshot): AccountView['assigned'] {
  if (terms.planSource === 'assigned') {
    return { plan: terms.plan!, until: isoOrNull(terms.planUntil), status: 'active' };
  }
  const { plan, planUntil } = settledAt(account, terms.at);
  if (plan === null) return null;
  const status = file.plans.has(plan) ? 'expired' : 'orphaned';
  return { plan, until: isoOrNull(planUntil), status };
}

function throttledView({ throttled }: Account, file: Snapshot): AccountView['throttled'] {
  if (!throttled) return null;
  const [since, lastAt] = [isoOrNull(throttled.since)!, isoOrNull(throttled.lastAt)!];
  return { count: throttled.count, since, lastAt, perSecond: file.limits.unmeteredPerSecond };
}

function spendView(month: AccountMonth): AccountView['spend'] {
  const { cost, held } = sumUp(month);
  const [from, to] = [isoOrNull(month.from)!, isoOrNull(month.to)!];
  return { from, to, cost: formatAmount(cost), held: formatAmount(held) };
}

/** Reads plans and accounts for operators from the database, as a replica's cache may be stale. */
@Injectable()
export class PolicyReader {
  private readonly accountStore: AccountStore;
  private readonly overrideStore: OverrideStore;

  constructor(
    private readonly catalog: Catalog,
    private readonly use: AccountUse,
    private readonly months: AccountMonths,
    { adminPrisma }: Database,
    private readonly pseudonyms: Pseudonyms,
  ) {
    this.accountStore = new AccountStore(adminPrisma);
    this.overrideStore = new OverrideStore(adminPrisma);
  }

  async plan(name: string): Promise<PlanView> {
    return this.planView(name, await this.overrideStore.of('plan', [name]));
  }

  /** Throws a 404 unless the file has the plan, or it still has overrides. */
  async existingPlan(name: string): Promise<PlanView> {
    const view = await this.plan(name);
    if (view.overrides.length === 0) requireNames(this.catalog.current, { plan: name }, 'path');
    return view;
  }

  /** Lists the configured plans in order, then the removed plans that still have overrides. */
  async plans({ limit, cursor }: Paging): Promise<Page<PlanView>> {
    const overrides = await this.overrideStore.of('plan');
    const names = [...new Set([...this.catalog.current.plans.keys(), ...overrides.keys()])];
    const after = decodeCursor(z.enum(names), cursor);
    const rest = names.slice(names.findIndex((name) => name === after) + 1);
    const views = rest.map((name) => this.planView(name, overrides));
    return toPage(views, limit, ({ name }) => name);
  }

  async account(id: string): Promise<AccountView> {
    const [view] = await this.accountViews([await this.accountStore.one(id)], MEMBERS_LISTED);
    const spenders = await this.use.spenders({ account: id, renewsOn: view!.renewsOn });
    return { ...view!, spend: { ...view!.spend, ...spenders } };
  }

  /** `month` applies only to spend and fullness. Every other field shows the current state. */
  async accountViews(accounts: Account[], mostMembers: number, month?: string) {
    const ids = accounts.map(({ id }) => id);
    const ofAccounts = await this.overrideStore.of('account', ids);
    const ofPlans = await this.overrideStore.of('plan');
    const months = await this.months.of(accounts, month);
    const views: AccountView[] = [];
    for (const [place, account] of accounts.entries()) {
      const own = ofAccounts.get(account.id) ?? [];
      const terms = this.termsOf(account, ofPlans, own);
      const view = await this.accountView(account, own, terms, mostMembers);
      const used = month ? this.months.limitsUsed(months[place]!, terms, false) : view.pools;
      const { share = null, limit = null } = fullestOf(used) ?? {};
      views.push({
        ...view,
        spend: spendView(months[place]!),
        fullness: share,
        fullest: limit,
        retention: account.retention ?? null,
        forgetting: this.pseudonyms.unfinishedIn(account.id),
      });
    }
    return views;
  }

  private planView(name: string, planOverrides: OverridesByTarget): PlanView {
    const file = this.catalog.current;
    const written = file.plans.get(name);
    const pools = written ? poolsAndTotal(file) : [];
    const own = planOverrides.get(name) ?? [];
    const terms = termsInForce(file, { tokenPlan: name, planOverrides }, Date.now());
    return {
      name,
      isDefault: name === file.defaultPlan,
      inFile: written !== undefined,
      pools: pools.flatMap((pool) => {
        const [limits, inFile] = [terms.limitsOf(pool)?.map(limitView), written?.get(pool)];
        return limits ? [{ pool, limits, file: inFile ? formatLimits(inFile) : null }] : [];
      }),
      overrides: overrideViews(own, pools, terms),
      etag: etagOf(own),
    };
  }

  termsOf(account: Account, ofPlans: OverridesByTarget = new Map(), own?: Override[]) {
    const overrides = { planOverrides: ofPlans, accountOverrides: own };
    const policy = { tokenPlan: account.tokenPlan, settings: account, ...overrides };
    return termsInForce(this.catalog.current, policy, Date.now());
  }

  private async accountView(
    account: Account,
    own: Override[],
    terms: Terms,
    mostMembers: number,
  ): Promise<Omit<AccountView, 'spend' | 'fullness' | 'fullest' | 'retention' | 'forgetting'>> {
    const file = this.catalog.current;
    const { id } = account;
    const holder = { account: id, renewsOn: account.renewsOn };
    return {
      id,
      createdAt: new Date(account.createdAt).toISOString(),
      lastSeenAt: isoOrNull(account.seenAt),
      plan: terms.plan,
      planSource: terms.planSource,
      tokenPlan: terms.unassignedPlan,
      assigned: assignedView(account, terms, file),
      suspended: account.suspended,
      renewsOn: account.renewsOn,
      overrides: overrideViews(own, poolsAndTotal(file), terms),
      ...(await this.use.of(file, terms, holder, mostMembers)),
      permanentPlan: permanentPlanOf(account),
      throttled: throttledView(account, file),
      etag: etagOf(own, account),
    };
  }
}
