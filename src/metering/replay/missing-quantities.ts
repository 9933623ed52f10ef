import type { Cost, Quantities } from '../../contract/costs.js';
import type { ReplayResult } from '../../contract/schemas/index.js';
import type { PastCall } from './past-calls.js';

/** Finds the quantities that a proposal prices and no past call reported, as they look free. */
export class MissingQuantities {
  /** For each skill with a completed call, the priced quantities that none has reported. */
  private readonly unseen = new Map<string, string[]>();
  private readonly costs: ReadonlyMap<string, Cost>;

  constructor(costs: Record<string, Cost> = {}) {
    this.costs = new Map(Object.entries(costs));
  }

  note({ isAttempt, outcome, skill, quantities }: PastCall): void {
    const cost = this.costs.get(skill);
    if (!cost || !isAttempt || outcome !== 'completed') return;
    const unseen = this.unseen.get(skill) ?? [...cost.per.keys()];
    if (unseen.length === 0) return;
    const reported = JSON.parse(quantities ?? '{}') as Quantities;
    const stillUnseen = unseen.filter((quantity) => !Object.hasOwn(reported, quantity));
    this.unseen.set(skill, stillUnseen);
  }

  list(): ReplayResult['missingQuantities'] {
    return [...this.unseen].flatMap(([skill, unseen]) =>
      unseen.map((quantity) => ({ skill, quantity })),
    );
  }
}
