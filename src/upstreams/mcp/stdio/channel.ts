// JSON-RPC with a server process, a message to a line. Many calls share the one pipe, so:
// - a reply's id is read from the ends of its line, and it is parsed once its call has the memory;
// - a line that is too long fails its own call, and one that is no message is passed over;
// - output that answers no call is read at a limited rate.

import { randomUUID } from 'node:crypto';
import type { ServiceConfig } from '../../../catalog/file/skill-schema.js';
import { stringifyJson, type JsonObject } from '../../../platform/json/json.js';
import { SMALL_BYTES } from '../../../platform/memory/request-memory.js';
import { rpcMessage } from '../../../wire/json-rpc.js';
import { DELIVERY_METHODS } from '../../../wire/mcp/requests.js';
import { progressIn, withProgressToken } from '../../../wire/progress.js';
import type { Exchange, StepOptions } from '../../transport/exchange.js';
import { asFailure, ReplyTooLarge, SkillFailure } from '../../failure.js';
import { NoiseThrottle } from './noise-throttle.js';
import { cancellationOf } from '../session.js';
import type { ServerRequests } from '../server-requests.js';
import { ServerProcess } from './server-process.js';
import { LineSplitter, type Line } from './lines.js';
import type { ProgressListener } from '../../skill.js';

/** Examining a line takes about as long as skipping this many bytes. */
const LINE_COST_BYTES = 4096;
/** The most bytes of a shared server's replies that may wait for their callers' memory. */
const MAX_WAITING_BYTES = 64 * 2 ** 20;

interface Pending extends StepOptions<JsonObject> {
  /** The request's id, which is also its progress token. */
  id: string;
  onProgress?: ProgressListener;
  /** Set while its reply is whole, and waits to be read. */
  reading?: Promise<void>;
  /** While true, no more is read from the server. */
  waitsForMemory?: boolean;
}

export class StdioChannel {
  readonly gone: Promise<void>;
  /** False for a shared server, whose stderr may be about any caller and so is not stored. */
  keepsStderr = true;
  private readonly process: ServerProcess;
  private readonly pending = new Map<string, Pending>();
  private readonly lines = new LineSplitter();
  private readonly noise = new NoiseThrottle({
    pause: () => this.process.stdout?.pause(),
    resume: () => this.resume(),
  });
  private waitingBytes = 0;
  private failure?: SkillFailure;

  constructor(
    private readonly service: ServiceConfig,
    private readonly serverRequests: ServerRequests,
    onExit: () => void,
  ) {
    this.process = new ServerProcess(service, () => {
      this.end();
      onExit();
    });
    this.process.stdout?.on('data', (chunk: Buffer) => this.onData(chunk));
    this.gone = this.process.gone.then((failure) => {
      this.process.closeOutput();
      this.failure = failure.withCause(this.keepsStderr && this.process.stderrTail);
      for (const call of this.pending.values()) if (!call.reading) this.fail(call, failure);
    });
  }

  /** Resolves to the response. `onAbandoned` is called if the exchange ends first. */
  request(
    exchange: Exchange,
    method: string,
    params: JsonObject,
    onAbandoned?: () => void,
  ): Promise<JsonObject> {
    const isDelivery = DELIVERY_METHODS.has(method);
    const onProgress = isDelivery ? exchange.options.onProgress : undefined;
    return exchange.runStep<JsonObject>(isDelivery, (options) => {
      if (this.failure) throw this.failure;
      const call: Pending = { ...options, id: randomUUID(), onProgress };
      this.pending.set(call.id, call);
      const sent = onProgress ? withProgressToken(params, call.id) : params;
      this.process.writeLine(exchange.jsonOf(rpcMessage({ id: call.id, method, params: sent })));
      return {
        wasSent: true,
        waitToBeRead: () => call.reading,
        abort: (failure) => {
          if (!this.pending.has(call.id)) return;
          this.fail(call, failure);
          if (call.reading || !onAbandoned) return;
          this.notify(cancellationOf(call.id));
          onAbandoned();
        },
      };
    });
  }

  notify(message: JsonObject): void {
    this.process.writeLine(stringifyJson(rpcMessage(message)));
  }

  end(): void {
    this.process.end();
  }

  private onData(chunk: Buffer): void {
    let maxBytes = SMALL_BYTES;
    for (const call of this.pending.values()) maxBytes = Math.max(maxBytes, call.maxBytes);
    let counted = 0;
    for (const [line, end] of this.lines.split(chunk, maxBytes)) {
      const unanswered = this.pending.size;
      const isBeingRead = this.onLine(line);
      if (isBeingRead || this.pending.size < unanswered) this.noise.reset();
      else
        this.noise.count(Math.max(end - counted, Math.min(line.bytes, maxBytes), LINE_COST_BYTES));
      counted = end;
      if (this.noise.isWaiting) return this.process.stdout?.unshift(chunk.subarray(end));
    }
    const { unfinished } = this.lines;
    const keptBytes = unfinished?.chunks ? unfinished.bytes : 0;
    this.noise.count(Math.max(chunk.length - counted - keptBytes, 0));
    // The id may be at the line's end. But unless the server is shared, all calls are one
    // account's.
    const [oldest] = this.pending.values();
    if (oldest && keptBytes > 0 && !this.service.shared) {
      void this.holdBack(oldest, oldest.memory?.receive(keptBytes));
    }
  }

  /** Returns whether the line is a large reply, which is read later. */
  private onLine(line: Line): boolean {
    const call = line.ids.map((id) => this.pending.get(id)).find(Boolean);
    if (call?.reading) return false;
    if (call) {
      this.onReply(call, line);
      return call.reading !== undefined;
    }
    const message = line.withoutNoise();
    if (message) return this.onLine(message);
    this.readServerMessage(line);
    return false;
  }

  private onReply(call: Pending, line: Line): void {
    if (line.bytes > call.maxBytes) return this.fail(call, new ReplyTooLarge(call.maxBytes));
    if (line.bytes <= SMALL_BYTES) return this.read(call, line);
    call.reading = this.reserveMemory(call, line.bytes).then(() => {
      call.reading = undefined;
      this.read(call, line);
    });
  }

  private async reserveMemory(call: Pending, bytes: number): Promise<void> {
    const waiting = call.memory?.receive(bytes);
    if (!this.service.shared) {
      await this.holdBack(call, waiting);
    } else if (waiting) {
      // Holding the server back would make every account wait for this one.
      if (this.waitingBytes + bytes > MAX_WAITING_BYTES) {
        return this.fail(call, new SkillFailure('the account has no room for the reply'));
      }
      this.waitingBytes += bytes;
      await waiting;
      this.waitingBytes -= bytes;
    }
    if (this.pending.has(call.id)) await call.memory?.read(bytes);
  }

  private async holdBack(call: Pending, waiting: Promise<void> | undefined): Promise<void> {
    if (!waiting) return;
    call.waitsForMemory = true;
    this.process.stdout?.pause();
    await waiting;
    call.waitsForMemory = false;
    this.resume();
  }

  private resume(): void {
    const { stdout } = this.process;
    if (!stdout?.isPaused() || this.noise.isWaiting) return;
    if (![...this.pending.values()].some(({ waitsForMemory }) => waitsForMemory)) stdout.resume();
  }

  private read(call: Pending, line: Line): void {
    if (!this.pending.has(call.id)) return;
    try {
      const message = line.message();
      // Anything else is a log line that quotes the request.
      if (message?.id !== call.id || message.method !== undefined) return;
      this.pending.delete(call.id);
      this.resume();
      call.resolve(message);
    } catch (error) {
      this.fail(call, asFailure(error));
    }
  }

  /** A line that answers no call may be a call's progress, or a request of the server's. */
  private readServerMessage(line: Line): void {
    if (!line.mayBeRequest) return;
    try {
      const message = line.message();
      if (message?.method === undefined) return;
      const progress = progressIn(message);
      if (progress) this.pending.get(progress.progressToken)?.onProgress?.(progress);
      if (message.id === undefined || this.process.isBackedUp) return;
      void this.serverRequests.answer(message).then((response) => this.notify(response));
    } catch {
      // No call waits for it.
    }
  }

  private fail(call: Pending, failure: SkillFailure): void {
    this.pending.delete(call.id);
    this.resume();
    call.reject(failure);
  }
}
