import { newCaller, textParts } from '../support/gateway.js';
import { describeIfInstalled } from '../support/installed.js';
import { eventually } from '../support/servers.js';
import { CHROMIUM } from './support/browser.js';
import { useDesk } from './support/desk.js';

describeIfInstalled(CHROMIUM, 'an admin in the console', () => {
  const desk = useDesk();
  const statusOf = async (caller) => (await desk.gateway.send(caller, 'echo')).status;
  const pageOf = ({ account }) => `/account?${new URLSearchParams({ id: account })}`;
  const pathOf = ({ account }) => `/accounts/${encodeURIComponent(account)}`;

  async function limitedCaller(plan, account) {
    const caller = await newCaller(plan, { account });
    for (const expected of [200, 200, 429, 429, 429]) expect(await statusOf(caller)).toBe(expected);
    return caller;
  }

  const figure = (tab, name) => tab.page.getByRole('group', { name, exact: true });

  test('is shown how to make a first call, and then sees it', async () => {
    const tab = await desk.open(desk.admin, '/', { canSkipTime: true });
    await tab.sees('--plan basic');
    const command = await tab.page.getByText(`curl ${desk.gateway.url}/api/v1/a2a`).innerText();
    expect(await tab.faults()).toEqual([]);

    const [, body] = /-d '(.*)'/.exec(command);
    const { result } = await desk.gateway.post(await newCaller('roomy'), body);
    expect(result.status.state).toBe('completed');
    // The page rests for longer after a slow poll, so time is skipped only between polls.
    await eventually(async () => {
      if (tab.underWay.size === 0) await tab.skip(60_000);
      return figure(tab, 'Billable').getByText('100% of calls').isVisible();
    }, 60_000);
  });

  test('finds a limited account, previews a limit, saves it, and the next call passes', async () => {
    const caller = await limitedCaller('pro', 'auth0|acme/eu 100%25');
    const tab = await desk.open(desk.admin);
    await tab.region('Most refused accounts').getByRole('link', { name: caller.account }).click();
    await tab.sees('The default pool has used 2 of 2 per hour, set by the file.');

    await tab.button('Edit default').click();
    expect(await tab.button('Save override').isDisabled()).toBe(true);
    await tab.field('Calls per hour').fill('4');
    await tab.sees('60% of 5 attempts', figure(tab, 'Were refused'));
    await tab.sees('20% of 5 attempts', figure(tab, 'Would be refused'));
    await tab.field('Calls per hour').press('Enter');
    expect(await statusOf(caller)).toBe(429);

    await tab.field('Reason').fill('Launch week');
    await tab.field('Ends').selectOption('In 7 days');
    await tab.confirm('Save override');
    expect(await statusOf(caller)).toBe(200);
    await tab.sees('3 of 4 per hour');
    await tab.sees('3 of 1,000 per month');
    const [override] = (await desk.read(pathOf(caller))).overrides;
    expect(override).toMatchObject({ limits: ['4/hour'], reason: 'Launch week', grant: false });
    expect((Date.parse(override.until) - Date.now()) / 86_400_000).toBeCloseTo(7, 1);

    await tab.link('Who changed or read it').click();
    await tab.sees('Launch week');
    expect((await tab.rows(1))[0]).toMatch(/the-admin[^]*In force\s+2 per hour[^]*4 per hour/);
  });

  test("sees whom a plan's cut would hurt, saves it, and goes back to the file", async () => {
    const caller = await limitedCaller('basic', 'on-basic');
    const limitsOfBasic = async () => {
      const { items } = await desk.read('/plans');
      return items.find(({ name }) => name === 'basic').pools[0].limits;
    };
    const tab = await desk.open(desk.admin, '/plans');
    const basic = tab.region('basic');
    await basic.getByRole('button', { name: 'Edit default' }).click();
    await tab.field('Calls per hour').fill('1');
    const affected = tab.region('Accounts most affected').locator('tbody td');
    await affected.first().waitFor();
    expect(await affected.allInnerTexts()).toEqual([caller.account, '5', '3', '4', '+1']);
    await tab.page
      .getByRole('figure', { name: "Refusals under today's limits and these" })
      .waitFor();
    await tab.confirm('Save override');
    await tab.sees('File: 2 per hour', basic);
    expect(await limitsOfBasic()).toMatchObject([{ limit: 1, source: 'plan' }]);

    await tab.button('Revert default').click();
    await tab.sees('it gets 2 per hour');
    await tab.confirm('Remove override');
    expect(await limitsOfBasic()).toMatchObject([{ limit: 2, source: 'file' }]);
  });

  test('loses nothing of an earlier override by editing one window', async () => {
    const caller = await newCaller('pro');
    await statusOf(caller);
    const earlier = {
      limits: ['9/hour', 'unlimited/month'],
      until: '3d',
      grant: true,
      reason: 'Pilot',
    };
    const path = `${pathOf(caller)}/pools/default`;
    const [before] = (await desk.gateway.admin(desk.admin, 'PUT', path, earlier)).body.overrides;

    const tab = await desk.open(desk.admin, pageOf(caller));
    await tab.button('Edit default').click();
    expect(await tab.field('Unlimited calls per month').isChecked()).toBe(true);
    await tab.addLimit('Calls per day', '1,5');
    await tab.sees('A limit is a whole number');
    expect(await tab.button('Save override').isDisabled()).toBe(true);
    await tab.field('Calls per day').fill(' 1,500 ');
    await tab.confirm('Save override');
    expect((await desk.read(pathOf(caller))).overrides).toEqual([
      { ...before, limits: ['9/hour', '1500/day', 'unlimited/month'] },
    ]);
  });

  test('grants a pool that the plan lacks', async () => {
    const caller = await newCaller('free');
    expect(await statusOf(caller)).toBe(403);
    const tab = await desk.open(desk.admin, pageOf(caller));
    await tab.sees('The free plan gives no pools');
    await tab.button('Grant default').click();
    await tab.addLimit('Calls per day', '5');
    await tab.confirm('Save override');
    expect(await statusOf(caller)).toBe(200);
  });

  test('assigns a plan before the first call, until a time typed in the local zone', async () => {
    const caller = await newCaller('free', { account: 'شركة|not/yet?#%' });
    const tab = await desk.open(desk.admin, '/accounts', { timezoneId: 'Asia/Kolkata' });
    await tab.field('Search').fill(caller.account);
    await tab.link(`Set up ${caller.account} ahead of that`).click();
    await tab.button('Assign plan').click();
    await tab.field('Plan').selectOption('roomy');
    await tab.field('Ends').selectOption('At a chosen time');
    await tab.page.getByLabel(/^End \(Asia/).fill('2099-03-01T09:00');
    await tab.confirm('Save plan');

    await tab.sees('until 1 Mar 2099, 09:00 GMT+5:30');
    expect((await desk.read(pathOf(caller))).assigned.until).toBe('2099-03-01T03:30:00.000Z');
    expect(await statusOf(caller)).toBe(200);
    tab.allowFailedRequests();
  });

  test('suspends and resumes by keyboard, and is asked first', async () => {
    const caller = await newCaller('roomy');
    await statusOf(caller);
    const tab = await desk.open(desk.admin, pageOf(caller));
    const hasFocus = (locator) => eventually(() => locator.and(tab.page.locator(':focus')).count());
    await tab.button('Suspend').press('Enter');
    await hasFocus(tab.field('Reason'));
    await tab.page.keyboard.press('Escape');
    await hasFocus(tab.button('Suspend'));
    expect(await statusOf(caller)).toBe(200);

    await tab.page.keyboard.press('Enter');
    await hasFocus(tab.field('Reason'));
    await tab.page.keyboard.type('Unpaid\n');
    await tab.page.getByRole('dialog').waitFor({ state: 'detached' });
    await tab.sees('Every request is refused');
    expect(await statusOf(caller)).toBe(403);

    await tab.button('Resume').click();
    await tab.confirm('Resume account');
    expect(await statusOf(caller)).toBe(200);
  });

  test("erases one subject's tasks, and Back no longer shows them", async () => {
    const account = 'shared-by-two';
    for (const subject of ['leaver', 'stayer']) {
      const caller = await newCaller('roomy', { account, subject });
      await desk.gateway.send(caller, 'echo', { parts: textParts(`from ${subject}`) });
    }
    const tab = await desk.open(desk.admin, `/tasks?account=${account}`);
    await tab.rows(2);
    await tab.link(account).first().click();
    await tab.button('Erase tasks').click();
    expect(await tab.button('Erase for good').isDisabled()).toBe(true);
    await tab.field('Only the tasks of one person or program').check();
    expect(await tab.button('Erase for good').isDisabled()).toBe(true);
    await tab.field('Subject').fill('leaver');
    await tab.sees(`${account}: 1 task`);
    await tab.confirm('Erase for good');
    await tab.isTold('Erased 1 task.');

    await tab.page.goBack();
    expect((await tab.rows(1))[0]).toContain('from stayer');
    await tab.page.goto(`${desk.gateway.adminUrl}/calls?account=${account}`);
    expect(await tab.rows(2)).toEqual([
      expect.stringContaining('Open task'),
      expect.stringContaining('Erased or expired'),
    ]);
  });
});
