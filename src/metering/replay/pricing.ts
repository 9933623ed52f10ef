import {
  endsEarly,
  kindOfQuantity,
  priceOf,
  type Cost,
  type Quantities,
} from '../../contract/costs.js';
import { isRefusal } from '../../contract/outcomes.js';
import type { Spending } from './counter.js';
import type { PastCall } from './past-calls.js';

/** What a call took of its limits, as the ledger has it. */
export function spendingThen(call: PastCall): Spending {
  const { at, durationMs, hold, cost, outcome, billable, isUnreached } = call;
  // Even the quickest call was still running when the rest of its batch was decided.
  const endedAt = at + Math.max(1, durationMs);
  const isFree = !billable && outcome !== 'running' && !isRefusal(outcome);
  return { at, endedAt, hold, charge: cost, isFree, isUnreached };
}

/**
 * What a call would have cost. The ledger has its estimated tokens among its quantities, so
 * only a call that was charged its whole hold for want of figures needs more than arithmetic.
 */
function chargeAt(cost: Cost, call: PastCall): number {
  const isLaterRound = !call.billable && call.cost > 0;
  if (!call.billable && !isLaterRound) return 0;
  const quantities = JSON.parse(call.quantities ?? '{}') as Quantities;
  // A later round of an elicitation pays for its quantities, within what the first left of `max`.
  if (isLaterRound) return Math.min(priceOf({ ...cost, base: 0 }, quantities), call.hold);
  if (endsEarly(call.outcome) && call.cost === call.hold) {
    const priced = [...cost.per.keys()];
    const hasNoFigures = !priced.some((path) => Object.hasOwn(quantities, path));
    const lacksOthers = call.isEstimated && priced.some((path) => kindOfQuantity(path) === 'other');
    if (hasNoFigures || lacksOthers) return cost.max;
  }
  return priceOf(cost, quantities);
}

/** Prices past attempts again, in order of time. */
export class Pricing {
  /** By skill, the sums over its completed calls so far. */
  private readonly completed = new Map<string, { calls: number; ms: number; charges: bigint }>();

  /**
   * A skill that `costs` lacks has left the file, and keeps the charges that it had. `proposed`
   * names the skills whose price is being tried.
   */
  constructor(
    private readonly costs: ReadonlyMap<string, Cost | undefined>,
    private readonly proposed: ReadonlySet<string> = new Set(),
  ) {}

  /** Any other skill keeps its charge, even if the file has changed its price since. */
  repriced(call: PastCall): number {
    return this.proposed.has(call.skill) ? chargeAt(this.costs.get(call.skill)!, call) : call.cost;
  }

  spendingNow(call: PastCall): Spending {
    const { at, skill, outcome } = call;
    const spending = spendingThen(call);
    const cost = this.costs.get(skill);
    if (this.costs.has(skill)) {
      spending.hold = cost?.max ?? 0;
      spending.charge = cost ? chargeAt(cost, call) : 0;
    }

    const sums = this.completed.get(skill);
    if (isRefusal(outcome)) {
      // A refused call is priced as the skill's average so far, or at its hold if there is none.
      spending.charge = sums ? Number(sums.charges / BigInt(sums.calls)) : spending.hold;
      spending.charge = Math.min(spending.charge, spending.hold);
      if (sums) spending.endedAt = at + Math.round(sums.ms / sums.calls);
    } else if (outcome === 'completed') {
      const added = sums ?? { calls: 0, ms: 0, charges: 0n };
      added.calls++;
      added.ms += spending.endedAt - at;
      if (spending.charge > 0) added.charges += BigInt(spending.charge);
      if (!sums) this.completed.set(skill, added);
    }
    return spending;
  }
}
