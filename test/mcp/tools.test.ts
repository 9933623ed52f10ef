import { createMcpHandler, Server } from '@modelcontextprotocol/server';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { Gateway, newCaller } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { inParallel } from '../support/servers.js';

const inputSchema = {
  type: 'object',
  properties: { id: { type: 'integer' } },
  required: ['id'],
};

const routedSchema = {
  type: 'object',
  properties: {
    region: { type: 'string', 'x-mcp-header': 'Region' },
    shard: { type: 'integer', 'x-mcp-header': 'Shard' },
  },
};

let gateway, skill;

beforeAll(async () => {
  skill = await startSkill({
    verbatim: ({ raw }, response) => answer(response, /"data":(.*)\}\]/.exec(raw)[1]),
    // An MCP server whose one tool returns its arguments as the result.
    server({ body: { id, method, params } }, response) {
      const results = {
        'server/discover': { supportedVersions: ['2026-07-28'] },
        'tools/list': { tools: [{ name: 'mirror' }] },
      };
      answer(response, { jsonrpc: '2.0', id, result: results[method] ?? params.arguments });
    },
    mixed(_call, response) {
      const data = (n) => ({ kind: 'data', data: { n } });
      answer(response, { parts: [{ kind: 'text', text: 'Two results' }, data(1), data(2)] });
    },
  });
  gateway = await Gateway.start({
    plans: {
      free: {},
      basic: { default: '2/minute' },
      pro: { default: 'unlimited', costly: 'unlimited' },
    },
    skills: {
      echo: { url: `${skill.url}/echo`, description: 'Says it back.', mcpName: 'say' },
      lookup: { url: `${skill.url}/verbatim`, inputSchema },
      mixed: { url: `${skill.url}/mixed`, pool: 'costly' },
      mirror: { url: `${skill.url}/server`, protocol: 'mcp', tool: 'mirror', pool: 'costly' },
      routed: { url: `${skill.url}/verbatim`, inputSchema: routedSchema, pool: 'costly' },
      picky: { url: `${skill.url}/status/422`, pool: 'costly' },
    },
    limits: { unmeteredPerSecond: 20 },
  });
});
afterAll(() => Promise.all([gateway.destroy(), skill.close()]));

describe.each(Object.entries(MCP_CLIENTS))('the official MCP client %s', (clientName, connect) => {
  const clients = [];
  afterEach(() => Promise.all(clients.splice(0).map((client) => client.close())));

  async function clientOn(plan) {
    const caller = await newCaller(plan);
    const client = await connect(gateway, withToken(caller));
    clients.push(client);
    return { caller, client, call: (name, input) => client.callTool({ name, arguments: input }) };
  }

  test('sees the tools that its plan may use', async () => {
    const { tools } = await (await clientOn('basic')).client.listTools();
    expect(tools).toMatchObject([
      { name: 'say', description: 'Says it back.', inputSchema: { required: ['text'] } },
      { name: 'lookup', inputSchema },
    ]);
    expect((await (await clientOn('free')).client.listTools()).tools).toEqual([]);
  });

  test('calls a tool, which leaves a task that A2A can read', async () => {
    const { caller, call } = await clientOn('pro');
    const result = await call('say', { text: 'hello' });
    expect(result.content).toEqual([{ type: 'text', text: 'hello' }]);
    expect(result.isError).toBeFalsy();

    const stored = await gateway.rpc(caller, 'tasks/get', { id: result._meta['ostiary/taskId'] });
    expect(stored.result.artifacts[0].parts).toEqual([{ kind: 'text', text: 'hello' }]);
  });

  test('is never taken to be retrying', async () => {
    const { caller, call } = await clientOn('pro');
    await call('say', { text: 'again' });
    await call('say', { text: 'again' });
    expect(skill.callsBy(caller)).toHaveLength(2);
  });

  test('gets data parts as structured content and as text', async () => {
    const { call } = await clientOn('pro');
    expect(await call('lookup', { id: 7 })).toMatchObject({
      content: [{ type: 'text', text: '{"id":7}' }],
      structuredContent: { id: 7 },
    });
    expect(await call('mixed', { text: '' })).toMatchObject({
      content: [{ text: 'Two results' }, { text: '{"n":1}' }, { text: '{"n":2}' }],
      structuredContent: { items: [{ n: 1 }, { n: 2 }] },
    });
  });

  describe('of a tool on another MCP server', () => {
    const image = { type: 'image', data: 'AAAA', mimeType: 'image/png' };
    async function passedOn(result) {
      const { call } = await clientOn('pro');
      const { content, structuredContent } = await call('mirror', { text: JSON.stringify(result) });
      return { content, structuredContent };
    }

    test.each([
      { content: [{ type: 'text', text: '{"n":1}' }, image], structuredContent: { n: 1 } },
      { content: [{ type: 'text', text: '{\n  "n": 1\n}' }], structuredContent: { n: 1 } },
      { content: [{ type: 'text', text: JSON.stringify(image) }], structuredContent: image },
      { content: [image], structuredContent: { picture: image } },
      { content: [], structuredContent: { value: [1] } },
      { content: [] },
      { content: [{ type: 'text', text: '' }] },
      { content: [{ type: 'text', text: 'a', annotations: { priority: 1 }, _meta: { n: 1 } }] },
      {
        content: [
          { type: 'audio', data: 'AAAA', mimeType: 'audio/wav', annotations: { priority: 1 } },
          { type: 'resource_link', uri: 'file:///a', name: 'a' },
          { type: 'resource', resource: { uri: 'file:///a', text: 'words' } },
        ],
      },
    ])('gets result %# unchanged', async (result) => {
      expect(await passedOn(result)).toEqual(result);
    });

    test.each([[[1, { a: 2 }]], ['words'], [0], [null]])(
      'gets %j as structuredContent, in an object if its revision needs one',
      async (value) => {
        const structuredContent = clientName.includes('2026') ? value : { value };
        const result = await passedOn({ content: [], structuredContent: value });
        expect(result).toEqual({ content: [], structuredContent });
      },
    );

    test('gets malformed blocks as text', async () => {
      const content = [
        { type: 'image' },
        { ...image, data: 'not base64!' },
        { ...image, annotations: { priority: 2 } },
        { ...image, annotations: { lastModified: 'yesterday' } },
        { ...image, _meta: [] },
        { type: 'resource_link', uri: 'file:///a', name: 'a', size: 'big' },
        { type: 'resource', resource: {} },
        { type: 'text', text: 1 },
        { type: 'video' },
      ];
      expect(await passedOn({ content })).toEqual({
        content: content.map((block) => ({ type: 'text', text: JSON.stringify(block) })),
      });
    });
  });

  test('reads why a call failed or was refused, and how long to wait', async () => {
    const refusal = (pattern) => ({
      isError: true,
      content: [{ text: expect.stringMatching(pattern) }],
    });
    const pro = await clientOn('pro');
    expect(await pro.call('picky', { text: '' })).toMatchObject(refusal(/The skill said 422/));

    const { caller, call } = await clientOn('basic');
    expect(await call('lookup', { id: 'seven' })).toMatchObject(refusal(/data\.id/));
    expect(await call('say', {})).toMatchObject(refusal(/text: expected a string/));
    expect(await call('mixed', { text: '' })).toMatchObject(refusal(/^Paid plan required.*costly/));
    await call('say', { text: '1' });
    await call('say', { text: '2' });
    const limited = await call('say', { text: '3' });
    expect(limited).toMatchObject(refusal(/allows 2 per minute; retry in \d+ s/));
    expect(limited._meta['ostiary/retryAfter']).toBeGreaterThan(0);
    expect(skill.callsBy(caller)).toHaveLength(2);
  });

  test('calls a tool that has arguments in headers', async () => {
    const { client, call } = await clientOn('pro');
    await client.listTools();
    const input = { region: ' é', shard: 7 };
    expect((await call('routed', input)).structuredContent).toEqual(input);
  });

  test('gets a protocol error for an unknown tool', async () => {
    const { call } = await clientOn('pro');
    await expect(call('echo', { text: '' })).rejects.toMatchObject({ code: -32602 });
  });
});

describe('the endpoint', () => {
  const accept = 'application/json, text/event-stream';
  const post = (caller, body, headers) =>
    gateway.post(caller, body, { path: '/mcp', headers: { accept, ...headers } });
  const ping = { jsonrpc: '2.0', id: 'mine', method: 'ping' };

  test.each(['*/*', 'application/json'])('lists tools for Accept: %s', async (accept) => {
    const reply = await post(
      await newCaller('basic'),
      { ...ping, method: 'tools/list' },
      { accept },
    );
    expect([reply.status, reply.result?.tools.length]).toEqual([200, 2]);
  });

  test('keeps long numbers and odd strings exact, both ways', async () => {
    const input = '{"id":9007199254740993,"x":0.12345678901234567890123,"s":"\\u0000\\ud800"}';
    const params = `{"name":"lookup","arguments":${input}}`;
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`;
    const { raw, headers } = await post(await newCaller('basic'), body);
    expect(raw).toContain(`"structuredContent":${input}`);
    expect(headers.get('ratelimit')).toMatch(/^"default-minute";r=1;/);
  });

  test('callers who use one id at once each get their own answer', async () => {
    const replies = await inParallel(20, async (index) => {
      const params = { name: 'say', arguments: { text: `mine ${index}` } };
      return post(await newCaller('pro'), { ...ping, method: 'tools/call', params });
    });
    for (const [index, { body, result }] of replies.entries()) {
      expect([body.id, result.content[0].text]).toEqual(['mine', `mine ${index}`]);
    }
  });

  test.each([
    [200, {}],
    [200, { 'mcp-name': `=?base64?${btoa('say')}?=` }],
    [400, { 'mcp-name': 'lookup' }],
    [400, { 'mcp-method': 'tools/list' }],
    [400, { 'mcp-protocol-version': '2025-11-25' }],
  ])('answers %i to a 2026 tool call with the headers %j', async (status, changes) => {
    const caller = await newCaller('pro');
    const _meta = {
      'io.modelcontextprotocol/protocolVersion': '2026-07-28',
      'io.modelcontextprotocol/clientCapabilities': {},
    };
    const params = { name: 'say', arguments: { text: 'hello' }, _meta };
    const headers = {
      'mcp-protocol-version': '2026-07-28',
      'mcp-method': 'tools/call',
      'mcp-name': 'say',
    };
    const reply = await post(
      caller,
      { ...ping, method: 'tools/call', params },
      { ...headers, ...changes },
    );
    expect([reply.status, skill.callsBy(caller).length]).toEqual([status, status === 200 ? 1 : 0]);
  });

  test.each([
    [200, '2026-07-28', { region: 'west', shard: 7 }, { region: 'west', shard: '7.0' }],
    [200, '2026-07-28', { region: 'west' }, { region: `=?base64?${btoa('west')}?=` }],
    [200, '2025-11-25', { region: 'west' }, {}],
    [400, '2025-11-25', { region: 'west' }, { region: 'east' }],
    [400, '2026-07-28', { region: 'west' }, { region: 'east' }],
    [400, '2026-07-28', { region: 'west' }, { region: '=?base64?d2Vz!dA==?=' }],
    [400, '2026-07-28', { region: 'west' }, {}],
    [400, '2026-07-28', { shard: 7 }, { shard: '0x7' }],
    [400, '2026-07-28', {}, { region: 'west' }],
  ])('answers %i in %s to %j with Mcp-Param %j', async (status, revision, input, mirrored) => {
    const caller = await newCaller('pro');
    const _meta = {
      'io.modelcontextprotocol/protocolVersion': revision,
      'io.modelcontextprotocol/clientCapabilities': {},
    };
    const params = { name: 'routed', arguments: input, ...(revision > '2026' && { _meta }) };
    const headers = {
      'mcp-protocol-version': revision,
      'mcp-method': 'tools/call',
      'mcp-name': 'routed',
    };
    for (const name in mirrored) headers[`mcp-param-${name}`] = mirrored[name];
    const reply = await post(caller, { ...ping, method: 'tools/call', params }, headers);
    expect([reply.status, reply.error?.code, skill.callsBy(caller).length]).toEqual(
      status === 200 ? [200, undefined, 1] : [400, -32020, 0],
    );
  });

  test.each(['2025-11-25', '2026-07-28', '2020-01-01', '2099-01-01'])(
    "answers in %s as the official package's handler does",
    async (revision) => {
      const hello = { capabilities: {}, clientInfo: { name: 'test', version: '1' } };
      const start = { method: 'initialize', params: { ...hello, protocolVersion: '2025-06-18' } };
      const { result } = await post(await newCaller('pro'), { ...ping, ...start });
      const official = createMcpHandler(() => {
        const options = { capabilities: result.capabilities, instructions: result.instructions };
        const server = new Server(result.serverInfo, options);
        server.setRequestHandler('tools/list', () => ({ tools: [] }));
        server.setRequestHandler('tools/call', () => ({ content: [] }));
        return server;
      });
      const _meta = {
        'io.modelcontextprotocol/protocolVersion': revision,
        'io.modelcontextprotocol/clientCapabilities': {},
      };
      const call = { method: 'tools/call', params: { name: 'say', arguments: { text: 'hi' } } };
      const cases = [
        [start],
        [{ ...start, params: { ...hello, protocolVersion: 'other' } }],
        ...['initialize', 'ping', 'server/discover', 'tools/list', 'tools/call', 'constructor'].map(
          (method) => [{ method }],
        ),
        [{ method: 'tools/list', params: { cursor: 1 } }],
        [{ method: 'notifications/cancelled' }],
        [{ method: 'notifications/cancelled', id: undefined }],
        [{ result: {} }],
        [call],
        [{ ...call, id: undefined }],
        [{ ...call, id: null }],
        [{ ...call, params: { name: 'say', arguments: [] } }],
        [call, 'mcp-protocol-version'],
        [call, 'mcp-method'],
        [call, 'mcp-name'],
      ];
      // The tools are the gateway's own, so only what surrounds them is compared.
      function outline(status, message) {
        const { tools, content, _meta, ...rest } = message?.result ?? {};
        const server = _meta?.['io.modelcontextprotocol/serverInfo'];
        return { status, code: message?.error?.code, server, ...rest };
      }
      for (const [message, omittedHeader] of cases) {
        const body = { jsonrpc: '2.0', id: 1, ...message };
        if (revision > '2026' && body.method) body.params = { ...body.params, _meta };
        const headers = {
          'content-type': 'application/json',
          accept: 'application/json, text/event-stream',
          'mcp-protocol-version': revision,
          'mcp-method': body.method ?? '',
          'mcp-name': 'say',
        };
        delete headers[omittedHeader];
        const request = { method: 'POST', headers, body: JSON.stringify(body) };
        const expected = await official.fetch(new Request('http://127.0.0.1/mcp', request));
        const json = /\{.*\}/.exec(await expected.text())?.[0] ?? 'null';
        const got = await post(await newCaller('pro'), body, headers);
        expect([body, omittedHeader, outline(got.status, got.body)]).toEqual([
          body,
          omittedHeader,
          outline(expected.status, JSON.parse(json)),
        ]);
      }
    },
  );

  test('refuses a tool call in an unknown revision, or without a name', async () => {
    const [caller, call] = [await newCaller('pro'), { ...ping, method: 'tools/call' }];
    const params = { name: 'say', arguments: { text: 'hello' } };
    const unknown = await post(
      caller,
      { ...call, params },
      { 'mcp-protocol-version': '2020-01-01' },
    );
    expect(unknown.status).toBe(400);
    expect((await post(caller, call)).error.code).toBe(-32602);
  });

  test('answers a missing token with 401 on every method', async () => {
    const reply = await post(null, ping);
    expect([reply.status, reply.body.id, reply.error.code]).toEqual([401, 'mine', -31401]);
    expect(reply.headers.get('www-authenticate')).toMatch(/^Bearer/);
    expect((await gateway.get('/mcp')).status).toBe(401);
  });

  test('offers no session, and no stream to a request that does not accept one', async () => {
    const { token } = await newCaller('pro');
    for (const method of ['GET', 'DELETE']) {
      const headers = { authorization: `Bearer ${token}` };
      expect((await gateway.get('/mcp', { method, headers })).status).toBe(405);
    }
  });

  test('serves browsers from any origin', async () => {
    const { status, headers } = await gateway.get('/mcp', {
      method: 'OPTIONS',
      headers: { 'access-control-request-headers': 'mcp-param-region, x-other' },
    });
    expect(status).toBe(204);
    expect(headers.get('access-control-allow-headers')).toMatch(
      /Authorization.*Mcp-Protocol-Version, Mcp-Method, Mcp-Name, Mcp-Session-Id, mcp-param-region$/,
    );
    const reply = await post(await newCaller('pro'), ping, { origin: 'https://app.example' });
    expect([reply.status, reply.headers.get('access-control-allow-origin')]).toEqual([200, '*']);
  });

  test.each([
    ['a batch', [ping], 400, -32600],
    ['broken JSON', '{"jsonrpc"', 400, -32700],
    ['a subscription before 2026-07-28', { ...ping, method: 'subscriptions/listen' }, 200, -32601],
  ])('refuses %s', async (_name, body, status, code) => {
    const reply = await post(await newCaller('pro'), body);
    expect([reply.status, reply.error.code]).toEqual([status, code]);
  });

  test('accepts a notification without a body', async () => {
    const body = { jsonrpc: '2.0', method: 'notifications/initialized' };
    expect(await post(await newCaller('pro'), body)).toMatchObject({ status: 202, raw: '' });
  });
});

test.each([
  ['2024-11-05', ['resource', 'text']],
  ['2025-03-26', ['audio', 'text']],
  ['2025-06-18', ['audio', 'resource_link']],
])('a client of %s that sends no version header gets blocks of %j', async (revision, types) => {
  const caller = await newCaller('pro');
  const clientInfo = { name: 'tests', version: '1' };
  const hello = { protocolVersion: revision, capabilities: {}, clientInfo };
  const opened = await gateway.rpc(caller, 'initialize', hello, { path: '/mcp' });
  const headers = { 'mcp-session-id': opened.headers.get('mcp-session-id') };
  const content = [
    { type: 'audio', data: 'AAAA', mimeType: 'audio/wav' },
    { type: 'resource_link', uri: 'file:///a', name: 'a' },
  ];
  const call = { name: 'mirror', arguments: { text: JSON.stringify({ content }) } };
  const { result } = await gateway.rpc(caller, 'tools/call', call, { path: '/mcp', headers });
  expect(result.content.map(({ type }) => type)).toEqual(types);
  expect(JSON.stringify(result.content)).toMatch(/AAAA.*file:\/\/\/a/);
});
