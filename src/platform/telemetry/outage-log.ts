import { describeError, type Log } from './log.js';

const WARN_EVERY_MS = 60_000;

/** Warns once a minute for as long as some repeated work fails. */
export class OutageLog {
  private warnedAt = -Infinity;

  constructor(
    private readonly log: Log,
    /** With `recovery`, the end of an outage is logged, and the next outage warns at once. */
    private readonly messages: { warning: string; recovery?: string },
  ) {}

  failed(error: unknown): void {
    if (performance.now() - this.warnedAt < WARN_EVERY_MS) return;
    this.warnedAt = performance.now();
    this.log.warn(describeError(error), this.messages.warning);
  }

  succeeded(): void {
    const { recovery } = this.messages;
    if (recovery === undefined || this.warnedAt === -Infinity) return;
    this.warnedAt = -Infinity;
    this.log.info({}, recovery);
  }
}
