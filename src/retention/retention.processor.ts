import { InjectQueue, OnWorkerEvent, Processor, WorkerHost } from '@nestjs/bullmq';
import type { BeforeApplicationShutdown, OnApplicationBootstrap } from '@nestjs/common';
import { Queue } from 'bullmq';
import { Settings } from '../config/settings.js';
import { Database } from '../database/database.js';
import { keepScheduled } from '../database/queue-connection.js';
import { describeError } from '../observability/describe-error.js';
import { Log } from '../observability/log.js';
import { Ledger } from '../quota/ledger.js';
import { closeAbandonedCalls } from './abandoned-calls.js';
import { purge } from './purge.js';
import { vacuumWornTables } from './vacuum.js';

export const RETENTION_QUEUE = 'retention';

// The next run is scheduled by whoever takes this one, so a job that is lost in between stops the
// purge until its lock lapses. With BullMQ's defaults that takes a minute or more.
const QUICK_RECOVERY = { lockDuration: 10_000, stalledInterval: 2000, runRetryDelay: 1000 };

/** The recurring job. BullMQ gives each run to one replica. */
@Processor(RETENTION_QUEUE, QUICK_RECOVERY)
export class RetentionProcessor
  extends WorkerHost
  implements OnApplicationBootstrap, BeforeApplicationShutdown
{
  private readonly stopping = new AbortController();
  private stopScheduling?: () => void;

  constructor(
    @InjectQueue(RETENTION_QUEUE) private readonly queue: Queue,
    private readonly settings: Settings,
    private readonly database: Database,
    private readonly ledger: Ledger,
    private readonly log: Log,
  ) {
    super();
    queue.on('error', (error) => this.onError(error));
  }

  async onApplicationBootstrap(): Promise<void> {
    const { purgeEvery } = this.settings.file.retention;
    this.stopScheduling = await keepScheduled(this.queue, 'purge', purgeEvery);
  }

  beforeApplicationShutdown(): void {
    this.stopScheduling?.();
    this.stopping.abort();
  }

  async process(): Promise<void> {
    const { adminPrisma, isEmbedded } = this.database;
    const closed = await closeAbandonedCalls(adminPrisma, this.ledger);
    if (closed > 0) this.log.warn({ calls: closed }, 'closed calls that were left running');

    // The database's clock stamped the rows, and one replica's wrong clock must not delete them.
    const [{ now }] = await adminPrisma.$queryRaw<[{ now: Date }]>`SELECT now()`;
    const { retention } = this.settings.file;
    const counts = await purge(adminPrisma, retention, now, this.stopping.signal);
    if (counts.tasks + counts.calls > 0) this.log.info(counts, 'purged');
    if (isEmbedded) await vacuumWornTables(adminPrisma);
  }

  @OnWorkerEvent('failed')
  onFailed(_job: unknown, error: Error): void {
    this.log.warn(describeError(error), 'the purge failed; it will run again');
  }

  @OnWorkerEvent('error')
  onError(error: Error): void {
    this.log.debug(describeError(error), 'the purge queue cannot reach the database');
  }
}
