import { McpServer, ResourceTemplate } from '@modelcontextprotocol/sdk/server/mcp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import fc from 'fast-check';
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { adminClient } from '../admin/support/admin-client.js';
import { FUZZ } from '../faults/support/arbitrary.js';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { Gateway, messageTo, newCaller, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { olderServer, statelessServer } from '../support/upstreams/asking-server.mjs';
import { startMcpServer } from '../support/upstreams/mcp-server.js';

const SCHEMA = { type: 'object', properties: { $n: {}, note: {} } };
const CAN_ANSWER = { capabilities: { elicitation: { form: {} } } };
let gateway, skill, servers, admin, config;
/** The marks of the requests that the MCP server got. */
const served = [];

function bankServer() {
  const server = new McpServer({ name: 'bank', version: '1' });
  const note = (input, result) => served.push(JSON.stringify(input)) && result;
  const done = (input) => note(input, { content: [] });
  server.registerTool('pay', { inputSchema: z.looseObject({}) }, done);
  server.registerTool('wipe', {}, done);
  server.registerTool('look', { annotations: { readOnlyHint: true } }, done);
  server.registerTool('add', { annotations: { destructiveHint: false } }, done);
  const argsSchema = { $n: z.string().optional(), note: z.string() };
  server.registerPrompt('memo', { argsSchema }, (input) => note(input, { messages: [] }));
  server.registerResource('open', 'bank://files/open', {}, () => ({ contents: [] }));
  server.registerResource('vault', 'bank://files/vault', {}, () => ({ contents: [] }));
  const people = new ResourceTemplate('bank://people/{+path}', { list: undefined });
  server.registerResource('person', people, {}, ({ href }) => note(href, { contents: [] }));
  return server;
}

beforeAll(async () => {
  skill = await startSkill({
    rest: (_call, response) => answer(response, {}),
    ask: (_call, response) => answer(response, { state: 'input-required', parts: textParts('?') }),
  });
  servers = {
    bank: await startMcpServer('1.x with sessions', { build: bankServer }),
    held: await startMcpServer('1.x with sessions', { build: olderServer }),
    rounds: await startMcpServer('2.x', { build: statelessServer }),
  };
  const everything = { include: ['*'], prompts: ['*'], resources: ['bank://*'] };
  const deny = (name, when, skills?) => ({ name, when, skills, then: 'deny' });
  config = {
    plans: { pro: { default: 'unlimited' } },
    skills: {
      plain: { url: `${skill.url}/echo` },
      typed: { url: `${skill.url}/echo`, inputSchema: SCHEMA },
      rest: { url: `${skill.url}/rest`, protocol: 'rest' },
      ask: { url: `${skill.url}/ask` },
      tool: { url: servers.bank.url, protocol: 'mcp', tool: 'pay' },
      list: { url: `${skill.url}/echo` },
      salaries: { url: `${skill.url}/echo`, inputSchema: { type: 'object', required: ['year'] } },
      retired: { url: `${skill.url}/echo` },
    },
    services: {
      bank: { mcp: servers.bank.url, ...everything },
      held: { mcp: servers.held.url, include: ['book'] },
      rounds: { mcp: servers.rounds.url, include: ['book'] },
    },
    rules: [
      // It is guarded, so that it does not take a call merely because the field was overlooked.
      deny('amount', '"$n" in args && (args["$n"] == 42 || args["$n"] > 500)'),
      deny('words', 'text.contains("forbidden")'),
      deny('vault', 'has(args.uri) && args.uri == "bank://files/vault"'),
      deny('person', 'has(args.uri) && args.uri.endsWith("/zoë@hr/pay slip")'),
      deny('pairs', 'args.l.exists(a, args.l.exists(b, a + b < 0))', 'list'),
      deny('strangers', 'caller.subject == "stranger"', ['salaries', 'bank_*']),
      deny('retired', undefined, 'retired'),
      {
        name: 'wipes',
        skills: ['bank_wipe', 'bank_look', 'bank_add'],
        when: 'skill.destructive',
        then: 'approve',
      },
      {
        name: 'guests',
        skills: '*_book',
        when: 'has(args.name) && args.name == "vip"',
        then: 'approve',
      },
    ],
  };
  gateway = await Gateway.create(config);
  const { code, stderr } = await gateway.cli(['sync']);
  if (code !== 0) throw new Error(stderr);
  await gateway.serve();
  admin = await adminClient(gateway, 'admin');
});
afterAll(() =>
  Promise.all([
    gateway?.destroy(),
    skill?.close(),
    ...Object.values(servers).map((s) => s.close()),
    // A question that its server still waits on has a timer, which would keep Jest alive for a minute.
    ...[...(servers?.held.sessions.values() ?? [])].map((session) => session.close()),
  ]),
);

/** Sends params in which the string "FIELDS" stands for JSON, which is put in as it is written. */
function rpc(caller, method, params, json, options) {
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
  return gateway.post(
    caller,
    body.replace('"FIELDS"', () => json),
    options,
  );
}
const ACCEPT = { accept: 'application/json, text/event-stream' };
const mcp = (caller, method, params, json = '', path = '/mcp') =>
  rpc(caller, method, params, json, { path, headers: ACCEPT });

const ENVELOPES = {
  data: () => [{ kind: 'data', data: 'FIELDS' }],
  text: (json) => textParts(`\n ${json} `),
  pieces: (json) => [...textParts('{'), ...textParts(json.slice(1))],
};

function overA2a(version, skillId, envelope) {
  return async (caller, json) => {
    const taskId = skillId === 'ask' ? (await gateway.send(caller, 'ask')).result.id : undefined;
    const params = messageTo(skillId, { parts: ENVELOPES[envelope](json), taskId });
    if (version === '0.3') return rpc(caller, 'message/send', params, json, {});
    const { kind, parts, ...message } = params.message;
    const inV1 = { ...message, role: 'ROLE_USER', parts: parts.map(({ kind, ...part }) => part) };
    return rpc(caller, 'SendMessage', { message: inV1 }, json, {
      headers: { 'a2a-version': '1.0' },
    });
  };
}

function overMcp(name, isSearch, isText) {
  return (caller, json) => {
    const call = { name, arguments: isText ? { text: json } : 'FIELDS' };
    // The argument `$n` is listed as `n`.
    const listed = name === 'typed' ? json.replace(/"(\$|\\u0024)n"/g, '"n"') : json;
    if (!isSearch) return mcp(caller, 'tools/call', call, listed);
    return mcp(
      caller,
      'tools/call',
      { name: 'call_tool', arguments: call },
      listed,
      '/mcp?tools=search',
    );
  };
}

const WAYS = new Map();
for (const version of ['0.3', '1.0']) {
  for (const id of ['plain', 'rest', 'ask', 'tool', 'typed', 'bank_pay']) {
    const envelopes = ['typed', 'bank_pay'].includes(id) ? ['data'] : Object.keys(ENVELOPES);
    for (const each of envelopes) WAYS.set(`${version} ${id} ${each}`, overA2a(version, id, each));
  }
}
for (const isSearch of [false, true]) {
  const over = isSearch ? 'search' : 'mcp';
  for (const id of ['typed', 'rest', 'bank_pay'])
    WAYS.set(`${over} ${id}`, overMcp(id, isSearch, false));
  for (const id of ['plain', 'rest', 'tool'])
    WAYS.set(`${over} ${id} text`, overMcp(id, isSearch, true));
}

const escaped = (word) => `\\u00${word.charCodeAt(0).toString(16)}${word.slice(1)}`;
const keys = fc.constantFrom('$n', escaped('$n'));
const BAD_NUMBERS = [
  '42',
  '42.0',
  '4.2e1',
  '"42"',
  '[42]',
  '"900"',
  '5.01e2',
  '500.0000000000000000001',
];
const harmless = fc
  .tuple(keys, fc.constantFrom('41', '500', '5e2', '499.9999999999999999999'))
  .map(([key, value]) => `"${key}":${value}`);
const harmful = fc.oneof(
  fc
    .tuple(fc.constantFrom('', '"$n":1,'), keys, fc.constantFrom(...BAD_NUMBERS))
    .map(([decoy, key, value]) => `${decoy}"${key}":${value}`),
  fc.constantFrom('forbidden', escaped('forbidden')).map((word) => `"deep":[{"a":"${word}"}]`),
);

test.each([...WAYS])('no way of writing a request dodges a rule: %s', async (_name, send) => {
  const caller = await newCaller('pro');
  async function outcomeOf(fields) {
    const mark = randomUUID();
    const { raw } = await send(caller, `{${fields},"note":"${mark}"}`);
    const got = [...served, ...skill.calls.map((call) => call.raw)].find((each) =>
      each.includes(mark),
    );
    return { isRefused: raw.includes('Not allowed'), got };
  }
  const property = fc.asyncProperty(harmless, harmful, async (good, bad) => {
    expect(await outcomeOf(good)).toEqual({ isRefused: false, got: expect.any(String) });
    expect(await outcomeOf(bad)).toEqual({ isRefused: true, got: undefined });
    // Of two values for one key, the one that the rule did not see must not reach the service.
    const { got = '' } = await outcomeOf('"$n":987654321987,"$n":1');
    expect(got).not.toContain('987654321987');
  });
  const seed = FUZZ.seed + [...WAYS.values()].indexOf(send);
  await fc.assert(property, { seed, numRuns: Number(process.env.FUZZ_RUNS ?? 4) });
});

/** The text with any of its characters percent-encoded, in either case. */
const spellingsOf = (text) =>
  fc
    .tuple(
      ...[...text].map((character) => {
        const encoded = Buffer.from(character).toString('hex').replace(/../g, '%$&');
        return fc.constantFrom(character, character, encoded, encoded.toUpperCase());
      }),
    )
    .map((characters) => characters.join(''));

test('no way of writing a URI dodges a rule', async () => {
  const caller = await newCaller('pro');
  async function outcomeOf(start, path) {
    const mark = randomUUID();
    const { error } = await mcp(caller, 'resources/read', { uri: `${start}/${mark}/${path}` });
    return { refusal: error?.message, isServed: served.some((each) => each.includes(mark)) };
  }
  const starts = fc.constantFrom('BANK://people', 'bank://People', 'bank://people/x/..');
  const paths = fc.constantFrom('zoë@hr/pay slip', 'forbidden').chain(spellingsOf);
  const property = fc.asyncProperty(
    spellingsOf('zoë@hr/desk'),
    paths,
    starts,
    async (good, bad, start) => {
      expect(await outcomeOf('bank://people', good)).toEqual({ isServed: true });
      const refusal = expect.stringMatching(/^Not allowed/);
      expect(await outcomeOf('bank://people', bad)).toEqual({ refusal, isServed: false });
      expect(await outcomeOf(start, bad)).toMatchObject({ isServed: false });
    },
  );
  await fc.assert(property, { ...FUZZ, numRuns: Number(process.env.FUZZ_RUNS ?? 15) });
});

test("no way of writing a prompt's arguments dodges a rule", async () => {
  const caller = await newCaller('pro');
  async function isServed(fields) {
    const mark = randomUUID();
    const params = { name: 'bank_memo', arguments: 'FIELDS' };
    await mcp(caller, 'prompts/get', params, `{${fields}"note":"${mark}"}`);
    return served.some((each) => each.includes(mark));
  }
  const words = fc
    .constantFrom('forbidden', escaped('forbidden'))
    .map((word) => `"other":"${word}"`);
  const numbers = fc.tuple(keys, fc.constantFrom('42', '900')).map(([key, n]) => `"${key}":"${n}"`);
  const decoys = fc.constantFrom('', '"name":"other",', '"arguments":"{}",', '"uri":"x",');
  const property = fc.asyncProperty(
    decoys,
    fc.oneof(words, numbers, harmful),
    async (decoy, bad) => {
      expect(await isServed(decoy)).toBe(true);
      expect(await isServed(`${decoy}${bad},`)).toBe(false);
    },
  );
  await fc.assert(property, { ...FUZZ, numRuns: Number(process.env.FUZZ_RUNS ?? 15) });
});

test('rules take prompts and resources', async () => {
  const caller = await newCaller('pro');
  const prompt = (input) => mcp(caller, 'prompts/get', { name: 'bank_memo', arguments: input });
  const read = (uri) => mcp(caller, 'resources/read', { uri });
  expect((await prompt({ note: 'fine' })).raw).toContain('"messages"');
  expect((await read('bank://files/open')).raw).toContain('"contents"');
  const refused = [
    await prompt({ note: 'forbidden' }),
    await prompt({ note: 'fine', $n: '42' }),
    await read('bank://files/vault'),
    await read('bank://files/v%61ult'),
  ];
  for (const { error } of refused) {
    expect(error).toMatchObject({ code: -31403, message: expect.stringMatching(/^Not allowed/) });
  }
});

test.each(['held', 'rounds'])('rules take the answers to a server that asks: %s', async (id) => {
  const caller = await newCaller('pro');
  const withData = (data) => [{ kind: 'data', data }];
  const { result: task } = await gateway.send(caller, `${id}_book`, {
    parts: withData({ forms: 1 }),
  });
  const reply = (name) =>
    gateway.send(caller, undefined, { taskId: task.id, parts: withData({ name }) });
  expect((await reply('forbidden')).error.message).toMatch(/^Not allowed/);
  const { approvalId } = (await reply('vip')).error.data;
  expect(servers[id].runs).toEqual([]);
  await admin.post(`/approvals/${approvalId}/approve`);
  expect((await reply('vip')).result.status.state).toBe('completed');
  expect(await admin.get(`/approvals/${approvalId}`)).toMatchObject({
    status: 'used',
    taskId: task.id,
  });

  for (const [revision, method] of [
    ['1.x', ElicitRequestSchema],
    ['2.x on 2026-07-28', 'elicitation/create'],
  ]) {
    const client = await MCP_CLIENTS[revision](gateway, withToken(caller), '/mcp', CAN_ANSWER);
    client.setRequestHandler(method, () => ({ action: 'accept', content: { name: 'forbidden' } }));
    const result = await client.callTool({ name: `${id}_book`, arguments: { forms: 1 } });
    expect(result.isError).toBe(true);
    expect(result.content[0].text).toMatch(/^Not allowed: the rule .* tell the user/);
    await client.close();
  }
  expect(JSON.stringify(servers[id].runs)).not.toContain('forbidden');
});

test('a rule that reads no content hides the skill from every list, and hides its schema', async () => {
  async function shownTo(caller) {
    const search = { name: 'find_tools', arguments: { query: 'salaries' } };
    const replies = [
      await mcp(caller, 'tools/list', {}),
      await mcp(caller, 'tools/call', search, '', '/mcp?tools=search'),
      await gateway.rpc(caller, 'agent/getAuthenticatedExtendedCard', {}),
      await mcp(caller, 'prompts/list', {}),
      await mcp(caller, 'resources/list', {}),
    ];
    expect(replies.map(({ raw }) => raw).join()).not.toContain('retired');
    return replies.map(({ raw }) => /salaries|memo|files\/open/.test(raw));
  }
  const stranger = await newCaller('pro', { subject: 'stranger' });
  expect(await shownTo(await newCaller('pro'))).toEqual([true, true, true, true, true]);
  expect(await shownTo(stranger)).toEqual([false, false, false, false, false]);
  const { raw: card } = await gateway.get('/.well-known/agent-card.json');
  expect([card.includes('salaries'), card.includes('retired')]).toEqual([true, false]);

  const refused = await gateway.send(stranger, 'salaries');
  expect(refused).toMatchObject({ status: 403, error: { code: -32005 } });
  expect((await admin.get(`/calls?account=${stranger.account}`)).items).toMatchObject([
    { outcome: 'denied', rule: 'strangers', billable: false, taskId: null },
  ]);
});

test('an imported tool is destructive unless it says otherwise', async () => {
  const caller = await newCaller('pro');
  const isHeld = async (name) =>
    (await mcp(caller, 'tools/call', { name, arguments: {} })).raw.includes('Approval required');
  expect(await Promise.all(['bank_wipe', 'bank_look', 'bank_add'].map(isHeld))).toEqual([
    true,
    false,
    false,
  ]);
});

test('a long list is judged off the main thread, and an endless one is refused', async () => {
  const caller = await newCaller('pro');
  const send = (l, more?) =>
    gateway.send(caller, 'list', { parts: [{ kind: 'data', data: { l, ...more } }] });
  const padding = { padding: 'x'.repeat(50_000) };
  expect((await send(Array(100_000).fill(1))).error.message).toMatch(/^Not allowed: .*"pairs"/);
  expect((await send([1, 2], padding)).result.status.state).toBe('completed');
  expect((await send([1, -2], padding)).status).toBe(403);
});

test('a retry gets its task, even if a rule has been added since', async () => {
  const [caller, params] = [await newCaller('pro'), messageTo('plain')];
  const { result: task } = await gateway.rpc(caller, 'message/send', params);
  const closed = { name: 'closed', when: `caller.account == "${caller.account}"`, then: 'deny' };
  gateway.configure({ ...config, rules: [...config.rules, closed] });
  await admin.post('/reload');
  expect((await gateway.rpc(caller, 'message/send', params)).result.id).toBe(task.id);
  expect((await gateway.send(caller, 'plain')).status).toBe(403);
});
