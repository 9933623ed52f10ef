import { api } from '../../api/client';
import { Notice } from '../../components/notice';
import { TextLink } from '../../components/text';
import {
  andMore,
  countOf,
  formatCount,
  formatDuration,
  sumOf,
  type UsageRow,
} from '../../contract';
import { linkTo } from '../../links';

const LONG_MS = 10_000;
const NAMED_SKILLS = 5;
// Running calls are looked for in the last day, whatever the page's period, as no call can run
// longer.
const RUNNING = { outcome: 'running', from: '25h', groupBy: 'skill', sort: 'calls' } as const;

/**
 * The calls that are running on any replica, by skill, and those among them that have run for long.
 */
export async function readRunning(signal: AbortSignal) {
  const read = async (to?: string) =>
    (await api.call('getUsage', { query: { ...RUNNING, to }, signal })).items;
  const all = await read();
  return { all, long: all.length > 0 ? await read(`${LONG_MS}ms`) : [] };
}

/**
 * Warns of long-running calls, since a skill that hangs shows no failure or latency until they time
 * out.
 */
export function LongRunning({ rows }: { rows: UsageRow[] }) {
  if (rows.length === 0) return null;
  const total = sumOf(rows, 'calls');
  return (
    <Notice tone="warning" quiet>
      <b>
        {countOf(total, 'call')} {total === 1 ? 'has' : 'have'} been running for over{' '}
        {formatDuration(LONG_MS)}.
      </b>
      {rows.slice(0, NAMED_SKILLS).map(({ skill, calls }) => (
        <p key={skill} style={{ margin: 0 }}>
          <TextLink to={linkTo.calls({ skill: skill!, outcome: 'running' })}>{skill}</TextLink>:{' '}
          {formatCount(calls)}
        </p>
      ))}
      {andMore(rows, NAMED_SKILLS)}
    </Notice>
  );
}
