import {
  ProtocolError,
  ProtocolErrorCode,
  type CallToolResult,
  type ListToolsResult,
  type Tool,
} from '@modelcontextprotocol/server';
import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { randomUUID } from 'node:crypto';
import { mayUse, type Caller, type RunCommand } from '../../calls/call.js';
import { Calls } from '../../calls/calls.js';
import { perSnapshot } from '../../catalog/snapshot.js';
import { coversSkill } from '../../identity/identity.js';
import { GatewayError } from '../../platform/errors.js';
import { rpcBodyOf } from '../../platform/http/request-body.js';
import type { JsonObject } from '../../platform/json/json.js';
import type { Skill } from '../../upstreams/skill.js';
import { Upstreams } from '../../upstreams/upstreams.js';
import { STATELESS_REVISION, type HeaderArgument } from '../../wire/mcp/requests.js';
import type { Part } from '../../wire/parts.js';
import { errorMessage, ErrorTranslator, setErrorHeaders } from '../errors.js';
import { Cancels, tagOf } from './cancels.js';
import { mcpErrorCode } from './errors.js';
import { listingOf, takesAnswers, toolNameOf } from './listing.js';
import { progressTokenOf, sendProgress } from './progress.js';
import { errorResult, toolResult } from './tool-result.js';

// Many clients read only the first page, so it holds any ordinary catalog.
const PAGE = { tools: 500, size: 2 * 2 ** 20 };

export function isStateless({ headers }: FastifyRequest): boolean {
  return headers['mcp-protocol-version'] === STATELESS_REVISION;
}

function partOf(skill: Skill, input: JsonObject): Part {
  const isRest = skill.config.service.protocol === 'rest';
  const isOnlyText = typeof input.text === 'string' && Object.keys(input).length === 1;
  if (skill.inputSchema || (isRest && !isOnlyText)) return { kind: 'data', data: input };
  if (typeof input.text === 'string') return { kind: 'text', text: input.text };
  throw new GatewayError('invalidParams', 'text: expected a string');
}

/** Models often fill an optional argument with null or the empty string. */
function taskIdOf({ config }: Skill, { taskId }: JsonObject): string | undefined {
  if (!takesAnswers(config) || (taskId ?? '') === '') return undefined;
  if (typeof taskId === 'string') return taskId;
  throw new GatewayError('invalidParams', 'taskId: expected a string');
}

/** The skills, as MCP tools. */
@Injectable()
export class Tools {
  private readonly byName = perSnapshot((snapshot) => {
    const skills = [...this.upstreams.skillsOf(snapshot).values()];
    return new Map(skills.map((skill) => [toolNameOf(skill.config), skill]));
  });

  constructor(
    private readonly upstreams: Upstreams,
    private readonly calls: Calls,
    private readonly cancels: Cancels,
    private readonly translator: ErrorTranslator,
  ) {}

  /** A cursor names the page's first tool, so it holds on any replica, and across a reload. */
  list(caller: Caller, cursor?: string): ListToolsResult {
    const skills = [...this.byName(caller.snapshot).values()]
      .map(({ config }) => config)
      .filter((skill) => mayUse(caller, skill));
    const first = cursor && Buffer.from(cursor, 'base64url').toString();
    const start = cursor ? skills.findIndex((skill) => toolNameOf(skill) === first) : 0;
    if (start === -1) {
      const message = 'Invalid cursor: list the tools again from the start';
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, message);
    }
    const tools: Tool[] = [];
    let size = 0;
    for (const skill of skills.slice(start)) {
      if (tools.length === PAGE.tools || size >= PAGE.size) {
        return { tools, nextCursor: Buffer.from(toolNameOf(skill)).toString('base64url') };
      }
      const listing = listingOf(skill);
      tools.push(listing.tool);
      size += listing.size;
    }
    return { tools };
  }

  /** The arguments that a call to this tool repeats in headers. */
  headerArguments(caller: Caller, name: string): HeaderArgument[] {
    const config = this.byName(caller.snapshot).get(name)?.config;
    if (!config?.inputSchema || !mayUse(caller, config)) return [];
    return listingOf(config).headerArguments;
  }

  /** If the caller's key lacks the tool: records the attempt, and rejects with the request's 403. */
  refuseUncovered(caller: Caller, name: string): Promise<unknown> | undefined {
    const skill = caller.identity.skills && this.byName(caller.snapshot).get(name);
    if (!skill || coversSkill(caller.identity, skill.config.id)) return undefined;
    const message = { messageId: randomUUID(), parts: [] };
    return this.calls.start(caller, { skill }, { protocol: 'mcp', message, isRepeatable: false });
  }

  async call(reply: FastifyReply, name: string, input: JsonObject): Promise<CallToolResult> {
    const { request } = reply;
    const { caller } = request;
    const skill = this.byName(caller.snapshot).get(name);
    if (!skill) {
      const message = `Unknown tool: ${JSON.stringify(name.slice(0, 128))}`;
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, message);
    }
    const { background } = skill.config;
    const token = progressTokenOf(request);
    try {
      const command: RunCommand = {
        protocol: 'mcp',
        skillId: skill.config.id,
        message: { messageId: randomUUID(), parts: [partOf(skill, input)] },
        isRepeatable: false,
        wantsProgress: token !== undefined,
        tag:
          background && !isStateless(request) ? tagOf(request, rpcBodyOf(request).id) : undefined,
      };
      const taskId = taskIdOf(skill, input);
      const target = taskId
        ? await this.calls.targetOfAnswer(caller, command, taskId)
        : this.calls.targetOf(caller, command);
      const { live, rateHeaders } = await this.calls.start(caller, target, command);
      reply.headers(rateHeaders);
      if (background && isStateless(request)) this.cancels.onHangUp(reply, live);
      if (token !== undefined) await sendProgress(reply, live, token);
      return toolResult(await live.finished(), skill.config, isStateless(request));
    } catch (thrown) {
      return this.refuse(reply, this.translator.translate(thrown, request.id));
    }
  }

  /** What the caller can act on is a result, which the model reads. Our own faults are errors. */
  private refuse(reply: FastifyReply, error: GatewayError): CallToolResult {
    const { kind, retryAfter } = error;
    const entry = mcpErrorCode(kind);
    const message = errorMessage(entry, error);
    setErrorHeaders(reply, error);
    if (kind === 'internal')
      throw new ProtocolError(entry.code, message, retryAfter && { retryAfter });
    return errorResult(message, retryAfter ? { 'ostiary/retryAfter': retryAfter } : undefined);
  }
}
