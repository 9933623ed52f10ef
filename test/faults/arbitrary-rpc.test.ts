import fc from 'fast-check';
import { Gateway, newCaller } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { bytesNear, FUZZ, jsonText, nearly, oddValue } from './support/arbitrary.js';

let gateway, skill, caller, taskId;

beforeAll(async () => {
  skill = await startSkill();
  const url = `${skill.url}/echo`;
  const inputSchema = { type: 'object', properties: { n: { type: 'integer', minimum: 0 } } };
  gateway = await Gateway.start({
    plans: { open: { default: 'unlimited' } },
    defaultSkill: 'echo',
    skills: { echo: { url }, long: { url, background: true }, typed: { url, inputSchema } },
    limits: { unmeteredPerSecond: 100_000 },
  });
  caller = await newCaller('open');
  taskId = (await gateway.send(caller, 'echo')).result.id;
});
afterAll(() => Promise.all([gateway.destroy(), skill.close()]));
afterEach(() => expect(gateway.log).not.toContain('"level":"error"'));

const rpc = (method, params) => ({ jsonrpc: '2.0', id: 1, method, params });
const SKILLS = ['echo', 'long', 'typed'];
const data = { n: 1, list: ['a', { b: null }] };
const messageOf = (skillId) => ({ messageId: 'm', contextId: 'c', metadata: { skillId } });

function baseRequests() {
  const parts = [
    { kind: 'text', text: 'hello', metadata: { a: 1 } },
    { kind: 'data', data },
  ];
  const sends = SKILLS.map((skillId) => ({
    message: { role: 'user', kind: 'message', parts, ...messageOf(skillId) },
    configuration: { blocking: false, historyLength: 1 },
  }));
  return [
    ...sends.flatMap((params) => [rpc('message/send', params), rpc('message/stream', params)]),
    ...['get', 'cancel', 'resubscribe'].map((verb) =>
      rpc(`tasks/${verb}`, { id: taskId, historyLength: 1 }),
    ),
  ];
}

function v1Requests() {
  const parts = [{ text: 'hello', metadata: { a: 1 } }, { data }];
  const sends = SKILLS.map((skillId) => ({
    message: { role: 'ROLE_USER', parts, taskId: '', ...messageOf(skillId) },
    configuration: { returnImmediately: true, historyLength: 1 },
  }));
  const others = ['GetTask', 'CancelTask', 'SubscribeToTask', 'GetTaskPushNotificationConfig'];
  return [
    ...sends.flatMap((params) => [rpc('SendMessage', params), rpc('SendStreamingMessage', params)]),
    ...others.map((method) => rpc(method, { id: taskId, historyLength: 1 })),
    rpc('ListTasks', {
      contextId: 'c',
      status: 'TASK_STATE_COMPLETED',
      pageSize: 2,
      pageToken: '',
      historyLength: 1,
      statusTimestampAfter: '2020-01-01T00:00:00Z',
      includeArtifacts: true,
    }),
  ];
}

const clientInfo = { name: 'tests', version: '1' };
const MODERN_META = {
  'io.modelcontextprotocol/protocolVersion': '2026-07-28',
  'io.modelcontextprotocol/clientInfo': clientInfo,
  'io.modelcontextprotocol/clientCapabilities': {},
};

const toolRequests = (_meta) => [
  rpc('tools/list', { _meta }),
  rpc('tools/call', { name: 'echo', arguments: { text: 'hello' }, _meta }),
  rpc('tools/call', { name: 'typed', arguments: data, _meta }),
];

const DOORS = {
  'A2A 0.3': { path: '/api/v1/a2a', requests: baseRequests, headersFor: () => ({}) },
  'A2A 1.0': {
    path: '/api/v1/a2a',
    requests: v1Requests,
    headersFor: () => ({ 'a2a-version': '1.0' }),
  },
  'MCP 2025-11-25': {
    path: '/mcp',
    requests: () => [
      rpc('initialize', { protocolVersion: '2025-11-25', capabilities: {}, clientInfo }),
      rpc('ping', {}),
      ...toolRequests({ progressToken: 1 }),
    ],
    headersFor: () => ({ 'mcp-protocol-version': '2025-11-25' }),
  },
  'MCP 2026-07-28': {
    path: '/mcp',
    requests: () => [rpc('server/discover', { _meta: MODERN_META }), ...toolRequests(MODERN_META)],
    headersFor: ({ method, params }) => ({
      'mcp-protocol-version': '2026-07-28',
      'mcp-method': method,
      ...(params.name && { 'mcp-name': params.name }),
    }),
  },
};

function messagesOf({ headers, raw, body }) {
  if (headers.get('content-type') !== 'text/event-stream') return [body];
  return [...raw.matchAll(/data: ([^\n]*)\n\n/g)].map(([, event]) => JSON.parse(event));
}

describe.each(Object.entries(DOORS))('%s', (_name, { path, requests, headersFor }) => {
  const isMcp = path === '/mcp';

  /** Checks that the answer is well formed, and resolves to whether it is a result. */
  async function post(valid, body) {
    const headers = { accept: 'application/json, text/event-stream', ...headersFor(valid) };
    const reply = await gateway.post(caller, body, { path, headers });
    // MCP takes a message with no id for a notification.
    if (isMcp && reply.status === 202) return false;
    expect(isMcp ? [200, 400, 404] : [200]).toContain(reply.status);
    const messages = messagesOf(reply);
    expect(messages).not.toEqual([]);
    for (const { jsonrpc, id, result, error } of messages) {
      expect(jsonrpc).toBe('2.0');
      expect(id === null || typeof id === 'string' || typeof id === 'number').toBe(true);
      expect([result, error].filter((field) => field !== undefined)).toHaveLength(1);
      if (!error) continue;
      expect(error).toMatchObject({ code: expect.any(Number), message: expect.any(String) });
      expect(error).not.toMatchObject({ code: -32603 });
    }
    return messages[0].result !== undefined;
  }

  async function feed(bodiesNear, numRuns) {
    const cases = requests().map((valid) => fc.tuple(fc.constant(valid), bodiesNear(valid)));
    const results = [];
    const check = async ([valid, body]) => void results.push(await post(valid, body));
    const options = { ...FUZZ, numRuns: Math.ceil(numRuns) };
    await fc.assert(fc.asyncProperty(fc.oneof(...cases), check), options);
    return results;
  }

  test('requests that are nearly valid get a well-formed answer', async () => {
    const results = await feed((valid) => nearly(valid).map(jsonText), FUZZ.numRuns);
    // Or the requests would not be nearly valid.
    expect(results.filter(Boolean).length).toBeGreaterThan(results.length / 20);
    expect(results).toContain(false);
  });

  test('so does arbitrary JSON', () => feed(() => oddValue.map(jsonText), FUZZ.numRuns / 3));

  test('so do arbitrary bytes', () => feed(bytesNear, FUZZ.numRuns / 3));
});
