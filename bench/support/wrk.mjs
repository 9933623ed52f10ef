import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const SCRIPT = fileURLToPath(new URL('load.lua', import.meta.url));
export const TEXT = 'When is Easter next year, and how is the date worked out?';
const TOOL_CALL = { name: 'small', arguments: { text: `${TEXT} @ID@` } };

export const rpc = (method, params) => JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });

function mcp(version, extraHeaders, method, params) {
  return {
    path: '/mcp',
    headers: [
      'Accept: application/json, text/event-stream',
      `Mcp-Protocol-Version: ${version}`,
      ...extraHeaders,
    ],
    body: rpc(method, params),
    marker: 'ostiary/taskId',
  };
}

/** What to send, and the text that only a good reply has. */
export const REQUESTS = {
  base: (skillId = 'small', parts = [{ kind: 'text', text: TEXT }]) => ({
    path: '/api/v1/a2a',
    body: rpc('message/send', {
      message: {
        role: 'user',
        kind: 'message',
        messageId: '@ID@',
        parts,
        metadata: { skillId },
      },
    }),
    marker: '"state":"completed"',
  }),
  v1: (skillId = 'small', parts = [{ text: TEXT }]) => ({
    path: '/api/v1/a2a',
    headers: ['A2A-Version: 1.0'],
    body: rpc('SendMessage', {
      message: {
        role: 'ROLE_USER',
        messageId: '@ID@',
        parts,
        metadata: { skillId },
      },
    }),
    marker: 'TASK_STATE_COMPLETED',
  }),
  mcp2025: () => mcp('2025-11-25', [], 'tools/call', TOOL_CALL),
  mcp2026: (call = TOOL_CALL, method = 'tools/call', capabilities = {}) =>
    mcp('2026-07-28', [`Mcp-Method: ${method}`, `Mcp-Name: ${call.name ?? call.uri}`], method, {
      ...call,
      _meta: {
        'io.modelcontextprotocol/protocolVersion': '2026-07-28',
        'io.modelcontextprotocol/clientInfo': { name: 'bench', version: '1' },
        'io.modelcontextprotocol/clientCapabilities': capabilities,
      },
    }),
  toolList: (cursor) => ({ ...mcp('2025-11-25', [], 'tools/list', { cursor }), marker: '"tools"' }),
  /** A proxy returns the skill's own reply. */
  proxied: () => ({ ...REQUESTS.base(), marker: '"parts"' }),
  refused: () => ({ ...REQUESTS.base(), status: 429, marker: '-32003' }),
};

let nextId = 0;

/** Runs wrk. Resolves to its counts and latencies, with `rate` in good replies a second. */
export async function load({ url, tokens, request, seconds, connections = 64 }) {
  const { path, headers = [], body, status = 200, marker } = request;
  const options = ['-t1', `-c${connections}`, `-d${seconds}s`, '--timeout=30s', `-s${SCRIPT}`];
  const lines = headers.map((header) => `${header}\r\n`).join('');
  const args = [tokens, lines, body, status, marker, nextId];
  const { stdout } = await promisify(execFile)('wrk', [...options, url + path, '--', ...args]);
  const result = JSON.parse(stdout.trim().split('\n').at(-1));
  // No id is ever sent twice, and the next run goes on to the next accounts.
  nextId += result.replies + connections + 16;
  return { ...result, rate: result.good / result.seconds };
}
