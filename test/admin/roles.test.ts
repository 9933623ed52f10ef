import { ROUTES } from '../../src/contract/schemas/index.js';
import { roleOf } from '../../src/identity/operators/person.js';
import { Gateway, newCaller, textParts } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { adminClient } from './support/admin-client.js';

// A route that is not listed here must refuse the role.
const OPEN_TO_BILLING = [
  ...['getMe', 'getGateway', 'listPlans', 'getPlan', 'replay'],
  ...['listAccounts', 'getAccount', 'updateAccount', 'setAccountOverride', 'deleteAccountOverride'],
  ...['listCalls', 'getUsage', 'feedCalls'],
  ...['listCredits', 'addCredits', 'voidCredits', 'getCall', 'refundCall'],
];

let gateway, skill, billing, admin;

beforeAll(async () => {
  skill = await startSkill({
    leaky: ({ body }, response) => response.writeHead(500).end(body.message.parts[0].text),
  });
  gateway = await Gateway.start({
    plans: { basic: { default: '100/hour' }, pro: { default: '1000/hour' } },
    skills: { echo: { url: `${skill.url}/echo` }, leaky: { url: `${skill.url}/leaky` } },
  });
  const made = await gateway.cli(['keys', 'create', '--account', 'shop', '--role', 'billing']);
  const key = { token: made.stdout.trim() };
  billing = (method, path, body?) => gateway.admin(key, method, path, body);
  admin = await adminClient(gateway, 'admin');
});

afterAll(() => Promise.all([gateway?.destroy(), skill.close()]));

test('of all the routes, billing may use only its own, as the OpenAPI document says', async () => {
  const { paths } = (await gateway.admin(null, 'GET', '/openapi.json')).body;
  const [open, documented] = [[], []];
  for (const [name, { method, path }] of Object.entries(ROUTES)) {
    const { status } = await billing(method, path.replace(/\{\w+\}/g, 'x'));
    if (status !== 403) open.push(name);
    if (/\bbilling\b/.test(paths[path][method.toLowerCase()].description)) documented.push(name);
  }
  expect(open.toSorted()).toEqual(OPEN_TO_BILLING.toSorted());
  expect(documented).toEqual(open);
});

test('nothing that billing can read or export holds what a caller wrote', async () => {
  const words = 'a-private-matter';
  const caller = await newCaller('basic', { account: 'patient' });
  for (const id of ['echo', 'leaky']) await gateway.send(caller, id, { parts: textParts(words) });
  expect(await admin.all('/tasks', { q: words })).toHaveLength(2);
  const calls = await admin.all('/calls');

  const reads = OPEN_TO_BILLING.map((name) => ROUTES[name]).filter(
    ({ method }) => method === 'GET',
  );
  for (const { path, query } of reads) {
    const ids = path.startsWith('/calls') ? calls.map(({ id }) => id) : ['patient'];
    const formats = 'format' in query.shape ? ['', '?format=csv', '?format=ndjson'] : [''];
    for (const id of ids) {
      for (const format of formats) {
        const filled = path.replace('{plan}', 'basic').replace('{id}', id) + format;
        const { status, raw } = await billing('GET', filled);
        expect([filled, status]).toEqual([filled, 200]);
        expect(raw).not.toContain(words);
      }
    }
  }
});

test("billing sets an account's plan and overrides, on the record, and nothing else of it", async () => {
  const patch = (body) => billing('PATCH', '/accounts/buyer', body);
  expect((await patch({ plan: 'pro', renewsOn: 9, reason: 'paid' })).body.plan).toBe('pro');
  const raised = await billing('PUT', '/accounts/buyer/pools/default', { limits: ['5/hour'] });
  expect(raised.status).toBe(200);
  const record = { operator: 'shop', role: 'billing' };
  expect(await admin.all('/changes', { account: 'buyer' })).toMatchObject([record, record]);

  await admin.patch('/accounts/buyer', { suspended: true });
  const { status, body } = await patch({ plan: 'basic', suspended: false });
  expect([status, body.detail]).toEqual([403, expect.stringContaining('may set suspended')]);
  expect(await admin.get('/accounts/buyer')).toMatchObject({ plan: 'pro', suspended: true });
});

test('a token can have the role too', async () => {
  const { stdout } = await gateway.cli(['token', '--account', 'clerk', '--role', 'billing']);
  const { body } = await gateway.admin({ token: stdout.trim() }, 'GET', '/me');
  expect(body).toMatchObject({ name: 'clerk', role: 'billing' });
});

test('single sign-on gives the role, unless it also gives an earlier one', () => {
  const roles = { admin: [], auditor: ['compliance'], billing: ['finance'] };
  expect(roleOf(['finance'], { roles })).toBe('billing');
  expect(roleOf(['finance', 'compliance'], { roles })).toBe('auditor');
});
