import { once } from 'node:events';
import {
  createServer,
  type IncomingMessage,
  type RequestListener,
  type Server,
  ServerResponse,
} from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Address, Environment } from '../platform/environment.js';
import { UserError } from '../platform/errors.js';
import { trackConnections } from '../platform/http/connections.js';
import { MAX_HEAD_BYTES } from '../platform/http/large-heads.js';
import { servedInOrder } from '../platform/http/pipelining.js';
import { leavesStaleHeaders, stopReusingParsers } from '../platform/http/stale-headers.js';
import { cutStalledReaders } from '../platform/http/stalled-readers.js';

const BACKLOG = 4096;
const EMPTY_TURN_MS = 0.2;
const LULL_PATIENCE_MS = 1000;
// A longer turn counts as this long, so that one pause of the process does not end the wait.
const LONGEST_TURN_MS = 100;

const OPTIONS = {
  headersTimeout: 10_000,
  requestTimeout: 60_000,
  connectionsCheckingInterval: 2000,
  // This outlasts a typical proxy's, so the proxy never reuses a connection as it is being closed.
  keepAliveTimeout: 75_000,
  maxHeaderSize: MAX_HEAD_BYTES,
};

const REASONS: Record<string, string> = {
  EADDRINUSE: 'the port is in use',
  EACCES: 'the port needs privileges',
  EADDRNOTAVAIL: 'this machine has no such address',
};

async function listen(server: Server, { host, port }: Address, variables: string): Promise<void> {
  try {
    await once(server.listen({ host, port, backlog: BACKLOG }), 'listening');
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException;
    const reason = REASONS[code] ?? message;
    throw new UserError(`Cannot listen on ${host}:${port}: ${reason}. Set ${variables}.`);
  }
}

/** A response class that sends `Connection: close` if `shouldClose` holds when it writes its head. */
function closingWhen(shouldClose: (request: IncomingMessage) => boolean): typeof ServerResponse {
  return class<Request extends IncomingMessage> extends ServerResponse<Request> {
    override writeHead(...head: unknown[]): this {
      if (shouldClose(this.req)) this.shouldKeepAlive = false;
      return super.writeHead(...(head as [number]));
    }
  };
}

/** The public and the admin listener. One application serves both. */
export class Listeners {
  /** Public requests whose replies have not ended. */
  openRequests = 0;
  isDraining = false;
  private readonly options = {
    ...OPTIONS,
    ServerResponse: closingWhen((request) => this.isDraining || leavesStaleHeaders(request)),
  };
  private readonly public: Server = createServer(this.options);
  private readonly admin: Server = createServer(this.options);
  private readonly adminSockets = trackConnections(this.admin);

  async open(handle: RequestListener, env: Environment): Promise<void> {
    const onClose = (): void => void this.openRequests--;
    const serve: RequestListener = (request, response) => {
      this.openRequests++;
      response.on('close', onClose);
      handle(request, response);
    };
    stopReusingParsers();
    cutStalledReaders(this.public, trackConnections(this.public));
    this.public.on('request', servedInOrder(serve));
    this.admin.on('request', servedInOrder(handle));
    // The admin listener opens first, so that a gateway that is ready has both.
    await listen(this.admin, env.adminAddress, 'OSTIARY_ADMIN_HOST or OSTIARY_ADMIN_PORT');
    await listen(this.public, env.publicAddress, 'HOST or PORT');
  }

  isAdmin({ socket }: IncomingMessage): boolean {
    return this.adminSockets.has(socket);
  }

  /**
   * Closing a server resets connections that wait to be accepted, and idle ones whose next request
   * is still unread. So this waits for a turn of the event loop with no work, and closes right then.
   */
  async stopAccepting(): Promise<void> {
    let hasAccepted: boolean;
    this.public.on('connection', () => (hasAccepted = true));
    await nextTurn();
    for (let waitedMs = 0; waitedMs < LULL_PATIENCE_MS;) {
      const startedAt = performance.now();
      hasAccepted = false;
      await nextTurn();
      const turnMs = performance.now() - startedAt;
      if (!hasAccepted && turnMs < EMPTY_TURN_MS) break;
      waitedMs += Math.min(turnMs, LONGEST_TURN_MS);
    }
    this.public.close();
  }

  close(): void {
    for (const server of [this.public, this.admin]) server.close().closeAllConnections();
  }
}
