import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { Database } from '../platform/database/database.js';
import { sql } from '../platform/database/sql.js';
import { sweep } from '../platform/database/sweep.js';
import { Poller } from '../platform/poller.js';
import { BLANK, HAS_ENDED, RESULT_KEPT_MS } from '../tasks/no-content.js';

const POLL_MS = 15_000;
// Results are blanked slightly early, so that none outlasts RESULT_KEPT_MS between two polls.
const BLANK_AFTER_MS = RESULT_KEPT_MS - 2 * POLL_MS;

/**
 * Under the retention `none`, blanks results that nobody has read and approvals that have expired.
 * This has its own timer, because the purge may be configured to run too seldom.
 */
@Injectable()
export class UnreadResults implements OnModuleInit, OnApplicationShutdown {
  private readonly poller = new Poller({ poll: () => this.blank(), pauseMs: POLL_MS });

  constructor(private readonly database: Database) {}

  onModuleInit(): void {
    this.poller.start();
  }

  onApplicationShutdown(): void {
    void this.poller.stop();
  }

  async blank(): Promise<void> {
    await sweep(this.database.adminPrisma, {
      table: 'tasks',
      order: { id: 'uuid' },
      range: sql`is_awaited`,
      condition: sql`${HAS_ENDED}
        AND updated_at <= now() - ${BLANK_AFTER_MS}::integer * INTERVAL '1 ms'`,
      set: BLANK,
      payload: 'body',
    });
    await sweep(this.database.adminPrisma, {
      table: 'approvals',
      order: { ends_at: 'timestamptz' },
      range: sql`is_awaited AND body IS NOT NULL AND ends_at <= now()`,
      set: sql`body = NULL`,
      payload: 'body',
    });
  }
}
