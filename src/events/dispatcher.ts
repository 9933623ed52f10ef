import {
  Injectable,
  type BeforeApplicationShutdown,
  type OnApplicationBootstrap,
} from '@nestjs/common';
import { Queue, type Job, type Worker } from 'bullmq';
import { setMaxListeners } from 'node:events';
import { MAX_WEBHOOKS } from '../catalog/file/webhook-schema.js';
import { EVENT_TYPES } from '../contract/schemas/index.js';
import { Database } from '../platform/database/database.js';
import { QUICK_RECOVERY, queueOptions, WakefulWorker } from '../platform/jobs.js';
import { Poller } from '../platform/poller.js';
import { Log } from '../platform/telemetry/log.js';
import { OutageLog } from '../platform/telemetry/outage-log.js';
import { WebhookSender } from './webhook-sender.js';
import { DeliveryStore } from './delivery-store.js';
import { Subscriptions } from './subscriptions.js';

const QUEUE = 'webhooks';
// Enough for every subscription at once, so that no receiver waits for another.
const CONCURRENCY = MAX_WEBHOOKS * EVENT_TYPES.length;

// Under load, rounds are spaced out so that they take a small share of the time.
const PAUSE = { leastMs: 500, mostMs: 3000, perRound: 30 };
const RENEW_EVERY_MS = 60_000;

/**
 * Queues a job for each subscription that has something to send. The job has the subscription's id,
 * so BullMQ runs it on one replica at a time. It holds nothing else, so a lost job is only queued
 * again. Without webhooks there is no queue, and the database is asked nothing.
 */
@Injectable()
export class Dispatcher implements OnApplicationBootstrap, BeforeApplicationShutdown {
  private readonly stopping = new AbortController();
  private readonly store: DeliveryStore;
  private readonly outageLog: OutageLog;
  private readonly poller: Poller;
  private jobs?: { queue: Queue; worker: Worker };
  private renewedAt = performance.now();

  constructor(
    private readonly subscriptions: Subscriptions,
    private readonly webhookSender: WebhookSender,
    private readonly database: Database,
    log: Log,
  ) {
    this.store = new DeliveryStore(database.adminPrisma);
    this.outageLog = new OutageLog(log, {
      warning: 'Events cannot be sent just now; none is lost',
    });
    this.poller = new Poller({
      poll: (stopped) => this.dispatch(stopped),
      pauseMs: (lastPollMs) =>
        Math.min(Math.max(lastPollMs * PAUSE.perRound, PAUSE.leastMs), PAUSE.mostMs),
      outageLog: this.outageLog,
    });
    setMaxListeners(CONCURRENCY + 1, this.stopping.signal);
  }

  onApplicationBootstrap(): void {
    this.poller.start();
  }

  async beforeApplicationShutdown(): Promise<void> {
    this.stopping.abort();
    void this.poller.stop();
    await Promise.all([this.jobs?.worker.close(), this.jobs?.queue.close()]);
  }

  private async dispatch(signal: AbortSignal): Promise<void> {
    if (this.subscriptions.current.length === 0) return;
    if (performance.now() - this.renewedAt >= RENEW_EVERY_MS) {
      await this.subscriptions.renew();
      this.renewedAt = performance.now();
    }
    await this.subscriptions.catchUp(undefined, signal);
    const ids = await this.store.withWork(this.subscriptions.current.map(({ id }) => id));
    if (ids.length === 0 || signal.aborted) return;
    const { queue } = (this.jobs ??= this.startJobs());
    const removal = { removeOnComplete: true, removeOnFail: true };
    await queue.addBulk(
      ids.map((jobId) => ({ name: 'send', data: {}, opts: { jobId, ...removal } })),
    );
  }

  private startJobs() {
    const options = queueOptions(this.database);
    const send = ({ id }: Job) =>
      this.webhookSender.sendAll(id!, this.stopping.signal).catch((error) => this.complain(error));
    const queue = new Queue(QUEUE, options);
    const limits = { ...QUICK_RECOVERY, concurrency: CONCURRENCY };
    const worker = new WakefulWorker(QUEUE, send, { ...options, ...limits });
    queue.on('error', (error) => this.complain(error));
    worker.on('error', (error) => this.complain(error));
    return { queue, worker };
  }

  private complain(error: unknown): void {
    if (!this.stopping.signal.aborted) this.outageLog.failed(error);
  }
}
