import { Agent, Pool, ProxyAgent, request, type Dispatcher } from 'undici';
import type { AuthConfig } from '../../catalog/file/auth-schema.js';
import { parseJsonObject, type JsonObject } from '../../platform/json/json.js';

const MAX_REPLY_BYTES = 1_048_576;
const TIMEOUT_MS = 4000;

/** The issuer gave no usable answer, which says nothing about the token. The message is for the log. */
export class IssuerError extends Error {
  /** The issuer that a caller's token was put to. */
  auth?: AuthConfig;
}

/** The issuer was reached, and answered with something else than was asked for. */
export class IssuerReplyError extends IssuerError {}

interface IssuerRequest {
  signal: AbortSignal;
  method?: 'GET' | 'POST';
  headers?: Record<string, string>;
  body?: string;
}

/** Bounds everything that one request has to wait for at the issuer. */
export function issuerDeadline(): AbortSignal {
  return AbortSignal.timeout(TIMEOUT_MS);
}

/** A URL for the log: its query and user part may hold credentials. */
export function urlForLog(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

function dispatcherThrough(proxy?: string): Dispatcher {
  const connect = { timeout: TIMEOUT_MS };
  const bounds = { maxResponseSize: MAX_REPLY_BYTES };
  if (!proxy) return new Agent({ ...bounds, connect });
  return new ProxyAgent({
    ...bounds,
    uri: proxy,
    proxyTls: connect,
    requestTls: connect,
    // A request's signal does not end its wait for a tunnel.
    clientFactory: (origin, options) =>
      new Pool(origin, { ...options, headersTimeout: TIMEOUT_MS }),
  });
}

/** Asks one issuer, bounded in time and size, following no redirect. Idle connections lapse. */
export class IssuerClient {
  private readonly dispatcher: Dispatcher;

  constructor(private readonly proxy?: string) {
    this.dispatcher = dispatcherThrough(proxy);
  }

  async json(url: string, options: IssuerRequest): Promise<JsonObject> {
    const { status, text } = await this.fetch(url, options);
    if (status !== 200) throw new IssuerReplyError(`${urlForLog(url)} answered HTTP ${status}`);
    const reply = parseJsonObject(text);
    if (!reply) throw new IssuerReplyError(`${urlForLog(url)} did not answer with a JSON object`);
    return reply;
  }

  async fetch(url: string, options: IssuerRequest) {
    try {
      options.signal.throwIfAborted();
      const { statusCode, headers, body } = await request(url, {
        ...options,
        headers: { accept: 'application/json', 'user-agent': 'ostiary', ...options.headers },
        dispatcher: this.dispatcher,
      });
      return {
        status: statusCode,
        type: headers['content-type']?.toString(),
        text: await body.text(),
      };
    } catch (error) {
      const { message, code } = error as NodeJS.ErrnoException;
      const cause = options.signal.aborted ? `no answer in ${TIMEOUT_MS} ms` : message || code;
      const route = this.proxy ? ` through ${new URL(this.proxy).origin}` : '';
      throw new IssuerError(`${urlForLog(url)} failed${route}: ${cause}`);
    }
  }
}
