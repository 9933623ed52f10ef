import type { FastifyReply } from 'fastify';
import { once } from 'node:events';
import { STATUS_CODES, type OutgoingHttpHeaders, type ServerResponse } from 'node:http';
import { jsonPieces } from '../json/json-pieces.js';
import { stringifyJson, weigh, type Encodings } from '../json/json.js';
import { Pieces } from '../json/pieces.js';
import { SMALL_BYTES, type RequestMemory } from '../memory/request-memory.js';
import { returnHead } from './large-heads.js';
import { largeReplies } from './stalled-readers.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by PlanGuard, so only an authenticated caller's request has it. */
    memory?: RequestMemory;
  }
}

const JSON_TYPE = 'application/json; charset=utf-8';
export const KEEP_ALIVE = ': keep-alive\n\n';
export const KEEP_ALIVE_MS = 10_000;
// A socket reports progress only when a write completes, so large replies are written in slices.
const SLICE_BYTES = 128 * 1024;

type Encoder = (known: Encodings) => Pieces;

/** Resolves when the client is ready for more, or has gone. */
function drained(response: ServerResponse): Promise<void> | undefined {
  if (!response.writableNeedDrain) return undefined;
  return new Promise((resolve) => {
    const done = (): void => {
      response.off('drain', done).off('close', done);
      resolve();
    };
    response.on('drain', done).on('close', done);
  });
}

/** Writes the pieces with backpressure. */
async function writePieces(response: ServerResponse, pieces: Buffer[]): Promise<void> {
  let unsent = 0;
  for (const piece of pieces) {
    for (let at = 0; at < piece.length; at += SLICE_BYTES) {
      if (unsent >= SLICE_BYTES) {
        await drained(response);
        unsent = 0;
      }
      if (response.destroyed) return;
      const slice = piece.subarray(at, at + SLICE_BYTES);
      if (!response.write(slice)) unsent += slice.length;
    }
  }
}

/** Resolves when the whole reply has been written, or the client has gone. */
async function sendPieces(reply: FastifyReply, pieces: Pieces): Promise<void> {
  const response = reply.header('content-length', pieces.length).hijack().raw;
  response.writeHead(reply.statusCode, reply.getHeaders() as OutgoingHttpHeaders);
  await writePieces(response, pieces.buffers);
  response.end();
  if (!response.destroyed) await once(response, 'close');
}

// This is apart from sendJson so that its closures do not keep the body while a slow client reads.
function sendLarge(reply: FastifyReply, memory: RequestMemory, weight: number, encode: Encoder) {
  const write = (pieces: Pieces) => {
    largeReplies.set(reply.request.raw.socket, memory.account);
    return sendPieces(reply, pieces);
  };
  memory.send(weight, encode, write).catch((error: Error) => reply.raw.destroy(error));
}

export function sendJson(reply: FastifyReply, status: number, body: unknown): void {
  const weight = weigh(body);
  const { memory } = reply.code(status).type(JSON_TYPE).request;
  if (!memory || weight <= SMALL_BYTES) return void reply.send(stringifyJson(body));
  sendLarge(reply, memory, weight, (known) => jsonPieces(body, known, weight));
}

/** Sends JSON whose large pieces are cached buffers. They are not copied, so they need no permit. */
export function sendSharedJson(reply: FastifyReply, pieces: (string | Buffer)[]): void {
  const buffers = pieces.map((piece) => (typeof piece === 'string' ? Buffer.from(piece) : piece));
  sendPieces(reply.type(JSON_TYPE), new Pieces(buffers)).catch(() => reply.raw.destroy());
}

/** Aborts when the client hangs up. */
export function hangUpSignal({ raw }: FastifyReply): AbortSignal {
  if (raw.destroyed) return AbortSignal.abort();
  const controller = new AbortController();
  raw.once('close', () => controller.abort());
  return controller.signal;
}

const [EVENT_START, EVENT_END] = [Buffer.from('data: '), Buffer.from('\n\n')];
export const eventOf = (data: unknown): string => `data: ${stringifyJson(data)}\n\n`;

function openStream(reply: FastifyReply): ServerResponse {
  const response = reply.hijack().raw;
  response.writeHead(200, {
    ...(reply.getHeaders() as OutgoingHttpHeaders),
    'content-type': 'text/event-stream',
    'cache-control': 'no-cache, no-transform',
    // Asks nginx to pass each event on as it comes.
    'x-accel-buffering': 'no',
  });
  response.flushHeaders();
  return response;
}

/** Opens an event stream that may last for days, and frees what its request holds. */
export function openIdleStream(reply: FastifyReply): ServerResponse {
  const { request } = reply;
  request.memory?.releaseEarly();
  returnHead(request.raw);
  // The request lives as long as its response, and would keep its body and its caller's snapshot.
  Object.assign(request, { rpcBody: undefined, caller: undefined });
  return openStream(reply);
}

/** A reply in server-sent events. */
export class EventStream {
  readonly hungUp: AbortSignal;
  private readonly response: ServerResponse;
  private readonly keepAlive: NodeJS.Timeout;
  private isMidEvent = false;

  constructor(private readonly reply: FastifyReply) {
    this.hungUp = hangUpSignal(reply);
    this.response = openStream(reply);
    this.keepAlive = setInterval(() => {
      if (this.isMidEvent || this.response.writableNeedDrain) return;
      this.response.write(KEEP_ALIVE);
    }, KEEP_ALIVE_MS);
  }

  /** Resolves when the client is ready for more, and rejects if it hangs up first. */
  async send(data: unknown): Promise<void> {
    const { memory } = this.reply.request;
    const weight = weigh(data);
    if (memory && weight > SMALL_BYTES) {
      const encode: Encoder = (known) => jsonPieces(data, known, weight);
      await memory.send(weight, encode, (pieces) => this.writeLarge(pieces, memory.account));
    } else {
      this.response.write(eventOf(data));
      await drained(this.response);
    }
    this.hungUp.throwIfAborted();
  }

  end(last?: unknown): void {
    clearInterval(this.keepAlive);
    this.response.end(last === undefined ? undefined : eventOf(last));
  }

  private async writeLarge({ buffers }: Pieces, account: string): Promise<void> {
    largeReplies.set(this.reply.request.raw.socket, account);
    this.isMidEvent = true;
    await writePieces(this.response, [EVENT_START, ...buffers, EVENT_END]);
    await drained(this.response);
    this.isMidEvent = false;
  }
}

/** An RFC 9457 problem document. An error with no words that are safe to show gets general ones. */
export function problemOf(status: number, detail = '') {
  const title = STATUS_CODES[status] ?? 'Error';
  const general = status === 500 ? "The request failed. The gateway's log says where." : title;
  return { type: 'about:blank', title, status, detail: detail || general };
}

export function sendProblem(reply: FastifyReply, status: number, detail: string, more?: object) {
  const problem = { ...problemOf(status, detail), ...more };
  void reply.code(status).type('application/problem+json').send(JSON.stringify(problem));
}

export function sendNoSuchRoute(reply: FastifyReply): void {
  sendProblem(reply, 404, 'There is no such route on this listener.', { code: 'no_such_route' });
}
