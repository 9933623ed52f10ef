import type { Server, Socket } from 'node:net';
import { MEMORY } from '../memory/request-memory.js';

const LOOK_EVERY_MS = 1000;
const STALLED_MS = 60_000;
// A reader whose room is wanted gets less time. If others want it, it must also keep up a pace.
const STALLED_WHILE_WANTED_MS = 10_000;
const PACE_BYTES = 1024 * 1024;

/** The account whose large reply a connection is carrying. */
export const largeReplies = new WeakMap<Socket, string>();

interface Reader {
  /** Bytes taken when it last moved, and when it last kept pace; and the time since each. */
  taken: number;
  stillMs: number;
  paced: number;
  slowMs: number;
}

function isStalled(socket: Socket, reader: Reader): boolean {
  const hasTakenAll = socket.writableLength === 0;
  const taken = socket.bytesWritten - socket.writableLength;
  reader.stillMs += LOOK_EVERY_MS;
  reader.slowMs += LOOK_EVERY_MS;
  if (hasTakenAll || taken > reader.taken) [reader.taken, reader.stillMs] = [taken, 0];
  if (hasTakenAll || taken >= reader.paced + PACE_BYTES) [reader.paced, reader.slowMs] = [taken, 0];
  if (reader.stillMs >= STALLED_MS) return true;

  const account = largeReplies.get(socket);
  if (account === undefined || reader.slowMs < STALLED_WHILE_WANTED_MS) return false;
  const demands = Object.values(MEMORY).map((budget) => budget.demandOn(account));
  if (demands.includes('others')) return true;
  return demands.includes('own') && reader.stillMs >= STALLED_WHILE_WANTED_MS;
}

/** Closes connections that stop taking their replies. Node's socket timeout allows them double. */
export function cutStalledReaders(server: Server): void {
  const readers = new Map<Socket, Reader>();
  server.on('connection', (socket) => {
    readers.set(socket, { taken: 0, stillMs: 0, paced: 0, slowMs: 0 });
    socket.once('close', () => readers.delete(socket));
  });
  const timer = setInterval(() => {
    for (const [socket, reader] of readers) if (isStalled(socket, reader)) socket.destroy();
  }, LOOK_EVERY_MS).unref();
  server.once('close', () => clearInterval(timer));
}
