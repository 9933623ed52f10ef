// The prompts of an endpoint's services, as the lock pins them.

import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { maySee } from '../../../calls/call.js';
import type { SkillConfig } from '../../../catalog/file/skill-schema.js';
import type { Prompt } from '../../../catalog/lock/definitions.js';
import { Ceiling } from '../../../metering/limits/ceiling.js';
import type { JsonObject } from '../../../platform/json/json.js';
import { asList, asObject } from '../../../platform/json/loose-json.js';
import { perObject } from '../../../platform/memo.js';
import { INVALID_PARAMS } from '../../../wire/json-rpc.js';
import { BAD_ARGUMENTS, messagesOfParts } from '../../../wire/mcp/contents.js';
import { revisionOf } from '../envelope.js';
import { McpError } from '../errors.js';
import { scopeOf, type Scope } from '../scope.js';
import { ContentCalls } from './content-calls.js';

/** An endpoint's prompts, by their names there. */
export const promptsOf = perObject(({ skills, service }: Scope) => {
  const byName = new Map<string, { skill: SkillConfig; prompt: Prompt }>();
  for (const skill of skills) {
    const { prefix = '', definitions = [] } = skill.prompts ?? {};
    for (const prompt of definitions) {
      byName.set(service ? prompt.name : prefix + prompt.name, { skill, prompt });
    }
  }
  return byName;
});

export function unknownPrompt(name: string): McpError {
  return new McpError(INVALID_PARAMS, `Unknown prompt: ${JSON.stringify(name.slice(0, 128))}`);
}

/** Servers report a missing argument in many ways, some of which look like their own failure. */
function missingArgument(prompt: Prompt, input: JsonObject = {}): McpError | undefined {
  const missing = asList(prompt.arguments)
    .map(asObject)
    .find(({ name, required }) => required && !Object.hasOwn(input, String(name)));
  return (
    missing && new McpError(INVALID_PARAMS, `${BAD_ARGUMENTS}: ${String(missing.name)} is required`)
  );
}

@Injectable()
export class Prompts {
  constructor(
    private readonly contentCalls: ContentCalls,
    private readonly ceiling: Ceiling,
  ) {}

  list(request: FastifyRequest) {
    const all = [...promptsOf(scopeOf(request))];
    const visible = all.filter(([, { skill }]) => maySee(request.caller, skill));
    return { prompts: visible.map(([name, { prompt }]) => ({ ...prompt, name })) };
  }

  async get(reply: FastifyReply, name: string, input?: JsonObject): Promise<object> {
    const { caller } = reply.request;
    const found = promptsOf(scopeOf(reply.request)).get(name);
    const missing = found && maySee(caller, found.skill) && missingArgument(found.prompt, input);
    if (!found || missing) {
      await this.ceiling.count(caller.identity.account, caller.snapshot.limits.unmeteredPerSecond);
      throw missing || unknownPrompt(name);
    }
    return this.contentCalls.run(reply, {
      skill: found.skill,
      params: { name: found.prompt.name, ...(input && { arguments: input }) },
      contentOf: (parts) => ({ messages: messagesOfParts(parts, revisionOf(reply.request)) }),
      errorFor: (reason) =>
        reason.startsWith(BAD_ARGUMENTS) ? new McpError(INVALID_PARAMS, reason) : undefined,
    });
  }
}
