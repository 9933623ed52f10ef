// JSON-RPC with a server process, a message to a line. Many calls share the one pipe, so:
// - a reply is told from its ends, and parsed only once its own call has room for it;
// - a line that is too long fails its own call, and one that is no message is passed over.

import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import type { ServiceConfig } from '../../catalog/file/skill-schema.js';
import {
  isJsonObject,
  JsonTooDeepError,
  parseJson,
  stringifyJson,
  type JsonObject,
} from '../../platform/json/json.js';
import { SMALL_BYTES } from '../../platform/memory/request-memory.js';
import { MAX_RPC_DEPTH, rpcMessage } from '../../wire/json-rpc.js';
import { progressIn, withProgressToken } from '../../wire/progress.js';
import type { Exchange, StepOptions } from '../transport/exchange.js';
import { asFailure, malformed, ReplyTooLarge, SkillFailure } from '../failure.js';
import { answerTo, cancellationOf } from './session.js';
import { ServerProcess } from './server-process.js';
import type { ProgressListener } from '../skill.js';

const NEWLINE = 0x0a;
// A response has one large member, its result or error, so its id is near one end or the other.
const END_BYTES = 256;
const OUR_ID = /"id"\s*:\s*"([\da-f-]{36})"/g;
/** Of a shared server's replies, those that wait for their callers' room. */
const MAX_WAITING_BYTES = 64 * 2 ** 20;

interface Pending extends StepOptions<JsonObject> {
  /** Also its progress token. */
  id: string;
  onProgress?: ProgressListener;
  /** Set while its reply is whole, and waits to be read. */
  reading?: Promise<void>;
  /** While true, no more is read from the server. */
  isOutOfRoom?: boolean;
}

/** The bytes of one line as they arrive. Past its limit, only its two ends are kept. */
class Line {
  bytes = 0;
  chunks?: Buffer[] = [];
  private head = '';
  private tail = '';

  add(chunk: Buffer, maxBytes: number): void {
    if (this.bytes < END_BYTES) this.head += chunk.toString('latin1', 0, END_BYTES);
    this.tail = (this.tail + chunk.subarray(-END_BYTES).toString('latin1')).slice(-END_BYTES);
    this.bytes += chunk.length;
    if (this.bytes > maxBytes) this.chunks = undefined;
    this.chunks?.push(chunk);
  }

  get ids(): string[] {
    return [...`${this.head}\n${this.tail}`.matchAll(OUR_ID)].map(([, id = '']) => id);
  }

  get mayBeRequest(): boolean {
    return this.bytes <= SMALL_BYTES && `${this.head}${this.tail}`.includes('"method"');
  }

  /** Its message, if it has one. Noise that had no line end of its own may come before it. */
  message(): JsonObject | undefined {
    const whole = Buffer.concat(this.chunks ?? []);
    const start = this.head.search(/\{\s*"(jsonrpc|id|result|error|method)"/);
    const bytes = whole.subarray(Math.max(start, 0));
    if (!isUtf8(bytes)) throw malformed('the reply is not UTF-8 text');
    try {
      const message = parseJson(bytes.toString(), MAX_RPC_DEPTH);
      return isJsonObject(message) ? message : undefined;
    } catch (error) {
      if (error instanceof JsonTooDeepError) throw malformed(error.message);
      return undefined;
    }
  }
}

export class StdioChannel {
  readonly gone: Promise<void>;
  /** What a shared server says may be about any caller, so it is kept with no task. */
  keepsLastWords = true;
  private readonly process: ServerProcess;
  private readonly pending = new Map<string, Pending>();
  private line = new Line();
  private waitingBytes = 0;
  private failure?: SkillFailure;

  constructor(
    private readonly service: ServiceConfig,
    onExit: () => void,
  ) {
    this.process = new ServerProcess(service, () => {
      this.end();
      onExit();
    });
    this.process.stdout?.on('data', (chunk: Buffer) => this.onData(chunk));
    this.gone = this.process.gone.then((failure) => {
      this.process.closeOutput();
      this.failure = failure.withCause(this.keepsLastWords && this.process.lastWords);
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
    const isDelivery = method === 'tools/call';
    const onProgress = isDelivery ? exchange.options.onProgress : undefined;
    return exchange.runStep<JsonObject>(isDelivery, (options) => {
      if (this.failure) throw this.failure;
      const call: Pending = { ...options, id: randomUUID(), onProgress };
      this.pending.set(call.id, call);
      const sent = onProgress ? withProgressToken(params, call.id) : params;
      this.notify({ id: call.id, method, params: sent });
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
    let start = 0;
    for (let end; (end = chunk.indexOf(NEWLINE, start)) !== -1; start = end + 1) {
      const { line } = this;
      this.line = new Line();
      line.add(chunk.subarray(start, end), maxBytes);
      this.onLine(line);
    }
    if (start === chunk.length) return;
    this.line.add(chunk.subarray(start), maxBytes);
    // Whose reply this is shows only at its end. Unless the server is shared, it is one account's.
    const [oldest] = this.pending.values();
    if (oldest && this.line.chunks && !this.service.shared) {
      void this.holdBack(oldest, oldest.memory?.receive(this.line.bytes));
    }
  }

  private onLine(line: Line): void {
    const call = line.ids.map((id) => this.pending.get(id)).find(Boolean);
    if (!call) return this.readAside(line);
    if (call.reading) return;
    if (line.bytes > call.maxBytes) return this.fail(call, new ReplyTooLarge(call.maxBytes));
    if (line.bytes <= SMALL_BYTES) return this.read(call, line);
    call.reading = this.makeRoom(call, line.bytes).then(() => {
      call.reading = undefined;
      this.read(call, line);
    });
  }

  private async makeRoom(call: Pending, bytes: number): Promise<void> {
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
    call.isOutOfRoom = true;
    this.process.stdout?.pause();
    await waiting;
    call.isOutOfRoom = false;
    this.resume();
  }

  private resume(): void {
    const { stdout } = this.process;
    if (!stdout?.isPaused()) return;
    if (![...this.pending.values()].some(({ isOutOfRoom }) => isOutOfRoom)) stdout.resume();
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
  private readAside(line: Line): void {
    if (!line.mayBeRequest) return;
    try {
      const message = line.message();
      if (message?.method === undefined) return;
      const progress = progressIn(message);
      if (progress) this.pending.get(progress.progressToken)?.onProgress?.(progress);
      if (message.id !== undefined && !this.process.isBackedUp) this.notify(answerTo(message));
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
