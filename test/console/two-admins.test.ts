// Two admins, each on a replica of their own, and what the console tells them.
import { Gateway, newCaller, newOperator } from '../support/gateway.js';
import { describeOnPostgres } from '../support/databases.js';
import { describeIfInstalled } from '../support/installed.js';
import { startSkill } from '../support/mock-skill.js';
import { eventually, inParallel } from '../support/servers.js';
import { CHROMIUM, launchChromium, Tab } from './support/browser.js';

const STALE = 'Not saved: this was changed after you opened it';
const UNKNOWN = 'It is not known whether that went through';

describeIfInstalled(CHROMIUM, 'the console', () =>
  describeOnPostgres('on two replicas', (postgres) => {
    let skill, browser, here, there, ann, bob, tab;

    beforeAll(async () => {
      skill = await startSkill();
      // Hourly windows, so that nothing frees in the middle of a slow test.
      const plans = {
        basic: { default: '2/hour' },
        tuned: { default: '3/hour' },
        shared: { default: '15/hour' },
        pro: { default: '15/hour' },
        big: { default: '600/hour' },
      };
      const skills = { echo: { url: `${skill.url}/echo` } };
      const config = { plans, skills, limits: { unmeteredPerSecond: 2 } };
      const env = await postgres.env();
      [here, there] = [await Gateway.create(config, env), await Gateway.create(config, env)];
      [browser] = await Promise.all([launchChromium(), here.serve(), there.serve()]);
      [ann, bob] = [await newOperator('admin', 'ann'), await newOperator('admin', 'bob')];
      tab = await Tab.open(browser, `${here.adminUrl}/plans#token=${ann.token}`);
      await tab.settled();
      tab.allowFailedRequests();
    });
    afterEach(async () => {
      await tab.page.unrouteAll({ behavior: 'ignoreErrors' });
      expect(tab.unexpectedErrors).toEqual([]);
    });
    afterAll(() =>
      Promise.all([browser?.close(), here?.destroy(), there?.destroy(), skill.close()]),
    );

    const dialog = () => tab.page.getByRole('dialog');
    const figure = (name) => tab.page.getByRole('group', { name, exact: true });
    const pathOf = ({ account }) => `/accounts/${account}`;
    const poolOf = (caller) => `${pathOf(caller)}/pools/default`;
    const visit = (path) => tab.page.goto(here.adminUrl + path);
    const open = ({ account }) => visit(`/account?id=${account}`);

    async function asBob(method, path, body?) {
      const reply = await there.admin(bob, method, path, body);
      expect(reply.status).toBe(200);
      return reply.body;
    }

    async function callerWith(plan, calls = 1, options?) {
      const caller = await newCaller(plan, options);
      await inParallel(calls, () => there.send(caller, 'echo'));
      return caller;
    }

    async function isRefused(action, difference) {
      // In one step, as a poll that brings Bob's change disables the button for a new replay.
      const pressIfEnabled = (button) => {
        if (button.disabled) return false;
        button.click();
        return true;
      };
      await eventually(() => tab.button(action).evaluate(pressIfEnabled));
      const notice = dialog().getByRole('alert').filter({ hasText: STALE });
      await tab.sees(difference, notice);
      await tab.sees('Last changed by bob', notice);
    }

    test('of writes sent at once with one ETag, one is made; calls and time leave it alone', async () => {
      const caller = await callerWith('pro');
      const etagOf = async (path) => (await here.admin(ann, 'GET', path)).headers.get('etag');
      for (const path of [pathOf(caller), '/plans/big']) {
        const headers = { 'if-match': await etagOf(path) };
        const write = (index) =>
          [here, there][index % 2].admin(
            ann,
            'PUT',
            `${path}/pools/total`,
            { limits: `${90 + index}/day` },
            headers,
          );
        const replies = await Promise.all([0, 1, 2, 3, 4, 5].map(write));
        expect(replies.map(({ status }) => status).sort()).toEqual([200, 412, 412, 412, 412, 412]);
        const etag = replies.find(({ status }) => status === 200).headers.get('etag');
        expect(await etagOf(path)).toBe(etag);
        const drop = (tags) =>
          here.admin(ann, 'DELETE', `${path}/pools/total`, undefined, { 'if-match': tags });
        for (const stale of [headers['if-match'], '', '"'])
          expect((await drop(stale)).status).toBe(412);
        expect((await drop(`"other", W/${etag}`)).status).toBe(200);
      }
      expect(
        (await asBob('GET', `/changes?kind=write&account=${caller.account}`)).items,
      ).toHaveLength(2);

      const { etag } = await asBob('PUT', poolOf(caller), { limits: '9/hour', until: '1s' });
      await there.send(caller, 'echo');
      await eventually(
        async () => (await asBob('GET', pathOf(caller))).overrides[0].status === 'expired',
      );
      expect(await etagOf(pathOf(caller))).toBe(etag);
      const ifExists = async (path) =>
        (await here.admin(ann, 'PATCH', path, { renewsOn: 2 }, { 'if-match': '*' })).status;
      expect([await ifExists(pathOf(caller)), await ifExists('/accounts/nobody')]).toEqual([
        200, 412,
      ]);
    });

    test("the second to save a plan's limits is shown the first's, and then keeps both", async () => {
      await visit('/plans');
      await tab.region('shared').getByRole('button', { name: 'Edit default' }).click();
      await tab.field('Calls per hour').fill('20');
      await asBob('PUT', '/plans/shared/pools/default', { limits: '500/day', reason: 'Costs' });
      await isRefused('Save override', /Override on default: none.*500 per day \(Costs\)/);
      expect((await asBob('GET', '/plans/shared')).overrides).toMatchObject([
        { limits: ['500/day'] },
      ]);
      await tab.sees('500 per day', tab.region('shared'));
      await eventually(() => tab.button('Save override').isEnabled());
      expect(await tab.faults()).toEqual([]);
      await tab.confirm('Save override');
      expect((await asBob('GET', '/plans/shared')).overrides).toMatchObject([
        { limits: ['20/hour', '500/day'] },
      ]);
    });

    test("so is the second in an account's Edit, Revert and Assign, though the page has refreshed", async () => {
      const caller = await callerWith('pro');
      await open(caller);
      await tab.button('Edit default').click();
      await tab.field('Calls per hour').fill('20');
      await asBob('PUT', poolOf(caller), { limits: '40/hour' });
      await tab.sees('1 of 40 per hour');
      await isRefused('Save override', /none.*40 per hour/);
      await tab.confirm('Cancel');

      await tab.button('Revert default').click();
      await asBob('DELETE', poolOf(caller));
      await tab.sees('1 of 15 per hour');
      await isRefused('Remove override', /40 per hour.*none/);
      await tab.confirm('Cancel');

      await tab.button('Assign plan').click();
      await tab.field('Plan').selectOption('basic');
      await asBob('PATCH', pathOf(caller), { plan: 'big' });
      await isRefused('Save plan', /Assigned plan: none.*big/);
      expect(await asBob('GET', pathOf(caller))).toMatchObject({ plan: 'big', overrides: [] });
    });

    test('100 raised to 200 for a time is 100 again afterwards, and the record says so', async () => {
      const caller = await callerWith('big');
      await asBob('PUT', poolOf(caller), { limits: '100/hour', reason: 'Contract' });
      await open(caller);
      await tab.button('Edit default').click();
      expect(await tab.field('Reason').inputValue()).toBe('Contract');
      await tab.field('Calls per hour').fill('200');
      await tab.field('Ends').selectOption('In 7 days');
      await tab.sees('The override with no end (100 per hour) stays');
      await tab.confirm('Save override');
      await tab.sees('1 of 200 per hour');
      await tab.button('Revert default').click();
      await tab.sees('it gets 100 per hour');
      await tab.confirm('Remove override');
      await tab.sees('1 of 100 per hour');

      for (const until of ['1h', '1s']) {
        await asBob('PUT', poolOf(caller), { limits: '5/hour', until });
      }
      await tab.sees('Override: 5 per hour, ended');
      await tab.sees('1 of 100 per hour');
      const policyHere = async () =>
        (await here.send(caller, 'echo')).headers.get('ratelimit-policy');
      await eventually(async () => (await policyHere()).includes('q=100;'));
      await asBob('PUT', poolOf(caller), { limits: '50/hour' });
      await tab.link('Who changed or read it').click();
      // The one for a second is left out, as it may have ended before it was recorded.
      const inForce = (await tab.rows(6))
        .toSpliced(1, 1)
        .map((row) => /In force\s+(\d+) per hour\D+(\d+)/.exec(row).slice(1).join(' to '));
      expect(inForce).toEqual(['100 to 50', '100 to 5', '200 to 100', '100 to 200', '600 to 100']);
    });

    test('a limit that is about to end frees then, for the caller and on the page', async () => {
      const caller = await callerWith('pro', 3);
      const { overrides } = await asBob('PUT', poolOf(caller), { limits: '3/month', until: '10m' });
      const secondsLeft = () => Math.ceil((Date.parse(overrides[0].until) - Date.now()) / 1000);
      const most = secondsLeft();
      for (const { error, headers } of await inParallel(5, () => there.send(caller, 'echo'))) {
        const [, reset] = /"default-month";r=0;t=(\d+)/.exec(headers.get('ratelimit'));
        for (const wait of [error.data.retryAfter, headers.get('retry-after'), reset]) {
          expect(Number(wait)).toBeLessThanOrEqual(most);
          expect(Number(wait)).toBeGreaterThanOrEqual(secondsLeft());
        }
      }
      await open(caller);
      await tab.sees(/Its next call can pass in ([5-9]|10) min/);
      await tab.sees(/Frees in ([5-9]|10) min/);
    });

    test("a preview compares with today's limits, and goes by the plan that an account has now", async () => {
      const [, , upgraded] = [
        await callerWith('tuned', 6),
        await callerWith('tuned', 6),
        await callerWith('tuned', 6),
      ];
      await asBob('PATCH', pathOf(upgraded), { plan: 'big' });
      await asBob('PUT', '/plans/tuned/pools/default', { limits: '6/hour' });
      await visit('/plans');
      await tab.region('tuned').getByRole('button', { name: 'Edit default' }).click();
      await tab.field('Calls per hour').fill('4');
      await tab.sees('22.2% of 18 attempts', figure('Would be refused'));
      expect(await figure('Accounts worse off').innerText()).toMatch(/\n2\s+of 3; 0 better off/);
      await tab.sees('0% of 18 attempts', figure("Refused under today's limits"));
      await tab.sees('Now on big', tab.region('Accounts most affected'));
    });

    test('a trial goes back to the assigned plan, and its end does not pass to an upgrade', async () => {
      const caller = await callerWith('basic');
      await asBob('PATCH', pathOf(caller), { plan: 'tuned' });
      await asBob('PATCH', pathOf(caller), { plan: 'pro', planUntil: '1s' });
      await eventually(async () => (await asBob('GET', pathOf(caller))).plan === 'tuned');
      await asBob('PATCH', pathOf(caller), { plan: 'pro', planUntil: '14d' });
      await open(caller);
      await tab.sees('Then: tuned');
      await tab.button('Assign plan').click();
      await tab.sees('Then it goes back to tuned.');
      await tab.field('Plan').selectOption('big');
      await tab.sees('This has no end. It replaces pro');
      await tab.confirm('Save plan');
      const assigned = { plan: 'big', until: null };
      expect(await asBob('GET', pathOf(caller))).toMatchObject({ assigned, permanentPlan: 'big' });
      await tab.link('Who changed or read it').click();
      await tab.sees(/15 per hour in default.*600 per hour in default/);
    });

    test('a save whose reply is lost is looked into, and one that fails late is reported', async () => {
      const caller = await callerWith('pro');
      const onWrite = (handle) =>
        tab.page.route(`**${pathOf(caller)}`, (route) =>
          route.request().method() === 'PATCH' ? handle(route) : route.continue(),
        );
      await open(caller);
      await onWrite((route) => route.abort());
      await tab.button('Suspend').click();
      await tab.button('Suspend account').click();
      await tab.sees(UNKNOWN, dialog());

      await onWrite((route) => route.fetch().then(() => route.abort()));
      await tab.confirm('Suspend account');
      await tab.isTold('The reply was lost, but the change was saved.');
      await tab.sees('Every request is refused');

      let release;
      const released = new Promise((resolve) => (release = resolve));
      await onWrite((route) => released.then(() => route.continue()));
      await tab.button('Resume').click();
      await tab.button('Resume account').click();
      await tab.page.keyboard.press('Escape');
      await dialog().waitFor({ state: 'detached' });
      await asBob('PATCH', pathOf(caller), { renewsOn: 9 });
      release();
      await tab.sees(STALE);
      await tab.sees(`Resume account: ${caller.account}`);
      expect((await asBob('GET', pathOf(caller))).suspended).toBe(true);
    });

    test('a new id that is part of another can be set up, and Resume promises it nothing', async () => {
      await callerWith('pro', 1, { account: 'acme-europe' });
      await visit('/accounts?q=acme');
      await tab.rows(1);
      await tab.link('Set up acme ahead of that').click();
      await tab.button('Suspend').click();
      await tab.confirm('Suspend account');
      await tab.button('Resume').click();
      await tab.sees('Its calls will still be refused, because it has no plan.', dialog());
      await tab.confirm('Resume account');
      await tab.isTold('Resumed. Its calls will still be refused');

      await visit('/accounts?q=acme');
      await tab.rows(2);
      expect(await tab.link('Set up acme ahead of that').count()).toBe(0);
    });

    test('429s from polling show on the account, whichever replica gave them', async () => {
      const caller = await callerWith('pro');
      const poll = (gateway) =>
        inParallel(30, () => gateway.rpc(caller, 'tasks/get', { id: 'none' }));
      const replies = [...(await poll(here)), ...(await poll(there))];
      const refused = replies.filter(({ status }) => status === 429).length;
      await open(caller);
      await tab.sees(`${refused} requests that ran no skill, such as polling, got 429`);
    });
  }),
);
