import { Gateway, newCaller, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import { adminClient } from './support/admin-client.js';

let gateway, skill, admin, config;

beforeAll(async () => {
  skill = await startSkill({
    measured: ({ body: { message } }, response) =>
      answer(response, { parts: message.parts, usage: { tokens: Number(message.parts[0].text) } }),
  });
  config = {
    unit: 'USD',
    limits: { unmeteredPerSecond: 20 },
    plans: {
      team: {
        default: ['100/hour', '3/hour per member'],
        expensive: ['1 concurrent', '0.5 USD/day per member'],
        total: '1 USD/month',
      },
      plain: { default: '100/hour' },
      lapsed: { total: '1 USD/month' },
      previewed: { expensive: 'unlimited' },
      outgrown: { default: '2/hour' },
    },
    skills: {
      search: { url: `${skill.url}/echo`, cost: '0.002' },
      answer: {
        url: `${skill.url}/measured`,
        pool: 'expensive',
        cost: { max: '0.25', per: { 'usage.tokens': '1/1000' } },
      },
      slow: {
        url: `${skill.url}/hang`,
        pool: 'expensive',
        background: true,
        timeout: '10m',
        cost: '0.1',
      },
    },
  };
  gateway = await Gateway.start(config);
  admin = await adminClient(gateway, 'admin');
});

afterAll(() => Promise.all([gateway?.destroy(), skill.close()]));

const ask = (caller, tokens) => gateway.send(caller, 'answer', { parts: textParts(`${tokens}`) });
const statusOf = async (caller) => (await gateway.send(caller, 'search')).status;
const usageOf = ({ token }) =>
  gateway.get('/api/v1/usage', { headers: { authorization: `Bearer ${token}` } });

async function members(account, ...subjects) {
  return Promise.all(subjects.map((subject) => newCaller('team', { account, subject })));
}

async function run(...args) {
  const { code, stdout, stderr } = await gateway.cli(args);
  if (code !== 0) throw new Error(stderr);
  return stdout;
}

describe("a caller's usage", () => {
  test("has the account's limits and the member's own, and nothing of another member", async () => {
    const [first, second] = await members('shared', 'first-member', 'second-member');
    expect((await ask(first, 125)).result.metadata.cost).toBe('0.125');
    await ask(second, 30);
    await statusOf(second);

    const { body, raw, headers } = await usageOf(first);
    const now = new Date();
    const nextMonth = new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + 1)).toISOString();
    expect(body).toEqual({
      account: 'shared',
      plan: 'team',
      credits: '0',
      limits: [
        { pool: 'default', limit: '100/hour', used: '1', resetsAt: expect.any(String) },
        { pool: 'default', limit: '3/hour per member', used: '0', resetsAt: null },
        { pool: 'expensive', limit: '1 concurrent', used: '0', resetsAt: null },
        {
          pool: 'expensive',
          limit: '0.5 USD/day per member',
          used: '0.125',
          resetsAt: expect.stringMatching(/T00:00:00.000Z$/),
        },
        { pool: 'total', limit: '1 USD/month', used: '0.157', resetsAt: nextMonth },
      ],
    });
    expect(raw).not.toContain('second-member');
    expect(headers.get('cache-control')).toBe('no-store');
  });

  test('counts what a running call holds, and operators see it apart', async () => {
    const caller = await newCaller('team');
    const message = { role: 'user', kind: 'message', messageId: 'm', parts: textParts('x') };
    const { result } = await gateway.rpc(caller, 'message/send', {
      message: { ...message, metadata: { skillId: 'slow' } },
      configuration: { blocking: false },
    });
    const used = (await usageOf(caller)).body.limits.map(({ used }) => used);
    expect(used).toEqual(['0', '0', '1', '0.1', '0.1']);
    const { spend } = await admin.get(`/accounts/${caller.account}`);
    expect(spend).toMatchObject({ cost: '0', held: '0.1' });

    // Only the hold keeps out another `slow`, and `answer` could never fit.
    const budget = ['0.15 USD/month', '--pool', 'total'];
    const { stderr } = await gateway.cli(['accounts', 'set', caller.account, ...budget]);
    const told = stderr.replace(/\s+/g, ' ');
    expect(told).toContain('holds up to 0.1. The next such call passes when one ends.');
    expect(told).toContain('(403): 1 skill whose max is above the budget of 0.15 USD/month.');
    await gateway.rpc(caller, 'tasks/cancel', { id: result.id });
  });

  test('needs a token, is refused when suspended, and shares the ceiling', async () => {
    const anonymous = await gateway.get('/api/v1/usage');
    expect([anonymous.status, anonymous.headers.has('www-authenticate')]).toEqual([401, true]);

    const caller = await newCaller('plain');
    const refused = await eventually(async () => {
      const replies = await Promise.all(Array.from({ length: 40 }, () => usageOf(caller)));
      return replies.find(({ status }) => status === 429);
    });
    expect(refused.body.detail).toMatch(/limited to 20 per second/);
    expect(refused.headers.get('retry-after')).toBe('1');

    const suspended = await newCaller('plain');
    await admin.patch(`/accounts/${suspended.account}`, { suspended: true });
    expect((await usageOf(suspended)).status).toBe(403);
  });
});

describe('total', () => {
  test('gives access to nothing, even when it is granted', async () => {
    const caller = await newCaller('lapsed');
    const body = { limits: '9 USD/month', grant: true };
    await admin.put(`/accounts/${caller.account}/pools/total`, body);
    expect(await statusOf(caller)).toBe(403);
    expect((await gateway.rpc(caller, 'tasks/get', { id: 'any' })).status).toBe(403);
    expect((await admin.get('/gateway')).pools).toEqual(['default', 'expensive']);
  });

  test("takes an override where the plan has none, which a pool's unlimited leaves", async () => {
    const caller = await newCaller('plain');
    const path = `/accounts/${caller.account}/pools`;
    expect(await statusOf(caller)).toBe(200);
    await admin.put(`${path}/default`, { limits: 'unlimited' });
    const { pools } = await admin.put(`${path}/total`, { limits: '0.005 usd / month' });
    expect(pools.at(-1)).toMatchObject({
      pool: 'total',
      limits: [{ written: '0.005 USD/month', unit: 'cost', limit: '0.005', used: '0.002' }],
    });
    expect([await statusOf(caller), await statusOf(caller)]).toEqual([200, 429]);
    await admin.delete(`${path}/total`);
    expect(await statusOf(caller)).toBe(200);
  });
});

test.each([
  ['PUT', '/plans/team/pools/total', { limits: '5/minute' }, /day, month or concurrent/],
  ['PUT', '/accounts/a/pools/default', { limits: '5 EUR/day' }, /a budget in USD/],
  ['PUT', '/accounts/a/pools/default', { limits: '5 USD/hour' }, /not per hour/],
  ['PATCH', '/accounts/a', { renewsOn: 32 }, /from 1 to 31/],
  ['PATCH', '/accounts/a', { renewsOn: 1.5 }, /from 1 to 31/],
  ['POST', '/replay', { plan: 'team', pool: 'total', limits: '5 EUR/day' }, /a budget in USD/],
  ['POST', '/replay', { plan: 'team', costs: { answer: { per: { n: '1' } } } }, /max/],
  ['POST', '/replay', { plan: 'team', costs: { absent: '1' } }, /absent/],
  ['POST', '/replay', { plan: 'team' }, /limits, costs or both/],
])('%s %s %j names its fault', async (method, path, body, detail) => {
  const reply = await admin.request(method, path, body);
  expect([reply.status, reply.body.detail]).toEqual([400, expect.stringMatching(detail)]);
});

test("renew-on moves an account's month, and is recorded", async () => {
  const caller = await newCaller('team');
  await ask(caller, 100);
  expect(await run('accounts', 'renew-on', caller.account, '22')).toMatch(/starts on the 22nd/);
  expect((await usageOf(caller)).body.limits.at(-1)).toMatchObject({
    used: '0.1',
    resetsAt: expect.stringMatching(/-22T00:00:00.000Z$/),
  });
  expect((await admin.patch(`/accounts/${caller.account}`, { plan: 'team' })).renewsOn).toBe(22);
  const changes = await run('changes', '--account', caller.account);
  expect(changes).toMatch(/month from day 1 → month from day 22/);
});

test('operators are told which member is out of budget, and MCP callers what is left', async () => {
  const [big, small] = await members('spenders', 'big', 'small');
  for (const tokens of [200, 100]) await ask(big, tokens);
  await ask(small, 10);
  const { result } = await gateway.rpc(
    big,
    'tools/call',
    { name: 'answer', arguments: { text: '1' } },
    { path: '/mcp', headers: { accept: 'application/json, text/event-stream' } },
  );
  expect(result.isError).toBe(true);
  expect(result.content[0].text).toMatch(/0\.5 USD per day per member; 0\.2 is left/);
  expect(result._meta['ostiary/retryAfter']).toBeGreaterThan(0);

  const shown = await run('accounts', 'show', 'spenders');
  expect(shown.replaceAll('\n', ' ')).toMatch(
    /its member big has used 0\.3 of 0\.5 USD\/day per member .* holds up to 0\.25/,
  );
  expect(shown).toMatch(/^total +1 USD\/month +0\.31 /m);
  const { spend, pools } = await admin.get('/accounts/spenders');
  expect(spend.members).toEqual([
    { subject: 'big', calls: 2, cost: '0.3' },
    { subject: 'small', calls: 1, cost: '0.01' },
  ]);
  expect(pools[1].limits[1].members.map(({ used }) => used)).toEqual(['0.3', '0.01']);

  const raised = await run(
    'accounts',
    'set',
    'spenders',
    '2 USD/day per member',
    '--pool',
    'expensive',
  );
  expect(raised).toMatch(/^expensive +day, per member +0\.5 USD +2 USD +account override$/m);
  expect(raised).toMatch(/^expensive +concurrent +1 +1 +file$/m);
  expect((await ask(big, 1)).status).toBe(200);
});

test('a price is previewed, and a month is billed, by one command each', async () => {
  for (const [account, tokens] of [
    ['heavy', 200],
    ['heavy', 100],
    ['light', 1],
  ]) {
    await ask(await newCaller('previewed', { account }), tokens);
  }
  const price = 'answer={max: 1, base: 0.01, per: {usage.tokens: 2/1000}}';
  const preview = await run('replay', '--plan', 'previewed', '--cost', price);
  expect(preview).toMatch(/^All accounts +0\.301 +0\.632 +\+0\.331$/m);
  expect(preview).toMatch(/^heavy +0\.3 +0\.62 +\+0\.32$/m);

  const mistyped = 'answer={max: 1, per: {usage.tokens: 1/1000, usage.tokns: 1}}';
  const { stderr } = await gateway.cli(['replay', '--plan', 'previewed', '--cost', mistyped]);
  expect(stderr.match(/No call of answer has [\w.]+/g)).toEqual([
    'No call of answer has usage.tokns',
  ]);

  const month = ['--during', 'this-month', '--format', 'csv'];
  const bill = await run('usage', '--plan', 'previewed', '--by', 'account,skill', ...month);
  const [header, ...rows] = bill
    .trim()
    .split('\r\n')
    .map((line) => line.split(','));
  const named = (cells) => Object.fromEntries(header.map((name, index) => [name, cells[index]]));
  expect(rows.map(named)).toMatchObject([
    { account: 'heavy', skill: 'answer', billable: '2', cost: '0.3' },
    { account: 'light', skill: 'answer', billable: '1', cost: '0.001' },
  ]);
  expect(await run('calls', '--account', 'light')).toMatch(/completed +[\d,]+ +0\.001 /);
});

test('a price is compared on the calls that were billed, whatever limits apply today', async () => {
  for (const [account, calls] of [
    ['grown', 6],
    ['small', 1],
  ]) {
    const caller = await newCaller('outgrown', { account });
    for (let call = 0; call < calls; call++) await statusOf(caller);
  }
  await admin.patch('/accounts/grown', { plan: 'plain' });
  const tryPrice = (search) => admin.post('/replay', { plan: 'outgrown', costs: { search } });
  expect(await tryPrice('0.002')).toMatchObject({
    costThen: '0.006',
    costRepriced: '0.006',
    costToday: '0.014',
    costNow: '0.014',
    accountsRepriced: 0,
  });
  expect(await tryPrice('0.001')).toMatchObject({
    costRepriced: '0.003',
    costNow: '0.007',
    accountsRepriced: 2,
    accounts: [
      { account: 'grown', costThen: '0.004', costRepriced: '0.002', costNow: '0.006' },
      { account: 'small', costThen: '0.002', costRepriced: '0.001', costNow: '0.001' },
    ],
  });

  const cut = await run('replay', '--plan', 'outgrown', '--cost', 'search=0.001', '--top', '1');
  expect(cut).toMatch(
    /^All accounts +0\.006 +0\.003 +-0\.003\ngrown .*\n… and 1 more; raise --top/m,
  );
  expect(cut.replaceAll('\n', ' ')).toMatch(/0 attempts would be refused, against 4 .* 0\.007 USD/);
  const twice = 'answer={max: 1, per: {usage.tokens: 1, usage.tokens: 2}}';
  await expect(run('replay', '--plan', 'plain', '--cost', twice)).rejects.toThrow('given twice');
});

test('a skill shows the price that is in force', async () => {
  expect(await run('skills', 'show', 'search')).toMatch(/^Cost +0\.002 USD a call$/m);
  expect(await run('skills', 'show', 'answer')).toContain(
    'usage.tokens × 1/1000; at most 0.25 USD a call',
  );
});

test('a bill older than the ledger is not said to be gone', async () => {
  const { stderr } = await gateway.cli(['usage', '--by', 'account', '--during', '2020-01']);
  expect(stderr.replaceAll('\n', ' ')).toContain('older ones count only in whole days of UTC');
});

test('the unit cannot change under stored costs, unless it is declared a renaming', async () => {
  const caller = await newCaller('plain');
  await admin.put(`/accounts/${caller.account}/pools/total`, { limits: '7 USD/day' });
  await statusOf(caller);
  const renamed = JSON.parse(JSON.stringify(config).replaceAll('USD', 'dollars'));
  gateway.configure(renamed);
  expect((await admin.request('POST', '/reload')).raw).toMatch(/holds amounts in USD/);

  await gateway.stop();
  const { code, stdout, stderr } = await gateway.cli(['serve']);
  expect([code, stdout + stderr]).toEqual([1, expect.stringMatching(/add `formerUnit: USD`/)]);

  gateway.configure({ ...renamed, formerUnit: 'USD' });
  await gateway.serve();
  const { limits } = (await usageOf(caller)).body;
  expect(limits.at(-1)).toMatchObject({ limit: '7 dollars/day', used: '0.002' });
});

test('a file that says nothing of costs keeps the stored unit, at a reload and a start', async () => {
  const { unit } = await admin.get('/gateway');
  gateway.configure({
    plans: { plain: { default: '9/day' } },
    skills: { free: { url: skill.url } },
  });
  expect((await admin.request('POST', '/reload')).status).toBe(200);
  expect(await admin.get('/gateway')).toMatchObject({ unit });
  await gateway.stop();
  await gateway.serve();
  expect(await admin.get('/gateway')).toMatchObject({ unit });
});
