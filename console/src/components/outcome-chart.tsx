import type { UsagePage } from '../api/shared';
import { OUTCOME_LOOKS } from '../format/outcomes';
import { TimeChart } from './time-chart';

interface OutcomeChartProps {
  /** Grouped by outcome, in buckets of `bucketMs`. */
  usage: UsagePage;
  bucketMs: number;
  height: number;
}

/** The report leaves out buckets without calls; a chart needs them, or time would be squeezed. */
function everyBucket({ items, from, to }: UsagePage, bucketMs: number) {
  const rowsByBucket = Map.groupBy(items, ({ bucket }) => bucket);
  const buckets = [];
  const first = Math.floor(Date.parse(from) / bucketMs) * bucketMs;
  for (let start = first; start < Date.parse(to); start += bucketMs) {
    const at = new Date(start).toISOString();
    const counts = rowsByBucket.get(at)?.map(({ outcome, calls }) => [outcome!, calls] as const);
    buckets.push({ at, ...Object.fromEntries(counts ?? []) });
  }
  return buckets;
}

export function OutcomeChart({ usage, bucketMs, height }: OutcomeChartProps) {
  const series = Object.entries(OUTCOME_LOOKS)
    .map(([name, look]) => ({ name, ...look }))
    .filter(({ name }) => usage.items.some(({ outcome }) => outcome === name));
  return (
    <TimeChart
      label="Calls over time, by outcome"
      buckets={everyBucket(usage, bucketMs)}
      bucketMs={bucketMs}
      series={series}
      height={height}
      stacked
    />
  );
}
