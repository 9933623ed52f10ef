// Evaluates slow expressions off the main thread. The thread starts when it is first needed.
// Accounts take turns on it, one expression at a time.

import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Condition } from '../catalog/rules/condition.js';
import { stringifyJson, type JsonObject } from '../platform/json/json.js';
import { FairSemaphore } from '../platform/memory/semaphore.js';

const HEAP_MB = 512;

/** The variables of an expression, as JSON. It holds if it does with any of `readings` as `args`. */
export interface Facts {
  caller: object;
  skill: object;
  text?: string;
  readings: JsonObject[];
}

const turns = new FairSemaphore({ perAccount: 1, total: 1 });
let worker: Worker | undefined;

function startWorker(): Worker {
  const started = new Worker(new URL('./worker.js', import.meta.url), {
    resourceLimits: { maxOldGenerationSizeMb: HEAP_MB },
  });
  return started.on('error', () => (worker = undefined));
}

export async function holdsOnThread(
  account: string,
  { source }: Condition,
  facts: () => Facts,
): Promise<boolean> {
  const turn = turns.permit(account);
  await turn.growTo(1);
  const thread = (worker ??= startWorker());
  try {
    thread.postMessage([source, stringifyJson(facts())]);
    const [holds] = (await once(thread, 'message')) as [boolean];
    return holds;
  } catch (error) {
    // Running out of memory is the expression's failure. Any other error is the gateway's.
    if ((error as NodeJS.ErrnoException).code === 'ERR_WORKER_OUT_OF_MEMORY') return true;
    throw error;
  } finally {
    // An idle thread must not keep the process alive.
    thread.unref();
    turn.release();
  }
}
