import type pg from 'pg';
import { temporarilyUnavailable } from '../../platform/errors.js';
import { FairQueue } from '../../platform/fair-queue.js';
import type { Attempt, CallNews, Decision, Settled } from './records.js';

// A batch this full is sent at once, so that the database works while the next is gathered.
const FULL_ENOUGH_ROWS = 32;
const FULL_ENOUGH_SIZE = 192 * 1024;
// Each kind of row adds a fixed cost to its statement, so this many of one kind are sent unmixed.
const UNMIXED_ROWS = 16;
const MAX_BATCH_ROWS = 256;
const MAX_BATCH_SIZE = 2 * FULL_ENOUGH_SIZE;
// Beyond these bounds on the calls that await admission, a new call is told to try again.
const MAX_WAITING_ATTEMPTS = 8192;
const MAX_WAITING_ATTEMPTS_PER_ACCOUNT = 2048;

/** The statement was sent and no answer came, so it may have committed, or may yet. */
export class LostAnswerError extends Error {}

interface Waiting<Row, Answer> {
  row: Row;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
  /** Set once it has found its account locked. */
  blocked?: { since: number; tries: number };
}

export type WaitingAttempt = Waiting<Attempt, Decision> & { isAttempt: true };
export type WaitingSettlement = Waiting<CallNews, Settled | null> & {
  isAttempt: false;
};
export type Entry = WaitingAttempt | WaitingSettlement;

/** In characters, or in bytes for Pieces. */
export const sizeOf = ({ row }: Entry): number => row.content?.body.length ?? 0;

/**
 * Rows that wait for the database, with accounts taking turns. Whatever arrives while a statement
 * is out goes in the next, so batches grow with the load and an idle gateway waits for nothing.
 */
export class BatchQueue {
  private readonly attempts = new FairQueue<Entry>(
    MAX_WAITING_ATTEMPTS,
    MAX_WAITING_ATTEMPTS_PER_ACCOUNT,
  );
  // Each settlement belongs to an admitted call, so admission bounds this queue.
  private readonly settlements = new FairQueue<Entry>(Infinity, Infinity);
  private readonly turns = [this.settlements, this.attempts];
  private readonly accountsBeingSent = new Set<string>();
  private settlementsSize = 0;
  private senders = 0;
  private nextTurn?: NodeJS.Immediate;

  /** A shared queue mixes accounts on one connection. Any other has two, of one account each. */
  constructor(
    private readonly pool: pg.Pool,
    private readonly isShared: boolean,
    private readonly send: (client: pg.PoolClient, batch: Entry[]) => Promise<void>,
  ) {}

  get isBusy(): boolean {
    return this.senders > 0 || this.waiting > 0;
  }

  add(entry: Entry): void {
    const queue = entry.isAttempt ? this.attempts : this.settlements;
    if (!entry.isAttempt) this.settlementsSize += sizeOf(entry);
    if (queue.add(entry.row.account, entry)) this.wake();
    else entry.reject(temporarilyUnavailable('the gateway is overloaded'));
  }

  private get waiting(): number {
    return this.attempts.size + this.settlements.size;
  }

  private get isFullEnough(): boolean {
    return this.waiting >= FULL_ENOUGH_ROWS || this.settlementsSize >= FULL_ENOUGH_SIZE;
  }

  /** A small batch waits for the other sockets that are ready in this turn of the event loop. */
  private wake(): void {
    if (this.senders >= (this.isShared ? 1 : 2)) return;
    if (this.isFullEnough) void this.sendAll();
    else if (this.waiting > 0) this.nextTurn ??= setImmediate(() => void this.sendAll());
  }

  private takeBatch(): Entry[] {
    const batch: Entry[] = [];
    const fits = (account: string): boolean =>
      batch[0] ? account === batch[0].row.account : !this.accountsBeingSent.has(account);
    // Attempts and settlements take turns to go first, so that neither starves the other.
    for (const queue of this.turns.reverse()) {
      if (batch.length >= UNMIXED_ROWS) break;
      for (let rows = 0, size = 0; rows < MAX_BATCH_ROWS && size < MAX_BATCH_SIZE; rows++) {
        const entry = queue.take(this.isShared ? undefined : fits);
        if (!entry) break;
        batch.push(entry);
        size += sizeOf(entry);
        if (!entry.isAttempt) this.settlementsSize -= sizeOf(entry);
      }
    }
    return batch;
  }

  /**
   * Keeps its connection while there is work, so that the next batch leaves before the last one's
   * callers are woken, and the database works while they do.
   */
  private async sendAll(): Promise<void> {
    clearImmediate(this.nextTurn);
    this.nextTurn = undefined;
    let batch = this.takeBatch();
    if (batch.length === 0) return;

    let client: pg.PoolClient | undefined;
    this.senders++;
    while (batch[0]) {
      const { account } = batch[0].row;
      if (!this.isShared) {
        this.accountsBeingSent.add(account);
        this.wake();
      }
      try {
        client ??= await this.pool.connect();
        await this.send(client, batch);
      } catch (error) {
        const failure = client ? new LostAnswerError('no answer', { cause: error }) : error;
        for (const entry of batch) entry.reject(failure);
        // Fail the queued attempts too, or each batch of them would wait out the same timeout.
        const isAffected = (other: string) => this.isShared || !client || other === account;
        for (let next; (next = this.attempts.take(isAffected));) next.reject(error);
        client?.release(true);
        client = undefined;
      }
      this.accountsBeingSent.delete(account);
      batch = this.isFullEnough ? this.takeBatch() : [];
    }
    client?.release();
    this.senders--;
    this.wake();
  }
}
