import { AgentCard } from '@a2a-js/sdk';
import { Gateway } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, inParallel } from '../support/servers.js';
import {
  admin,
  App,
  configWith,
  connect,
  Customer,
  mcp,
  newKey,
  postForm,
  REDIRECT,
  register,
} from './support.js';

let gateway, skill, key, customer, app;

beforeAll(async () => {
  skill = await startSkill({
    documents: ({ url }, response) =>
      answer(response, {
        client_id: skill.url + url,
        client_name: '<b>Notes</b>',
        redirect_uris: [REDIRECT, 'https://app.example/back'],
      }),
  });
  gateway = await Gateway.start(configWith(skill));
  key = await newKey(gateway);
  customer = await Customer.withKey(gateway, key);
  app = await App.register(gateway);
});
afterAll(() => Promise.all([gateway.destroy(), skill.close()]));

const statusOf = async (tokens) => (await mcp(gateway, tokens, '/mcp')).status;

describe('discovery', () => {
  test('leads from a 401 to the token endpoint', async () => {
    const challenge = (await mcp(gateway, null, '/mcp')).headers.get('www-authenticate');
    const resource = await (await fetch(/resource_metadata="([^"]+)"/.exec(challenge)[1])).json();
    expect(resource).toMatchObject({
      resource: `${gateway.url}/mcp`,
      authorization_servers: [gateway.url],
    });
    expect((await gateway.get('/.well-known/oauth-authorization-server')).body).toMatchObject({
      issuer: gateway.url,
      token_endpoint: `${gateway.url}/oauth/token`,
      code_challenge_methods_supported: ['S256'],
    });
  });

  test('is first on the agent card', async () => {
    const { body } = await gateway.get('/.well-known/agent-card.json');
    expect(body.security).toEqual([{ oauth: [] }, { bearer: [] }]);
    expect(body.securitySchemes.oauth.flows.authorizationCode.tokenUrl).toBe(
      `${gateway.url}/oauth/token`,
    );
  });

  test("is on the extended card in the form that A2A 1.0's official client reads", async () => {
    const options = { headers: { 'a2a-version': '1.0' } };
    const { result } = await gateway.rpc(
      await app.connect(customer),
      'GetExtendedAgentCard',
      {},
      options,
    );
    expect(
      result.securitySchemes.oauth.oauth2SecurityScheme.flows.authorizationCode.pkceRequired,
    ).toBe(true);
    const reread = AgentCard.toJSON(AgentCard.fromJSON(result)).securitySchemes.oauth;
    expect(result.securitySchemes.oauth).toMatchObject(reread);
    expect(reread.oauth2SecurityScheme.flows.authorizationCode.tokenUrl).toBe(
      `${gateway.url}/oauth/token`,
    );
  });

  test('lets other origins call the token endpoint, but not read the consent page', async () => {
    const preflight = await fetch(`${gateway.url}/oauth/token`, { method: 'OPTIONS' });
    expect(preflight.headers.get('access-control-allow-origin')).toBe('*');
    const { headers, status } = await customer.fetch(app.authorizeUrl());
    expect([status, headers.get('access-control-allow-origin')]).toEqual([200, null]);
    expect(headers.get('content-security-policy')).toContain("frame-ancestors 'none'");
  });
});

describe('registration', () => {
  test('gives a public client a short id that names it', async () => {
    const { status, body } = await register(gateway, {
      client_name: 'Claude Code',
      token_endpoint_auth_method: 'client_secret_post',
    });
    expect([status, body.token_endpoint_auth_method, body.client_secret]).toEqual([
      201,
      'none',
      undefined,
    ]);
    expect(body.client_id).toMatch(/^client_Claude_Code\.[\w.-]{34}$/);
  });

  test.each([
    [['http://example.com/callback']],
    [['http://localhost.example.com/']],
    [['http://127.0.0.1:80@example.com/']],
    [['javascript:alert(1)']],
    [['https:app.example/../../elsewhere']],
    [['https:/app.example/back']],
    [['x-safari-https://app.example/back']],
    [['microsoft-edge:https://app.example/back']],
    [['https://example.com/#top']],
    [['/callback']],
    [[]],
    [undefined],
  ])('refuses the redirect URIs %j', async (redirect_uris) => {
    const { status, body } = await register(gateway, { redirect_uris });
    expect([status, body.error]).toEqual([400, 'invalid_redirect_uri']);
  });

  test.each(['[]', '{', '{"client_name":5}'])('refuses the body %s', async (body) => {
    const reply = await gateway.post(null, body, { path: '/oauth/register' });
    expect([reply.status, reply.error]).toEqual([400, 'invalid_client_metadata']);
  });

  test('keeps a name in any script, without its invisible characters', async () => {
    const named = await App.register(gateway, { client_name: '\u3164メモ_1.0 \u202e~\0<i>' });
    const page = await (await customer.fetch(named.authorizeUrl())).text();
    expect(page).toContain('Connect メモ_1.0 ~&lt;i&gt;?');
  });
});

describe('authorization', () => {
  test('sends a stranger to sign in, and then back', async () => {
    const { headers } = await new Customer().fetch(app.authorizeUrl());
    const signIn = new URL(headers.get('location'), gateway.url);
    expect(signIn.pathname).toBe('/portal/sign-in');
    expect(gateway.url + signIn.searchParams.get('next')).toBe(app.authorizeUrl());
  });

  test('answers with the state and the issuer, whether it is allowed or denied', async () => {
    const common = { state: 'a b&c', iss: gateway.url };
    const answerTo = async (decision) =>
      Object.fromEntries((await app.ask(customer, { decision })).searchParams);
    expect(await answerTo('allow')).toEqual({ ...common, code: expect.any(String) });
    expect(await answerTo('deny')).toEqual({ ...common, error: 'access_denied' });
  });

  test.each([
    ['http://127.0.0.1:51234/callback', 200],
    ['http://127.0.0.1/callback', 200],
    ['https://app.example/back?a=1', 200],
    ['cursor://app/back', 200],
    ['http://localhost:4000/callback', 400],
    ['http://127.0.0.1:4000/callback/', 400],
    ['http://127.0.0.1:4000/callback?a', 400],
    ['http://127.0.0.1:99999/callback', 400],
    ['https://app.example:8443/back?a=1', 400],
    ['https://app.example/back', 400],
  ])('answers the redirect URI %s with a page of status %i', async (redirect_uri, status) => {
    const redirect_uris = [REDIRECT, 'https://app.example/back?a=1', 'cursor://app/back'];
    const other = await App.register(gateway, { redirect_uris });
    expect((await customer.fetch(other.authorizeUrl({ redirect_uri }))).status).toBe(status);
  });

  test('shows a page for a client id that was changed', async () => {
    const reply = await customer.fetch(
      app.authorizeUrl({ client_id: app.id.replace('Notes', 'Claude') }),
    );
    expect([reply.status, await reply.text()]).toEqual([
      400,
      expect.stringContaining('invalid_client'),
    ]);
  });

  test.each([
    [{ response_type: 'token' }, 'unsupported_response_type'],
    [{ code_challenge: undefined }, 'invalid_request'],
    [{ code_challenge: 'short' }, 'invalid_request'],
    [{ code_challenge_method: 'plain' }, 'invalid_request'],
    [{ code_challenge_method: undefined }, 'invalid_request'],
    [{ response_type: ['code', 'code'] }, 'invalid_request'],
    [{ resource: 'https://elsewhere.example/mcp' }, 'invalid_target'],
  ])('tells a local app about %j', async (changes, error) => {
    const back = new URL((await customer.fetch(app.authorizeUrl(changes))).headers.get('location'));
    expect(back.origin + back.pathname).toBe(REDIRECT);
    expect(Object.fromEntries(back.searchParams)).toMatchObject({
      error,
      state: 'a b&c',
      iss: gateway.url,
    });
  });

  test('is no open redirector: an error goes to another site only by a link', async () => {
    const redirect_uri = 'https://app.example/back';
    const hosted = await App.register(gateway, { redirect_uris: [redirect_uri] });
    const reply = await customer.fetch(
      hosted.authorizeUrl({ redirect_uri, response_type: 'token' }),
    );
    expect([reply.status, reply.headers.get('location')]).toEqual([400, null]);
    expect(await reply.text()).toContain(`href="${redirect_uri}?error=unsupported_response_type`);
  });

  test('redirects nobody who has not signed in, even to a local app', async () => {
    const reply = await new Customer().fetch(app.authorizeUrl({ response_type: 'token' }));
    expect([reply.status, reply.headers.get('location')]).toEqual([400, null]);
    expect(await reply.text()).toContain(`href="${REDIRECT}?error=unsupported_response_type`);
  });

  test('sends no redirect that would overflow the header buffer of a proxy', async () => {
    const long = '!'.repeat(2500);
    const replies = [
      await new Customer().fetch(`${app.authorizeUrl()}&extra=${long}`),
      await customer.fetch(`${app.authorizeUrl({ state: [], response_type: 'x' })}&state=${long}`),
      await new Customer().submit(gateway, '/portal/sign-out', { next: `/portal?${long}` }),
    ];
    for (const { status, headers } of replies) {
      expect([status, headers.get('location')]).toEqual([400, null]);
    }
  });

  test('takes an answer only from the session that was asked, on its own page', async () => {
    const fields = { ...(await customer.consentForm(app.authorizeUrl())), decision: 'allow' };
    const answerBy = async (who, origin?) =>
      (await who.submit(gateway, '/oauth/consent', fields, origin)).status;
    expect(await answerBy(await Customer.withKey(gateway, key))).toBe(400);
    expect(await answerBy(new Customer())).toBe(400);
    expect(await answerBy(customer, 'https://elsewhere.example')).toBe(403);
    expect(await answerBy(customer)).toBe(303);
  });

  test('knows a client by its document, and the ledger names it', async () => {
    const published = new App(gateway, `${skill.url}/documents/notes.json`);
    const redirect_uri = 'https://app.example/back';
    const page = await (await customer.fetch(published.authorizeUrl({ redirect_uri }))).text();
    expect(page).toContain('Connect &lt;b&gt;Notes');
    expect(page).toContain('An app can give itself any name');
    const { result } = await gateway.send(await published.connect(customer), 'read');
    const { items } = await admin(gateway, 'GET', `/calls?account=${key.account}`);
    expect(items.find(({ id }) => id === result.id)).toMatchObject({
      client: published.id,
      credential: expect.stringMatching(/^grant_/),
      plan: 'pro',
    });
  });

  test('lets a person through while strangers hold every fetch that they may', async () => {
    const abort = new AbortController();
    const visit = (path, options?) =>
      new Customer().fetch(new App(gateway, skill.url + path).authorizeUrl(), options);
    const stalled = inParallel(4, (n) =>
      visit(`/hang/${n}`, { signal: abort.signal }).catch(() => null),
    );
    await eventually(() => skill.calls.filter(({ url }) => url.startsWith('/hang')).length === 4);
    expect((await visit('/documents/late.json')).headers.get('location')).toContain(
      '/portal/sign-in',
    );
    const tokens = await new App(gateway, `${skill.url}/documents/late.json`).connect(customer);
    expect(await statusOf(tokens)).toBe(200);
    abort.abort();
    await stalled;
  });
});

describe('the token endpoint', () => {
  test.each([
    [{ code_verifier: 'x'.repeat(43) }, 'invalid_grant'],
    [{ code_verifier: undefined }, 'invalid_request'],
    [{ code: 'made-up' }, 'invalid_grant'],
    [{ redirect_uri: 'http://127.0.0.1:4001/callback' }, 'invalid_grant'],
    [{ client_id: 'https://other.example/client.json' }, 'invalid_grant'],
    [{ client_id: 'unknown' }, 'invalid_client'],
    [{ client_secret: 'secret' }, 'invalid_client'],
    [{ grant_type: 'client_credentials' }, 'unsupported_grant_type'],
    [{ resource: 'https://elsewhere.example' }, 'invalid_target'],
  ])('refuses %j, and the code still works for its client', async (changes, error) => {
    const back = await app.ask(customer);
    expect(await app.redeem(back, changes)).toMatchObject({ status: 400, body: { error } });
    const { body, headers } = await app.redeem(back);
    expect(body).toMatchObject({ token_type: 'Bearer', expires_in: expect.any(Number) });
    expect(headers.get('cache-control')).toBe('no-store');
  });

  test('ends the grant when its code is used again', async () => {
    const back = await app.ask(customer);
    const token = (await app.redeem(back)).body.access_token;
    expect(await statusOf({ token })).toBe(200);
    expect((await app.redeem(back)).error).toBe('invalid_grant');
    expect(await statusOf({ token })).toBe(401);
  });

  test('takes no kind of token for another, and none for another client', async () => {
    const tokens = await app.connect(customer);
    expect(await statusOf({ token: tokens.refresh_token })).toBe(401);
    expect(await statusOf({ token: tokens.refresh_token.replace('ostr_', 'osta_') })).toBe(401);
    expect((await app.refresh({ refresh_token: tokens.token })).error).toBe('invalid_grant');
    expect((await (await App.register(gateway)).refresh(tokens)).error).toBe('invalid_grant');
    expect((await gateway.admin(tokens, 'GET', '/keys')).status).toBe(401);
    expect(await statusOf(await app.refresh(tokens))).toBe(200);
    expect(gateway.log).not.toMatch(/ost[ar]_/);
  });

  test.each(['access_token', 'refresh_token'])('revokes a grant by its %s', async (kind) => {
    const tokens = await app.connect(customer);
    const revoke = (token, client_id) => postForm(gateway, '/oauth/revoke', { token, client_id });
    expect((await revoke('made-up', app.id)).status).toBe(200);
    expect((await revoke(tokens[kind], 'another')).status).toBe(400);
    expect(await statusOf(tokens)).toBe(200);
    expect((await revoke(tokens[kind], app.id)).status).toBe(200);
    expect(await statusOf(tokens)).toBe(401);
    expect((await app.refresh(tokens)).error).toBe('invalid_grant');
  });
});

describe('what a grant allows', () => {
  const toolsOf = async (tokens, path = '/mcp') =>
    (await mcp(gateway, tokens, path)).result.tools.map(({ name }) => name).sort();

  test.each([
    ['', [200, 200, 200, 200, 200]],
    ['/mcp/?tools=search', [200, 200, 200, 401, 401]],
    ['/mcp/read', [401, 200, 401, 401, 401]],
    ['/api/v1/a2a', [401, 401, 401, 200, 401]],
    ['/api/v1', [401, 401, 401, 200, 200]],
  ])('a token for the resource "%s" works only at and below it', async (path, statuses) => {
    const tokens = await app.connect(customer, { resource: gateway.url + path });
    const replies = await Promise.all([
      ...['/mcp', '/mcp/read', '/mcp/write'].map((each) => mcp(gateway, tokens, each)),
      gateway.send(tokens, 'read'),
      gateway.get('/api/v1/usage', { headers: { authorization: `Bearer ${tokens.token}` } }),
    ]);
    expect(replies.map(({ status }) => status)).toEqual(statuses);
  });

  test('a refresh may ask for a narrower resource, but not a wider one', async () => {
    const tokens = await app.connect(customer, { resource: `${gateway.url}/mcp` });
    expect((await app.refresh(tokens, { resource: gateway.url })).error).toBe('invalid_target');
    const narrower = await app.refresh(tokens, { resource: `${gateway.url}/mcp/read` });
    expect([await statusOf(narrower), await toolsOf(narrower, '/mcp/read')]).toEqual([
      401,
      ['read'],
    ]);
  });

  test.each([
    [undefined, {}, ['read', 'search', 'write']],
    [undefined, { readOnly: 'on' }, ['read', 'search']],
    [undefined, { service: ['read', 'write'] }, ['read', 'write']],
    [undefined, { service: ['read', 'write'], readOnly: 'on' }, ['read']],
    [['wri*'], {}, ['write']],
    [['wri*'], { service: ['read', 'write'] }, ['write']],
    [['wri*'], { readOnly: 'on' }, []],
  ])('a key for %j, narrowed by %j, has %j', async (skills, choices, allowed) => {
    const { tokens } = await connect(gateway, await newKey(gateway, { skills }), choices);
    expect(await toolsOf(tokens)).toEqual(allowed);
    for (const id of ['read', 'search', 'write']) {
      expect((await gateway.send(tokens, id)).status).toBe(allowed.includes(id) ? 200 : 403);
    }
  });

  test('a token for one service has no skill that its key lacks, and the page offers none', async () => {
    const limited = await Customer.withKey(
      gateway,
      await newKey(gateway, { skills: ['read', 'search'] }),
    );
    const page = await (await limited.fetch(app.authorizeUrl())).text();
    expect([...page.matchAll(/name="service" value="(\w+)"/g)].map(([, id]) => id)).toEqual([
      'read',
      'search',
    ]);
    const tokens = await app.connect(limited, { resource: `${gateway.url}/mcp/write` });
    expect(await toolsOf(tokens, '/mcp/write')).toEqual([]);
  });

  test("other skills' tasks stay out of reach, by id, by list and by retry", async () => {
    const owner = await Customer.withKey(gateway, await newKey(gateway));
    const [wide, narrow] = [await app.connect(owner), await app.connect(owner, { readOnly: 'on' })];
    const written = (await gateway.send(wide, 'write', { messageId: 'once' })).result;
    const read = (await gateway.send(wide, 'read')).result;
    const { error } = await gateway.rpc(narrow, 'tasks/get', { id: written.id });
    expect(error.message).toContain('the grant does not include the skill "write"');
    expect((await gateway.send(narrow, 'write', { messageId: 'once' })).status).toBe(403);
    const { result } = await gateway.rpc(
      narrow,
      'ListTasks',
      {},
      { headers: { 'a2a-version': '1.0' } },
    );
    expect(result.tasks.map(({ id }) => id)).toEqual([read.id]);
  });
});

describe('a reload', () => {
  const reload = (changes) => {
    gateway.configure({ ...configWith(skill), ...changes });
    return admin(gateway, 'POST', '/reload', {});
  };
  afterAll(() => reload({}));

  test('takes a skill from read-only grants once it is no longer read-only', async () => {
    const tokens = await app.connect(customer, { readOnly: 'on' });
    expect((await gateway.send(tokens, 'read')).status).toBe(200);
    await reload({ skills: { read: { url: `${skill.url}/echo` } } });
    expect((await gateway.send(tokens, 'read')).status).toBe(403);
  });

  test("does not read a * in a read-only skill's id as a pattern", async () => {
    const { read, write } = configWith(skill).skills;
    await reload({ skills: { 'w*': read, write } });
    expect(
      (await gateway.send(await app.connect(customer, { readOnly: 'on' }), 'write')).status,
    ).toBe(403);
  });

  test('lists an issuer without signIn ahead of the gateway', async () => {
    await reload({ auth: { issuer: skill.url, audience: 'gateway', requiredScopes: ['call'] } });
    expect((await gateway.get('/.well-known/oauth-protected-resource/mcp')).body).toMatchObject({
      authorization_servers: [skill.url, gateway.url],
      scopes_supported: ['call'],
    });
  });

  test('that turns documents off sends clients to register, and keeps their grants', async () => {
    await reload({});
    const published = new App(gateway, `${skill.url}/documents/kept.json`);
    const tokens = await published.connect(customer);
    await reload({ clientDocuments: false });
    const { body } = await gateway.get('/.well-known/oauth-authorization-server');
    expect(body.client_id_metadata_document_supported).toBe(false);
    expect((await customer.fetch(published.authorizeUrl())).status).toBe(400);
    expect(await statusOf(await published.refresh(tokens))).toBe(200);
  });

  test('that turns the portal off stops its routes and its tokens', async () => {
    const tokens = await app.connect(customer);
    expect(await statusOf(tokens)).toBe(200);
    await reload({ portal: false });
    const replies = [
      await gateway.get('/.well-known/oauth-authorization-server'),
      await register(gateway),
      await customer.fetch(app.authorizeUrl()),
    ];
    expect([...replies.map(({ status }) => status), await statusOf(tokens)]).toEqual([
      404, 404, 404, 401,
    ]);
  });
});
