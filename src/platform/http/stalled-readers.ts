import type { Server, Socket } from 'node:net';
import { MEMORY } from '../memory/request-memory.js';

const LOOK_EVERY_MS = 1000;
const STALLED_MS = 60_000;
// A client gets less time while requests wait for the memory that its account uses. If they are
// another account's requests, it must also read PACE_BYTES in that time.
const STALLED_WHILE_WANTED_MS = 10_000;
const PACE_BYTES = 1024 * 1024;

/** The account whose large reply a connection is carrying. */
export const largeReplies = new WeakMap<Socket, string>();

interface Reader {
  /** The bytes that the client had read when it last made progress, and the time since. */
  taken: number;
  stillMs: number;
  /** The same for when it last completed PACE_BYTES. */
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
  const demands = Object.values(MEMORY).map((semaphore) => semaphore.demandOn(account));
  if (demands.includes('others')) return true;
  return demands.includes('own') && reader.stillMs >= STALLED_WHILE_WANTED_MS;
}

/** Closes connections that stop reading. Node's own socket timeout would wait twice as long. */
export function cutStalledReaders(server: Server, open: Iterable<Socket>): void {
  const readers = new WeakMap<Socket, Reader>();
  const timer = setInterval(() => {
    for (const socket of open) {
      const reader = readers.get(socket) ?? { taken: 0, stillMs: 0, paced: 0, slowMs: 0 };
      readers.set(socket, reader);
      if (isStalled(socket, reader)) socket.destroy();
    }
  }, LOOK_EVERY_MS).unref();
  server.once('close', () => clearInterval(timer));
}
