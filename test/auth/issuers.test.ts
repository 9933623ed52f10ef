import fc from 'fast-check';
import { once } from 'node:events';
import { connect } from 'node:net';
import { fileSchema } from '../../src/catalog/file/file-schema.js';
import { identify } from '../../src/identity/tokens/claims.js';
import { newKey } from '../../src/identity/keys/key-format.js';
import { validate } from '../../src/platform/validation.js';
import { MockIssuer } from '../support/issuer.js';
import { eventually, listen } from '../support/servers.js';
import { bearing, openDoors, PUBLIC_URL, useMovableClock } from './doors.js';

const FILE = { plans: { pro: {} }, skills: { a: { url: 'http://127.0.0.1/never-called' } } };
const parse = (auth) => validate(fileSchema, { ...FILE, auth }, 'the file');

let own, partner, doors;

const entries = (ownKeys = {}, partnerKeys = {}) => [
  { ...own.auth, ...ownKeys },
  { ...partner.auth, name: 'partner', ...partnerKeys },
];
const open = async (...keys) => (doors = await openDoors(entries(...keys)));
const opaque = ({ introspection }, tokenPrefix?) => ({
  introspection: { ...introspection, tokenPrefix },
});
const trusted = ({ introspection }) => ({
  introspection: { ...introspection, seesOthersTokens: 'true' },
});

function reloadWith(auth) {
  doors.catalog.current = { ...doors.catalog.current, auth: parse(auth).auth };
}

beforeAll(async () => ([own, partner] = [await MockIssuer.start(), await MockIssuer.start()]));
beforeEach(async () => {
  useMovableClock();
  for (const issuer of [own, partner]) {
    await issuer.comeBack();
    issuer.override = undefined;
    issuer.requests.introspection = 0;
  }
});
afterEach(async () => {
  jest.useRealTimers();
  await doors?.close();
  doors = undefined;
});
afterAll(() => Promise.all([own.goDown(), partner.goDown()]));

describe('ids', () => {
  test("a named issuer's have its name in front, and the other's stay as they are", async () => {
    await open({}, { accountClaim: 'org', planMap: { enterprise: ['pro'] } });
    const claims = { sub: '17', plan: 'pro', org: 'acme' };
    expect(await doors.knock(own.token(claims))).toMatchObject({
      subject: '17',
      account: '17',
      claimedPlan: 'pro',
    });
    expect(await doors.knock(partner.token(claims))).toMatchObject({
      subject: 'partner:17',
      account: 'partner:acme',
      claimedPlan: 'enterprise',
    });
    expect((await doors.knock(partner.token({ sub: '17' }))).account).toBe('partner:user:17');
    const tooLong = partner.token({ sub: 'x'.repeat(1195), org: 'acme' });
    expect((await doors.knock(tooLong)).logged).toContain('the subject has 1203 bytes');
  });

  test.each([{ sub: 'partner:17', org: 'acme' }, { org: 'partner:acme' }])(
    "%j would pass for the partner's, and is refused",
    async (claims) => {
      await open({ accountClaim: 'org' });
      expect(await doors.knock(own.token(claims))).toMatchObject({
        outcome: 'unauthorized',
        logged: expect.stringContaining("would pass for one of partner's"),
      });
    },
  );

  test('two issuers never give the same subject or account', () => {
    const names = [undefined, 'a', 'ab'];
    const word = fc.constantFrom('a', 'ab', 'b', 'user', 'account');
    const id = fc.array(word, { minLength: 1, maxLength: 3 }).map((words) => words.join(':'));
    const tokens = fc.array(fc.record({ sub: id, org: fc.option(id) }), { minLength: 20 });
    const property = fc.property(tokens, fc.constantFrom('org', undefined), (all, accountClaim) => {
      const ids = names.flatMap((name) => {
        const others = names.filter((other) => other && other !== name);
        const given = all.flatMap((claims) => {
          try {
            const caller = identify(claims, { name, subjectClaim: 'sub', accountClaim }, others);
            return [`subject ${caller.subject}`, `account ${caller.account}`];
          } catch (error) {
            expect([name, error.reason]).toEqual([undefined, 'foreign id']);
            return [];
          }
        });
        return [...new Set(given)];
      });
      expect(new Set(ids).size).toBe(ids.length);
    });
    fc.assert(property, { seed: 17, numRuns: 50 });
  });

  test("an issuer's key does not sign for another", async () => {
    await open();
    expect((await doors.knock(partner.token({ iss: own.url }))).logged).toContain('unknown key');
    const { logged } = await doors.knock(own.token({ iss: 'https://other.test' }));
    expect(logged).toContain(`expected "${own.url}" or "${partner.url}"`);
  });
});

test("a challenge has the advertised scopes of the token's issuer, else of the first", async () => {
  await open(
    { requiredScopes: 'Use', advertisedScopes: 'api://app/Use' },
    { requiredScopes: 'agents' },
  );
  const challengeTo = async (request) => (await doors.knockWith(request, 'mcp')).challenge;
  expect(await challengeTo({ headers: {} })).toContain('scope="api://app/Use"');
  expect(await challengeTo(bearing(partner.token()))).toContain('scope="agents"');
  expect(await doors.outcome(own.token({ scp: 'Use' }))).toBe('admitted');
  expect(await doors.outcome(own.token({ scp: 'api://app/Use' }))).toBe('unauthorized');
});

test.each([
  [undefined, 'admitted', 'admitted'],
  ['account', 'admitted', 'admitted'],
  [`${PUBLIC_URL}/`, 'admitted', 'admitted'],
  ['https://listed.test', 'admitted', 'admitted'],
  [`${PUBLIC_URL}/mcp`, 'unauthorized', 'admitted'],
  ['https://billing.test', 'unauthorized', 'unauthorized'],
  [['app', 'api://billing'], 'admitted', 'admitted'],
  [['account', 'api://billing'], 'unauthorized', 'unauthorized'],
])('with another audienceClaim, the aud %j is %s by A2A and %s by MCP', async (aud, ...wanted) => {
  await open({ audienceClaim: 'client_id', audience: ['app', 'https://listed.test'] });
  const token = own.token({ client_id: 'app', aud });
  expect([await doors.outcome(token, 'a2a'), await doors.outcome(token, 'mcp')]).toEqual(wanted);
});

describe('opaque tokens', () => {
  const shown = () => [own, partner].map(({ requests }) => requests.introspection);

  test('go only to the issuer whose prefix they have', async () => {
    await open(opaque(own), opaque(partner, 'ptr_'));
    partner.opaque.set('ptr_good', { active: true, ...partner.claims() });
    expect((await doors.knock('ptr_good')).subject).toBe('partner:someone');
    expect(await doors.outcome('ptr_bad')).toBe('unauthorized');
    expect(shown()).toEqual([0, 2]);
    expect((await doors.knock(own.opaqueToken())).subject).toBe('someone');
    expect(await doors.outcome('bad')).toBe('unauthorized');
    expect(shown()).toEqual([2, 2]);
  });

  test('go nowhere if they fit no prefix, and a JWT never does', async () => {
    await open({}, opaque(partner, 'ptr_'));
    expect((await doors.knock('other')).logged).toContain("no issuer's tokenPrefix");
    expect(await doors.outcome(own.token({ iss: 'https://other.test' }))).toBe('unauthorized');
    expect(shown()).toEqual([0, 0]);
  });

  test('go nowhere if they come in quotes or brackets, which hide their prefix', async () => {
    await open(opaque(own), opaque(partner, 'ptr_'));
    for (const token of ['"ptr_good"', "'ptr_good'", '<ptr_good>', `"${newKey()}"`]) {
      const { detail } = await doors.knock(token);
      expect([shown(), detail]).toEqual([[0, 0], expect.stringContaining('quotes or brackets')]);
    }
  });

  test('that could be either issuer’s make the file invalid, unless both may see them', () => {
    const complaint = (at, { url }) =>
      `auth.${at}.introspection: this issuer would be sent the opaque tokens of ${url}`;
    expect(() => parse(entries(opaque(own), opaque(partner)))).toThrow(complaint(0, partner));
    expect(() => parse(entries(opaque(own, 'a'), opaque(partner, 'a')))).toThrow(complaint(1, own));
    expect(() => parse(entries(trusted(own), opaque(partner)))).toThrow(complaint(1, own));
  });

  test('are shown in order, once, to issuers that may see each other’s', async () => {
    await open(trusted(own), trusted(partner));
    const token = partner.opaqueToken();
    expect((await doors.knock(token)).subject).toBe('partner:someone');
    partner.opaque.delete(token);
    jest.advanceTimersByTime(60_000);
    expect(await doors.outcome(token)).toBe('unauthorized');
    expect(shown()).toEqual([1, 2]);
    expect((await doors.knock(own.opaqueToken({ aud: 'other' }))).logged).toContain('audience');
  });
});

describe("one issuer's outage", () => {
  test("leaves the other's callers alone, and its own are told to retry", async () => {
    await own.goDown();
    await open(trusted(own), trusted(partner));
    expect(await doors.outcome(partner.token())).toBe('admitted');
    expect(await doors.outcome(partner.opaqueToken())).toBe('admitted');
    expect(await doors.outcome(own.token())).toBe('internal');
    expect(await doors.outcome(own.opaqueToken())).toBe('internal');
    expect(doors.lines.at(-1).issuer).toBe(own.url);
  });

  test("does not hold up the other's opaque tokens when it hangs", async () => {
    own.override = () => {};
    await open(trusted(own), trusted(partner));
    const hanging = doors.knock(own.token());
    const first = await Promise.race([hanging, doors.knock(partner.opaqueToken())]);
    expect(first.subject).toBe('partner:someone');
  });

  test('does not lose its keys in a reload, which applies to remembered tokens', async () => {
    doors = await openDoors(own.auth);
    const [plain, lookalike] = [own.token(), own.token({ sub: 'partner:17' })];
    expect(await doors.outcome(lookalike)).toBe('admitted');
    await own.goDown();
    reloadWith(entries());
    const outcomes = () =>
      Promise.all([plain, lookalike, partner.token()].map((token) => doors.outcome(token)));
    expect(await outcomes()).toEqual(['admitted', 'unauthorized', 'admitted']);
    reloadWith(own.auth);
    expect(await outcomes()).toEqual(['admitted', 'admitted', 'unauthorized']);
  });
});

test("a key that one issuer withdraws ends its tokens, and leaves the other's remembered", async () => {
  await open();
  const [kept, ended] = [own.token(), partner.token()];
  for (const token of [kept, ended]) expect(await doors.outcome(token)).toBe('admitted');
  partner.rotate();
  partner.withdrawOldKeys();
  jest.advanceTimersByTime(60_000);
  await eventually(async () => (await doors.outcome(ended)) === 'unauthorized');
  // A remembered token is admitted without a promise.
  expect(doors.activate(bearing(kept))).toBe(true);
});

describe('a proxy', () => {
  let proxy, tunnels, onTunnel;

  beforeEach(async () => {
    tunnels = [];
    proxy = await listen();
    proxy.server.on('connect', ({ url, headers }, socket) => {
      tunnels.push({ url, authorization: headers['proxy-authorization'], socket });
      onTunnel(socket.on('error', () => {}));
    });
    proxy.withPassword = proxy.url.replace('//', '//gateway:hunter2@');
  });
  afterEach(() => {
    for (const { socket } of tunnels) socket.destroy();
    return proxy.close();
  });

  test('carries all requests to its issuer, and no others', async () => {
    onTunnel = async (socket) => {
      const onward = connect(partner.port, '127.0.0.1').on('error', () => socket.destroy());
      await once(onward, 'connect');
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket.pipe(onward).pipe(socket);
    };
    await open({}, { ...opaque(partner), proxy: proxy.withPassword });
    for (const token of [own.token(), partner.token(), partner.opaqueToken()]) {
      expect(await doors.outcome(token)).toBe('admitted');
    }
    expect(new Set(tunnels.map(({ url, authorization }) => `${url} ${authorization}`))).toEqual(
      new Set([`127.0.0.1:${partner.port} Basic ${btoa('gateway:hunter2')}`]),
    );
    partner.override = (_request, response) => response.end(' '.repeat(2 ** 21));
    expect((await doors.knock('large')).logged).toContain('exceeded max size');
  });

  test.each([
    ['refuses', (socket) => socket.end('HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n')],
    ['hangs up', (socket) => socket.destroy()],
    ['says nothing', () => {}],
  ])('that %s is an outage, logged without its password', async (_, behaviour) => {
    onTunnel = behaviour;
    await open({}, { ...opaque(partner), proxy: proxy.withPassword });
    const { outcome, logged } = await doors.knock(partner.opaqueToken());
    expect(outcome).toBe('internal');
    expect(logged).toContain(`failed through ${proxy.url}: `);
    expect([tunnels.length, partner.requests.introspection]).toEqual([1, 0]);
  });
});

describe('the file', () => {
  const one = { issuer: 'https://one.test', audience: 'a' };
  const two = { issuer: 'https://two.test', audience: 'a' };

  test.each([
    [[], 'auth: expected at least one issuer'],
    ['https://one.test', 'auth: expected keys with values'],
    [{ ...one, audiance: 'a' }, 'auth.audiance: unknown key'],
    [[one, { name: 'b', issuer: two.issuer }], 'auth.1.audience: is missing'],
    [[one, two], 'auth.1.name: is missing; only one issuer may have no name'],
    [[one, two].map((entry) => ({ ...entry, name: 'a' })), 'auth.1.name: is there twice'],
    [[one, { ...one, name: 'b', issuer: `${one.issuer}/` }], 'auth.1.issuer: is there twice'],
    [{ ...one, name: 'a:b' }, 'auth.name: expected at most 64 of'],
    [{ ...one, name: 'user' }, 'auth.name: already starts some account ids'],
    [{ ...one, proxy: 'http://a:100%@proxy.test' }, 'auth.proxy: expected %25'],
    [{ ...one, proxy: 'proxy.test:3128' }, 'auth.proxy: expected a URL'],
    [[one, { ...two, name: 'b', planMap: { gold: 'x' } }], 'auth.1.planMap.gold: expected a plan'],
  ])('with auth: %j says %s', (auth, message) => {
    expect(() => parse(auth)).toThrow(message);
  });
});
