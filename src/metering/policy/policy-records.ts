// What the record of changes keeps of a plan or an account, before and after a change.

import { poolsAndTotal } from '../../catalog/file/names.js';
import type { Snapshot } from '../../catalog/snapshot.js';
import { formatLimit, TOTAL } from '../../contract/limits.js';
import { isoOrNull } from '../../contract/periods.js';
import {
  describeOverride,
  isCurrent,
  isFiniteLimit,
  type AccountSettings,
  type Override,
  type Terms,
} from './policy.js';

/** A plan or an account at one moment. */
export interface PolicyState {
  /** The plan's or account's own overrides. On each pool, the permanent one comes first. */
  overrides: Override[];
  settings?: AccountSettings;
  terms: Terms;
}

/** Empty if the pool is not available. */
function writtenInForce(terms: Terms, pool: string): string[] {
  const limits = terms.limitsOf(pool);
  if (!limits && pool !== TOTAL) return [];
  const written = limits?.filter(isFiniteLimit).map(formatLimit) ?? [];
  return written.length > 0 ? written : ['unlimited'];
}

/** A pool's active override, the permanent one that it hides, and the limits that result. */
export function recordOfPool({ overrides, terms }: PolicyState, pool: string) {
  const [top, beneath] = overrides
    .filter((override) => override.pool === pool && isCurrent(override.until, terms.at))
    .map(describeOverride)
    .reverse();
  return { ...top, beneath, inForce: writtenInForce(terms, pool) };
}

/** Once a temporary plan has ended, the permanent one is the assigned plan again. */
export function settledAt(settings: AccountSettings, now: number): AccountSettings {
  const { planUntil, planBeneath } = settings;
  if (planBeneath === null || isCurrent(planUntil, now)) return settings;
  return { ...settings, plan: planBeneath, planUntil: null, planBeneath: null };
}

export function recordOfAccount(file: Snapshot, { settings, terms }: PolicyState) {
  const { plan, planUntil, planBeneath, suspended, renewsOn } = settledAt(settings!, terms.at);
  const pools = poolsAndTotal(file)
    .filter((pool) => terms.limitsOf(pool))
    .map((pool) => [pool, writtenInForce(terms, pool)] as const);
  return {
    plan,
    planUntil: isoOrNull(planUntil),
    planBeneath: planBeneath ?? undefined,
    suspended,
    renewsOn,
    inForce: pools.flatMap(([, written]) => written),
    inForceByPool: Object.fromEntries(pools),
  };
}
