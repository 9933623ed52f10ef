import type { CallToolResult, ListToolsResult, Tool } from '@modelcontextprotocol/server';
import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { maySee } from '../../calls/call.js';
import { Calls } from '../../calls/calls.js';
import { contentKey, nextAnswerKey } from '../../calls/retry-key.js';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { coversSkill } from '../../identity/identity.js';
import { GatewayError } from '../../platform/errors.js';
import type { JsonObject } from '../../platform/json/json.js';
import { inTurns } from '../../platform/memory/thread-turns.js';
import { capabilitiesOf } from '../../upstreams/protocols.js';
import { INVALID_PARAMS } from '../../wire/json-rpc.js';
import type { Part } from '../../wire/parts.js';
import { errorData, errorMessage, ErrorTranslator, setErrorHeaders } from '../errors.js';
import { asListed, asOwn, inCallersTerms } from './argument-names.js';
import { commandOf, Deliveries, type McpCommand, type ResultWriter } from './delivery.js';
import { checkMirrored, isStateless, revisionOf } from './envelope.js';
import { McpError, mcpErrorCode } from './errors.js';
import { LISTING_TURN_MS, listingOf, olderToolOf, takesAnswers, toolNameOf } from './listing.js';
import { nameOnMcp, scopeOf } from './scope.js';
import { SEARCH_TOOLS } from './search/search-tools.js';
import { errorResult, toolResult } from './tool-result.js';

// Many clients read only the first page, so it holds any ordinary catalog.
const PAGE_BYTES = 8 * 2 ** 20;

function partOf(skill: SkillConfig, input: JsonObject): Part {
  const takesFields = capabilitiesOf(skill).requiredFields !== undefined;
  const isOnlyText = typeof input.text === 'string' && Object.keys(input).length === 1;
  if (skill.inputSchema || (takesFields && !isOnlyText)) return { kind: 'data', data: input };
  if (typeof input.text === 'string') return { kind: 'text', text: input.text };
  throw new GatewayError('invalidParams', 'text: expected a string');
}

/** Models often fill an optional argument with null or the empty string. */
function taskIdOf(skill: SkillConfig, { taskId }: JsonObject): string | undefined {
  if (!takesAnswers(skill) || (taskId ?? '') === '') return undefined;
  if (typeof taskId === 'string') return taskId;
  throw new GatewayError('invalidParams', 'taskId: expected a string');
}

/** Throws if the tool cannot take these arguments. */
function commandFor(request: FastifyRequest, skill: SkillConfig, input: JsonObject): McpCommand {
  const { identity } = request.caller;
  const { names } = listingOf(skill);
  const parts = [partOf(skill, asOwn(input, names))];
  const taskId = taskIdOf(skill, input);
  let retryKey: string | null = null;
  if (taskId) retryKey = nextAnswerKey(identity, taskId);
  else if (skill.annotations?.readOnlyHint !== true) {
    retryKey = contentKey(identity, toolNameOf(skill), asListed(input, names));
  }
  const command = commandOf(request, parts, retryKey, skill.background);
  if (taskId) command.delivery.aliasKey = contentKey(identity, toolNameOf(skill), input);
  return { ...command, skillId: skill.id, taskId };
}

function toolResultFor(request: FastifyRequest): ResultWriter {
  const { skills } = request.caller.snapshot;
  return (task) => toolResult(task, skills.get(task.skillId), revisionOf(request));
}

/** The skills, as MCP tools. */
@Injectable()
export class Tools {
  constructor(
    private readonly calls: Calls,
    private readonly deliveries: Deliveries,
    private readonly translator: ErrorTranslator,
  ) {}

  /** A cursor names the page's first tool, so it holds on any replica, and across a reload. */
  async list(request: FastifyRequest, cursor?: string): Promise<ListToolsResult> {
    const scope = scopeOf(request);
    if (scope.isSearch) return { tools: SEARCH_TOOLS };
    const skills = scope.visibleTo(request.caller, 'tool');
    const first = cursor && Buffer.from(cursor, 'base64url').toString();
    const start = cursor ? skills.findIndex((skill) => toolNameOf(skill) === first) : 0;
    if (start === -1) {
      throw new McpError(INVALID_PARAMS, 'Invalid cursor: list the tools again from the start');
    }
    const tools: Tool[] = [];
    let size = 0;
    const { account } = request.caller.identity;
    for await (const skill of inTurns(account, skills.slice(start), LISTING_TURN_MS)) {
      const listing = listingOf(skill);
      size += listing.size;
      if (size > PAGE_BYTES && tools.length > 0) {
        return { tools, nextCursor: Buffer.from(toolNameOf(skill)).toString('base64url') };
      }
      const tool = isStateless(request) ? listing.tool : olderToolOf(listing);
      tools.push(scope.service ? { ...tool, name: scope.nameOf(skill) } : tool);
    }
    return { tools };
  }

  async call(reply: FastifyReply, name: string, input: JsonObject): Promise<object> {
    const { request } = reply;
    const { caller } = request;
    const skill = scopeOf(request).toolNamed(name);
    if (skill && !coversSkill(caller.identity, skill.id)) {
      // This records the attempt and rejects, outside the `try`, so that the request gets a 403.
      await this.calls.start(caller, { ...commandOf(request, [], null), skillId: skill.id });
    }
    if (skill?.inputSchema && maySee(caller, skill)) {
      const { headerArguments, names } = listingOf(skill);
      for (const mirror of headerArguments) checkMirrored(request, mirror, asListed(input, names));
    }
    try {
      let command: McpCommand;
      try {
        if (!skill) {
          throw new McpError(INVALID_PARAMS, `Unknown tool: ${JSON.stringify(name.slice(0, 128))}`);
        }
        command = commandFor(request, skill, input);
      } catch (error) {
        const result = await this.answerIfRetry(reply, name, input);
        if (result) return result;
        throw error;
      }
      return await this.deliveries.run(reply, command, toolResultFor(request));
    } catch (thrown) {
      if (thrown instanceof McpError) throw thrown;
      const error = this.translator.translate(thrown, request.id);
      return this.refuse(
        reply,
        skill ? inCallersTerms(error, input, listingOf(skill).names) : error,
      );
    }
  }

  /** A call that is not valid may repeat one that was, before a reload changed its tool. */
  private async answerIfRetry(
    reply: FastifyReply,
    name: string,
    input: JsonObject,
  ): Promise<object | undefined> {
    const { request } = reply;
    const { identity } = request.caller;
    const keys = [contentKey(identity, nameOnMcp(request, name), input)];
    if (typeof input.taskId === 'string') keys.push(nextAnswerKey(identity, input.taskId));
    for (const key of keys) {
      const command = commandOf(request, [{ kind: 'data', data: input }], key);
      const started = await this.calls.joinIfRetry(request.caller, command);
      if (started) return this.deliveries.deliver(reply, command, started, toolResultFor(request));
    }
    return undefined;
  }

  /** What the caller can act on is a result, which the model reads. Our own faults are errors. */
  private refuse(reply: FastifyReply, error: GatewayError): CallToolResult {
    const { kind, retryAfter, upgradeUrl, approvalId } = error;
    const entry = mcpErrorCode(kind);
    const message = errorMessage(entry, error);
    const data = errorData(error);
    setErrorHeaders(reply, error);
    if (kind === 'internal') throw new McpError(entry.code, message, 200, data);
    const meta = {
      'ostiary/retryAfter': retryAfter,
      'ostiary/upgradeUrl': upgradeUrl,
      'ostiary/approvalId': approvalId,
    };
    return errorResult(message, data && meta);
  }
}
