import { Injectable } from '@nestjs/common';
import type { CallKey } from '../metering/ledger/records.js';
import type { CallEnd } from '../metering/ledger/running-call-store.js';
import { Ledger } from '../metering/ledger/ledger.js';
import { temporarilyUnavailable } from '../platform/errors.js';
import { NO_CONTENT } from '../tasks/no-content.js';
import { TaskStore } from '../tasks/task-store.js';
import { serializeTurns, type Task } from '../tasks/task.js';
import { CallWatcher } from './call-watcher.js';
import { keepsContent, type Caller } from './call.js';
import { LiveTask } from './live-task.js';

/** The call that a working task is waiting for. */
export function runningCallOf({ identity }: Caller, { call }: Task): CallKey {
  return { id: call.id, at: call.at, account: identity.account };
}

/** A call that its server holds open has several turns, and a follower waits for one of them. */
const turnOf = ({ call, turns }: Task): string => `${call.id} ${turns.length}`;

/** Follows calls that another replica runs, or ran. */
@Injectable()
export class Follower {
  /** Keyed by `turnOf`. */
  private readonly followed = new Map<string, LiveTask>();

  constructor(
    private readonly ledger: Ledger,
    private readonly tasks: TaskStore,
    private readonly watcher: CallWatcher,
  ) {}

  /** A call's followers share one LiveTask. `ifNoTask` is used if the call stores no task. */
  follow(
    caller: Caller,
    working: Task,
    isLongWork: boolean,
    ifNoTask: () => Promise<Task>,
  ): LiveTask {
    const { memory } = caller;
    const known = this.followed.get(turnOf(working));
    if (known) return known.shareWith(memory);

    const live = new LiveTask(working, isLongWork, memory).shareWith(memory);
    void memory.keepAlive(() => this.finishWhenEnded(caller, live, ifNoTask));
    return live;
  }

  /** Fails the requests that follow calls from this replica. The calls themselves go on. */
  releaseAll(): void {
    for (const live of this.followed.values()) {
      live.fail(temporarilyUnavailable('the gateway is shutting down'));
    }
  }

  /**
   * The stored task of a call that has ended, or null if it was erased or never sent. A call whose
   * gateway died has none, and gets one made from `draft`.
   */
  async taskAfter(caller: Caller, draft: Task, { outcome }: CallEnd): Promise<Task | null> {
    const stored = await this.tasks.findStored(caller, draft.id);
    if (stored || outcome !== 'failed') return stored;
    await this.storeLate(caller, draft);
    return this.tasks.findStored(caller, draft.id);
  }

  /** Stores the content of a task whose call was ended by a replica without that content. */
  storeLate(caller: Caller, task: Task, isKept = keepsContent(caller, task.skillId)) {
    const { contextId, turns, isBlank } = task;
    const content = isKept && !isBlank ? { contextId, body: serializeTurns(turns) } : NO_CONTENT;
    return this.ledger.storeContent(runningCallOf(caller, task), content);
  }

  private async finishWhenEnded(caller: Caller, live: LiveTask, ifNoTask: () => Promise<Task>) {
    const { working } = live;
    this.followed.set(turnOf(working), live);
    try {
      const key = runningCallOf(caller, working);
      while (!live.hasEnded) {
        let unwatch!: () => void;
        const end = await new Promise<CallEnd | void>((onEnd, onError) => {
          unwatch = this.watcher.watch({ key, onEnd, onQuestion: onEnd, onError });
          void live.finished().then(unwatch, unwatch);
        });
        unwatch();
        if (end) {
          live.finish((await this.taskAfter(caller, working, end)) ?? (await ifNoTask()));
        } else {
          // The poll may have seen an earlier question, or one that has been answered since.
          const task = await this.tasks.findStored(caller, working.id);
          if (task?.state === 'input-required') live.finish(task);
        }
      }
    } catch (error) {
      live.fail(error);
    }
    this.followed.delete(turnOf(working));
  }
}
