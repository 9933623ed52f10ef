import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import type { Attempt } from '../metering/ledger/records.js';
import { temporarilyUnavailable } from '../platform/errors.js';
import { SMALL_BYTES } from '../platform/memory/request-memory.js';

const FREE_BYTES = 1024 * SMALL_BYTES;
const TRIAL_EVERY_MS = 1000;

const keyOf = ({ skill, account }: Attempt): string => `${skill}\n${account}`;

/**
 * A circuit breaker for each account and skill. A call that never reaches its skill uses no quota
 * but stores a task, so retries could fill the disk. An open breaker admits one call a second.
 */
@Injectable()
export class UnreachedCalls {
  private readonly runs = new LRUCache<string, { bytes: number; triedAt: number }>({
    max: 10_000,
    ttl: 60_000,
  });

  /** Throws if the breaker is open and it is too soon for another trial. */
  check(attempt: Attempt): void {
    const run = this.runs.size > 0 && this.runs.get(keyOf(attempt));
    if (!run || run.bytes < FREE_BYTES) return;
    if (performance.now() - run.triedAt < TRIAL_EVERY_MS) {
      throw temporarilyUnavailable('the skill is unavailable');
    }
    run.triedAt = performance.now();
  }

  add(attempt: Attempt, weight: number): void {
    const earlier = this.runs.get(keyOf(attempt))?.bytes ?? 0;
    const bytes = earlier + Math.max(weight, SMALL_BYTES);
    this.runs.set(keyOf(attempt), { bytes, triedAt: performance.now() });
  }

  reached(attempt: Attempt): void {
    if (this.runs.size > 0) this.runs.delete(keyOf(attempt));
  }
}
