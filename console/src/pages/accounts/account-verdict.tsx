import type { ComponentProps } from 'react';
import { useLive } from '../../api/queries';
import { Notice } from '../../components/notice';
import { Name } from '../../components/text';
import {
  awaitsRunningCalls,
  countOf,
  describeRefused,
  describeThrottling,
  describeTooCostly,
  describeUse,
  formatCount,
  formatDuration,
  formatFigure,
  isNearlyFull,
  LIMIT_SOURCES,
  needsCredits,
  sumOf,
  TOTAL,
  verdictOn,
  type AccountView,
  type PoolLimit,
  type UsageRow,
} from '../../contract';
import { useSession } from '../../session/session';
import { formatTime, useZone } from '../../time';

export function useRecentUsage(account: string) {
  const query = { account, from: '24h', bucket: 'hour', groupBy: 'outcome' } as const;
  return useLive('getUsage', { query }, 30_000);
}

function Who({ limit: { pool, members } }: { limit: PoolLimit }) {
  const member = members?.[0]?.subject;
  const poolName = (
    <>
      <b>{pool}</b> pool
    </>
  );
  if (member === undefined) return pool === TOTAL ? 'The account' : <>The {poolName}</>;
  return (
    <>
      In {pool === TOTAL ? 'all pools together' : <>the {poolName}</>}, <Name whole>{member}</Name>
    </>
  );
}

function Blocking({ limit }: { limit: PoolLimit }) {
  const { used, written, hold, credits, source, freesInMs } = limit;
  const left = `${formatFigure(credits ?? '0')} left in credits`;
  const cause =
    limit.limit === '0' ? (
      `The account is prepaid, with ${left}`
    ) : (
      <>
        <Who limit={limit} /> has used {describeUse({ used, written })}, set by{' '}
        {LIMIT_SOURCES[source].long}
        {credits !== undefined && `, with ${left}`}
      </>
    );
  const wait = needsCredits(limit) ? (
    'once credits are added'
  ) : (
    <>
      in <b>{formatDuration(freesInMs)}</b>
    </>
  );
  return (
    <>
      {cause}
      {hold !== undefined && `, and a call holds up to ${formatFigure(hold)}`}. Its next{' '}
      {hold !== undefined && 'such '}call can pass{' '}
      {awaitsRunningCalls(limit) ? 'when one ends' : wait}.
    </>
  );
}

function noticeOn(account: AccountView, pools: string[]): ComponentProps<typeof Notice> {
  const { state, blocking } = verdictOn(account);
  if (state === 'suspended') {
    const children = 'Every request is refused with “Paid plan required” until it is resumed.';
    return { tone: 'bad', title: 'Suspended', children };
  }
  if (state === 'no_pools') {
    const cause = account.plan ? `The ${account.plan} plan gives no pools` : 'It has no plan';
    const children = `${cause}, so callers get “Paid plan required”.`;
    return { tone: 'warning', title: 'Every call is refused', children };
  }

  if (state !== 'ok') {
    const [first] = blocking;
    const extent = state === 'limited' ? 'in all pools' : `for ${describeRefused(account)}`;
    const children = (
      <>
        {first && <Blocking limit={first} />} {describeTooCostly(account).join(' ')}{' '}
        {state === 'partly_limited' && 'Other calls can pass.'}
      </>
    );
    return { tone: 'warning', title: `Limited ${first ? 'right now ' : ''}${extent}`, children };
  }

  const lacking = pools.filter((name) => !account.pools.some(({ pool }) => pool === name));
  const except = lacking.length > 0 ? `, except in pools that it lacks: ${lacking.join(', ')}` : '';
  const children = `A call would pass now${except}.`;
  return isNearlyFull(account)
    ? { tone: 'info', title: 'Within its limits, but nearly full', children }
    : { tone: 'good', title: 'Within its limits', children };
}

function describeRecent(rows: UsageRow[]): string {
  const [refused, calls] = [sumOf(rows, 'refused'), sumOf(rows, 'calls')];
  return `Refused in the last 24 hours: ${formatCount(refused)} of ${countOf(calls, 'call')}.`;
}

/** Answers "why is this customer limited?". It keeps to two lines, so the page does not jump. */
export function Verdict({ account }: { account: AccountView }) {
  const { children, ...notice } = noticeOn(account, useSession().gateway.pools);
  const recent = useRecentUsage(account.id).data;
  return (
    <Notice {...notice} quiet>
      <div>{children}</div>
      <div>{recent ? describeRecent(recent.items) : '\u00a0'}</div>
    </Notice>
  );
}

export function Throttling({ account: { throttled } }: { account: AccountView }) {
  const { zone } = useZone();
  if (!throttled) return null;
  return (
    <Notice tone="warning" title="Too many requests besides calls" quiet>
      {describeThrottling(throttled, (at) => formatTime(at, zone, 'exact'))}
    </Notice>
  );
}
