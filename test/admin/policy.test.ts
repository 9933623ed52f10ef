import Ajv from 'ajv/dist/2020.js';
import { ROUTES } from '../../src/contract/schemas/index.js';
import { describeEachDatabase } from '../support/databases.js';
import { Gateway, newCaller } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { eventually, inParallel } from '../support/servers.js';
import { adminClient, query } from './support/admin-client.js';

const PLANS = {
  free: {},
  pro: { default: ['3/hour', '100/month'], expensive: '1/hour' },
  tuned: { default: ['2/hour', '100/month'] },
};

describeEachDatabase('tuning plans and accounts', (database) => {
  let gateway, skill, admin, auditor, config;
  const pathOf = ({ account }) => `/accounts/${encodeURIComponent(account)}`;
  const passing = async (caller, count, skillId = 'echo') => {
    const replies = await inParallel(count, () => gateway.send(caller, skillId));
    return replies.filter(({ status }) => status === 200).length;
  };

  beforeAll(async () => {
    skill = await startSkill();
    const echo = { url: `${skill.url}/echo` };
    const plans = { ...PLANS, legacy: { default: '9/hour', retired: '9/hour' } };
    config = {
      defaultPlan: 'free',
      plans,
      skills: { echo, costly: { ...echo, pool: 'expensive' } },
    };
    gateway = await Gateway.start(config, await database.env());
    admin = await adminClient(gateway, 'admin');
    auditor = await adminClient(gateway, 'auditor');
  });
  afterAll(() => Promise.all([gateway?.destroy(), skill.close()]));

  test('every route needs an operator, and every write an admin', async () => {
    const caller = await newCaller('pro');
    for (const { method, path } of Object.values(ROUTES)) {
      const filled = path.replace(/\{\w+\}/g, 'x');
      const refused = await gateway.admin(caller, method, filled);
      expect([refused.status, refused.body.status]).toEqual([401, 401]);
      expect(refused.headers.get('www-authenticate')).toMatch(/^Bearer/);
      const onlyReads = ['/replay', '/rules/check', '/rules/try', '/verifications'];
      const isWrite = method !== 'GET' && !onlyReads.includes(path);
      expect((await auditor.request(method, filled)).status === 403).toBe(isWrite);
    }
    expect(await auditor.get('/me')).toMatchObject({ name: 'the-auditor', role: 'auditor' });
  });

  test('the configuration is described without the addresses of skills', async () => {
    const info = await auditor.get('/gateway');
    expect(info).toMatchObject({ pools: ['default', 'expensive', 'retired'], defaultPlan: 'free' });
    expect(JSON.stringify(info)).not.toContain(skill.url);
  });

  test('the OpenAPI document describes what is sent and what comes back', async () => {
    const { paths } = (await gateway.admin(null, 'GET', '/openapi.json')).body;
    const fits = ({ content }, value) =>
      new Ajv({ validateFormats: false }).validate(content['application/json'].schema, value);
    expect(fits(paths['/plans'].get.responses[200], await auditor.get('/plans'))).toBe(true);
    const { requestBody } = paths['/plans/{plan}/pools/{pool}'].put;
    expect(fits(requestBody, { limits: ['30/minute'], until: '14d' })).toBe(true);
    expect(fits(requestBody, { limit: ['30/minute'] })).toBe(false);
  });

  test.each([
    ['GET', '/calls?acount=x', undefined, 400, /acount: is unknown; expected one of account,/],
    ['GET', '/gateway?x=1', undefined, 400, /x: is unknown/],
    ['GET', '/calls?account=a&account=b', undefined, 400, /account/],
    ['GET', '/calls?plan=por', undefined, 400, /no plan "por"; expected one of free, pro/],
    ['GET', '/usage?pool=%00', undefined, 400, /no pool/],
    ['GET', '/calls?outcome=failed,lost', undefined, 400, /outcome/],
    ['GET', '/calls?from=2027-02-30', undefined, 400, /from: expected a date/],
    ['GET', '/calls?from=1h&to=2h', undefined, 400, /to: expected a time after/],
    ['GET', '/calls?limit=1001', undefined, 400, /limit/],
    ...['plans', 'accounts', 'calls', 'tasks', 'usage', 'changes'].map((list) => [
      ...['GET', `/${list}?format=csv&cursor=WzFd`, undefined, 400, /cursor/],
    ]),
    ['GET', '/accounts/nobody', undefined, 404, /"nobody"/],
    ['GET', '/plans/por', undefined, 404, /no plan "por"; expected one of free/],
    ['DELETE', '/plans/pro/pools/default?only=temporary', undefined, 404, /no temporary override/],
    ['GET', '/tasks/%00', undefined, 404, /No such task/],
    ['PUT', '/plans/por/pools/default', { limits: ['1/hour'] }, 404, /no plan "por"/],
    ['PUT', '/accounts/nobody/pools/cheap', { limits: ['1/hour'] }, 404, /no pool "cheap"/],
    ['PUT', '/plans/pro/pools/default', { limits: ['0/hour'] }, 400, /limits: expected a limit/],
    ['PUT', '/plans/pro/pools/default', {}, 400, /limits: is required/],
    ['PUT', '/plans/pro/pools/default', '{', 400, /not JSON/],
    ['PUT', '/plans/pro/pools/default', { limits: '1/hour', until: '2020-01-01' }, 400, /future/],
    ['DELETE', '/accounts/nobody/pools/default', undefined, 404, /has no override/],
    ['DELETE', '/plans/%00/pools/%00', undefined, 404, /no plan/],
    ['DELETE', '/plans/pro/pools/default', { reason: 'over' }, 400, /go in the query string/],
    [
      'PATCH',
      '/accounts/nobody',
      { suspended: null },
      400,
      /expected plan, planUntil, suspended, renewsOn or retention/,
    ],
    ['PATCH', '/accounts/nobody', { plan: 'por' }, 400, /no plan "por"/],
    ['PATCH', '/accounts/nobody', { planUntil: '2d' }, 400, /none is assigned/],
    [
      'PATCH',
      '/accounts/nobody',
      { reason: 'why not' },
      400,
      /expected plan, planUntil, suspended, renewsOn or retention/,
    ],
    ['PATCH', `/accounts/${'語'.repeat(401)}`, { suspended: true }, 400, /1200 bytes/],
    ['POST', '/replay', { pool: 'default', limits: ['1/hour'] }, 400, /a plan, an account/],
    ['POST', '/replay?format=ndjson', { plan: 'pro', pool: 'x', limits: '1/h' }, 400, /no pool/],
  ])('%s %s names its fault and changes nothing', async (method, path, body, status, detail) => {
    const reply = await admin.request(method, path, body);
    expect(reply.body).toMatchObject({ status, detail: expect.stringMatching(detail) });
    expect(await admin.all('/changes', { kind: 'write' })).toEqual([]);
    expect(await admin.all('/accounts', { q: 'nobody' })).toEqual([]);
  });

  test('an account whose token names no plan is said to have the default', async () => {
    const caller = await newCaller(undefined);
    await passing(caller, 1);
    expect(await admin.get(pathOf(caller))).toMatchObject({ plan: 'free', planSource: 'default' });
  });

  test('an account shows why it is limited, and overrides hold at once', async () => {
    const caller = await newCaller('tuned');
    expect(await passing(caller, 3)).toBe(2);
    await admin.put('/plans/tuned/pools/default', { limits: ['3 per hour'], until: '2d' });
    expect(await passing(caller, 3)).toBe(1);

    const shown = await admin.put(`${pathOf(caller)}/pools/default`, { limits: ['50/day'] });
    expect(shown).toMatchObject({ plan: 'tuned', planSource: 'token', assigned: null });
    const [hour, day, month] = shown.pools[0].limits;
    expect(hour).toMatchObject({ limit: 3, used: 3, source: 'plan', until: expect.any(String) });
    expect(hour.freesInMs).toBeGreaterThan(3_000_000);
    expect(day).toMatchObject({ window: 'day', limit: 50, source: 'account', until: null });
    expect(month).toMatchObject({ window: 'month', limit: 100, source: 'file' });

    const plan = await admin.delete('/plans/tuned/pools/default?reason=launch%20is%20over');
    expect(plan.pools[0].limits[0]).toMatchObject({ limit: 2, source: 'file' });
    const [dropped, set] = await auditor.all('/changes', {
      action: 'plan.override.set,plan.override.delete',
    });
    expect(set).toMatchObject({
      operator: 'the-admin',
      before: { inForce: ['2/hour', '100/month'] },
      after: { limits: ['3/hour'], inForce: ['3/hour', '100/month'] },
    });
    expect(dropped).toMatchObject({
      target: 'tuned/default',
      before: set.after,
      after: set.before,
    });
    expect(dropped).toMatchObject({
      reason: 'launch is over',
      tokenId: (await admin.get('/me')).tokenId,
    });
  });

  test('an override with an end sits on top of the one without, which replaces both', async () => {
    const caller = await newCaller('tuned');
    await passing(caller, 1);
    const path = `${pathOf(caller)}/pools/default`;
    const inForce = ({ pools }) => pools[0].limits.map(({ written }) => written);
    const raise = (limit) => admin.put(path, { limits: limit, until: '2d' });
    await admin.put(path, { limits: ['5/hour', '50/month'] });
    await raise('8/hour');
    const raised = await raise('9/hour');
    expect(inForce(raised)).toEqual(['9/hour', '50/month']);
    expect(raised.overrides).toMatchObject([{ limits: ['9/hour'] }, { until: null }]);
    expect(inForce(await admin.delete(`${path}?only=temporary`))).toEqual(['5/hour', '50/month']);

    await raise('9/hour');
    const replaced = await admin.put(path, { limits: '7/hour' });
    expect([inForce(replaced), replaced.overrides.length]).toEqual([['7/hour', '100/month'], 1]);
    await raise('9/hour');
    expect((await admin.delete(path)).overrides).toEqual([]);
  });

  test('an override gives a missing pool only with grant', async () => {
    const caller = await newCaller('tuned');
    const path = `${pathOf(caller)}/pools/expensive`;
    expect((await admin.put(path, { limits: ['2/hour'] })).overrides[0].status).toBe('dormant');
    expect(await passing(caller, 3, 'costly')).toBe(0);
    const granted = await admin.put(path, { limits: ['2/hour'], grant: true });
    expect(granted.overrides[0].status).toBe('active');
    expect(await passing(caller, 3, 'costly')).toBe(2);
  });

  test('a trial ends by itself, and does not cut a later plan short', async () => {
    const caller = await newCaller('free');
    await admin.patch(pathOf(caller), { plan: 'pro', planUntil: '14d' });
    expect(await passing(caller, 1)).toBe(1);
    await admin.patch(pathOf(caller), { planUntil: '1s' });
    await eventually(async () => (await admin.get(pathOf(caller))).assigned.status === 'expired');
    expect((await gateway.send(caller, 'echo')).status).toBe(403);

    const { assigned, tokenPlan } = await admin.patch(pathOf(caller), { plan: 'pro' });
    expect([assigned, tokenPlan]).toEqual([{ plan: 'pro', until: null, status: 'active' }, 'free']);
  });

  test.each(['auth0|a/b@c%2F d+?#', '語'.repeat(255), 'nul\0 and \uffff0041', "Ωμέγας'; --"])(
    'the account %j can be suspended, found and audited',
    async (account) => {
      const caller = await newCaller('pro', { account });
      const reason = `${account} \ud800`;
      await admin.patch(pathOf(caller), { suspended: true, reason });
      expect((await gateway.send(caller, 'echo')).status).toBe(403);
      const found = await auditor.all('/accounts', { q: account.toUpperCase(), suspended: true });
      expect(found).toMatchObject([{ id: account, plan: 'pro' }]);
      expect(await auditor.all('/calls', { account })).toMatchObject([{ subject: account }]);
      const changes = await auditor.all('/changes', { account, kind: 'write' });
      expect(changes).toMatchObject([{ account, reason, after: { suspended: true } }]);
    },
  );

  test('lists give the same items however they are paged', async () => {
    const ids = (items) => items.map((item) => item.id ?? item.name);
    for (const [path, filter] of [
      ['/plans'],
      ['/accounts'],
      ['/accounts', { plan: 'pro' }],
      ['/changes', { kind: 'write' }],
    ]) {
      const whole = await auditor.all(path, filter);
      expect(whole.length).toBeGreaterThan(2);
      expect(ids(await auditor.all(path, { ...filter, limit: 2 }))).toEqual(ids(whole));
      expect(ids(await auditor.lines(path, filter))).toEqual(ids(whole));
    }
  });

  test('what names a removed plan or pool is shown as such, and can be deleted', async () => {
    const caller = await newCaller('pro');
    await admin.patch(pathOf(caller), { plan: 'legacy' });
    await admin.put(`${pathOf(caller)}/pools/retired`, { limits: ['1/hour'], grant: true });
    await admin.put('/plans/legacy/pools/default', { limits: ['8/hour'] });
    expect(await passing(caller, 1)).toBe(1);
    await gateway.stop();
    gateway.configure({ ...config, plans: PLANS });
    await gateway.serve();

    expect(await passing(caller, 4)).toBe(2);
    const orphaned = { status: 'orphaned' };
    const account = await auditor.get(pathOf(caller));
    expect(account).toMatchObject({ plan: 'pro', assigned: orphaned, overrides: [orphaned] });
    const legacy = { name: 'legacy', inFile: false, pools: [], overrides: [orphaned] };
    expect((await auditor.all('/plans')).at(-1)).toMatchObject(legacy);
    expect((await auditor.get(`/calls?${query({ plan: 'legacy' })}`)).items).toHaveLength(1);

    await admin.delete('/plans/legacy/pools/default');
    expect((await admin.delete(`${pathOf(caller)}/pools/retired`)).overrides).toEqual([]);
    expect(await auditor.all('/plans')).toHaveLength(3);
  });
});
