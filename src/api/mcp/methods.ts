// The MCP methods that the gateway serves. endpoint.ts does what all of them have in common.

import {
  LATEST_PROTOCOL_VERSION,
  specTypeSchemas as schemas,
  SUPPORTED_PROTOCOL_VERSIONS,
  type StandardSchemaV1Sync,
} from '@modelcontextprotocol/server';
import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { rpcMessageOf } from '../../platform/http/request-body.js';
import { VERSION } from '../../platform/version.js';
import { INVALID_PARAMS } from '../../wire/json-rpc.js';
import { modesIn } from '../../wire/mcp/elicitation.js';
import { STATELESS_REVISION } from '../../wire/mcp/requests.js';
import { Cancels, giveSessionId } from './cancels.js';
import { Completions } from './contents/completions.js';
import { serverFeatures } from './contents/features.js';
import { Prompts } from './contents/prompts.js';
import { Resources } from './contents/resources.js';
import { McpError } from './errors.js';
import { ChangeNotices } from './notices/change-notices.js';
import { asksForSearch } from './scope.js';
import { callInSearch, isSearchCall, type CallTool } from './search/search-tools.js';
import { Elicitations, namesQuestion } from './elicitation.js';
import { Tools } from './tools.js';

export interface Method<Params = unknown> {
  /** Validates the params. `answer` gets the original, as a parsed copy drops a `__proto__` key. */
  params?: StandardSchemaV1Sync<Params, unknown>;
  /** Set if only the stateless revision has the method, or only the earlier ones. */
  onlyIn?: 'stateless' | 'handshake';
  /** The parameter that the stateless revision repeats in the Mcp-Name header. */
  nameParam?: string;
  /** It runs a skill, so quotas limit it and `limits.unmeteredPerSecond` does not. */
  isMetered?: true | ((request: FastifyRequest) => boolean);
  /** The stateless revision requires its result to say how it may be cached. */
  isCacheable?: true;
  /** Its `answer` opens a stream, and sends the result when that ends. */
  staysOpen?: true;
  /** Returns the result, or throws an McpError. */
  answer(reply: FastifyReply, params: Params): object | void | Promise<object | void>;
}

/** Infers the type of `answer`'s params from their schema. */
const method = <Params>(entry: Method<Params>): Method => entry;

/** A list that always comes whole, so that no cursor is valid. */
const onePage = (list: (request: FastifyRequest) => object): Method =>
  method({
    params: schemas.PaginatedRequestParams,
    isCacheable: true,
    answer: ({ request }, { cursor }) => {
      if (cursor) throw new McpError(INVALID_PARAMS, 'Invalid cursor: this list has one page');
      return list(request);
    },
  });

export const serverInfo = ({ caller }: FastifyRequest) => ({
  name: caller.snapshot.name,
  version: VERSION,
});

@Injectable()
export class McpMethods {
  constructor(
    private readonly tools: Tools,
    private readonly resources: Resources,
    private readonly prompts: Prompts,
    private readonly completions: Completions,
    private readonly cancels: Cancels,
    private readonly notices: ChangeNotices,
    private readonly elicitations: Elicitations,
  ) {}

  private readonly table: Record<string, Method> = {
    initialize: method({
      params: schemas.InitializeRequestParams,
      onlyIn: 'handshake',
      answer: (reply, { protocolVersion: asked, capabilities }) => {
        const isSupported = SUPPORTED_PROTOCOL_VERSIONS.includes(asked);
        const protocolVersion = isSupported ? asked : LATEST_PROTOCOL_VERSION;
        giveSessionId(reply, modesIn(capabilities), protocolVersion);
        return {
          protocolVersion,
          serverInfo: serverInfo(reply.request),
          ...serverFeatures(reply.request),
        };
      },
    }),
    ping: { onlyIn: 'handshake', answer: () => ({}) },
    'server/discover': {
      onlyIn: 'stateless',
      isCacheable: true,
      answer: ({ request }) => ({
        supportedVersions: [STATELESS_REVISION],
        ...serverFeatures(request),
      }),
    },
    'tools/list': method({
      params: schemas.PaginatedRequestParams,
      isCacheable: true,
      answer: ({ request }, { cursor }) => this.tools.list(request, cursor),
    }),
    'tools/call': method({
      params: schemas.CallToolRequestParams,
      nameParam: 'name',
      isMetered: (request) => !isSearchCall(request),
      answer: (reply, { name, arguments: input = {} }) => {
        const call: CallTool = (tool, itsInput) => this.tools.call(reply, tool, itsInput);
        const { request } = reply;
        return asksForSearch(request)
          ? callInSearch(request, name, input, call)
          : call(name, input);
      },
    }),
    'resources/list': onePage((request) => this.resources.list(request)),
    'resources/templates/list': onePage((request) => this.resources.listTemplates(request)),
    'resources/read': method({
      params: schemas.ReadResourceRequestParams,
      nameParam: 'uri',
      isMetered: true,
      isCacheable: true,
      answer: (reply, { uri }) => this.resources.read(reply, uri),
    }),
    'prompts/list': onePage((request) => this.prompts.list(request)),
    'prompts/get': method({
      params: schemas.GetPromptRequestParams,
      nameParam: 'name',
      isMetered: true,
      answer: (reply, { name, arguments: input }) => this.prompts.get(reply, name, input),
    }),
    'completion/complete': method({
      params: schemas.CompleteRequestParams,
      answer: ({ request }, params) => this.completions.complete(request, params),
    }),
    'subscriptions/listen': method({
      params: schemas.SubscriptionsListenRequestParams,
      onlyIn: 'stateless',
      staysOpen: true,
      answer: (reply, { notifications }) =>
        this.notices.subscribe(reply, notifications, serverInfo(reply.request)),
    }),
    'notifications/cancelled': {
      answer: ({ request }, params) => this.cancels.onNotification(request, params),
    },
  };

  /** A message with no method is a caller's response to a question. */
  private readonly response: Method = {
    isMetered: namesQuestion,
    answer: ({ request }) => this.elicitations.onResponse(request, rpcMessageOf(request)),
  };

  find(name: string | undefined): Method | undefined {
    if (name === undefined) return this.response;
    return Object.hasOwn(this.table, name) ? this.table[name] : undefined;
  }
}
