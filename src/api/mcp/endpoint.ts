import {
  classifyInboundRequest,
  createMcpHandler,
  ProtocolError,
  Server,
  SERVER_INFO_META_KEY,
  SUPPORTED_PROTOCOL_VERSIONS,
  type CallToolResult,
} from '@modelcontextprotocol/server';
import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Catalog } from '../../catalog/catalog.js';
import { sendJson, sendJsonText } from '../../platform/http/reply.js';
import { rpcBodyOf, rpcMessageOf } from '../../platform/http/request-body.js';
import {
  isJsonObject,
  parseJson,
  restoreExactNumbers,
  type JsonObject,
} from '../../platform/json/json.js';
import { VERSION } from '../../platform/version.js';
import { rpcMessage } from '../../wire/json-rpc.js';
import { agrees, HEADER_MISMATCH } from '../../wire/mcp/requests.js';
import { Cancels, giveSessionId } from './cancels.js';
import { endStream } from './progress.js';
import { isStateless, Tools } from './tools.js';

const PASSED_HEADERS = ['mcp-protocol-version', 'mcp-method', 'mcp-name'];
const PLAIN_PARAMS = new Set(['name', 'arguments', '_meta']);

function headerOf({ headers }: FastifyRequest, name: string): string | undefined {
  const value = headers[name];
  return typeof value === 'string' ? value : undefined;
}

interface ToolCall {
  name: string;
  input: unknown;
  /** Whether it has nothing but a name, an object of arguments and `_meta`. */
  isPlain: boolean;
}

function toolCallOf({ method, params }: JsonObject): ToolCall | undefined {
  if (method !== 'tools/call' || !isJsonObject(params) || typeof params.name !== 'string') return;
  const { name, arguments: input = {} } = params;
  const isPlain = isJsonObject(input) && Object.keys(params).every((key) => PLAIN_PARAMS.has(key));
  return { name, input, isPlain };
}

/** Whether a call's envelope and headers leave nothing for the package's HTTP handler to judge. */
function isWellSent(request: FastifyRequest, body: JsonObject, { name }: ToolCall): boolean {
  if (body.id === undefined) return false;
  const version = headerOf(request, 'mcp-protocol-version');
  const { kind } = classifyInboundRequest({
    httpMethod: 'POST',
    protocolVersionHeader: version,
    body,
  });
  if (kind === 'legacy') return !version || SUPPORTED_PROTOCOL_VERSIONS.includes(version);
  // An encoded name, like any mismatch, is left to the handler.
  const isMirrored =
    headerOf(request, 'mcp-method') === body.method &&
    headerOf(request, 'mcp-name') === name &&
    !name.startsWith('=?');
  return kind === 'modern' && isStateless(request) && isMirrored;
}

/** The official MCP server, for both revisions, with no session. */
@Injectable()
export class McpEndpoint {
  private readonly replies = new WeakMap<object, FastifyReply>();
  private readonly handler = createMcpHandler(({ requestInfo = {} }) =>
    this.createServer(() => this.replies.get(requestInfo) as FastifyReply),
  );

  constructor(
    private readonly catalog: Catalog,
    private readonly tools: Tools,
    private readonly cancels: Cancels,
  ) {}

  answer(reply: FastifyReply): void | Promise<unknown> {
    const body = rpcMessageOf(reply.request);
    const call = toolCallOf(body);
    const refusal = call && this.tools.refuseUncovered(reply.request.caller, call.name);
    if (refusal) return refusal;
    const header = call && this.disagreeingHeader(reply.request, call);
    if (header) {
      const message = `The header ${header} does not agree with the arguments`;
      const error = { code: HEADER_MISMATCH, message };
      return sendJson(reply, 400, rpcMessage({ id: rpcBodyOf(reply.request).id, error }));
    }
    if (call?.isPlain && isWellSent(reply.request, body, call)) {
      return this.answerPlainCall(reply, body.id, call);
    }
    return this.answerThroughHandler(reply, body);
  }

  /** A proxy may have routed by it. Only the stateless revision requires these headers. */
  private disagreeingHeader(request: FastifyRequest, call: ToolCall) {
    return this.tools.headerArguments(request.caller, call.name).find((argument) => {
      const sent = headerOf(request, argument.header);
      if (sent === undefined && !isStateless(request)) return false;
      return !agrees(argument, call.input, sent);
    })?.header;
  }

  /** The handler builds a server and a web Request, which cost more than all the rest of a call. */
  private async answerPlainCall(reply: FastifyReply, id: unknown, call: ToolCall): Promise<void> {
    let response: JsonObject;
    try {
      const result = await this.tools.call(reply, call.name, call.input as JsonObject);
      const stamped = isStateless(reply.request) ? this.stamped(result) : result;
      response = rpcMessage({ id, result: stamped });
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      const { code, message, data } = error;
      response = rpcMessage({ id, error: { code, message, data } });
    }
    if (!endStream(reply, () => response)) sendJson(reply, 200, response);
  }

  /** Adds what the stateless revision has in every result. */
  private stamped(result: CallToolResult): JsonObject {
    const _meta = { ...result._meta, [SERVER_INFO_META_KEY]: this.serverInfo() };
    return { ...result, _meta, resultType: 'complete' };
  }

  private serverInfo() {
    return { name: this.catalog.current.name, version: VERSION };
  }

  private async answerThroughHandler(reply: FastifyReply, parsedBody: JsonObject): Promise<void> {
    const { method, params } = parsedBody;
    if (method === 'initialize') giveSessionId(reply);
    if (method === 'notifications/cancelled')
      await this.cancels.onNotification(reply.request, params);

    const headers: Record<string, string> = {
      'content-type': 'application/json',
      // The handler insists on both, whatever the caller accepts.
      accept: 'application/json, text/event-stream',
    };
    for (const name of PASSED_HEADERS) {
      const value = headerOf(reply.request, name);
      if (value !== undefined) headers[name] = value;
    }
    const request = new Request(`${this.catalog.current.publicUrl}/mcp`, {
      method: 'POST',
      headers,
    });
    this.replies.set(request, reply);

    const response = await this.handler.fetch(request, { parsedBody });
    const text = await response.text();
    // For 2025 clients the handler wraps its one message in an event stream.
    const json = /(?:^|\n)data: ([^\n]*)/.exec(text)?.[1] ?? text;
    if (endStream(reply, () => parseJson(restoreExactNumbers(json), Infinity))) return;
    if (json === '') void reply.code(response.status).send();
    else sendJsonText(reply, response.status, restoreExactNumbers(json));
  }

  private createServer(replyOf: () => FastifyReply): Server {
    const { description: instructions } = this.catalog.current;
    const options = { capabilities: { tools: {} }, instructions };
    const server = new Server(this.serverInfo(), options);
    server.setRequestHandler('tools/list', ({ params }) =>
      this.tools.list(replyOf().request.caller, params?.cursor),
    );
    server.setRequestHandler('tools/call', ({ params }) => {
      const reply = replyOf();
      // Validated by the package, but taken from the request, as its copy drops a `__proto__` key.
      const sent = rpcMessageOf(reply.request).params as { arguments?: JsonObject };
      return this.tools.call(reply, params.name, sent.arguments ?? {});
    });
    return server;
  }
}
