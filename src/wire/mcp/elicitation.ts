// Elicitation: the questions that an MCP server asks of its caller, and their answers.

import { isSpecType } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { jsonObject, optional, type Message, type Part } from '../parts.js';

export const ELICIT_METHOD = 'elicitation/create';
/** Before the stateless revision: the error of a request that needs the user to open URLs first. */
export const URL_REQUIRED = -32042;
export const ELICITATION_MODES = ['form', 'url'] as const;
export type ElicitationMode = (typeof ELICITATION_MODES)[number];

/** The key of an answer's metadata that says what the user did. The default is `accept`. */
const ACTION = 'ostiary/action';
const WORDS = { accept: 'Accepted.', decline: 'Declined.', cancel: 'Dismissed.' };

/** A result of the stateless revision that is not complete. */
export const roundResult = z.object({
  resultType: z.string(),
  inputRequests: optional(jsonObject),
  requestState: optional(z.string()),
});

const elicitParams = z.union([
  z.looseObject({ mode: z.literal('url'), message: z.string(), url: z.string() }),
  z.looseObject({
    mode: z.literal('form').optional(),
    message: z.string(),
    requestedSchema: jsonObject,
  }),
]);

export type ElicitParams = z.output<typeof elicitParams>;

export const elicitResponse = z.object({
  action: z.enum(['accept', 'decline', 'cancel']),
  content: optional(jsonObject).optional(),
});

export type ElicitResponse = z.output<typeof elicitResponse>;

/** The modes in a client's capabilities. An empty `elicitation` stands for forms. */
export function modesIn(capabilities: unknown): ElicitationMode[] {
  const declared = isJsonObject(capabilities) && capabilities.elicitation;
  if (!isJsonObject(declared)) return [];
  const modes = ELICITATION_MODES.filter((mode) => isJsonObject(declared[mode]));
  return modes.length > 0 ? modes : ['form'];
}

/** The capabilities that offer these modes. Roots and sampling are never offered. */
export function capabilitiesWith(modes: readonly ElicitationMode[]): JsonObject {
  if (modes.length === 0) return {};
  return { elicitation: Object.fromEntries(modes.map((mode) => [mode, {}])) };
}

/** The params of a server's request, if it is an elicitation in one of these modes. */
export function elicitationIn(
  request: unknown,
  modes: readonly ElicitationMode[],
): ElicitParams | undefined {
  if (!isJsonObject(request) || request.method !== ELICIT_METHOD) return undefined;
  const params = elicitParams.safeParse(request.params).data;
  if (!params || !modes.includes(params.mode ?? 'form')) return undefined;
  // These two would have the caller use a task or a progress token that only the server knows.
  return { ...params, task: undefined, _meta: undefined };
}

/** The question as text, and then its form's schema as data, or its URL as text. */
export function partsOfQuestion(params: ElicitParams): Part[] {
  const question: Part = { kind: 'text', text: params.message };
  if (params.mode === 'url') return [question, { kind: 'text', text: params.url }];
  return [question, { kind: 'data', data: params.requestedSchema }];
}

export function messageOfResponse(messageId: string, response: ElicitResponse): Message {
  const { action, content } = response;
  if (action === 'accept' && content)
    return { messageId, parts: [{ kind: 'data', data: content }] };
  const parts: Part[] = [{ kind: 'text', text: WORDS[action] }];
  return { messageId, parts, metadata: { [ACTION]: action } };
}

/** The response that a message stands for. Undefined if it has neither one data part nor an action. */
export function responseOf({ parts, metadata }: Message): ElicitResponse | undefined {
  const [content, another] = parts.flatMap((part) => (part.kind === 'data' ? [part.data] : []));
  const action = metadata?.[ACTION] ?? (content && 'accept');
  if (another) return undefined;
  return elicitResponse.safeParse({ action, content: action === 'accept' ? content : null }).data;
}

/** What is wrong with a filled form, as far as can be told without compiling its schema. */
export function formProblem({ required }: JsonObject, content: JsonObject): string | undefined {
  const names = Array.isArray(required) ? required.map(String) : [];
  const missing = names.find((name) => !Object.hasOwn(content, name));
  if (missing !== undefined) return `data.${missing}: required`;
  if (isSpecType.ElicitResult({ action: 'accept', content })) return undefined;
  return 'data: expected only strings, numbers, booleans and lists of strings';
}
