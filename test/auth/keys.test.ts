import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { MockIssuer } from '../support/issuer.js';
import { eventually, inParallel } from '../support/servers.js';
import { openDoors, useMovableClock } from './doors.js';

let issuer, doors;

async function start(options = {}, auth = () => ({})) {
  issuer = await MockIssuer.start(options);
  doors = await openDoors({ ...issuer.auth, ...auth() });
}

const admits = async (token) => (await doors.outcome(token)) === 'admitted';
const logged = (pattern) => doors.lines.some(({ message }) => pattern.test(message));
const unknownKey = () => issuer.token({}, { kid: randomUUID() });

beforeEach(useMovableClock);
afterEach(async () => {
  jest.useRealTimers();
  await doors.close();
  await issuer.goDown();
});

describe('discovery', () => {
  test.each([
    ['/', '/.well-known/openid-configuration'],
    ['/realms/agents', '/realms/agents/.well-known/openid-configuration'],
    ['/tenant/', '/tenant/.well-known/openid-configuration'],
    ['', '/.well-known/oauth-authorization-server'],
    ['/tenant/v2.0', '/.well-known/oauth-authorization-server/tenant/v2.0'],
    ['/oauth2/default', '/oauth2/default/.well-known/oauth-authorization-server'],
  ])('finds the issuer with path "%s" at %s', async (path, metadataPath) => {
    await start({ path, metadataPath });
    expect(await admits(issuer.token())).toBe(true);
  });

  test('forgives a trailing slash that was left off', async () => {
    await start({ path: '/' }, () => ({ issuer: issuer.origin }));
    expect(await admits(issuer.token())).toBe(true);
  });

  test('is skipped with jwksUri', async () => {
    await start({}, () => ({ jwksUri: `${issuer.origin}/keys` }));
    expect(await admits(issuer.token())).toBe(true);
    expect(issuer.requests.discovery).toBe(0);
  });

  test("takes no keys from another issuer's metadata", async () => {
    const options = { path: '/tenant', metadataPath: '/common/.well-known/openid-configuration' };
    await start(options, () => ({ issuer: `${issuer.origin}/common` }));
    const reply = await doors.knock(issuer.token({ iss: `${issuer.origin}/common` }));
    expect(reply.outcome).toBe('internal');
    expect(reply.logged).toContain(`names another issuer: got "${issuer.url}"`);
    expect(issuer.requests.keys).toBe(0);
  });
});

describe('with keys in hand', () => {
  beforeEach(async () => {
    await start();
    expect(await admits(issuer.token({ sub: 'first' }))).toBe(true);
  });

  test('a new key works at once, and within 2 s of a miss', async () => {
    issuer.rotate();
    expect(await admits(issuer.token())).toBe(true);
    issuer.rotate();
    jest.advanceTimersByTime(2000);
    expect(await admits(issuer.token())).toBe(true);
  });

  test('a new key under the old id works, and ends the old one', async () => {
    const old = issuer.token({ sub: 'first' });
    issuer.rotate(issuer.keys[0].kid);
    issuer.withdrawOldKeys();
    expect(await admits(issuer.token())).toBe(true);
    expect(await admits(old)).toBe(false);
  });

  test('a token with no key id is tried against each key', async () => {
    const older = issuer.token({}, { kid: undefined });
    issuer.rotate();
    expect(await admits(issuer.token({}, { kid: undefined }))).toBe(true);
    expect(await admits(older)).toBe(true);
    expect(await admits(`${older.slice(0, -8)}AAAAAAAA`)).toBe(false);
  });

  test('a withdrawn key stops working after a minute, for remembered tokens too', async () => {
    const old = issuer.token({ sub: 'first' });
    issuer.rotate();
    issuer.withdrawOldKeys();
    expect(await admits(old)).toBe(true);
    jest.advanceTimersByTime(60_000);
    await eventually(async () => !(await admits(old)));
    expect(await admits(issuer.token())).toBe(true);
  });

  test('a weak key is refused, and spoils no other', async () => {
    const good = issuer.token();
    issuer.keys.push({ kid: 'weak', ...generateKeyPairSync('rsa', { modulusLength: 1024 }) });
    expect((await doors.knock(issuer.token())).logged).toMatch(/"weak" is unusable: .*2048/);
    expect(await admits(good)).toBe(true);
  });

  test('unknown key ids cause one fetch in 2 s', async () => {
    for (const fetches of [2, 3]) {
      const outcomes = await inParallel(50, () => doors.outcome(unknownKey()));
      for (let sent = 0; sent < 20; sent++) outcomes.push(await doors.outcome(unknownKey()));
      expect(new Set(outcomes)).toEqual(new Set(['unauthorized']));
      expect(issuer.requests).toMatchObject({ discovery: 1, keys: fetches });
      jest.advanceTimersByTime(2000);
    }
  });

  test('while the issuer is down, known keys work and unknown ones are an internal error', async () => {
    await issuer.goDown();
    jest.advanceTimersByTime(86_400_000);
    await eventually(() => logged(/keys were not fetched/));
    expect(await admits(issuer.token())).toBe(true);
    issuer.rotate();
    expect(await doors.knock(issuer.token())).toMatchObject({ outcome: 'internal', retryAfter: 2 });

    await issuer.comeBack();
    jest.advanceTimersByTime(2000);
    expect(await admits(issuer.token())).toBe(true);
    expect(logged(/keys were fetched again/)).toBe(true);
  });

  test('while the issuer hangs, known keys do not wait for it, and others give up', async () => {
    issuer.override = (_request, response) => response.writeHead(200).write('{');
    jest.advanceTimersByTime(60_000);
    const waiting = doors.knock(unknownKey());
    const first = await Promise.race([waiting, doors.knock(issuer.token())]);
    expect(first.outcome).toBe('admitted');
    await eventually(() => issuer.requests.keys === 2);
    jest.advanceTimersByTime(4000);
    expect(await waiting).toMatchObject({
      outcome: 'internal',
      logged: expect.stringContaining('no answer within 4000 ms'),
    });
  });

  test.each([
    ['an error', 500, '{"keys":[]}', /answered HTTP 500/],
    ['a redirect', 302, '', /answered HTTP 302/],
    ['a web page', 200, '<html>', /did not answer with a JSON object/],
    ['other JSON', 200, '{"keys":"none"}', /is not a JSON Web Key Set/],
    ['too much', 200, `{"keys":[]${' '.repeat(2 ** 21)}}`, /exceeded max size/],
  ])('%s from the issuer keeps the keys, and is not asked for again and again', async (...row) => {
    const [, status, body, problem] = row;
    issuer.override = (_request, response) =>
      response.writeHead(status, { location: '/x' }).end(body);
    for (let sent = 0; sent < 5; sent++) expect(await doors.outcome(unknownKey())).toBe('internal');
    expect(logged(problem)).toBe(true);
    expect(issuer.requests).toMatchObject({ discovery: 1, keys: 2, other: 0 });
    expect(await admits(issuer.token())).toBe(true);
  });
});

test('an issuer that is down at the start is used when it comes up', async () => {
  issuer = await MockIssuer.start();
  await issuer.goDown();
  doors = await openDoors(issuer.auth);
  expect(await doors.knock(issuer.token())).toMatchObject({
    outcome: 'internal',
    logged: expect.stringContaining('ECONNREFUSED'),
  });
  expect(await doors.outcome('junk')).toBe('unauthorized');
  await issuer.comeBack();
  jest.advanceTimersByTime(2000);
  expect(await admits(issuer.token())).toBe(true);
});
