import { finished } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { Circuit } from './capacity.js';
import { codingsOf, decompression, type Decompression } from './decoding.js';
import { eventReader } from './event-stream.js';
import { asFailure, malformed, noConnection, ReplyTooLarge, SkillFailure } from '../failure.js';
import { Reply, type ReplyHeaders } from './reply.js';
import type { ReplyMemory } from '../skill.js';

const SMALL_EVENT_BYTES = 2 ** 14;

type Controller = Dispatcher.DispatchController;

/**
 * Takes the `data` of one server-sent event. Returning true ends the stream early. `forget` says
 * that nothing so far is kept, so that it no longer counts towards the reply's size.
 */
export type EventListener = (data: string) => boolean | 'forget' | void;

interface RoundTripOptions {
  circuit: Circuit;
  memory?: ReplyMemory;
  maxBytes: number;
  onOpen?: () => void;
  onEvent?: EventListener;
  watchEvent?: (data: string, name?: string) => void;
  resolve: (reply: Reply) => void;
  reject: (failure: SkillFailure) => void;
}

/** One HTTP request and its reply, as an undici handler. */
export class RoundTrip implements Dispatcher.DispatchHandler {
  /** Whether the request may have reached the service. */
  wasSent = false;
  /** Set once its headers have come. */
  reply!: Reply;
  private isOver = false;
  private isSatisfied = false;
  /** The body's size so far, once decompressed. */
  private bytes = 0;
  private wireBytes = 0;
  private forgottenWireBytes = 0;
  private lastChunkBytes = 0;
  private codings: string[] = [];
  private decompression?: Decompression;
  private controller?: Controller;
  private readEvents?: (chunk?: Buffer) => void;
  /** For a stream that is kept whole. */
  private watchEvents?: (chunk?: Buffer) => void;
  /** The queue of work on the bytes received. A job that returns a promise pauses the queue. */
  private readonly jobs: (() => Promise<void> | void)[] = [];
  private waiting?: Promise<void>;
  /** The reply, or a large event, has arrived whole and is not read yet. */
  private hasUnread = false;

  constructor(private readonly options: RoundTripOptions) {}

  /** The pending wait for memory, if the reply or event that it delays has fully arrived. */
  waitToBeRead(): Promise<void> | undefined {
    return this.hasUnread ? this.waiting : undefined;
  }

  /** A request that outlives its call must not reserve memory, as nobody would release it. */
  detachMemory(): void {
    this.options.memory = undefined;
  }

  abort(failure: SkillFailure): void {
    if (this.isOver) return;
    this.isOver = true;
    this.options.reject(failure);
    this.decompression?.output.destroy();
    this.controller?.abort(failure);
  }

  onRequestStart(controller: Controller): void {
    this.options.circuit.connected();
    this.controller = controller;
    // Either the exchange ended while this waited for a connection, or undici is trying again.
    if (this.isOver || this.wasSent) controller.abort(new SkillFailure('the connection was lost'));
    else this.wasSent = true;
  }

  onResponseStart(_controller: Controller, status: number, headers: ReplyHeaders): void {
    this.reply = new Reply(status, headers, this.options.memory?.encodings);
    this.options.onOpen?.();
    const encoding = headers['content-encoding'];
    if (encoding) this.codings = codingsOf(encoding);
    const { onEvent, watchEvent: onAnyData } = this.options;
    if (!(onEvent ?? onAnyData) || !this.reply.isEventStream) return;
    if (onEvent && this.reply.isOk) {
      const onData = (data: string): void => this.onEvent(data);
      this.readEvents = eventReader(this.reply.type, { onData, onAnyData });
    } else if (onAnyData) {
      this.watchEvents = eventReader(this.reply.type, { onAnyData });
    }
  }

  onResponseData(_controller: Controller, chunk: Buffer): void {
    if (chunk.length === 0 || this.isOver) return;
    this.wireBytes += chunk.length;
    if (this.codings.length === 0) return this.onBodyData(chunk);
    try {
      (this.decompression ??= this.startDecompression(chunk)).input.write(chunk);
    } catch (error) {
      return this.giveUpBody(asFailure(error));
    }
    this.countBytes();
  }

  onResponseEnd(): void {
    this.controller = undefined;
    if (this.decompression) this.decompression.input.end();
    else this.onBodyEnd();
  }

  onResponseError(_controller: Controller, error: Error): void {
    this.controller = undefined;
    this.schedule(() => this.abort(this.wasSent ? asFailure(error) : noConnection(error)));
  }

  private startDecompression(firstBytes: Buffer): Decompression {
    const started = decompression(this.codings, firstBytes);
    started.output.on('data', (chunk: Buffer) => this.onBodyData(chunk));
    finished(started.output, (error) => {
      if (!error) return this.onBodyEnd();
      const failure = malformed('the reply is not compressed as its Content-Encoding says');
      this.schedule(() => this.giveUpBody(failure.withCause(error.message)));
    });
    return started;
  }

  /** A refusal still has its status, when its body cannot be read. */
  private giveUpBody(failure: SkillFailure): void {
    this.reply.chunks.length = 0;
    if (!this.reply.isOk) this.options.resolve(this.reply);
    this.abort(failure);
  }

  private onBodyData(chunk: Buffer): void {
    this.bytes += chunk.length;
    this.lastChunkBytes = chunk.length;
    if (this.bytes <= this.options.maxBytes) {
      if (this.readEvents) this.feedEvents(chunk);
      else this.reply.chunks.push(chunk);
      this.watch(chunk);
    }
    this.countBytes();
  }

  private countBytes(): void {
    const { maxBytes } = this.options;
    const wireBytes = this.wireBytes - this.forgottenWireBytes;
    // Compression can make bytes longer, but never twice as long.
    if (this.bytes > maxBytes || wireBytes > 2 * maxBytes) {
      return this.abort(new ReplyTooLarge(maxBytes));
    }
    this.schedule(() => this.options.memory?.receive(Math.max(this.bytes, wireBytes)));
  }

  private onBodyEnd(): void {
    if (this.readEvents) this.feedEvents();
    this.watch();
    this.hasUnread = true;
    if (!this.readEvents) this.schedule(() => this.options.memory?.read(this.bytes));
    this.schedule(() => {
      this.isOver = true;
      this.options.resolve(this.reply);
    });
  }

  private feedEvents(chunk?: Buffer): void {
    try {
      this.readEvents?.(chunk);
    } catch (error) {
      this.schedule(() => this.abort(asFailure(error)));
    }
  }

  private watch(chunk?: Buffer): void {
    try {
      this.watchEvents?.(chunk);
    } catch {
      // Stop watching. The code that reads the whole body reports any fault in it.
      this.watchEvents = undefined;
    }
  }

  private onEvent(data: string): void {
    if (Buffer.byteLength(data) > SMALL_EVENT_BYTES) {
      this.schedule(() => {
        this.hasUnread = true;
        return this.options.memory?.read(this.bytes);
      });
    }
    this.schedule(() => {
      this.hasUnread = this.controller === undefined;
      const verdict = this.isSatisfied || this.options.onEvent?.(data);
      if (verdict === 'forget') this.forget();
      this.isSatisfied = verdict === true;
      if (this.isSatisfied) this.options.resolve(this.reply);
    });
  }

  /** Resets the size count, but for bytes that may belong to the next or a queued event. */
  private forget(): void {
    if (this.jobs.length > 0) return;
    this.bytes = Math.min(this.bytes, this.lastChunkBytes);
    this.forgottenWireBytes = this.wireBytes;
  }

  private schedule(job: () => Promise<void> | void): void {
    this.jobs.push(job);
    if (!this.waiting) this.runJobs();
  }

  private runJobs(): void {
    try {
      this.waiting = undefined;
      while (!this.isOver && !this.waiting && this.jobs.length > 0) {
        this.waiting = this.jobs
          .shift()?.()
          ?.then(() => this.runJobs());
      }
    } catch (error) {
      this.abort(asFailure(error));
    }
    if (this.isOver) return;
    if (this.waiting) this.pause();
    else this.resume();
  }

  private pause(): void {
    this.decompression?.output.pause();
    // Paused at its last byte, undici would lose the reply if the service closed the connection.
    if (this.wireBytes !== Number(this.reply.header('content-length'))) this.controller?.pause();
  }

  private resume(): void {
    this.decompression?.output.resume();
    this.controller?.resume();
  }
}
