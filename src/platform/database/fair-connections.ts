import { FairSemaphore } from '../memory/semaphore.js';

/** An account runs one statement at a time, so it cannot take the connections that others need. */
export function fairConnections(total: number): FairSemaphore {
  return new FairSemaphore({ perAccount: 1, total });
}
