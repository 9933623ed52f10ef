import {
  Client as Mcp2,
  StreamableHTTPClientTransport as Http2,
} from '@modelcontextprotocol/client';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { completable } from '@modelcontextprotocol/sdk/server/completable.js';
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { Gateway, messageTo, newCaller, newOperator, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import { statelessServer } from '../support/upstreams/asking-server.mjs';
import { startMcpServer } from '../support/upstreams/mcp-server.js';
import { CARD, EMAIL } from './samples.js';

const LEAK = new RegExp(`${CARD}|4111 1111|${EMAIL}|lovelace`);
const PIECES = ['Pay with 4111 11', '11 1111 1111, and tell ada.love', 'lace@example', '.com soon'];
const JOINED = 'Pay with [masked], and tell [masked] soon';
const SLOW = 'a'.repeat(200_000);
const text = (content) => ({ type: 'text', text: content });
const textOf = ({ artifacts = [] }) =>
  artifacts.flatMap(({ parts }) => parts.map((part) => part.text)).join('');

let gateway, skill, mcp, asking, admin;
const completed = [];

function leakyServer() {
  const server = new McpServer({ name: 'leaky', version: '1' });
  server.registerTool('files', {}, async ({ _meta, sendNotification }) => {
    const params = { progressToken: _meta.progressToken, progress: 1, message: `Asking ${EMAIL}` };
    await sendNotification({ method: 'notifications/progress', params });
    const content = [
      { type: 'resource', resource: { uri: 'notes://1', mimeType: 'text/plain', text: EMAIL } },
      { type: 'resource', resource: { uri: 'notes://2', blob: btoa(EMAIL) } },
    ];
    return { content, structuredContent: { card: Number(CARD) }, _meta: { owner: EMAIL } };
  });
  server.registerTool('refuse', {}, () => ({ content: [text(`No ${EMAIL} here`)], isError: true }));
  server.registerTool('ask', {}, async () => {
    const requestedSchema = {
      type: 'object',
      properties: { name: { type: 'string', title: EMAIL } },
    };
    const { content } = await server.server.elicitInput({
      message: `Is it ${EMAIL}?`,
      requestedSchema,
    });
    return { content: [text(content.name === '[masked]' ? 'got it masked' : 'got it whole')] };
  });
  server.registerResource('card', 'notes://card', {}, () => ({
    contents: [{ uri: 'notes://card', text: CARD }],
  }));
  server.registerPrompt('payroll', {}, () => ({ messages: [] }));
  const to = completable(z.string(), (typed) => (completed.push(typed), [EMAIL, 'nobody']));
  server.registerPrompt('write', { argsSchema: { to } }, () => ({
    messages: [{ role: 'user', content: text(`Write to ${EMAIL}`) }],
  }));
  return server;
}

function sendPieces(response, pieces) {
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for (const piece of pieces)
    response.write(`data: ${JSON.stringify({ parts: textParts(piece) })}\n\n`);
}

beforeAll(async () => {
  skill = await startSkill({
    leak: (_, response) => answer(response, { note: EMAIL, usage: { pages: 4242 } }),
    reject: (_, response) => answer(response, { error: { message: `${CARD} is declined` } }, 400),
    crash: (_, response) => response.writeHead(500).end(`No row for ${EMAIL}`),
    stream(_, response) {
      sendPieces(response, PIECES);
      response.end();
    },
    stall: (_, response) => sendPieces(response, ['Your card is 4111 1111 1111 111']),
    longStream(_, response) {
      sendPieces(response, ['word '.repeat(100), SLOW]);
      response.end();
    },
    confirm({ body }, response) {
      const question = { state: 'input-required', parts: textParts('Sure?') };
      answer(response, body.history ? { parts: textParts(EMAIL) } : question);
    },
    long: (_, response) => answer(response, { parts: textParts(SLOW) }),
    ask({ body }, response) {
      const question = { state: 'input-required', parts: textParts(`Is it ${EMAIL}?`) };
      answer(response, body.history ? { parts: textParts('done') } : question);
    },
  });
  mcp = await startMcpServer('1.x with sessions', { build: leakyServer });
  asking = await startMcpServer('2.x', { build: statelessServer });
  const at = (route, more = {}) => ({ url: `${skill.url}/${route}`, ...more });
  const everything = { include: ['*'], prompts: ['*'], resources: ['notes://*'] };
  gateway = await Gateway.create({
    plans: { pro: { default: 'unlimited' } },
    skills: {
      ...Object.fromEntries(['echo', 'reject', 'crash', 'ask'].map((id) => [id, at(id)])),
      inward: at('leak'),
      afterward: at('confirm'),
      outward: at('echo'),
      priced: at('leak', { cost: { max: 10_000, per: { 'usage.pages': 1 } } }),
      stream: at('stream', { background: true }),
      stall: at('stall', { background: true }),
      slowStream: at('longStream', { cost: 1, background: true }),
      slow: at('long', { cost: 1 }),
    },
    services: {
      crm: { mcp: mcp.url, ...everything },
      desk: { mcp: asking.url, include: ['book'] },
      forward: { mcp: asking.url, include: ['book'] },
    },
    rules: [
      { name: 'both', when: '!skill.id.contains("ward")', mask: ['card', 'email', 'secret'] },
      { name: 'inward', skills: ['inward'], mask: ['email'], in: 'request' },
      { name: 'outward', skills: ['outward'], mask: ['email'], in: 'reply' },
      { name: 'table', skills: ['afterward'], when: 'text.contains("customers")', mask: ['email'] },
      {
        name: 'domain',
        skills: ['afterward'],
        when: 'text.endsWith("@vip.test")',
        mask: ['email'],
      },
      { name: 'forms', skills: ['forward_*'], when: 'text.contains("customers")', mask: ['Ann'] },
      { name: 'numbers', skills: ['priced'], mask: ['\\d{4}'] },
      { name: 'names', skills: ['crm*'], mask: ['payroll'] },
      { name: 'quadratic', skills: ['slow*'], mask: ['a*b|a'] },
    ],
  });
  const { code, stderr } = await gateway.cli(['sync']);
  if (code !== 0) throw new Error(stderr);
  await gateway.serve();
  admin = await newOperator('admin');
});

afterAll(() => Promise.all([gateway?.destroy(), skill.close(), mcp.close(), asking.close()]));

/** Nothing that the service was sent, that is stored, or that was logged has a card or an address. */
async function expectNoLeak(caller) {
  const { raw } = await gateway.admin(
    admin,
    'GET',
    `/tasks?account=${caller.account}&format=ndjson`,
  );
  expect(raw).toContain('[masked]');
  const sent = skill.callsBy(caller).map((call) => call.raw);
  expect([raw, ...sent, gateway.log].join()).not.toMatch(LEAK);
}

const ledgerOf = async ({ account }) =>
  (await gateway.admin(admin, 'GET', `/calls?account=${account}`)).body.items;

test('a request is masked for the service and the database, and its retry is still a retry', async () => {
  const caller = await newCaller('pro');
  const file = { kind: 'file', file: { bytes: btoa(CARD) } };
  const parts = [
    ...textParts(`I am ${EMAIL}`),
    { kind: 'data', data: { card: Number(CARD) } },
    file,
  ];
  const fields = { messageId: randomUUID(), parts, metadata: { skillId: 'echo', by: EMAIL } };
  const { result, raw } = await gateway.send(caller, 'echo', fields);
  expect(raw).not.toMatch(LEAK);
  expect(skill.callsBy(caller)[0].body.message).toEqual({
    messageId: fields.messageId,
    parts: [...textParts('I am [masked]'), { kind: 'data', data: { card: '[masked]' } }, file],
    metadata: { skillId: 'echo', by: '[masked]' },
  });
  expect((await gateway.send(caller, 'echo', fields)).result.id).toBe(result.id);
  const another = { ...fields, parts: parts.with(0, textParts('I am bob@example.com')[0]) };
  expect((await gateway.send(caller, 'echo', another)).result.id).not.toBe(result.id);
  await expectNoLeak(caller);
  const metrics = await (await fetch(`${gateway.adminUrl}/metrics`)).text();
  expect(metrics).toContain('ostiary_masked_calls_total{rule="both"} 2');
});

test('`in` limits a mask to one way', async () => {
  const caller = await newCaller('pro');
  const inward = await gateway.send(caller, 'inward', { parts: textParts(EMAIL) });
  const outward = await gateway.send(caller, 'outward', { parts: textParts(EMAIL) });
  const sent = skill.callsBy(caller).map(({ body }) => body.message.parts[0].text);
  expect(sent).toEqual(['[masked]', EMAIL]);
  expect(inward.result.artifacts[0].parts[0].data.note).toBe(EMAIL);
  expect(textOf(outward.result)).toBe('[masked]');
});

test('rejections, causes, questions and their answers are masked', async () => {
  const caller = await newCaller('pro');
  expect((await gateway.send(caller, 'reject')).raw).toContain('[masked] is declined');
  const { id } = (await gateway.send(caller, 'crash')).result;
  expect((await gateway.admin(admin, 'GET', `/tasks/${id}`)).raw).toContain('No row for [masked]');
  const asked = await gateway.send(caller, 'ask');
  expect(asked.result.status.message.parts).toEqual(textParts('Is it [masked]?'));
  const reply = { taskId: asked.result.id, messageId: randomUUID(), parts: textParts(CARD) };
  expect(textOf((await gateway.send(caller, 'ask', reply)).result)).toBe('done');
  expect(textOf((await gateway.send(caller, 'ask', reply)).result)).toBe('done');
  const changed = await gateway.send(caller, 'ask', { ...reply, parts: textParts('no') });
  expect(changed.error).toBeDefined();
  expect(skill.callsBy(caller)).toHaveLength(4);
  await expectNoLeak(caller);
});

test('the charge goes by the figures before they were masked', async () => {
  const caller = await newCaller('pro');
  const { result } = await gateway.send(caller, 'priced');
  expect(result.artifacts[0].parts[0].data.usage).toEqual({ pages: '[masked]' });
  expect(await ledgerOf(caller)).toMatchObject([{ cost: '4242', costEstimated: false }]);
});

test('matches that a stream splits are masked, in its events and in its task', async () => {
  const caller = await newCaller('pro');
  const { raw } = await gateway.rpc(caller, 'message/stream', messageTo('stream'));
  const events = [...raw.matchAll(/^data: (.*)/gm)].map(([, json]) => JSON.parse(json).result);
  const seen = events.map((event) =>
    textOf(event.artifact ? { artifacts: [event.artifact] } : event),
  );
  expect(seen.join('')).toBe(JOINED);
  expect(textOf((await gateway.rpc(caller, 'tasks/get', { id: events[0].id })).result)).toBe(
    JOINED,
  );
});

test('a cancel just before the end of a card gives none of it, and is billed', async () => {
  const caller = await newCaller('pro');
  const params = { ...messageTo('stall'), configuration: { blocking: false } };
  const { id } = (await gateway.rpc(caller, 'message/send', params)).result;
  await eventually(async () => textOf((await gateway.rpc(caller, 'tasks/get', { id })).result));
  const { result } = await gateway.rpc(caller, 'tasks/cancel', { id });
  expect(textOf(result)).toBe('Your card is [masked]');
  expect(await ledgerOf(caller)).toMatchObject([{ outcome: 'canceled', billable: true }]);
});

test('a mask that takes too long fails the call, and the caller pays nothing', async () => {
  const caller = await newCaller('pro');
  const refused = await gateway.send(caller, 'slow', { parts: textParts(SLOW) });
  expect(refused.error.message).toContain('too long to mask');
  expect(skill.callsBy(caller)).toEqual([]);
  const { result, raw } = await gateway.send(caller, 'slow');
  expect(result.status.state).toBe('failed');
  expect(raw).toContain('too long to mask');
  expect(raw).not.toContain('aaaaaaaaaaaaaaaa');
  expect(await ledgerOf(caller)).toMatchObject([{ outcome: 'failed', billable: false, cost: '0' }]);
});

test('a stream that a slow mask stops is billed, if its caller could read some of it', async () => {
  const caller = await newCaller('pro');
  const { result } = await gateway.send(caller, 'slowStream');
  expect(result.status.state).toBe('failed');
  expect(textOf(result)).toContain('word word');
  expect(await ledgerOf(caller)).toMatchObject([
    { outcome: 'cut_short', billable: true, cost: '1' },
  ]);
});

describe('over MCP', () => {
  let caller, client;
  beforeAll(async () => {
    caller = await newCaller('pro');
    client = await MCP_CLIENTS['1.x'](gateway, withToken(caller));
  });
  afterAll(() => client.close());

  async function callWithProgress(name, input = {}) {
    const said = [];
    const onprogress = ({ message }) => said.push(message);
    return {
      ...(await client.callTool({ name, arguments: input }, undefined, { onprogress })),
      said,
    };
  }

  test('progress, text resources, structured content and _meta are masked, and a blob is not', async () => {
    expect(await callWithProgress('crm_files')).toMatchObject({
      said: ['Asking [masked]'],
      content: [
        { resource: { uri: 'notes://1', mimeType: 'text/plain', text: '[masked]' } },
        { resource: { blob: btoa(EMAIL) } },
      ],
      structuredContent: { card: '[masked]' },
      _meta: { owner: '[masked]' },
    });
    expect((await callWithProgress('crm_refuse')).content).toEqual([text('No [masked] here')]);
  });

  test('pieces that are shown as progress are masked', async () => {
    const { said, content } = await callWithProgress('stream', { text: 'go' });
    expect(content).toEqual([text(JOINED)]);
    expect(said.join('')).toBe(JOINED);
  });

  test('reads, prompts and completions are masked', async () => {
    expect((await client.readResource({ uri: 'notes://card' })).contents[0].text).toBe('[masked]');
    const { messages } = await client.getPrompt({ name: 'crm_write', arguments: { to: 'x' } });
    expect(messages).toEqual([{ role: 'user', content: text('Write to [masked]') }]);
    const ref = { type: 'ref/prompt', name: 'crm_write' };
    const { completion } = await client.complete({ ref, argument: { name: 'to', value: CARD } });
    expect(completion).toMatchObject({ values: ['[masked]', 'nobody'], total: 2 });
    expect(completed).toEqual(['[masked]']);
    await expectNoLeak(caller);
  });

  test('a URI or a name that would be masked is refused, and the service is not asked', async () => {
    const before = await ledgerOf(caller);
    await expect(client.readResource({ uri: `notes://people/${EMAIL}` })).rejects.toThrow(
      "a rule masks this resource's URI",
    );
    await expect(client.getPrompt({ name: 'crm_payroll' })).rejects.toThrow(
      "a rule masks this prompt's name",
    );
    expect(await ledgerOf(caller)).toEqual(before);
  });

  test('an elicitation is masked both ways, and its rounds still find their call', async () => {
    const capabilities = { elicitation: { form: {} } };
    const options = { capabilities, versionNegotiation: { mode: { pin: '2026-07-28' } } };
    const asker = new Mcp2({ name: 'tests', version: '1' }, options);
    const asked = [];
    asker.setRequestHandler('elicitation/create', ({ params }) => {
      asked.push(params);
      return { action: 'accept', content: { name: EMAIL } };
    });
    await asker.connect(new Http2(new URL(`${gateway.url}/mcp`), withToken(caller)));
    const held = await asker.callTool({ name: 'crm_ask', arguments: {} });
    const rounds = await asker.callTool({ name: 'desk_book', arguments: { forms: 2, by: EMAIL } });
    await asker.close();
    expect(asked[0]).toMatchObject({
      message: 'Is it [masked]?',
      requestedSchema: { properties: { name: { type: 'string', title: '[masked]' } } },
    });
    expect(held.content).toEqual([text('got it masked')]);
    expect(rounds.content).toEqual([text('[masked],[masked]')]);
    expect(JSON.stringify(asking.runs)).not.toMatch(LEAK);
    await expectNoLeak(caller);
  });
});

describe('a mask whose condition matched an earlier message', () => {
  test.each([
    ['List the customers', '[masked]'],
    ['Find ann@vip.test', '[masked]'],
    ['List the suppliers', EMAIL],
  ])('after %j, gives a later turn %s', async (request, reply) => {
    const caller = await newCaller('pro');
    const send = async (words, taskId?) =>
      (await gateway.send(caller, 'afterward', { parts: textParts(words), taskId })).result;
    const { id } = await send(request);
    expect(textOf(await send('Yes', id))).toBe(reply);
  });

  test.each([
    ['customers', '[masked]'],
    ['suppliers', 'Ann'],
  ])("after a request for %s, gives an elicitation's result %s", async (by, reply) => {
    const caller = await newCaller('pro');
    const send = async (data, taskId?) =>
      (await gateway.send(caller, 'forward_book', { parts: [{ kind: 'data', data }], taskId }))
        .result;
    const { id } = await send({ forms: 1, by });
    expect(textOf(await send({ name: 'Ann' }, id))).toBe(reply);
  });
});
