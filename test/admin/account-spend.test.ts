// Who cost what, who is about to run out, and whether the words agree with what callers get.
import { verdictOn } from '../../src/contract/phrases/verdicts.js';
import { describeEachDatabase, open } from '../support/databases.js';
import { Gateway, newCaller } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { adminClient } from './support/admin-client.js';

// More accounts than one statement ranks. Each spent its number on both sides of February's start.
const PAST_MONTHS = `
  INSERT INTO accounts (id) SELECT 'past-' || n FROM generate_series(1, 900) n;
  INSERT INTO daily_totals (day, account, skill, pool, plan, calls, billable, refused, failed, cost)
  SELECT day, 'past-' || n, 'cheap', 'default', 'large', 1, 1, 0, 0, n * 10000
  FROM generate_series(1, 900) n, unnest('{2024-01-31,2024-02-01,2024-02-29}'::date[]) day`;

describeEachDatabase('the accounts', (database) => {
  let gateway, skill, admin;
  const thisMonth = new Date().toISOString().slice(0, 7);

  beforeAll(async () => {
    skill = await startSkill();
    const url = `${skill.url}/echo`;
    const config = {
      unit: 'USD',
      plans: {
        small: { default: '100/hour', total: '1 USD/month' },
        large: { default: '100/hour', total: '100 USD/month' },
        hourly: { default: '2/hour' },
        open: { default: 'unlimited' },
        prepaid: { default: '100/hour', total: '0 USD/month' },
      },
      skills: { free: { url }, cheap: { url, cost: '0.01' }, dear: { url, cost: '0.8' } },
    };
    const dataDir = database.newFolder?.();
    const env = { ...(await database.env()), OSTIARY_DATA_DIR: dataDir };
    const seeded = await open({ databaseUrl: env.DATABASE_URL, dataDir });
    await seeded.adminPool.query(PAST_MONTHS);
    await seeded.close();
    gateway = await Gateway.start(config, env);
    admin = await adminClient(gateway, 'admin');
    await calls('small', 'rank-nearly', 'dear', 'cheap');
    await calls('large', 'rank-whale', 'dear', 'dear', 'dear');
    await calls('hourly', 'rank-busy', 'free', 'free', 'free');
    await calls('open', 'rank-open', 'cheap');
  });
  afterAll(() => Promise.all([gateway?.destroy(), skill.close()]));

  async function calls(plan, account, ...skills) {
    const caller = await newCaller(plan, { account, subject: 'first' });
    const statuses = [];
    for (const id of skills) statuses.push((await gateway.send(caller, id)).status);
    return statuses;
  }
  const ranked = async (query) =>
    (await admin.all('/accounts', { q: 'rank-', limit: 1, ...query })).map(
      ({ id, spend, fullness }) => [id.slice('rank-'.length), spend.cost, fullness],
    );

  test.each([{}, { month: thisMonth }])('are sorted by spend over all pages, %j', async (month) => {
    const spends = (await ranked({ sort: 'spend', ...month })).map((row) => row.slice(0, 2));
    expect(spends).toEqual([
      ['whale', '2.4'],
      ['nearly', '0.81'],
      ['open', '0.01'],
      ['busy', '0'],
    ]);
  });

  test('are sorted by their fullest limit, and filtered', async () => {
    expect(await ranked({ sort: 'fullness' })).toEqual([
      ['busy', '0', 1],
      ['nearly', '0.81', 0.81],
      ['whale', '2.4', 0.03],
      ['open', '0.01', null],
    ]);
    expect(await ranked({ sort: 'fullness', plan: 'large' })).toEqual([['whale', '2.4', 0.03]]);
    const byMonthlyLimits = await ranked({ sort: 'fullness', month: thisMonth });
    expect(byMonthlyLimits.map(([, , fullness]) => fullness)).toEqual([0.81, 0.024, null, null]);
  });

  test("are sorted for a past month, which starts on each account's own day", async () => {
    await admin.patch('/accounts/past-900', { renewsOn: 15, plan: 'large' });
    const top = async (month, sort = 'spend') => {
      const { items } = await admin.get(`/accounts?sort=${sort}&month=${month}&limit=2`);
      return items.map(({ id, spend }) => `${id} ${spend.cost}`);
    };
    expect(await top('2024-01')).toEqual(['past-900 18', 'past-899 8.99']);
    expect(await top('2024-02')).toEqual(['past-899 17.98', 'past-898 17.96']);
    expect((await top('2024-02', 'fullness'))[0]).toBe('past-900 9');
    const exported = await admin.lines('/accounts', {
      q: 'past-',
      sort: 'spend',
      month: '2024-02',
    });
    const spends = exported.map(({ spend }) => Number(spend.cost));
    expect(new Set(exported.map(({ id }) => id)).size).toBe(900);
    expect(spends).toEqual(spends.toSorted((one, other) => other - one));
  });

  test('have their spend in the CSV and on the command line', async () => {
    const { raw } = await admin.request('GET', '/accounts?q=rank-&sort=spend&format=csv');
    expect(raw.split('\r\n')[1]).toMatch(/^rank-whale,.*\]",2\.4,/);
    const { stdout } = await gateway.cli(['accounts', '--search', 'rank-', '--sort', 'fullness']);
    expect(stdout).toMatch(/rank-busy .* 100% +limited.*rank-nearly .* 0\.81 +81% .*rank-whale/s);
    expect((await admin.request('GET', '/accounts?month=2027-13')).body.detail).toMatch(/a month/);
  });

  test.each([
    ['nothing', '5 USD/month', [200, 200, 200], 'ok'],
    ['only its dearest skill', '1 USD/month', [200, 200, 429], 'partly_limited'],
    ['all but its free skill', '0.8 USD/month', [200, 429, 429], 'partly_limited'],
    ['a skill above a cap', '0.5 USD/day per member', [200, 200, 403], 'partly_limited'],
    ['one member', '1/day per member', [200, 429, 429], 'partly_limited'],
    ['every skill', '1/day', [429, 429, 429], 'limited'],
  ])('say so when %s is refused', async (account, limits, statuses, state) => {
    await calls('large', account, 'dear');
    const path = `/accounts/${encodeURIComponent(account)}/pools/total`;
    const { body } = await admin.request('PUT', path, { limits });
    expect(verdictOn(body).state).toBe(state);

    const other = await newCaller('large', { account, subject: 'second' });
    const got = [];
    for (const id of ['free', 'cheap', 'dear']) got.push((await gateway.send(other, id)).status);
    expect(got).toEqual(statuses);
    // The member's own first call is what fills its cap.
    const refused = account === 'one member' ? [] : statuses.filter((status) => status !== 200);
    expect(body.skills).toEqual({ offered: 3, refused: refused.length });
  });

  test.each([
    ['prepaid with none', '0', undefined, [], [200, 429, 429], 1],
    ['prepaid with some', '0', '1', ['dear'], [200, 200, 429], 0.8],
    ['used up with credits', '0.8', '2.4', ['dear'], [200, 200, 200], 0.25],
    ['too small but for credits', '0.5', '0.5', [], [200, 200, 200], 0],
    ['too small with credits', '0.5', '0.1', [], [200, 200, 429], 0],
    ['too small', '0.5', undefined, [], [200, 200, 403], 0],
  ])(
    'are judged with their credits: %s',
    async (name, budget, amount, made, statuses, fullness) => {
      const account = `credits-${name.replaceAll(' ', '-')}`;
      await admin.patch(`/accounts/${account}`, { plan: 'prepaid' });
      await admin.put(`/accounts/${account}/pools/total`, { limits: `${budget} USD/month` });
      if (amount) await admin.post(`/accounts/${account}/credits`, { amount });
      await calls('prepaid', account, ...made);
      const view = await admin.get(`/accounts/${account}`);
      const { skillsRefused = 0, skillsAbove = 0 } = view.pools.at(-1).limits[0];
      expect(view.fullness).toBeCloseTo(fullness);

      expect(await calls('prepaid', account, 'free', 'cheap', 'dear')).toEqual(statuses);
      const count = (wanted) => statuses.filter((status) => status === wanted).length;
      expect([skillsRefused, skillsAbove]).toEqual([count(429), count(403)]);
    },
  );

  test('with credits are ranked as they are shown, and told when to add more', async () => {
    const listed = await admin.all('/accounts', { q: 'credits-', sort: 'fullness' });
    const shares = listed.map(({ fullness }) => fullness);
    expect(shares).toEqual(shares.toSorted((one, other) => other - one));
    const { stdout } = await gateway.cli(['accounts', 'show', 'credits-prepaid-with-none']);
    expect(stdout.replace(/\s+/g, ' ')).toMatch(/prepaid, with 0 left.* once credits are added/);
  });

  test('have each layer of an override set and removed by itself', async () => {
    await calls('hourly', 'layers', 'free');
    const path = '/accounts/layers/pools/default';
    const layers = ({ body }) => body.overrides.map(({ limits }) => limits.join());
    await admin.request('PUT', path, { limits: '50/hour', until: '1h' });
    await admin.request('PUT', path, { limits: '9/hour', beneath: true });
    const both = await admin.request('PUT', path, { limits: '1/day per member', beneath: true });
    expect(layers(both)).toEqual(['50/hour', '1/day per member']);
    expect(await calls('hourly', 'layers', 'free')).toEqual([429]);
    expect(layers(await admin.request('DELETE', `${path}?only=permanent`))).toEqual(['50/hour']);
    expect((await admin.request('DELETE', `${path}?only=permanent`)).status).toBe(404);
    const withEnd = await admin.request('PUT', path, {
      limits: '1/day',
      beneath: true,
      until: '1h',
    });
    expect(withEnd.body.detail).toMatch(/beneath.*no `until`/);

    const run = (...args) => gateway.cli(['accounts', ...args]);
    expect((await run('set', 'layers', '7/day', '--beneath')).stdout).toMatch(
      /50\/hour.*on\s+top\s+of\s+7\/day/s,
    );
    expect((await run('assign', 'layers', 'open')).stderr).toMatch(/wins\s+over.*--permanent/s);
    await run('reset', 'layers', '--permanent');
    expect(layers(await admin.request('GET', '/accounts/layers'))).toEqual(['50/hour']);
  });
});
