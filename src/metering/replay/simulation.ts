import { formatAmount } from '../../contract/amounts.js';
import { isRefusal, isRuleRefusal } from '../../contract/outcomes.js';
import { PERIOD_MS } from '../../contract/periods.js';
import type { ReplayResult } from '../../contract/schemas/index.js';
import { harmOf, hasRefusals, type Tally } from '../../contract/phrases/verdicts.js';
import type { Span } from '../ledger/slices.js';
import type { CreditStep } from './credit-history.js';
import type { PastCall } from './past-calls.js';
import { spendingThen, type Pricing } from './pricing.js';
import { Quota, type LimitsByPool, type ReplayedRefusal } from './quota.js';

/** What is compared: the limits and prices of today, and the same with the proposal. */
export interface Sides<Value> {
  today: Value;
  proposed: Value;
}

/** How one account is treated. */
export interface Treatment extends Sides<LimitsByPool> {
  plan: string | null;
  renewsOn: number;
  credits: () => CreditStep[] | undefined;
  overridden: boolean;
  /** Whether an attempt that got plan_required would get it again, whatever its limits. */
  staysRefused(call: PastCall): boolean;
}

class AccountState {
  readonly tally = emptyTally();
  /** In millionths. */
  costThen = 0n;
  costRepriced = 0n;
  costToday = 0n;
  costNow = 0n;
  readonly today: Quota;
  readonly proposed: Quota;

  constructor(
    readonly account: string,
    readonly treatment: Treatment,
  ) {
    this.today = new Quota(treatment.today, treatment.renewsOn, treatment.credits);
    this.proposed = new Quota(treatment.proposed, treatment.renewsOn, treatment.credits);
  }
}

const MAX_BUCKETS = 120;
const { second, minute, hour, day } = PERIOD_MS;
const BUCKET_SIZES = [
  ...[second, minute].flatMap((unit) => [1, 5, 15, 30].map((count) => count * unit)),
  ...[1, 2, 6, 12].map((count) => count * hour),
  ...[1, 7, 30].map((count) => count * day),
];

const emptyTally = (): Tally => ({ attempts: 0, refusedThen: 0, refusedToday: 0, refusedNow: 0 });

const distance = (one: bigint, other: bigint): bigint => (one < other ? other - one : one - other);

function mostChangedFirst(one: AccountState, other: AccountState): number {
  return (
    Math.abs(harmOf(other.tally)) - Math.abs(harmOf(one.tally)) ||
    Number(distance(other.costNow, other.costThen) - distance(one.costNow, one.costThen)) ||
    other.tally.refusedNow - one.tally.refusedNow ||
    Number(other.costNow - one.costNow) ||
    (one.account < other.account ? -1 : 1)
  );
}

const repricingOf = (state: AccountState): bigint => distance(state.costRepriced, state.costThen);

function mostRepricedFirst(one: AccountState, other: AccountState): number {
  return Number(repricingOf(other) - repricingOf(one)) || mostChangedFirst(one, other);
}

function totalOf(accounts: AccountState[], key: `cost${string}` & keyof AccountState): string {
  return formatAmount(accounts.reduce((sum, account) => sum + account[key], 0n));
}

function billOf(accounts: AccountState[]) {
  return {
    costThen: totalOf(accounts, 'costThen'),
    costRepriced: totalOf(accounts, 'costRepriced'),
    costNow: totalOf(accounts, 'costNow'),
  };
}

/** Decides past attempts again on both sides. It keeps a little per account, and no attempt. */
export class Simulation {
  readonly total = emptyTally();
  private readonly accounts = new Map<string, AccountState>();
  private readonly refusedBy: ReplayResult['refusedBy'] = {};
  private readonly bucketMs: number;
  private readonly firstBucket: number;
  private readonly timeline: Tally[];

  constructor(
    private readonly treatmentOf: (account: string) => Treatment,
    private readonly pricing: Sides<Pricing>,
    { from, to }: Span,
  ) {
    this.bucketMs = BUCKET_SIZES.find((size) => size * MAX_BUCKETS >= to - from) ?? 365 * day;
    this.firstBucket = Math.floor(from / this.bucketMs);
    const length = to > from ? Math.ceil(to / this.bucketMs) - this.firstBucket : 0;
    this.timeline = Array.from({ length }, emptyTally);
  }

  stateOf(account: string): AccountState {
    let state = this.accounts.get(account);
    if (!state) {
      state = new AccountState(account, this.treatmentOf(account));
      this.accounts.set(account, state);
    }
    return state;
  }

  /** Calls must come in order of time. */
  play(call: PastCall): void {
    const state = this.stateOf(call.account);
    if (!call.isAttempt) {
      const spending = spendingThen(call);
      state.today.add(call, spending);
      return state.proposed.add(call, spending);
    }

    if (call.cost > 0) state.costThen += BigInt(call.cost);
    const repriced = this.pricing.proposed.repriced(call);
    if (repriced > 0) state.costRepriced += BigInt(repriced);
    const { refusedToday, refusedNow } = this.decide(state, call);
    const bucket = this.timeline[Math.floor(call.at / this.bucketMs) - this.firstBucket]!;
    for (const tally of [state.tally, bucket, this.total]) {
      tally.attempts += call.count;
      tally.refusedThen += isRefusal(call.outcome) ? call.count : 0;
      tally.refusedToday += refusedToday;
      tally.refusedNow += refusedNow;
    }
  }

  /**
   * Accounts are ranked by the change in their refusals if limits are tried, or else in their
   * bills.
   */
  result(top: number, triesLimits: boolean) {
    const seen = [...this.accounts.values()].filter(({ tally }) => tally.attempts > 0);
    const affected = seen.filter(
      ({ tally, costThen, costRepriced, costNow }) =>
        hasRefusals(tally) || costThen + costRepriced + costNow > 0n,
    );
    return {
      ...this.total,
      ...billOf(seen),
      costToday: totalOf(seen, 'costToday'),
      refusedBy: this.refusedBy,
      accountsSeen: seen.length,
      accountsWorse: affected.filter(({ tally }) => harmOf(tally) > 0).length,
      accountsBetter: affected.filter(({ tally }) => harmOf(tally) < 0).length,
      accountsRepriced: affected.filter((state) => repricingOf(state) > 0n).length,
      accounts: affected
        .sort(triesLimits ? mostChangedFirst : mostRepricedFirst)
        .slice(0, top)
        .map((state) => {
          const { account, tally, treatment } = state;
          const { overridden, plan } = treatment;
          return { account, ...tally, ...billOf([state]), overridden, plan };
        }),
      bucketMs: this.bucketMs,
      timeline: this.timeline.map((tally, index) => ({
        at: new Date((this.firstBucket + index) * this.bucketMs).toISOString(),
        ...tally,
      })),
    };
  }

  /** How many of the row's attempts each side refuses. */
  private decide(state: AccountState, call: PastCall) {
    const { today, proposed } = this.pricing;
    const spending = proposed.spendingNow(call);
    const spendingToday = today === proposed ? spending : today.spendingNow(call);
    const staysRefused = call.outcome === 'plan_required' && state.treatment.staysRefused(call);
    // No limit or price changes what a rule refuses.
    const by = isRuleRefusal(call.outcome) ? 'rule' : staysRefused && 'plan';
    const lasting: ReplayedRefusal | undefined = by ? { by, count: call.count } : undefined;
    const refusedToday = (lasting ?? state.today.decide(call, spendingToday))?.count ?? 0;
    const refusal = lasting ?? state.proposed.decide(call, spending);

    const refusedNow = refusal?.count ?? 0;
    if (refusal) this.refusedBy[refusal.by] = (this.refusedBy[refusal.by] ?? 0) + refusedNow;
    if (spending.charge > 0)
      state.costNow += BigInt(spending.charge) * BigInt(call.count - refusedNow);
    if (spendingToday.charge > 0)
      state.costToday += BigInt(spendingToday.charge) * BigInt(call.count - refusedToday);
    return { refusedToday, refusedNow };
  }
}
