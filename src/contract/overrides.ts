// What the command line and the console both need to know about what admins have set.

import type { AccountView, OverrideView } from './schemas/index.js';

/** The ETag of a plan or account with no settings, including an account that does not exist yet. */
export const NOTHING_SET = '"nothing-set"';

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

/** A new temporary override replaces only the temporary one. A permanent one replaces both. */
export function replacedOn(overrides: OverrideView[] | undefined, pool: string, hasEnd: boolean) {
  const { temporary, permanent } = layersOf(overrides, pool);
  return [temporary, hasEnd ? undefined : permanent].filter((one) => one !== undefined);
}
