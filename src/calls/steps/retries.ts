// There are two kinds of retry, and metering/sql/4-retries.sql has the rules for both.
// - An A2A message has an idempotency key, so sending it again is always a retry.
// - An MCP call has none. Its retry key is a hash of its content, and its `tag` identifies the one
//   request. An identical call is a retry only if the first call's reply was marked undelivered,
//   and that retry removes the mark. A "twin" is an identical call that is still running.

import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { setTimeout as sleep } from 'node:timers/promises';
import { coversSkill } from '../../identity/identity.js';
import { LedgerStore } from '../../metering/ledger/ledger-store.js';
import type { CallKey, Repeated, RetryKeys } from '../../metering/ledger/records.js';
import { fairConnections } from '../../platform/database/fair-connections.js';
import { TaskStore } from '../../tasks/task-store.js';
import type { Task } from '../../tasks/task.js';
import type { Caller, UnkeyedRequest } from '../call.js';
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
  /** The keys of requests that recently waited for a cancel in vain, and so need not wait again. */
  private readonly repeatedOnPurpose = new LRUCache<string, true>({ max: 10_000, ttl: 10_000 });
  private readonly connections = fairConnections(2);

  constructor(
    private readonly ledgerStore: LedgerStore,
    private readonly tasks: TaskStore,
    private readonly runner: Runner,
    private readonly follower: Follower,
    private readonly lostAdmissions: LostAdmissions,
  ) {}

  /**
   * Asks the ledger whether a request is a retry. A client that times out sends its cancel and its
   * retry together, and the retry may arrive first. So while an identical call runs, this briefly
   * waits for the cancel. The wait is shorter for a young call, which has seldom timed out.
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
      // Every answer waits, because it must not be applied to a question that its caller missed.
      if (!answer.repeated && !keys.taskId) this.repeatedOnPurpose.set(retryKey, true);
      return answer;
    });
  }

  /** The call that a request repeats, for a request that will not go through admission. */
  async find({ identity, snapshot, memory }: Caller, keys: RetryKeys, retentionMs?: number) {
    if (keys.retryKey === null) return undefined;
    const keptMs = retentionMs || snapshot.retention.tasks;
    const recognise = () => this.ledgerStore.recogniseRetry(identity.account, keys, keptMs);
    const { repeated } = await this.decide(keys, async () => ({
      repeated: await memory.withPermit(this.connections, recognise),
    }));
    return repeated?.verdict === 'retry' ? repeated : undefined;
  }

  /**
   * The task of the call in `draft`, wherever that runs or ran. Undefined if the call was never sent
   * to its skill. `startAgain` runs the request afresh if the call ends without leaving a task.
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
      if (!coversSkill(caller.identity, draft.skillId)) throw notCovered(caller, draft.skillId);
      return await this.liveTaskOf(caller, draft, async () => {
        await this.ledgerStore.forgetRetry(key, keys);
        return (await startAgain()).finished();
      });
    } catch (error) {
      // Recognising this retry removed the undelivered mark, which the next retry will need.
      await this.markUndelivered(key, keys).catch(() => {});
      throw error;
    }
  }

  /** Marks a reply as undelivered, so that the next identical request gets it, on any replica. */
  async markUndelivered(call: CallKey, keys: Partial<UnkeyedRequest>): Promise<void> {
    const { tag, retryKey } = keys;
    if (!tag || !retryKey) return;
    // The permit is not the request's, because by this time its client has usually gone.
    const connection = this.connections.permit(call.account);
    await connection.growTo(1);
    await this.ledgerStore
      .markUndelivered(call, { tag, retryKey })
      .finally(() => connection.release());
  }

  private async liveTaskOf(
    caller: Caller,
    draft: Task,
    ifNoTask: () => Promise<Task>,
  ): Promise<LiveTask> {
    const local = this.runner.liveTask(draft.call.id)?.shareWith(caller.memory);
    if (local) return local;
    const stored = await this.tasks.findStored(caller, draft.id);
    if (stored && stored.state !== 'working') return LiveTask.ofFinished(stored, caller.memory);
    const laterTurn = stored && this.runner.liveTask(stored.call.id)?.shareWith(caller.memory);
    if (laterTurn) return laterTurn;
    const isLongWork = caller.snapshot.skills.get(draft.skillId)?.background ?? true;
    return this.follower.follow(caller, stored ?? draft, isLongWork && !!stored, ifNoTask);
  }
}
