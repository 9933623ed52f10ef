import type { ReplayResult } from '../api/shared';

// More pairs of bars than this would be hairlines in the dialog.
const MOST_BUCKETS = 32;

/** The replay's refusals, with neighbouring buckets added up. */
export function coarserTimeline({ timeline, bucketMs }: ReplayResult) {
  const factor = Math.max(1, Math.ceil(timeline.length / MOST_BUCKETS));
  const mergedMs = bucketMs * factor;
  const groups = Map.groupBy(timeline, ({ at }) => Math.floor(Date.parse(at) / mergedMs));
  const buckets = [...groups].map(([index, group]) => ({
    at: new Date(index * mergedMs).toISOString(),
    refusedThen: group.reduce((sum, { refusedThen }) => sum + refusedThen, 0),
    refusedNow: group.reduce((sum, { refusedNow }) => sum + refusedNow, 0),
  }));
  return { buckets, bucketMs: mergedMs };
}
