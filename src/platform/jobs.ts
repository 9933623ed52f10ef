import {
  createPostgresBackend,
  setDefaultBackendFactory,
  Worker,
  type ConnectionOptions,
  type Job,
  type Queue,
} from 'bullmq';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Database } from './database/database.js';
import { Poller } from './poller.js';
import { describeError, type Log } from './telemetry/log.js';

/**
 * The options that put a BullMQ Queue or Worker on this database, whose BullMQ schema openDatabase
 * has migrated. With Nest: `BullModule.forRoot(queueOptions(database))`. Give each Queue and Worker
 * an `error` listener, and close them before the database.
 */
export function queueOptions(database: Database): { connection: ConnectionOptions } {
  // @nestjs/bullmq cannot pass a backend to the queues that it creates.
  setDefaultBackendFactory(createPostgresBackend);
  // Without our pool, BullMQ would open its own client, whose close hangs if the server does.
  return { connection: database.queuePool };
}

// If a replica dies during a job, that job and its next runs wait until the job's lock expires.
// With BullMQ's defaults that takes a minute or more.
export const QUICK_RECOVERY = { lockDuration: 10_000, stalledInterval: 2000, runRetryDelay: 1000 };

const LONGEST_CHECK_PAUSE_MS = 10_000;
const FOLLOW_PERIOD_MS = 1000;
// Replicas' clocks may differ by this much.
const CLOCK_MARGIN_MS = 10_000;

/**
 * Declares the queue's one recurring job, and resolves to a function that stops checking on it.
 * The job is declared again when:
 * - the queue is empty, as BullMQ can lose the next run if the job is declared while it runs;
 * - the next run is more than a period away, which means that the clock has stepped back;
 * - the period has changed, or the last declaration failed, as concurrent ones can deadlock.
 */
export async function keepScheduled(queue: Queue, name: string, period: () => number, log: Log) {
  const opts = { removeOnComplete: true, removeOnFail: true };
  let declaredMs: number | undefined;
  async function declare() {
    const every = period();
    await queue.upsertJobScheduler(name, { every }, { name, opts });
    declaredMs = every;
  }
  async function revive() {
    const { next = 0, every = 0 } = (await queue.getJobScheduler(name)) ?? {};
    const aheadMs = next - Date.now() - every;
    if (aheadMs > CLOCK_MARGIN_MS) {
      const fields = { job: name, seconds: Math.round(aheadMs / 1000) };
      log.warn(
        fields,
        "This machine's clock has stepped back, or lags; the schedule starts afresh",
      );
      await queue.removeJobScheduler(name);
      await declare();
    }
    if ((await queue.getJobCountByTypes('delayed', 'waiting', 'active')) === 0) await declare();
  }

  await declare().catch((error) => {
    log.warn({ job: name, ...describeError(error) }, 'the job will be declared again');
  });
  const followPeriod = async () => (period() === declaredMs ? undefined : declare());
  const pollers = [
    new Poller({ poll: revive, pauseMs: Math.min(period(), LONGEST_CHECK_PAUSE_MS) }),
    new Poller({ poll: followPeriod, pauseMs: FOLLOW_PERIOD_MS }),
  ];
  for (const poller of pollers) poller.start();
  return () => pollers.forEach((poller) => void poller.stop());
}

const LONGEST_WAIT_SECONDS = 3;
const PAUSE_AFTER_ERROR_MS = 1000;

/** A BullMQ worker that recovers from a database outage. */
export class WakefulWorker extends Worker {
  // After an error the stock worker waits for up to an hour, for a notice that it may have missed.
  override get maximumBlockTimeout(): number {
    return LONGEST_WAIT_SECONDS;
  }

  // The stock worker also retries in a busy loop while the server is starting up or read-only.
  protected override async moveToActive(token: string, name?: string): Promise<Job> {
    try {
      return await super.moveToActive(token, name);
    } catch (error) {
      await sleep(PAUSE_AFTER_ERROR_MS);
      throw error;
    }
  }
}
