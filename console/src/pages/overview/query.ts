import { useQuery } from '@tanstack/react-query';
import { api } from '../../api/client';
import { healthOf, type UsageQuery } from '../../contract';
import { DAY, HOUR, MINUTE } from '../../time';
import { readRunning } from './running';
import { TOP_SPENDERS } from './spend';

export const RANGES = [
  { from: '15m', label: '15 min', words: '15 minutes', bucket: 'minute', bucketMs: MINUTE },
  { from: '1h', label: '1 hour', words: 'hour', bucket: 'minute', bucketMs: MINUTE },
  { from: '24h', label: '24 hours', words: '24 hours', bucket: 'hour', bucketMs: HOUR },
  { from: '7d', label: '7 days', words: '7 days', bucket: 'hour', bucketMs: HOUR },
  { from: '30d', label: '30 days', words: '30 days', bucket: 'day', bucketMs: DAY },
] as const;
type Range = (typeof RANGES)[number];

const MOST_REFUSED = 8;
const FASTEST_REFRESH_MS = 5000;
// An open tab keeps the database busy for at most about a twentieth of the time.
const REST_FACTOR = 20;

async function readOverview({ from, bucket }: Range, signal: AbortSignal) {
  const started = performance.now();
  const usage = (query: UsageQuery) => api.call('getUsage', { query, signal });
  const totals = await usage({ from });
  // Every report covers the same period, so that the figures on the page add up.
  const span = { from: totals.from, to: totals.to };
  const hasSpend = totals.items[0]!.cost !== '0';
  const [failing, running, timeline, skills, accounts, spenders, rules] = await Promise.all([
    api.call('listSkills', { query: { from, health: 'failing', limit: 1000 }, signal }),
    readRunning(signal),
    usage({ ...span, groupBy: 'outcome', bucket, limit: 5000 }),
    usage({ ...span, groupBy: 'skill', sort: 'calls' }),
    usage({ ...span, groupBy: 'account', sort: 'refused', limit: MOST_REFUSED }),
    hasSpend ? usage({ ...span, groupBy: 'account', sort: 'cost', limit: TOP_SPENDERS }) : null,
    api.call('listRules', { query: { from: span.from }, signal }),
  ]);
  return {
    total: totals.items[0]!,
    // Those that also have failures are reported for those.
    rejecting: failing.items.filter((skill) => healthOf(skill) !== 'failing'),
    running,
    timeline,
    skills: skills.items,
    refusedAccounts: accounts.items.filter(({ refused }) => refused > 0),
    firedRules: rules.rules.filter(({ action, fired }) => action !== 'mask' && fired > 0),
    spenders: spenders?.items ?? [],
    tookMs: performance.now() - started,
  };
}
type Overview = Awaited<ReturnType<typeof readOverview>>;

export function useOverview(range: Range) {
  return useQuery({
    queryKey: ['overview', range.from],
    queryFn: ({ signal }) => readOverview(range, signal),
    refetchInterval: ({ state }) =>
      Math.max(FASTEST_REFRESH_MS, (state.data?.tookMs ?? 0) * REST_FACTOR),
  });
}

export interface ViewProps {
  overview: Overview;
  range: Range;
}
