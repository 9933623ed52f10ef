// The client side of MCP, whatever carries it. The official client rounds long numbers, and has no
// limit on the size of a reply.

import { weigh, type JsonObject } from '../../platform/json/json.js';
import { METHOD_NOT_FOUND } from '../../wire/json-rpc.js';
import { STATELESS_META, STATELESS_REVISION } from '../../wire/mcp/requests.js';
import { toolList, type ListedTool } from '../../wire/mcp/tools.js';
import type { Exchange } from '../transport/exchange.js';
import { SkillFailure } from '../failure.js';
import { boundedId, readShape, RpcError } from '../transport/reply.js';

export const IDLE_SESSION_MS = 300_000;
// A server's list of tools is held in memory, and its cursors may never end.
const MAX_PAGES = 200;
const MAX_LIST_MIB = 64;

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
  /** The schemas of the tools that have been looked up, as they were listed in this session. */
  readonly schemas = new Map<string, JsonObject>();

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
    const [names, cursors] = [new Set<string>(), new Set<string | undefined>()];
    let cursor: string | undefined;
    let bytes = 0;
    // The list ends with no cursor, or with one that leads in a circle.
    while (!cursors.has(cursor)) {
      if (cursors.add(cursor).size > MAX_PAGES) {
        throw new SkillFailure(`the list of tools has over ${MAX_PAGES} pages`);
      }
      const page = await this.page(exchange, cursor);
      bytes += weigh(page.tools);
      if (bytes > MAX_LIST_MIB * 2 ** 20) {
        throw new SkillFailure(`the list of tools takes over ${MAX_LIST_MIB} MiB`);
      }
      for (const tool of page.tools) {
        if (!names.has(tool.name)) yield tool;
        names.add(tool.name);
      }
      cursor = boundedId('cursor', page.nextCursor);
    }
  }

  protected withMeta(params: JsonObject): JsonObject {
    return this.isStateless ? { ...params, _meta: STATELESS_META } : params;
  }

  private async page(exchange: Exchange, cursor: string | undefined) {
    try {
      return readShape(toolList, await this.request(exchange, 'tools/list', { cursor }));
    } catch (error) {
      // An empty cursor is a cursor, but some servers mean the end by it, and refuse to get it back.
      if (cursor === '' && error instanceof RpcError) return { tools: [], nextCursor: undefined };
      throw error;
    }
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

/** Answers a server's own request. The gateway offers it nothing, but silence would hang it. */
export function answerTo({ id, method }: JsonObject): JsonObject {
  const error = { code: METHOD_NOT_FOUND, message: 'Method not found' };
  return method === 'ping' ? { id, result: {} } : { id, error };
}

export function cancellationOf(requestId: string): JsonObject {
  return { method: 'notifications/cancelled', params: { requestId } };
}
