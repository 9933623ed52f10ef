import type { FastifyReply, FastifyRequest } from 'fastify';
import { GatewayError } from '../errors.js';
import { overloaded, SMALL_BYTES } from '../memory/request-memory.js';

const LEAST_CAPACITY_BYTES = 64 * 1024 * 1024;
// Each chunk counts for this much extra, or a body sent a byte at a time would escape the limit.
const CHUNK_OVERHEAD_BYTES = 256;

interface Body {
  request: FastifyRequest;
  chunks: Buffer[];
  bytes: number;
  /** The bytes counted for it. A small body that arrives in one chunk is never counted. */
  counted: number;
  sender?: Sender;
}

interface Sender {
  name: string;
  counted: number;
  /** Oldest first. */
  bodies: Set<Body>;
}

declare module 'fastify' {
  interface FastifyRequest {
    /** Stops BodyReader counting the body. Call it once a RequestMemory counts the body instead. */
    claimBody?: () => void;
  }
}

/**
 * Collects request bodies as `request.rawBody`. Bodies share one limit until an account claims
 * them. At the limit, the sender with the most bytes loses its oldest body, so stalled uploads
 * take bounded memory and cannot lock others out. A dropped or oversized body is still read to its
 * end, or the client would miss the answer.
 */
export class BodyReader {
  private readonly senders = new Map<string, Sender>();
  private counted = 0;

  /** `senderOf` returns a request's account if its token is known, and otherwise an empty string. */
  constructor(private readonly senderOf: (request: FastifyRequest) => string = () => '') {}

  read({ request, raw }: FastifyReply, maxBytes: number, done: () => void): void {
    const body: Body = { request, chunks: [], bytes: 0, counted: 0 };
    const length = Number(request.headers['content-length']);
    request.raw.on('data', (chunk: Buffer) => {
      if (request.rawBody) return;
      body.bytes += chunk.length;
      body.chunks.push(chunk);
      if (body.bytes > maxBytes) {
        this.drop(body, new GatewayError('invalidRequest', `the body is over ${maxBytes} bytes`));
      } else if (chunk.length !== length || length > SMALL_BYTES) {
        if (!body.sender) raw.once('close', (request.claimBody = () => this.release(body)));
        this.count(body, chunk.length + CHUNK_OVERHEAD_BYTES);
        while (this.counted > Math.max(LEAST_CAPACITY_BYTES, 4 * maxBytes)) this.dropOne();
      }
    });
    request.raw.on('end', () => {
      const [first, second] = body.chunks;
      request.rawBody ??= { bytes: first && !second ? first : Buffer.concat(body.chunks) };
      body.chunks = [];
      done();
    });
  }

  private count(body: Body, counted: number): void {
    if (!body.sender) {
      const name = this.senderOf(body.request);
      body.sender = this.senders.get(name) ?? { name, counted: 0, bodies: new Set() };
      this.senders.set(name, body.sender);
      body.sender.bodies.add(body);
    }
    body.counted += counted;
    body.sender.counted += counted;
    this.counted += counted;
  }

  private dropOne(): void {
    const largest = [...this.senders.values()].reduce((one, other) => {
      return other.counted > one.counted ? other : one;
    });
    const [oldest] = largest.bodies;
    if (oldest) this.drop(oldest, overloaded());
  }

  private drop(body: Body, problem: GatewayError): void {
    body.request.rawBody = { problem };
    body.chunks = [];
    this.release(body);
  }

  private release(body: Body): void {
    const { sender, counted } = body;
    body.sender = undefined;
    body.counted = 0;
    if (!sender) return;
    sender.bodies.delete(body);
    sender.counted -= counted;
    this.counted -= counted;
    if (sender.bodies.size === 0) this.senders.delete(sender.name);
  }
}
