// What a request may hold in memory, from its arrival to the last byte of its reply.
// Content passes through the budgets below in order, and never waits for an earlier one while it
// holds a later one, so waiting cannot deadlock. Only new requests, which have cost their caller
// nothing yet, are refused; everything after them waits.

import { FairSemaphore, type Permit } from './semaphore.js';
import { temporarilyUnavailable } from '../errors.js';
import { endOfTurn } from '../event-loop.js';
import type { Encodings } from '../json/json.js';

const MIB = 1024 * 1024;

/** Every request counts for this much, which also covers content up to this size. */
export const SMALL_BYTES = 16_384;

// Memory and the thread are the process's, so one set of budgets covers every listener.
export const MEMORY = {
  /** Requests, until they are answered and their calls have ended. */
  requests: new FairSemaphore({ perAccount: 64 * MIB, total: 192 * MIB }),
  /** Skills' replies and stored tasks, from their first bytes. */
  received: new FairSemaphore({ perAccount: 64 * MIB, total: 192 * MIB, overdrafts: 8 }),
  /** The same once they are parsed, when saving them makes several copies. */
  parsed: new FairSemaphore({ perAccount: 24 * MIB, total: 72 * MIB }),
  /** Replies that their clients have yet to read. */
  unread: new FairSemaphore({ perAccount: 48 * MIB, total: 144 * MIB }),
};

export function heldBytes(): number {
  return Object.values(MEMORY).reduce((total, { used }) => total + used, 0);
}

const thread = new FairSemaphore({ perAccount: 1, total: 1 });
// A step shorter than this delays nobody noticeably.
const LONG_STEP_MS = 20;
// Short steps follow each other for this long before other sockets are read.
const RUN_OF_STEPS_MS = 2;
let runStartedAt: number | undefined;

export const overloaded = () => temporarilyUnavailable('the gateway is overloaded');

/** One request's holds. They last until the reply has ended and everyone who retained it is done. */
export class RequestMemory {
  /** Kept from parsing content to saving and sending it, but through no wait outside `parsed`. */
  readonly encodings: Encodings = new Map();
  private users = 1;
  private readonly request: Permit;
  private readonly permits = new Map<FairSemaphore, Permit>();
  private borrowed?: RequestMemory;
  private keepsContent = false;

  /** Throws if the account, or the gateway, holds too many requests. */
  constructor(
    readonly account: string,
    requestBytes: number,
  ) {
    this.request = MEMORY.requests.permit(account);
    this.countRequest(Math.max(requestBytes, SMALL_BYTES));
  }

  get isReleased(): boolean {
    return this.users === 0;
  }

  /** Throws if there is no room for a request of this size. */
  countRequest(bytes: number): void {
    if (!this.request.tryGrowTo(bytes)) throw overloaded();
  }

  /** Counts stored content that was read as part of the request, to make way for a reply. */
  addToRequest(weight: number): void {
    this.throwIfReleased();
    this.countRequest(this.request.amount + weight);
    this.dropContent();
  }

  /** For a request that no longer holds the content that it read. */
  dropContent(): void {
    this.setAside();
    this.permits.get(MEMORY.received)?.release();
  }

  /** This room's hold on a budget, which ends with it. */
  permitFor(semaphore: FairSemaphore): Permit {
    let permit = this.permits.get(semaphore);
    if (!permit) this.permits.set(semaphore, (permit = semaphore.permit(this.account)));
    return permit;
  }

  /** Makes room for content of which this much has arrived. Returns a promise if it has to wait. */
  receive(bytes: number): Promise<void> | undefined {
    if (bytes <= SMALL_BYTES || this.isReleased) return undefined;
    const waiting = this.permitFor(MEMORY.received).growTo(bytes);
    if (waiting) this.setAside();
    return waiting;
  }

  /** Waits for room and a turn to parse content. Call `keep` in that turn, or the room is freed. */
  read(bytes: number): Promise<void> {
    if (bytes <= SMALL_BYTES) return endOfTurn();
    return this.parsedTurn(bytes).then(() => {
      setImmediate(() => {
        if (this.keepsContent) return;
        this.setAside();
        this.encodings.clear();
      });
    });
  }

  /** Counts parsed content of this weight from now on, and waits for a turn to work on it. */
  keep(weight: number): Promise<void> | undefined {
    if (weight <= SMALL_BYTES) return undefined;
    this.keepsContent = true;
    return this.parsedTurn(weight);
  }

  /** Once no more copies are made of it, only content that is far heavier than its text stays. */
  doneCopying(): void {
    if (!this.keepsContent) return;
    // A reply that is waiting for this content takes them first.
    setImmediate(() => this.encodings.clear());
    const [received, parsed] = [this.permitFor(MEMORY.received), this.permitFor(MEMORY.parsed)];
    if (parsed.amount > 2 * received.amount) return;
    received.charge(parsed.amount);
    this.setAside();
  }

  /** Leaves the content counted as received only, for a request that now has a long wait. */
  setAside(): void {
    this.keepsContent = false;
    this.permits.get(MEMORY.parsed)?.release();
  }

  /**
   * Waits for a turn to do one long synchronous step, such as parsing megabytes. Accounts take
   * turns, and the pause after a long step lets small calls through.
   */
  async takeTurn(): Promise<void> {
    const turn = thread.permit(this.account);
    await turn.growTo(1);
    const startedAt = performance.now();
    if (runStartedAt === undefined) void endOfTurn().then(() => (runStartedAt = undefined));
    const runEndsAt = (runStartedAt ??= startedAt) + RUN_OF_STEPS_MS;
    // This comes once the step is done, as promises go first.
    process.nextTick(() => {
      const now = performance.now();
      if (now < runEndsAt) turn.release();
      else if (now - startedAt < LONG_STEP_MS) setImmediate(() => turn.release());
      else setTimeout(() => turn.release(), (now - startedAt) / 4);
    });
  }

  /** Keeps another room until this one ends, because this request reads that one's content. */
  borrow(other: RequestMemory): void {
    if (other === this || this.isReleased) return;
    other.retain();
    this.borrowed?.release();
    this.borrowed = other;
  }

  /** Each call needs a `release` of its own. Throws if the request has ended. */
  retain(): void {
    this.throwIfReleased();
    this.users++;
  }

  throwIfReleased(): void {
    if (this.isReleased) throw temporarilyUnavailable('the client has gone');
  }

  release(): void {
    if (--this.users > 0) return;
    this.request.release();
    for (const permit of this.permits.values()) permit.release();
    this.borrowed?.release();
  }

  private async parsedTurn(amount: number): Promise<void> {
    if (this.isReleased) return;
    const parsed = this.permitFor(MEMORY.parsed);
    if (parsed.amount > 0) parsed.charge(amount);
    else await parsed.growTo(amount);
    await this.takeTurn();
  }
}
