import { Injectable } from '@nestjs/common';
import type { CallKey } from '../metering/ledger/records.js';
import type { CallEnd } from '../metering/ledger/ledger-store.js';
import { Ledger } from '../metering/ledger/ledger.js';
import { temporarilyUnavailable } from '../platform/errors.js';
import { TaskStore } from '../tasks/task-store.js';
import { serializeTurns, type Task } from '../tasks/task.js';
import { CallWatcher } from './call-watcher.js';
import type { Caller } from './call.js';
import { LiveTask } from './live-task.js';

/** The call that a working task is waiting for. */
export function runningCallOf({ identity }: Caller, { call }: Task): CallKey {
  return { id: call.id, at: call.at, account: identity.account };
}

/** Follows calls that another replica runs, or ran. */
@Injectable()
export class Follower {
  /** By the id of the call. */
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
    const known = this.followed.get(working.call.id);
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
    await this.storeLate(runningCallOf(caller, draft), draft);
    return this.tasks.findStored(caller, draft.id);
  }

  /** Stores the content of a task whose call was ended by a replica without that content. */
  storeLate(call: CallKey, { contextId, turns }: Task): Promise<void> {
    return this.ledger.storeContent(call, { contextId, body: serializeTurns(turns) });
  }

  private async finishWhenEnded(caller: Caller, live: LiveTask, ifNoTask: () => Promise<Task>) {
    const { working } = live;
    this.followed.set(working.call.id, live);
    try {
      const end = await new Promise<CallEnd>((onEnd, onError) => {
        const unwatch = this.watcher.watch({ key: runningCallOf(caller, working), onEnd, onError });
        void live.finished().then(unwatch, unwatch);
      });
      live.finish((await this.taskAfter(caller, working, end)) ?? (await ifNoTask()));
    } catch (error) {
      live.fail(error);
    }
    this.followed.delete(working.call.id);
  }
}
