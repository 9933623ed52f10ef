import type { RequestListener } from 'node:http';
import type { Socket } from 'node:net';

// Waiting requests are held in memory, so a connection that pipelines more than this is closed.
const MAX_PER_CONNECTION = 64;
// A waiting request keeps its headers and the start of its body in memory, counted for no account.
const MAX_IN_ALL = 512;

/** The number of waiting requests on each connection that has any. */
const waiting = new Map<Socket, number>();

export function forgetPipelined(socket: Socket): void {
  waiting.delete(socket);
}

/** Closes the connection with the longest queue, if either limit is exceeded. */
function enforceLimits(): void {
  const queues = [...waiting];
  const [socket, longest] = queues.reduce((one, other) => (other[1] > one[1] ? other : one));
  const total = queues.reduce((sum, [, count]) => sum + count, 0);
  if (longest > MAX_PER_CONNECTION || total > MAX_IN_ALL) waiting.delete(socket.destroy());
}

/**
 * Serves a pipelined request only after the reply ahead of it has been sent. Node would serve them
 * all at once, and a later request could then take the memory that the first one needs to finish.
 */
export function servedInOrder(serve: RequestListener): RequestListener {
  return (request, response) => {
    // Node gives a response its socket when it reaches the front of the queue.
    if (response.socket) return serve(request, response);
    const { socket } = request;
    if (socket.destroyed) return;
    waiting.set(socket, (waiting.get(socket) ?? 0) + 1);
    enforceLimits();
    response.once('socket', () => {
      const behind = (waiting.get(socket) ?? 0) - 1;
      if (behind > 0) waiting.set(socket, behind);
      else waiting.delete(socket);
      if (!socket.destroyed) process.nextTick(serve, request, response);
    });
  };
}
