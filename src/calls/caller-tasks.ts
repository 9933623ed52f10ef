import { Injectable } from '@nestjs/common';
import { coversSkill } from '../identity/identity.js';
import { GatewayError, temporarilyUnavailable } from '../platform/errors.js';
import { TaskLists, type OwnTasksPage, type TaskQuery } from '../tasks/task-lists.js';
import { TaskStore } from '../tasks/task-store.js';
import { artifactsOf, costWith, isRunning, type Task } from '../tasks/task.js';
import { Upstreams } from '../upstreams/upstreams.js';
import { CallWatcher } from './call-watcher.js';
import type { Caller } from './call.js';
import { Follower, runningCallOf } from './follower.js';
import { LiveTask, type TaskUpdate } from './live-task.js';
import { notCovered } from './refusals.js';
import { abandon, Runner } from './runner.js';
import { WaitingTasks, type TaskVersion } from './waiting-tasks.js';

const CANCEL_TRIES = 5;

const notFound = (): GatewayError => new GatewayError('taskNotFound');

/** The updates that bring up to date a reader that has the task's first `known` artifacts. */
function* changesIn(task: Task, known: number): Generator<TaskUpdate> {
  const isLast = task.state !== 'working';
  for (const [index, artifact] of artifactsOf(task).entries()) {
    if (index >= known) yield { type: 'artifact', task, index, artifact, append: false, isLast };
  }
  yield { type: 'status', task };
}

/** What a caller can do with its own tasks, on any replica. */
@Injectable()
export class CallerTasks {
  constructor(
    private readonly store: TaskStore,
    private readonly lists: TaskLists,
    private readonly runner: Runner,
    private readonly watcher: CallWatcher,
    private readonly follower: Follower,
    private readonly waiting: WaitingTasks,
    private readonly upstreams: Upstreams,
  ) {}

  async get(caller: Caller, id: string): Promise<Task> {
    let task = await this.store.find(caller, id);
    if (task && !coversSkill(caller.identity, task.skillId)) throw notCovered(caller, task.skillId);
    if (task && isRunning(task)) {
      const local = this.local(caller, task);
      if (local) return local.current();
      // If the replica that ran the call has died, this fails the call after its deadline.
      const ended = await this.watcher.ended([runningCallOf(caller, task)]);
      if (ended.size > 0) task = await this.store.find(caller, id);
    }
    if (!task) throw notFound();
    return task;
  }

  /** For a task that is about to be sent to its caller. See TaskStore.noteRead. */
  noteRead(caller: Caller, task: Task, tag?: string): Promise<void> {
    return this.store.noteRead(caller, task, tag);
  }

  async list(caller: Caller, query: TaskQuery): Promise<OwnTasksPage> {
    await this.watcher.closeOverdue({ account: caller.identity.account });
    return this.lists.list(caller, query);
  }

  /** A cancel loses a race with the skill's answer if the answer reaches the gateway first. */
  async cancel(caller: Caller, id: string): Promise<Task> {
    // The task may ask a question or begin a turn after it is read, and can then still be canceled.
    for (let tries = 0; tries < CANCEL_TRIES; tries++) {
      const task = await this.get(caller, id);
      let canceled: Task | undefined;
      if (isRunning(task)) canceled = await this.cancelWorking(caller, task);
      else if (task.state === 'input-required') canceled = await this.cancelWaiting(caller, task);
      else throw new GatewayError('taskNotCancelable');
      if (canceled) return canceled;
    }
    throw temporarilyUnavailable('the task keeps changing');
  }

  async subscribe(caller: Caller, id: string): Promise<LiveTask> {
    const task = await this.get(caller, id);
    if (task.state !== 'working') return LiveTask.ofFinished(task, caller.memory);
    const ifNoTask = () => Promise.reject(notFound());
    return this.local(caller, task) ?? this.follower.follow(caller, task, true, ifNoTask);
  }

  /** The updates of a waiting task's next turn, once there is one. */
  nextTurn(caller: Caller, task: Task): (signal: AbortSignal) => AsyncGenerator<TaskUpdate> {
    const waiting = { id: task.id, call: task.call, updatedAt: task.updatedAt };
    // Unlike a closure, `bind` does not keep the task's content in memory during the wait.
    return this.updatesAfter.bind(this, caller, waiting, artifactsOf(task).length);
  }

  private async *updatesAfter(
    caller: Caller,
    waiting: TaskVersion,
    knownArtifacts: number,
    signal: AbortSignal,
  ): AsyncGenerator<TaskUpdate> {
    caller.memory.dropContent();
    if (!(await this.waiting.untilChanged(caller, waiting, signal))) return;
    const live = await this.subscribe(caller, waiting.id);
    for await (const update of live.updates(signal)) {
      yield* update.type === 'task' ? changesIn(update.task, knownArtifacts) : [update];
    }
  }

  private async cancelWaiting(caller: Caller, task: Task): Promise<Task | undefined> {
    const updatedAt = await this.store.cancelWaiting(caller, task);
    if (updatedAt === undefined) return undefined;
    const skill = this.upstreams.skillsOf(caller.snapshot).get(task.skillId);
    if (skill) abandon(skill, caller, task);
    const canceled: Task = { ...task, state: 'canceled', reason: undefined, updatedAt };
    await this.noteRead(caller, canceled);
    return canceled;
  }

  private async cancelWorking(caller: Caller, task: Task): Promise<Task | undefined> {
    const local = this.local(caller, task);
    if (local) {
      this.runner.cancelHere(task.call.id);
      const ended = await local.finished();
      return ended.state === 'canceled' ? ended : undefined;
    }

    const end = await this.watcher.askToCancel(runningCallOf(caller, task));
    if (end.outcome !== 'canceled') return undefined;
    const stored = await this.follower.taskAfter(caller, task, end);
    const cost = costWith(task, end.cost);
    return stored ?? { ...task, state: 'canceled', updatedAt: end.endedAt, cost };
  }

  private local({ memory }: Caller, { call }: Task): LiveTask | undefined {
    return this.runner.liveTask(call.id)?.shareWith(memory);
  }
}
