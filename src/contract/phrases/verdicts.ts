import { formatAmount, parseSum } from '../amounts.js';
import { TOTAL } from '../limits.js';
import type { Health } from '../outcomes.js';
import type {
  AccountView,
  GatewayInfo,
  LimitUseView,
  LimitView,
  ReplayAccount,
  UsageRow,
} from '../schemas/index.js';
import { parseTime } from '../times.js';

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
  credits = '0',
}: Pick<LimitUseView, 'used' | 'limit' | 'hold' | 'credits'>): boolean {
  if (limit === null) return false;
  const left = exactly(limit) - exactly(used);
  return exactly(hold) > (left > 0n ? left : 0n) + exactly(credits);
}

/** Whether the budget is one that credits add to: it is prepaid, or its account has had some. */
export function takesCredits({ limit, credits }: Pick<LimitUseView, 'limit' | 'credits'>): boolean {
  return limit === '0' || credits !== undefined;
}

/** Whether a call with this hold gets 403, because it could never fit. Too few credits is 429. */
export function isTooSmall(budget: LimitUseView, hold: string): boolean {
  return budget.limit !== null && !takesCredits(budget) && exactly(hold) > exactly(budget.limit);
}

/** Whether no wait can help, as even a new month would leave too little for the call. */
export function needsCredits(budget: LimitUseView): boolean {
  return isFull({ ...budget, used: 0 }) && !awaitsRunningCalls(budget);
}

/** Whether the limit is full only because of running calls, so that the wait is unknown. */
export function awaitsRunningCalls(use: LimitUseView): boolean {
  if (use.window === 'concurrent') return true;
  const charged = formatAmount(exactly(use.used) - exactly(use.held ?? 0));
  const credits = formatAmount(exactly(use.credits ?? 0) + exactly(use.creditsHeld ?? 0));
  return isFull(use) && !isFull({ ...use, used: charged, credits });
}

type Used = LimitView & Pick<LimitUseView, 'used' | 'credits' | 'credited'>;

/**
 * 1 is full, and an unlimited kind stays at 0. With credits, it is what the month has cost, out of
 * that and what is left to spend.
 */
export function shareUsed(use: Pick<Used, 'used' | 'limit' | 'credits' | 'credited'>): number {
  if (use.limit === null) return 0;
  const [used, limit] = [Number(use.used), Number(use.limit)];
  if (!takesCredits(use)) return used / limit;
  const spent = used + Number(use.credited ?? 0);
  const left = Math.max(0, limit - used) + Number(use.credits ?? 0);
  return left === 0 ? 1 : spent / (spent + left);
}

/** From this share of a limit on, an account is about to run out. */
export const NEARLY_FULL = 0.8;

/** Of the limits that a whole account can use up, the one of which it has used the largest share. */
export function fullestOf(pools: { pool: string; limits: Used[] }[]) {
  let fullest: { share: number; limit: AccountView['fullest'] } | undefined;
  for (const { pool, limits } of pools) {
    for (const use of limits) {
      const { scope, window, limit, written, used, credits } = use;
      if (limit === null || scope === 'member' || window === 'concurrent') continue;
      const share = shareUsed(use);
      if (!fullest || share > fullest.share)
        fullest = { share, limit: { pool, written, used, credits } };
    }
  }
  return fullest;
}

const waitOf = (use: LimitUseView): number => (awaitsRunningCalls(use) ? 0 : use.freesInMs);

/** The limits that refuse calls with 429: the whole account's first, then the longest wait first. */
function blockingLimits({ pools }: Pick<AccountView, 'pools'>): PoolLimit[] {
  const isPerMember = ({ scope }: LimitUseView): number => Number(scope === 'member');
  return pools
    .flatMap(({ pool, limits }) => limits.map((use) => ({ ...use, pool })))
    .filter(({ skillsRefused }) => skillsRefused)
    .sort((one, other) => isPerMember(one) - isPerMember(other) || waitOf(other) - waitOf(one));
}

export interface AccountVerdict {
  /** `limited`: no call would pass. `partly_limited`: some skills or some members are refused. */
  state: 'suspended' | 'no_pools' | 'limited' | 'partly_limited' | 'ok';
  blocking: PoolLimit[];
}

/** Whether an account's calls are being refused at this moment, and why. */
export function verdictOn(
  account: Pick<AccountView, 'suspended' | 'pools' | 'skills'>,
): AccountVerdict {
  if (account.suspended) return { state: 'suspended', blocking: [] };
  if (account.pools.every(({ pool }) => pool === TOTAL)) return { state: 'no_pools', blocking: [] };
  const blocking = blockingLimits(account);
  const { offered, refused } = account.skills;
  if (refused === 0 && blocking.length === 0) return { state: 'ok', blocking };
  return { state: refused === offered ? 'limited' : 'partly_limited', blocking };
}

/** Whether the account is about to run out now, whichever month its `fullness` is for. */
export function isNearlyFull({ pools }: AccountView): boolean {
  return (fullestOf(pools)?.share ?? 0) >= NEARLY_FULL;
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
  gateway: GatewayInfo,
  kept: 'tasks' | 'calls',
): boolean {
  const { now } = gateway;
  const written = period.from ?? period.to;
  const earliest = written && parseTime(written, -1, 'utc', new Date(now));
  // A minute's slack, or `--from 7d` would warn when the retention is exactly 7 days.
  const oldest = Date.parse(now) - shortestRetention(gateway, kept) - 60_000;
  return earliest instanceof Date && earliest.getTime() < oldest;
}

/** The shortest time for which the file keeps these records, in milliseconds. */
export function shortestRetention({ retention, skills }: GatewayInfo, kept: 'tasks' | 'calls') {
  if (kept === 'calls') return retention.callsMs;
  return Math.min(...skills.map((skill) => skill.retentionMs || Infinity), retention.tasksMs);
}

/** The start of a sentence about a period that reaches past the retention. */
export function retentionPhrase(
  gateway: GatewayInfo,
  kept: 'tasks' | 'calls',
  duration: (ms: number) => string,
) {
  const keptMs = shortestRetention(gateway, kept);
  const which = keptMs < gateway.retention[`${kept}Ms`] ? "some skills' tasks" : kept;
  return `The gateway keeps ${which} for ${duration(keptMs)}`;
}
