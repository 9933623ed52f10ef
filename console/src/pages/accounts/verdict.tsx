import type { AccountView } from '../../api/shared';
import { Notice } from '../../components/notice';
import { formatCount } from '../../format/numbers';
import { formatSpan } from '../../format/time';
import { describeLimit, SOURCE_WORDS } from '../../limits/words';
import { useSession } from '../../session/session';
import { blockingLimits } from './standing';

/** Answers "why is this customer limited?" in a sentence. */
export function Verdict({ account }: { account: AccountView }) {
  const { gateway } = useSession();
  const blocking = blockingLimits(account);
  if (account.suspended) {
    return (
      <Notice tone="bad" title="Suspended" quiet>
        Every request is refused with “Paid plan required” until an admin resumes the account.
      </Notice>
    );
  }
  if (account.pools.length === 0) {
    return (
      <Notice tone="warning" title="Every call is refused" quiet>
        {account.plan ? `The ${account.plan} plan gives no pools` : 'The account has no plan'}, so
        callers get “Paid plan required”.
      </Notice>
    );
  }
  if (blocking.length > 0) {
    return (
      <Notice tone="warning" title="Limited right now" quiet>
        {blocking.map(({ pool, used, window, limit, source, freesInMs }) => (
          <div key={pool}>
            The <b>{pool}</b> pool has used {formatCount(used)} of {describeLimit(window, limit)},
            set by {SOURCE_WORDS[source]}. The next call can pass in <b>{formatSpan(freesInMs)}</b>.
          </div>
        ))}
      </Notice>
    );
  }
  const lacking = gateway.pools.filter((name) => !account.pools.some(({ pool }) => pool === name));
  return (
    <Notice tone="good" title="Within its limits" quiet>
      {lacking.length > 0
        ? `Calls pass now, except in the pools that it lacks: ${lacking.join(', ')}.`
        : 'A call made now would pass.'}
    </Notice>
  );
}
