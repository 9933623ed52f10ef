import { decodeJwt } from 'jose';
import { signCallerToken, signOperatorToken } from '../../src/identity/tokens/local-tokens.js';
import { newCaller, newOperator, SECRET } from '../support/callers.js';
import { bearing, openDoors, useMovableClock } from './doors.js';

let doors;

beforeAll(async () => {
  useMovableClock();
  doors = await openDoors(undefined);
});
afterAll(async () => {
  jest.useRealTimers();
  await doors.close();
});

test.each(['a2a', 'mcp'])('a caller token opens %s', async (door) => {
  const { token } = await newCaller('pro', { account: 'user:acme', subject: 'user-17' });
  expect(await doors.knock(token, door)).toEqual({
    claims: {},
    outcome: 'admitted',
    account: 'user:acme',
    subject: 'user-17',
    client: null,
    credential: decodeJwt(token).jti,
    claimedPlan: 'pro',
  });
});

test("a remembered token's plan follows the snapshot", async () => {
  const { token } = await newCaller('silver');
  expect(await doors.knock(token)).toMatchObject({ claimedPlan: null });
  const before = doors.catalog.current;
  doors.catalog.current = { ...before, plans: new Map([['silver', new Map()]]) };
  const request = bearing(token);
  expect(doors.activate(request)).toBe(true);
  expect(request).toMatchObject({ identity: { claimedPlan: 'silver' } });
  doors.catalog.current = before;
});

test('a plan that the file lacks counts as none', async () => {
  expect(await doors.knock((await newCaller('gold')).token)).toMatchObject({ claimedPlan: null });
});

test('each operator token has an id of its own', async () => {
  const signIn = async () => doors.knock((await newOperator('auditor', 'user-17')).token, 'admin');
  const [first, second] = [await signIn(), await signIn()];
  expect(first).toMatchObject({ name: 'user-17', role: 'auditor', tokenId: expect.any(String) });
  expect(second.tokenId).not.toBe(first.tokenId);
});

test('neither kind opens the doors of the other', async () => {
  const [caller, operator] = [await newCaller('pro'), await newOperator('admin')];
  await doors.knock(caller.token);
  expect((await doors.knock(caller.token, 'admin')).detail).toMatch(/operator tokens only/);
  expect((await doors.knock(operator.token, 'a2a')).detail).toMatch(/admin listener only/);
  expect((await doors.knock(operator.token, 'mcp')).detail).toMatch(/admin listener only/);
});

describe.each([
  ['a2a', (secret) => signCallerToken(secret, { account: 'user-17' }, 5000)],
  ['admin', (secret) => signOperatorToken(secret, { name: 'user-17', role: 'admin' }, 5000)],
])('at the %s door', (door, sign) => {
  test('a token lasts its time to live, and no skew is added', async () => {
    const token = await sign(SECRET);
    jest.advanceTimersByTime(4999);
    expect(await doors.outcome(token, door)).toBe('admitted');
    jest.advanceTimersByTime(1001);
    expect((await doors.knock(token, door)).detail).toBe('the token has expired');
  });

  test('a token signed with another secret is invalid, and the log says where to look', async () => {
    const { detail, logged, challenge } = await doors.knock(await sign(`${SECRET}!`), door);
    expect(detail).toMatch(/^the token is invalid/);
    expect(logged).toContain('another OSTIARY_SECRET');
    expect(challenge).toMatch(/^Bearer realm="[a-z-]+", error="invalid_token"/);
  });

  test('a request with no token is told how to send one', async () => {
    expect(await doors.knockWith({ headers: {} }, door)).toMatchObject({
      detail: expect.stringContaining('Authorization: Bearer'),
      challenge: expect.not.stringContaining('error'),
    });
  });
});
