// One call to a skill over each protocol, and what came of it.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { SetupError } from '../setup-error.mjs';

/** @typedef {{ url: string, token: string, skillId: string, tool: string, text?: string, data?: object, rejection?: string }} Call */
/** @typedef {'completed' | 'rejected' | 'refused' | 'failed'} Result */

const a2aTask = z.object({ status: z.object({ state: z.string() }) });
const toolResult = z.object({
  isError: z.boolean().optional(),
  content: z.array(z.object({ text: z.string().optional() })),
});

/**
 * The JSON-RPC result, or nothing if the gateway refused by HTTP status.
 * @param {Call} call
 * @param {{ path: string, method: string, params: object, headers?: Record<string, string> }} request
 * @returns {Promise<unknown>}
 */
async function rpc({ url, token }, { path, method, params, headers }) {
  const response = await fetch(url + path, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json', ...headers },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
    signal: AbortSignal.timeout(70_000),
  }).catch(() => {
    throw new SetupError(`The gateway at ${url} stopped answering.`);
  });
  const body = await response.text();
  if (response.status === 403 || response.status === 429) return undefined;
  if (response.status === 401) {
    const fix = 'Use the same OSTIARY_DATA_DIR and OSTIARY_SECRET as "npm start".';
    throw new SetupError(`The gateway at ${url} does not accept these tokens. ${fix}`);
  }
  // An MCP server may send its reply as one server-sent event.
  const { result, error } = JSON.parse(/^data: ?(.+)$/m.exec(body)?.[1] ?? body);
  if (result) return result;
  throw new SetupError(`The gateway at ${url} answered ${method} with: ${error?.message ?? body}`);
}

/**
 * To a caller, a skill that rejects its input and one that breaks differ only in their words.
 * @type {(call: Call, result: unknown) => Result}
 */
function unfinished({ rejection }, result) {
  return rejection && JSON.stringify(result).includes(rejection) ? 'rejected' : 'failed';
}

/** @type {(call: Call) => Promise<Result>} */
async function overA2a03(call) {
  const parts = [call.data ? { kind: 'data', data: call.data } : { kind: 'text', text: call.text }];
  const metadata = { skillId: call.skillId };
  const message = { role: 'user', kind: 'message', messageId: randomUUID(), parts, metadata };
  const task = await rpc(call, {
    path: '/api/v1/a2a',
    method: 'message/send',
    params: { message },
  });
  if (!task) return 'refused';
  return a2aTask.parse(task).status.state === 'completed' ? 'completed' : unfinished(call, task);
}

/** @type {(call: Call) => Promise<Result>} */
async function overA2a10(call) {
  const parts = [call.data ? { data: call.data } : { text: call.text }];
  const metadata = { skillId: call.skillId };
  const result = await rpc(call, {
    path: '/api/v1/a2a',
    method: 'SendMessage',
    params: { message: { role: 'ROLE_USER', messageId: randomUUID(), parts, metadata } },
    headers: { 'a2a-version': '1.0' },
  });
  if (!result) return 'refused';
  const { task } = z.object({ task: a2aTask }).parse(result);
  return task.status.state === 'TASK_STATE_COMPLETED' ? 'completed' : unfinished(call, result);
}

/** @type {(call: Call) => Promise<Result>} */
async function overMcp(call) {
  const result = await rpc(call, {
    path: '/mcp',
    method: 'tools/call',
    params: { name: call.tool, arguments: call.data ?? { text: call.text } },
    headers: {
      accept: 'application/json, text/event-stream',
      'mcp-protocol-version': '2025-11-25',
    },
  });
  if (!result) return 'refused';
  const { isError, content } = toolResult.parse(result);
  if (!isError) return 'completed';
  // MCP has one kind of error result; its text tells a refusal from a skill's failure.
  return /^(Rate limit|Paid plan)/.test(content[0]?.text ?? '')
    ? 'refused'
    : unfinished(call, result);
}

export const PROTOCOLS = { 'A2A 0.3': overA2a03, 'A2A 1.0': overA2a10, MCP: overMcp };

const usage = z.object({
  limits: z.array(z.object({ pool: z.string(), limit: z.string(), used: z.string() })),
});

/**
 * How much of its plan's budget the caller has used, as the gateway tells it.
 * @param {string} url
 * @param {string} token
 */
export async function spent(url, token) {
  const headers = { authorization: `Bearer ${token}` };
  const body = await fetch(`${url}/api/v1/usage`, { headers }).then(
    (reply) => reply.json(),
    () => undefined,
  );
  const budget = usage.safeParse(body).data?.limits.find(({ pool }) => pool === 'total');
  return budget ? `${budget.used} of ${budget.limit}` : '';
}
