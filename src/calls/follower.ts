import { Injectable } from '@nestjs/common';
import type { CallKey } from '../metering/ledger/records.js';
import { Ledger } from '../metering/ledger/ledger.js';
import { temporarilyUnavailable } from '../platform/errors.js';
import { TaskStore } from '../tasks/task-store.js';
import { serializeTurns, type Task } from '../tasks/task.js';
import { CallWatcher, type CallEnd } from './call-watcher.js';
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

  /** Everyone who follows a call shares one LiveTask. `ifNoTask` gives the task to end with. */
  follow(
    caller: Caller,
    working: Task,
    isLongWork: boolean,
    ifNoTask: () => Promise<Task>,
  ): LiveTask {
    const { memory } = caller;
    memory.setAside();
    const known = this.followed.get(working.call.id);
    if (known) return known.shareWith(memory);

    memory.retain();
    const live = new LiveTask(working, isLongWork, memory);
    this.followed.set(working.call.id, live);
    const ended = new Promise<CallEnd>((onEnd, onError) => {
      const unwatch = this.watcher.watch({ key: runningCallOf(caller, working), onEnd, onError });
      void live.finished().then(unwatch, unwatch);
    });
    void ended
      .then((end) => this.taskAfter(caller, working, end))
      .then((task) => task ?? ifNoTask())
      .then(
        (task) => live.finish(task),
        (error: unknown) => live.fail(error),
      )
      .finally(() => {
        this.followed.delete(working.call.id);
        memory.release();
      });
    return live;
  }

  /** Sends away everyone who is waiting here; the calls go on where they run. */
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
    let stored = await this.tasks.findStored(caller, draft.id);
    if (!stored && outcome === 'failed') {
      await this.storeLate(runningCallOf(caller, draft), draft);
      stored = await this.tasks.findStored(caller, draft.id);
    }
    return stored?.task ?? null;
  }

  /** Gives its content to the task of a call that was ended from outside. */
  storeLate(call: CallKey, { contextId, turns }: Task): Promise<void> {
    return this.ledger.storeContent(call, { contextId, body: serializeTurns(turns) });
  }
}
