import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { Gateway, newCaller, newOperator } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';

const EVERYTHING = resolve('node_modules/@modelcontextprotocol/server-everything/dist/index.js');
const FEATURES = 'demo://resource/static/document/features.md';
const LONG = '12345678901234567890123';
const PAGE = 'ui://shop/cart.html';
const APP_TOOLS = [
  {
    name: 'cart',
    icons: [{ src: 'data:image/png;base64,AA==' }],
    _meta: { ui: { resourceUri: PAGE } },
  },
  { name: 'refresh', _meta: { ui: { visibility: ['app'] } } },
  { name: 'secret', _meta: { ui: { resourceUri: 'ui://shop/secret.html' } } },
];
/** By the last segment of the URI. */
const READ_ERRORS = {
  missing: { code: -32002, message: 'Page not found' },
  seven: { code: -32602, message: 'An id must be a number' },
  leaky: { code: -32602, message: 'No row at postgres://db/pages' },
  sampled: { code: -32021, message: 'Sampling is required' },
};

let gateway, direct, scripted, synced, usual, admin;
/** While `wiki` is `down` it fails. While it is a list, its replies wait there. */
let wiki: 'up' | 'down' | (() => void)[] = 'up';

/** A stateless server with a page for each of these resources, and one more for a malformed one. */
function serverWith(label, uris, more = {}) {
  return ({ body: { id, method, params } }, response) => {
    const page = Number(params.cursor ?? 0);
    const capabilities = params._meta['io.modelcontextprotocol/clientCapabilities'];
    const hasApps = capabilities.extensions?.['io.modelcontextprotocol/ui'];
    const results = {
      'server/discover': { supportedVersions: ['2026-07-28'], capabilities: { resources: {} } },
      'resources/list': {
        resources: [{ uri: uris[page], name: label }],
        nextCursor: page < uris.length ? String(page + 1) : undefined,
      },
      'resources/read': {
        contents: [
          { uri: params.uri, text: `from ${label}`, _meta: { row: 'LONG' } },
          { uri: params.uri, blob: 'AAEC/w==' },
        ],
        _meta: { revision: 'LONG', 'ostiary/cost': '0' },
      },
      ...(hasApps && more),
    };
    const refusal = READ_ERRORS[params.uri?.split('/').at(-1)];
    const outcome = refusal
      ? { error: refusal }
      : {
          result: results[method],
          error: results[method] ? undefined : { code: -32601, message: '' },
        };
    answer(response, JSON.stringify({ id, ...outcome }).replaceAll('"LONG"', LONG));
  };
}

/** Rejects every call, with its arguments as `_meta`. It lists `confirm` only if it may ask. */
function desk({ body: { id, method, params } }, response) {
  const { elicitation } = params._meta['io.modelcontextprotocol/clientCapabilities'];
  const results = {
    'server/discover': { supportedVersions: ['2026-07-28'], capabilities: { tools: {} } },
    'tools/list': { tools: [{ name: 'refuse' }, ...(elicitation ? [{ name: 'confirm' }] : [])] },
    'tools/call': {
      isError: true,
      content: [{ type: 'text', text: 'No' }],
      _meta: params.arguments,
    },
  };
  answer(response, { id, result: results[method] });
}

beforeAll(async () => {
  const wikiServer = serverWith('wiki', ['docs://public/wiki', 'docs://public/both'], {
    'resources/templates/list': {
      resourceTemplates: [{ name: 'page', uriTemplate: 'docs://public/pages/{id}' }],
    },
  });
  scripted = await startSkill({
    docs: serverWith('docs', ['docs://public/a', 'docs://private/b', 'docs://public/both']),
    wiki(call, response) {
      if (wiki === 'down') answer(response, {}, 500);
      else if (wiki === 'up') wikiServer(call, response);
      else wiki.push(() => wikiServer(call, response));
    },
    desk,
    shop: serverWith('shop', [PAGE, 'ui://shop/secret.html'], {
      'tools/list': { tools: APP_TOOLS },
      'tools/call': { content: [], _meta: { cart: 7, 'ostiary/taskId': 'forged' } },
    }),
  });
  const publicDocs = { resources: ['docs://public/*'], pool: 'docs' };
  gateway = await Gateway.create({
    limits: { unmeteredPerSecond: 1000 },
    plans: {
      pro: { default: 'unlimited' },
      reader: { docs: 'unlimited' },
      trial: { docs: '1/day' },
      shopper: { shop: '1/day' },
    },
    services: {
      all: {
        command: [process.execPath, EVERYTHING],
        include: ['get-resource-links', 'gzip-file-as-resource'],
        prompts: ['*'],
        resources: ['*'],
        cost: 1,
        skills: { prompts: { cost: 3 } },
      },
      docs: {
        mcp: `${scripted.url}/docs`,
        ...publicDocs,
        cost: 2,
        billRejections: true,
        public: true,
      },
      wiki: { mcp: `${scripted.url}/wiki`, ...publicDocs },
      desk: {
        mcp: `${scripted.url}/desk`,
        include: ['*'],
        headers: { 'x-api-key': 'the-key-of-the-desk' },
        billRejections: true,
      },
      shop: {
        mcp: `${scripted.url}/shop`,
        include: ['cart', 'refresh'],
        pool: 'shop',
        public: true,
      },
    },
  });
  direct = new Client({ name: 'tests', version: '1' });
  const server = { command: process.execPath, args: [EVERYTHING], stderr: 'ignore' as const };
  [synced, usual, admin] = await Promise.all([
    gateway.cli(['sync']),
    newCaller('pro'),
    newOperator('admin'),
    direct.connect(new StdioClientTransport(server)),
  ]);
  if (synced.code !== 0) throw new Error(synced.stderr);
  await gateway.serve();
  // A list waits only ten seconds for a process to start, so a call starts this caller's first.
  expect((await read(usual, FEATURES, '/mcp/all')).error).toBeUndefined();
});

afterEach(() => (wiki = 'up'));
afterAll(() => Promise.all([direct?.close(), gateway?.destroy(), scripted?.close()]));

const mcp = (caller, method, params = {}, path = '/mcp') =>
  gateway.rpc(caller, method, params, {
    path,
    headers: { accept: 'application/json, text/event-stream' },
  });
const read = (caller, uri, path?) => mcp(caller, 'resources/read', { uri }, path);
const urisFor = async (caller, path?) =>
  (await mcp(caller, 'resources/list', {}, path)).result.resources.map(({ uri }) => uri);
const readsSent = () => scripted.calls.filter(({ body }) => body.method === 'resources/read');
const callsOf = async ({ account }) =>
  (await gateway.admin(admin, 'GET', `/calls?account=${account}`)).body.items;
const byKey = (key) => (one, other) => (one[key] < other[key] ? -1 : 1);

describe.each(Object.entries(MCP_CLIENTS))('the official client %s', (name, connect) => {
  let client;
  beforeAll(async () => (client = await connect(gateway, withToken(usual))));
  afterAll(() => client.close());

  test("gets server-everything's lists as it does directly", async () => {
    expect(client.getServerCapabilities()).toMatchObject({
      resources: {},
      prompts: {},
      completions: {},
    });
    const { resources } = await direct.listResources();
    const { resourceTemplates } = await direct.listResourceTemplates();
    const { prompts } = await direct.listPrompts();
    expect([resources.length, resourceTemplates.length, prompts.length]).toEqual([7, 2, 4]);
    expect((await client.listResources()).resources).toEqual(resources);
    expect((await client.listResourceTemplates()).resourceTemplates).toEqual(
      resourceTemplates.sort(byKey('uriTemplate')),
    );
    expect((await client.listPrompts()).prompts).toEqual(
      prompts.map((each) => ({ ...each, name: `all_${each.name}` })).sort(byKey('name')),
    );
  });

  test("reads a resource, and the links in a tool's result", async () => {
    const { contents, _meta } = await client.readResource({ uri: FEATURES });
    expect({ contents }).toEqual(await direct.readResource({ uri: FEATURES }));
    expect(_meta['ostiary/cost']).toBe('1');
    const { content } = await client.callTool({
      name: 'all_get-resource-links',
      arguments: { count: 2 },
    });
    const links = content.filter(({ type }) => type === 'resource_link');
    const linked = await Promise.all(links.map(({ uri }) => client.readResource({ uri })));
    const texts = linked.map(({ contents: [{ text, blob }] }) => text ?? atob(blob));
    expect(texts).toEqual([
      expect.stringContaining('Resource 1: This is a base64 blob'),
      expect.stringContaining('Resource 2: This is a plaintext'),
    ]);
  });

  test('gets prompts and completions as it does directly', async () => {
    const input = { city: 'Assisi' };
    const { messages, _meta } = await client.getPrompt({
      name: 'all_args-prompt',
      arguments: input,
    });
    expect({ messages }).toEqual(await direct.getPrompt({ name: 'args-prompt', arguments: input }));
    expect(_meta['ostiary/cost']).toBe('3');

    const embedding = { resourceType: 'Text', resourceId: '4' };
    const embedded = await client.getPrompt({ name: 'all_resource-prompt', arguments: embedding });
    expect(embedded.messages[1]).toMatchObject({
      role: 'user',
      content: { type: 'resource', resource: { text: expect.stringContaining('Resource 4') } },
    });

    const found = await gateway.admin(admin, 'GET', '/tasks?q=Resource+4:+This+is');
    expect(found.body.items.map(({ id }) => id)).toContain(embedded._meta['ostiary/taskId']);

    const argument = { name: 'department', value: 'E' };
    const ref = { type: 'ref/prompt', name: 'all_completable-prompt' };
    expect((await client.complete({ ref, argument })).completion.values).toEqual(['Engineering']);
    const ofTemplate = {
      ref: { type: 'ref/resource', uri: 'demo://resource/dynamic/text/{resourceId}' },
      argument: { name: 'resourceId', value: '3' },
    };
    expect(await client.complete(ofTemplate)).toMatchObject(await direct.complete(ofTemplate));
  });

  test("is told of a missing resource or argument with its revision's error", async () => {
    const uri = 'demo://nothing';
    const code = name === '1.x' ? -32002 : -32602;
    await expect(client.readResource({ uri })).rejects.toMatchObject({ code, data: { uri } });
    await expect(client.getPrompt({ name: 'all_args-prompt' })).rejects.toMatchObject({
      code: -32602,
      message: expect.stringContaining('city is required'),
    });
  });
});

test("a service's endpoint has its own instructions, and its prompts without a prefix", async () => {
  const hello = {
    protocolVersion: '2025-11-25',
    capabilities: {},
    clientInfo: { name: 't', version: '1' },
  };
  const greet = async (caller, path) => (await mcp(caller, 'initialize', hello, path)).result;
  const reader = await newCaller('reader');
  expect((await greet(usual, '/mcp/all')).instructions).toBe(direct.getInstructions());
  expect((await greet(usual, '/mcp')).instructions).not.toBe(direct.getInstructions());
  expect((await greet(reader, '/mcp/all')).instructions).not.toBe(direct.getInstructions());
  const { capabilities } = await greet(reader, '/mcp/docs');
  expect(Object.keys(capabilities).sort()).toEqual(['resources', 'tools']);
  const { result } = await mcp(usual, 'prompts/get', { name: 'simple-prompt' }, '/mcp/all');
  expect(result).toMatchObject(await direct.getPrompt({ name: 'simple-prompt' }));
});

test('sync names what it did not include, and says what an app needs', () => {
  expect(synced.stdout).toContain('Not included by resources, 1 resource: docs://private/b');
  expect(synced.stdout).toContain('Not included by include, 1 tool: secret');
  expect(synced.stdout).toContain('+ prompt args-prompt');
  expect(synced.stdout.match(/connect to \/mcp\/\w+, or set prefix: ''/g)).toEqual([
    expect.stringContaining('/mcp/shop'),
  ]);
});

test('sync shows a changed prompt, and a lock with other patterns is refused', async () => {
  const path = join(gateway.folder, 'ostiary.lock.json');
  const text = readFileSync(path, 'utf8');
  const lock = JSON.parse(text);
  lock.services.all.prompts.definitions[0].description = 'An earlier description';
  lock.services.docs.resources.include = ['*'];
  writeFileSync(path, JSON.stringify(lock));
  const runs = [gateway.cli(['sync', 'all', '--check']), gateway.cli(['check'])];
  const [drift, check] = await Promise.all(runs).finally(() => writeFileSync(path, text));
  expect(drift.stdout).toMatch(/~ prompt args-prompt.description\n +- An earlier description/);
  expect(check.stderr).toContain('services.docs: its resources changed since the last sync');
});

describe('lists', () => {
  test("have a resource that a tool made in the caller's session, and in no other", async () => {
    const client = new Client(
      { name: 'tests', version: '1' },
      { capabilities: { elicitation: {} } },
    );
    const url = new URL(`${gateway.url}/mcp/all`);
    await client.connect(new StreamableHTTPClientTransport(url, withToken(await newCaller('pro'))));
    const input = { name: 'psalm.gz', data: 'data:text/plain,Laudate' };
    const { content } = await client.callTool({ name: 'gzip-file-as-resource', arguments: input });
    const [{ uri }] = content;
    expect((await client.listResources()).resources.map((each) => each.uri)).toContain(uri);
    expect((await client.readResource({ uri })).contents).toHaveLength(1);
    expect(await urisFor(usual)).not.toContain(uri);
    await client.close();
  });

  test('show only what the service includes and the caller may use, and are not calls', async () => {
    const caller = await newCaller('trial');
    expect(await urisFor(caller, '/mcp/docs')).toEqual(['docs://public/a', 'docs://public/both']);
    expect(await urisFor(caller)).toHaveLength(4);
    expect((await mcp(caller, 'prompts/list')).result.prompts).toEqual([]);
    expect((await mcp(caller, 'tools/list')).result.tools).toEqual([]);
    const ref = { type: 'ref/prompt', name: 'all_completable-prompt' };
    const { error } = await mcp(caller, 'completion/complete', {
      ref,
      argument: { name: 'department', value: '' },
    });
    expect(error.message).toMatch(/^Unknown prompt/);
    expect(await callsOf(caller)).toEqual([]);
  });

  test('leave out a failing service on /mcp, and report it on its own endpoint', async () => {
    const caller = await newCaller('reader');
    wiki = 'down';
    expect(await urisFor(caller)).toEqual(['docs://public/a', 'docs://public/both']);
    expect((await mcp(caller, 'resources/list', {}, '/mcp/wiki')).error.code).toBe(-32603);
  });

  test("of one account queue behind its first eight, and do not delay another's", async () => {
    const [greedy, other] = await Promise.all([newCaller('reader'), newCaller('reader')]);
    const waiting: (() => void)[] = (wiki = []);
    const lists = Array.from({ length: 12 }, () => urisFor(greedy, '/mcp/wiki'));
    await eventually(() => waiting.length >= 8);
    expect(await urisFor(other, '/mcp/docs')).toHaveLength(2);
    expect(waiting).toHaveLength(8);
    wiki = 'up';
    for (const release of waiting) release();
    expect((await Promise.all(lists)).flat()).toHaveLength(24);
  });
});

describe('a read', () => {
  test('passes blobs and long numbers exactly, and is charged, stored and searchable', async () => {
    const caller = await newCaller('reader');
    const uri = 'docs://public/a';
    const { raw, result } = await read(caller, uri);
    expect(raw.match(/"(row|revision)":\d+/g)?.sort()).toEqual([
      `"revision":${LONG}`,
      `"row":${LONG}`,
    ]);
    expect(result.contents).toMatchObject([
      { uri, text: 'from docs' },
      { uri, blob: 'AAEC/w==' },
    ]);
    expect(result._meta['ostiary/cost']).toBe('2');
    expect(await callsOf(caller)).toMatchObject([{ skill: 'docs_resources', billable: true }]);

    const id = result._meta['ostiary/taskId'];
    const env = { OSTIARY_TOKEN: admin.token };
    const { stdout } = await gateway.cli(['tasks', 'show', id], { env });
    expect(stdout).toMatch(/docs:\/\/public\/a[^]*from docs[^]*\[file: a, 4 bytes/);
    const found = await gateway.admin(admin, 'GET', `/tasks?account=${caller.account}&q=from+docs`);
    expect(found.body.items).toMatchObject([{ id }]);
  });

  test('of a missing resource is free, even where rejections are billed', async () => {
    const caller = await newCaller('reader');
    const { error } = await read(caller, 'docs://public/missing', '/mcp/docs');
    expect(error).toMatchObject({ code: -32002, data: { uri: 'docs://public/missing' } });
    expect(await callsOf(caller)).toMatchObject([{ outcome: 'rejected', billable: false }]);
  });

  test.each([
    ['missing', -32002, 'Resource not found: docs://public/missing'],
    ['seven', -32002, 'Resource not found: An id must be a number'],
    ['leaky', -32002, 'Resource not found: docs://public/leaky'],
    ['sampled', -32603, 'The skill asked for more input, which cannot be passed on.'],
  ])('that the server refuses says why, if that is safe: %s', async (page, code, message) => {
    const caller = await newCaller('reader');
    const { error } = await read(caller, `docs://public/${page}`, '/mcp/docs');
    expect(error).toMatchObject({ code, message });
    expect(await callsOf(caller)).toMatchObject([{ billable: false }]);
  });

  test('that a quota or a plan refuses gets a JSON-RPC error', async () => {
    const caller = await newCaller('trial');
    await read(caller, 'docs://public/a');
    const { error } = await read(caller, 'docs://public/a');
    expect(error).toMatchObject({ code: -31429, data: { retryAfter: expect.any(Number) } });
    expect((await read(caller, FEATURES)).error.code).toBe(-31403);
    expect((await mcp(caller, 'prompts/get', { name: 'all_args-prompt' })).error.code).toBe(-31403);
  });

  test('of a URI outside the patterns is never sent', async () => {
    const caller = await newCaller('reader');
    const before = readsSent().length;
    for (const uri of [
      'docs://private/b',
      'docs://public/../private/b',
      'docs://public/%2E%2e/b',
    ]) {
      expect((await read(caller, uri, '/mcp/docs')).error.code).toBe(-32002);
    }
    expect(readsSent()).toHaveLength(before);
  });

  test('on /mcp goes to the service that lists the URI or has its template', async () => {
    const caller = await newCaller('reader');
    const textOf = async (uri) => (await read(caller, uri)).result.contents[0].text;
    expect(await textOf('docs://public/a')).toBe('from docs');
    const lists = () => scripted.calls.filter(({ body }) => body.method === 'resources/list');
    const listsSent = lists().length;
    expect(await textOf('docs://public/wiki')).toBe('from wiki');
    expect(await textOf('docs://public/pages/7')).toBe('from wiki');
    expect(lists()).toHaveLength(listsSent);
    for (const uri of ['docs://public/both', 'docs://public/unlisted']) {
      const { error } = await read(caller, uri);
      expect(error.message).toContain(`${gateway.url}/mcp/docs, ${gateway.url}/mcp/wiki`);
    }
  });
});

describe('a rejection', () => {
  test('keeps its _meta, unless that has a secret or an internal address', async () => {
    const metaFor = async (input) => {
      const { result } = await mcp(usual, 'tools/call', { name: 'desk_refuse', arguments: input });
      expect(result).toMatchObject({ isError: true, content: [{ text: 'No' }] });
      const { 'ostiary/taskId': id, ...meta } = result._meta;
      return meta;
    };
    expect(await metaFor({ field: 'date', 'ostiary/cost': '0' })).toEqual({ field: 'date' });
    expect(await metaFor({ sent: 'the-key-of-the-desk' })).toEqual({});
    expect(await metaFor({ store: 'postgres://orders' })).toEqual({});
  });

  test('is free if the server lists its tool only to callers that can answer', async () => {
    const [able, unable] = await Promise.all([newCaller('pro'), newCaller('pro')]);
    const parts = [{ kind: 'data', data: {} }];
    // An A2A caller can always answer a form.
    await gateway.send(able, 'desk_confirm', { parts });
    expect(await callsOf(able)).toMatchObject([{ outcome: 'rejected', billable: true }]);
    await mcp(unable, 'tools/call', { name: 'desk_confirm' });
    expect(await callsOf(unable)).toMatchObject([{ outcome: 'failed', billable: false }]);
  });
});

describe('an app', () => {
  test("keeps its tools' marks and its results' _meta, and its page is free", async () => {
    const caller = await newCaller('shopper');
    expect((await mcp(caller, 'tools/list', {}, '/mcp/shop')).result.tools).toMatchObject(
      APP_TOOLS.slice(0, 2),
    );
    const { _meta } = (await mcp(caller, 'tools/call', { name: 'refresh' }, '/mcp/shop')).result;
    const calls = await callsOf(caller);
    expect(_meta).toEqual({ cart: 7, 'ostiary/taskId': calls[0].id });

    // The day's one call is spent.
    expect(await urisFor(caller)).toEqual([PAGE]);
    const { result } = await read(caller, PAGE);
    expect([result.contents[0].text, Object.keys(result._meta)]).toEqual([
      'from shop',
      ['revision'],
    ]);
    expect(await callsOf(caller)).toHaveLength(1);
  });

  test('shows no page of a tool that is not included, or that the caller may not use', async () => {
    const before = readsSent().length;
    const other = await read(await newCaller('shopper'), 'ui://shop/secret.html', '/mcp/shop');
    const barred = await read(await newCaller('reader'), PAGE, '/mcp/shop');
    expect([other.error.code, barred.error.code]).toEqual([-32002, -32002]);
    expect(readsSent()).toHaveLength(before);
  });
});

test("A2A offers neither resources, prompts nor an app's own tools", async () => {
  const idsOf = ({ skills }) => skills.map(({ id }) => id);
  const shopper = await newCaller('shopper');
  expect(idsOf((await gateway.get('/.well-known/agent-card.json')).body)).toEqual(['shop_cart']);
  const extended = await gateway.rpc(shopper, 'agent/getAuthenticatedExtendedCard');
  expect(idsOf(extended.result)).toEqual(['shop_cart']);
  const parts = [{ kind: 'data', data: { uri: FEATURES } }];
  for (const [caller, id] of [
    [shopper, 'shop_refresh'],
    [usual, 'all_resources'],
    [usual, 'all_prompts'],
  ]) {
    expect((await gateway.send(caller, id, { parts })).error.message).toMatch(/^Skill not found/);
  }
});
