import { describeOnPostgres } from '../../support/databases.js';
import { Visitor } from '../../support/identity-provider.js';
import { describeIfInstalled } from '../../support/installed.js';
import { eventually } from '../../support/servers.js';
import { CHROMIUM, launchChromium, Tab } from '../support/browser.js';
import { logged, SESSION, startReplicas } from '../support/sign-in.js';

const CONTINUE = 'Continue with single sign-on';

describeOnPostgres("operators' sign-in, on two replicas", (database) => {
  describeIfInstalled(CHROMIUM, 'in a browser', () => {
    let provider, first, second, admin, statuses, browser, tab;
    const read = async (path) => (await first.admin(admin, 'GET', path)).body;
    const cookies = () => tab.page.context().cookies(first.adminUrl);

    async function begin(path = '/') {
      tab = await Tab.open(browser, first.adminUrl + path);
      await tab.link(CONTINUE).click();
      await tab.sees('Who are you?');
    }

    beforeAll(async () => {
      ({ provider, first, second, admin, statuses } = await startReplicas(database));
      browser = await launchChromium();
    });
    afterEach(async () => {
      await tab.page.context().close();
      expect(tab.unexpectedErrors).toEqual([]);
    });
    afterAll(() => browser?.close());
    afterAll(() => Promise.all([first?.destroy(), second?.destroy(), provider?.close()]));

    test('an admin gets to the view asked for, is recorded, and signs out everywhere', async () => {
      await begin('/account?id=acme');
      await tab.link('ada').click();
      // An account that has never called is not found.
      tab.allowFailedRequests();
      await tab.button('Suspend').click();
      expect(tab.address).toBe('/account?id=acme');
      await tab.page
        .getByRole('dialog')
        .getByRole('button', { name: /^Suspend/ })
        .click();
      await eventually(async () => (await read('/accounts/acme')).suspended);

      const other = await tab.page.context().newPage();
      await other.goto(`${second.adminUrl}/changes`);
      await tab.sees('Signed in', other.locator('tbody'));
      expect(await other.evaluate('document.cookie')).toBe('');
      const copy = new Visitor();
      for (const { name, value } of await cookies()) copy.cookies.set(name, value);
      expect([...copy.cookies.keys()]).toEqual([SESSION]);
      expect(await statuses(copy)).toEqual([200, 200]);

      await tab.button('Admin').click();
      await tab.button('Sign out').click();
      await tab.link(CONTINUE).waitFor();
      expect(await tab.faults()).toEqual([]);
      expect(await statuses(copy)).toEqual([401, 401]);
      expect(await cookies()).toEqual([]);
      // As on going back to that tab, unless one of its polls has found out already.
      await other.evaluate('window.dispatchEvent(new Event("visibilitychange"))');
      await tab.sees('Your session has ended', other);

      const { items } = await read('/changes?operator=ada@example.com');
      const by = { role: 'admin', tokenId: items[0].tokenId };
      expect(items).toMatchObject([
        { ...by, action: 'session.end' },
        { ...by, action: 'account.update', account: 'acme' },
        {
          ...by,
          action: 'session.start',
          after: { subject: 'ada', issuer: provider.operators.issuer },
        },
      ]);
    });

    test('someone with no role is refused, and a token still lets in', async () => {
      await begin();
      await tab.link('cy').click();
      await tab.sees('You have no role here');
      await logged(first, 'has no role: got [');
      expect((await cookies()).map(({ name }) => name)).not.toContain(SESSION);

      await tab.link('Use another account').click();
      await tab.link('nobody').click();
      await tab.sees('The provider did not let you in');
      await tab.filter('Token', admin.token);
      await tab.button('Admin').waitFor();
    });

    test("a wrong state is refused: another browser's answer signs nobody in", async () => {
      await begin();
      const callback = await new Visitor().callbackFor('ada', first.adminUrl);
      provider.paths.length = 0;
      await tab.page.goto(callback.href);
      await tab.sees('That sign-in is no longer valid');
      expect([tab.address, provider.paths]).toEqual(['/', []]);
    });

    test('a code works once, even with the cookie that it began with', async () => {
      await begin();
      const before = await cookies();
      await tab.link('ben').click();
      await tab.button('Auditor').waitFor();
      const callback = tab.requests.find((url) => url.includes('/callback?'));
      tab.allowFailedRequests();
      await tab.page.context().clearCookies();
      await tab.page.context().addCookies(before);
      // From elsewhere, or later sign-ins would share the ration of those who send wrong codes.
      await tab.page.setExtraHTTPHeaders({ 'x-forwarded-for': 'a thief' });
      await tab.page.goto(callback.replace(first.adminUrl, second.adminUrl));
      await tab.sees('The sign-in failed');
      await logged(second, 'invalid_grant');
      expect(first.log + second.log).not.toContain(new URL(callback).searchParams.get('code'));
    });

    test('a page on another port gets the cookie sent, and can do nothing with it', async () => {
      await begin();
      await tab.link('ada').click();
      await tab.button('Admin').waitFor();
      tab.allowFailedRequests();
      const { length } = (await read('/changes?action=config.reload')).items;
      await tab.page.goto(`${first.url}/healthz`);
      const send = `fetch('${first.adminUrl}/admin/v1/reload', {
        method: 'POST', mode: 'no-cors', credentials: 'include' }).catch(() => {}).then(() => {})`;
      await tab.page.evaluate(send);
      await tab.page.goto(first.adminUrl);
      expect((await read('/changes?action=config.reload')).items).toHaveLength(length);
      await tab.page.evaluate(send);
      expect((await read('/changes?action=config.reload')).items).toHaveLength(length + 1);
    });
  });
});
