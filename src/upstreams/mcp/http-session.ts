// One session with an MCP server, over the Streamable HTTP transport.

import { randomUUID } from 'node:crypto';
import type { JsonObject } from '../../platform/json/json.js';
import { INVALID_PARAMS, rpcMessage } from '../../wire/json-rpc.js';
import {
  DELIVERY_METHODS,
  handshake,
  offersStateless,
  STATELESS_REVISION,
  TRANSPORT_ERRORS,
} from '../../wire/mcp/requests.js';
import { progressIn, withProgressToken } from '../../wire/progress.js';
import type { Connections } from '../transport/connections.js';
import { Exchange, notify, pathOf, type HttpRequest } from '../transport/exchange.js';
import { SkillFailure } from '../failure.js';
import { cancellationOf, handshakeParams, modesOf, OutOfDate, Session } from './session.js';
import {
  boundedId,
  errorOfReply,
  parseRpc,
  readShape,
  refusal,
  resultOf,
  resultOfReply,
  unexpectedStatus,
  type Reply,
} from '../transport/reply.js';
import type { Destination } from '../transport/destination.js';

const LONGEST_STREAM_MS = 86_400_000;
const STREAM_PATIENCE_MS = 250;
/** A server of any revision may answer a probe with these, so they fail the call. */
const UNAVAILABLE_STATUSES = new Set([401, 408, 429, 502, 503, 504]);

interface Response {
  reply: Reply;
  /** Throws if the server answered with an error, or not at all. */
  result: () => JsonObject;
}

const sessionIdOf = (reply: Reply) => boundedId('session id', reply.header('mcp-session-id'));

export class HttpSession extends Session {
  /** Its key in the pool of sessions, once it is there. */
  key = '';
  /** The probe got a status that may be a passing fault, or an older server's refusal. */
  isInDoubt = false;
  private holders = 1;
  private listener?: Exchange;

  constructor(
    private readonly connections: Connections,
    /** The destination for the session's own requests, such as the one that ends it. */
    public opener: Destination,
  ) {
    super();
  }

  hold(): this {
    this.holders++;
    return this;
  }

  /** The session ends when neither the pool nor a call holds it. */
  release(): void {
    if (--this.holders === 0) this.endAtServer();
  }

  /** Says whether the server speaks the stateless revision. */
  async discover(exchange: Exchange): Promise<boolean> {
    this.revision = STATELESS_REVISION;
    const { reply, result } = await this.send(exchange, 'server/discover', {});
    // The official Python server opens a session even for a request that it refuses.
    this.revision = undefined;
    this.id = sessionIdOf(reply);
    this.endAtServer();
    if (UNAVAILABLE_STATUSES.has(reply.status)) throw unexpectedStatus(reply);
    const wasInDoubt = this.isInDoubt;
    this.isInDoubt = reply.status === 403 || reply.status >= 500;
    if (this.isInDoubt && !wasInDoubt) return this.discover(exchange);
    try {
      this.about = result();
      if (offersStateless(this.about)) this.revision = STATELESS_REVISION;
    } catch {
      // Older servers refuse this request in many ways. If one is broken, the handshake says so.
    }
    return this.isStateless;
  }

  async shakeHands(exchange: Exchange): Promise<void> {
    const { reply, result } = await this.send(
      exchange,
      'initialize',
      handshakeParams(modesOf(exchange)),
    );
    this.id = sessionIdOf(reply);
    this.about = result();
    this.revision = readShape(handshake, this.about).protocolVersion;
    await exchange.send(this.post(exchange.destination, { method: 'notifications/initialized' }));
  }

  async request(
    exchange: Exchange,
    method: string,
    params: JsonObject,
    mirrored?: Record<string, string>,
  ): Promise<JsonObject> {
    // A session outlasts the caller's token that opened it, and an expired one cannot be exchanged.
    if (exchange.destination.subjectToken) this.opener = exchange.destination;
    const mayAsk = this.id !== undefined && exchange.options.elicitation?.held;
    if (mayAsk && !this.listener) await this.listen(exchange);
    const { reply, result } = await this.send(exchange, method, params, mirrored);
    if (await this.isOutOfDate(exchange, reply)) {
      const detail = `the server refused the session: HTTP ${reply.status}`;
      const wasUnread = this.id !== undefined || !exchange.wasDelivered;
      throw new OutOfDate(detail, wasUnread).withCause(errorOfReply(reply)?.words);
    }
    if (reply.status === 413) throw refusal(reply);
    return result();
  }

  private async isOutOfDate(exchange: Exchange, reply: Reply): Promise<boolean> {
    const code = errorOfReply(reply)?.code;
    if (this.id === undefined) return TRANSPORT_ERRORS.has(code);
    if ((reply.status !== 400 && reply.status !== 404) || code === INVALID_PARAMS) return false;
    // Servers use these statuses both for a lost session and for a call that ran and failed. If a
    // harmless tools/list gets the same status, the session is lost.
    return (await this.send(exchange, 'tools/list', {})).reply.status === reply.status;
  }

  /** Many servers ask on the session's own stream, and drop the question if that is not open. */
  private async listen(exchange: Exchange): Promise<void> {
    const { destination } = exchange;
    const options = { destination, timeoutMs: LONGEST_STREAM_MS, replyBytes: 0 };
    const listener = (this.listener = new Exchange(this.connections, options));
    const opened = new Promise<void>((onOpen) => {
      const onEvent = (data: string) => {
        this.answerIfRequest(parseRpc(data), destination.subjectToken ? this.opener : destination);
        return 'forget' as const;
      };
      const onClose = (isOffered: boolean): void => {
        listener.end();
        onOpen();
        // The next call opens it again, unless the server has no such stream.
        if (isOffered) this.listener = undefined;
      };
      const request = { ...this.post(destination, {}), json: undefined, onOpen, onEvent };
      listener.send({ ...request, method: 'GET' }).then(
        (reply) => onClose(reply.isOk && reply.isEventStream),
        () => onClose(true),
      );
    });
    // Some servers send no headers until the stream's first event.
    await Promise.race([opened, exchange.pause(STREAM_PATIENCE_MS)]);
  }

  private answerIfRequest(message: JsonObject, destination: Destination, exchange?: Exchange) {
    if (message.method === undefined || message.id === undefined) return;
    void this.serverRequests.answer(message, exchange).then((response) => {
      notify(this.connections, destination, this.post(destination, response));
    });
  }

  private endAtServer(): void {
    this.listener?.end();
    if (this.id === undefined) return;
    const request = this.post(this.opener, {});
    notify(this.connections, this.opener, { ...request, method: 'DELETE', json: undefined });
    this.id = undefined;
  }

  private async send(
    exchange: Exchange,
    method: string,
    params: JsonObject,
    mirrored?: Record<string, string>,
  ): Promise<Response> {
    const { destination } = exchange;
    const id = randomUUID();
    const isDelivery = DELIVERY_METHODS.has(method);
    const headers = this.isStateless ? { 'mcp-method': method, ...mirrored } : {};
    const onProgress = isDelivery ? exchange.options.onProgress : undefined;
    const whole = this.withMeta(params, modesOf(exchange));
    const sent = onProgress ? withProgressToken(whole, id) : whole;
    const request = this.post(destination, { id, method, params: sent }, headers);

    let streamed: JsonObject | undefined;
    request.onEvent = (data) => {
      const message = parseRpc(data, exchange.options.memory?.encodings);
      const progress = onProgress && progressIn(message);
      if (progress?.progressToken === id) {
        onProgress?.(progress);
        return 'forget';
      }
      if (message.method === undefined && message.id === id) streamed = message;
      this.answerIfRequest(message, destination, exchange);
      return streamed !== undefined;
    };
    const reply = await exchange.send(request, isDelivery).catch((error) => {
      // In the stateless revision, closing the connection is the cancellation.
      if (isDelivery && exchange.wasDelivered && !this.isStateless) {
        exchange.notify(this.post(destination, cancellationOf(id)));
      }
      throw error;
    });
    const result = (): JsonObject => {
      if (streamed) return resultOf(streamed);
      if (!reply.isOk || !reply.isEventStream) return resultOfReply(reply);
      throw new SkillFailure('the stream ended before the result');
    };
    return { reply, result };
  }

  private post(
    destination: Destination,
    message: JsonObject,
    more?: Record<string, string>,
  ): HttpRequest {
    const headers = {
      accept: 'application/json, text/event-stream',
      ...(this.revision && { 'mcp-protocol-version': this.revision }),
      ...(this.id && { 'mcp-session-id': this.id }),
      ...more,
    };
    return { method: 'POST', path: pathOf(destination.url), headers, json: rpcMessage(message) };
  }
}
