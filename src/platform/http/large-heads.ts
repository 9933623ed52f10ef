// Node keeps a request's head, about twice over, from its first byte until its connection closes.
// That needs no token, so the large heads that no account's room counts have a budget of their own.

import { LRUCache } from 'lru-cache';
import type { IncomingMessage, Server } from 'node:http';
import type { Socket } from 'node:net';
import { weigh } from '../json/json.js';

// Tokens that list many groups outgrow Node's 16 KiB.
export const MAX_HEAD_BYTES = 65_536;
const USUAL_HEAD_BYTES = 4096;
// Watching a connection takes it off Node's fastest path, and this many cannot hold much.
const UNWATCHED_CONNECTIONS = 512;
// The spaces, version and line ends around a method and a URL, and the empty line.
const FRAMING_BYTES = 14;

/** Their weights, by connection. When it is full, the one that has been quiet longest is closed. */
export const largeHeads = new LRUCache<Socket, number>({
  maxSize: 32 * 1024 * 1024,
  sizeCalculation: (weight) => weight,
  dispose: (_weight, socket, reason) => reason === 'evict' && socket.destroy(),
});

interface Connection {
  heaviestHead: number;
  /** The bytes of its requests so far. Any beyond these may be an unfinished head. */
  knownBytes: number;
}

export function weighHead({ url = '', rawHeaders }: IncomingMessage): number {
  return url.length + weigh(rawHeaders);
}

/** Leaves out a chunked body, whose length is not known beforehand. */
function lengthOf({ method = '', url = '', rawHeaders, headers }: IncomingMessage): number {
  const fields = rawHeaders.reduce((length, text) => length + text.length + 2, 0);
  const body = Number(headers['content-length'] ?? 0);
  return method.length + url.length + FRAMING_BYTES + fields + body;
}

function count(socket: Socket, { heaviestHead, knownBytes }: Connection): void {
  const unfinished = Math.min(socket.bytesRead - knownBytes, MAX_HEAD_BYTES);
  const weight = Math.max(heaviestHead, unfinished);
  if (weight > USUAL_HEAD_BYTES && !socket.destroyed) largeHeads.set(socket, weight);
  else largeHeads.delete(socket);
}

export function limitLargeHeads(server: Server): void {
  const watched = new WeakMap<Socket, Connection>();
  let unwatched = 0;
  server.on('connection', (socket) => {
    if (unwatched < UNWATCHED_CONNECTIONS) {
      unwatched++;
      return void socket.once('close', () => unwatched--);
    }
    const connection = { heaviestHead: 0, knownBytes: 0 };
    watched.set(socket, connection);
    socket.on('data', () => count(socket, connection));
    socket.once('close', () => largeHeads.delete(socket));
  });
  server.on('request', (request, response) => {
    const { socket } = request;
    const connection = watched.get(socket);
    if (!connection) return;
    connection.heaviestHead = Math.max(connection.heaviestHead, weighHead(request));
    connection.knownBytes += lengthOf(request);
    response.once('close', () => count(socket, connection));
  });
}
