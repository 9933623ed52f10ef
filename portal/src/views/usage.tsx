import {
  describeRenewal,
  formatDuration,
  formatFigure,
  isRolling,
  shareUsed,
  TOTAL,
  type LimitUseView,
  type Overview,
} from '../contract';
import { Card, Time } from '../parts';
import { describeAllowance } from './allowance';
import { Approvals } from './approvals';
import { Credits } from './credits';
import { Verdict } from './verdict';

function Limit({ use }: { use: LimitUseView }) {
  const isPassing = use.window !== 'concurrent' && Number(use.used) > 0;
  const when = `${isRolling(use.window) ? 'A slot frees' : 'Resets'} in `;
  return (
    <div>
      <p class="spread">
        <span>
          <b>{formatFigure(use.used)}</b> of {describeAllowance(use)}
          {use.credits && `, plus ${formatFigure(use.credits)} in credits`}
        </span>
        {isPassing && <span class="dimmed">{when + formatDuration(use.freesInMs)}</span>}
      </p>
      <progress
        class={use.skillsRefused ? 'full' : ''}
        value={shareUsed(use)}
        aria-label={describeAllowance(use)}
      />
    </div>
  );
}

function Limits({ pools }: Pick<Overview, 'pools'>) {
  const shown = pools.filter(({ pool, limits }) => pool !== TOTAL || limits.length > 0);
  return (
    <Card title="Limits">
      {shown.length === 0 && <p class="dimmed">There is nothing that you may call at present.</p>}
      <ul class="rows">
        {shown.map(({ pool, limits }) => (
          <li key={pool} class="stack">
            <h3>{pool === TOTAL ? 'All skills together' : `Skills in the ${pool} pool`}</h3>
            {limits.length === 0 && <p class="dimmed">Unlimited</p>}
            {limits.map((use) => (
              <Limit key={use.written} use={use} />
            ))}
          </li>
        ))}
      </ul>
    </Card>
  );
}

function Account({ overview }: { overview: Overview }) {
  const { account, subject, plan, planUntil, renewsOn, upgradeUrl, suspended } = overview;
  return (
    <Card title="Account">
      <dl class="facts">
        <dt>Name</dt>
        <dd>{account}</dd>
        {subject !== account && (
          <>
            <dt>Member</dt>
            <dd>{subject}</dd>
          </>
        )}
        <dt>Plan</dt>
        <dd>
          <b>{plan ?? 'None'}</b>
          {planUntil && (
            <>
              , until <Time at={planUntil} />
            </>
          )}
        </dd>
        <dt>Month starts</dt>
        <dd>On {describeRenewal(renewsOn)}, in UTC</dd>
      </dl>
      {upgradeUrl && !suspended && <a href={upgradeUrl}>Change your plan</a>}
    </Card>
  );
}

export function Usage({ overview }: { overview: Overview }) {
  return (
    <>
      <Verdict overview={overview} />
      <Approvals {...overview} />
      <div class="split">
        <Limits pools={overview.pools} />
        <div class="stack">
          <Credits {...overview} />
          <Account overview={overview} />
        </div>
      </div>
    </>
  );
}
