import { api } from '../api/client';
import type { Holder } from '../api/holders';
import {
  layersOf,
  overlay,
  parseLimits,
  TOTAL,
  type Limits,
  type OverrideBody,
  type OverrideView,
  type Query,
} from '../contract';
import { useSession } from '../session/session';

/** One pool of a plan or of an account: the place where overrides can be set. */
export interface Target extends Holder {
  pool: string;
  /** The limits without this owner's overrides, or null if the pool would then be unavailable. */
  inherited: Limits | null;
}

/** A pool with no limits written is unavailable, whereas `total` with none is unlimited. */
export function inheritedLimits(pool: string, written: string[] | null | undefined): Limits | null {
  if (written) return parseLimits(written);
  return pool === TOTAL ? [] : null;
}

/** The pool's overrides: the temporary one, then the permanent one, then any that has expired. */
export function overridesOf({ view, pool }: Target): OverrideView[] {
  return view?.overrides.filter((override) => override.pool === pool) ?? [];
}

export function layersOn({ view, pool }: Target) {
  return layersOf(view?.overrides, pool);
}

/** The limits after applying these overrides in order. Null if the pool is unavailable. */
export function limitsWith(
  { inherited }: Target,
  ...layers: (OverrideView | undefined)[]
): Limits | null {
  if (!inherited && !layers.some((layer) => layer?.grant)) return null;
  let limits = inherited ?? [];
  for (const layer of layers) if (layer) limits = overlay(limits, parseLimits(layer.limits));
  return limits;
}

export function inheritedFrom({ owner }: Target): string {
  return 'plan' in owner ? 'file' : 'plan';
}

export function ownerName({ owner }: Target): string {
  return 'plan' in owner ? owner.plan : owner.account;
}

export function useMayEdit({ owner }: Target): boolean {
  return useSession().may('plan' in owner ? 'setPlanOverride' : 'setAccountOverride');
}

export function setOverride({ owner, pool }: Target, body: OverrideBody, ifMatch?: string) {
  return 'plan' in owner
    ? api.call('setPlanOverride', { params: { ...owner, pool }, body, ifMatch })
    : api.call('setAccountOverride', { params: { id: owner.account, pool }, body, ifMatch });
}

export function dropOverride(
  { owner, pool }: Target,
  query: Query<'deletePlanOverride'>,
  ifMatch?: string,
) {
  return 'plan' in owner
    ? api.call('deletePlanOverride', { params: { ...owner, pool }, query, ifMatch })
    : api.call('deleteAccountOverride', { params: { id: owner.account, pool }, query, ifMatch });
}
