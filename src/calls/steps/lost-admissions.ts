import { Injectable } from '@nestjs/common';
import type { Attempt, CallKey } from '../../metering/ledger/records.js';
import { RunningCallStore } from '../../metering/ledger/running-call-store.js';
import { Ledger } from '../../metering/ledger/ledger.js';
import { Poller } from '../../platform/poller.js';

const POLL_MS = 500;
// A statement whose answer was lost may still commit this much later.
const LATE_COMMIT_MS = 60_000;
const NEVER_SENT = {
  outcome: 'unavailable',
  reason: 'The call was not sent to the skill. Send it again.',
} as const;

interface Lost {
  id: string;
  account: string;
  /** Set for the answer to a question, whose task goes back to waiting. */
  state?: 'input-required';
  giveUpAt: number;
  isSettling?: boolean;
}

/**
 * If the database's answer to an admission is lost, the call may be in the ledger though it never
 * ran. This finds such calls and settles them as unavailable, so they are free and can be retried.
 */
@Injectable()
export class LostAdmissions {
  private readonly lost = new Map<string, Lost>();
  private readonly poller = new Poller({
    poll: () => this.poll(),
    pauseMs: POLL_MS,
    isNeeded: () => this.lost.size > 0,
  });

  constructor(
    private readonly store: RunningCallStore,
    private readonly ledger: Ledger,
  ) {}

  add({ id, taskId, account, lifetimeMs }: Attempt): void {
    const giveUpAt = performance.now() + lifetimeMs + LATE_COMMIT_MS;
    this.lost.set(id, { id, account, state: taskId ? 'input-required' : undefined, giveUpAt });
    this.poller.start();
  }

  has(id: string): boolean {
    return this.lost.has(id);
  }

  async settle(key: CallKey): Promise<void> {
    const lost = this.lost.get(key.id);
    await this.ledger.settle({ ...key, ...NEVER_SENT, state: lost?.state });
    // The next poll forgets it. Until then, a retry that was matched to it can still find it.
    if (lost) lost.giveUpAt = 0;
  }

  private async poll(): Promise<void> {
    const wanted = [...this.lost.values()].filter(({ isSettling }) => !isSettling);
    // Entries must expire even while the database is down.
    const found = await this.store.findRunning(wanted).catch((): CallKey[] => []);
    for (const key of found) {
      const lost = this.lost.get(key.id)!;
      lost.isSettling = true;
      // This is not awaited, because a lock on one account must not delay the others.
      this.settle(key)
        .catch(() => {})
        .finally(() => (lost.isSettling = false));
    }
    for (const { id, giveUpAt } of wanted) {
      if (giveUpAt < performance.now()) this.lost.delete(id);
    }
  }
}
