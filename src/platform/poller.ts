import type { OutageLog } from './telemetry/outage-log.js';

export interface PollerOptions {
  /** The signal aborts when the poller is stopped. */
  poll: (stopped: AbortSignal) => Promise<void>;
  /** The pause before each poll. A function is given the time that the last poll took. */
  pauseMs: number | ((lastPollMs: number) => number);
  /** When this returns false, the poller goes idle until `start` is called again. */
  isNeeded?: () => boolean;
  /** Is told how each poll went. Without it, a poll that fails is repeated silently. */
  outageLog?: OutageLog;
}

/** Polls repeatedly, with a pause in between. Polls never overlap, and go on after a failure. */
export class Poller {
  private readonly stopping = new AbortController();
  /** Set from the start of a pause to the end of the poll that follows it. */
  private timer?: NodeJS.Timeout;
  private lastPoll = Promise.resolve();

  constructor(private readonly options: PollerOptions) {}

  /** The first poll comes after one pause. Does nothing if the poller is running or was stopped. */
  start(): void {
    if (!this.timer) this.schedule(0);
  }

  /** Stops for good. Resolves when the poll in flight, if there is one, has ended. */
  stop(): Promise<void> {
    this.stopping.abort();
    clearTimeout(this.timer);
    return this.lastPoll;
  }

  private get isWanted(): boolean {
    return !this.stopping.signal.aborted && (this.options.isNeeded?.() ?? true);
  }

  private schedule(lastPollMs: number): void {
    this.timer = undefined;
    if (!this.isWanted) return;
    const { pauseMs } = this.options;
    const waitMs = typeof pauseMs === 'number' ? pauseMs : pauseMs(lastPollMs);
    this.timer = setTimeout(() => void (this.lastPoll = this.pollOnce()), waitMs);
  }

  private async pollOnce(): Promise<void> {
    const { poll, outageLog } = this.options;
    const { signal } = this.stopping;
    const startedAt = performance.now();
    if (this.isWanted) {
      try {
        await poll(signal);
        outageLog?.succeeded();
      } catch (error) {
        // A shutdown closes the database under the last poll, which is no outage.
        if (!signal.aborted) outageLog?.failed(error);
      }
    }
    this.schedule(performance.now() - startedAt);
  }
}
