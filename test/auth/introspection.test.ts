import { randomUUID } from 'node:crypto';
import { MockIssuer } from '../support/issuer.js';
import { answer } from '../support/mock-skill.js';
import { inParallel } from '../support/servers.js';
import { openDoors, PUBLIC_URL, useMovableClock } from './doors.js';

let issuer, doors;
const now = () => Math.floor(Date.now() / 1000);

beforeEach(async () => {
  useMovableClock();
  issuer = await MockIssuer.start();
  doors = await openDoors({ ...issuer.auth, introspection: issuer.introspection });
});
afterEach(async () => {
  jest.useRealTimers();
  await doors.close();
  await issuer.goDown();
});

test('requests with one token share one lookup, and no keys are fetched', async () => {
  const token = issuer.opaqueToken({ sub: 'user-17', client_id: 'app', plan: 'pro' });
  const replies = await inParallel(50, (index) => doors.knock(token, index % 2 ? 'a2a' : 'mcp'));
  replies.push(await doors.knock(token));
  for (const reply of replies) {
    expect(reply).toMatchObject({ subject: 'user-17', client: 'app', claimedPlan: 'pro' });
  }
  expect(issuer.requests).toEqual({ introspection: 1, discovery: 0, keys: 0, token: 0, other: 0 });
});

test('an endpoint that takes the secret only in the form is asked that way from then on', async () => {
  issuer.override = (request, response) => {
    if (request.headers.authorization) return answer(response, { error: 'invalid_client' }, 401);
    answer(response, issuer.opaque.values().next().value);
  };
  expect(await doors.outcome(issuer.opaqueToken())).toBe('admitted');
  expect(await doors.outcome(issuer.opaqueToken())).toBe('admitted');
  expect(issuer.requests.introspection).toBe(3);
});

test('a revoked token stops working within 60 s', async () => {
  const token = issuer.opaqueToken({ exp: undefined, iss: undefined });
  expect(await doors.outcome(token)).toBe('admitted');
  issuer.opaque.delete(token);
  jest.advanceTimersByTime(60_000);
  expect((await doors.knock(token)).logged).toBe('Token refused: inactive');
});

test('a token is not remembered past its expiry and skew', async () => {
  const token = issuer.opaqueToken({ exp: now() + 5 });
  expect(await doors.outcome(token)).toBe('admitted');
  jest.advanceTimersByTime(35_000);
  expect((await doors.knock(token)).detail).toBe('the token has expired');
});

test.each([
  [{ aud: 'other' }, 'wrong audience: got "other"'],
  [{ aud: undefined }, 'wrong audience: got nothing'],
  [{ aud: `${PUBLIC_URL}/mcp` }, 'wrong audience'],
  [{ iss: 'https://other.test' }, 'wrong issuer'],
  [{ sub: undefined, client_id: 'app' }, 'bad claim: "sub"'],
  [{ exp: 'soon' }, 'bad claim: exp'],
  [{ nbf: 9e9 }, 'not yet valid'],
  [{ token_type: 'refresh_token' }, 'wrong kind'],
])('an active token with %j is refused', async (claims, logged) => {
  expect(await doors.knock(issuer.opaqueToken(claims))).toMatchObject({
    outcome: 'unauthorized',
    logged: expect.stringContaining(logged),
  });
});

test('JWTs are still checked by key, and never sent to the issuer', async () => {
  expect(await doors.outcome(issuer.token())).toBe('admitted');
  expect(await doors.outcome(issuer.token({ iss: 'https://other.test' }))).toBe('unauthorized');
  expect(issuer.requests.introspection).toBe(0);
});

test.each(['v1.abc.def', 'a+b/c==&token=x', '00D!AQ|7'])('%s arrives intact', async (token) => {
  issuer.opaque.set(token, { active: true, ...issuer.claims({}) });
  expect(await doors.outcome(token)).toBe('admitted');
});

test.each([
  [401, '{"active":false}'],
  [200, '{"active":"false"}'],
  [200, 'null'],
])('HTTP %i with %s is an internal error, and is not remembered', async (status, body) => {
  const token = issuer.opaqueToken();
  issuer.override = (_request, response) => response.writeHead(status).end(body);
  expect(await doors.knock(token)).toMatchObject({ outcome: 'internal', retryAfter: 2 });
  issuer.override = undefined;
  expect(await doors.outcome(token)).toBe('admitted');
});

test('while the issuer is down, a token works for the rest of its minute', async () => {
  const token = issuer.opaqueToken();
  await doors.knock(token);
  await issuer.goDown();
  jest.advanceTimersByTime(59_999);
  expect(await doors.outcome(token)).toBe('admitted');
  jest.advanceTimersByTime(1);
  expect(await doors.outcome(token)).toBe('internal');
});

test('a burst of new good tokens all get in', async () => {
  const outcomes = await inParallel(200, () => doors.outcome(issuer.opaqueToken()));
  expect(new Set(outcomes)).toEqual(new Set(['admitted']));
});

test('one bad token, repeated, is looked up once', async () => {
  for (let sent = 0; sent < 20; sent++) expect(await doors.outcome('junk')).toBe('unauthorized');
  expect(issuer.requests.introspection).toBe(1);
});

describe('made-up tokens', () => {
  async function sendFrom(address, token) {
    const headers = {
      authorization: `Bearer ${token}`,
      'x-forwarded-for': `${randomUUID()},${address}`,
    };
    return (await doors.knockWith({ headers, ip: '127.0.0.1' })).outcome;
  }

  test('from one sender are rationed, and keep nobody else out', async () => {
    await sendFrom('192.0.2.1', randomUUID());
    const outcomes = await inParallel(1000, () => sendFrom('192.0.2.1', randomUUID()));
    expect(new Set(outcomes)).toEqual(new Set(['unauthorized', 'internal']));
    expect(issuer.requests.introspection).toBeLessThanOrEqual(1 + 100 + 32);
    expect(await sendFrom('192.0.2.2', issuer.opaqueToken())).toBe('admitted');

    jest.advanceTimersByTime(2000);
    expect(await sendFrom('192.0.2.1', issuer.opaqueToken())).toBe('admitted');
  });

  test('from many senders are rationed, and do not keep a known token from renewing', async () => {
    const known = issuer.opaqueToken();
    await doors.knock(known);
    jest.advanceTimersByTime(60_000);
    await inParallel(1000, (index) => sendFrom(`sender-${index}`, randomUUID()));
    expect(issuer.requests.introspection).toBeLessThanOrEqual(1 + 100 + 32);
    expect(await doors.outcome(known)).toBe('admitted');
  });
});
