import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

const MAX_PIPELINED = 64;

const queues = new WeakMap<Socket, Set<ServerResponse>>();

function queueOf(socket: Socket): Set<ServerResponse> {
  const known = queues.get(socket);
  if (known) return known;
  const queue = new Set<ServerResponse>();
  queues.set(socket, queue);
  const closeTheRest = (): void => {
    for (const response of queue) response.destroy().emit('close');
  };
  // Later releases of Node close them too, and none may be closed twice.
  socket.once('close', () => setImmediate(closeTheRest));
  return queue;
}

/**
 * Looks after a response that waits behind another on its connection. Node 20 neither limits
 * these nor closes them when the connection goes. False if the connection was cut for having too many.
 */
export function queuePipelined(socket: Socket, response: ServerResponse): boolean {
  const queue = queueOf(socket);
  if (queue.size >= MAX_PIPELINED) socket.destroy();
  if (socket.destroyed) return false;
  queue.add(response);
  const leave = (): void => void queue.delete(response);
  response.once('socket', leave).once('close', leave);
  return true;
}
