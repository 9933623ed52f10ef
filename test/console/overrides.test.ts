// An override's two layers, and what the console says of an account's state and spend.
import { newCaller } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { eventually } from '../support/servers.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, 'accounts and their overrides in the console', () => {
  const desk = useDesk(({ skills: { echo } }) => {
    const plans = {
      team: { default: '100/hour', total: '1 USD/month' },
      prepaid: { default: '100/hour', total: '0 USD/month' },
      big: { default: '900/hour', total: '100 USD/month' },
    };
    const skills = { cheap: { ...echo, cost: '0.01' }, dear: { ...echo, cost: '0.8' } };
    desk.gateway.configure({ unit: 'USD', plans, skills });
  });
  const put = (account, limits, more?) =>
    desk.gateway.admin(desk.admin, 'PUT', `/accounts/${account}/pools/default`, {
      limits,
      ...more,
    });
  const layersOf = async (account) =>
    (await desk.read(`/accounts/${account}`)).overrides.map(({ limits, until }) => [
      limits.join(),
      until,
    ]);
  const statusOf = async (account, skill, { plan = 'team', subject = 'ann' } = {}) =>
    (await desk.gateway.send(await newCaller(plan, { account, subject }), skill)).status;
  const open = (account) => desk.open(desk.admin, `/account?id=${account}`);

  test('a cap is added beneath a temporary raise, and each layer is then changed alone', async () => {
    await statusOf('raised', 'cheap');
    const [{ until }] = (await put('raised', '500/hour', { until: '1d' })).body.overrides;
    const tab = await open('raised');
    await tab.button('Edit default').click();
    await tab.page.getByText('Permanent override').click();
    await tab.sees('The temporary override (500 per hour) stays on top');
    await tab.addLimit('Calls per day, per member', '5');
    expect(await tab.faults()).toEqual([]);
    await tab.confirm('Save override');
    expect(await layersOf('raised')).toEqual([
      ['500/hour', until],
      ['5/day per member', null],
    ]);

    await tab.button('Edit default').click();
    await tab.field('Calls per hour').fill('600');
    await tab.confirm('Save override');
    expect(await layersOf('raised')).toEqual([
      ['600/hour', until],
      ['5/day per member', null],
    ]);

    await tab.button('Revert default').click();
    await tab.page.getByLabel('Only the permanent one: 5 per day, per member').check();
    await tab.confirm('Remove override');
    expect(await layersOf('raised')).toEqual([['600/hour', until]]);
  });

  test('Revert names both overrides after the temporary one has ended, and keeps the other', async () => {
    await put('lapsed', '50/hour');
    await put('lapsed', '500/hour', { until: '1s' });
    await eventually(
      async () => (await desk.read('/accounts/lapsed')).overrides[1].status === 'expired',
    );
    const tab = await open('lapsed');
    await tab.button('Revert default').click();
    await tab.sees('Only the temporary one: 500 per hour, ended');
    await tab.sees('Only the permanent one: 50 per hour');
    await tab.confirm('Remove override');
    expect(await layersOf('lapsed')).toEqual([['50/hour', null]]);
  });

  test('a bigger plan is assigned, and the old override that would limit it is dropped', async () => {
    await put('upgraded', '1/hour');
    await statusOf('upgraded', 'cheap');
    const tab = await open('upgraded');
    await tab.sees('Limited right now in all pools');
    await tab.button('Assign plan').click();
    await tab.field('Plan').selectOption('big');
    await tab.page.getByLabel('Drop the override on default: 1 per hour').check();
    expect(await tab.faults()).toEqual([]);
    await tab.confirm('Save plan');
    await tab.sees('Within its limits');
    expect(await statusOf('upgraded', 'cheap')).toBe(200);
  });

  test('an account that can pay only for its cheap skill is not called limited everywhere', async () => {
    await statusOf('thrifty', 'dear');
    const tab = await open('thrifty');
    await tab.sees('Limited right now for 1 of 2 skills');
    expect([await statusOf('thrifty', 'cheap'), await statusOf('thrifty', 'dear')]).toEqual([
      200, 429,
    ]);
  });

  test('a prepaid account is limited until credits are added', async () => {
    expect(await statusOf('prepaid', 'cheap', { plan: 'prepaid' })).toBe(429);
    const tab = await open('prepaid');
    await tab.sees(/prepaid, with 0 left in credits.*once credits are added/);
    await desk.gateway.admin(desk.admin, 'POST', '/accounts/prepaid/credits', { amount: '5' });
    await tab.sees('Within its limits');
    expect(await statusOf('prepaid', 'dear', { plan: 'prepaid' })).toBe(200);
    await tab.sees('Prepaid, with 4.2 left in credits');
  });

  test('Accounts is sorted by spend and by fullness, and for an earlier month', async () => {
    for (const skill of ['dear', 'dear']) await statusOf('list-whale', skill, { plan: 'big' });
    await put('list-nearly', '5/day');
    for (let call = 0; call < 4; call++) await statusOf('list-nearly', 'cheap');
    await put('list-capped', '0.5 USD/day per member');
    await statusOf('list-capped', 'cheap');
    const tab = await desk.open(desk.auditor, '/accounts?q=list-');
    const shows = (pattern) => eventually(async () => pattern.test((await tab.rows(3)).join()));

    await tab.field('Order').selectOption('Highest spend');
    await shows(/whale.*1\.6.*nearly.*0\.04.*capped.*Partly limited\s+For 1 of 2 skills/s);
    await tab.field('Order').selectOption('Fullest');
    await shows(/nearly.*Nearly full.*80% · 4 of 5 per day.*whale.*capped/s);
    expect(await tab.faults()).toEqual([]);
    await tab.field('Month').selectOption({ index: 2 });
    await shows(/^(.*?0% · 0 of ){3}/s);
  });

  test('a list of members says that it stops at 20, and the export has them all', async () => {
    for (let member = 0; member < 21; member++)
      await statusOf('crowd', 'cheap', { subject: `m${member}` });
    const tab = await open('crowd');
    await tab.sees('These are the 20 members who spent most.');
    const { text } = await tab.download('CSV');
    expect(text.match(/^m\d+,/gm)).toHaveLength(21);
  });
});
