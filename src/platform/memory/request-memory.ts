// Bounds the memory of each request, from its arrival to the last byte of its reply.
// - A value's weight is an estimate of the bytes that it takes once parsed: see `weigh`.
// - Content takes permits from the semaphores in MEMORY, in the order in which they are listed.
// - There is no deadlock, because a request that must wait for one semaphore first gives back its
//   permit from any later one. The exception is `unread`, which waits only on a client to read.
// - Only new requests, which have cost their caller nothing yet, are refused. Admitted work waits.
// - Code that uses this class never releases a permit. The method that took the permit releases it,
//   or else the end of the request does.

import type { Writable } from 'node:stream';
import { temporarilyUnavailable } from '../errors.js';
import { endOfTurn } from '../event-loop.js';
import { jsonPieces } from '../json/json-pieces.js';
import { stringifyJson, weigh, type Encodings } from '../json/json.js';
import type { Pieces } from '../json/pieces.js';
import { FairSemaphore, type Permit } from './semaphore.js';
import { takeTurn } from './thread-turns.js';

const MIB = 1024 * 1024;
const MOST_ENCODED_BYTES = 16 * MIB;

/** Every request counts for at least this much, so content up to this size needs no permit. */
export const SMALL_BYTES = 16_384;

// Memory belongs to the process, so all listeners share these semaphores.
export const MEMORY = {
  /** Requests, until they are answered and their calls have ended. */
  requests: new FairSemaphore({ perAccount: 64 * MIB, total: 192 * MIB }),
  /** Skills' replies and stored tasks, from their first bytes. */
  received: new FairSemaphore({ perAccount: 64 * MIB, total: 192 * MIB, overdrafts: 8 }),
  /** The same content while it is parsed and saved, which makes several copies of it. */
  parsed: new FairSemaphore({ perAccount: 24 * MIB, total: 72 * MIB }),
  /** Replies that their clients have yet to read. */
  unread: new FairSemaphore({ perAccount: 48 * MIB, total: 144 * MIB }),
  /** The JSON of requests' large values. It only saves time, so nothing ever waits for it. */
  encoded: new FairSemaphore({ perAccount: MOST_ENCODED_BYTES, total: 2 * MOST_ENCODED_BYTES }),
};

export function heldBytes(): number {
  return Object.values(MEMORY).reduce((total, { used }) => total + used, 0);
}

export const overloaded = () => temporarilyUnavailable('the gateway is overloaded');

/** One request's permits. They end once its response has closed and nothing keeps it alive. */
export class RequestMemory {
  /** The JSON of large values, kept so that saving and sending them need not encode them again. */
  readonly encodings: Encodings = new Map();
  /** A reference count: the open response, each `keepAlive`, and each request waiting on this. */
  private users = 1;
  private readonly request: Permit;
  private readonly permits = new Map<FairSemaphore, Permit>();
  private contentOwner?: RequestMemory;
  private keepsParsed = false;

  /** Throws if the account, or the gateway, has too many requests open. */
  constructor(
    readonly account: string,
    requestBytes: number,
    private readonly response: Writable,
  ) {
    this.request = MEMORY.requests.permit(account);
    this.growRequest(Math.max(requestBytes, SMALL_BYTES));
    if (response.destroyed) this.release();
    else response.once('close', this.release);
  }

  /** Ends the permits of a request whose response stays open, and holds no content. */
  releaseEarly(): void {
    if (this.response.destroyed) return;
    this.response.off('close', this.release);
    this.release();
  }

  /** Keeps the permits during the work, even if the client hangs up. Throws if they have ended. */
  keepAlive<Result>(work: () => Promise<Result>): Promise<Result> {
    this.throwIfEnded();
    const result = work();
    this.users++;
    result.then(this.release, this.release);
    return result;
  }

  /** Like `keepAlive`, after queuing for one permit. A request that ends leaves the queue. */
  async withPermit<Result>(semaphore: FairSemaphore, work: () => Promise<Result>): Promise<Result> {
    this.throwIfEnded();
    const permit = this.permitFor(semaphore);
    await permit.growTo(1);
    return this.keepAlive(work).finally(() => permit.release());
  }

  /** Runs work that parses or copies content of this weight. Only large content has to wait. */
  workOn<Result>(weight: number, work: () => Result | Promise<Result>): Result | Promise<Result> {
    if (weight <= SMALL_BYTES) return work();
    this.keepsParsed = true;
    return this.waitToParse(weight)
      .then(() => {
        this.throwIfEnded();
        return work();
      })
      .finally(() => this.afterWork());
  }

  /** Encodes and writes a large reply, unless the client has gone. It counts until written. */
  send<Encoded>(
    weight: number,
    encode: (known: Encodings) => Encoded,
    write: (encoded: Encoded) => Promise<void>,
  ): Promise<void> {
    // An async function would keep `encode`, and so the parsed content, while a slow client reads.
    return this.encodeInTurn(weight, encode)
      .then((encoded) => (encoded === undefined ? undefined : write(encoded)))
      .finally(() => this.permits.get(MEMORY.unread)?.release());
  }

  /** Counts the body by its parsed weight. Throws if it does not fit, or the client has gone. */
  parseBody(parse: (known: Encodings) => unknown): void {
    this.throwIfEnded();
    const weight = weigh(parse(this.encodings));
    this.countEncodings();
    this.growRequest(weight);
  }

  /** The JSON of a message to a service. Its large values are kept for storing the task. */
  encode(message: unknown): string | Pieces {
    if (this.request.amount <= SMALL_BYTES) return stringifyJson(message);
    const pieces = jsonPieces(message, this.encodings, this.request.amount);
    this.countEncodings();
    return pieces;
  }

  /** Counts content of which this much has arrived. For backpressure, it may return a promise. */
  receive(bytes: number): Promise<void> | undefined {
    if (bytes <= SMALL_BYTES || this.users === 0) return undefined;
    const waiting = this.permitFor(MEMORY.received).growTo(bytes);
    if (waiting) this.releaseParsed();
    return waiting;
  }

  /** Waits until a reply may be parsed. The permit ends unless `workOn` follows at once. */
  read(bytes: number): Promise<void> {
    if (bytes <= SMALL_BYTES) return endOfTurn();
    return this.waitToParse(bytes).then(() => {
      setImmediate(() => {
        if (this.keepsParsed) return;
        this.releaseParsed();
        this.dropEncodings();
      });
    });
  }

  /**
   * Releases the `received` and `parsed` permits. Content that is still needed, of `keptWeight`, is
   * counted under `requests` instead. Throws if it does not fit there.
   */
  dropContent(keptWeight = 0): void {
    if (keptWeight > 0) this.throwIfEnded();
    this.growRequest(this.request.amount + keptWeight);
    this.releaseParsed();
    this.permits.get(MEMORY.received)?.release();
  }

  /** Prepares for a long wait on the call that `owner` runs or follows, and keeps `owner` alive. */
  waitOn(owner: RequestMemory): void {
    this.releaseParsed();
    if (owner === this || this.users === 0) return;
    owner.throwIfEnded();
    owner.users++;
    this.contentOwner?.release();
    this.contentOwner = owner;
  }

  private async waitToParse(weight: number): Promise<void> {
    if (this.users === 0) return;
    const parsed = this.permitFor(MEMORY.parsed);
    // Two requests that each waited to enlarge a permit could deadlock.
    if (parsed.amount > 0) parsed.charge(weight);
    else await parsed.growTo(weight);
    await takeTurn(this.account);
  }

  /** Moves content back to `received`, unless it is far heavier parsed than as text. */
  private afterWork(): void {
    if (!this.keepsParsed) return;
    // The delay lets a reply that is waiting for this content use the encodings first.
    setImmediate(() => this.dropEncodings());
    const [received, parsed] = [this.permitFor(MEMORY.received), this.permitFor(MEMORY.parsed)];
    if (parsed.amount > 2 * received.amount) return;
    received.charge(parsed.amount);
    this.releaseParsed();
  }

  private async encodeInTurn<Encoded>(weight: number, encode: (known: Encodings) => Encoded) {
    if (this.response.destroyed) return undefined;
    const waiting = this.permitFor(MEMORY.unread).growTo(weight);
    // Cached encodings are not kept through a wait, because no permit would cover them.
    const known: Encodings = new Map(waiting ? [] : this.encodings);
    await waiting;
    await takeTurn(this.account);
    return this.response.destroyed ? undefined : encode(known);
  }

  /** Counts the cached encodings, or drops them if there is no room. */
  private countEncodings(): void {
    if (this.encodings.size === 0) return;
    let bytes = 0;
    for (const { length } of this.encodings.values()) bytes += length;
    const fits = this.users > 0 && bytes <= MOST_ENCODED_BYTES;
    if (!fits || !this.permitFor(MEMORY.encoded).tryGrowTo(bytes)) this.dropEncodings();
  }

  private dropEncodings(): void {
    this.encodings.clear();
    this.permits.get(MEMORY.encoded)?.release();
  }

  private growRequest(bytes: number): void {
    if (!this.request.tryGrowTo(bytes)) throw overloaded();
  }

  private permitFor(semaphore: FairSemaphore): Permit {
    let permit = this.permits.get(semaphore);
    if (!permit) this.permits.set(semaphore, (permit = semaphore.permit(this.account)));
    return permit;
  }

  private releaseParsed(): void {
    this.keepsParsed = false;
    this.permits.get(MEMORY.parsed)?.release();
  }

  private throwIfEnded(): void {
    if (this.users === 0) throw temporarilyUnavailable('the client has gone');
  }

  private readonly release = (): void => {
    if (--this.users > 0) return;
    this.request.release();
    for (const permit of this.permits.values()) permit.release();
    this.contentOwner?.release();
  };
}
