import { Injectable } from '@nestjs/common';
import { setTimeout as sleep } from 'node:timers/promises';
import { poolsAndTotal } from '../../catalog/file/names.js';
import type { Snapshot } from '../../catalog/snapshot.js';
import { formatAmount } from '../../contract/amounts.js';
import { formatLimit, formatUse } from '../../contract/limits.js';
import { isoOrNull, periodAround } from '../../contract/periods.js';
import type { Identity } from '../../identity/identity.js';
import { AccountTurns } from '../../platform/account-turns.js';
import { CreditStore } from '../credits/credit-store.js';
import type { Entitlement } from '../policy/entitlements.js';
import { LedgerStore } from '../ledger/ledger-store.js';
import type { LimitUse } from './limit-use.js';
import type { Terms } from '../policy/policy.js';
import { waitAcrossEnds, type Waiter } from './waits.js';

// A refusal is not held up for longer than this to make its Retry-After exact.
const PATIENCE_MS = 1000;

export interface UsageItem {
  pool: string;
  limit: string;
  used: string;
  resetsAt: string | null;
}

function resetOf({ limit: { window }, used, freesInMs }: LimitUse, renewsOn: number) {
  const now = Date.now();
  if (window === 'day' || window === 'month') return periodAround(window, now, renewsOn).end;
  return window === 'concurrent' || used === 0 ? null : now + freesInMs;
}

/** A caller's own view of its limits. */
@Injectable()
export class CallerUsage {
  private readonly turns = new AccountTurns('reads of usage');
  /** Reads in progress, each of the time at which a refused call would pass. */
  private readonly passTimes = new Map<string, Promise<number>>();

  constructor(
    private readonly ledger: LedgerStore,
    private readonly credits: CreditStore,
  ) {}

  /** For a limit per member, the use is that of the caller alone. */
  of(snapshot: Snapshot, { account, subject }: Identity, entitlement: Entitlement) {
    const holder = { account, subject, renewsOn: entitlement.renewsOn };
    const items: UsageItem[] = [];
    return this.turns.run(account, async () => {
      for (const pool of poolsAndTotal(snapshot)) {
        for (const use of await this.ledger.useOf(holder, pool, entitlement.limitsOf(pool) ?? [])) {
          const [limit, used] = [formatLimit(use.limit), formatUse(use.limit, use.used)];
          items.push({ pool, limit, used, resetsAt: isoOrNull(resetOf(use, holder.renewsOn)) });
        }
      }
      const { balance } = await this.credits.balanceOf(account);
      return { limits: items, credits: formatAmount(balance) };
    });
  }

  /** A refused call's wait, allowing for overrides and plans that end. Equal refusals share a read. */
  async waitOf(terms: Terms, waiter: Waiter, waitMs: number): Promise<number> {
    const { account, subject, pool, hold } = waiter;
    const [now, end] = [Date.now(), terms.next(pool)?.at ?? Infinity];
    if (end > now + waitMs) return waitMs;

    const key = JSON.stringify([account, subject, pool, hold, terms.plan, end]);
    let passTime = this.passTimes.get(key);
    if (!passTime) {
      const read = this.readPassTime(terms, waiter, now + waitMs)
        .catch(() => end)
        .finally(() => this.passTimes.delete(key));
      // If the read is slow, the caller is told to come back when the override or plan ends.
      passTime = Promise.race([read, sleep(PATIENCE_MS, end, { ref: false })]);
      this.passTimes.set(key, passTime);
    }
    return (await passTime) - Date.now();
  }

  private readPassTime(terms: Terms, waiter: Waiter, withoutEnds: number): Promise<number> {
    return this.turns.run(waiter.account, async () => {
      const now = Date.now();
      return now + (await waitAcrossEnds(this.ledger, terms, waiter, withoutEnds - now, { now }));
    });
  }
}
