import type { UsageRow } from '../schemas/index.js';

// Percentiles of slices cannot be added up, but histograms can. A bin is 2% wide, so its middle
// is within 1% of every duration in it.
const BINS_PER_E = 50;

/** One group's calls in one slice of the ledger. */
export interface SliceTotals {
  calls: number;
  billable: number;
  refused: number;
  failed: number;
  durations: number[] | null;
}

export class UsageTally {
  calls = 0;
  billable = 0;
  refused = 0;
  failed = 0;
  private readonly latencies = new Map<number, number>();

  add(totals: SliceTotals): void {
    this.calls += totals.calls;
    this.billable += totals.billable;
    this.refused += totals.refused;
    this.failed += totals.failed;
    for (const duration of totals.durations ?? []) {
      const bin = Math.round(Math.log1p(duration) * BINS_PER_E);
      this.latencies.set(bin, (this.latencies.get(bin) ?? 0) + 1);
    }
  }

  toRow(): UsageRow {
    const { calls, billable, refused, failed } = this;
    const bins = [...this.latencies].sort(([one], [other]) => one - other);
    const timed = bins.reduce((sum, [, count]) => sum + count, 0);
    const percentile = (percent: number): number | null => {
      let below = 0;
      const found = bins.find(([, count]) => (below += count) * 100 >= timed * percent);
      return found ? Math.round(Math.expm1(found[0] / BINS_PER_E)) : null;
    };
    const latency = { p50Ms: percentile(50), p95Ms: percentile(95), p99Ms: percentile(99) };
    return { calls, billable, refused, failed, ...latency };
  }
}
