import { LRUCache } from 'lru-cache';
import { hash } from 'node:crypto';
import type { TokenSource } from '../identity.js';
import { IssuerError } from './issuer-client.js';
import { AuthRefusal } from '../refusal.js';

const MAX_RUNNING = 32;
const MAX_WAITING = 4096;
const FAILURES_PER_SECOND = 20;
const FAILURES_AT_ONCE = 100;

/** A token's cache key. It is shorter than the token, and useless to a reader of a heap dump. */
export function digest(text: string): string {
  return hash('sha256', text, 'binary');
}

/**
 * A semaphore on lookups, with a token bucket for failures: each failed lookup takes from the
 * allowance, and no lookup starts while it is empty.
 */
class Ration {
  private running = 0;
  private readonly waiting: (() => void)[] = [];
  private allowance = FAILURES_AT_ONCE;
  private refilledAt = performance.now();

  async run<T>(lookup: () => Promise<T>): Promise<T> {
    await this.takeTurn();
    try {
      this.checkAllowance();
      return await lookup().catch((error: unknown) => {
        this.allowance--;
        throw error;
      });
    } finally {
      this.passTurn();
    }
  }

  private checkAllowance(): void {
    const now = performance.now();
    const earned = ((now - this.refilledAt) / 1000) * FAILURES_PER_SECOND;
    this.allowance = Math.min(FAILURES_AT_ONCE, this.allowance + earned);
    this.refilledAt = now;
    if (this.allowance < 1) throw new IssuerError('not asked: too many lookups have just failed');
  }

  private async takeTurn(): Promise<void> {
    if (this.running < MAX_RUNNING) {
      this.running++;
      return;
    }
    if (this.waiting.length >= MAX_WAITING) {
      throw new IssuerError('not asked: too many lookups are waiting');
    }
    await new Promise<void>((resolve) => this.waiting.push(resolve));
  }

  private passTurn(): void {
    const next = this.waiting.shift();
    if (next) next();
    else this.running--;
  }
}

/**
 * Only the issuer can tell a made-up opaque token from a new one, so lookups have to be rationed.
 * Renewals, new tokens, and tokens from senders that were just refused each have their own ration,
 * so that whoever sends made-up tokens uses up only the last.
 */
export class LookupRations {
  private readonly refusedTokens = new LRUCache<string, AuthRefusal>({ max: 5000, ttl: 5000 });
  private readonly refusedSenders = new LRUCache<string, true>({ max: 5000, ttl: 60_000 });
  private readonly renewals = new Ration();
  private readonly newcomers = new Ration();
  private readonly suspects = new Ration();

  async run<T>(token: string, source: TokenSource, lookup: () => Promise<T>): Promise<T> {
    const key = digest(token);
    const refusal = this.refusedTokens.get(key);
    if (refusal) throw refusal;

    const sender = digest(source.sender);
    const firstTime = this.refusedSenders.has(sender) ? this.suspects : this.newcomers;
    try {
      return await (source.wasAccepted ? this.renewals : firstTime).run(lookup);
    } catch (error) {
      if (error instanceof AuthRefusal) {
        this.refusedTokens.set(key, error);
        this.refusedSenders.set(sender, true);
      }
      throw error;
    }
  }
}
