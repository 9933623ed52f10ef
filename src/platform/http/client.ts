import type { LookupFunction } from 'node:net';
import { Agent, Pool, ProxyAgent, request, type Dispatcher } from 'undici';
import { USER_AGENT } from '../version.js';

interface Bounds {
  timeoutMs: number;
  maxReplyBytes: number;
  proxy?: string;
  /** Replaces the system's resolver. A proxy resolves names itself. */
  lookup?: LookupFunction;
}

export interface SmallRequest {
  /** Replaces the client's timeout, so that several requests can share one deadline. */
  signal?: AbortSignal;
  method?: 'GET' | 'POST';
  headers?: Record<string, string>;
  body?: string;
  /** Closes the connection after the reply. */
  reset?: boolean;
}

/** No complete reply came. The message may name an address, and `summary` never does. */
export class NoReplyError extends Error {
  constructor(
    readonly summary: string,
    message?: string,
  ) {
    super(message || summary);
  }
}

function dispatcherFor({
  timeoutMs,
  maxReplyBytes: maxResponseSize,
  proxy,
  lookup,
}: Bounds): Dispatcher {
  const connect = { timeout: timeoutMs };
  if (!proxy) return new Agent({ maxResponseSize, connect: { ...connect, lookup } });
  return new ProxyAgent({
    maxResponseSize,
    uri: proxy,
    proxyTls: connect,
    requestTls: connect,
    // A request's signal does not abort its wait for the proxy's tunnel.
    clientFactory: (origin, options) => new Pool(origin, { ...options, headersTimeout: timeoutMs }),
  });
}

/** Makes the gateway's own small requests. It bounds time and size, and follows no redirect. */
export class BoundedClient {
  private readonly dispatcher: Dispatcher;

  constructor(private readonly bounds: Bounds) {
    this.dispatcher = dispatcherFor(bounds);
  }

  /** Resolves to the whole reply, whatever its status. Rejects with NoReplyError. */
  async send(url: string, options: SmallRequest) {
    const { timeoutMs } = this.bounds;
    const signal = options.signal ?? AbortSignal.timeout(timeoutMs);
    try {
      signal.throwIfAborted();
      const { statusCode, headers, body } = await request(url, {
        ...options,
        signal,
        headers: { accept: 'application/json', 'user-agent': USER_AGENT, ...options.headers },
        dispatcher: this.dispatcher,
      });
      const type = headers['content-type']?.toString();
      return { status: statusCode, headers, type, text: await body.text() };
    } catch (error) {
      if (signal.aborted) throw new NoReplyError(`no answer within ${timeoutMs} ms`);
      const { code, name, message } = error as NodeJS.ErrnoException;
      throw new NoReplyError(code ?? name, message);
    }
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }
}
