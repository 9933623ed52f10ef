import { createHmac, generateKeyPairSync } from 'node:crypto';
import fc from 'fast-check';
import { SignJWT } from 'jose';
import { newCaller, newOperator } from '../support/callers.js';
import { AUDIENCE, MockIssuer } from '../support/issuer.js';
import { bearing, openDoors, PUBLIC_URL, useMovableClock } from './doors.js';

let issuer, doors;
const now = () => Math.floor(Date.now() / 1000);

beforeAll(async () => (issuer = await MockIssuer.start()));
afterAll(() => issuer.goDown());
beforeEach(async () => {
  useMovableClock();
  doors = await openDoors(issuer.auth);
});
afterEach(async () => {
  await doors.close();
  jest.useRealTimers();
});

async function reopen(auth) {
  await doors.close();
  doors = await openDoors({ ...issuer.auth, ...auth });
}

describe('a good token', () => {
  test('names the caller', async () => {
    expect(
      await doors.knock(issuer.token({ sub: 'user-17', azp: 'app', plan: 'pro', jti: 'a1' })),
    ).toEqual({
      outcome: 'admitted',
      account: 'user-17',
      subject: 'user-17',
      client: 'app',
      credential: 'a1',
      claimedPlan: 'pro',
      claims: {},
      issuer: expect.any(String),
    });
  });

  test('is checked again under a snapshot with another audience', async () => {
    const token = issuer.token();
    expect(await doors.outcome(token)).toBe('admitted');
    const before = doors.catalog.current;
    doors.catalog.current = { ...before, auth: [{ ...before.auth[0], audience: ['other'] }] };
    expect((await doors.knock(token)).detail).toContain('another audience');
    doors.catalog.current = before;
    expect(await doors.outcome(token)).toBe('admitted');
  });

  test('is admitted without a promise the second time', async () => {
    const token = issuer.token({ sub: 'user-17' });
    await doors.knock(token);
    const request = bearing(token);
    expect(doors.activate(request)).toBe(true);
    expect(request).toMatchObject({ identity: { subject: 'user-17' } });
  });

  test('is not confused with others that are checked at the same time', async () => {
    const callers = Array.from({ length: 50 }, () => issuer.caller('pro'));
    const admitted = await Promise.all(callers.map(({ token }) => doors.knock(token)));
    expect(admitted.map(({ subject }) => subject)).toEqual(callers.map(({ subject }) => subject));
  });

  test('works until 30 s past its expiry, remembered or not', async () => {
    const [remembered, fresh, late] = ['a', 'b', 'c'].map((sub) =>
      issuer.token({ sub, exp: now() }),
    );
    const end = (now() + 30) * 1000;
    await doors.knock(remembered);
    jest.setSystemTime(end - 1);
    expect(await doors.outcome(remembered)).toBe('admitted');
    expect(await doors.outcome(fresh)).toBe('admitted');
    jest.setSystemTime(end);
    for (const token of [remembered, fresh, late]) {
      expect(await doors.knock(token)).toMatchObject({ detail: 'the token has expired' });
    }
  });

  test('works from 30 s before its nbf', async () => {
    expect(await doors.outcome(issuer.token({ nbf: now() + 30 }))).toBe('admitted');
    expect(await doors.outcome(issuer.token({ nbf: now() + 31 }))).toBe('unauthorized');
  });

  test.each([
    ['ES256', 'ec', { namedCurve: 'P-256' }],
    ['PS256', 'rsa', { modulusLength: 2048 }],
    ['EdDSA', 'ed25519', {}],
  ])('may be signed with %s', async (alg, type, options) => {
    const key = { kid: alg, ...generateKeyPairSync(type, options) };
    issuer.keys.unshift(key);
    await reopen();
    const unsigned = new SignJWT(issuer.claims({})).setProtectedHeader({ alg, kid: alg });
    const token = await unsigned.sign(key.privateKey.export({ format: 'jwk' }));
    expect(await doors.outcome(token)).toBe('admitted');
  });
});

describe('a refusal says why in the log', () => {
  test.each([
    [{ aud: 'other' }, `wrong audience: got "other", expected "${AUDIENCE}" in aud`],
    [{ aud: undefined }, 'wrong audience: got nothing'],
    [{ aud: `${AUDIENCE} other` }, 'wrong audience'],
    [{ iss: 'https://other.test' }, 'wrong issuer: got "https://other.test", expected "http'],
    [{ iss: undefined }, 'wrong issuer: got nothing'],
    [{ exp: 1 }, 'expired: exp is 1, the time is'],
    [{ exp: undefined }, 'missing required "exp" claim'],
    [{ exp: 'tomorrow' }, '"exp" claim must be a number'],
    [{ nbf: 9e9 }, 'not yet valid: nbf is 9000000000'],
    [{ sub: undefined }, '"sub": got nothing, expected a string or a number'],
    [{ sub: '' }, 'bad claim: "sub"'],
    [{ sub: {} }, 'bad claim: "sub"'],
    [{ sub: 'é'.repeat(601) }, 'the subject has 1202 bytes, expected at most 1200'],
    [{ token_use: 'id' }, 'wrong kind: token_use is "id"'],
    [{ typ: 'ID' }, 'wrong kind: typ is "ID"'],
    [{ typ: 'Refresh' }, 'wrong kind'],
  ])('case %#', async (claims, logged) => {
    expect(await doors.knock(issuer.token(claims))).toMatchObject({
      outcome: 'unauthorized',
      challenge: expect.stringContaining('error="invalid_token"'),
      logged: expect.stringContaining(logged),
    });
  });

  test('for a changed payload', async () => {
    const [header, , signature] = issuer.token({ plan: 'free' }).split('.');
    const [, payload] = issuer.token({ plan: 'pro' }).split('.');
    const { logged } = await doors.knock(`${header}.${payload}.${signature}`);
    expect(logged).toBe('Token refused: bad signature');
  });

  test('for no signature, or one made with the public key as a secret', async () => {
    const signedPart = (alg) => issuer.token({}, { alg }).replace(/\.[^.]*$/, '');
    const publicPem = issuer.keys.at(-1).publicKey.export({ type: 'spki', format: 'pem' });
    const mac = createHmac('sha256', publicPem).update(signedPart('HS256')).digest('base64url');
    expect((await doors.knock(`${signedPart('none')}.`)).logged).toMatch(/algorithm: got "none"/);
    expect((await doors.knock(`${signedPart('HS256')}.${mac}`)).logged).toMatch(/got "HS256"/);
  });

  test('for local tokens', async () => {
    for (const { token } of [await newCaller('pro'), await newOperator('admin')]) {
      expect((await doors.knock(token)).logged).toMatch(/"ostiary token", but auth is set/);
    }
  });

  test('for an opaque token without introspection', async () => {
    expect((await doors.knock('opaque')).logged).toMatch(/auth.introspection is unset/);
  });

  test('in a short line of plain text, whatever the token says', async () => {
    const { logged } = await doors.knock(issuer.token({ iss: '\n\x1b\x9b\u202e'.repeat(2000) }));
    expect(logged.length).toBeLessThan(500);
    expect(logged).not.toMatch(/\p{C}/u);
  });

  test('ten times in ten seconds for each reason, and then counts the rest', async () => {
    for (let sent = 0; sent < 100; sent++) await doors.knock('junk');
    await doors.knock(issuer.token({ aud: 'other' }));
    const reasons = doors.lines.map(({ reason }) => reason);
    expect(reasons).toEqual([...Array(10).fill('malformed token'), 'wrong audience']);
    jest.advanceTimersByTime(10_000);
    await doors.knock('junk');
    expect(doors.lines.at(-1)).toMatchObject({ reason: 'malformed token', skipped: 90 });
  });
});

test('a token for /mcp opens that door only, before and after it is remembered', async () => {
  const token = issuer.token({ aud: `${PUBLIC_URL}/mcp` });
  expect(await doors.outcome(token, 'a2a')).toBe('unauthorized');
  expect(await doors.outcome(token, 'mcp')).toBe('admitted');
  expect((await doors.knock(token, 'a2a')).logged).toContain(`got "${PUBLIC_URL}/mcp", expected`);
  expect(await doors.outcome(issuer.token(), 'mcp')).toBe('admitted');
});

test('any of several audiences will do', async () => {
  await reopen({ audience: ['first', 'second'] });
  expect(await doors.outcome(issuer.token({ aud: ['other', 'second'] }))).toBe('admitted');
});

test.each([
  ['https://agents.test', 'https://agents.test/', true],
  ['https://agents.test:8443/', 'https://agents.test:8443', true],
  ['https://agents.test/api', 'https://agents.test/api/', false],
  ['agents', 'agents/', false],
])('that the audience %s admits %s is %s', async (audience, aud, isAdmitted) => {
  await reopen({ audience });
  expect((await doors.outcome(issuer.token({ aud }))) === 'admitted').toBe(isAdmitted);
});

test('every required scope must be in scope, scp or roles', async () => {
  await reopen({ requiredScopes: ['agents', 'read'] });
  const enough = [
    { scope: 'x read agents' },
    { scp: ['agents', 'read'] },
    { scp: 'read', roles: ['agents'] },
  ];
  for (const claims of enough) expect(await doors.outcome(issuer.token(claims))).toBe('admitted');
  const refused = await doors.knock(issuer.token({ scope: 'agents reader' }));
  expect(refused.challenge).toContain('scope="agents read", error="insufficient_scope"');
  expect(refused.logged).toContain('got ["agents","reader"], expected ["agents","read"]');
});

describe('the Authorization header', () => {
  const metadata = `resource_metadata="${PUBLIC_URL}/.well-known/oauth-protected-resource`;

  test('is the only place for a token', async () => {
    const fields = { access_token: issuer.token() };
    const request = { headers: {}, query: fields, body: fields };
    const challengeAt = async (door) => (await doors.knockWith(request, door)).challenge;
    expect(await challengeAt('a2a')).toBe(`Bearer realm="ostiary", ${metadata}/api/v1/a2a"`);
    expect(await challengeAt('mcp')).toBe(`Bearer realm="ostiary", ${metadata}/mcp"`);
  });

  test.each([
    ['bearer TOKEN', 'admitted'],
    ['BEARER   TOKEN', 'admitted'],
    ['TOKEN', 'unauthorized'],
    ['Basic TOKEN', 'unauthorized'],
    ['Bearer', 'unauthorized'],
    ['Bearer Bearer TOKEN', 'unauthorized'],
    ['Bearer TOKEN more', 'unauthorized'],
  ])('%s is %s, whether the token is known or not', async (form, outcome) => {
    const token = issuer.token();
    const request = { headers: { authorization: form.replace('TOKEN', token) } };
    expect(await doors.knockWith(request)).toMatchObject({ outcome });
    await doors.knock(token);
    expect(await doors.knockWith(request)).toMatchObject({ outcome });
  });

  test('gets a well-formed 401, whatever it holds', async () => {
    const names = fc.constantFrom('alg', 'kid', 'typ', 'crit', 'b64', 'jwk');
    const header = fc.dictionary(names, fc.jsonValue());
    const forged = header.map((fields) => `${issuer.token({}, fields).slice(0, -8)}AAAAAAAA`);
    const property = fc.asyncProperty(fc.oneof(fc.string(), forged), async (token) => {
      const { outcome, challenge } = await doors.knock(token);
      expect(outcome).toBe('unauthorized');
      expect(challenge).toMatch(/^Bearer (\w+="[ !#-[\]-~]+"(, |$))+$/);
    });
    await fc.assert(property, { seed: 6750, numRuns: 300 });
  });
});
