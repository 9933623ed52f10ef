import { blockingLimits, type AccountView, type LimitUse, type PoolLimit } from '../../api/shared';
import type { Look } from '../../format/outcomes';

const AT_A_LIMIT: Look = { label: 'At a limit', color: 'orange.6' };

export function shareUsed({ used, limit }: LimitUse): number {
  return limit === null ? 0 : used / limit;
}

export function colorOf(use: LimitUse): string {
  return shareUsed(use) >= 1 ? AT_A_LIMIT.color : 'indigo.5';
}

/** The limits that can refuse a call, fullest first. */
export function limitsByUse({ pools }: AccountView): PoolLimit[] {
  return pools
    .flatMap(({ pool, limits }) => limits.map((use) => ({ ...use, pool })))
    .filter((use): use is PoolLimit => use.limit !== null)
    .sort((one, other) => shareUsed(other) - shareUsed(one));
}

export function statusOf(account: AccountView): Look {
  if (account.suspended) return { label: 'Suspended', color: 'red.7' };
  if (account.pools.length === 0) return { label: 'No pools', color: 'grape.4' };
  if (blockingLimits(account).length > 0) return AT_A_LIMIT;
  return { label: 'Within limits', color: 'teal.6' };
}

export const PLAN_SOURCES: Record<AccountView['planSource'], string> = {
  assigned: 'Assigned by an admin',
  token: 'As of its last call',
  default: 'The default plan',
};
