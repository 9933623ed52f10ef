import {
  createMcpHandler,
  isLegacyRequest,
  Server,
  WebStandardStreamableHTTPServerTransport,
} from '@modelcontextprotocol/server';
import { Injectable } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { Settings } from '../config/settings.js';
import { VERSION } from '../config/version.js';
import { rpcMessageOf } from '../http/rpc-body.js';
import type { JsonObject } from '../json/json.js';
import { Tools } from './tools.js';

const PASSED_HEADERS = ['accept', 'mcp-protocol-version', 'mcp-method', 'mcp-name'];

/** The official MCP server, for both revisions, with no session and one JSON reply per request. */
@Injectable()
export class McpEndpoint {
  private readonly replies = new WeakMap<object, FastifyReply>();
  private readonly modern = createMcpHandler(
    ({ requestInfo = {} }) => this.serverFor(this.replies.get(requestInfo) as FastifyReply),
    { legacy: 'reject' },
  );

  constructor(
    private readonly settings: Settings,
    private readonly tools: Tools,
  ) {}

  async answer(reply: FastifyReply): Promise<Response> {
    const parsedBody = rpcMessageOf(reply.request);
    const request = this.webRequestOf(reply);
    if (!(await isLegacyRequest(request, parsedBody))) {
      this.replies.set(request, reply);
      return this.modern.fetch(request, { parsedBody });
    }
    // The package's own fallback streams, which would send the headers before the quota is known.
    const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
    await this.serverFor(reply).connect(transport);
    return transport.handleRequest(request, { parsedBody });
  }

  private webRequestOf({ request }: FastifyReply): Request {
    const headers: Record<string, string> = { 'content-type': 'application/json' };
    for (const name of PASSED_HEADERS) {
      const value = request.headers[name];
      if (typeof value === 'string') headers[name] = value;
    }
    return new Request(`${this.settings.publicUrl}/mcp`, { method: 'POST', headers });
  }

  private serverFor(reply: FastifyReply): Server {
    const { name, description: instructions } = this.settings.file;
    const server = new Server(
      { name, version: VERSION },
      { capabilities: { tools: {} }, instructions },
    );
    server.setRequestHandler('tools/list', () => ({
      tools: this.tools.list(reply.request.entitlement),
    }));
    server.setRequestHandler('tools/call', ({ params }) => {
      // Validated by the package, but taken from the request, as its copy drops a `__proto__` key.
      const sent = rpcMessageOf(reply.request).params as { arguments?: JsonObject };
      return this.tools.call(reply, params.name, sent.arguments ?? {});
    });
    return server;
  }
}
