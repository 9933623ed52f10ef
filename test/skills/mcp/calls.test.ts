import { parseJson, stringifyJson } from '../../../src/platform/json/json.js';
import { UpstreamSkill } from '../../../src/upstreams/upstream-skill.js';
import { answer } from '../../support/mock-skill.js';
import { eventually, freePort, inParallel } from '../../support/servers.js';
import { MCP_SERVER_KINDS, startMcpServer } from '../../support/upstreams/mcp-server.js';
import {
  call,
  completedWith,
  data,
  DELICATE_JSON,
  forThisTest,
  noticeClosedConnections,
  openEvents,
  requestWith,
  skillAt,
  text,
} from '../harness.js';
import { refusing, rpcResult, scriptedMcpServer, statelessMcpServer } from '../scripted-rpc.js';

const toolOf = ({ url }, tool, settings?) => skillAt(url, { protocol: 'mcp', tool, ...settings });
const start = async (kind, options) => forThisTest(await startMcpServer(kind, options));

describe.each(MCP_SERVER_KINDS)('an official MCP server, %s', (kind) => {
  let server;
  beforeEach(async () => (server = await start(kind, { port: await freePort() })));

  test('takes the data part as arguments, from many callers at once', async () => {
    const add = toolOf(server, 'add');
    await inParallel(8, async (a) => {
      const result = await call(add, data({ a, b: 1 }), { subject: `caller ${a % 2}` });
      expect(result).toEqual(completedWith([...text(`${a + 1}`), ...data({ sum: a + 1 })]));
    });
    expect(server.runs).toHaveLength(8);
  });

  test('takes text as its one argument, or as a JSON object', async () => {
    const shout = toolOf(server, 'shout');
    expect(await call(shout, text('pax'))).toEqual(completedWith(text('PAX')));
    expect(await call(shout, text('{"words":"pax"}'))).toEqual(completedWith(text('PAX')));
    expect(await call(shout, text('{"a":1}'))).toEqual(completedWith(text('{"A":1}')));
    expect((await call(toolOf(server, 'add'), text('{"a":1,"b":2}'))).outcome).toBe('completed');
  });

  test("fails with isError, and keeps an exception's words from the caller", async () => {
    expect(await call(toolOf(server, 'crash'), data({}))).toEqual({
      outcome: 'failed',
      reason: 'The skill failed.',
      detail: 'the tool answered with isError',
      cause: 'password authentication failed',
    });
  });

  test('rejects with isError and for bad arguments, in words that show no insides', async () => {
    const refusal = await call(toolOf(server, 'refuse'), data({}));
    expect(refusal).toMatchObject({ outcome: 'rejected', reason: 'No such saint' });
    expect((await call(toolOf(server, 'add'), data({ a: 'one' }))).outcome).toBe('rejected');
  });

  test.each([
    ['refuse', 'fault', { outcome: 'failed', reason: 'The skill failed.', cause: 'No such saint' }],
    ['crash', 'rejection', { outcome: 'rejected', reason: 'password authentication failed' }],
  ])('has the words of %s follow toolErrors: %s', async (tool, toolErrors, result) => {
    expect(await call(toolOf(server, tool, { toolErrors }), data({}))).toMatchObject(result);
  });

  test.each([false, true])('has hidden words billed as billRejections: %j', async (isBilled) => {
    const run = toolOf(server, 'crash', { billRejections: `${isBilled}` }).run(
      requestWith(data({})),
    );
    const { outcome } = await run.result;
    expect([outcome, run.bill(outcome).billable]).toEqual(['failed', isBilled]);
  });

  test('is not paid for an imported tool that it has dropped', async () => {
    const { upstream, config } = toolOf(server, 'dropped', { billRejections: 'true' });
    const imported = new UpstreamSkill(upstream, { ...config, lockedSchema: {} }, 100_000);
    const detail = 'the server lists no tool named dropped';
    expect(await call(imported)).toMatchObject({ outcome: 'failed', detail });
  });

  test('is unavailable if it lacks the tool', async () => {
    const detail = 'the server lists no tool named typo';
    expect(await call(toolOf(server, 'typo'))).toMatchObject({ outcome: 'unavailable', detail });
  });

  test('has its image passed on as a file', async () => {
    const part = { kind: 'file', file: { mimeType: 'image/png', bytes: 'AAAA' } };
    expect(await call(toolOf(server, 'draw'), data({}))).toEqual(completedWith([part]));
  });

  test.each(['west', ' é\r\n', '=?base64?x?=', ''])('gets %j in a header', async (region) => {
    const result = await call(toolOf(server, 'route'), data({ region }));
    expect(result).toEqual(completedWith(text(region)));
  });

  test.each(MCP_SERVER_KINDS)('is picked up again when it restarts as %s', async (nextKind) => {
    const shout = toolOf(server, 'shout');
    await call(shout);
    await server.close();
    await noticeClosedConnections();
    const next = await start(nextKind, { port: server.port });
    expect(await call(shout, text('again'))).toEqual(completedWith(text('AGAIN')));
    expect(next.runs).toHaveLength(1);
  });
});

test.each(['1.x with sessions', '2.x'])('stopping cancels the tool on %s', async (kind) => {
  const server = await start(kind);
  const run = toolOf(server, 'hang').run(requestWith(data({})));
  await eventually(() => server.runs.length === 1);
  run.stop();
  expect((await run.result).outcome).toBe('failed');
  await eventually(() => server.cancellations === 1);
});

test('a session that is lost with a 400 is opened again', async () => {
  const server = await start('1.x with sessions', { lostSessionStatus: 400 });
  const shout = toolOf(server, 'shout');
  await call(shout);
  server.sessions.clear();
  expect((await call(shout)).outcome).toBe('completed');
  expect(server.runs).toHaveLength(2);
});

test('each owner has a session of its own, which ends with the gateway', async () => {
  const server = await start('1.x with sessions');
  const shout = toolOf(server, 'shout');
  for (const subject of ['user-17', 'user-18', 'user-17'])
    await call(shout, undefined, { subject });
  const [first, other, again] = server.runs.map(({ sessionId }) => sessionId);
  expect([first === again, first === other]).toEqual([true, false]);
  await shout.upstream.close();
  expect(server.sessions.size).toBe(0);
});

test("an owner's first calls share one session, even if they begin together", async () => {
  const server = await start('1.x with sessions');
  const shout = toolOf(server, 'shout');
  await inParallel(3, () => call(shout));
  await call(shout);
  expect(server.runs.map(({ sessionId }) => sessionId)).toEqual(
    Array(4).fill(server.runs[0].sessionId),
  );
});

test('content passes intact both ways', async () => {
  const { skill, calls } = await scriptedMcpServer((request, response) => {
    answer(response, rpcResult(request, `{"content":[],"structuredContent":${DELICATE_JSON}}`));
  });
  const { artifacts } = await call(skill, data(parseJson(DELICATE_JSON)));
  expect(calls[0].raw).toContain(DELICATE_JSON);
  expect(stringifyJson(artifacts[0].parts[0].data)).toBe(DELICATE_JSON);
});

test.each([
  ['a 400 in a live session', (_request, response) => answer(response, {}, 400)],
  ['a 404 in a live session', (_request, response) => answer(response, {}, 404)],
  ['a 500', (_request, response) => answer(response, {}, 500)],
  [
    'a stream with no result',
    (_request, response) => {
      openEvents(response)({ jsonrpc: '2.0', method: 'notifications/progress' });
      response.end();
    },
  ],
  [
    'a request for input',
    (request, response) => answer(response, rpcResult(request, { resultType: 'input_required' })),
  ],
])('%s fails, and the tool is not called again', async (_name, script) => {
  const { skill, calls } = await scriptedMcpServer(script);
  const outcomes = [(await call(skill)).outcome, (await call(skill)).outcome];
  expect([outcomes, calls.length]).toEqual([['failed', 'failed'], 2]);
});

test('a ping in the middle of a call is answered', async () => {
  let finish;
  const { skill, calls } = await scriptedMcpServer(({ id, method }, response) => {
    if (method === 'tools/call') {
      const send = openEvents(response);
      send({ jsonrpc: '2.0', id: 7, method: 'ping' });
      finish = () => send({ jsonrpc: '2.0', id, result: { content: [] } });
    } else {
      response.writeHead(202).end(finish);
    }
  });
  expect((await call(skill)).outcome).toBe('completed');
  expect(calls[1]).toMatchObject({ id: 7, result: {} });
});

describe.each([
  ['the stateless revision', {}],
  ['the handshake', { 'server/discover': refusing(-32000) }],
])('a server with %s and no sessions', (_name, methods) => {
  test.each([-32000, -32020, -32022])(
    'is not called again after HTTP 400 with %i',
    async (code) => {
      const { skill, sent } = await statelessMcpServer({
        ...methods,
        'tools/call': refusing(code),
      });
      const outcomes = [(await call(skill)).outcome, (await call(skill)).outcome];
      expect([outcomes, sent('tools/call').length]).toEqual([['failed', 'failed'], 2]);
    },
  );
});

describe('requestState', () => {
  const notYet = (requestState) => ({ resultType: 'input_required', requestState });

  test('is sent back until the tool is done', async () => {
    const { skill, sent } = await statelessMcpServer({
      'tools/call': ({ requestState = '' }) =>
        requestState === '..' ? { structuredContent: {} } : notYet(`${requestState}.`),
    });
    expect(await call(skill, data({ a: 1 }))).toEqual(completedWith(data({})));
    expect(sent('tools/call').map(({ params }) => [params.requestState, params.arguments])).toEqual(
      [undefined, '.', '..'].map((state) => [state, { a: 1 }]),
    );
  });

  test.each([
    [11, notYet('again')],
    [1, { ...notYet('asking'), inputRequests: { name: { method: 'elicitation/create' } } }],
  ])('is given up after %i requests for %j', async (count, result) => {
    const { skill, sent } = await statelessMcpServer({ 'tools/call': () => result });
    expect([(await call(skill)).outcome, sent('tools/call').length]).toEqual(['failed', count]);
  });
});

describe('a probe that says nothing of the revision', () => {
  const failing = (status, times) => ({
    'server/discover': (_params, response) =>
      times-- > 0 ? void answer(response, 'no', status) : { supportedVersions: ['2026-07-28'] },
  });

  test.each([401, 429, 502, 503])('fails only its own call: HTTP %i', async (status) => {
    const { skill, sent } = await statelessMcpServer(failing(status, 1));
    expect((await call(skill)).outcome).not.toBe('completed');
    expect([(await call(skill)).outcome, sent('initialize')]).toEqual(['completed', []]);
  });

  test.each([
    [1, 0],
    [Infinity, 1],
  ])('is sent again: HTTP 500 %d times leads to %i handshakes', async (times, handshakes) => {
    const { skill, sent } = await statelessMcpServer(failing(500, times));
    expect((await call(skill)).outcome).toBe('completed');
    expect(sent('initialize')).toHaveLength(handshakes);
  });
});

describe('a server of both revisions', () => {
  const withSession = (_params, response) => {
    response.setHeader('mcp-session-id', 'kept');
    return { protocolVersion: '2025-11-25' };
  };
  const withoutSession = () => ({ protocolVersion: '2025-11-25' });

  test.each([
    ['keeps sessions', withSession, '2025-11-25'],
    ['keeps none', withoutSession, '2026-07-28'],
    ['refuses the handshake', refusing(-32022), '2026-07-28'],
  ])('that %s, for a caller that is asked in its call', async (_, initialize, revision) => {
    const { skill, sent } = await statelessMcpServer({ initialize });
    for (const isAskedInCall of [false, true, true, false]) {
      const elicitation = { modes: ['form'], isAskedInCall };
      expect((await call(skill, undefined, { elicitation })).outcome).toBe('completed');
    }
    const revisions = sent('tools/call').map(({ headers }) => headers['mcp-protocol-version']);
    expect(revisions).toEqual(['2026-07-28', revision, revision, '2026-07-28']);
    expect(sent('initialize')).toHaveLength(1);
  });
});

test('the session that a refused probe opened is ended, and other callers do not probe', async () => {
  const { skill, sent } = await statelessMcpServer({
    'server/discover': (params, response) =>
      refusing(-32600)(params, response.setHeader('mcp-session-id', 'of the probe')),
    initialize(_params, response) {
      response.setHeader('mcp-session-id', 'real');
      return { protocolVersion: '2025-11-25' };
    },
  });
  for (const subject of ['one', 'other']) await call(skill, undefined, { subject });
  await eventually(() => sent('DELETE').length > 0);
  expect(sent('DELETE').map(({ headers }) => headers['mcp-session-id'])).toEqual(['of the probe']);
  expect([sent('server/discover').length, sent('initialize').length]).toEqual([1, 2]);
});

test("a server that is told who calls shares nothing between callers, even another skill's", async () => {
  const { skill, sent } = await statelessMcpServer({});
  const headers = { 'x-tenant': '{caller.subject}' };
  const personal = new UpstreamSkill(skill.upstream, { ...skill.config, headers }, 100_000);
  await call(skill);
  for (const subject of ['one', 'other', 'one']) await call(personal, undefined, { subject });
  const tenants = sent('tools/list').map((request) => request.headers['x-tenant']);
  expect(tenants).toEqual([undefined, 'one', 'other']);
});
