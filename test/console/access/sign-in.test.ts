import { describeOnPostgres } from '../../support/databases.js';
import { Visitor } from '../../support/identity-provider.js';
import { queryOnce } from '../../support/postgres.js';
import { eventually, inParallel } from '../../support/servers.js';
import { logged, meAt, SESSION, startReplicas } from '../support/sign-in.js';

describeOnPostgres("operators' sign-in over HTTP, on two replicas", (database) => {
  let provider, first, second, env, admin, configure, statuses;
  const sql = (text) => queryOnce(env.DATABASE_URL, text);

  /** The sign-in begins on one replica, and ends on the other. */
  async function signedIn(id) {
    const visitor = new Visitor();
    const callback = await visitor.callbackFor(id, first.adminUrl);
    expect(await visitor.finish(callback, second.adminUrl)).toBe('done');
    return visitor;
  }

  async function reloadWith(keys?) {
    configure(keys);
    expect((await first.admin(admin, 'POST', '/reload')).status).toBe(200);
  }

  beforeAll(async () => {
    ({ provider, first, second, env, admin, configure, statuses } = await startReplicas(database));
  });
  afterEach(() => (provider.intercept = undefined));
  afterAll(() => Promise.all([first?.destroy(), second?.destroy(), provider?.close()]));

  test('a session is taken only from the console, and never by the public listener', async () => {
    const visitor = await signedIn('ada');
    const statusOf = async (method, path, headers) =>
      (await visitor.fetch(first.adminUrl + path, { method, headers })).status;
    const foreign = [
      { 'sec-fetch-site': 'same-site' },
      { 'sec-fetch-site': 'cross-site' },
      { origin: first.url },
      { origin: 'null' },
    ];
    for (const headers of foreign) expect(await statusOf('GET', '/admin/v1/me', headers)).toBe(403);
    for (const headers of [...foreign, {}, { 'sec-fetch-site': 'none' }]) {
      expect(await statusOf('POST', '/admin/v1/reload', headers)).toBe(403);
      expect(await statusOf('DELETE', '/session', headers)).toBe(403);
    }
    expect((await visitor.fetch(`${first.url}/api/v1/usage`)).status).toBe(401);
    expect((await visitor.fetch(`${first.url}/sign-in`)).status).toBe(404);
    expect(await statusOf('GET', '/admin/v1/me', { authorization: 'Bearer wrong' })).toBe(401);
    expect(await statusOf('GET', '/admin/v1/me', { authorization: 'Basic YTpi' })).toBe(200);
    expect(await statusOf('DELETE', '/session', { origin: first.adminUrl })).toBe(204);
    expect(await statuses(visitor)).toEqual([401, 401]);
  });

  test('an auditor changes nothing, and an unverified address is not a name', async () => {
    const options = { method: 'POST', headers: { origin: first.adminUrl } };
    const refused = await (
      await signedIn('ben')
    ).fetch(`${first.adminUrl}/admin/v1/reload`, options);
    expect((await refused.json()).detail).toContain('Only an admin');
    expect(await (await meAt(first, await signedIn('dee'))).json()).toMatchObject({ name: 'dee' });
  });

  test('a session expires, and nobody keeps more than 20', async () => {
    const oldest = await signedIn('ben');
    await sql(`INSERT INTO operator_sessions
      SELECT gen_random_uuid(), n, 'ben', 'ben', '{}', now() + interval '9 hours'
      FROM generate_series(1, 19) n`);
    const newest = await signedIn('ben');
    expect([await statuses(oldest), await statuses(newest)].flat()).toEqual([401, 401, 200, 200]);
    const stored = JSON.stringify(await sql('SELECT * FROM operator_sessions'));
    expect(stored + first.log + second.log).not.toContain(newest.cookies.get(SESSION).slice(0, 43));

    await sql("UPDATE operator_sessions SET expires_at = now() - interval '1 second'");
    expect(await statuses(newest)).toEqual([401, 401]);
    // A session that only looked expired, because the clock had stepped, works again.
    await sql("UPDATE operator_sessions SET expires_at = now() + interval '1 hour'");
    expect(await statuses(newest)).toEqual([200, 200]);
    await sql('DELETE FROM operator_sessions');
  });

  test("an admin ends someone else's session by its id", async () => {
    const [ended, kept] = [await signedIn('ada'), await signedIn('ada')];
    const { tokenId } = await (await meAt(first, ended)).json();
    expect((await first.cli(['keys', 'revoke', tokenId])).code).toBe(0);
    await eventually(async () => (await statuses(ended)).every((status) => status === 401));
    expect(await statuses(kept)).toEqual([200, 200]);
  });

  test('a made-up cookie is refused without the database', async () => {
    await sql('ALTER TABLE operator_sessions RENAME TO hidden');
    try {
      for (const value of ['x', `${'a'.repeat(43)}.${'b'.repeat(43)}`, 'é'.repeat(87)]) {
        const headers = { cookie: `other=1; ${SESSION}=${value}` };
        expect((await meAt(first, new Visitor(), { headers })).status).toBe(401);
      }
    } finally {
      await sql('ALTER TABLE hidden RENAME TO operator_sessions');
    }
  });

  test("a provider's outage is named, and sessions outlast it", async () => {
    const [staying, arriving] = [await signedIn('ada'), new Visitor()];
    const callback = await arriving.callbackFor('ben', first.adminUrl);
    // The metadata may be due to be read again, and a failure of that would outlast the outage.
    provider.intercept = ({ url }, response) =>
      !url.startsWith('/.well-known/') && response.writeHead(503).end();
    expect(await arriving.finish(callback, first.adminUrl)).toBe('unavailable');
    await logged(first, 'answered HTTP 503');
    expect(await statuses(staying)).toEqual([200, 200]);
    provider.intercept = undefined;
    expect(await arriving.finish(callback, first.adminUrl)).toBe('done');
  });

  test('a client that is registered for Basic only signs in', async () => {
    // oidc-provider itself takes a secret either way.
    provider.intercept = ({ url, headers }, response) =>
      url === '/token' &&
      !headers.authorization &&
      response
        .writeHead(401, { 'content-type': 'application/json' })
        .end('{"error":"invalid_client"}');
    expect(await statuses(await signedIn('ada'))).toEqual([200, 200]);
  });

  test('beginning stores nothing and asks nothing, and wrong codes are rationed', async () => {
    const stranger = new Visitor();
    const headers = { 'x-forwarded-for': 'a stranger' };
    provider.paths.length = 0;
    provider.intercept = ({ url }, response) =>
      url === '/token' &&
      response
        .writeHead(400, { 'content-type': 'application/json' })
        .end('{"error":"invalid_grant"}');
    let attempts = 0;
    async function tryWrongCode() {
      const { headers: begun } = await stranger.fetch(`${second.adminUrl}/sign-in`);
      const state = new URL(begun.get('location')).searchParams.get('state');
      const cookie = begun.getSetCookie()[0].split(';')[0];
      const query = new URLSearchParams({ state, code: 'x', iss: provider.operators.issuer });
      const url = `${second.adminUrl}/callback?${query}`;
      attempts++;
      const reply = await stranger.fetch(url, { headers: { ...headers, cookie } });
      return reply.headers.get('location');
    }
    await eventually(
      async () => (await inParallel(20, tryWrongCode)).includes('/#sign-in=unavailable'),
      100_000,
    );
    expect(provider.paths.filter((path) => path === '/token').length).toBeLessThan(attempts);
    expect(provider.paths.filter((path) => path !== '/token').length).toBeLessThanOrEqual(2);
    provider.intercept = undefined;
    await signedIn('ada');
  });

  test('a reload applies to those who are signed in', async () => {
    const [ada, ben] = [await signedIn('ada'), await signedIn('ben')];
    await reloadWith({ roles: { auditor: 'platform' } });
    expect(await (await meAt(second, ada)).json()).toMatchObject({ role: 'auditor' });
    expect(await statuses(ben)).toEqual([401, 401]);

    await reloadWith({ clientSecret: 'another secret' });
    expect(await statuses(ada)).toEqual([401, 401]);
    const callback = await ben.callbackFor('ben', first.adminUrl);
    expect(await ben.finish(callback, first.adminUrl)).toBe('refused');
    await logged(first, 'invalid_client');

    await reloadWith({ url: 'https://admin.test/' });
    const { headers } = await ada.fetch(`${first.adminUrl}/sign-in`);
    expect(headers.get('set-cookie')).toMatch(/^__Host-.*; HttpOnly; SameSite=Lax; Secure$/);
    expect(Object.fromEntries(new URL(headers.get('location')).searchParams)).toMatchObject({
      redirect_uri: 'https://admin.test/callback',
      code_challenge_method: 'S256',
      scope: 'openid email groups',
    });
  });
});
