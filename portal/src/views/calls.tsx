import { useEffect } from 'preact/hooks';
import { usePages } from '../api';
import { formatMoney, type Overview, type OwnCall } from '../contract';
import { Card, Progress, Status, Time, type Tone } from '../parts';

const OUTCOMES: Record<OwnCall['outcome'], [label: string, tone: Tone]> = {
  running: ['Running', 'plain'],
  completed: ['Completed', 'good'],
  rejected: ['Input rejected', 'warning'],
  canceled: ['Canceled', 'plain'],
  cut_short: ['Cut short', 'warning'],
  failed: ['Failed', 'error'],
  unavailable: ['Unavailable', 'error'],
  rate_limited: ['Over a limit', 'warning'],
  plan_required: ['Not in your plan', 'warning'],
  denied: ['Not allowed', 'error'],
  approval_required: ['Needed approval', 'warning'],
};

function Call({ call, unit }: { call: OwnCall; unit: string }) {
  const [label, tone] = OUTCOMES[call.outcome];
  return (
    <tr>
      <th scope="row">{call.skill}</th>
      <td>
        <Status tone={tone}>{label}</Status>
        {call.count > 1 && ` × ${call.count}`}
      </td>
      <td class="dimmed">
        <bdi>{call.app}</bdi>
      </td>
      <td class="dimmed">
        <Time at={call.at} />
      </td>
      <td class="figure">
        {formatMoney(call.cost, unit)}
        {call.costEstimated && <small>estimated</small>}
        {call.credited !== '0' && <small>{formatMoney(call.credited)} from credits</small>}
        {call.refunded !== '0' && <small>refunded</small>}
      </td>
    </tr>
  );
}

export function Calls({ overview }: { overview: Overview }) {
  const calls = usePages<OwnCall>('calls');
  // In a busy account, the search may take several pages to reach a quiet member's first call.
  const searchOn = calls.data ? undefined : calls.more;
  useEffect(() => searchOn?.(), [searchOn]);
  return (
    <Card title="Your calls, newest first">
      {calls.data?.length === 0 && (
        <p>
          You have made no calls yet. <a href="#connect">Connect an app</a> to make one.
        </p>
      )}
      {!!calls.data?.length && (
        <table>
          <thead>
            <tr>
              <th>Skill</th>
              <th>Outcome</th>
              <th>App or key</th>
              <th>When</th>
              <th class="figure">Cost</th>
            </tr>
          </thead>
          <tbody>
            {calls.data.map((call) => (
              <Call key={call.id} call={call} unit={overview.unit} />
            ))}
          </tbody>
        </table>
      )}
      <Progress of={calls} />
      {calls.more && !searchOn && <button onClick={calls.more}>Show older calls</button>}
    </Card>
  );
}
