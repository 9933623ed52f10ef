import { Injectable } from '@nestjs/common';
import { temporarilyUnavailable } from '../platform/errors.js';
import { Poller } from '../platform/poller.js';
import { TaskStore, type WaitingTask } from '../tasks/task-store.js';
import type { Task } from '../tasks/task.js';
import type { Caller } from './call.js';
import { LONGEST_WAIT_MS } from './deadlines.js';

const POLL_MS = 200;
// Waiting uses no quota, so each account's open subscriptions on a replica are capped instead.
const MAX_WAITS_PER_ACCOUNT = 256;

export type TaskVersion = Pick<Task, 'id' | 'call' | 'updatedAt'>;

interface Wait extends WaitingTask {
  end(hasChanged: boolean): void;
}

/** Learns when tasks stop waiting for their callers, on any replica, with one poll for them all. */
@Injectable()
export class WaitingTasks {
  private readonly waits = new Set<Wait>();
  private readonly poller = new Poller({
    poll: () => this.poll(),
    pauseMs: POLL_MS,
    isNeeded: () => this.waits.size > 0,
  });
  isShuttingDown = false;

  constructor(private readonly store: TaskStore) {}

  /** Resolves to false if the wait ended first: by its signal, its limit or a shutdown. */
  async untilChanged(caller: Caller, task: TaskVersion, signal: AbortSignal): Promise<boolean> {
    const others = [...this.waits].filter(({ account }) => account === caller.identity.account);
    if (others.length >= MAX_WAITS_PER_ACCOUNT) {
      throw temporarilyUnavailable('too many subscriptions are waiting for answers');
    }
    return this.untilAnswered(caller, task, signal);
  }

  /** Like `untilChanged`, for a call that its server holds open. Those have a bound of their own. */
  async untilAnswered({ identity }: Caller, task: TaskVersion, signal: AbortSignal) {
    signal.throwIfAborted();
    if (this.isShuttingDown) return false;
    const { id, call, updatedAt } = task;
    return new Promise<boolean>((resolve) => {
      const giveUp = (): void => end(false);
      const timer = setTimeout(giveUp, LONGEST_WAIT_MS);
      const end = (hasChanged: boolean): void => {
        clearTimeout(timer);
        signal.removeEventListener('abort', giveUp);
        this.waits.delete(wait);
        resolve(hasChanged);
      };
      const wait = { id, account: identity.account, callId: call.id, updatedAt, end };
      this.waits.add(wait);
      signal.addEventListener('abort', giveUp);
      this.poller.start();
    });
  }

  releaseAll(): void {
    this.isShuttingDown = true;
    for (const wait of this.waits) wait.end(false);
  }

  private async poll(): Promise<void> {
    for (const wait of await this.store.changedAmong([...this.waits])) wait.end(true);
  }
}
