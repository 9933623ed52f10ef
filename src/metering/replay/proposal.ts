import { requireLimits } from '../../catalog/file/names.js';
import type { Snapshot } from '../../catalog/snapshot.js';
import { isRolling, TOTAL, type Limit, type Limits } from '../../contract/limits.js';
import { replacedLayer } from '../../contract/overrides.js';
import { PERIOD_MS, periodAround } from '../../contract/periods.js';
import type { Parsed } from '../../contract/schemas/index.js';
import type { Span } from '../ledger/slices.js';
import type { PolicyStore } from '../policy/policy-store.js';
import {
  isCurrent,
  isFiniteLimit,
  termsInForce,
  withOverride,
  type LimitInForce,
  type Override,
  type Policy,
  type Terms,
} from '../policy/policy.js';
import type { CreditStep } from './credit-history.js';
import { Pricing } from './pricing.js';
import type { LimitsByPool } from './quota.js';
import type { Sides, Treatment } from './simulation.js';

export type Request = Parsed<'replay', 'body'>;

// Another replica may go on refusing for this long after a suspension is lifted.
const POLICY_LAG_MS = 1000;

/** Gives the same Limit objects each time, because the counters are keyed by them. */
function finiteLimitsOf(terms: Terms): LimitsByPool {
  const known = new Map<string, Limits | null>();
  return (pool) => {
    if (!known.has(pool)) known.set(pool, terms.limitsOf(pool)?.filter(isFiniteLimit) ?? null);
    return known.get(pool) ?? null;
  };
}

/** Today's policy and prices, with the proposed ones applied as a PUT or a reload would apply them. */
export class Proposal {
  /** The plan in each account's latest token. Fill it in before asking for the account's treatment. */
  readonly tokenPlans = new Map<string, string | null>();
  /** Each account's history of credits. It must be set before the first call is replayed. */
  credits = new Map<string, CreditStep[]>();
  private readonly now = Date.now();
  private readonly override?: Override;
  private readonly longestCallMs: number;

  /** `plan` is the request's, or else that of its account. */
  constructor(
    readonly file: Snapshot,
    private readonly policies: PolicyStore,
    private readonly request: Request,
    private readonly plan: string | null,
    private readonly suspensions: Map<string, Span[]>,
  ) {
    const { account, pool, limits, grant = false, temporary } = request;
    const timeouts = [...file.skills.values()].map(({ timeout }) => timeout);
    this.longestCallMs = timeouts.reduce((most, timeout) => Math.max(most, timeout), 0);
    if (pool === undefined || !limits) return;
    this.override = {
      scope: account === undefined ? 'plan' : 'account',
      target: account ?? plan ?? '',
      pool,
      limits: requireLimits(file, pool, limits),
      grant,
      until: temporary ? Infinity : null,
      reason: null,
    };
  }

  /** The pool whose attempts are judged, unless the proposal reaches beyond one. */
  onlyPool(): string | undefined {
    const { pool, costs = {} } = this.request;
    const isInPool = (skill: string): boolean => this.file.skills.get(skill)?.pool === pool;
    return pool !== TOTAL && Object.keys(costs).every(isInPool) ? pool : undefined;
  }

  pricing(): Sides<Pricing> {
    const inFile = [...this.file.skills].map(([id, { cost }]) => [id, cost] as const);
    const changed = Object.entries(this.request.costs ?? {});
    const today = new Pricing(new Map(inFile));
    if (changed.length === 0) return { today, proposed: today };
    const skills = new Set(changed.map(([id]) => id));
    return { today, proposed: new Pricing(new Map([...inFile, ...changed]), skills) };
  }

  /** The earliest time whose calls still count against the limit at `from`. */
  reachOf({ window }: Limit, from: number, renewsOn: number): number {
    if (window === 'concurrent') return from - this.longestCallMs;
    return isRolling(window)
      ? from - PERIOD_MS[window]
      : periodAround(window, from, renewsOn).start;
  }

  /** What would be in force for the request's account, or for one with no override of its own. */
  limits(): LimitInForce[] {
    const { account, pool } = this.request;
    if (pool === undefined) return [];
    const limits = this.proposedTerms(this.onPlan(account)).limitsOf(pool) ?? [];
    return limits.map((limit) => (limit.until === Infinity ? { ...limit, until: null } : limit));
  }

  treatmentOf(account: string): Treatment {
    const { file, request, now } = this;
    const policy = this.policyToday(account);
    const { settings, accountOverrides = [] } = policy;
    const own = accountOverrides.filter(({ pool }) => pool === (request.pool ?? pool));
    const suspensions = this.suspensions.get(account) ?? [];
    const proposed = this.proposedTerms(
      request.account === undefined ? policy : this.onPlan(account),
    );
    return {
      today: finiteLimitsOf(termsInForce(file, policy, now)),
      proposed: finiteLimitsOf(proposed),
      plan: proposed.plan,
      renewsOn: settings?.renewsOn ?? 1,
      credits: () => this.credits.get(account),
      overridden: own.some(({ until }) => isCurrent(until, now)),
      // The ledger says plan_required for a missing pool, for a hold above a limit, and for a
      // suspension, which no limit undoes. If the call's plan gives the pool, it was not the first.
      staysRefused: ({ at, plan, pool, hold }) =>
        hold === 0 &&
        (Boolean((plan !== null && file.plans.get(plan)?.has(pool)) || settings?.suspended) ||
          suspensions.some(({ from, to }) => from <= at && at < to + POLICY_LAG_MS)),
    };
  }

  /** An account that has no plan today is taken to be on the one that is replayed. */
  private policyToday(account: string): Policy {
    const policy = this.policies.of(account, this.tokenPlans.get(account) ?? null);
    const hasPlan = termsInForce(this.file, policy, this.now).plan !== null;
    return hasPlan ? policy : { ...policy, tokenPlan: this.plan };
  }

  private onPlan(account: string | undefined): Policy {
    return { ...this.policies.of(account, this.plan), settings: undefined };
  }

  private proposedTerms(policy: Policy): Terms {
    const { file, override, now } = this;
    if (!override) return termsInForce(file, policy, now);
    const { scope, target } = override;
    const { accountOverrides, planOverrides } = policy;
    const only = replacedLayer(override.until !== null, this.request.beneath);
    const added = (others: readonly Override[] = []) => withOverride(others, override, only);
    const changed =
      scope === 'account'
        ? { accountOverrides: added(accountOverrides) }
        : { planOverrides: new Map(planOverrides).set(target, added(planOverrides.get(target))) };
    return termsInForce(file, { ...policy, ...changed }, now);
  }
}
