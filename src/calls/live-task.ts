import { EventEmitter, once } from 'node:events';
import { temporarilyUnavailable } from '../platform/errors.js';
import type { RequestMemory } from '../platform/memory/request-memory.js';
import { artifactsOf, withAnswer, type Task, type Turn } from '../tasks/task.js';
import type { Artifact, Message, Part } from '../wire/parts.js';
import type { Progress } from '../wire/progress.js';
import { ProgressLog, type ProgressEntry } from './progress-log.js';

// No quota limits the retries and subscriptions that wait for one task, so this does.
const MAX_WAITERS = 256;

export type TaskUpdate =
  | { type: 'task'; task: Task }
  | { type: 'status'; task: Task }
  | { type: 'progress'; task: Task; entry: ProgressEntry }
  | {
      type: 'artifact';
      task: Task;
      index: number;
      artifact: Artifact;
      append: boolean;
      isLast: boolean;
    };

type End = { task: Task } | { error: unknown };

function joinText(pieces: Part[][]): Part[] {
  const joined: Part[] = [];
  for (const part of pieces.flat()) {
    const last = joined.at(-1);
    // A piece with metadata of its own stays apart, or the metadata would be lost.
    if (part.kind === 'text' && last?.kind === 'text' && !part.metadata && !last.metadata) {
      joined[joined.length - 1] = { kind: 'text', text: last.text + part.text };
    } else {
      joined.push(part);
    }
  }
  return joined;
}

/**
 * A task while one of its calls runs, here or on another replica. Readers keep only their place in
 * the streamed pieces, so a slow reader needs no copy of them and delays nobody.
 */
export class LiveTask {
  private readonly pieces: Part[][] = [];
  // These two are created on first use, because most calls need neither.
  private changes?: EventEmitter;
  private reports?: ProgressLog;
  private markEnded!: () => void;
  private readonly ended = new Promise<void>((resolve) => (this.markEnded = resolve));
  private waiters = 0;
  private end?: End;

  constructor(
    readonly working: Task,
    /** Whether it is background work, which is shown as working even before any progress. */
    readonly isLongWork: boolean,
    /** The request whose memory counts this task's content. */
    private readonly memory: RequestMemory,
  ) {}

  static ofFinished(task: Task, memory: RequestMemory): LiveTask {
    const live = new LiveTask(task, false, memory);
    live.finish(task);
    return live;
  }

  /** What the caller sent in this turn. */
  get message(): Message {
    return (this.working.turns.at(-1) as Turn).message;
  }

  get hasEnded(): boolean {
    return this.end !== undefined;
  }

  /** Keeps this task's content counted for as long as the reader's request lasts. */
  shareWith(reader: RequestMemory): this {
    reader.waitOn(this.memory);
    return this;
  }

  append(parts: Part[]): void {
    if (parts.length === 0) return;
    this.pieces.push(parts);
    this.changes?.emit('change');
  }

  report(progress: Progress): void {
    if (this.end) return;
    this.reports ??= new ProgressLog(() => this.changes?.emit('change'));
    this.reports.add(progress);
  }

  finish(task: Task): void {
    this.endWith({ task });
  }

  fail(error: unknown): void {
    this.endWith({ error });
  }

  /** The pieces so far as one artifact, or none. */
  streamed(): Artifact[] {
    if (this.pieces.length === 0) return [];
    const parts = joinText(this.pieces);
    const isSplit = parts.some(({ kind }, at) => kind === 'text' && parts[at - 1]?.kind === 'text');
    return [isSplit ? { parts, isStreamedInPieces: true } : { parts }];
  }

  /** The working task, with what has been streamed so far. */
  current(): Task {
    return withAnswer(this.working, { artifacts: this.streamed() });
  }

  /** `signal` ends the wait, not the call. */
  async finished(signal?: AbortSignal): Promise<Task> {
    if (signal && !this.end) this.addWaiter(signal);
    while (!this.end) await (signal ? this.nextChange(signal) : this.ended);
    if ('error' in this.end) throw this.end.error;
    return this.end.task;
  }

  /** The skill's progress, until the call ends. */
  async *progress(signal: AbortSignal): AsyncGenerator<ProgressEntry> {
    let entry: ProgressEntry | undefined;
    while ((entry = await this.progressAfter(entry?.number ?? 0, signal))) yield entry;
  }

  /**
   * The task as it stands, then every change to it until it ends. Without `opensAtOnce`, the first
   * update waits for progress, and a call that reports none yields only its finished task.
   */
  async *updates(signal: AbortSignal, opensAtOnce = this.isLongWork): AsyncGenerator<TaskUpdate> {
    if (!this.end || opensAtOnce) this.addWaiter(signal);
    // A reader that joins late starts with the latest progress.
    let reported = Math.max(0, (this.reports?.latest?.number ?? 0) - 1);
    if (!opensAtOnce && (this.end || !(await this.progressAfter(reported, signal)))) {
      yield { type: 'task', task: await this.finished() };
      return;
    }

    // Earlier turns' artifacts come first, and are in the task as it stands.
    const first = artifactsOf(this.working).length;
    let seen = this.pieces.length;
    yield { type: 'task', task: this.current() };
    for (;;) {
      const parts = this.pieces[seen];
      const entry = this.reports?.after(reported);
      if (entry) {
        reported = entry.number;
        yield { type: 'progress', task: this.working, entry };
      } else if (parts) {
        const piece = { index: first, artifact: { parts }, append: seen++ > 0, isLast: false };
        yield { type: 'artifact', task: this.working, ...piece };
      } else if (this.end) {
        break;
      } else {
        await this.nextChange(signal);
      }
    }

    const task = await this.finished();
    for (const [index, artifact] of artifactsOf(task).entries()) {
      const wasSent = index < first || (index === first && seen > 0);
      if (!wasSent) yield { type: 'artifact', task, index, artifact, append: false, isLast: true };
    }
    yield { type: 'status', task };
  }

  private async progressAfter(number: number, signal: AbortSignal) {
    while (!this.end && !this.reports?.after(number)) await this.nextChange(signal);
    return this.reports?.after(number);
  }

  private endWith(end: End): void {
    this.reports?.flush();
    this.end ??= end;
    this.markEnded();
    this.changes?.emit('change');
  }

  private nextChange(signal: AbortSignal): Promise<unknown> {
    this.changes ??= new EventEmitter().setMaxListeners(0);
    return once(this.changes, 'change', { signal });
  }

  private addWaiter(signal: AbortSignal): void {
    signal.throwIfAborted();
    if (this.waiters >= MAX_WAITERS) {
      throw temporarilyUnavailable('too many requests are waiting for this task');
    }
    this.waiters++;
    signal.addEventListener('abort', () => this.waiters--);
  }
}
