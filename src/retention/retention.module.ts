import { BullModule, InjectQueue, OnWorkerEvent, Processor, WorkerHost } from '@nestjs/bullmq';
import {
  Module,
  type BeforeApplicationShutdown,
  type OnApplicationBootstrap,
} from '@nestjs/common';
import { Queue } from 'bullmq';
import { EventsModule } from '../events/events.module.js';
import { Subscriptions } from '../events/subscriptions.js';
import { Catalog, CatalogModule } from '../catalog/catalog.js';
import { MeteringModule } from '../metering/metering.module.js';
import { Database } from '../platform/database/database.js';
import { keepScheduled, QUICK_RECOVERY, queueOptions, WakefulWorker } from '../platform/jobs.js';
import { PlatformModule } from '../platform/platform.module.js';
import { describeError, Log } from '../platform/telemetry/log.js';
import { TrustedClock, TrustedClockModule } from '../platform/trusted-clock.js';
import { CallWatcher } from '../calls/call-watcher.js';
import { CallsModule } from '../calls/calls.module.js';
import { SealsModule } from '../seals/seals.module.js';
import { Purge } from './purge.js';
import { UnreadResults } from './unread-results.js';

export const RETENTION_QUEUE = 'retention';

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
    private readonly catalog: Catalog,
    private readonly clock: TrustedClock,
    private readonly watcher: CallWatcher,
    private readonly purge: Purge,
    private readonly subscriptions: Subscriptions,
    private readonly log: Log,
  ) {
    super();
    queue.on('error', (error) => this.onError(error));
  }

  async onApplicationBootstrap(): Promise<void> {
    const everyMs = (): number => this.catalog.current.retention.purgeEvery;
    this.stopScheduling = await keepScheduled(this.queue, 'purge', everyMs, this.log);
  }

  beforeApplicationShutdown(): void {
    this.stopScheduling?.();
    this.stopping.abort();
  }

  async process(): Promise<void> {
    const now = await this.clock.now();
    // Just after a step forward, every running call looks overdue.
    const closed = this.clock.hasJumped ? 0 : await this.watcher.closeAllOverdue();
    if (closed > 0) this.log.warn({ calls: closed }, 'closed calls that were left running');

    const { retention, skills } = this.catalog.current;
    const { signal } = this.stopping;
    const calls = await this.subscriptions.purge(retention.calls, now, signal);
    const counts = await this.purge.run({ ...retention, calls, skills }, now, signal);
    if (counts.tasks + counts.calls > 0) this.log.info(counts, 'purged');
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

BullModule.workerClass = WakefulWorker;

@Module({
  imports: [
    PlatformModule,
    CatalogModule,
    MeteringModule,
    CallsModule,
    EventsModule,
    SealsModule,
    TrustedClockModule,
    BullModule.forRootAsync({
      imports: [PlatformModule],
      inject: [Database],
      useFactory: queueOptions,
    }),
    BullModule.registerQueue({ name: RETENTION_QUEUE }),
  ],
  providers: [Purge, RetentionProcessor, UnreadResults],
})
export class RetentionModule {}
