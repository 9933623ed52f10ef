import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { setTimeout as sleep } from 'node:timers/promises';
import { coversSkill } from '../../identity/identity.js';
import { LedgerStore } from '../../metering/ledger/ledger-store.js';
import type { CallKey, Repeated, RetryKeys } from '../../metering/ledger/records.js';
import { FairSemaphore } from '../../platform/memory/semaphore.js';
import { TaskStore } from '../../tasks/task-store.js';
import type { Task } from '../../tasks/task.js';
import type { Caller, Delivery } from '../call.js';
import { Follower, runningCallOf } from '../follower.js';
import { LiveTask } from '../live-task.js';
import { LostAdmissions } from './lost-admissions.js';
import { notCovered } from '../refusals.js';
import { Runner } from '../runner.js';

const CANCEL_POLL_MS = 40;
// An identical MCP call that is not a retry is delayed by this wait, so it must stay short.
const LONGEST_CANCEL_WAIT_MS = 500;

/** Recognises retries, and joins each to the call that it repeats. */
@Injectable()
export class Retries {
  /** The keys of calls that were lately repeated on purpose, with no cancel. */
  private readonly repeatedOnPurpose = new LRUCache<string, true>({ max: 10_000, ttl: 10_000 });
  // An account has one statement at a time, so it cannot take the connections that others need.
  private readonly connections = new FairSemaphore({ perAccount: 1, total: 2 });

  constructor(
    private readonly ledgerStore: LedgerStore,
    private readonly tasks: TaskStore,
    private readonly runner: Runner,
    private readonly follower: Follower,
    private readonly lostAdmissions: LostAdmissions,
  ) {}

  /**
   * Asks the ledger about a request. A client that times out sends its cancel and its retry at once,
   * and the retry may win. So while an identical call runs, a tagged request asks again for a moment.
   * The moment is shorter for a call that has only just begun, as that is seldom one that timed out.
   */
  decide<Answer extends { repeated?: Repeated }>(
    keys: RetryKeys,
    ask: () => Promise<Answer>,
  ): Promise<Answer> {
    const { tag, retryKey } = keys;
    if (tag === undefined || retryKey === null || this.repeatedOnPurpose.has(retryKey))
      return ask();
    keys.waitsForCancel = true;
    return ask().then(async (answer) => {
      if (answer.repeated?.verdict !== 'twin_running') return answer;
      const giveUpAt =
        performance.now() + Math.min(4 * answer.repeated.ageMs, LONGEST_CANCEL_WAIT_MS);
      while (answer.repeated?.verdict === 'twin_running') {
        await sleep(CANCEL_POLL_MS);
        keys.waitsForCancel = performance.now() < giveUpAt;
        answer = await ask();
      }
      if (!answer.repeated) this.repeatedOnPurpose.set(retryKey, true);
      return answer;
    });
  }

  /** The call that a request repeats, for a request that will not be put to the ledger. */
  async find({ identity: { account }, snapshot }: Caller, keys: RetryKeys) {
    if (keys.retryKey === null) return undefined;
    const recognise = () =>
      this.ledgerStore.recogniseRetry(account, keys, snapshot.retention.tasks);
    const { repeated } = await this.decide(keys, async () => ({
      repeated: await this.inTurn(account, recognise),
    }));
    return repeated?.verdict === 'retry' ? repeated : undefined;
  }

  /**
   * The task of the call in `draft`, wherever that runs or ran. Undefined if the call was never sent
   * to its skill. `startAgain` is for a call that turns out, when it ends, to have left no task.
   */
  async join(
    caller: Caller,
    keys: RetryKeys,
    draft: Task,
    startAgain: () => Promise<LiveTask>,
  ): Promise<LiveTask | undefined> {
    const key = runningCallOf(caller, draft);
    if (this.lostAdmissions.has(key.id)) {
      await this.lostAdmissions.settle(key);
      return undefined;
    }
    try {
      if (!coversSkill(caller.identity, draft.skillId)) throw notCovered(draft.skillId);
      return await this.liveTaskOf(caller, draft, async () => {
        await this.ledgerStore.forgetRetry(key, keys);
        return (await startAgain()).finished();
      });
    } catch (error) {
      // This request claimed the reply and will not deliver it.
      await this.markUndelivered(key, keys).catch(() => {});
      throw error;
    }
  }

  /** Keeps a call's reply for the next identical request, on any replica. */
  async markUndelivered(call: CallKey, keys: Partial<Delivery>): Promise<void> {
    const { tag, retryKey } = keys;
    if (!tag || !retryKey) return;
    await this.inTurn(call.account, () =>
      this.ledgerStore.markUndelivered(call, { tag, retryKey }),
    );
  }

  /** The same for the running call with this tag. Of several, none is surely the one meant. */
  async markTagged(caller: Caller, tag: string): Promise<void> {
    const [call, another] = await this.tasks.findTagged(caller, tag);
    if (!call || another) return;
    const { id, at, retryKey } = call;
    await this.markUndelivered({ id, at, account: caller.identity.account }, { tag, retryKey });
  }

  private async liveTaskOf(
    caller: Caller,
    draft: Task,
    ifNoTask: () => Promise<Task>,
  ): Promise<LiveTask> {
    const local = this.runner.liveTask(draft.call.id)?.shareWith(caller.memory);
    if (local) return local;
    const stored = (await this.tasks.findStored(caller, draft.id))?.task;
    if (stored && stored.state !== 'working') return LiveTask.ofFinished(stored, caller.memory);
    const laterTurn = stored && this.runner.liveTask(stored.call.id)?.shareWith(caller.memory);
    if (laterTurn) return laterTurn;
    const isLongWork = caller.snapshot.skills.get(draft.skillId)?.background ?? true;
    return this.follower.follow(caller, stored ?? draft, isLongWork && !!stored, ifNoTask);
  }

  private async inTurn<Result>(account: string, statement: () => Promise<Result>): Promise<Result> {
    const connection = this.connections.permit(account);
    await connection.growTo(1);
    try {
      return await statement();
    } finally {
      connection.release();
    }
  }
}
