import fc from 'fast-check';
import { ToolIndex } from '../../src/api/mcp/search/tool-index.js';
import { matcherOf } from '../../src/contract/patterns.js';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { Gateway, newCaller, newOperator, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';

const SEARCH = '/mcp?tools=search';
const READS = { readOnlyHint: true };
const REGION = { type: 'string', 'x-mcp-header': 'Region' };
const TOOLS = [
  { name: 'listInvoices', description: 'Lists the invoices of a customer.', annotations: READS },
  {
    name: 'createInvoice',
    description: 'Bills a customer.',
    inputSchema: { type: 'object', properties: { region: REGION }, required: ['region'] },
  },
  { name: 'purgeDrafts', description: 'Clears out old drafts.', annotations: READS },
  { name: 'call_tool', description: 'Rings the workshop.' },
  { name: 'redrawInvoices', _meta: { ui: { visibility: ['app'] } } },
  { name: 'stock', inputSchema: { type: 'object', properties: { $top: { type: 'integer' } } } },
  // Each fits the query "invoices" better than any tool that the plan `pro` has.
  ...Array.from({ length: 60 }, (_, n) => ({ name: `invoices${'_'.repeat(n)}` })),
].map((tool) => ({ inputSchema: { type: 'object' }, ...tool }));

const ROUTES = {
  server({ body: { id, method, params } }, response) {
    const results = {
      'server/discover': {
        supportedVersions: ['2026-07-28'],
        capabilities: { tools: {}, prompts: {} },
      },
      'prompts/list': { prompts: [{ name: 'chaseInvoices' }] },
      'tools/list': { tools: TOOLS },
    };
    const echo = { structuredContent: { tool: params.name, input: params.arguments } };
    answer(response, { id, result: results[method] ?? echo });
  },
  ask({ body }, response) {
    const question = { state: 'input-required', parts: textParts('Which year?') };
    answer(response, body.history?.length ? { parts: body.message.parts } : question);
  },
};

let gateway, skill, admin, config;

beforeAll(async () => {
  [skill, admin] = [await startSkill(ROUTES), await newOperator('admin')];
  config = {
    plans: {
      pro: { default: 'unlimited' },
      one: { default: '1/day' },
      audit: { archive: 'unlimited' },
    },
    services: {
      shop: {
        mcp: `${skill.url}/server`,
        include: ['*'],
        prompts: ['*'],
        skills: {
          'invoices*': { pool: 'archive' },
          createInvoice: { cost: 1.5 },
          purgeDrafts: { destructive: true },
        },
      },
    },
    skills: { almanac: { url: `${skill.url}/ask`, readOnly: true } },
  };
  gateway = await Gateway.create(config);
  expect(await gateway.cli(['sync'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('shop_purgeDrafts  (destructive)'),
  });
  await gateway.serve();
});
afterAll(() => Promise.all([gateway?.destroy(), skill.close()]));

const use = (caller, name, input, path = SEARCH) =>
  gateway.rpc(caller, 'tools/call', { name, arguments: input }, { path });

async function namesFound(caller, input, path?) {
  const { result } = await use(caller, 'find_tools', input, path);
  return result.structuredContent.tools.map(({ name }) => name);
}

const ledgerOf = async ({ account }) =>
  (await gateway.admin(admin, 'GET', `/calls?account=${account}`)).body.items;

test.each(Object.keys(MCP_CLIENTS))('the client %s finds a tool and calls it', async (version) => {
  const caller = await newCaller('one');
  const send = withToken(caller).fetch;
  const fetch = (_url, init) => send(gateway.url + SEARCH, init);
  const client = await MCP_CLIENTS[version](gateway, { fetch });
  const call = (name, input) => client.callTool({ name, arguments: input });
  const { tools } = await client.listTools();
  expect(tools.map(({ name, annotations }) => [name, annotations.readOnlyHint])).toEqual([
    ['find_tools', true],
    ['read_with_tool', true],
    ['call_tool', false],
  ]);
  // JSON of this kind has about four characters for each token.
  expect(JSON.stringify(tools).length).toBeLessThan(3000);

  const found = await call('find_tools', { query: 'add an invoice', limit: 1 });
  const { description, inputSchema } = TOOLS[1];
  const name = 'shop_createInvoice';
  expect(found.structuredContent.tools).toEqual([
    { name, description, inputSchema, annotations: {}, cost: '1.5' },
  ]);
  expect(JSON.parse(found.content[0].text)).toEqual(found.structuredContent);

  const wrapped = { name, arguments: { region: 'north' } };
  expect((await call('call_tool', wrapped)).structuredContent).toEqual({
    tool: 'createInvoice',
    input: { region: 'north' },
  });
  expect((await call('call_tool', wrapped)).content[0].text).toMatch(/^Rate limit exceeded/);
  expect((await call('find_tools', { query: 'invoice' })).isError).toBeUndefined();
  await client.close();
  const billed = (await ledgerOf(caller)).filter(({ billable }) => billable);
  expect(billed).toMatchObject([{ skill: name, cost: '1.5' }]);
});

test('a search finds only what the plan and the key allow, however many others match', async () => {
  const [pro, audit] = [await newCaller('pro'), await newCaller('audit')];
  const query = 'invoices';
  expect(await namesFound(pro, { query })).toEqual(['shop_listInvoices', 'shop_createInvoice']);
  expect(await namesFound(pro, { query: 'shop_invoices' })).not.toContain('shop_invoices');
  expect(await namesFound(pro, { query: 'prompts redraw' })).toEqual([]);
  expect(await namesFound(audit, { query, limit: null })).toHaveLength(5);
  expect(await namesFound(audit, { query, limit: 1000 })).toHaveLength(50);
  expect((await namesFound(audit, { query: 'shop_invoices__' }))[0]).toBe('shop_invoices__');
  expect(await ledgerOf(pro)).toEqual([]);

  const terms = { account: pro.account, plan: 'pro', skills: ['shop_create*'] };
  const narrow = { token: (await gateway.admin(admin, 'POST', '/keys', terms)).body.key };
  expect(await namesFound(narrow, { query })).toEqual(['shop_createInvoice']);
  expect((await use(narrow, 'read_with_tool', { name: 'shop_listInvoices' })).status).toBe(403);
});

test("a service's endpoint searches and calls its own tools, by their own names", async () => {
  const [caller, path] = [await newCaller('pro'), '/mcp/shop?tools=search'];
  expect(await namesFound(caller, { query: 'almanac workshop' }, path)).toEqual(['call_tool']);
  const { result } = await use(caller, 'call_tool', { name: 'call_tool' }, path);
  expect(result.structuredContent).toEqual({ tool: 'call_tool', input: {} });
  const direct = await use(caller, 'redrawInvoices', {}, path);
  expect(direct.result.structuredContent.tool).toBe('redrawInvoices');
});

test('an argument is found under its listed name, and reaches the service under its own', async () => {
  const caller = await newCaller('pro');
  const found = await use(caller, 'find_tools', { query: 'stock' });
  const [{ name, inputSchema }] = found.result.structuredContent.tools;
  expect(Object.keys(inputSchema.properties)).toEqual(['top']);
  const { result } = await use(caller, 'call_tool', { name, arguments: { top: 3 } });
  expect(result.structuredContent.input).toEqual({ $top: 3 });
});

test('a question is answered through the tool that carried the call', async () => {
  const caller = await newCaller('pro');
  const ask = async (input) =>
    (await use(caller, 'read_with_tool', { name: 'almanac', arguments: input })).result;
  const taskId = (await ask({ text: 'Easter?' }))._meta['ostiary/taskId'];
  expect(await ask({ text: '2027', taskId })).toMatchObject({
    content: [{ text: '2027' }],
    _meta: { 'ostiary/taskId': taskId },
  });
});

test.each([
  ['read_with_tool', { name: 'shop_createInvoice' }, /not marked read-only.*Use call_tool/],
  ['read_with_tool', { name: 'shop_purgeDrafts' }, /not marked read-only/],
  ['call_tool', { name: 'shop_refund' }, /no tool "shop_refund". Use find_tools/],
  ['call_tool', { name: 'find_tools' }, /no tool "find_tools"/],
  ['call_tool', { name: 'shop_prompts' }, /no tool "shop_prompts"/],
  ['call_tool', { name: 'shop_redrawInvoices' }, /only for its app/],
  ['call_tool', {}, /^name: .*Use find_tools/],
  ['call_tool', { name: 'almanac', text: 'hi' }, /inside arguments/],
  ['call_tool', { name: 'almanac', arguments: '{}' }, /^arguments: expected a JSON object/],
  ['find_tools', { query: ' ' }, /^query: expected a few words/],
  ['find_tools', { query: 'a', limit: 0 }, /^limit: expected a whole number/],
])('%s with %j runs nothing, and says what to do', async (name, input, advice) => {
  const caller = await newCaller('pro');
  const { result } = await use(caller, name, input);
  expect(result).toEqual({
    isError: true,
    content: [{ type: 'text', text: expect.stringMatching(advice) }],
  });
  expect(await ledgerOf(caller)).toEqual([]);
});

test('a reload renews the index, and only searches count as unmetered requests', async () => {
  const caller = await newCaller('pro');
  const { result } = await use(caller, 'find_tools', { query: 'tides' });
  expect(result.content[1].text).toMatch(/No tool matches. Search again/);
  const skills = { tides: { url: `${skill.url}/echo` } };
  gateway.configure({ ...config, skills, limits: { unmeteredPerSecond: 1 } });
  expect((await gateway.admin(admin, 'POST', '/reload')).status).toBe(200);
  expect(await namesFound(await newCaller('pro'), { query: 'tides' })).toEqual(['tides']);

  const statusesOf = async (name, input) => {
    const replies = await Promise.all([1, 2, 3].map(() => use(caller, name, input)));
    return replies.map(({ status }) => status);
  };
  await eventually(async () => (await statusesOf('find_tools', { query: 'a' })).includes(429));
  const wrapped = { name: 'tides', arguments: { text: 'hi' } };
  expect(await statusesOf('call_tool', wrapped)).toEqual([200, 200, 200]);

  // A call that continues no question runs no skill, so it is counted like a search.
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientInfo': { name: 'tests', version: '1' },
    'io.modelcontextprotocol/clientCapabilities': {},
  };
  const params = { ...wrapped, _meta, requestState: `${crypto.randomUUID()}.${'0'.repeat(32)}` };
  const headers = {
    'mcp-protocol-version': '2026-07-28',
    'mcp-method': 'tools/call',
    'mcp-name': 'tides',
  };
  const resume = () => gateway.rpc(caller, 'tools/call', params, { path: '/mcp', headers });
  await eventually(async () => {
    const replies = await Promise.all([1, 2, 3].map(resume));
    return replies.some(({ result }) => /run no skill/.test(result?.content[0].text));
  });
});

describe('ranking', () => {
  const DESCRIPTIONS = {
    'repos/get': 'Get a repository',
    'repos/delete': 'Delete a repository',
    'repos/delete-branch-protection': 'Delete the branch protection of a repository',
    'pulls/create': 'Create a pull request',
    'pulls/list': 'List pull requests',
    PDFReader: '',
    weather: '查询天气预报',
    constructor: 'Builds houses',
  };
  const tools = Object.entries(DESCRIPTIONS).map(([id, description]) => [
    id,
    { id, description, tags: [], examples: id === 'weather' ? ['Will it rain?'] : [] },
  ]);

  test.each([
    ['remove my repo', 'repos/delete'],
    ['open a PR', 'pulls/create'],
    ['which pull requests are there?', 'pulls/list'],
    ['pdfs', 'PDFReader'],
    ['天气', 'weather'],
    ['raining', 'weather'],
    ['constructor', 'constructor'],
    ['of the', undefined],
  ])('"%s" finds %s first', async (query, id) => {
    expect((await ToolIndex.of(tools)).search(query, () => true)[0]?.id).toBe(id);
  });
});

test('a pattern matches what the equivalent regular expression does', () => {
  const textOf = (letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 6 });
  const agrees = (pattern, name) =>
    matcherOf(pattern)(name) === new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(name);
  fc.assert(fc.property(textOf('ab*'), textOf('ab'), agrees), { seed: 1, numRuns: 2000 });
});
