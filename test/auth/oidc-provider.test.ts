import { AGENT, GATEWAY, startOAuthServer } from '../support/oauth-server.js';
import { openDoors, PUBLIC_URL } from './doors.js';

const JWT_API = 'https://agents.test/jwt';
const OPAQUE_API = 'https://agents.test/opaque';

let server, auth, doors;

function post(path, fields) {
  const body = new URLSearchParams({ ...AGENT, ...fields });
  return fetch(server.url + path, { method: 'POST', body });
}

async function tokenFor(resource, scope = 'agents') {
  const reply = await post('/token', { grant_type: 'client_credentials', resource, scope });
  expect(reply.status).toBe(200);
  return (await reply.json()).access_token;
}

beforeAll(async () => {
  server = await startOAuthServer();
  auth = {
    issuer: server.url,
    audience: [JWT_API, OPAQUE_API],
    requiredScopes: ['agents'],
    subjectClaim: 'client_id',
    planClaim: 'plan',
    introspection: { url: `${server.url}/token/introspection`, ...GATEWAY },
  };
  doors = await openDoors(auth);
});
afterAll(() => Promise.all([doors.close(), server.close()]));

describe.each([
  ['a JWT', JWT_API, 3],
  ['an opaque token', OPAQUE_API, 1],
])('%s', (_kind, resource, segments) => {
  test('is admitted', async () => {
    const token = await tokenFor(resource);
    expect(token.split('.')).toHaveLength(segments);
    const caller = { account: 'agent', subject: 'agent', client: 'agent', claimedPlan: 'pro' };
    expect(await doors.knock(token)).toMatchObject(caller);
  });

  test('for another resource is refused', async () => {
    const token = await tokenFor(resource.replace('agents', 'billing'));
    expect((await doors.knock(token)).logged).toContain('audience: got "https://billing.test');
  });

  test('without the scope is refused', async () => {
    const token = await tokenFor(resource, 'other');
    expect((await doors.knock(token)).challenge).toContain('insufficient_scope');
  });
});

test('a token asked for as an MCP client does opens /mcp', async () => {
  expect(await doors.outcome(await tokenFor(`${PUBLIC_URL}/mcp`), 'mcp')).toBe('admitted');
});

test('a revoked opaque token is refused', async () => {
  const token = await tokenFor(OPAQUE_API);
  await post('/token/revocation', { token });
  expect((await doors.knock(token)).logged).toBe('Token refused: inactive');
});

test("a wrong introspection secret is the gateway's error, not the caller's", async () => {
  const introspection = { ...auth.introspection, clientSecret: 'wrong' };
  const misconfigured = await openDoors({ ...auth, introspection });
  const reply = await misconfigured.knock(await tokenFor(OPAQUE_API));
  await misconfigured.close();
  expect(reply.outcome).toBe('internal');
  expect(reply.logged).toContain('/token/introspection answered HTTP 401');
});
