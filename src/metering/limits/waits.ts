// How long a refused call must wait when an override or an assigned plan ends meanwhile. The limits
// that follow may be higher, lower or of other kinds, so their use is read too.

import { TOTAL, type Limit } from '../../contract/limits.js';
import { appliesTo, type Claim } from './gauges.js';
import type { LedgerStore } from '../ledger/ledger-store.js';
import { bindingLimit, isOutOfReach } from './limit-use.js';
import { isFiniteLimit, type Terms } from '../policy/policy.js';

export type Waiter = Omit<Claim, 'limits' | 'totalLimits'>;
type UseReader = Pick<LedgerStore, 'useOf'>;
type LimitFilter = (limit: Limit, pool: string) => boolean;

/** Infinity if these terms would never let the call in. */
async function waitUnder(ledger: UseReader, terms: Terms, waiter: Waiter, counts: LimitFilter) {
  const { pool, hold } = waiter;
  if (pool !== TOTAL && !terms.limitsOf(pool)) return Infinity;
  const uses = [];
  for (const name of new Set([pool, TOTAL])) {
    const limits = (terms.limitsOf(name) ?? []).filter(
      (limit) => isFiniteLimit(limit) && appliesTo(hold, limit) && counts(limit, name),
    );
    uses.push(...(await ledger.useOf(waiter, name, limits)));
  }
  if (uses.some((use) => isOutOfReach(use, hold))) return Infinity;
  return bindingLimit(uses, hold)?.waitMs ?? 0;
}

/**
 * Corrects `waitMs`, which is the wait if `terms` held for ever. It reads nothing unless they end
 * first. If the account then loses the pool for good, the wait under its last limits stands.
 */
export async function waitAcrossEnds(
  ledger: UseReader,
  terms: Terms,
  waiter: Waiter,
  waitMs: number,
  { now = Date.now(), counts = () => true }: { now?: number; counts?: LimitFilter } = {},
): Promise<number> {
  let lastFiniteMs = waitMs;
  let later = terms.next(waiter.pool);
  while (later && later.at <= now + waitMs) {
    waitMs = Math.max(later.at - now, await waitUnder(ledger, later, waiter, counts));
    if (waitMs < Infinity) lastFiniteMs = waitMs;
    later = later.next(waiter.pool);
  }
  return lastFiniteMs;
}
