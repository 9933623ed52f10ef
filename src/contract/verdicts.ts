import { formatAmount, parseSum } from './amounts.js';
import { TOTAL } from './limits.js';
import type { Health } from './outcomes.js';
import type {
  AccountView,
  GatewayInfo,
  LimitUseView,
  ReplayAccount,
  UsageRow,
} from './schemas/index.js';
import { parseTime } from './times.js';

export function sumOf<Key extends string>(rows: Record<Key, number>[], key: Key): number {
  return rows.reduce((sum, row) => sum + row[key], 0);
}

export type PoolLimit = LimitUseView & { pool: string };

const exactly = (figure: number | string): bigint => parseSum(String(figure));

/** Whether the limit refuses calls. A budget does once a call's hold no longer fits in it. */
export function isFull({
  used,
  limit,
  hold = '1',
}: Pick<LimitUseView, 'used' | 'limit' | 'hold'>): boolean {
  return limit !== null && hold !== '0' && exactly(used) + exactly(hold) > exactly(limit);
}

/** Whether the limit is full only because of running calls, so that the wait is unknown. */
export function awaitsRunningCalls(use: LimitUseView): boolean {
  if (use.window === 'concurrent') return true;
  const charged = formatAmount(exactly(use.used) - exactly(use.held ?? 0));
  return isFull(use) && !isFull({ ...use, used: charged });
}

/** For drawing a bar: 1 is full, and an unlimited kind stays at 0. */
export function shareUsed({ used, limit }: Pick<LimitUseView, 'used' | 'limit'>): number {
  return limit === null ? 0 : Number(exactly(used)) / Number(exactly(limit));
}

const waitOf = (use: LimitUseView): number => (awaitsRunningCalls(use) ? 0 : use.freesInMs);
const soonestFirst = (one: LimitUseView, other: LimitUseView): number =>
  waitOf(one) - waitOf(other);

/** For each pool that is refusing calls, the full limit that frees last. Longest wait last. */
function blockingLimits({ pools }: AccountView): PoolLimit[] {
  const blocking = pools.flatMap(({ pool, limits }) => {
    const last = limits.filter(isFull).sort(soonestFirst).at(-1);
    return last ? [{ ...last, pool }] : [];
  });
  return blocking.sort(soonestFirst);
}

export interface Verdict {
  state: 'suspended' | 'no_pools' | 'limited' | 'ok';
  /** Empty unless it is `limited`. */
  blocking: PoolLimit[];
}

/** Whether an account's calls are being refused at this moment, and why. */
export function verdictOn(account: AccountView): Verdict {
  if (account.suspended) return { state: 'suspended', blocking: [] };
  if (account.pools.every(({ pool }) => pool === TOTAL)) return { state: 'no_pools', blocking: [] };
  const blocking = blockingLimits(account);
  return { state: blocking.length > 0 ? 'limited' : 'ok', blocking };
}

export type Tally = Pick<ReplayAccount, 'attempts' | 'refusedThen' | 'refusedToday' | 'refusedNow'>;

/** How many more attempts the proposal refuses than today's limits; negative if fewer. */
export function harmOf({ refusedToday, refusedNow }: Tally): number {
  return refusedNow - refusedToday;
}

export function hasRefusals({ refusedThen, refusedToday, refusedNow }: Tally): boolean {
  return refusedThen + refusedToday + refusedNow > 0;
}

// Up to this share of the admitted calls, failures are counted but raise no alarm.
const NOTABLE_FAILURES = 0.01;

export function healthOf(
  { calls, refused, failed }: Pick<UsageRow, 'calls' | 'refused' | 'failed'>,
  { isCircuitOpen = false, isRejecting = false } = {},
): Health {
  if (isCircuitOpen) return 'unreachable';
  if (calls === refused) return 'idle';
  return isRejecting || failed > (calls - refused) * NOTABLE_FAILURES ? 'failing' : 'healthy';
}

/** Counts of admitted calls that have ended. */
export type Endings = Record<'ended' | 'rejected' | 'cutShort' | 'billable' | 'estimated', number>;

const NEARLY_EVERY = 0.9;
const FEWEST_CALLS_TO_JUDGE = 10;

/**
 * Whether nearly every call is rejected or cut short, as when a URL or a timeout is wrong. A caller
 * can cause either, so it must also be true for most accounts: one that sends bad input in bulk
 * does not count against a skill that works for another.
 */
export function rejectsNearlyAll(total: Endings, accounts: Endings[]): boolean {
  const isUnanswered = ({ ended, rejected, cutShort }: Endings): boolean =>
    rejected + cutShort >= ended * NEARLY_EVERY;
  if (total.ended < FEWEST_CALLS_TO_JUDGE || !isUnanswered(total)) return false;
  return accounts.filter(isUnanswered).length > accounts.length / 2;
}

/** Whether a period reaches back past what the gateway keeps. */
export function reachesPastRetention(
  period: { from?: string; to?: string },
  { now, retention }: GatewayInfo,
  kept: 'tasks' | 'calls',
): boolean {
  const written = period.from ?? period.to;
  const earliest = written && parseTime(written, -1, 'utc', new Date(now));
  // A minute's slack, or `--from 7d` would warn when the retention is exactly 7 days.
  const oldest = Date.parse(now) - retention[`${kept}Ms`] - 60_000;
  return earliest instanceof Date && earliest.getTime() < oldest;
}
