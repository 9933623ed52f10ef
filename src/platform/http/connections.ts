import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { forgetHeads, recordHead, watchHeads } from './large-heads.js';
import { forgetPipelined } from './pipelining.js';

const MAX_CONNECTIONS = 16_384;
// Watching a connection's bytes takes it off Node's fastest path, so the first few are left alone.
const UNWATCHED_CONNECTIONS = 512;

/** Limits a server's connections and the memory of their headers. Returns the open connections. */
export function trackConnections(server: Server): ReadonlySet<Socket> {
  const open = new Set<Socket>();
  function onClose(this: Socket): void {
    open.delete(this);
    forgetHeads(this);
    forgetPipelined(this);
  }
  server.maxConnections = MAX_CONNECTIONS;
  server.on('request', recordHead);
  server.on('connection', (socket) => {
    open.add(socket.on('close', onClose));
    if (open.size > UNWATCHED_CONNECTIONS) watchHeads(socket);
  });
  return open;
}
