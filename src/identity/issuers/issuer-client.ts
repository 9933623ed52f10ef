import type { AuthConfig } from '../../catalog/file/auth-schema.js';
import { BoundedClient, type NoReplyError, type SmallRequest } from '../../platform/http/client.js';
import { parseJsonObject, type JsonObject } from '../../platform/json/json.js';

// Callers wait on these requests, so an issuer that exceeds either bound counts as down.
const MAX_REPLY_BYTES = 1_048_576;
const TIMEOUT_MS = 4000;

/** The issuer gave no usable answer, which says nothing about the token. The message is for the log. */
export class IssuerError extends Error {
  /** The issuer that was asked about a caller's token. */
  auth?: AuthConfig;
}

/** The issuer was reached, and answered with something other than what was asked for. */
export class IssuerReplyError extends IssuerError {}

/** One deadline for all the requests to an issuer that a token's check needs. */
export function issuerDeadline(): AbortSignal {
  return AbortSignal.timeout(TIMEOUT_MS);
}

/** A URL for the log: its query and user part may hold credentials. */
export function urlForLog(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

export function jsonOf(
  url: string,
  { status, text }: { status: number; text: string },
): JsonObject {
  if (status !== 200) throw new IssuerReplyError(`${urlForLog(url)} answered HTTP ${status}`);
  const reply = parseJsonObject(text);
  if (!reply) throw new IssuerReplyError(`${urlForLog(url)} did not answer with a JSON object`);
  return reply;
}

/** Makes requests to one issuer, and reports their failures as IssuerError. */
export class IssuerClient {
  private readonly client: BoundedClient;

  constructor(private readonly proxy?: string) {
    this.client = new BoundedClient({
      timeoutMs: TIMEOUT_MS,
      maxReplyBytes: MAX_REPLY_BYTES,
      proxy,
    });
  }

  async json(url: string, options: SmallRequest): Promise<JsonObject> {
    return jsonOf(url, await this.fetch(url, options));
  }

  fetch(url: string, options: SmallRequest) {
    return this.client.send(url, options).catch(({ message }: NoReplyError) => {
      const route = this.proxy ? ` through ${new URL(this.proxy).origin}` : '';
      throw new IssuerError(`${urlForLog(url)} failed${route}: ${message}`);
    });
  }
}
