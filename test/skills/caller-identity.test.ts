import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { decodeJwt } from 'jose';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { Gateway, newOperator } from '../support/gateway.js';
import { MockIssuer } from '../support/issuer.js';
import { startSkill } from '../support/mock-skill.js';
import { eventually, freePort } from '../support/servers.js';
import { startProxied } from '../support/upstreams/proxy.js';

let gateway, issuer, skill, mcp, admin, verifierPort, config;

async function reload(changes) {
  gateway.configure({ ...config, ...changes });
  expect((await gateway.admin(admin, 'POST', '/reload')).status).toBe(200);
}

beforeAll(async () => {
  [issuer, skill, mcp] = await Promise.all([MockIssuer.start(), startSkill(), startProxied('mcp')]);
  [admin, verifierPort, gateway] = [
    await newOperator('admin'),
    await freePort(),
    await Gateway.create(),
  ];
  issuer.redeem = (form) => ({ access_token: `for-${decodeJwt(form.get('subject_token')).sub}` });
  const headers = { Authorization: 'Bearer {caller.jwt}' };
  const url = `${skill.url}/echo`;
  const client = { clientId: 'gateway', clientSecret: 'the secret' };
  config = {
    auth: issuer.auth,
    plans: { pro: { default: '100/day' } },
    skills: {
      verified: { url: `http://127.0.0.1:${verifierPort}`, protocol: 'rest', headers },
      signed: { url, headers },
      traded: { url, oauth: { tokenUrl: `${issuer.url}/token`, ...client, exchange: true } },
    },
  };
  gateway.configure(config);
  await gateway.serve();
});
afterAll(() => Promise.all([gateway.destroy(), issuer.goDown(), skill.close(), mcp.close()]));

async function keyHolder(account) {
  const { body } = await gateway.admin(admin, 'POST', '/keys', { account, plan: 'pro' });
  return { account, token: body.key };
}

const lastHeaders = () => skill.calls.at(-1).headers;

async function jwtFor(caller) {
  await gateway.send(caller, 'signed');
  return lastHeaders().authorization.slice('Bearer '.length);
}

test("the manual's lines verify a caller, and refuse another service's token", async () => {
  const [, lines] = /```js\n(import \{ createRemoteJWKSet.*?)```/s.exec(
    readFileSync('docs/reference/skills.md', 'utf8'),
  );
  const origin = `http://127.0.0.1:${verifierPort}`;
  const program = `
    ${lines.replace('https://agents.example.com', gateway.url).replace('http://127.0.0.1:9003', origin)}
    import { createServer } from 'node:http';
    createServer(async (request, response) => {
      const caller = await callerOf(request).catch(() => void (response.statusCode = 401));
      response.setHeader('content-type', 'application/json').end(JSON.stringify(caller ?? {}));
    }).listen(${verifierPort}, '127.0.0.1');`;
  const service = spawn(process.execPath, ['--input-type=module', '-e', program], {
    stdio: 'inherit',
  });
  try {
    await eventually(() => fetch(origin).catch(() => false));
    const { result } = await gateway.send(await keyHolder('acme'), 'verified', {
      parts: [{ kind: 'data', data: {} }],
    });
    expect(result.artifacts[0].parts[0].data).toMatchObject({ account: 'acme', plan: 'pro' });

    const authorization = `Bearer ${await jwtFor(issuer.caller('pro'))}`;
    expect((await fetch(origin, { headers: { authorization } })).status).toBe(401);
    expect((await fetch(origin)).status).toBe(401);
  } finally {
    service.kill();
  }
});

test('the gateway refuses its own token, even if auth names it as an issuer', async () => {
  const token = await jwtFor(issuer.caller('pro'));
  const jwksUri = `${gateway.url}/.well-known/jwks.json`;
  await reload({ auth: { issuer: gateway.url, audience: skill.url, planClaim: 'plan', jwksUri } });
  const { status, raw } = await gateway.send({ token }, 'signed');
  await reload();
  expect([status, raw]).toEqual([401, expect.stringContaining('signed it for a service')]);
});

test('sync signs as the gateway, and look-ups and calls as their caller', async () => {
  const headers = { who: '{caller.jwt}' };
  const services = { tools: { mcp: `${mcp.url}/mcp`, include: 'shout', resources: '*', headers } };
  const signedFor = () => {
    const claims = mcp.requests.splice(0).map((request) => decodeJwt(request.headers.who));
    return [...new Set(claims.map(({ sub, account, aud }) => `${sub} ${account} ${aud}`))];
  };
  gateway.configure({ ...config, services });
  expect(await gateway.cli(['sync'])).toMatchObject({ code: 0 });
  expect(signedFor()).toEqual([`${gateway.url} undefined ${mcp.url}`]);
  expect(readFileSync(`${gateway.folder}/ostiary.lock.json`, 'utf8')).not.toContain('eyJ');

  await reload({ services });
  const client = await MCP_CLIENTS['1.x'](gateway, withToken(issuer.caller('pro', 'ann')));
  await client.listResources();
  expect(signedFor()).toEqual([`ann ann ${mcp.url}`]);
  await client.close();
});

test('a reload that uses a new claim finds it in a token that was cached without it', async () => {
  const [caller, other] = [
    { token: issuer.token({ plan: 'pro', team: 'hr' }) },
    issuer.caller('pro'),
  ];
  await gateway.send(caller, 'signed');
  const byTeam = { url: `${skill.url}/echo`, headers: { team: '{caller.claims.team}' } };
  await reload({ skills: { ...config.skills, byTeam } });
  await gateway.send(caller, 'byTeam');
  expect(lastHeaders().team).toBe('hr');

  await gateway.send(other, 'byTeam');
  expect(skill.callsBy(other)).toEqual([]);
  const { body } = await gateway.admin(admin, 'GET', `/calls?account=${other.account}`);
  expect(body.items).toMatchObject([{ outcome: 'unavailable', billable: false }]);
});

test("an issuer's token is traded and not logged, and a key is never sent", async () => {
  const caller = issuer.caller('pro', 'bob');
  await gateway.send(caller, 'traded');
  expect(lastHeaders().authorization).toBe('Bearer for-bob');

  const { raw } = await gateway.send(await keyHolder('initech'), 'traded');
  expect(raw).toContain("needs the caller's access token");
  const client = await MCP_CLIENTS['1.x'](gateway, withToken(await keyHolder('initech')));
  const { content } = await client.callTool({ name: 'traded', arguments: { text: 'hello' } });
  await client.close();
  expect(content[0].text).toContain("needs the caller's access token");
  expect(issuer.requests.token).toBe(1);
  expect(gateway.log).not.toContain(caller.token.split('.')[2]);
});

test("with several issuers, tokenUrl gets only the named one's tokens", async () => {
  const partner = await MockIssuer.start();
  const auth = [issuer.auth, { ...partner.auth, name: 'partner' }];
  gateway.configure({ ...config, auth });
  const { body } = await gateway.admin(admin, 'POST', '/reload');
  expect(JSON.stringify(body)).toContain('skills.traded.oauth.issuer: is missing');

  const { url, oauth } = config.skills.traded;
  await reload({ auth, skills: { traded: { url, oauth: { ...oauth, issuer: issuer.url } } } });
  const before = issuer.requests.token;
  const { raw } = await gateway.send(partner.caller('pro'), 'traded');
  await partner.goDown();
  expect(raw).toContain("needs the caller's access token");
  expect(issuer.requests.token).toBe(before);
  await gateway.send(issuer.caller('pro', 'cy'), 'traded');
  expect(lastHeaders().authorization).toBe('Bearer for-cy');
});

test('check warns of an exchange beside signIn', async () => {
  const signIn = { clientId: 'portal', clientSecret: 'another secret' };
  gateway.configure({ ...config, auth: { ...issuer.auth, signIn } });
  const { stderr } = await gateway.cli(['check']);
  expect(stderr).toMatch(/skills\.traded\.oauth\.exchange: a client that connects through signIn/);
});
