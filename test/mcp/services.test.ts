import { spawn } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { a2a03Client, a2a1Client, MCP_CLIENTS, withToken } from '../support/clients.js';
import { Gateway, messageTo, newCaller, newOperator } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, freePort, isRunning } from '../support/servers.js';

const official = (name) => resolve(`node_modules/@modelcontextprotocol/${name}/dist/index.js`);
const support = (file) => resolve('test/support/upstreams', file);
const EVERYTHING = official('server-everything');
// gzip-file-as-resource fetches URLs.
const OFFERED = { include: ['*'], exclude: ['gzip*'] };

const holding = (value, rest?) => ({ type: 'object', properties: { value }, ...rest });
const $id = 'https://example.com/result';
/** Each would make some official client refuse the list, the tool or its result. */
const ODD_TOOLS = [
  { inputSchema: holding(true), outputSchema: holding(true) },
  { inputSchema: holding({ type: 'array', 'x-mcp-header': 'Not allowed' }) },
  { outputSchema: holding({ nullable: true, allOf: [{ pattern: '^\\d\\-\\d$' }] }) },
  { outputSchema: holding({ type: 'string' }, { $id }), value: 'a' },
  { outputSchema: holding({ $ref: `${$id}#/$defs/n` }, { $id, $defs: { n: { type: 'number' } } }) },
  { outputSchema: holding({ multipleOf: 0.01 }) },
  { outputSchema: holding({ $ref: '#/missing' }) },
  { outputSchema: holding({ pattern: '(?i)a' }), value: 'A' },
  { outputSchema: holding({}, { $schema: 'http://json-schema.org/draft-04/schema#' }) },
  { outputSchema: { anyOf: [holding({})] } },
  {
    outputSchema: holding({ prefixItems: [{ type: 'string' }], items: { type: 'number' } }),
    value: ['a', 1],
  },
  { annotations: { readOnlyHint: 'yes', title: 7 } },
].map((tool, n) => ({ name: `t${n}`, value: 19.99, ...tool }));
const MANY_TOOLS = Array.from({ length: 1200 }, (_, n) => ({
  name: `t${n}`,
  inputSchema: holding({ pattern: `^${n}$` }),
}));
const NAMED_TOOLS = [
  { name: 'open', inputSchema: holding({ type: 'string', format: 'uuid' }) },
  { name: 'guarded', inputSchema: holding({}) },
  {
    name: 'filter',
    inputSchema: { properties: { 'ids[]': { type: 'array' }, $top: { type: 'integer' } } },
  },
];

let gateway, config, everything, direct, scripted, synced;

beforeAll(async () => {
  const port = await freePort();
  const preload = ['--import', support('loopback-only.mjs')];
  everything = spawn(process.execPath, [...preload, EVERYTHING, 'streamableHttp'], {
    env: { PORT: String(port) },
    stdio: 'ignore',
  });
  const url = `http://127.0.0.1:${port}/mcp`;
  await eventually(() => fetch(url, { method: 'OPTIONS' }).catch(() => false));
  direct = new Client({ name: 'tests', version: '1' });
  await direct.connect(new StreamableHTTPClientTransport(new URL(url)));

  const listing =
    (tools) =>
    ({ body: { id, method, params } }, response) => {
      const results = {
        'server/discover': { supportedVersions: ['2026-07-28'] },
        'tools/list': { tools },
      };
      answer(response, { id, result: results[method] ?? { structuredContent: params.arguments } });
    };
  scripted = await startSkill({
    odd: listing(ODD_TOOLS),
    named: listing(NAMED_TOOLS),
    many: listing(MANY_TOOLS),
  });

  const node = process.execPath;
  config = {
    plans: {
      pro: { default: 'unlimited' },
      wide: { many: 'unlimited' },
      huge: { huge: 'unlimited' },
    },
    services: {
      http: { mcp: url, ...OFFERED },
      stdio: { command: [node, EVERYTHING], env: { GREETING: 'pax' }, ...OFFERED },
      files: { command: [node, official('server-filesystem'), 'public'], include: ['read_*'] },
      own: {
        command: [node, official('server-filesystem'), '{caller.folder}'],
        include: ['read_text_file', 'write_file', 'list_allowed_directories'],
        public: true,
        skills: { write_file: { public: false } },
      },
      // Behind a launcher, as with npx.
      unruly: {
        command: ['sh', '-c', '"$@"; exit', 'sh', node, support('stdio-server.mjs')],
        include: ['act'],
      },
      odd: { mcp: `${scripted.url}/odd`, include: ['*'] },
      named: {
        mcp: `${scripted.url}/named`,
        include: ['*'],
        skills: { guarded: { inputSchema: NAMED_TOOLS[0].inputSchema } },
      },
      huge: {
        mcp: `${scripted.url}/named`,
        include: ['*'],
        pool: 'huge',
        skills: { '*': { description: 'é'.repeat(1_500_000) } },
      },
      many: { mcp: `${scripted.url}/many`, include: ['*'], pool: 'many' },
    },
    skills: { by_hand: { url, protocol: 'mcp', tool: 'simulate-research-query' } },
  };
  gateway = await Gateway.create(config);
  mkdirSync(join(gateway.folder, 'public'));
  writeFileSync(join(gateway.folder, 'public/psalm.txt'), 'Laudate');
  synced = await gateway.cli(['sync']);
  if (synced.code !== 0) throw new Error(synced.stderr);
  await gateway.serve();
});

afterAll(async () => {
  await direct?.close();
  everything?.kill('SIGKILL');
  await Promise.all([gateway?.destroy(), scripted?.close()]);
});

// One caller, so that one process of each command serves most tests.
const usual = newCaller('pro');
const dataParts = (data) => ({ parts: [{ kind: 'data', data }] });

test("a tool that requires MCP's tasks is left out, and check says so of one written by hand", async () => {
  expect(synced.stdout.match(/simulate-research-query.*requires MCP's tasks/g)).toHaveLength(2);
  const alone = await Gateway.create({ plans: { pro: config.plans.pro }, skills: config.skills });
  const { code, stdout } = await alone.cli(['check', '--skills']).finally(() => alone.destroy());
  expect([code, stdout]).toEqual([1, expect.stringMatching(/FAILED +by_hand.*requires MCP's t/)]);
});

describe.each(Object.entries(MCP_CLIENTS))('the official MCP client %s', (name, connect) => {
  let client, listed;
  beforeAll(async () => {
    client = await connect(gateway, withToken(await usual));
    listed = await client.listTools();
  });
  afterAll(() => client.close());

  describe.each(['http', 'stdio'])('with server-everything over %s', (service) => {
    test('sees its tools as it describes them, on one page', async () => {
      const own = (await direct.listTools()).tools
        .filter((tool) => !/^(gzip|simulate-research)/.test(tool.name))
        .map(({ execution: _, ...tool }) => ({ ...tool, name: `${service}_${tool.name}` }));
      const passedOn = listed.tools.filter((tool) => tool.name.startsWith(`${service}_`));
      expect([passedOn.length, listed.nextCursor]).toEqual([13, undefined]);
      expect(passedOn).toEqual(expect.arrayContaining(own));
    });

    test.each([
      ['get-sum', { a: 1.5, b: 2 }],
      ['get-tiny-image', {}],
      ['get-structured-content', { location: 'Chicago' }],
      ['get-annotated-message', { messageType: 'error', includeImage: true }],
      ['get-resource-links', { count: 2 }],
    ])('gets the result of %s as the server wrote it', async (tool, input) => {
      const { content, structuredContent } = await client.callTool({
        name: `${service}_${tool}`,
        arguments: input,
      });
      const own = await direct.callTool({ name: tool, arguments: input });
      expect({ content, structuredContent }).toEqual(own);
    });
  });

  test('reads a file through server-filesystem, and is told why it cannot', async () => {
    const read = (path) => client.callTool({ name: 'files_read_text_file', arguments: { path } });
    expect(await read('psalm.txt')).toMatchObject({
      content: [{ type: 'text', text: 'Laudate' }],
      structuredContent: { content: 'Laudate' },
    });
    const failed = { isError: true, content: [{ text: expect.stringContaining('ENOENT') }] };
    expect(await read('missing.txt')).toMatchObject(failed);
  });

  test('lists and calls tools with odd schemas', async () => {
    for (const { name: tool, value } of ODD_TOOLS) {
      const { inputSchema } = listed.tools.find((each) => each.name === `odd_${tool}`);
      const input = { value: inputSchema.properties.value?.type === 'array' ? [] : value };
      const result = await client.callTool({ name: `odd_${tool}`, arguments: input });
      const isWrapped = tool === 't9' && !name.includes('2026');
      expect(result.structuredContent).toEqual(isWrapped ? { result: input } : input);
    }
    expect(
      listed.tools.filter((each) => /^odd_/.test(each.name) && each.outputSchema),
    ).toHaveLength(8);
  });

  test('may give an argument by its listed name or its own, and is answered in the same terms', async () => {
    const { inputSchema } = listed.tools.find((tool) => tool.name === 'named_filter');
    expect(Object.keys(inputSchema.properties)).toEqual(['ids', 'top']);
    const call = (input) => client.callTool({ name: 'named_filter', arguments: input });
    const refusal = async (input) => (await call(input)).content[0].text;
    expect((await call({ ids: [1], $top: 2 })).structuredContent).toEqual({
      'ids[]': [1],
      $top: 2,
    });
    expect(await refusal({ top: 'x' })).toContain('data.top: must be integer');
    expect(await refusal({ $top: 'x' })).toContain('data.$top: must be integer');
    expect(await refusal({ top: 1, $top: 2 })).toContain('give only one');
  });

  test('gets 1,200 tools on one page', async () => {
    const wide = await connect(gateway, withToken(await newCaller('wide')));
    const { tools, nextCursor } = await wide.listTools();
    expect([tools.length, nextCursor]).toEqual([MANY_TOOLS.length, undefined]);
    await expect(wide.listTools({ cursor: 'stale' })).rejects.toMatchObject({ code: -32602 });
    await wide.close();
  });
});

test("the service's schema is read leniently, and the operator's override strictly", async () => {
  const send = async (tool) => gateway.send(await usual, tool, dataParts({ value: 'abc' }));
  expect((await send('named_open')).result.status.state).toBe('completed');
  expect((await send('named_guarded')).error.message).toContain('must match format "uuid"');
});

test('a list of over 8 MiB has a second page', async () => {
  const caller = await newCaller('huge');
  const page = async (cursor?) =>
    (await gateway.rpc(caller, 'tools/list', { cursor }, { path: '/mcp' })).result;
  const first = await page();
  const second = await page(first.nextCursor);
  const names = [first, second].map(({ tools }) => tools.map(({ name }) => name));
  expect(names).toEqual([['huge_filter', 'huge_guarded'], ['huge_open']]);
  expect(second.nextCursor).toBeUndefined();
});

test('sync says how large the list of tools is', () => {
  expect(synced.stdout).toMatch(/MCP's list has 1,2\d\d tools, about [\d,]+ tokens\.\nWarning: /);
});

describe('the official A2A client', () => {
  async function partsFrom(skillId, input) {
    const client = await a2a03Client(gateway, await usual);
    const task = await client.sendMessage(messageTo(skillId, dataParts(input)));
    return task.artifacts[0].parts;
  }

  test.each(['http', 'stdio'])('calls server-everything over %s', async (service) => {
    expect(await partsFrom(`${service}_echo`, { message: 'pax' })).toEqual([
      { kind: 'text', text: 'Echo: pax' },
    ]);
    const weather = await partsFrom(`${service}_get-structured-content`, { location: 'Chicago' });
    expect(weather[1]).toEqual({ kind: 'data', data: JSON.parse(weather[0].text) });
  });

  test('calls server-filesystem', async () => {
    expect(await partsFrom('files_read_text_file', { path: 'psalm.txt' })).toEqual([
      { kind: 'text', text: 'Laudate' },
      { kind: 'data', data: { content: 'Laudate' } },
    ]);
  });

  test("finds none of the gateway's variables in a command", async () => {
    const [{ text }] = await partsFrom('stdio_get-env', {});
    expect(JSON.parse(text)).toEqual({ PATH: process.env.PATH, GREETING: 'pax' });
  });
});

test('the public card has only the skills that are written by hand or marked public', async () => {
  const { skills } = (await gateway.get('/.well-known/agent-card.json')).body;
  const listed = ['by_hand', 'own_list_allowed_directories', 'own_read_text_file'];
  expect(skills.map(({ id }) => id).sort()).toEqual(listed);
  const { result } = await gateway.rpc(await usual, 'agent/getAuthenticatedExtendedCard');
  expect(result.skills.map(({ id }) => id)).toContain('own_write_file');
});

test('a public card with no skill tells nothing of them, and the official clients take it', async () => {
  config.skills.by_hand.public = config.services.own.public = false;
  gateway.configure(config);
  expect((await gateway.admin(await newOperator('admin'), 'POST', '/reload')).status).toBe(200);
  const { body, raw } = await gateway.get('/.well-known/agent-card.json');
  expect(body).toMatchObject({ skills: [], defaultInputModes: ['text/plain', 'application/json'] });
  expect(raw).not.toMatch(/by_hand|own_|echo/);
  for (const connect of [a2a03Client, a2a1Client]) {
    const { skills } = await (await connect(gateway, await usual)).getAgentCard();
    expect(skills.map(({ id }) => id)).toContain('stdio_echo');
  }
});

test('sync says which commands share their files among accounts', () => {
  const reports = synced.stdout
    .split('\n\n')
    .filter((report) => report.includes('share its files'));
  expect(reports.map((report) => report.split(':')[0])).toEqual(['stdio', 'files', 'unruly']);
});

test("server-filesystem on {caller.folder} has one account's files, until that is erased", async () => {
  const [owner, other] = [await newCaller('pro'), await newCaller('pro')];
  const use = async (caller, tool, input) =>
    (await gateway.send(caller, `own_${tool}`, dataParts(input))).result;
  const read = async (caller, path) => (await use(caller, 'read_text_file', { path })).status;
  const operator = await newOperator('admin');
  const erase = (query = '') =>
    gateway.admin(operator, 'DELETE', `/accounts/${owner.account}/tasks${query}`);

  await use(owner, 'write_file', { path: 'diary.txt', content: 'private' });
  const { artifacts } = await use(owner, 'list_allowed_directories', {});
  const diary = join(artifacts[0].parts[0].text.split('\n').at(-1), 'diary.txt');
  expect((await read(owner, diary)).state).toBe('completed');
  for (const path of [diary, '../../secret']) {
    expect((await read(other, path)).message.parts[0].text).toContain('Access denied');
  }

  expect((await erase(`?subject=${owner.subject}`)).status).toBe(200);
  expect((await read(owner, diary)).state).toBe('completed');
  expect((await erase()).status).toBe(200);
  expect((await read(owner, diary)).message.parts[0].text).toContain('ENOENT');
});

describe('the processes of a command', () => {
  const act = async (action) =>
    (await gateway.send(await usual, 'unruly_act', dataParts({ do: action }))).result;
  const entrenched = async () => (await act('entrench')).artifacts[0].parts[0].data.pids;

  test('put nothing from stderr in the log', async () => {
    expect((await act('crash')).status.state).toBe('failed');
    await eventually(() => gateway.log.includes('the server exited with 3'));
    expect(gateway.log).not.toContain('out of ink');
  });

  test('end when a reload changes their service', async () => {
    const pids = await entrenched();
    config.services.unruly.env = { CHANGED: 'yes' };
    gateway.configure(config);
    gateway.process.kill('SIGHUP');
    await eventually(() => !pids.some(isRunning));
    expect((await act('tell')).artifacts[0].parts[0].data.env.CHANGED).toBe('yes');
  });

  test('end when the gateway is killed', async () => {
    const pids = await entrenched();
    expect(pids.map(isRunning)).toEqual([true, true]);
    await gateway.stop('SIGKILL');
    await eventually(() => !pids.some(isRunning));
  });
});
