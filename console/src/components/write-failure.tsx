import { Stack } from '@mantine/core';
import type { Holder } from '../api/holders';
import { FAILURE_TITLES, type Drift, type Failure } from '../api/writes';
import { describeRenewal, describeWritten, type OverrideView } from '../contract';
import { formatTime, useZone } from '../time';
import { Notice } from './notice';
import { Became, Name, Reason, Time } from './text';

/** Describes each setting and override that the plan or account has. */
function settingsOf({ view }: Holder, time: (at: string) => string): Map<string, string> {
  const settings = new Map<string, string>();
  const until = (end: string | null) => (end === null ? '' : ` until ${time(end)}`);
  const describe = ({ limits, grant, until: end, reason }: OverrideView) =>
    describeWritten(limits) +
    (grant ? ', granted' : '') +
    until(end) +
    (reason ? ` (${reason})` : '');

  for (const override of view?.overrides ?? []) {
    const kind = override.until === null ? 'Override' : 'Temporary override';
    settings.set(`${kind} on ${override.pool}`, describe(override));
  }
  if (!view || !('id' in view)) return settings;
  const { assigned, permanentPlan, suspended, renewsOn } = view;
  if (assigned) {
    const then = assigned.until && permanentPlan ? `, then ${permanentPlan}` : '';
    settings.set('Assigned plan', assigned.plan + until(assigned.until) + then);
  }
  if (suspended) settings.set('Suspension', 'suspended');
  if (renewsOn !== 1) settings.set('Renewal day', describeRenewal(renewsOn));
  return settings;
}

function Differences({ was, now, last }: Drift) {
  const { zone } = useZone();
  const time = (at: string) => formatTime(at, zone, 'minute');
  const [before, after] = [settingsOf(was, time), settingsOf(now, time)];
  const names = [...new Set([...before.keys(), ...after.keys()])];
  return (
    <div>
      {names
        .filter((name) => before.get(name) !== after.get(name))
        .map((name) => (
          <div key={name}>
            {name}: <Became from={before.get(name) ?? 'none'} to={after.get(name) ?? 'none'} />
          </div>
        ))}
      {last && (
        <div>
          Last changed by <Name whole>{last.operator}</Name> at <Time at={last.at} />
          {last.reason && ': '}
          {last.reason && <Reason>{last.reason}</Reason>}
        </div>
      )}
    </div>
  );
}

/** `isGuarded` means that a retry cannot apply the write twice, as when it carries If-Match. */
export function WriteFailure({ failure, isGuarded }: { failure: Failure; isGuarded: boolean }) {
  const { outcome, message, drift } = failure;
  const advice = isGuarded
    ? 'It is safe to try again.'
    : 'Look under Changes before you try again.';
  return (
    <Notice tone={outcome === 'unknown' ? 'warning' : 'bad'} title={FAILURE_TITLES[outcome]}>
      <Stack gap={6}>
        {!(outcome === 'stale' && drift) && <div>{message}</div>}
        {drift && <Differences {...drift} />}
        {drift && <div>If yours should still apply, send it again.</div>}
        {!drift && outcome === 'unknown' && <div>{advice}</div>}
      </Stack>
    </Notice>
  );
}
