import { isRolling, type Limit } from '../../contract/limits.js';
import { PERIOD_MS, periodAround } from '../../contract/periods.js';
import { weightOf } from '../limits/gauges.js';
import type { CreditStep } from './credit-history.js';

/** What an admitted call takes of its limits. Amounts are in millionths. */
export interface Spending {
  at: number;
  endedAt: number;
  hold: number;
  charge: number;
  /** It ended, and was not billable. */
  isFree: boolean;
  isUnreached: boolean;
}

/** Counts one holder's use of one limit, by the limiter's rules. Times must not go back. */
export class Counter {
  /** For a rolling window: when its latest calls leave it, soonest first. */
  private departures: number[] = [];
  private tidyAtLength = 0;
  /** The use that `departures` does not account for. */
  private used = 0;
  /** What running calls will give back of `used`, and when, soonest last. */
  private refunds: { at: number; amount: number }[] = [];
  private periodEnd = 0;
  /** The credits that this period may spend, in all. */
  private credits = 0;
  private nextStep = 0;

  constructor(
    readonly limit: Limit,
    private readonly renewsOn: number,
    private readonly creditSteps: readonly CreditStep[] = [],
  ) {}

  refuses(call: Spending): boolean {
    const { departures, limit } = this;
    const weight = weightOf(call, limit);
    if (weight === 0) return false;
    this.advanceTo(call.at);
    const room = limit.amount + this.credits - this.used;
    return weight > room || (room <= departures.length && departures.at(-room)! > call.at);
  }

  add(call: Spending): void {
    const { unit, window, amount } = this.limit;
    const { at, endedAt } = call;
    this.advanceTo(at);
    if (unit === 'cost') this.take(call.hold, call.charge, endedAt);
    else if (window === 'concurrent') this.take(1, 0, endedAt);
    else if (!isRolling(window)) this.take(1, call.isFree ? 0 : 1, endedAt);
    else if (call.isUnreached) this.take(1, 0, Math.min(endedAt, at + PERIOD_MS[window]));
    else if (this.departures.push(at + PERIOD_MS[window]) > this.tidyAtLength) {
      // Trimming the list copies it, so that waits until the list has doubled.
      this.departures = this.departures.slice(-amount).filter((departure) => departure > at);
      this.tidyAtLength = this.departures.length * 2;
    }
  }

  private take(held: number, kept: number, until: number): void {
    this.used += held;
    if (held === kept) return;
    const place = this.refunds.findLastIndex(({ at }) => at > until) + 1;
    this.refunds.splice(place, 0, { at: until, amount: held - kept });
  }

  private advanceTo(at: number): void {
    const { window, amount } = this.limit;
    while ((this.refunds.at(-1)?.at ?? Infinity) <= at) this.used -= this.refunds.pop()!.amount;
    if ((window === 'day' || window === 'month') && at >= this.periodEnd) {
      this.periodEnd = periodAround(window, at, this.renewsOn).end;
      const charged = this.refunds.reduce((sum, refund) => sum - refund.amount, this.used);
      this.credits = Math.max(0, this.credits - Math.max(0, charged - amount));
      this.used = 0;
      this.refunds = [];
    }
    while ((this.creditSteps[this.nextStep]?.[0] ?? Infinity) <= at) {
      this.credits = Math.max(0, this.credits + this.creditSteps[this.nextStep++]![1]);
    }
  }
}
