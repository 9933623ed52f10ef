import { Injectable } from '@nestjs/common';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Attempt, CallKey } from '../../metering/ledger/records.js';
import { LedgerStore } from '../../metering/ledger/ledger-store.js';
import { Ledger } from '../../metering/ledger/ledger.js';

const LOOK_EVERY_MS = 500;
// How late the lost statement may still commit.
const LATE_COMMIT_MS = 60_000;
const NEVER_SENT = {
  outcome: 'unavailable',
  reason: 'The call was not sent to the skill. Send it again.',
} as const;

interface Lost {
  id: string;
  account: string;
  /** A later turn leaves its task waiting. */
  state?: 'input-required';
  giveUpAt: number;
  isSettling?: boolean;
}

/**
 * An admission whose answer was lost may have committed, or may yet. Nothing was forwarded, so
 * each is looked for until it can be settled as unavailable, which refunds it and frees its retry.
 */
@Injectable()
export class LostAdmissions {
  private readonly lost = new Map<string, Lost>();
  private isLooking = false;

  constructor(
    private readonly store: LedgerStore,
    private readonly ledger: Ledger,
  ) {}

  add({ id, taskId, account, lifetimeMs }: Attempt): void {
    const giveUpAt = performance.now() + lifetimeMs + LATE_COMMIT_MS;
    this.lost.set(id, { id, account, state: taskId ? 'input-required' : undefined, giveUpAt });
    if (!this.isLooking) void this.lookUntilDone();
  }

  has(id: string): boolean {
    return this.lost.has(id);
  }

  async settle(key: CallKey): Promise<void> {
    const lost = this.lost.get(key.id);
    await this.ledger.settle({ ...key, ...NEVER_SENT, state: lost?.state });
    // It is forgotten in the next round, by when no retry still points at it.
    if (lost) lost.giveUpAt = 0;
  }

  private async lookUntilDone(): Promise<void> {
    this.isLooking = true;
    while (this.lost.size > 0) {
      await sleep(LOOK_EVERY_MS, undefined, { ref: false });
      const wanted = [...this.lost.values()].filter(({ isSettling }) => !isSettling);
      // The database is probably still down, and the next round tries again.
      const found = await this.store.findRunning(wanted).catch((): CallKey[] => []);
      for (const key of found) this.settleFound(key);
      for (const { id, giveUpAt } of wanted) {
        if (giveUpAt < performance.now()) this.lost.delete(id);
      }
    }
    this.isLooking = false;
  }

  /** Waits for nothing, as the account may be locked. */
  private settleFound(key: CallKey): void {
    const lost = this.lost.get(key.id)!;
    lost.isSettling = true;
    this.settle(key)
      .catch(() => {})
      .finally(() => (lost.isSettling = false));
  }
}
