import { Injectable } from '@nestjs/common';
import { temporarilyUnavailable } from '../platform/errors.js';
import { Poller } from '../platform/poller.js';
import { TaskStore, type WaitingTask } from '../tasks/task-store.js';

const POLL_MS = 200;
// A token is checked only when its request arrives, so a wait must not long outlive the token.
const LONGEST_WAIT_MS = 600_000;
// Waiting uses no quota, so each account's open subscriptions on a replica are capped instead.
const MAX_WAITS_PER_ACCOUNT = 256;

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
  private isShuttingDown = false;

  constructor(private readonly store: TaskStore) {}

  /** Resolves to false if the wait ended first: by its signal, its limit or a shutdown. */
  async untilChanged(task: WaitingTask, signal: AbortSignal): Promise<boolean> {
    signal.throwIfAborted();
    if (this.isShuttingDown) return false;
    const others = [...this.waits].filter(({ account }) => account === task.account);
    if (others.length >= MAX_WAITS_PER_ACCOUNT) {
      throw temporarilyUnavailable('too many subscriptions are waiting for answers');
    }
    return new Promise((resolve) => {
      const timer = setTimeout(() => end(false), LONGEST_WAIT_MS);
      const end = (hasChanged: boolean): void => {
        clearTimeout(timer);
        this.waits.delete(wait);
        resolve(hasChanged);
      };
      const wait = { ...task, end };
      this.waits.add(wait);
      signal.addEventListener('abort', () => end(false));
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
