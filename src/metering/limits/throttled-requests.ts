import { Injectable, type BeforeApplicationShutdown } from '@nestjs/common';
import { Database } from '../../platform/database/database.js';
import { describeError, Log } from '../../platform/telemetry/log.js';
import { AccountStore } from '../policy/policy-tables.js';
import { Pseudonyms } from '../../identity/pseudonyms/pseudonyms.js';

const WRITE_EVERY_MS = 1000;

/**
 * Counts refusals by `limits.unmeteredPerSecond`, which are not in the ledger, for operators to see
 * on the account. A flood of them costs one statement a second.
 */
@Injectable()
export class ThrottledRequests implements BeforeApplicationShutdown {
  private counts = new Map<string, number>();
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly database: Database,
    private readonly log: Log,
    private readonly pseudonyms: Pseudonyms,
  ) {}

  count(account: string): void {
    this.counts.set(account, (this.counts.get(account) ?? 0) + 1);
    this.timer ??= this.writeLater();
  }

  beforeApplicationShutdown(): Promise<void> {
    clearTimeout(this.timer);
    return this.write();
  }

  private writeLater(): NodeJS.Timeout {
    const writeAndGoOn = async () => {
      await this.write();
      this.timer = this.counts.size > 0 ? this.writeLater() : undefined;
    };
    return setTimeout(() => void writeAndGoOn(), WRITE_EVERY_MS).unref();
  }

  private async write(): Promise<void> {
    // An account may have been forgotten since it was counted, and its id must not come back.
    const isKept = (account: string) => this.pseudonyms.current({ account }).account === account;
    const counts = new Map([...this.counts].filter(([account]) => isKept(account)));
    this.counts = new Map();
    if (counts.size === 0) return;
    try {
      await new AccountStore(this.database.adminPrisma).addThrottled(counts);
    } catch (error) {
      this.log.warn(describeError(error), "A count of the ceiling's refusals was lost");
    }
  }
}
