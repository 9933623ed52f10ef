import {
  isMonthlyTotal,
  isRolling,
  ROLLING_WINDOW_MS,
  TOTAL,
  type Limit,
} from '../../contract/limits.js';
import { periodAround } from '../../contract/periods.js';
import { isOnMeter, weightOf, type Claim } from './gauges.js';

/** Nobody knows when a running call will end, so this wait is only a hint. */
const RUNNING_CALLS_WAIT_MS = 1000;
/** Nobody knows when credits will be added, so this wait is also only a hint. */
const CREDITS_WAIT_MS = 60_000;

export interface LimitUse {
  /** `until` is the end of the override that sets the limit. */
  limit: Limit & { until?: number | null };
  /** The limit's pool, or `total`. */
  pool: string;
  /** Calls, or millionths: the charges of finished calls plus the holds of running ones. */
  used: number;
  /** How much of a cost is held. */
  held: number;
  /**
   * For the monthly `total` budget of an account that has had credits: their balance, and the part
   * of it that no running call holds. `used` and `held` leave out what credits pay or hold.
   */
  credits?: { balance: number; free: number };
  /** The window's length; for a month, this month's; for `concurrent`, 0. */
  lengthMs: number;
  /** Until a slot frees or the period ends. For a limit that is exceeded, until a call would pass. */
  freesInMs: number;
}

/**
 * A limit's use, as sql/ gives it. The detail of a rolling window is the time of the call that must
 * leave it to free a slot, and that of a cost is how much of it is held.
 */
export type Level = [
  used: number,
  detail: number | null,
  freeCredits?: number | null,
  credits?: number | null,
];

/** What the SQL function `pool_use` found, with times in milliseconds. */
export interface MeterReading {
  clock: number;
  /** The time that a call admitted now would get. */
  stamp: number;
  /** One for each limit that the meter answers. */
  uses: Level[] | null;
  /** Calls that were admitted after `uses` was read. */
  added?: number;
}

/** The use of a claim's limits and then of its totals. `gauged` has its gauges' levels, in order. */
export function limitUses(claim: Claim, reading: MeterReading, gauged: Level[]): LimitUse[] {
  if (!claim.limits) return [];
  const { clock, stamp, uses: metered, added = 0 } = reading;
  let [nextMetered, nextGauged] = [0, 0];

  function useOf(pool: string, limit: Limit): LimitUse {
    const isMetered = pool !== TOTAL && isOnMeter(claim, limit);
    const [level, detail, free, balance] = isMetered
      ? metered![nextMetered++]!
      : gauged[nextGauged++]!;
    const used = isMetered ? level + added : level;
    const held = limit.unit === 'cost' ? detail! : 0;
    const use: LimitUse = { limit, pool, used, held, lengthMs: 0, freesInMs: 0 };
    if (typeof balance === 'number') use.credits = { balance, free: free! };
    const { window } = limit;
    if (window === 'concurrent') {
      if (used > 0) use.freesInMs = RUNNING_CALLS_WAIT_MS;
    } else if (isRolling(window)) {
      use.lengthMs = ROLLING_WINDOW_MS[window];
      // Without `detail`, the window has only the calls that this batch admitted.
      if (used > 0) use.freesInMs = (detail ?? stamp) + use.lengthMs - clock;
    } else {
      const { start, end } = periodAround(window, isMetered ? stamp : clock, claim.renewsOn);
      use.lengthMs = end - start;
      use.freesInMs = end - clock;
    }
    return use;
  }

  const uses = claim.limits.map((limit) => useOf(claim.pool, limit));
  for (const limit of claim.totalLimits ?? []) uses.push(useOf(TOTAL, limit));
  return uses;
}

export interface Obstacle extends LimitUse {
  /** The call may pass as soon as running calls end. */
  isRunningCalls: boolean;
  waitMs: number;
}

/** Whether a call with this hold would not fit in the budget and its credits even in a new period. */
export function isOutOfReach({ limit, credits }: LimitUse, hold = 0): boolean {
  return limit.unit === 'cost' && hold > limit.amount + (credits?.balance ?? 0);
}

/** Of the limits that a call with this hold does not fit, the one that it must wait longest for. */
export function bindingLimit(uses: LimitUse[], hold?: number): Obstacle | undefined {
  const obstacles = uses.flatMap((use): Obstacle[] => {
    const { limit, pool, used, held, credits, freesInMs } = use;
    const fits = (taken: number, extra?: number): boolean => {
      const left = limit.amount - taken;
      return weightOf({ hold }, limit) <= (extra === undefined ? left : Math.max(0, left) + extra);
    };
    if (fits(used, credits?.free)) return [];
    const isRunningCalls = limit.window === 'concurrent' || fits(used - held, credits?.balance);
    const needsCredits = isMonthlyTotal(pool, limit) && isOutOfReach(use, hold);
    const laterMs = needsCredits ? CREDITS_WAIT_MS : freesInMs;
    const waitMs = isRunningCalls ? RUNNING_CALLS_WAIT_MS : laterMs;
    return [{ isRunningCalls, waitMs, ...use }];
  });
  return obstacles.sort((one, other) => other.waitMs - one.waitMs)[0];
}

/**
 * RateLimit-Policy and RateLimit, with one item per limit on calls. Their figures are whole numbers,
 * so costs are left out. The IETF's draft 12 renamed `r` and `t` to `a` and `w`; clients of either
 * ignore the other pair. No item asks for a wait past the end of its limit, or of the plan.
 */
export function rateHeaders(uses: LimitUse[], planUntil?: number | null): Record<string, string> {
  const policies: string[] = [];
  const states: string[] = [];
  for (const { limit, pool, used, lengthMs, freesInMs } of uses) {
    const { scope, unit, window, amount } = limit;
    if (unit === 'cost') continue;
    // A header holds only ASCII, and a quote would end the item's name.
    const item = `"${encodeURIComponent(pool)}-${window}${scope === 'member' ? '-member' : ''}"`;
    const end = Math.min(limit.until ?? Infinity, planUntil ?? Infinity);
    const waitMs = end === Infinity ? freesInMs : Math.min(freesInMs, end - Date.now());
    const [left, seconds] = [Math.max(0, amount - used), Math.max(0, Math.ceil(waitMs / 1000))];
    if (window === 'concurrent') {
      policies.push(`${item};q=${amount};qu="concurrent-requests"`);
      states.push(`${item};r=${left};a=${left}`);
    } else {
      policies.push(`${item};q=${amount};w=${lengthMs / 1000}`);
      states.push(`${item};r=${left};t=${seconds};a=${left};w=${seconds}`);
    }
  }
  if (policies.length === 0) return {};
  return { 'ratelimit-policy': policies.join(', '), ratelimit: states.join(', ') };
}
