// Backpressure for a server's output that answers no call, so that a flood of it leaves the event
// loop to other callers. All noisy servers share one rate, so starting more of them gains nothing.

const BYTES_PER_TURN = 512 * 1024;
const TURN_MS = 5;

let lastTurnAt = 0;

export class NoiseThrottle {
  /** While true, the stream should stay paused. */
  isWaiting = false;
  private bytes = 0;

  constructor(private readonly stream: { pause(): void; resume(): void }) {}

  /** Pauses the stream until its next turn, if these bytes use up this one. */
  count(bytes: number): void {
    this.bytes += bytes;
    if (this.bytes < BYTES_PER_TURN) return;
    this.stream.pause();
    if (this.isWaiting) return;
    const now = performance.now();
    lastTurnAt = Math.max(lastTurnAt, now) + (TURN_MS * this.bytes) / BYTES_PER_TURN;
    this.isWaiting = true;
    setTimeout(() => {
      this.bytes = 0;
      this.isWaiting = false;
      this.stream.resume();
    }, lastTurnAt - now);
  }

  /** A server that has answered a call starts a new turn. */
  reset(): void {
    this.bytes = 0;
  }
}
