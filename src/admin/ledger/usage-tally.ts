import { formatAmount } from '../../contract/amounts.js';
import type { UsageRow } from '../../contract/schemas/index.js';
import { Latencies } from './latencies.js';

/** One group's calls in one slice. */
export interface SliceTotals {
  bucket: number;
  /** The values of the `groupBy` columns, as a JSON list. */
  key: string;
  calls: number;
  billable: number;
  refused: number;
  failed: number;
  cost: string;
  credited: string;
  latencies: string;
}

/** Adds up one row of a usage report. */
export class UsageTally {
  calls = 0;
  billable = 0;
  refused = 0;
  failed = 0;
  cost = 0n;
  private credited = 0n;
  private refunded = 0n;
  private refundedDue = 0n;
  private readonly latencies = new Latencies();

  add(totals: SliceTotals): void {
    this.calls += totals.calls;
    this.billable += totals.billable;
    this.refused += totals.refused;
    this.failed += totals.failed;
    this.cost += BigInt(totals.cost);
    this.credited += BigInt(totals.credited);
    this.latencies.add(totals.latencies);
  }

  addRefunds({ cost, credited }: SliceTotals): void {
    this.refunded += BigInt(cost);
    this.refundedDue += BigInt(cost) - BigInt(credited);
  }

  toRow(): UsageRow {
    const { calls, billable, refused, failed } = this;
    const [p50Ms = null, p95Ms = null, p99Ms = null] = this.latencies.percentiles(50, 95, 99);
    const money = {
      cost: formatAmount(this.cost),
      credited: formatAmount(this.credited),
      refunded: formatAmount(this.refunded),
      due: formatAmount(this.cost - this.credited - this.refundedDue),
    };
    return { calls, billable, refused, failed, p50Ms, p95Ms, p99Ms, ...money };
  }
}
