// Whether an upstream can take a call: it needs a free slot, and a closed circuit.

import type { LRUCache } from 'lru-cache';

/** The reserve never reduces the unreserved slots below this number. */
const UNRESERVED_SLOTS = 32;
export const FAILURES_TO_OPEN = 5;
const RETRY_AFTER_MS = 2000;

/**
 * A semaphore that accounts share. Its last quarter is a reserve: an account gets a slot from it
 * only while the free slots are more than twice the number that the account holds.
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

/** The key to evict: the least recently used entry of the account that has the most entries. */
export function fairestToEvict<Entry extends object>(
  cache: LRUCache<string, Entry>,
  accountOf: (entry: Entry) => string,
): string {
  const counts = new Map<string, number>();
  let victim = { key: '', count: 0 };
  // From the most recently used to the least.
  for (const [key, entry] of cache.entries()) {
    const account = accountOf(entry);
    const count = (counts.get(account) ?? 0) + 1;
    counts.set(account, count);
    if (count >= victim.count) victim = { key, count };
  }
  return victim.key;
}

/** A circuit breaker. It opens when a service takes no connections, and allows periodic trials. */
export class Circuit {
  private failures = 0;
  private successes = 0;
  private nextTrialAt = 0;

  constructor(private readonly onChange: (isOpen: boolean) => void) {}

  get isOpen(): boolean {
    return this.failures >= FAILURES_TO_OPEN;
  }

  /** Whether a call may go ahead. While the circuit is open, that call is the trial. */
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
   * Returns the callback for a failure to connect. The failure is ignored if the service took
   * another request meanwhile, so that one account's burst cannot open the circuit for everyone.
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
