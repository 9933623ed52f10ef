import { signOperatorToken } from '../../../src/identity/tokens/local-tokens.js';
import { newCaller, SECRET } from '../../support/gateway.js';
import { Visitor } from '../../support/identity-provider.js';
import { describeIfInstalled } from '../../support/installed.js';
import { MockIssuer } from '../../support/issuer.js';
import { eventually } from '../../support/servers.js';
import { CHROMIUM } from '../support/browser.js';
import { useDesk } from '../support/desk.js';

const SHARED = '/calls?account=a%7Cb&outcome=failed';

describeIfInstalled(CHROMIUM, 'signing in to the console', () => {
  let config;
  const desk = useDesk((given) => void (config = given));
  const linkFor = ({ token }) => `${desk.gateway.adminUrl}/#token=${token}`;

  test('takes the token out of the address, and keeps it for that tab alone', async () => {
    const tab = await desk.open(null);
    const { stdout } = await desk.gateway.cli(['console']);
    await tab.page.goto(stdout.trim());
    await tab.button('Admin').waitFor();
    expect(tab.address).toBe('/');
    await tab.page.reload();
    await tab.button('Admin').waitFor();

    const context = tab.page.context();
    expect(JSON.stringify(await context.storageState())).not.toContain('eyJ');
    const other = await context.newPage();
    await other.goto(desk.gateway.adminUrl);
    await tab.sees('Sign in to Ostiary', other);
  });

  test('takes a new link in a tab that is signed in, and signs out', async () => {
    const tab = await desk.open(desk.admin);
    expect(tab.address).toBe('/');
    await tab.page.goto(linkFor(desk.auditor));
    await tab.button('Auditor').click();
    expect(tab.address).toBe('/');
    await tab.button('Sign out').click();
    await tab.sees('Sign in to Ostiary');
    await tab.page.reload();
    await tab.sees('Sign in to Ostiary');
    expect(await tab.faults()).toEqual([]);
  });

  test.each([
    ['a pasted token', (tab) => tab.filter('Token', ` Bearer ${desk.auditor.token} `)],
    ['a pasted link', (tab) => tab.filter('Token', linkFor(desk.auditor))],
    ['a link opened in the tab', (tab) => tab.page.goto(linkFor(desk.auditor))],
  ])('keeps a shared view through %s', async (_, signIn) => {
    const tab = await desk.open(null, SHARED);
    await signIn(tab);
    await tab.sees('No calls match');
    expect(tab.address).toBe(SHARED);
    expect(await tab.field('Account').inputValue()).toBe('a|b');
  });

  test('says why a token is not accepted', async () => {
    const tab = await desk.open(null);
    await tab.filter('Token', 'contraseña…');
    await tab.sees('This is not a whole token');
    await tab.filter('Token', (await newCaller('pro')).token);
    await tab.sees('operator tokens only');
    tab.allowFailedRequests();
  });

  test('goes back to sign-in when the token has expired, and then carries on', async () => {
    const tab = await desk.open(desk.admin, SHARED);
    const token = await signOperatorToken(SECRET, { name: 'brief', role: 'admin' }, 2000);
    await tab.page.goto(`${tab.page.url()}#token=${token}`);
    await eventually(
      async () => (await desk.gateway.admin({ token }, 'GET', '/me')).status === 401,
    );
    await tab.page.evaluate('window.dispatchEvent(new Event("visibilitychange"))');
    await tab.sees('Your token has expired');
    expect(await tab.faults()).toEqual([]);

    await tab.filter('Token', desk.admin.token);
    await tab.sees('No calls match');
    tab.allowFailedRequests();
  });

  test('checks ID tokens, and keeps a session in the embedded database', async () => {
    const { gateway, admin } = desk;
    const [issuer, stranger] = [await MockIssuer.start(), await MockIssuer.start()];
    const client = { clientId: 'console', clientSecret: 'secret', url: gateway.adminUrl };
    const roles = { roleClaim: 'access.roles', roles: { auditor: 'readers' } };
    gateway.configure({ ...config, operators: { issuer: issuer.url, ...client, ...roles } });
    await gateway.admin(admin, 'POST', '/reload');

    const visitor = new Visitor();
    async function signInWith(changes, signer = issuer) {
      const { headers } = await visitor.fetch(`${gateway.adminUrl}/sign-in`);
      const { state, nonce } = Object.fromEntries(new URL(headers.get('location')).searchParams);
      const person = { preferred_username: 'nul\0 Ωμέγας', access: { roles: ['readers'] } };
      const claims = { iss: issuer.url, aud: 'console', nonce, ...person, ...changes };
      const idToken = signer.token(claims, { kid: issuer.keys[0].kid });
      issuer.redeem = () => ({ token_type: 'Bearer', access_token: 'x', id_token: idToken });
      const callback = { pathname: '/callback', search: `?code=x&state=${state}` };
      return visitor.finish(callback, gateway.adminUrl);
    }
    const me = () => visitor.fetch(`${gateway.adminUrl}/admin/v1/me`);

    try {
      for (const wrong of [
        { aud: 'other' },
        { nonce: 'other' },
        { exp: 1 },
        { iss: stranger.url },
      ]) {
        expect(await signInWith(wrong)).toBe('refused');
      }
      expect(await signInWith({}, stranger)).toBe('refused');
      expect((await me()).status).toBe(401);
      expect(await signInWith({})).toBe('done');
      expect(await (await me()).json()).toMatchObject({ name: 'nul\0 Ωμέγας', role: 'auditor' });

      const cookies = new Map(visitor.cookies);
      const headers = { origin: gateway.adminUrl };
      await visitor.fetch(`${gateway.adminUrl}/session`, { method: 'DELETE', headers });
      visitor.cookies = cookies;
      expect((await me()).status).toBe(401);
    } finally {
      await Promise.all([issuer.goDown(), stranger.goDown()]);
    }
  });
});
