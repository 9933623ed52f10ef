// The rules that decide an account's plan and limits. Times are in milliseconds.
// - `termsInForce` is the only place where the file and what admins have set are put together.
//   It is pure, so that calls, the operators' views and replay cannot disagree.
// - An account's override beats its plan's, which beats the file, for each kind of limit.
// - A temporary override, or assigned plan, hides the permanent one until it ends.
// - What has ended, or names a plan that has left the file, has no effect.

import { hash } from 'node:crypto';
import type { FileSettings } from '../../catalog/file/file-schema.js';
import { formatAmount } from '../../contract/amounts.js';
import {
  formatLimit,
  formatLimits,
  overlay,
  TOTAL,
  type Limit,
  type Limits,
} from '../../contract/limits.js';
import { layerOf, NOTHING_SET, type Layer } from '../../contract/overrides.js';
import { isoOrNull } from '../../contract/periods.js';
import type { LimitView } from '../../contract/schemas/index.js';

export interface OverrideKey {
  scope: 'plan' | 'account';
  /** The plan's name or the account's id. */
  target: string;
  pool: string;
}

export interface Override extends OverrideKey {
  limits: Limits;
  /** Gives the pool even where the plan lacks it. */
  grant: boolean;
  until: number | null;
  reason: string | null;
}

/** By the plan's name or the account's id. On each pool, the permanent override comes first. */
export type OverridesByTarget = ReadonlyMap<string, readonly Override[]>;

/** What admins have set for one account, apart from its overrides. */
export interface AccountSettings {
  plan: string | null;
  planUntil: number | null;
  /** While `plan` is temporary: the permanent plan, which returns when `plan` ends. */
  planBeneath: string | null;
  suspended: boolean;
  /** The day on which the account's month starts. */
  renewsOn: number;
  /** How long the account's tasks are kept, as the operator wrote it. */
  retention?: string | null;
}

/** Everything that decides one account's terms, apart from the configuration file. */
export interface Policy {
  /** The plan that the account's token names. */
  tokenPlan: string | null;
  settings?: AccountSettings;
  accountOverrides?: readonly Override[];
  suspendedMembers?: ReadonlySet<string>;
  planOverrides: OverridesByTarget;
}

export interface LimitInForce extends Limit {
  source: 'file' | OverrideKey['scope'];
  /** The end of the override that sets it. */
  until: number | null;
}

export interface Terms {
  /** The time at which these terms are in force. */
  at: number;
  plan: string | null;
  planSource: 'assigned' | 'token' | 'default';
  /** When the plan ends, if it is assigned with an end. */
  planUntil: number | null;
  /** The plan that the account has when none is assigned. */
  unassignedPlan: string | null;
  /** Null if the pool is not available, or `total` has no limits. A suspension does not show here. */
  limitsOf(pool: string): LimitInForce[] | null;
  /** The terms after the next override or plan ends, of those that affect this pool. */
  next(pool: string): Terms | undefined;
}

type PlansInFile = Pick<FileSettings, 'plans' | 'defaultPlan' | 'unit'>;

export function isCurrent(until: number | null, now: number): boolean {
  return until === null || until > now;
}

/** The permanently assigned plan, even while a temporary one hides it. */
export function permanentPlanOf({ plan, planUntil, planBeneath }: AccountSettings): string | null {
  return planUntil === null ? plan : planBeneath;
}

/** Adds an override. It replaces its pool's override in the layer `only`, or else both layers. */
export function withOverride(others: readonly Override[], added: Override, only?: Layer) {
  const kept = others.filter((one) => one.pool !== added.pool || (only && layerOf(one) !== only));
  return added.until === null ? [added, ...kept] : [...kept, added];
}

function assignmentOf({ plans }: PlansInFile, settings: AccountSettings, now: number) {
  const { plan, planUntil, planBeneath } = settings;
  if (plan && plans.has(plan) && isCurrent(planUntil, now)) return { plan, until: planUntil };
  return planBeneath && plans.has(planBeneath) ? { plan: planBeneath, until: null } : undefined;
}

export function termsInForce(file: PlansInFile, policy: Policy, now: number): Terms {
  const { plans, defaultPlan = null } = file;
  const { tokenPlan, settings, accountOverrides = [], planOverrides } = policy;
  const hasTokenPlan = tokenPlan !== null && plans.has(tokenPlan);
  const unassignedPlan = hasTokenPlan ? tokenPlan : defaultPlan;
  const unassignedSource = hasTokenPlan ? 'token' : 'default';
  const assigned = settings && assignmentOf(file, settings, now);
  const plan = assigned?.plan ?? unassignedPlan;
  const planUntil = assigned?.until ?? null;
  const ofPlan = (plan !== null && planOverrides.get(plan)) || [];

  // An override keeps the unit's name as it was written, which may be the former one.
  const sourced = (limits: Limits, source: LimitInForce['source'], until: number | null) =>
    limits.map((limit): LimitInForce => {
      const inForce = { source, until, ...limit };
      return limit.unit === 'cost' ? { ...inForce, unitName: file.unit } : inForce;
    });

  function limitsOf(pool: string): LimitInForce[] | null {
    const written = plan === null ? undefined : plans.get(plan)?.get(pool);
    let inForce = written ? sourced(written, 'file', null) : null;
    for (const ofOwner of [ofPlan, accountOverrides]) {
      if (ofOwner.length === 0) continue;
      const overrides = ofOwner.filter((one) => one.pool === pool && isCurrent(one.until, now));
      if (!inForce && pool !== TOTAL && !overrides.some(({ grant }) => grant)) continue;
      for (const { scope, limits, until } of overrides) {
        inForce = overlay(inForce ?? [], sourced(limits, scope, until));
      }
    }
    return inForce;
  }

  function next(pool: string): Terms | undefined {
    let soonest = planUntil ?? Infinity;
    for (const { pool: own, until } of [...ofPlan, ...accountOverrides]) {
      const isAhead = until !== null && until > now;
      if (isAhead && (own === pool || own === TOTAL)) soonest = Math.min(soonest, until);
    }
    return soonest === Infinity ? undefined : termsInForce(file, policy, soonest);
  }

  const planSource = assigned ? 'assigned' : unassignedSource;
  return { at: now, plan, planSource, planUntil, unassignedPlan, limitsOf, next };
}

export function isFiniteLimit({ amount }: Limit): boolean {
  return amount !== Infinity;
}

/** As the admin API has it: calls as a number, and a cost as decimal text. */
export function amountView({ unit }: Limit, amount: number | bigint): number | string {
  return unit === 'cost' ? formatAmount(amount) : Number(amount);
}

export function limitView(inForce: LimitInForce): LimitView {
  const { scope, unit, window, amount, source, until } = inForce;
  const limit = amount === Infinity ? null : amountView(inForce, amount);
  const written = formatLimit(inForce);
  return { written, scope, unit, window, limit, source, until: isoOrNull(until) };
}

/** What admins have set for a plan or an account, as an entity tag. Time and use do not change it. */
export function etagOf(overrides: readonly Override[], settings?: AccountSettings): string {
  const { plan = null, planUntil, planBeneath, suspended = false, renewsOn = 1 } = settings ?? {};
  const retention = settings?.retention;
  const isUnset = plan === null && !suspended && renewsOn === 1 && !retention;
  if (overrides.length === 0 && isUnset) return NOTHING_SET;
  const described = overrides.map((override) => [override.pool, describeOverride(override)]);
  const state = JSON.stringify([plan, planUntil, planBeneath, suspended, renewsOn, described]);
  return `"${hash('sha256', state + (retention ?? '')).slice(0, 20)}"`;
}

/** An override as it is shown, and as the record of changes keeps it. */
export function describeOverride({ limits, grant, until, reason }: Override) {
  return { limits: formatLimits(limits), grant, until: isoOrNull(until), reason };
}
