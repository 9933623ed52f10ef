// Runs a read or a prompt as a call. These methods have no error result for a model to read, so
// every refusal and failure is a JSON-RPC error.

import { Injectable } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import type { SkillConfig } from '../../../catalog/file/skill-schema.js';
import { coversSkill } from '../../../identity/identity.js';
import type { JsonObject } from '../../../platform/json/json.js';
import type { Task } from '../../../tasks/task.js';
import { resultFieldsOf } from '../../../wire/mcp/result-fields.js';
import type { Part } from '../../../wire/parts.js';
import { errorData, errorMessage, ErrorTranslator, setErrorHeaders } from '../../errors.js';
import { commandOf, Deliveries } from '../delivery.js';
import { McpError, mcpErrorCode } from '../errors.js';
import { metaOf } from '../tool-result.js';

export interface ContentCall {
  skill: SkillConfig;
  /** The params that the server gets. */
  params: JsonObject;
  contentOf(parts: Part[]): JsonObject;
  /** The error for a task that failed for this reason, if the caller's input was at fault. */
  errorFor(reason: string): McpError | undefined;
}

export const serviceFailed = (reason: string) =>
  new McpError(mcpErrorCode('internal').code, reason);

function resultOf(call: ContentCall, task: Task): JsonObject {
  if (task.state !== 'completed' || task.isBlank) {
    const reason = task.reason ?? `The task was ${task.state}.`;
    throw call.errorFor(reason) ?? serviceFailed(reason);
  }
  const parts = task.turns.at(-1)?.artifacts.flatMap((artifact) => artifact.parts) ?? [];
  return { ...resultFieldsOf(parts), ...call.contentOf(parts), _meta: metaOf(task, parts) };
}

@Injectable()
export class ContentCalls {
  constructor(
    private readonly deliveries: Deliveries,
    private readonly translator: ErrorTranslator,
  ) {}

  async run(reply: FastifyReply, call: ContentCall): Promise<object> {
    const { request } = reply;
    const { id: skillId } = call.skill;
    // As with a read-only tool, a reply that the caller missed may go stale, and is not kept.
    const command = commandOf(request, [{ kind: 'data', data: call.params }], null);
    try {
      return await this.deliveries.run(reply, { ...command, skillId }, (task) =>
        resultOf(call, task),
      );
    } catch (thrown) {
      // A key that lacks the skill gets HTTP 403, as it does for a tool.
      if (thrown instanceof McpError || !coversSkill(request.caller.identity, skillId))
        throw thrown;
      const error = this.translator.translate(thrown, request.id);
      const entry = mcpErrorCode(error.kind);
      setErrorHeaders(reply, error);
      throw new McpError(entry.code, errorMessage(entry, error), 200, errorData(error));
    }
  }
}
