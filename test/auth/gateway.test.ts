import { randomBytes } from 'node:crypto';
import { Gateway, newCaller, newOperator } from '../support/gateway.js';
import { AUDIENCE, MockIssuer } from '../support/issuer.js';
import { eventually, listen } from '../support/servers.js';

const METADATA = '/.well-known/oauth-protected-resource';

let issuer, skill, gateway;
const tokensSent = [];

function send(token) {
  tokensSent.push(token);
  return gateway.send({ token }, 'search');
}

const tokenWith = (claims?) => issuer.token({ scope: 'agents', plan: 'pro', ...claims });

beforeAll(async () => {
  issuer = await MockIssuer.start();
  await issuer.goDown();
  skill = await listen((_request, response) => response.end('found'));
  const { auth, introspection } = issuer;
  gateway = await Gateway.start(
    {
      name: 'Reference desk',
      auth: { ...auth, introspection, accountClaim: 'org', requiredScopes: ['agents'] },
      plans: { pro: { default: 'unlimited' } },
      skills: { search: { url: skill.url } },
    },
    { OSTIARY_LOG_LEVEL: 'debug' },
  );
});
afterAll(() => Promise.all([gateway.destroy(), issuer.goDown(), skill.close()]));

// These run in order: they bring the issuer up and down, read the log of it all, and restart.

test('the gateway starts without its issuer, and serves once that is up', async () => {
  expect(await send(tokenWith())).toMatchObject({
    status: 200,
    error: { code: -32603, data: { retryAfter: 2 } },
  });
  await issuer.comeBack();
  await eventually(async () => (await send(tokenWith())).result);
});

test('a 401 leads to the issuer', async () => {
  const { status, error, headers } = await gateway.send(null, 'search');
  expect([status, error.code]).toEqual([401, -32004]);
  const [, url] = /resource_metadata="([^"]+)"/.exec(headers.get('www-authenticate'));
  expect(await (await fetch(url)).json()).toEqual({
    resource: `${gateway.url}/api/v1/a2a`,
    resource_name: 'Reference desk',
    authorization_servers: [issuer.url],
    bearer_methods_supported: ['header'],
    scopes_supported: ['agents'],
  });
  expect((await gateway.get(`${METADATA}/mcp`)).body.resource).toBe(`${gateway.url}/mcp`);
});

test("an endpoint's challenge names its own URL, and a token for that opens it", async () => {
  const usage = `${gateway.url}/api/v1/usage`;
  const ask = (aud) => fetch(usage, { headers: { authorization: `Bearer ${tokenWith({ aud })}` } });
  const refused = await ask(`${gateway.url}/mcp`);
  const [, url] = /resource_metadata="([^"]+)"/.exec(refused.headers.get('www-authenticate'));
  expect((await (await fetch(url)).json()).resource).toBe(usage);
  const a2a = `${gateway.url}/api/v1/a2a`;
  expect([(await ask(usage)).status, (await ask(a2a)).status]).toEqual([200, 200]);
  expect((await send(tokenWith({ aud: a2a }))).status).toBe(200);
  expect((await send(tokenWith({ aud: usage }))).status).toBe(401);
});

test('a subject owns its task under any token, and a colleague does not', async () => {
  const member = { sub: 'user-17', org: 'acme', scope: 'agents', plan: 'pro' };
  const { result } = await send(issuer.opaqueToken(member));
  const getAs = (claims) =>
    gateway.rpc({ token: tokenWith(claims) }, 'tasks/get', { id: result.id });
  expect((await getAs(member)).result).toEqual(result);
  expect((await getAs({ ...member, sub: 'user-18' })).error.code).toBe(-32001);
});

test('the longest ids, hard to compress, can be stored', async () => {
  const id = () => randomBytes(900).toString('base64');
  const { result } = await send(tokenWith({ sub: id(), org: id(), azp: id() }));
  expect(result.status.state).toBe('completed');
});

test('wrong tokens get 401', async () => {
  const local = [await newCaller('pro'), await newOperator('admin')].map(({ token }) => token);
  const wrong = [{ aud: 'other' }, { aud: `${gateway.url}/mcp` }, { exp: 1 }, { scope: 'other' }];
  for (const token of [...local, ...wrong.map(tokenWith), 'made-up-opaque-token']) {
    expect(await send(token)).toMatchObject({ status: 401, error: { code: -32004 } });
  }
});

test('a token in the query or the body does not count', async () => {
  const token = tokenWith({ sub: 'misplaced' });
  tokensSent.push(token);
  const body = { jsonrpc: '2.0', id: 1, method: 'tasks/get', params: {}, access_token: token };
  const path = `/api/v1/a2a?access_token=${token}`;
  expect((await gateway.post(null, body, { path })).status).toBe(401);
});

test('known keys outlast the issuer', async () => {
  await issuer.goDown();
  expect((await send(tokenWith({ sub: 'new' }))).result.status.state).toBe('completed');
  expect((await send(issuer.opaqueToken())).error.code).toBe(-32603);
  expect(await gateway.isReady()).toBe(true);
});

test('the log says why, and holds no token or secret', async () => {
  expect(await gateway.stop()).toBe(0);
  const lines = gateway.log.split('\n').filter((line) => line.includes('Token refused'));
  expect(lines.map((line) => JSON.parse(line).msg)).toContain(
    `Token refused: wrong audience: got "other", expected "${AUDIENCE}" in aud`,
  );
  const secrets = [
    ...tokensSent.flatMap((token) => token.split('.')),
    issuer.introspection.clientSecret,
  ];
  expect(secrets.filter((secret) => gateway.log.includes(secret))).toEqual([]);
});

test('with a path in publicUrl, metadata is also where RFC 9728 puts it', async () => {
  const publicUrl = 'https://example.test/team/agents';
  const plans = { pro: { default: 'unlimited' } };
  gateway.configure({
    publicUrl,
    auth: issuer.auth,
    plans,
    skills: { search: { url: skill.url } },
  });
  await gateway.serve();
  const paths = [
    '/team/agents',
    '/team/agents/mcp',
    '/team/agents/api/v1/a2a',
    '',
    '/mcp',
    '/api/v1/a2a',
    '/team',
  ];
  const replies = await Promise.all(paths.map((path) => gateway.get(METADATA + path)));
  const resources = [publicUrl, `${publicUrl}/mcp`, `${publicUrl}/api/v1/a2a`];
  expect(replies.map(({ body }) => body.resource ?? body.status)).toEqual([
    ...resources,
    ...resources,
    404,
  ]);
  await gateway.stop();
});

test('without auth, it takes what "ostiary token" prints, and names no issuer', async () => {
  delete gateway.env.OSTIARY_SECRET;
  gateway.configure({
    plans: { pro: { default: 'unlimited' } },
    skills: { search: { url: skill.url } },
  });
  await gateway.serve();
  const { stdout } = await gateway.cli(['token', '--account', 'acme', '--plan', 'pro']);
  expect((await send(stdout.trim())).result.status.state).toBe('completed');
  expect((await send(tokenWith())).headers.get('www-authenticate')).not.toContain('metadata');
  expect((await gateway.get(METADATA)).status).toBe(404);
  expect((await gateway.get(`${METADATA}/mcp`)).status).toBe(404);
});
