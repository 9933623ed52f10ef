import type { Dispatcher } from 'undici';
import { stringifyJson, type JsonObject } from '../../platform/json/json.js';
import { Pieces } from '../../platform/json/pieces.js';
import { USER_AGENT } from '../../platform/version.js';
import type { Connections } from './connections.js';
import { withoutCredentials } from './redaction.js';
import { SkillFailure, TimedOut } from '../failure.js';
import type { CredentialProvider, Credentials } from './credentials.js';
import type { UsageMeter } from '../billing/usage-meter.js';
import type { Reply } from './reply.js';
import { RoundTrip, type EventListener } from './round-trip.js';
import type { Destination } from './destination.js';
import type { Elicitation, PieceListener, ProgressListener, ReplyMemory } from '../skill.js';

// A low replyBytes is meant for answers, and must not shut out an agent's card or a list of tools.
const SET_UP_BYTES = 8 * 2 ** 20;
const LARGE_BODY_LENGTH = 2 ** 16;
// As long as a connection may take, since a cancel often needs a new one.
export const NOTIFICATION_LIMITS = { timeoutMs: 5000, replyBytes: 2 ** 14 };
const FINISHED = new SkillFailure('the exchange is over');

export interface HttpRequest {
  method: Dispatcher.HttpMethod;
  path: string;
  /** In lower case. The skill's configured headers replace these, but cookies add up. */
  headers: Record<string, string>;
  json?: JsonObject;
  /** Any other body. Its type replaces a configured Content-Type. */
  body?: { type: string; content?: string | Buffer; json?: unknown };
  /** With it, a 2xx event stream is passed on as it arrives, and not kept. */
  onEvent?: EventListener;
  /** Called when the reply's headers have come. */
  onOpen?: () => void;
  /** Sees each event of a stream as it arrives, heartbeats too, and changes nothing. */
  watchEvent?: (data: string, name?: string) => void;
}

export function pathOf(url: URL): string {
  return url.pathname + url.search;
}

/** Lets a large body be freed once it is sent. undici would keep a Buffer until the reply ends. */
function* handOver(chunks: Buffer[]): Generator<Buffer> {
  yield* chunks.splice(0);
}

/** The request or wait in progress. */
type Step = Pick<RoundTrip, 'abort'> & Partial<RoundTrip>;

export interface StepOptions<T> {
  maxBytes: number;
  memory?: ReplyMemory;
  resolve: (value: T) => void;
  reject: (failure: SkillFailure) => void;
}

interface ExchangeOptions {
  destination: Destination;
  timeoutMs: number;
  replyBytes: number;
  traceparent?: string;
  memory?: ReplyMemory;
  /** Present if the skill's cost depends on its reply. */
  usage?: UsageMeter;
  elicitation?: Elicitation;
  onProgress?: ProgressListener;
  /** Shows, as progress, a piece of an answer that is kept whole. Present with `onProgress`. */
  onPreview?: PieceListener;
  onEnd?: (ending: SkillFailure) => void;
}

/**
 * A series of requests to a service, one at a time, under one timeout. The request that carries the
 * caller's message is the "delivery", and a call that never sent it is free. Every request gets the
 * destination's headers and credentials. Its path must come from `destination.url` or
 * `destination.fill()`, because placeholders are not filled in here.
 */
export class Exchange {
  /** Why the exchange ended. It is set after a success too, to FINISHED. */
  ending?: SkillFailure;
  /** How long a request stays open after the end, so that A2A can learn which task to cancel. */
  lingerMs = 0;
  private step?: Step;
  private delivery?: { wasSent: boolean; reply?: Reply };
  private credentials?: Credentials;
  /** The `{caller.jwt}` of the last request. */
  private jwt?: string;
  private timer: NodeJS.Timeout;
  private timesOutAt: number;
  private pausedAt?: number;

  constructor(
    readonly connections: Connections,
    readonly options: ExchangeOptions,
  ) {
    this.timer = setTimeout(() => this.timeOut(), options.timeoutMs);
    this.timesOutAt = performance.now() + options.timeoutMs;
  }

  get isTimeoutPaused(): boolean {
    return this.pausedAt !== undefined;
  }

  /** Stops the clock while the service waits for the caller. */
  pauseTimeout(): void {
    clearTimeout(this.timer);
    this.pausedAt = performance.now();
  }

  resumeTimeout(): void {
    const now = performance.now();
    this.timesOutAt += now - (this.pausedAt ?? now);
    this.pausedAt = undefined;
    if (!this.ending) this.timer = setTimeout(() => this.timeOut(), this.timesOutAt - now);
  }

  /** Whether the caller's message may have reached the service. */
  get wasDelivered(): boolean {
    return this.delivery?.wasSent ?? false;
  }

  get destination(): Destination {
    return this.options.destination;
  }

  /** The reply to the caller's message, from its first byte until the exchange ends. */
  get deliveryReply(): Reply | undefined {
    return this.delivery?.reply;
  }

  /** Sends the request that carries the caller's message. */
  deliver(request: HttpRequest): Promise<Reply> {
    return this.send(request, true);
  }

  send(request: HttpRequest, isDelivery = false): Promise<Reply> {
    const provider = this.connections.providerFor(this.destination);
    if (provider) return this.sendAuthenticated(provider, request, isDelivery);
    return this.dispatch(request, isDelivery);
  }

  jsonOf(message: unknown): string | Pieces {
    return this.options.memory?.encode?.(message) ?? stringifyJson(message);
  }

  withoutCredentials(text: string): string {
    const sent = { ...this.destination.headers, ...this.credentials };
    return withoutCredentials(text, this.connections.service, sent, this.jwt);
  }

  notify(request: HttpRequest): void {
    notify(this.connections, this.options.destination, request);
  }

  pause(milliseconds: number): Promise<void> {
    return new Promise((resolve, reject) => {
      this.endStep();
      const timer = setTimeout(resolve, milliseconds);
      this.step = {
        abort(failure) {
          clearTimeout(timer);
          reject(failure);
        },
      };
    });
  }

  /** Closes whatever is open. The step that is waiting, and every later one, throws `ending`. */
  end(ending = FINISHED): void {
    if (this.ending) return;
    const { step, wasDelivered } = this;
    this.ending = ending;
    // The run outlives the exchange until it is saved, and must not keep the reply alive.
    this.step = undefined;
    this.delivery = { wasSent: wasDelivered };
    clearTimeout(this.timer);
    this.options.onEnd?.(ending);
    step?.detachMemory?.();
    if (this.lingerMs > 0 && wasDelivered) setTimeout(() => step?.abort(ending), this.lingerMs);
    else step?.abort(ending);
  }

  private async sendAuthenticated(
    provider: CredentialProvider,
    request: HttpRequest,
    isDelivery: boolean,
  ) {
    const { destination } = this;
    const credentials = await this.waitFor(() => provider.credentialsFor(destination));
    const reply = await this.dispatch(request, isDelivery, credentials);
    if (reply.status !== 401 || this.ending) return reply;
    const replacement = provider.replace(credentials, destination);
    if (!replacement) return reply;

    // A 401 says that the service did not act on the request. Nothing else allows sending it again.
    if (isDelivery) this.delivery = undefined;
    const second = await this.dispatch(request, isDelivery, await this.waitFor(() => replacement));
    if (second.status === 401) provider.replacementRefused(destination);
    return second;
  }

  /** Waits for shared work. If the exchange ends first, the wait rejects and the work goes on. */
  waitFor<T>(start: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.endStep();
      this.step = { abort: reject };
      start().then(resolve, reject);
    });
  }

  /** Makes one request, over any transport. */
  runStep<T>(
    isDelivery: boolean,
    begin: (options: StepOptions<T>) => Step & { wasSent: boolean },
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      this.endStep();
      const { replyBytes, memory } = this.options;
      const isSetUp = !isDelivery && !this.delivery;
      const maxBytes = isSetUp ? Math.max(replyBytes, SET_UP_BYTES) : replyBytes;
      const step = begin({ maxBytes, memory, resolve, reject });
      this.step = step;
      if (isDelivery) this.delivery = step;
    });
  }

  private dispatch(
    request: HttpRequest,
    isDelivery: boolean,
    credentials?: Credentials,
  ): Promise<Reply> {
    return this.runStep(isDelivery, ({ maxBytes, memory, resolve, reject }) => {
      const { circuit, pool } = this.connections;
      const { onOpen, onEvent, watchEvent } = request;
      const trip = new RoundTrip({
        maxBytes,
        memory,
        resolve,
        reject,
        circuit,
        onOpen,
        onEvent,
        watchEvent,
      });
      this.credentials = credentials;
      pool.dispatch(this.encode(request), trip);
      return trip;
    });
  }

  private endStep(): void {
    if (this.ending) throw this.ending;
    // A stream whose reader has had enough may still be open.
    this.step?.abort(FINISHED);
  }

  private timeOut(): void {
    const waiting = this.step?.waitToBeRead?.();
    // A reply that arrived in time does not time out while it waits for memory.
    if (waiting) return void waiting.then(() => setImmediate(() => this.timeOut()));
    this.end(new TimedOut(this.options.timeoutMs));
  }

  private encode(request: HttpRequest): Dispatcher.DispatchOptions {
    const { method, path, json, body } = request;
    const { destination, traceparent } = this.options;
    const headers: Record<string, string | undefined> = {
      'user-agent': USER_AGENT,
      'content-type': json && 'application/json',
    };
    const signed = destination.sign?.();
    const configured = signed?.headers ?? destination.headers;
    this.jwt = signed?.jwt;
    Object.assign(headers, request.headers, configured, this.credentials);
    if (traceparent) headers.traceparent = traceparent;
    if (body) headers['content-type'] = body.type;
    if (request.headers.cookie && configured.cookie) {
      headers.cookie = `${configured.cookie}; ${request.headers.cookie}`;
    }
    const value = json ?? body?.json;
    const content = value === undefined ? body?.content : this.jsonOf(value);
    // Some servers refuse an empty body that is said to be JSON.
    if (content === undefined && method !== 'GET') headers['content-type'] = undefined;
    if (!(content instanceof Pieces) && (content?.length ?? 0) < LARGE_BODY_LENGTH) {
      return { method, path, headers, body: content, idempotent: false };
    }
    const bytes = Pieces.of(content!);
    headers['content-length'] = String(bytes.length);
    // undici documents iterable bodies, but its types lack them.
    const chunks = handOver(bytes.buffers) as unknown as Buffer;
    return { method, path, headers, body: chunks, idempotent: false };
  }
}

/** Sends a request whose answer changes nothing, such as a cancel, unless too many are open. */
export function notify(
  connections: Connections,
  destination: Destination,
  request: HttpRequest,
): void {
  const { notifications } = connections;
  if (!notifications.hasRoomFor(destination.account)) return;
  notifications.take(destination.account);
  const onEnd = (): void => notifications.free(destination.account);
  const exchange = new Exchange(connections, { ...NOTIFICATION_LIMITS, destination, onEnd });
  connections.closeAfter(exchange.deliver(request).finally(() => exchange.end()));
}
