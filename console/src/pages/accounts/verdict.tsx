import type { ComponentProps } from 'react';
import { blockingLimits, type AccountView, type UsageRow } from '../../api/shared';
import { Notice } from '../../components/notice';
import { countOf, formatCount } from '../../format/numbers';
import { formatSpan } from '../../format/time';
import { describeLimit, SOURCE_WORDS } from '../../limits/words';
import { useSession } from '../../session/session';
import { useRecentUsage } from './queries';

function verdictOn(account: AccountView, pools: string[]): ComponentProps<typeof Notice> {
  if (account.suspended) {
    const children = 'Every request is refused with “Paid plan required” until it is resumed.';
    return { tone: 'bad', title: 'Suspended', children };
  }
  if (account.pools.length === 0) {
    const cause = account.plan ? `The ${account.plan} plan gives no pools` : 'It has no plan';
    const children = `${cause}, so callers get “Paid plan required”.`;
    return { tone: 'warning', title: 'Every call is refused', children };
  }

  const blocking = blockingLimits(account);
  const longest = blocking.at(-1);
  if (longest) {
    const { pool, used, window, limit, source, freesInMs } = longest;
    const children = (
      <>
        The <b>{pool}</b> pool has used {formatCount(used)} of {describeLimit(window, limit)}, set
        by {SOURCE_WORDS[source]}. Its next call can pass in <b>{formatSpan(freesInMs)}</b>.
      </>
    );
    const title = `Limited right now in ${countOf(blocking.length, 'pool')}`;
    return { tone: 'warning', title, children };
  }

  const lacking = pools.filter((name) => !account.pools.some(({ pool }) => pool === name));
  const except = lacking.length > 0 ? `, except in pools that it lacks: ${lacking.join(', ')}` : '';
  return { tone: 'good', title: 'Within its limits', children: `A call would pass now${except}.` };
}

function describeRecent(rows: UsageRow[]): string {
  const total = (key: 'calls' | 'refused') => rows.reduce((sum, row) => sum + row[key], 0);
  return `Refused in the last 24 hours: ${formatCount(total('refused'))} of ${countOf(total('calls'), 'call')}.`;
}

/** Answers "why is this customer limited?". It keeps to two lines, so the page does not jump. */
export function Verdict({ account }: { account: AccountView }) {
  const { children, ...notice } = verdictOn(account, useSession().gateway.pools);
  const recent = useRecentUsage(account.id).data;
  return (
    <Notice {...notice} quiet>
      <div>{children}</div>
      <div>{recent ? describeRecent(recent.items) : '\u00a0'}</div>
    </Notice>
  );
}
