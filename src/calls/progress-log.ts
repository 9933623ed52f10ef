// The latest progress of one call. It is never stored, and each reader keeps only its place in it.

import { shortened } from '../upstreams/failure.js';
import type { Progress } from '../wire/progress.js';

const MAX_MESSAGE_LENGTH = 1000;
/** This many reports may come in a burst, and as many are kept for a slow reader. */
const BURST = 20;
const INTERVAL_MS = 100;

export interface ProgressEntry extends Progress {
  /** Counts from 1. */
  number: number;
  /** Greater than in the entry before, as MCP requires. */
  progress: number;
}

function increasing(value: number | undefined, last: number | undefined): number {
  if (value === undefined) return (last ?? 0) + 1;
  if (last === undefined || value > last) return value;
  // This step is too small to show in a progress bar.
  return last + Math.max(1, Math.abs(last)) * 1e-9;
}

export class ProgressLog {
  private readonly entries: ProgressEntry[] = [];
  /** When the rate limit will allow a whole burst again. */
  private restedAt = 0;
  private delayed?: Progress;
  private timer?: NodeJS.Timeout;

  constructor(private readonly onEntry: () => void) {}

  get latest(): ProgressEntry | undefined {
    return this.entries.at(-1);
  }

  /** The oldest entry that is kept after the one with this number. */
  after(number: number): ProgressEntry | undefined {
    return this.entries.find((entry) => entry.number > number);
  }

  /** A report over the rate limit is delayed, and is replaced if a newer one comes meanwhile. */
  add(report: Progress): void {
    this.delayed = report;
    if (this.timer) return;
    const waitMs = this.restedAt - performance.now() - (BURST - 1) * INTERVAL_MS;
    if (waitMs > 0) this.timer = setTimeout(() => this.flush(), waitMs);
    else this.flush();
  }

  /** Adds the delayed report, if there is one. */
  flush(): void {
    const { delayed, latest, entries } = this;
    clearTimeout(this.timer);
    this.timer = this.delayed = undefined;
    if (!delayed) return;
    this.restedAt = Math.max(this.restedAt, performance.now()) + INTERVAL_MS;
    entries.push({
      number: (latest?.number ?? 0) + 1,
      progress: increasing(delayed.progress, latest?.progress),
      total: delayed.total,
      // A copy, because a slice would keep the whole text in memory.
      message:
        delayed.message && Buffer.from(shortened(delayed.message, MAX_MESSAGE_LENGTH)).toString(),
    });
    if (entries.length > BURST) entries.shift();
    this.onEntry();
  }
}
