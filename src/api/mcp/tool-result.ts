import type { CallToolResult } from '@modelcontextprotocol/server';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { formatAmount } from '../../contract/amounts.js';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { questionOf, type Task } from '../../tasks/task.js';
import { capabilitiesOf } from '../../upstreams/protocols.js';
import { STATELESS_REVISION } from '../../wire/mcp/requests.js';
import {
  blockForRevision,
  contentOf,
  resultAsWritten,
  resultOfParts,
  textBlock,
} from '../../wire/mcp/tools.js';
import { passedMeta, resultFieldsOf } from '../../wire/mcp/result-fields.js';
import { REPLY_HEADERS, type Part } from '../../wire/parts.js';
import { listingOf, takesAnswers } from './listing.js';

/** An error that the model is meant to read. */
export function errorResult(text: string, meta?: Record<string, unknown>): CallToolResult {
  return { isError: true, content: [textBlock(text)], _meta: meta };
}

/**
 * Before the stateless revision, `structuredContent` must be an object. `olderToolOf` lists any other
 * outputSchema under `result`, so the value goes there too.
 */
function withObjectOnly(result: CallToolResult, skill?: SkillConfig): CallToolResult {
  const { structuredContent: value } = result;
  if (value === undefined) return result;
  const schema = skill?.outputSchema && listingOf(skill).tool.outputSchema;
  if (schema && schema.type !== 'object')
    return { ...result, structuredContent: { result: value } };
  return isJsonObject(value) ? result : { ...result, structuredContent: { value } };
}

/** A model sees no `_meta`, so the text says how to go on. */
function questionResult(
  { id, reason }: Task,
  skill: SkillConfig | undefined,
  parts: Part[],
): CallToolResult {
  const howToGoOn =
    !skill || takesAnswers(skill)
      ? `To answer, call this tool again with the answer as text, and with taskId "${id}".`
      : 'To answer, call this tool again with all of its arguments, and the answer among them.';
  const content = [...contentOf(parts), textBlock(howToGoOn)];
  if (reason !== undefined) return { isError: true, content: [textBlock(reason), ...content] };
  // Clients refuse any other result that lacks the structuredContent which a schema promises.
  return skill?.outputSchema ? { isError: true, content } : { content };
}

/** A result's `_meta`: the server's own, and what the gateway says of the task. */
export function metaOf(task: Task, parts: Part[]): JsonObject {
  const headers = parts[0]?.metadata?.[REPLY_HEADERS];
  // Any skill can write a part's metadata, so the gateway's keys are taken out again.
  const _meta: JsonObject = {
    ...passedMeta(task.turns.at(-1)?.errorMeta ?? resultFieldsOf(parts)._meta),
    'ostiary/taskId': task.id,
  };
  if (headers) _meta[REPLY_HEADERS] = headers;
  if (task.cost !== undefined) _meta['ostiary/cost'] = formatAmount(task.cost);
  return _meta;
}

/** A retry has no `skill` if a reload has removed it. */
export function toolResult(
  task: Task,
  skill: SkillConfig | undefined,
  revision: string,
): CallToolResult {
  const result = resultOfTask(task, skill, revision === STATELESS_REVISION);
  result.content = result.content.map((block) => blockForRevision(block, revision));
  return result;
}

function resultOfTask(
  task: Task,
  skill: SkillConfig | undefined,
  isStateless: boolean,
): CallToolResult {
  // Earlier turns' artifacts went out with their questions.
  const { artifacts = [] } = task.turns.at(-1) ?? {};
  const asked = task.state === 'input-required' ? questionOf(task) : undefined;
  const parts = [...artifacts, ...(asked ? [asked] : [])].flatMap((said) => said.parts);
  const _meta = metaOf(task, parts);
  if (task.state === 'completed' && !task.isBlank) {
    const result =
      skill && capabilitiesOf(skill).answersInMcp ? resultAsWritten(parts) : resultOfParts(parts);
    return { ...(isStateless ? result : withObjectOnly(result, skill)), _meta };
  }
  if (asked)
    return {
      ...questionResult(task, skill, parts),
      _meta: { ..._meta, 'ostiary/state': task.state },
    };
  const why = textBlock(task.reason ?? `The task was ${task.state}.`);
  return { isError: true, content: [why, ...contentOf(parts)], _meta };
}
