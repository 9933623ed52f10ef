import { text } from 'node:stream/consumers';
import { answer } from '../support/mock-skill.js';
import { listen } from '../support/servers.js';
import { forThisTest, skillAnswering, skillAt } from './harness.js';

// Services that say what an official server never would. `script` gets each request but the set-up.

/** `result` may be JSON text. */
export function rpcResult({ id }, result) {
  const json = typeof result === 'string' ? result : JSON.stringify(result);
  return `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${json}}`;
}

async function scripted(setUpFor, script, settings) {
  const calls = [];
  const service = await listen(async (request, response) => {
    const raw = await text(request);
    const call = { ...JSON.parse(raw || '{}'), raw, url: request.url, headers: request.headers };
    const setUp = setUpFor(call, response);
    if (setUp) return answer(response, setUp);
    calls.push(call);
    script(call, response);
  });
  forThisTest(service);
  return { calls, skill: skillAt(service.url, settings) };
}

export const CARDS = {
  0.3: { url: '/rpc', capabilities: { streaming: true } },
  '1.0': {
    supportedInterfaces: [{ url: '/rpc', protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
    capabilities: { streaming: true },
  },
};

export function scriptedAgent(card, script, settings) {
  const setUpFor = ({ url }) => url === '/.well-known/agent-card.json' && card;
  return scripted(setUpFor, script, { protocol: 'a2a', ...settings });
}

export function scriptedMcpServer(script, settings) {
  const results = {
    'server/discover': {},
    initialize: { protocolVersion: '2025-06-18' },
    'notifications/initialized': {},
    ping: {},
    'tools/list': { tools: [], nextCursor: 'more' },
  };
  const setUpFor = (call, response) => {
    if (call.method === 'initialize') response.setHeader('mcp-session-id', call.id);
    if (call.raw === '') return {};
    const result = call.params?.cursor ? { tools: [{ name: 'tool' }] } : results[call.method];
    return result && rpcResult({ id: call.id ?? null }, result);
  };
  return scripted(setUpFor, script, { protocol: 'mcp', tool: 'tool', ...settings });
}

/** A server with no sessions. `methods` gives a result, or answers and gives nothing. */
export async function statelessMcpServer(methods, settings?) {
  const requests = [];
  const all = {
    'server/discover': () => ({ supportedVersions: ['2026-07-28'] }),
    initialize: () => ({ protocolVersion: '2025-11-25' }),
    'tools/list': () => ({ tools: [{ name: 'tool' }] }),
    'tools/call': () => ({ content: [{ type: 'text', text: 'done' }] }),
    ...methods,
  };
  const route = ({ body = {}, headers }, response) => {
    const request = { method: response.req.method, ...body, headers };
    requests.push(request);
    const result = (all[request.method] ?? (() => ({})))(request.params, response);
    if (result) answer(response, rpcResult({ id: request.id ?? null }, result));
  };
  const { skill } = await skillAnswering(route, { protocol: 'mcp', tool: 'tool', ...settings });
  return { skill, sent: (method) => requests.filter((each) => each.method === method) };
}

export const refusing = (code) => (_params, response) =>
  void answer(response, { error: { code, message: 'no' } }, 400);
