// What the accounts command shows of an account.

import { RULE_REFUSALS } from '../../../contract/outcomes.js';
import { TOTAL } from '../../../contract/limits.js';
import { describeUnfinished } from '../../../contract/phrases/leaving.js';
import { planAfterEnd } from '../../../contract/overrides.js';
import type { AccountView, LimitUseView, UsageRow } from '../../../contract/schemas/index.js';
import {
  awaitsRunningCalls,
  isFull,
  isNearlyFull,
  needsCredits,
  shareUsed,
  sumOf,
  verdictOn,
  type PoolLimit,
} from '../../../contract/phrases/verdicts.js';
import {
  countOf,
  describeLimit,
  describeRefused,
  describeRenewal,
  describeThrottling,
  describeTooCostly,
  describeUse,
  formatCount,
  formatDuration,
  formatFigure,
  formatFullness,
  formatMoney,
} from '../../../contract/wording.js';
import { costColumn, countColumn, facts, table } from '../../table.js';
import { prose } from '../../terminal.js';
import { endPhrase, fromNow, untilPhrase, zonedTime } from '../toolkit/times.js';
import { limitRows, overrideTable, sourceOf } from './overrides.js';

/** The account's last 24 hours: a minute's window has often emptied by the time an admin looks. */
interface RecentUse {
  byPoolAndOutcome: UsageRow[];
  busiestSubjects: UsageRow[];
}

const BAR_WIDTH = 10;

function blockPhrase(block: PoolLimit): string {
  const { pool, limit, hold, credits = '0', members, freesInMs } = block;
  const who = members?.[0] ? `its member ${members[0].subject}` : 'it';
  const where = pool === TOTAL ? 'across all pools' : `in the pool ${pool}`;
  const cause =
    limit === '0'
      ? `it is prepaid, with ${formatMoney(credits)} left in credits`
      : `${who} has used ${describeUse(block, 'short')} ${where}`;
  const need = hold === undefined ? '' : `, and a call holds up to ${formatFigure(hold)}`;
  const wait = needsCredits(block)
    ? 'once credits are added'
    : `in ${formatDuration(freesInMs, 'short')}`;
  const when = awaitsRunningCalls(block) ? 'when one ends' : wait;
  return `Limited now (429): ${cause}${need}. The next ${need && 'such '}call passes ${when}.`;
}

/** Why the account's calls are being refused at this moment. Empty if they are not. */
export function refusalsNow(account: AccountView): string[] {
  const { state, blocking } = verdictOn(account);
  if (state === 'suspended') return ['Suspended: every request is refused (403).'];
  if (state === 'no_pools') {
    const cause = account.plan === null ? 'It has no plan' : 'Its plan has no pools';
    return [`${cause}: every request is refused (403).`];
  }
  const extent =
    state === 'partly_limited'
      ? [`Calls of ${describeRefused(account)} are refused; others can pass.`]
      : [];
  return [...blocking.map(blockPhrase), ...describeTooCostly(account, 'short'), ...extent];
}

export function planPhrase(account: AccountView): string {
  const { plan, planSource, assigned } = account;
  if (assigned?.status === 'active') {
    const fallback = assigned.until === null ? '' : `; then ${planAfterEnd(account) ?? 'no plan'}`;
    return `${plan}, assigned by an admin ${untilPhrase(assigned.until)}${fallback}`;
  }
  const origin =
    planSource === 'default' ? 'the default plan' : 'from the key or token of its last call';
  const inForce = plan === null ? 'none' : `${plan}, ${origin}`;
  if (!assigned) return inForce;
  const lapse =
    assigned.status === 'expired' && assigned.until !== null
      ? `lasted until ${endPhrase(assigned.until)}`
      : 'is no longer in the file';
  return `${inForce} (the assigned plan ${assigned.plan} ${lapse})`;
}

function bar(use: LimitUseView): string {
  if (use.limit === null) return '';
  // Only a full window gets a full bar, and only an unused one an empty bar.
  const share = Math.min(BAR_WIDTH - 1, Math.ceil(BAR_WIDTH * shareUsed(use)));
  return '█'.repeat(isFull(use) ? BAR_WIDTH : share).padEnd(BAR_WIDTH, '░');
}

export function limitTable({ pools }: AccountView): string[] {
  const rows = pools.flatMap(({ pool, limits }) =>
    limitRows(limits).map((limit) => ({ pool, ...limit })),
  );
  const isCounting = (use: LimitUseView): boolean =>
    !awaitsRunningCalls(use) && Number(use.used) > 0 && use.limit !== null;
  return table(rows, [
    { title: 'POOL', cell: ({ pool }) => pool },
    { title: 'LIMIT', cell: ({ name }) => name },
    {
      title: 'USED',
      cell: (row) => (row.limit === null ? '-' : formatFigure(row.used)),
      right: true,
    },
    {
      title: 'CREDITS LEFT',
      cell: ({ credits }) => (credits === undefined ? '' : formatMoney(credits)),
      right: true,
      optional: true,
    },
    { title: '', cell: bar, optional: true },
    {
      title: 'FREES IN',
      cell: (row) => (isCounting(row) ? formatDuration(row.freesInMs, 'short') : '-'),
    },
    { title: 'BUSIEST MEMBER', cell: ({ members }) => members?.[0]?.subject ?? '', optional: true },
    { title: 'FROM', cell: sourceOf },
  ]);
}

function recentTable(rows: UsageRow[]): string[] {
  const total = (pool: unknown, ...outcomes: string[]): string => {
    const matches = rows.filter(
      (row) => row.pool === pool && (outcomes.length === 0 || outcomes.includes(row.outcome!)),
    );
    return formatCount(sumOf(matches, 'calls'));
  };
  const pools = [...new Set(rows.map(({ pool }) => String(pool)))];
  return table(pools, [
    { title: 'POOL, LAST 24H', cell: (pool) => pool },
    { title: 'ATTEMPTS', cell: (pool) => total(pool), right: true },
    { title: 'OVER A LIMIT (429)', cell: (pool) => total(pool, 'rate_limited'), right: true },
    {
      title: 'NO ACCESS (403)',
      cell: (pool) => total(pool, 'plan_required', ...RULE_REFUSALS),
      right: true,
    },
  ]);
}

function whyLimited(account: AccountView, { byPoolAndOutcome }: RecentUse): string[] {
  const refusals = refusalsNow(account);
  if (refusals.length > 0) return refusals;
  const limited = byPoolAndOutcome.filter(({ outcome }) => outcome === 'rate_limited');
  if (limited.length === 0) return ['No limit is full, and none refused a call in the last 24h.'];
  const counts = limited.map(({ pool, calls }) => `${countOf(calls, 'call')} in the pool ${pool}`);
  return [`No limit is full now, but in the last 24h limits refused ${counts.join(' and ')}.`];
}

export function accountReport(account: AccountView, recent: RecentUse): string[][] {
  const { id, lastSeenAt, overrides, renewsOn, spend } = account;
  const summary = facts([
    ['Account', id],
    ['Plan', planPhrase(account)],
    ['Month starts', renewsOn === 1 ? undefined : `on ${describeRenewal(renewsOn)}`],
    ['Spend this month', spend.cost === '0' ? undefined : formatMoney(spend.cost)],
    ['Last call', lastSeenAt ? `${zonedTime(lastSeenAt)} (${fromNow(lastSeenAt)})` : 'none yet'],
  ]);
  const isShared = recent.busiestSubjects.length > 1;
  const subjects = table(isShared ? recent.busiestSubjects : [], [
    { title: 'BUSIEST SUBJECTS', cell: ({ subject }) => subject ?? '' },
    countColumn('ATTEMPTS', 'calls'),
    countColumn('REFUSED', 'refused'),
    ...costColumn(recent.busiestSubjects),
  ]);
  return [
    summary,
    prose(...whyLimited(account, recent)),
    account.forgetting ? prose(describeUnfinished(account.forgetting)) : [],
    account.throttled ? prose(describeThrottling(account.throttled, zonedTime)) : [],
    limitTable(account),
    overrideTable(overrides),
    recentTable(recent.byPoolAndOutcome),
    subjects,
  ];
}

function stateOf(account: AccountView): string {
  const { state, blocking } = verdictOn(account);
  const full = blocking.map((block) => `${block.pool} ${describeLimit(block, 'short')}`);
  const cause = full.join(', ') || 'a budget is too small';
  if (state === 'limited') return `limited: ${cause}`;
  if (state === 'partly_limited') return `limited for ${describeRefused(account)}: ${cause}`;
  if (state === 'ok' && isNearlyFull(account)) return 'nearly full';
  return state === 'no_pools' ? 'no access' : state;
}

function overriddenPools({ overrides }: AccountView): string {
  const active = overrides.filter(({ status }) => status === 'active');
  return [...new Set(active.map(({ pool }) => pool))].join(', ');
}

export function accountsTable(accounts: AccountView[]): string[] {
  const hasSpend = accounts.some(({ spend }) => spend.cost !== '0');
  return table(accounts, [
    { title: 'ACCOUNT', cell: ({ id }) => id },
    {
      title: 'PLAN',
      cell: ({ plan, planSource }) =>
        (plan ?? '-') + (planSource === 'assigned' ? ' (assigned)' : ''),
    },
    { title: 'OVERRIDES', cell: overriddenPools, optional: true },
    { title: 'LAST CALL', cell: ({ lastSeenAt }) => (lastSeenAt ? fromNow(lastSeenAt) : 'never') },
    {
      title: 'SPEND',
      cell: ({ spend }) => (hasSpend ? formatMoney(spend.cost) : ''),
      right: true,
      optional: true,
    },
    {
      title: 'FULL',
      cell: ({ fullness }) => (fullness === null ? '-' : formatFullness(fullness)),
      right: true,
    },
    { title: 'STATE', cell: stateOf },
  ]);
}
