// The client side of MCP, whatever carries it. The official client rounds long numbers, and has no
// limit on the size of a reply.

import type { JsonObject } from '../../platform/json/json.js';
import { capabilitiesWith, type ElicitationMode } from '../../wire/mcp/elicitation.js';
import {
  CAPABILITIES_KEY,
  HANDSHAKE_PARAMS,
  nameHeader,
  STATELESS_META,
  STATELESS_REVISION,
} from '../../wire/mcp/requests.js';
import { listedTool, type ListedTool } from '../../wire/mcp/tools.js';
import type { Exchange } from '../transport/exchange.js';
import { SkillFailure } from '../failure.js';
import type { Requester } from '../skill.js';
import { itemsOf } from './lists.js';
import { ServerRequests } from './server-requests.js';

export const IDLE_SESSION_MS = 300_000;

/** The server turned a request away, and may have restarted or changed. */
export class OutOfDate extends SkillFailure {
  constructor(
    detail: string,
    /** Whether it is certain that the server did not act on the request. */
    readonly wasUnread: boolean,
  ) {
    super(detail);
  }
}

/** A conversation with a server, in whichever revision it speaks. */
export abstract class Session {
  /** Only an HTTP server that keeps state gives one. */
  id?: string;
  revision?: string;
  /** What the server said of itself when the session began. */
  about: JsonObject = {};
  /** The schemas of the tools that have been looked up, as they were listed in this session. */
  readonly schemas = new Map<string, JsonObject>();

  readonly serverRequests = new ServerRequests(() => !this.isStateless);

  get isStateless(): boolean {
    return this.revision === STATELESS_REVISION;
  }

  /** The result of a request. `mirrored` headers are sent where the revision has them. */
  abstract request(
    exchange: Exchange,
    method: string,
    params: JsonObject,
    mirrored?: Record<string, string>,
  ): Promise<JsonObject>;

  /** Call this once for each `Sessions.take`. */
  abstract release(): void;

  /** The server's tools, page by page, each name once. */
  async *tools(exchange: Exchange): AsyncGenerator<ListedTool> {
    const names = new Set<string>();
    for await (const item of itemsOf(this.requester(exchange), 'tools')) {
      const tool = listedTool.parse(item);
      if (!names.has(tool.name)) yield tool;
      names.add(tool.name);
    }
  }

  requester(exchange: Exchange): Requester {
    return (method, params) => this.request(exchange, method, params, nameHeader(params));
  }

  protected withMeta(params: JsonObject, modes: readonly ElicitationMode[] = []): JsonObject {
    if (!this.isStateless) return params;
    if (modes.length === 0) return { ...params, _meta: STATELESS_META };
    const capabilities = { ...STATELESS_META[CAPABILITIES_KEY], ...capabilitiesWith(modes) };
    return { ...params, _meta: { ...STATELESS_META, [CAPABILITIES_KEY]: capabilities } };
  }
}

/** Keeps one upstream's sessions. A server may keep state in one, so each has an owner. */
export interface Sessions {
  /** The owner's session, opened if need be. The caller must release it. */
  take(exchange: Exchange, owner: string): Promise<Session>;
  /** Stops giving this session to new calls. */
  forget(session: Session): void;
  clear(): void;
}

/** The modes of elicitation that a request's caller has declared. */
export const modesOf = ({ options }: Exchange) => options.elicitation?.modes ?? [];

export function handshakeParams(modes: readonly ElicitationMode[]): JsonObject {
  const capabilities = { ...HANDSHAKE_PARAMS.capabilities, ...capabilitiesWith(modes) };
  return { ...HANDSHAKE_PARAMS, capabilities };
}

export function cancellationOf(requestId: string): JsonObject {
  return { method: 'notifications/cancelled', params: { requestId } };
}
