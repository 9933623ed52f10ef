const QUIET_MS = 1500;
const REDRAW_MS = 250;
const LOG_EVERY_MS = 5000;
const CLEAR_LINE = '\r\u001b[K';

/** Reports long work on stderr: one line redrawn on a terminal, a line now and then in a log. */
export class Progress {
  wasShown = false;
  private readonly startedAt = Date.now();
  private timer: NodeJS.Timeout;

  constructor(private readonly describe: () => string) {
    this.timer = setTimeout(() => this.show(), QUIET_MS).unref();
  }

  stop(): void {
    clearTimeout(this.timer);
    if (this.wasShown && process.stderr.isTTY) process.stderr.write(CLEAR_LINE);
  }

  private show(): void {
    const { isTTY } = process.stderr;
    const line = `${this.describe()} (${Math.round((Date.now() - this.startedAt) / 1000)}s)`;
    process.stderr.write(isTTY ? CLEAR_LINE + line : `${line}\n`);
    this.wasShown = true;
    this.timer = setTimeout(() => this.show(), isTTY ? REDRAW_MS : LOG_EVERY_MS).unref();
  }
}
