import { Injectable } from '@nestjs/common';
import { setTimeout as sleep } from 'node:timers/promises';
import type { FinalOutcome } from '../../contract/outcomes.js';
import type { Settlement, StoredContent } from '../../metering/ledger/records.js';
import { LostAnswerError } from '../../metering/ledger/batch-queue.js';
import { Ledger } from '../../metering/ledger/ledger.js';
import { isDatabaseDown } from '../../platform/database/errors.js';
import { temporarilyUnavailable } from '../../platform/errors.js';
import { awaitedTurns, NO_CONTENT } from '../../tasks/no-content.js';
import { TaskStore } from '../../tasks/task-store.js';
import { costWith, serializeAnswered, stateOf, type Task } from '../../tasks/task.js';
import { CallWatcher } from '../call-watcher.js';
import type { Call } from '../call.js';
import { ANSWER_HELD_MS } from '../deadlines.js';
import { Follower, runningCallOf } from '../follower.js';
import type { LiveTask } from '../live-task.js';

const SAVE_AGAIN_MS = 250;
const FREE = { cost: 0, estimated: false };

interface Saved {
  task: Task;
  outcome: FinalOutcome;
  /** What the ledger charged, in millionths. */
  cost?: number;
}

export type Ending = Pick<
  Settlement,
  'outcome' | 'billable' | 'isUnreached' | 'charge' | 'quantities'
>;

export function isOutage(error: unknown): boolean {
  return error instanceof LostAnswerError || isDatabaseDown(error);
}

/** Repeats `work`, which must be safe to repeat, while the database is down. */
async function throughOutage<T>(giveUpAt: number, work: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!isOutage(error) || performance.now() >= giveUpAt) throw error;
      await sleep(SAVE_AGAIN_MS);
    }
  }
}

/** Stores a call's task and its charge, and holds the answer while the database is down. */
@Injectable()
export class Settler {
  constructor(
    private readonly ledger: Ledger,
    private readonly watcher: CallWatcher,
    private readonly follower: Follower,
    private readonly tasks: TaskStore,
  ) {}

  /** `weight` is that of the task's turns, and `deadline` is on the clock of performance.now(). */
  settle(
    call: Call,
    live: LiveTask,
    task: Task,
    ending: Ending,
    { weight, deadline }: { weight: number; deadline: number },
  ): Saved | Promise<Saved> {
    const { memory } = call.caller;
    return memory.workOn(weight, () => {
      const giveUpAt = Math.max(deadline, performance.now() + ANSWER_HELD_MS);
      const turns = call.keepsContent ? task.turns : awaitedTurns(task);
      const body = serializeAnswered(turns, weight, memory.encodings);
      return throughOutage(giveUpAt, () => this.commit(call, live, task, body, ending));
    });
  }

  /** With the retention `none`: whether someone can get this task only through the database. */
  private async isAwaited({ caller, attempt }: Call, live: LiveTask, task: Task) {
    if (task.state === 'input-required') return true;
    if (task.state === 'canceled') return false;
    // The call was held open through a question, so its caller may be waiting on any replica.
    if (task.isAwaited) return true;
    const { id, tag, retryKey, isLaterRound } = attempt;
    // Only MCP requests have a tag. A2A callers poll for the result of background work.
    if (tag === undefined) return live.isLongWork;
    // The request that waits for a later round with no retry key may be open on any replica.
    if (retryKey === null) return isLaterRound === true;
    return this.tasks.isOwedToRetry(caller, id, tag);
  }

  /** Stores the task and ends the call, in one commit. The first final state wins. */
  private async commit(
    call: Call,
    live: LiveTask,
    task: Task,
    body: StoredContent['body'],
    ending: Ending,
  ): Promise<Saved> {
    const { outcome, billable, isUnreached, charge, quantities } = ending;
    const key = runningCallOf(call.caller, live.working);
    const { id, at, account } = key;
    if (!call.keepsContent) task.isAwaited = await this.isAwaited(call, live, task);
    const { contextId, state, reason, isAwaited } = task;
    const isWritten = call.keepsContent || isAwaited;
    const settled = await this.ledger.settle({
      id,
      at,
      account,
      outcome,
      state,
      reason: isWritten ? reason : undefined,
      billable,
      isUnreached,
      // Saying that a call is free spares the ledger from looking for its account's credits.
      charge: charge ?? (call.attempt.hold ? undefined : FREE),
      quantities,
      content: isWritten ? { contextId, body, isAwaited } : NO_CONTENT,
    });
    if (settled) {
      task.updatedAt = settled.endedAt;
      task.cost = costWith(task, settled.cost);
      return { task, outcome, cost: settled.cost };
    }

    // The call had been settled already, either by a replica that took this one for dead, or by an
    // earlier try whose answer was lost.
    const end = (await this.watcher.ended([key])).get(key.id);
    if (!end) throw temporarilyUnavailable('the call is no longer in the ledger');
    // A replica that took this one for dead cancels without charging, so the caller gets no output.
    const unanswered = end.outcome === 'canceled' ? live.working : live.current();
    await this.follower.storeLate(call.caller, unanswered, call.keepsContent);
    const stored = await this.follower.taskAfter(call.caller, unanswered, end);
    const erased = end.outcome === outcome ? task : { ...unanswered, state: stateOf(end.outcome) };
    const hasOwnAnswer = !stored || (stored.isBlank && end.outcome === outcome);
    const shown = !hasOwnAnswer
      ? stored
      : {
          ...erased,
          updatedAt: end.endedAt,
          cost: costWith(task, end.cost),
        };
    return { task: shown, outcome: end.outcome, cost: end.cost };
  }
}
