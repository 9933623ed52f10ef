import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { a2a03Client, MCP_CLIENTS, withToken } from '../../support/clients.js';
import { Gateway, messageTo, newCaller } from '../../support/gateway.js';
import { startFastifyService } from '../../support/upstreams/fastify-service.js';
import { data, forThisTest } from '../harness.js';

const LARGE_ID = '9007199254740993';
const BY_LARGE_ID = `
openapi: 3.0.3
paths:
  /invoices/{id}:
    get:
      operationId: get
      parameters: [{ name: id, in: path, schema: { enum: [${LARGE_ID}], maximum: ${LARGE_ID} } }]
`;

let gateway, service, caller;

beforeAll(async () => {
  service = await startFastifyService();
  gateway = await Gateway.create({
    plans: { pro: { default: 'unlimited' } },
    services: {
      shop: {
        openapi: `${service.url}/openapi.json`,
        include: ['*'],
        headers: { 'X-Tenant': '{caller.account}' },
        maxInFlight: 10,
        skills: { pay: { url: `${service.url}?own=url` } },
      },
      exact: { openapi: 'exact.yaml', url: service.url, include: ['*'] },
    },
    skills: { plain: { protocol: 'rest', method: 'DELETE', url: `${service.url}/invoices/{id}` } },
  });
  writeFileSync(join(gateway.folder, 'exact.yaml'), BY_LARGE_ID);
  expect(await gateway.cli(['sync'])).toMatchObject({ code: 0, stderr: '' });
  await gateway.serve();
  caller = await newCaller('pro', { account: 'acme' });
});

afterAll(async () => {
  await gateway?.destroy();
  await service.close();
});

const mcpClient = async (name = '2.x on 2026-07-28') =>
  forThisTest(await MCP_CLIENTS[name](gateway, withToken(caller)));

const lines = [{ item: 'Psalter', parts: [{ item: 'Ribbon' }] }];
const query = { q: 'a&b é', limit: 5, tags: ['x,y', 'z'] };
const payment = { payer: 'Zoë & co', cents: 1999 };
const scan = { bytes: 'AP8NCg==', name: 'scan.png', mimeType: 'image/png' };

describe.each([
  ['shop_listInvoices', { ...query, 'x-locale': 'la' }, { query, tenant: 'acme', locale: 'la' }],
  ['shop_putInvoice', { id: 7, body: { lines } }, { params: { id: 7 }, body: { lines } }],
  [
    'shop_delete_invoices_by_id',
    { id: 2, soft: true },
    { params: { id: 2 }, query: { soft: true } },
  ],
  ['plain', { id: 2, soft: true }, { params: { id: 2 }, query: { soft: true } }],
  ['shop_pay', { body: payment }, { body: payment, type: 'application/x-www-form-urlencoded' }],
  [
    'shop_upload',
    { body: { scan, note: 'Page é' } },
    { name: 'scan.png', type: 'image/png', hex: '00ff0d0a', note: 'Page é' },
  ],
])('%s reaches Fastify as it expects', (name, input, answer) => {
  test.each(Object.keys(MCP_CLIENTS))('from the MCP client %s', async (version) => {
    const client = await mcpClient(version);
    await client.listTools();
    const result = await client.callTool({ name, arguments: input });
    expect(result.structuredContent).toEqual(answer);
  });

  test('from the A2A client', async () => {
    const client = await a2a03Client(gateway, caller);
    const task = await client.sendMessage(messageTo(name, { parts: data(input) }));
    expect(task.artifacts[0].parts).toEqual(data(answer));
  });
});

test('tools are listed with their annotations, and without what headers sets', async () => {
  const { tools } = await (await mcpClient()).listTools();
  const byName = Object.fromEntries(tools.map((tool) => [tool.name, tool]));
  expect(byName.shop_listInvoices).toMatchObject({
    title: 'List invoices',
    annotations: { readOnlyHint: true },
  });
  expect(Object.keys(byName.shop_listInvoices.inputSchema.properties)).toEqual([
    'q',
    'limit',
    'tags',
    'x-locale',
  ]);
  expect(byName.shop_delete_invoices_by_id.annotations.destructiveHint).toBe(true);
  expect(byName.plain.inputSchema.required).toEqual(['id']);
  expect(tools.filter(({ outputSchema }) => outputSchema)).toEqual([]);
});

test("a service's gauge counts the slots of an operation with a url of its own", async () => {
  const metrics = await (await fetch(`${gateway.adminUrl}/metrics`)).text();
  expect(metrics).toContain('ostiary_skill_max_in_flight{skill="shop"} 20\n');
});

test('a 64-bit number in a description is listed exactly', async () => {
  const headers = { accept: 'application/json, text/event-stream' };
  const { raw } = await gateway.rpc(caller, 'tools/list', {}, { path: '/mcp', headers });
  expect(raw).toContain(`"enum":[${LARGE_ID}],"maximum":${LARGE_ID}`);
  const card = await gateway.rpc(caller, 'agent/getAuthenticatedExtendedCard');
  expect(card.raw).toContain(`"enum":[${LARGE_ID}]`);
  expect((await gateway.cli(['sync', '--check'])).code).toBe(0);
});

test.each([
  ['shop_listInvoices', { 'x-tenant': 'other' }, 'x-tenant: unknown field'],
  ['shop_listInvoices', { limit: 101 }, 'limit: must be <= 100'],
  [
    'shop_putInvoice',
    { id: 1, body: { lines: [{ item: 'a', parts: [{}] }] } },
    'parts.0.item: required',
  ],
  ['shop_putInvoice', { id: 0, body: { lines } }, 'Invoice 0 is closed'],
  ['shop_upload', { body: { scan: 'not base64' } }, 'scan: expected bytes in base64'],
  ['plain', {}, /id: required$/],
])('%s with %j tells an MCP caller why not', async (name, input, why) => {
  const { isError, content } = await (await mcpClient()).callTool({ name, arguments: input });
  expect(isError).toBe(true);
  expect(content[0].text).toMatch(why);
});
