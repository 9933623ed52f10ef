import { randomUUID } from 'node:crypto';
import { adminClient } from '../admin/support/admin-client.js';
import { startReceiver } from '../events/receiver.js';
import { Gateway, newCaller } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';

let gateway, skill, receiver, admin;
const waiting = [];

beforeAll(async () => {
  skill = await startSkill({ gate: (_call, response) => void waiting.push(response) });
  receiver = await startReceiver();
  const url = `${skill.url}/echo`;
  gateway = await Gateway.start({
    unit: 'USD',
    plans: {
      prepaid: { default: 'unlimited', total: '0 USD/month' },
      pro: { default: 'unlimited', total: '3 USD/month' },
      capped: { default: 'unlimited', total: ['0 USD/month', '4 USD/month per member'] },
      open: { default: 'unlimited' },
    },
    skills: {
      two: { url, cost: 2 },
      five: { url, cost: 5 },
      free: { url },
      gate: { url: `${skill.url}/gate`, cost: 2, timeout: '5m' },
    },
    webhooks: [receiver.hook('main', ['quota.threshold', 'change', 'calls'])],
  });
  admin = await adminClient(gateway, 'admin');
});

afterAll(() => Promise.all([gateway?.destroy(), skill.close(), receiver.close()]));

const pathOf = ({ account }) => `/accounts/${account}/credits`;
const add = (caller, amount, terms?) => admin.post(pathOf(caller), { amount, ...terms });
const balanceOf = async (caller) => (await admin.get(pathOf(caller))).balance;
const usageOf = async ({ account }, more = '') =>
  (await admin.get(`/usage?account=${account}${more}`)).items;

/** Resolves to the call's row in the ledger. */
async function call(caller, skillId) {
  const { result } = await gateway.send(caller, skillId);
  return admin.get(`/calls/${result.id}`);
}

/** Starts a call, and resolves to a function that lets it end. */
async function startGated(caller) {
  const reply = gateway.send(caller, 'gate');
  const response = await eventually(() => waiting.pop());
  return async () => {
    answer(response, { text: 'done' });
    return admin.get(`/calls/${(await reply).result.id}`);
  };
}

test('the budget pays first, then the credits that end soonest, and then calls get 429', async () => {
  const caller = await newCaller('pro');
  await add(caller, '2.5', { id: 'lasting' });
  await add(caller, 2, { id: 'brief', until: '30d' });
  expect(await call(caller, 'two')).toMatchObject({ cost: '2', credited: '0', due: '2' });
  expect(await call(caller, 'two')).toMatchObject({ cost: '2', credited: '1', due: '1' });
  expect(await call(caller, 'two')).toMatchObject({ cost: '2', credited: '2', due: '0' });
  expect((await admin.get(pathOf(caller))).items).toMatchObject([
    { id: 'brief', left: '0', spent: '2', status: 'spent' },
    { id: 'lasting', left: '1.5', spent: '1', status: 'active', until: null },
  ]);

  const { status, error } = await gateway.send(caller, 'two');
  expect([status, error.message]).toEqual([
    429,
    expect.stringContaining('1.5 USD is left, and this call may cost 2; add credits, or wait for'),
  ]);
  const headers = { authorization: `Bearer ${caller.token}` };
  expect((await gateway.get('/api/v1/usage', { headers })).body).toMatchObject({
    credits: '1.5',
    limits: [{ limit: '3 USD/month', used: '3' }],
  });
  const { pools } = await admin.get(`/accounts/${caller.account}`);
  expect(pools.at(-1).limits).toMatchObject([{ used: '3', credits: '1.5' }]);
  expect(await usageOf(caller)).toMatchObject([{ cost: '6', credited: '3', due: '3' }]);
});

test('a prepaid plan runs free skills, and says to add credits for the others', async () => {
  const caller = await newCaller('prepaid');
  expect((await gateway.send(caller, 'free')).status).toBe(200);
  const { status, error } = await gateway.send(caller, 'two');
  expect([status, error.data.retryAfter]).toEqual([429, 60]);
  expect(error.message).toMatch(
    /prepaid; 0 USD is left, and this call may cost 2; add credits(?!,)/,
  );
  await add(caller, 2);
  expect(await call(caller, 'two')).toMatchObject({ credited: '2', due: '0' });
});

test('a skill above the whole budget is 403 without credits, and 429 with too few', async () => {
  const caller = await newCaller('pro');
  expect((await gateway.send(caller, 'five')).status).toBe(403);
  await add(caller, 1);
  expect((await gateway.send(caller, 'five')).status).toBe(429);
  await add(caller, 1);
  expect(await call(caller, 'five')).toMatchObject({ credited: '2', due: '3' });
});

test('every other limit still counts what credits pay', async () => {
  const caller = await newCaller('capped');
  await add(caller, 100);
  for (let n = 0; n < 2; n++) await call(caller, 'two');
  expect((await gateway.send(caller, 'two')).error.message).toContain('4 USD per month per member');
});

test('a running call holds credits, and is paid from them even once they are voided', async () => {
  const caller = await newCaller('prepaid');
  await add(caller, 3, { id: 'order' });
  const end = await startGated(caller);
  expect(await admin.get(pathOf(caller))).toMatchObject({ balance: '3', held: '2' });
  const { error } = await gateway.send(caller, 'two');
  expect([error.data.retryAfter, error.message]).toEqual([1, expect.stringContaining('hold 2')]);
  const [running] = await admin.all('/calls', { account: caller.account, outcome: 'running' });
  expect((await admin.request('POST', `/calls/${running.id}/refund`)).status).toBe(409);

  const path = `${pathOf(caller)}/order`;
  expect(await admin.delete(path)).toMatchObject({ changed: true, left: '0', balance: '0' });
  expect(await end()).toMatchObject({ credited: '2', due: '0' });
  expect(await admin.delete(path)).toMatchObject({ changed: false, spent: '2', voided: '1' });
  expect((await admin.request('DELETE', `${path}s`)).status).toBe(404);

  await admin.post(`/calls/${running.id}/refund`);
  const [returned] = (await admin.get(pathOf(caller))).items;
  expect(returned).toMatchObject({ left: '2', refundOf: running.id });
  expect(Date.parse(returned.until) - Date.parse(returned.addedAt)).toBe(30 * 86_400_000);
});

test('an id adds once, however many race, and is 409 on other terms', async () => {
  const caller = await newCaller('prepaid');
  const terms = { id: 'cs_1/é', until: '90d' };
  const replies = await Promise.all(
    [20, '20', '20.0', 20].map((amount) => add(caller, amount, terms)),
  );
  expect(replies.filter(({ changed }) => changed)).toHaveLength(1);
  for (const other of [{ amount: 21 }, { until: '91d' }, { until: null }]) {
    const body = { amount: 20, ...terms, ...other };
    expect((await admin.request('POST', pathOf(caller), body)).status).toBe(409);
  }
  expect(await balanceOf(caller)).toBe('20');
  expect(await admin.all('/changes', { account: caller.account })).toMatchObject([
    { action: 'credits.add', target: terms.id, after: { amount: '20' } },
  ]);
  expect((await add(await newCaller('prepaid'), 1, terms)).changed).toBe(true);
  await admin.delete(`${pathOf(caller)}/${encodeURIComponent(terms.id)}`);
  expect(await add(caller, 20, terms)).toMatchObject({ changed: false, balance: '0' });
});

test.each([
  [{ amount: 0 }, 'above 0'],
  [{ amount: '-5' }, '0 or more'],
  [{ amount: '0.0000001' }, 'six decimals'],
  [{ amount: '9007199255' }, 'at most'],
  [{ amount: 1, until: '2020-01-01' }, 'until: expected a time in the future'],
  [{ amount: 1, until: 'so\0on' }, 'until: expected a date'],
])('%j is refused', async (body, words) => {
  const { status, raw } = await admin.request('POST', pathOf({ account: 'careless' }), body);
  expect([status, raw]).toEqual([400, expect.stringContaining(words)]);
});

test('credits for an account with no monthly total are kept, with a warning', async () => {
  const caller = await newCaller('open');
  await call(caller, 'free');
  expect((await add(caller, 5)).warnings).toEqual([expect.stringContaining('no monthly')]);
  expect(await call(caller, 'two')).toMatchObject({ credited: '0', due: '2' });
  await admin.patch(`/accounts/${caller.account}`, { plan: 'prepaid' });
  expect(await add(caller, 1)).toMatchObject({ warnings: [], balance: '6' });
  expect(await call(caller, 'five')).toMatchObject({ credited: '5' });
  expect(await admin.all(pathOf(caller), { limit: 1 })).toHaveLength(2);
});

test('a refund goes back once, to the budget and the credits that paid', async () => {
  const caller = await newCaller('pro');
  await add(caller, 2);
  const { id } = await call(caller, 'five');
  const refund = () => admin.post(`/calls/${id}/refund`, { reason: 'wrong answer' });
  const replies = await Promise.all([refund(), refund(), refund()]);
  expect(replies.filter(({ changed }) => changed)).toHaveLength(1);
  const charge = { cost: '5', credited: '2', refunded: '5' };
  expect(await admin.get(`/calls/${id}`)).toMatchObject({ ...charge, due: '3' });
  for (const query of ['', '&groupBy=subject,outcome', '&from=2020-01-01&groupBy=skill']) {
    expect(await usageOf(caller, query)).toMatchObject([{ ...charge, calls: 1, due: '0' }]);
  }
  expect(await usageOf(caller, '&skill=two')).toMatchObject([{ refunded: '0' }]);
  expect(await balanceOf(caller)).toBe('2');
  expect(await call(caller, 'five')).toMatchObject({ credited: '2', due: '3' });

  const isRefund = ({ action, target }) => action === 'call.refund' && target === id;
  expect(await eventually(() => receiver.accepted('change').find(isRefund))).toMatchObject({
    after: { refunded: '5', credited: '2', due: '3' },
    reason: 'wrong answer',
  });
  expect((await receiver.received('calls', caller, 1))[0]).toMatchObject({
    credited: '2',
    due: '3',
  });
});

test("a refund makes room in a member's budget too, but only for what it gave back", async () => {
  const caller = await newCaller('capped');
  await add(caller, 10);
  const { id } = await call(caller, 'two');
  await call(caller, 'two');
  for (let again = 0; again < 2; again++) await admin.post(`/calls/${id}/refund`);
  expect((await gateway.send(caller, 'two')).status).toBe(200);
  expect((await gateway.send(caller, 'two')).status).toBe(429);
});

test("spend is before refunds, for members too, and a month's fullness leaves out credits", async () => {
  const caller = await newCaller('pro');
  await add(caller, 10);
  const { id } = await call(caller, 'two');
  await call(caller, 'five');
  await admin.post(`/calls/${id}/refund`);
  const { spend } = await admin.get(`/accounts/${caller.account}`);
  expect(spend).toMatchObject({ cost: '7', members: [{ cost: '7' }] });
  const month = spend.from.slice(0, 7);
  const [listed] = await admin.all('/accounts', { q: caller.account, month });
  expect(listed).toMatchObject({ fullness: 1, fullest: { used: '3' } });
});

test('a refusal is found by its id too, and has nothing to refund', async () => {
  const caller = await newCaller('prepaid');
  await gateway.send(caller, 'two');
  const [refusal] = await admin.all('/calls', { account: caller.account });
  expect(await admin.get(`/calls/${refusal.id.toUpperCase()}`)).toEqual(refusal);
  expect(await admin.post(`/calls/${refusal.id}/refund`)).toEqual({ ...refusal, changed: false });
  for (const id of [randomUUID(), 'f'.repeat(8) + '-ffff-7fff-8fff-' + 'f'.repeat(12)]) {
    expect((await admin.request('GET', `/calls/${id}`)).status).toBe(404);
  }
  expect((await admin.request('GET', '/calls/nonsense')).status).toBe(400);
});

test('each addition starts the thresholds again, and a refusal for too few is 100%', async () => {
  const caller = await newCaller('prepaid');
  for (let round = 0; round < 2; round++) {
    await add(caller, 10);
    for (let n = 0; n < 5; n++) await call(caller, 'two');
    await gateway.send(caller, 'two');
  }
  await add(caller, 3);
  await call(caller, 'two');
  await gateway.send(caller, 'two');
  const events = await receiver.received('quota.threshold', caller, 6);
  expect(events.map(({ percent, used }) => `${percent}@${used}`).join(' ')).toBe(
    '80@8 100@10 80@8 100@10 80@2 100@2',
  );
  expect(events[0]).toMatchObject({
    limit: 'credits',
    pool: 'total',
    subject: null,
    resetsAt: null,
  });
});

test('a replay spends the credits that the account had at the time', async () => {
  const caller = await newCaller('prepaid');
  await gateway.send(caller, 'two');
  await add(caller, 6);
  for (let n = 0; n < 4; n++) await gateway.send(caller, 'two');
  await admin.delete(`${pathOf(caller)}/${(await add(caller, 50)).id}`);
  await gateway.send(caller, 'two');
  const replay = (cost) => admin.post('/replay', { account: caller.account, costs: { two: cost } });
  expect(await replay(2)).toMatchObject({ refusedThen: 3, refusedToday: 3, refusedNow: 3 });
  expect(await replay(3)).toMatchObject({ refusedNow: 4 });
});
