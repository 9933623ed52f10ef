// Evaluates slow expressions on two other threads, on each of which accounts take turns.
// Every expression first gets a short turn on one thread, and starts again on the other if it needs
// more. So endless expressions, however many, hold up only those that are very slow themselves.

import { LRUCache } from 'lru-cache';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Condition } from '../catalog/rules/condition.js';
import { stringifyJson, type JsonObject } from '../platform/json/json.js';
import { FairSemaphore } from '../platform/memory/semaphore.js';

const LIMIT_MS = 1000;
// An account's first turn is shortened by the time that its first turns have taken lately.
const FIRST_TURN_MS = { longest: 250, shortest: 10 };
const LATELY_MS = 10_000;
const HEAP_MB = 512;

/** An expression's variables. The expression holds if it is true with any of `readings` as `args`. */
export interface Facts {
  caller: object;
  skill: object;
  text?: string;
  readings: JsonObject[];
}

export type ThreadRequest = [source: string, facts: string, limitMs: number];

/** `holds` is undefined if the time ran out. Time spent waiting for the thread does not count. */
export interface ThreadReply {
  holds?: boolean;
  spentMs: number;
}

class Thread {
  private readonly turns = new FairSemaphore({ perAccount: 1, total: 1 });
  /** It starts when it is first needed. */
  private worker?: Worker;

  async inTurn<Result>(account: string, work: () => Promise<Result>): Promise<Result> {
    const turn = this.turns.permit(account);
    await turn.growTo(1);
    return work().finally(() => turn.release());
  }

  async ask(question: ThreadRequest): Promise<ThreadReply> {
    const worker = (this.worker ??= new Worker(new URL('./worker.js', import.meta.url), {
      resourceLimits: { maxOldGenerationSizeMb: HEAP_MB },
    }));
    worker.postMessage(question);
    try {
      const [answer] = (await once(worker, 'message')) as [ThreadReply];
      // An idle thread must not keep the process alive.
      worker.unref();
      return answer;
    } catch (error) {
      this.worker = undefined;
      // Running out of memory is the expression's failure. Any other error is the gateway's.
      if ((error as NodeJS.ErrnoException).code !== 'ERR_WORKER_OUT_OF_MEMORY') throw error;
      return { holds: true, spentMs: LIMIT_MS };
    }
  }
}

const [shortTurns, longTurns] = [new Thread(), new Thread()];
const spentLately = new LRUCache<string, number>({
  max: 10_000,
  ttl: LATELY_MS,
  noUpdateTTL: true,
});

export async function holdsOnThread(
  account: string,
  { source }: Condition,
  facts: () => Facts,
): Promise<boolean> {
  const quickly = await shortTurns.inTurn(account, async () => {
    const spent = spentLately.get(account) ?? 0;
    const limitMs = Math.max(FIRST_TURN_MS.shortest, FIRST_TURN_MS.longest - spent);
    const { holds, spentMs } = await shortTurns.ask([source, stringifyJson(facts()), limitMs]);
    spentLately.set(account, spent + spentMs);
    return holds;
  });
  if (quickly !== undefined) return quickly;
  const ask = () => longTurns.ask([source, stringifyJson(facts()), LIMIT_MS]);
  return (await longTurns.inTurn(account, ask)).holds ?? true;
}
