import 'reflect-metadata';
import { createLocalJWKSet, decodeJwt, jwtVerify } from 'jose';
import { text as bodyOf } from 'node:stream/consumers';
import { skillSchema } from '../../../src/catalog/file/skill-schema.js';
import { CallerJwts } from '../../../src/identity/tokens/caller-jwts.js';
import { Environment } from '../../../src/platform/environment.js';
import { parseJsonObject } from '../../../src/platform/json/json.js';
import { destinationMaker } from '../../../src/upstreams/transport/destination.js';
import {
  ExchangedTokens,
  MAX_KEPT_TOKENS,
} from '../../../src/upstreams/transport/token-exchange.js';
import { SECRET } from '../../support/callers.js';
import { answer } from '../../support/mock-skill.js';
import { eventually, inParallel, listen } from '../../support/servers.js';
import { PROTOCOLS, startProxied } from '../../support/upstreams/proxy.js';
import { billed, call, forThisTest, requestWith, skillAt, stopClock } from '../harness.js';

const ISSUER = 'https://gateway.test';
const signerWith = (secret) =>
  new CallerJwts({ current: { publicUrl: ISSUER } }, new Environment({ OSTIARY_SECRET: secret }));
const signer = signerWith(SECRET);

async function start(protocol, settings) {
  const service = forThisTest(await startProxied(protocol));
  const url = `${service.url}/at/all${service.path}`;
  const skill = skillAt(url, { ...service.keys, ...settings });
  /** The distinct values of a header in the requests since the last look. */
  const seen = (name) => [...new Set(service.requests.splice(0).map((r) => r.headers[name]))];
  return { service, skill, seen };
}

describe('{caller.jwt}', () => {
  const headers = { who: 'jwt={caller.jwt}' };
  const jwtIn = (header) => header.slice('jwt='.length);

  test.each(PROTOCOLS)("is in every request to %s, and is each caller's own", async (protocol) => {
    const { service, skill, seen } = await start(protocol, { headers });
    // Another replica's keys.
    const keys = createLocalJWKSet({ keys: [signerWith(SECRET).key.publicJwk] });
    for (const subject of ['ann', 'bob é']) {
      await call(skill, undefined, { signer, subject, client: 'app' });
      await call(skill, undefined, { signer, subject, client: 'app' });
      const [sent, ...others] = seen('who');
      expect(others).toEqual([]);
      const { payload } = await jwtVerify(jwtIn(sent), keys);
      expect(payload).toEqual({
        iss: ISSUER,
        aud: service.url,
        sub: subject,
        account: 'acme',
        plan: 'pro',
        client_id: 'app',
        iat: expect.any(Number),
        exp: payload.iat + 300,
      });
    }
  });

  test("is signed again for a session's end, long after the call", async () => {
    const { service, skill } = await start('mcp', { headers });
    await call(skill, undefined, { signer });
    const later = Date.now() + 600_000;
    jest.spyOn(Date, 'now').mockReturnValue(later);
    await skill.upstream.close();
    const last = service.requests.at(-1);
    expect(last.method).toBe('DELETE');
    expect(decodeJwt(jwtIn(last.headers.who)).exp * 1000).toBeGreaterThan(later);
  });

  test('is in the cancel of a call that was stopped', async () => {
    const { service, skill } = await start('mcp', { headers });
    await call(skill, undefined, { signer });
    service.requests.length = 0;
    // The service never answers the first request.
    service.intercept = () => service.requests.length === 1;
    const run = skill.run(requestWith(undefined, { signer }));
    await eventually(() => service.requests.length === 1);
    run.stop();
    const cancel = await eventually(() => service.requests[1]);
    expect(decodeJwt(jwtIn(cancel.headers.who)).sub).toBe('user-17');
  });

  test('always has most of a minute left, and is signed seldom', () => {
    const [caller, start] = [requestWith(), Date.now()];
    const now = jest.spyOn(Date, 'now');
    const tokens = new Set();
    for (let second = 0; second < 900; second++) {
      now.mockReturnValue(start + second * 1000);
      const jwt = signer.sign(caller, 'https://service.test');
      expect(decodeJwt(jwt).exp - Date.now() / 1000).toBeGreaterThan(45);
      tokens.add(jwt);
    }
    expect(tokens.size).toBe(4);
  });

  test('has another key under another secret', () => {
    expect(signerWith(`${SECRET}!`).key.publicJwk.x).not.toBe(signer.key.publicJwk.x);
  });

  test('is hidden when the service quotes it', async () => {
    const { service, skill } = await start('rest', { headers });
    service.intercept = (request, response) => {
      answer(response, { detail: `bad token ${jwtIn(request.headers.who)}.` }, 400);
      return true;
    };
    const result = await call(skill, undefined, { signer });
    expect(result.reason).toContain('bad token [hidden].');
    expect(JSON.stringify(result)).not.toContain('eyJ');
  });

  test("is not filled into a caller's value, or into a path that a service names", () => {
    const configured = { url: 'http://a.test', headers: { ...headers, sub: '{caller.subject}' } };
    const caller = requestWith(undefined, { signer, subject: '{caller.jwt}' });
    const destination = destinationMaker(configured)(caller);
    expect(destination.sign().headers.sub).toBe('{caller.jwt}');
    expect(destination.fill('/a?b={caller.jwt}')).toBe('/a?b=');
  });

  test.each(['{caller.jwt}', '{caller.claims.https://a.test/org}'])('no url has %s', (name) => {
    const { error } = skillSchema.safeParse({ url: `http://a.test/?who=${name}` });
    expect(error.issues[0].message).toBe(`${name} can be sent only in headers`);
  });
});

describe('{caller.claims.NAME}', () => {
  const claims = parseJsonObject(`{
    "email": "é@a.test\\r\\nX-Admin: 1", "groups": ["hr", "cn=a,dc=b"], "none": [], "staff": false,
    "id": 9223372036854775807, "org": { "id": 7 }, "https://a.test/org": "acme", "blank": "",
    "unset": null, "broken": "\\ud800"
  }`);

  test.each([
    ['email', '%C3%A9@a.test%0D%0AX-Admin:%201'],
    ['groups', 'hr,cn=a%2Cdc=b'],
    ['none', ''],
    ['staff', 'false'],
    ['id', '9223372036854775807'],
    ['org.id', '7'],
    ['org', '{"id":7}'],
    ['https://a.test/org', 'acme'],
  ])('%s is sent as %j', async (name, expected) => {
    const { skill, seen } = await start('http', { headers: { claim: `{caller.claims.${name}}` } });
    await call(skill, undefined, { claims });
    expect(seen('claim')).toEqual([expected]);
  });

  test("fills a REST skill's url", async () => {
    const service = forThisTest(await startProxied('rest'));
    const url = `${service.url}/at/{caller.claims.org.id}${service.path}?in={caller.claims.groups}`;
    await call(skillAt(url, service.keys), undefined, { claims });
    expect(service.requests[0].url).toMatch(/^\/at\/7\/.*\?in=hr,cn%3Da%2Cdc%3Db/);
  });

  test.each(['absent', 'blank', 'unset', 'broken', 'constructor', 'org.absent'])(
    'with %s, nothing is sent or charged',
    async (name) => {
      const headers = { claim: `{caller.claims.${name}}` };
      const { service, skill } = await start('http', { headers });
      expect(await billed(skill.run(requestWith(undefined, { claims })))).toMatchObject({
        outcome: 'unavailable',
        reason: expect.stringContaining(`caller.claims.${name} is`),
        billable: false,
      });
      expect(service.requests).toEqual([]);
    },
  );
});

describe('oauth.exchange', () => {
  /** Its issuer refuses, and quotes, tokens that start with "bad". */
  async function startExchanging(protocol) {
    const forms = [];
    const issuer = await listen(async (request, response) => {
      const form = Object.fromEntries(new URLSearchParams(await bodyOf(request)));
      const { subject_token: token = 'gateway' } = form;
      const refusal = { error: 'invalid_grant', error_description: `not ${token}` };
      const granted = { access_token: `${forms.push(form)}-for-${token}`, expires_in: 600 };
      if (token.startsWith('bad')) answer(response, refusal, 400);
      else answer(response, granted);
    });
    const tokenUrl = forThisTest(issuer).url;
    const oauth = {
      tokenUrl,
      clientId: 'a',
      clientSecret: 'hush',
      audience: 'crm',
      exchange: 'true',
    };
    return { forms, ...(await start(protocol, { oauth })) };
  }
  const as = (subject, subjectToken = subject) => ({ subject, subjectToken });

  test.each(PROTOCOLS)("gives %s each caller's own token, traded once", async (protocol) => {
    const { forms, service, skill } = await startExchanging(protocol);
    for (const [at, name] of ['ann', 'bob'].entries()) {
      const results = await inParallel(3, () => call(skill, undefined, as(name)));
      expect(results.map(({ outcome }) => outcome)).toEqual(Array(3).fill('completed'));
      // A session that lost the race to be the caller's ends in the background.
      const requests = service.requests.splice(0).filter(({ method }) => method !== 'DELETE');
      const sent = new Set(requests.map(({ headers }) => headers.authorization));
      expect([...sent]).toEqual([`Bearer ${at + 1}-for-${name}`]);
    }
    const type = 'urn:ietf:params:oauth:token-type:access_token';
    expect(forms).toEqual(
      ['ann', 'bob'].map((subject_token) => ({
        grant_type: 'urn:ietf:params:oauth:grant-type:token-exchange',
        subject_token,
        subject_token_type: type,
        requested_token_type: type,
        audience: 'crm',
      })),
    );
  });

  test("ends a session with the caller's latest token", async () => {
    const { service, skill } = await startExchanging('mcp');
    for (const token of ['old', 'new']) await call(skill, undefined, as('ann', token));
    await skill.upstream.close();
    expect(service.requests.at(-1)).toMatchObject({
      method: 'DELETE',
      headers: { authorization: 'Bearer 2-for-new' },
    });
  });

  test('trades again after a 401, and when the token has expired', async () => {
    const { service, skill, seen } = await startExchanging('http');
    service.intercept = ({ headers }, response) => {
      if (headers.authorization === 'Bearer 1-for-ann') answer(response, {}, 401);
      return response.headersSent;
    };
    expect((await call(skill, undefined, as('ann'))).outcome).toBe('completed');
    stopClock(600);
    await call(skill, undefined, as('ann'));
    expect(seen('authorization')).toEqual([1, 2, 3].map((n) => `Bearer ${n}-for-ann`));
  });

  test("a refusal pauses only its caller, and never shows the caller's token", async () => {
    const { forms, skill } = await startExchanging('http');
    stopClock();
    for (let attempt = 0; attempt < 2; attempt++) {
      expect(await call(skill, undefined, as('eve', 'bad-token'))).toMatchObject({
        outcome: 'unavailable',
        detail: 'no OAuth token: HTTP 400 invalid_grant',
        cause: 'not …',
      });
    }
    expect((await call(skill, undefined, as('ann'))).outcome).toBe('completed');
    expect(forms).toHaveLength(2);
  });

  test("a caller with no issuer's token is told so, and never gets the gateway's", async () => {
    const { forms, service, skill } = await startExchanging('http');
    await skill.probe(30_000);
    expect(await call(skill)).toMatchObject({
      outcome: 'unavailable',
      reason: expect.stringContaining("needs the caller's access token"),
    });
    expect(forms).toMatchObject([{ grant_type: 'client_credentials' }]);
    expect(service.requests).toEqual([]);
  });

  test("one account's many tokens do not evict another's", async () => {
    const token = { credentials: {}, renewAt: Infinity, retireAt: Infinity };
    const request = jest.fn(async () => token);
    const tokens = new ExchangedTokens({ request });
    const use = (account, subjectToken) => tokens.credentialsFor({ account, subjectToken });
    await use('quiet', 'its only one');
    for (let n = 0; n < MAX_KEPT_TOKENS + 10; n++) await use('busy', `${n}`);
    request.mockClear();
    await use('quiet', 'its only one');
    expect(request).toHaveBeenCalledTimes(0);
    await use('busy', '0');
    expect(request).toHaveBeenCalledTimes(1);
  });

  test("one account's open exchanges leave room for another's", async () => {
    const request = jest.fn(() => new Promise(() => {}));
    const tokens = new ExchangedTokens({ request });
    const use = (account, subjectToken) => tokens.credentialsFor({ account, subjectToken });
    const flood = Array.from({ length: 300 }, (_, n) => use('busy', `${n}`));
    await expect(Promise.race(flood)).rejects.toThrow('too many token exchanges are open');
    void use('quiet', 'its only one');
    expect(request.mock.lastCall[0].subject_token).toBe('its only one');
  });
});
