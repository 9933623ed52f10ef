import {
  awaitsRunningCalls,
  countOf,
  formatDuration,
  formatFigure,
  formatMoney,
  TOTAL,
  verdictOn,
  type Overview,
  type PoolLimit,
} from '../contract';
import { Time } from '../parts';
import { describeAllowance } from './allowance';

function Reason({ full, overview: { unit, at } }: { full: PoolLimit; overview: Overview }) {
  const who = full.scope === 'member' ? 'You have' : 'Your account has';
  // A prepaid plan has no budget to renew, so waiting does not help.
  if (full.limit === '0' && !awaitsRunningCalls(full)) {
    const left = formatMoney(full.credits ?? '0', unit);
    return (
      <p>
        Your account has {left} in credits, which is too little for a call that may cost{' '}
        {formatMoney(full.hold ?? '0', unit)}.
      </p>
    );
  }
  const where =
    full.pool === TOTAL ? (
      'across all skills'
    ) : (
      <>
        in the <b>{full.pool}</b> pool
      </>
    );
  return (
    <p>
      {who} used {formatFigure(full.used)} of {describeAllowance(full)} {where}
      {full.hold && `, and one call may cost up to ${formatMoney(full.hold, unit)}`}.{' '}
      {awaitsRunningCalls(full) ? (
        'There will be room when a running call ends.'
      ) : (
        <>
          There will be room in <b>{formatDuration(full.freesInMs)}</b>, on{' '}
          <Time at={Date.parse(at) + full.freesInMs} />.
        </>
      )}
    </p>
  );
}

/** Says why calls are being refused, until when, and where to upgrade. */
export function Verdict({ overview }: { overview: Overview }) {
  const { state, blocking } = verdictOn(overview);
  const { name, plan, upgradeUrl } = overview;
  if (state === 'ok') return null;
  if (state === 'suspended') {
    return (
      <div class="notice error">
        <h2>Your {overview.isOnlyMemberSuspended ? 'access' : 'account'} is suspended</h2>
        <p>
          Every call {overview.isOnlyMemberSuspended && 'that you make '}is refused. To find out
          why, contact the people who run {name}.
        </p>
      </div>
    );
  }
  const noPlan = plan === null ? 'Your account has no plan' : 'Your plan includes no skills';
  const limited =
    blocking.length > 0 ? 'You have reached a limit' : 'Some skills are over your budget';
  const tooSmall = overview.pools.flatMap(({ limits }) => limits).filter((use) => use.skillsAbove);
  return (
    <div class="notice warning spread">
      <div>
        <h2>{state === 'no_pools' ? noPlan : limited}</h2>
        {state === 'no_pools' && <p>Calls are refused until you have a plan that includes some.</p>}
        {blocking.map((full) => (
          <Reason key={full.pool + full.written} full={full} overview={overview} />
        ))}
        {tooSmall.map((budget, place) => (
          <p key={place}>
            For {countOf(budget.skillsAbove!, 'skill')}, one call may cost more than your whole
            budget of {describeAllowance(budget)}.
          </p>
        ))}
      </div>
      {upgradeUrl && (
        <a class="button" href={upgradeUrl}>
          Upgrade
        </a>
      )}
    </div>
  );
}
