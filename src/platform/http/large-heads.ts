// Node keeps about two copies of a request's head (its URL and headers) until the connection
// closes. Sending one needs no token, so large heads share one limit until an account claims them.

import { LRUCache } from 'lru-cache';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { weigh } from '../json/json.js';

// Tokens that list many groups outgrow Node's 16 KiB.
export const MAX_HEAD_BYTES = 65_536;
const USUAL_HEAD_BYTES = 4096;
// The spaces, version and line ends around a method and a URL, and the empty line.
const FRAMING_BYTES = 14;

/** The weight of each connection's large head. When full, it closes the longest idle connection. */
const largeHeads = new LRUCache<Socket, number>({
  maxSize: 32 * 1024 * 1024,
  sizeCalculation: (weight) => weight,
  dispose: (_weight, socket, reason) => reason === 'evict' && socket.destroy(),
});

interface Connection {
  heaviestHead: number;
  /** The length of the requests parsed so far. Bytes beyond these may be an unfinished head. */
  knownBytes: number;
}

const watched = new WeakMap<Socket, Connection>();
const weights = new WeakMap<IncomingMessage, number>();

function weighHead({ url = '', rawHeaders }: IncomingMessage): number {
  return url.length + weigh(rawHeaders);
}

/** A request's length on the wire. A chunked body is left out, as it declares no length. */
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

/** Counts this connection's heads against the limit, including one that is still arriving. */
export function watchHeads(socket: Socket): void {
  const connection = { heaviestHead: 0, knownBytes: 0 };
  watched.set(socket, connection);
  socket.on('data', () => count(socket, connection));
}

/** A server's `request` listener. It does nothing for a connection that is not watched. */
export function recordHead(request: IncomingMessage, response: ServerResponse): void {
  const { socket } = request;
  const connection = watched.get(socket);
  if (!connection) return;
  const weight = weighHead(request);
  weights.set(request, weight);
  connection.heaviestHead = Math.max(connection.heaviestHead, weight);
  connection.knownBytes += lengthOf(request);
  response.once('close', () => count(socket, connection));
}

/** Stops counting a head until its reply ends. Returns the weight that its account takes over. */
export function claimHead(request: IncomingMessage): number {
  forgetHeads(request.socket);
  return weights.get(request) ?? weighHead(request);
}

/** Counts a claimed head again, because its reply goes on after its account has let go of it. */
export function returnHead({ socket }: IncomingMessage): void {
  const connection = watched.get(socket);
  if (connection) count(socket, connection);
}

export function forgetHeads(socket: Socket): void {
  largeHeads.delete(socket);
}
