import { Worker, type Job } from 'bullmq';
import { setTimeout as sleep } from 'node:timers/promises';

const LONGEST_WAIT_SECONDS = 3;
const PAUSE_AFTER_ERROR_MS = 1000;

/** A BullMQ worker that gets over a database outage. */
export class WakefulWorker extends Worker {
  // After an error the stock worker waits for up to an hour, for a notice that it may have missed.
  override get maximumBlockTimeout(): number {
    return LONGEST_WAIT_SECONDS;
  }

  // It also asks again at once, without end, while the server is starting up or read-only.
  protected override async moveToActive(token: string, name?: string): Promise<Job> {
    try {
      return await super.moveToActive(token, name);
    } catch (error) {
      await sleep(PAUSE_AFTER_ERROR_MS);
      throw error;
    }
  }
}
