// The three tools that an endpoint lists with `?tools=search`, in place of all that it has.

import type { Tool } from '@modelcontextprotocol/server';
import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { rpcBodyOf } from '../../../platform/http/request-body.js';
import { isJsonObject, type JsonObject } from '../../../platform/json/json.js';
import { asObject } from '../../../platform/json/loose-json.js';
import { INVALID_PARAMS } from '../../../wire/json-rpc.js';
import { isAppOnly } from '../../../wire/mcp/apps.js';
import { McpError } from '../errors.js';
import { asksForSearch, scopeOf } from '../scope.js';
import { errorResult } from '../tool-result.js';
import { findTools } from './find-tools.js';

const [FIND, READ, CALL] = ['find_tools', 'read_with_tool', 'call_tool'];
const DEFAULT_LIMIT = 5;
const HIGHEST_LIMIT = 50;

const CALL_INPUT: Tool['inputSchema'] = {
  type: 'object',
  properties: {
    name: { type: 'string', description: `The tool's name, exactly as ${FIND} gave it.` },
    arguments: {
      type: 'object',
      additionalProperties: true,
      description: "The tool's arguments, which must match its inputSchema.",
    },
  },
  required: ['name'],
};

export const SEARCH_TOOLS: Tool[] = [
  {
    name: FIND,
    title: 'Find tools',
    description:
      'Searches the tools of this server, which are not listed. Use it first, and again for each ' +
      "new kind of step. It is free. It gives each tool's name, description, inputSchema, " +
      `annotations and cost (the most that a call may cost), best first. Run one with ${READ} ` +
      `if its annotations have readOnlyHint: true, and otherwise with ${CALL}.`,
    inputSchema: {
      type: 'object',
      properties: {
        query: {
          type: 'string',
          description:
            'A few keywords for one action and what it acts on, such as "create invoice". ' +
            'If nothing fits, try synonyms or a higher limit.',
        },
        limit: {
          type: 'integer',
          minimum: 1,
          maximum: HIGHEST_LIMIT,
          default: DEFAULT_LIMIT,
          description: 'How many tools to give at most.',
        },
      },
      required: ['query'],
    },
    annotations: { readOnlyHint: true, openWorldHint: false },
  },
  {
    name: READ,
    title: 'Read with a tool',
    description: `Calls a tool from ${FIND} whose annotations have readOnlyHint: true. It refuses any other.`,
    inputSchema: CALL_INPUT,
    annotations: { readOnlyHint: true },
  },
  {
    name: CALL,
    title: 'Call a tool',
    description: `Calls any tool from ${FIND}, including one that changes or deletes things. For a read-only tool, prefer ${READ}.`,
    inputSchema: CALL_INPUT,
    annotations: { readOnlyHint: false, destructiveHint: true },
  },
];

// Models often fill an optional argument with null.
const findInput = z.object({
  query: z.string('query: expected a few words that say what the tool should do.').regex(/\S/),
  limit: z.int('limit: expected a whole number above 0, or leave it out.').min(1).nullish(),
});

const callInput = z.strictObject(
  {
    name: z.string(`name: expected the name of a tool. Use ${FIND} to get one.`),
    arguments: z
      .custom<JsonObject>(isJsonObject, 'arguments: expected a JSON object, not text or a list.')
      .nullish(),
  },
  'Expected only name and arguments. Put everything that the tool takes inside arguments.',
);

const refusalOf = ({ issues }: z.ZodError) =>
  errorResult(issues.map(({ message }) => message).join(' '));

/** Whether a `tools/call` request is a search, which runs no skill. */
export function isSearchCall(request: FastifyRequest): boolean {
  return asksForSearch(request) && asObject(asObject(rpcBodyOf(request).json).params).name === FIND;
}

export type CallTool = (name: string, input: JsonObject) => Promise<object>;

/**
 * Answers `tools/call` where the three tools are listed. A wrapped call is unwrapped and handed to
 * `callTool`, so from there on it is that tool's own. Any other name is handed on as it is.
 */
export async function callInSearch(
  request: FastifyRequest,
  name: string,
  input: JsonObject,
  callTool: CallTool,
): Promise<object> {
  if (name === READ || name === CALL) return callWrapped(request, name, input, callTool);
  if (name !== FIND) return callTool(name, input);
  const { data, error } = findInput.safeParse(input);
  if (error) return refusalOf(error);
  const limit = Math.min(data.limit ?? DEFAULT_LIMIT, HIGHEST_LIMIT);
  return findTools(scopeOf(request), request.caller, data.query, limit);
}

async function callWrapped(
  request: FastifyRequest,
  wrapper: string,
  input: JsonObject,
  callTool: CallTool,
): Promise<object> {
  const { data, error } = callInput.safeParse(input);
  if (error) return refusalOf(error);
  const skill = scopeOf(request).toolNamed(data.name);
  const shown = JSON.stringify(data.name.slice(0, 128));
  // A host keeps such a tool from its model by name, which it cannot do inside a wrapped call.
  if (skill && isAppOnly(skill)) {
    return errorResult(`${shown} is only for its app to call. Use ${FIND} to find another tool.`);
  }
  if (skill && wrapper === READ && skill.annotations?.readOnlyHint !== true) {
    return errorResult(`${shown} is not marked read-only, so it was not run. Use ${CALL} for it.`);
  }
  try {
    // Even an unknown name is handed on, as it may retry a call to a tool that a reload removed.
    return await callTool(data.name, data.arguments ?? {});
  } catch (thrown) {
    if (skill || !(thrown instanceof McpError) || thrown.code !== INVALID_PARAMS) throw thrown;
    return errorResult(`There is no tool ${shown}. Use ${FIND}, and copy a name from its result.`);
  }
}
