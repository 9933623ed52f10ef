// What the command line and the console both need to know about what admins have set.

import type { AccountView, OverrideView } from './schemas/index.js';

/** The ETag of a plan or account with no settings, including an account that does not exist yet. */
export const NOTHING_SET = '"nothing-set"';

/** A pool may have one override of each layer. The temporary one is on top. */
export const LAYERS = ['temporary', 'permanent'] as const;
export type Layer = (typeof LAYERS)[number];

export function layerOf({ until }: { until: string | number | null }): Layer {
  return until === null ? 'permanent' : 'temporary';
}

/** The plan that an account has once an assigned plan with an end is over. */
export function planAfterEnd({ permanentPlan, tokenPlan }: AccountView): string | null {
  return permanentPlan ?? tokenPlan;
}

/** A pool's current overrides. The temporary one hides the permanent one until it expires. */
export function layersOf(overrides: readonly OverrideView[] = [], pool: string) {
  const own = overrides.filter((one) => one.pool === pool && one.status !== 'expired');
  return {
    temporary: own.find(({ until }) => until !== null),
    permanent: own.find(({ until }) => until === null),
  };
}

/** The one layer that a new override replaces. Undefined if it replaces both. */
export function replacedLayer(hasEnd: boolean, isBeneath?: boolean | null): Layer | undefined {
  if (hasEnd) return 'temporary';
  return isBeneath ? 'permanent' : undefined;
}

/** A pool's current overrides, the temporary one first, or only that of one layer. */
export function overridesOn(overrides: OverrideView[] | undefined, pool: string, only?: Layer) {
  const layers = layersOf(overrides, pool);
  return (only ? [only] : LAYERS).flatMap((layer) => layers[layer] ?? []);
}
