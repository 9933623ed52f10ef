// Suggests values for an argument of a prompt or a resource template.

import type { CompleteRequestParams } from '@modelcontextprotocol/server';
import { Injectable } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { maySee, ruleCallerOf, type Caller } from '../../../calls/call.js';
import { masksFor } from '../../../calls/steps/screening.js';
import type { SkillConfig } from '../../../catalog/file/skill-schema.js';
import { hasDotSegment, MAX_URI_LENGTH } from '../../../catalog/resource-uris.js';
import type { JsonObject } from '../../../platform/json/json.js';
import type { Masks } from '../../../rules/masks/masks.js';
import { maskObject, type Shape } from '../../../rules/masks/values.js';
import { MaskTooSlow, Pacer } from '../../../rules/masks/work.js';
import { rulesTaking } from '../../../rules/matching.js';
import { isUnknownMethod } from '../../../upstreams/mcp/lists.js';
import { readShape } from '../../../upstreams/transport/reply.js';
import { INVALID_PARAMS } from '../../../wire/json-rpc.js';
import { passedMeta } from '../../../wire/mcp/result-fields.js';
import { jsonObject } from '../../../wire/parts.js';
import { McpError } from '../errors.js';
import { scopeOf } from '../scope.js';
import { serviceFailed } from './content-calls.js';
import { LookUps } from './look-ups.js';
import { promptsOf, unknownPrompt } from './prompts.js';
import { severalServices } from './resources.js';

const NO_VALUES = { completion: { values: [], hasMore: false } };
const completeResult = z.object({ completion: jsonObject });

/** The skill that has what `ref` names, and the reference by which its server knows that. */
function resolve(request: FastifyRequest, ref: CompleteRequestParams['ref']) {
  const { caller } = request;
  const scope = scopeOf(request);
  if (ref.type === 'ref/prompt') {
    const found = promptsOf(scope).get(ref.name);
    if (!found || !maySee(caller, found.skill)) throw unknownPrompt(ref.name);
    return { skill: found.skill, ref: { type: ref.type, name: found.prompt.name } };
  }
  const skills = scope
    .visibleTo(caller, 'resources')
    .filter(({ resources }) => resources?.templates.some((each) => each.uriTemplate === ref.uri));
  if (skills.length > 1) throw severalServices(caller, skills);
  if (skills[0]) return { skill: skills[0], ref: { type: ref.type, uri: ref.uri } };
  const template = JSON.stringify(ref.uri.slice(0, 128));
  throw new McpError(INVALID_PARAMS, `Unknown resource template: ${template}`);
}

/** A server that completes paths would otherwise list folders outside the template. */
function leavesTemplate({ ref, argument, context }: CompleteRequestParams): boolean {
  if (ref.type !== 'ref/resource') return false;
  const values = [argument.value, ...Object.values(context?.arguments ?? {})];
  return values.join('').length > MAX_URI_LENGTH || values.some(hasDotSegment);
}

/** Argument names and the count of values belong to the protocol, so they are not masked. */
const COMPLETION: Shape = {
  keepsKey: () => true,
  keepsValue: (key) => key === 'name' || key === 'total',
  under: (key) => (key === '_meta' ? undefined : key === 'arguments' ? ARGUMENTS : COMPLETION),
};
const ARGUMENTS: Shape = { keepsKey: () => true, keepsValue: () => false, under: () => undefined };

/** A completion has no request yet, so a mask rule that reads `args` or `text` always applies. */
function maskRulesFor(caller: Caller, skill: SkillConfig) {
  const rules = caller.snapshot.rules
    .filter(({ mask }) => mask)
    .map((rule) => (rule.when?.readsContent ? { ...rule, when: undefined } : rule));
  return rulesTaking(rules, { caller: ruleCallerOf(caller), skill, message: { parts: [] } });
}

async function masked({ identity }: Caller, masks: Masks | undefined, fields: JsonObject) {
  try {
    return masks
      ? await new Pacer(identity.account).run(maskObject(masks, fields, COMPLETION))
      : fields;
  } catch (error) {
    throw error instanceof MaskTooSlow ? serviceFailed('It took too long to mask.') : error;
  }
}

@Injectable()
export class Completions {
  constructor(private readonly lookUps: LookUps) {}

  async complete(request: FastifyRequest, params: CompleteRequestParams): Promise<object> {
    const { skill, ref } = resolve(request, params.ref);
    if (!skill.service.completes || leavesTemplate(params)) return NO_VALUES;
    const { argument, context } = params;
    const { caller } = request;
    const rules = await maskRulesFor(caller, skill);
    const typed = await masked(caller, masksFor(rules, 'request'), { argument, context });
    const found = await this.lookUps.ask(request, skill, async (ask) => {
      try {
        const result = await ask('completion/complete', { ref, ...typed });
        return { ...readShape(completeResult, result), _meta: passedMeta(result._meta) };
      } catch (error) {
        if (isUnknownMethod(error)) return NO_VALUES;
        throw error;
      }
    });
    return masked(caller, masksFor(rules, 'reply'), found);
  }
}
