import { Injectable, type BeforeApplicationShutdown } from '@nestjs/common';
import { setTimeout as sleep } from 'node:timers/promises';
import { PERIOD_MS } from '../contract/periods.js';
import { Database } from '../platform/database/database.js';
import { time } from '../platform/database/sql.js';
import { toStored } from '../platform/database/stored-text.js';
import { Poller } from '../platform/poller.js';

const WRITE_EVERY_MS = 1000;
const LAST_WRITE_MS = 500;

/** Counts the calls that each rule masked, and adds them to `mask_counts` in the background. */
@Injectable()
export class MaskCounts implements BeforeApplicationShutdown {
  private readonly unwritten = new Map<string, { count: number; lastAt: number }>();
  private readonly poller = new Poller({
    poll: () => this.write(),
    pauseMs: WRITE_EVERY_MS,
    isNeeded: () => this.unwritten.size > 0,
  });

  constructor(private readonly database: Database) {}

  add(rule: string): void {
    const count = (this.unwritten.get(rule)?.count ?? 0) + 1;
    this.unwritten.set(rule, { count, lastAt: Date.now() });
    this.poller.start();
  }

  async beforeApplicationShutdown(): Promise<void> {
    const written = this.poller.stop().then(() => this.write());
    await Promise.race([written.catch(() => {}), sleep(LAST_WRITE_MS, null, { ref: false })]);
  }

  /** If a write fails, its count is kept for the next. */
  private async write(): Promise<void> {
    for (const [rule, { count, lastAt }] of [...this.unwritten]) {
      const hour = lastAt - (lastAt % PERIOD_MS.hour);
      await this.database.adminPrisma.$executeRaw`
        INSERT INTO mask_counts AS kept VALUES (${time(hour)}, ${toStored(rule)}, ${count}, ${time(lastAt)})
        ON CONFLICT (hour, rule) DO UPDATE
        SET count = kept.count + excluded.count, last_at = greatest(kept.last_at, excluded.last_at)`;
      const left = this.unwritten.get(rule)!;
      left.count -= count;
      if (left.count === 0) this.unwritten.delete(rule);
    }
  }
}
