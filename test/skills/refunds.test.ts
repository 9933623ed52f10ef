import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { Gateway, newCaller, newOperator } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, freePort } from '../support/servers.js';
import { startAgent } from '../support/upstreams/a2a-agent.js';
import { startMcpServer } from '../support/upstreams/mcp-server.js';
import { startProxied } from '../support/upstreams/proxy.js';
import { forThisTest, text } from './harness.js';

const PROTOCOLS = ['http', 'rest', 'a2a', 'mcp'];
const WORDS = 'password authentication failed for user "billing"';
const KEY = 'key-0123456789';

/** How a service breaks, the outcome, and what the cause then holds. */
const FAULTS = {
  'HTTP 500': [
    (reply) => answer(reply, { detail: `${WORDS}, ${KEY}` }, 500),
    'failed',
    'password authentication',
  ],
  'a long error page': [
    (reply) => reply.writeHead(502).end('x'.repeat(100_000)),
    'failed',
    'HTTP 502',
  ],
  'broken JSON': [(reply) => answer(reply, '{"parts":'), 'failed', 'not JSON'],
  'a reset': [(reply) => reply.socket.resetAndDestroy(), 'failed', 'ECONNRESET'],
};

let gateway, auditor, admin, services;

beforeAll(async () => {
  services = {
    good: await startSkill({
      tagged: (_call, response) => answer(response.setHeader('ETag', '"7"'), { id: 7 }),
    }),
    agent: await startAgent('0.3'),
    tools: await startMcpServer('2.x'),
  };
  const closedUrl = `http://127.0.0.1:${await freePort()}`;
  const skills = {
    good: { url: `${services.good.url}/tagged`, protocol: 'rest', replyHeaders: ['ETag'] },
    agent: { url: services.agent.url, protocol: 'a2a' },
    streamed_agent: { url: services.agent.url, protocol: 'a2a', background: true },
    tool: { url: services.tools.url, protocol: 'mcp', tool: 'crash' },
  };
  for (const protocol of PROTOCOLS) {
    const { url, path, keys } = (services[protocol] = await startProxied(protocol));
    skills[protocol] = {
      url: `${url}/at/all${path}`,
      ...keys,
      headers: { 'X-Api-Key': KEY },
    };
    skills[`hasty_${protocol}`] = { ...skills[protocol], timeout: '7s' };
    skills[`absent_${protocol}`] = { url: closedUrl, ...keys };
  }
  const plans = {
    single: { default: '1/month' },
    two: { default: '2/month' },
    open: { default: 'unlimited' },
  };
  gateway = await Gateway.start({ plans, skills }, { OSTIARY_LOG_LEVEL: 'debug' });
  [auditor, admin] = [await newOperator('auditor'), await newOperator('admin')];
});
afterAll(() => Promise.all([gateway?.destroy(), ...Object.values(services).map((s) => s.close())]));

const read = async (path) => (await gateway.admin(auditor, 'GET', path)).body;

/** Each gives a new caller, and the skill and text with which its next call meets the fault. */
function breaking(protocol, breakWith, skill = protocol) {
  return async () => {
    const service = services[protocol];
    const { account } = await newCaller('open');
    service.intercept = () => false;
    // This reads the card or opens the session, so that the fault meets the message itself.
    const warmUp = await newCaller('open', { account });
    const { result } = await gateway.send(warmUp, skill);
    expect(result.status.state).toBe('completed');
    service.intercept = (request, response) => {
      request.resume().on('end', () => breakWith(response));
      return true;
    };
    return { caller: await newCaller('two', { account }), skill };
  };
}
const calling = (skill, words?) => async () => ({
  caller: await newCaller('single'),
  skill,
  words,
});

const ROWS = [
  ...PROTOCOLS.flatMap((protocol) => [
    ...Object.entries(FAULTS).map(([fault, [breakWith, ...expected]]) => {
      return [`${protocol}: ${fault}`, breaking(protocol, breakWith), ...expected];
    }),
    [`${protocol}: no connection`, calling(`absent_${protocol}`), 'unavailable', 'ECONNREFUSED'],
  ]),
  ['a2a: a failed task', calling('agent', 'failed'), 'failed', 'words of failed'],
  ['a2a: a failed stream', calling('streamed_agent', 'failed'), 'failed', 'words of failed'],
  ['a2a: a JSON-RPC error', breaking('a2a', rpcError), 'failed', 'password authentication'],
  ['mcp: a JSON-RPC error', breaking('mcp', rpcError), 'failed', 'password authentication'],
  ['mcp: isError', calling('tool'), 'failed', 'password authentication'],
];

function rpcError(response) {
  answer(response, { jsonrpc: '2.0', id: null, error: { code: -32603, message: WORDS } });
}

async function expectRefund(prepare, outcome, why) {
  const { caller, skill, words = 'hello' } = await prepare();
  const { result, raw } = await gateway.send(caller, skill, { parts: text(words) });
  expect(result.status.state).toBe('failed');
  const [call] = (await read(`/calls?account=${caller.account}&limit=1`)).items;
  expect(call).toMatchObject({ outcome, billable: false });
  const statuses = [await gateway.send(caller, 'good'), await gateway.send(caller, 'good')];
  expect(statuses.map(({ status }) => status)).toEqual([200, 429]);

  const { cause, task } = await read(`/tasks/${result.id}`);
  expect(cause).toContain(why);
  expect(cause).not.toContain(KEY);
  expect(cause.length).toBeLessThan(4200);
  const fetched = await gateway.rpc(caller, 'tasks/get', { id: result.id });
  const listed = await gateway.rpc(caller, 'ListTasks', { includeArtifacts: true });
  expect(raw + fetched.raw + listed.raw + JSON.stringify(task)).not.toContain(why);
}

test.each(ROWS)('%s is refunded, and only operators read why', (_name, ...row) =>
  expectRefund(...row),
);

// All at once, as the timeout must be long enough for a warm-up on a busy machine.
test('so is silence, in every protocol', async () => {
  const silent = PROTOCOLS.map((protocol) => breaking(protocol, () => {}, `hasty_${protocol}`));
  await Promise.all(silent.map((prepare) => expectRefund(prepare, 'failed', 'no answer within')));
});

test('a cause is searched, printed and erased with its task, and never logged', async () => {
  const caller = await newCaller('open');
  const client = forThisTest(await MCP_CLIENTS['1.x'](gateway, withToken(caller)));
  const result = await client.callTool({ name: 'agent', arguments: { text: 'failed' } });
  expect(JSON.stringify(result)).not.toContain('words of');
  const id = result._meta['ostiary/taskId'];

  const search = `/tasks?account=${caller.account}&q=WORDS+of`;
  const cause = "the agent's task is failed: words of failed";
  expect((await read(search)).items).toMatchObject([{ id, cause }]);
  expect((await gateway.cli(['tasks', 'show', id])).stdout).toContain(`cause │ ${cause}`);
  await gateway.admin(admin, 'DELETE', `/accounts/${caller.account}/tasks`);
  expect((await read(search)).items).toEqual([]);

  await eventually(() => gateway.log.includes(id));
  expect(gateway.log).not.toMatch(/words of|password authentication|No such saint|key-0123/);
});

test.each(Object.keys(MCP_CLIENTS))('replyHeaders reach A2A callers and MCP %s', async (name) => {
  const caller = await newCaller('open');
  const headers = { 'ostiary/headers': { etag: '"7"' } };
  const { result } = await gateway.send(caller, 'good');
  expect(result.artifacts[0].parts).toEqual([{ kind: 'data', data: { id: 7 }, metadata: headers }]);
  const client = forThisTest(await MCP_CLIENTS[name](gateway, withToken(caller)));
  expect(await client.callTool({ name: 'good', arguments: { text: 'a' } })).toMatchObject({
    structuredContent: { id: 7 },
    _meta: headers,
  });
});
