import { decodeJwt } from 'jose';
import { UpstreamSkill } from '../../../src/upstreams/upstream-skill.js';
import { answer } from '../../support/mock-skill.js';
import { AGENT, GATEWAY, startOAuthServer } from '../../support/oauth-server.js';
import { eventually, inParallel, listen } from '../../support/servers.js';
import { PROTOCOLS, startProxied } from '../../support/upstreams/proxy.js';
import { call, forThisTest, holdTimers, requestWith, skillAt, stopClock } from '../harness.js';

const tokensSeenBy = ({ requests }) => requests.map(({ headers }) => headers.authorization);

async function skillWith(oauth, protocol = 'http', settings = {}) {
  const service = forThisTest(await startProxied(protocol));
  const url = `${service.url}/at/all${service.path}`;
  return { service, skill: skillAt(url, { ...service.keys, oauth, ...settings }) };
}

function refuseWhen(service, isRefused, status = 401) {
  service.intercept = ({ headers: { authorization } }, response) => {
    if (isRefused(authorization)) answer(response, { detail: `bad: ${authorization}` }, status);
    return response.headersSent;
  };
}

describe('with oidc-provider', () => {
  const RESOURCE = 'https://invoices.test';
  let provider, asked;
  beforeAll(async () => {
    provider = await startOAuthServer();
    provider.server.on('request', () => asked++);
  });
  beforeEach(() => (asked = 0));
  afterAll(() => provider.close());
  const as = (client) => ({
    tokenUrl: `${provider.url}/token`,
    scope: 'agents',
    resource: RESOURCE,
    ...client,
  });

  test.each(PROTOCOLS)(
    'a burst of calls to %s shares one token, and one renewal',
    async (protocol) => {
      const { service, skill } = await skillWith(as(GATEWAY), protocol);
      const outcomes = async () =>
        new Set((await inParallel(8, () => call(skill))).map((r) => r.outcome));
      expect(await outcomes()).toEqual(new Set(['completed']));
      const [first, ...others] = new Set(tokensSeenBy(service));
      expect([asked, others]).toEqual([1, []]);
      expect(decodeJwt(first.slice('Bearer '.length))).toMatchObject({
        aud: RESOURCE,
        scope: 'agents',
      });

      refuseWhen(service, (token) => token === first);
      expect(await outcomes()).toEqual(new Set(['completed']));
      expect(asked).toBe(2);
    },
  );

  test('a client that is registered to send its secret in the form gets a token', async () => {
    const { skill } = await skillWith(
      as({ clientId: AGENT.client_id, clientSecret: AGENT.client_secret }),
    );
    expect((await call(skill)).outcome).toBe('completed');
  });

  test("a service's skills share a token, except one with an oauth of its own", async () => {
    const { service, skill } = await skillWith(as(GATEWAY));
    const sibling = (oauth) => new UpstreamSkill(skill.upstream, { ...skill.config, oauth }, 1000);
    const own = {
      ...skill.config.oauth,
      clientId: AGENT.client_id,
      clientSecret: AGENT.client_secret,
    };
    for (const each of [skill, sibling({ ...skill.config.oauth }), sibling(own)]) await call(each);
    const [first, second, third] = tokensSeenBy(service);
    expect(second).toBe(first);
    expect(decodeJwt(third.slice('Bearer '.length)).client_id).toBe(AGENT.client_id);
  });

  test('a wrong secret is named, by a call and by a check, and never shown', async () => {
    const { service, skill } = await skillWith(as({ ...GATEWAY, clientSecret: 'mistyped' }));
    stopClock();
    const result = await call(skill);
    const detail = 'no OAuth token: HTTP 401 invalid_client';
    expect(result).toMatchObject({ outcome: 'unavailable', detail });
    expect(JSON.stringify(result)).not.toContain('mistyped');
    await expect(skill.probe(30_000)).rejects.toThrow(detail);
    expect([service.requests, asked]).toEqual([[], 2]);
  });
});

describe('with a scripted issuer', () => {
  async function start(settings?) {
    const issuer = { asked: 0, issued: 0, state: 'up' };
    const server = await listen((request, response) => {
      issuer.asked++;
      if (issuer.state === 'hanging') return;
      if (issuer.state === 'down') return response.socket.resetAndDestroy();
      if (issuer.state === 'busy') return response.writeHead(429, { 'retry-after': '30' }).end();
      if (issuer.state === 'confused') return answer(response, '<html>');
      if (issuer.state === 'form only' && request.headers.authorization) {
        return answer(response, { error: 'invalid_client' }, 400);
      }
      answer(response, {
        access_token: `the-token-${++issuer.issued}`,
        expires_in: '600',
        token_type: issuer.type,
      });
    });
    const oauth = { tokenUrl: forThisTest(server).url, ...GATEWAY };
    return { issuer, ...(await skillWith(oauth, 'http', settings)) };
  }

  test('a token is renewed before it expires, and no call waits for that', async () => {
    const { issuer, service, skill } = await start();
    await call(skill);
    stopClock(550);
    await call(skill);
    expect(tokensSeenBy(service)).toEqual(['Bearer the-token-1', 'Bearer the-token-1']);
    await eventually(
      async () => (await call(skill)) && tokensSeenBy(service).includes('Bearer the-token-2'),
    );
    expect(issuer.asked).toBe(2);
  });

  test('a token outlasts an outage of the issuer, until it expires', async () => {
    const { issuer, skill } = await start();
    await call(skill);
    issuer.state = 'down';
    stopClock(550);
    expect((await call(skill)).outcome).toBe('completed');
    stopClock(48);
    expect((await call(skill)).outcome).toBe('unavailable');
    issuer.state = 'up';
    stopClock(2);
    expect((await call(skill)).outcome).toBe('completed');
  });

  test('an issuer is left alone for as long as its Retry-After asks', async () => {
    const { issuer, skill } = await start();
    issuer.state = 'busy';
    stopClock();
    await call(skill);
    issuer.state = 'up';
    stopClock(29);
    expect([(await call(skill)).outcome, issuer.asked]).toEqual(['unavailable', 1]);
    stopClock(2);
    expect((await call(skill)).outcome).toBe('completed');
  });

  test.each([
    ['bearer', 1],
    ['DPoP', 0],
  ])('a token of the type %s is sent %i times', async (type, times) => {
    const { issuer, service, skill } = await start();
    issuer.type = type;
    await call(skill);
    expect(service.requests).toHaveLength(times);
  });

  test('the way of sending the secret that worked is kept', async () => {
    const { issuer, skill } = await start();
    issuer.state = 'form only';
    await call(skill);
    stopClock(600);
    expect((await call(skill)).outcome).toBe('completed');
    expect(issuer).toMatchObject({ asked: 3, issued: 2 });
  });

  test.each(['down', 'confused', 'hanging'])(
    'an issuer that is %s is asked once',
    async (state) => {
      const timeOut = holdTimers(45_000);
      const { issuer, service, skill } = await start({ timeout: '45s' });
      issuer.state = state;
      stopClock();
      for (let calls = 0; calls < 2; calls++) {
        const result = call(skill);
        if (state === 'hanging') await eventually(() => issuer.asked > 0).then(timeOut);
        expect((await result).outcome).toBe('unavailable');
      }
      expect([issuer.asked, service.requests]).toEqual([1, []]);
    },
  );

  test('a call that is stopped while it waits leaves the token to the others', async () => {
    const { service, skill } = await start();
    const [stopped, other] = [skill.run(requestWith()), skill.run(requestWith())];
    stopped.stop();
    expect([(await stopped.result).outcome, (await other.result).outcome]).toEqual([
      'unavailable',
      'completed',
    ]);
    expect(service.requests).toHaveLength(1);
  });

  test('a 401 whose renewal fails is unavailable, and others keep the token', async () => {
    const { issuer, service, skill } = await start();
    await call(skill);
    issuer.state = 'down';
    refuseWhen(service, () => true);
    expect((await call(skill)).outcome).toBe('unavailable');
    refuseWhen(service, () => false);
    expect((await call(skill)).outcome).toBe('completed');
  });

  test('a service that refuses every token fails the call, and the issuer is spared', async () => {
    const { issuer, service, skill } = await start();
    refuseWhen(service, () => true);
    stopClock();
    const result = await call(skill);
    expect(result).toMatchObject({
      outcome: 'failed',
      cause: expect.stringContaining('Bearer [hidden]'),
    });
    await call(skill);
    expect([service.requests.length, issuer.asked]).toEqual([3, 2]);
  });

  test.each([403, 500])('a %d is never sent again', async (status) => {
    const { service, skill } = await start();
    refuseWhen(service, () => true, status);
    expect([(await call(skill)).outcome, service.requests.length]).toEqual(['failed', 1]);
  });
});
