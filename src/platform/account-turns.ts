import { GatewayError } from './errors.js';
import { FairQueue } from './fair-queue.js';

const MAX_WAITING = 10_000;
const MAX_WAITING_PER_ACCOUNT = 200;

/**
 * Runs one piece of work at a time, with accounts taking turns. So a flood holds one database
 * connection at most, and delays only the account that sends it.
 */
export class AccountTurns {
  private readonly waiting = new FairQueue<() => void>(MAX_WAITING, MAX_WAITING_PER_ACCOUNT);
  private isBusy = false;

  /** `what` names the work in the refusal for a full queue, such as "reads of usage". */
  constructor(private readonly what: string) {}

  async run<Result>(account: string, work: () => Promise<Result>): Promise<Result> {
    if (this.isBusy) await this.waitForTurn(account);
    this.isBusy = true;
    try {
      return await work();
    } finally {
      const next = this.waiting.take();
      this.isBusy = next !== undefined;
      next?.();
    }
  }

  private waitForTurn(account: string): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.waiting.add(account, resolve)) return;
      reject(new GatewayError('rateLimited', `too many ${this.what} wait`, { retryAfter: 1 }));
    });
  }
}
