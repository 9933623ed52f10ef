// Evaluates slow expressions off the main thread. A thread starts when it is first needed.
// Accounts take turns, one expression at a time, and no account has more than one of the threads.

import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Condition } from '../catalog/rules/condition.js';
import { stringifyJson, type JsonObject } from '../platform/json/json.js';
import { FairSemaphore } from '../platform/memory/semaphore.js';

const THREADS = 2;
const HEAP_MB = 512;

/** The variables of an expression, as JSON. It holds if it does with any of `readings` as `args`. */
export interface Facts {
  caller: object;
  skill: object;
  text?: string;
  readings: JsonObject[];
}

const turns = new FairSemaphore({ perAccount: 1, total: THREADS });
const idle: Worker[] = [];

function startWorker(): Worker {
  const resourceLimits = { maxOldGenerationSizeMb: HEAP_MB };
  return new Worker(new URL('./worker.js', import.meta.url), { resourceLimits });
}

export async function holdsOnThread(
  account: string,
  { source }: Condition,
  facts: () => Facts,
): Promise<boolean> {
  const turn = turns.permit(account);
  await turn.growTo(1);
  try {
    const question = [source, stringifyJson(facts())];
    const worker = idle.pop() ?? startWorker();
    worker.postMessage(question);
    // If this rejects, the thread has ended.
    const [holds] = (await once(worker, 'message')) as [boolean];
    // An idle thread must not keep the process alive.
    worker.unref();
    idle.push(worker);
    return holds;
  } catch (error) {
    // Running out of memory is the expression's failure. Any other error is the gateway's.
    if ((error as NodeJS.ErrnoException).code === 'ERR_WORKER_OUT_OF_MEMORY') return true;
    throw error;
  } finally {
    turn.release();
  }
}
