// Whether an upstream can take a call: it needs a free slot, and a closed circuit.

/** One account may take this many slots, even if there are no more. */
const UNRESERVED_SLOTS = 32;
export const FAILURES_TO_OPEN = 5;
const RETRY_AFTER_MS = 2000;

/**
 * A fixed number of slots that accounts share. The last quarter is a reserve: an account gets a
 * slot of it only while more than twice as many are free as it holds.
 */
export class Slots {
  taken = 0;
  private readonly held = new Map<string, number>();
  private readonly reserve: number;

  constructor(readonly size: number) {
    this.reserve = Math.max(0, Math.min(Math.floor(size / 4), size - UNRESERVED_SLOTS));
  }

  hasRoomFor(account: string): boolean {
    const free = this.size - this.taken;
    return free > this.reserve || free > 2 * (this.held.get(account) ?? 0);
  }

  take(account: string): void {
    this.taken++;
    this.held.set(account, (this.held.get(account) ?? 0) + 1);
  }

  free(account: string): void {
    this.taken--;
    const left = (this.held.get(account) ?? 0) - 1;
    if (left > 0) this.held.set(account, left);
    else this.held.delete(account);
  }
}

/** Stops calls to a service that takes no connections, and lets one through now and then. */
export class Circuit {
  private failures = 0;
  private successes = 0;
  private nextTrialAt = 0;

  constructor(private readonly onChange: (isOpen: boolean) => void) {}

  get isOpen(): boolean {
    return this.failures >= FAILURES_TO_OPEN;
  }

  /** While the circuit is open, a true answer uses up the trial. */
  admit(): boolean {
    if (!this.isOpen) return true;
    if (performance.now() < this.nextTrialAt) return false;
    this.nextTrialAt = performance.now() + RETRY_AFTER_MS;
    return true;
  }

  connected(): void {
    if (this.isOpen) this.onChange(false);
    this.failures = 0;
    this.successes++;
  }

  /**
   * Gives the function to call if this attempt fails. It does not count if the service took another
   * request meanwhile, or one account's burst could overflow a backlog and shut everyone out.
   */
  connecting(): () => void {
    const { successes } = this;
    return () => {
      if (this.successes !== successes || ++this.failures !== FAILURES_TO_OPEN) return;
      this.nextTrialAt = performance.now() + RETRY_AFTER_MS;
      this.onChange(true);
    };
  }
}
