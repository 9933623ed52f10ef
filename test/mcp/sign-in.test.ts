import {
  auth as finish2,
  ClientCredentialsProvider as Credentials2,
} from '@modelcontextprotocol/client';
import { ClientCredentialsProvider as Credentials1 } from '@modelcontextprotocol/sdk/client/auth-extensions.js';
import { auth as finish1 } from '@modelcontextprotocol/sdk/client/auth.js';
import { MCP_CLIENTS } from '../support/clients.js';
import { Gateway, newOperator } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { AGENT, startOAuthServer } from '../support/oauth-server.js';
import { eventually } from '../support/servers.js';
import { startVendor, VENDORS } from '../support/vendors.js';

let gateway, skill, server, config;

beforeAll(async () => {
  [skill, server] = [await startSkill(), await startOAuthServer()];
  config = {
    auth: { issuer: server.url, audience: 'https://agents.test', planClaim: 'plan' },
    plans: { pro: { default: 'unlimited' }, enterprise: {} },
    skills: { echo: { url: `${skill.url}/echo` } },
  };
  gateway = await Gateway.start(config);
});
afterAll(() => Promise.all([gateway.destroy(), skill.close(), server.close()]));

test.each(
  Object.keys(MCP_CLIENTS).flatMap((name) => ['/mcp', '/mcp/echo'].map((path) => [name, path])),
)(
  'the client %s, knowing only the URL, finds the issuer and gets a token for %s alone',
  async (name, path) => {
    const Credentials = name === '1.x' ? Credentials1 : Credentials2;
    const { client_id: clientId, client_secret: clientSecret } = AGENT;
    const authProvider = new Credentials({ clientId, clientSecret });
    const client = await MCP_CLIENTS[name](gateway, { authProvider }, path);
    const { content } = await client.callTool({ name: 'echo', arguments: { text: 'hello' } });
    await client.close();
    expect(content).toEqual([{ type: 'text', text: 'hello' }]);
    expect(skill.calls.at(-1).body).toMatchObject({ subject: 'agent', client: 'agent' });

    const token = (await authProvider.tokens()).access_token;
    expect((await gateway.send({ token }, 'echo')).status).toBe(401);
    const { status } = await gateway.rpc({ token }, 'ping', {}, { path: '/mcp' });
    expect(status).toBe(path === '/mcp' ? 200 : 401);
  },
);

describe('with a documented recipe', () => {
  let vendor;

  async function useVendor(service, settings?, keys = {}, others = []) {
    vendor = await startVendor(service, gateway.url, settings);
    gateway.configure({ ...config, auth: [{ ...vendor.auth, ...keys }, ...others] });
    expect((await gateway.admin(await newOperator('admin'), 'POST', '/reload')).status).toBe(200);
  }
  afterEach(() => vendor.goDown());

  /** An application that is registered with the issuer, and whose user agrees to everything. */
  function application(tokens?) {
    const redirectUrl = 'http://127.0.0.1/never-opened';
    const kept = { tokens };
    const keep = (name) => (value) => void (kept[name] = value);
    return {
      kept,
      redirectUrl,
      clientMetadata: { redirect_uris: [redirectUrl] },
      clientInformation: () => ({ client_id: 'APP_CLIENT_ID' }),
      tokens: () => kept.tokens,
      saveTokens: keep('tokens'),
      codeVerifier: () => kept.verifier,
      saveCodeVerifier: keep('verifier'),
      discoveryState: () => kept.discovery,
      saveDiscoveryState: keep('discovery'),
      redirectToAuthorization: (url) => void (kept.answer = vendor.authorize(url.searchParams)),
    };
  }

  /** The first connection sends the user to the issuer, and the second has the token. */
  async function signIn(name, authProvider = application()) {
    const connect = () => MCP_CLIENTS[name](gateway, { authProvider });
    await expect(connect()).rejects.toThrow(/Unauthorized/);
    const { code, error } = authProvider.kept.answer;
    if (error) throw new Error(error);
    const finish = name === '1.x' ? finish1 : finish2;
    await finish(authProvider, { serverUrl: `${gateway.url}/mcp`, authorizationCode: code });
    const client = await connect();
    const { content } = await client.callTool({ name: 'echo', arguments: { text: 'hello' } });
    await client.close();
    return content[0].text;
  }

  test.each(Object.keys(VENDORS))('each client signs in with %s', async (service) => {
    await useVendor(service);
    for (const name of Object.keys(MCP_CLIENTS)) expect(await signIn(name)).toBe('hello');
    expect(skill.calls.at(-1).body.subject).toBe('someone');
  });

  test.each([
    ['Keycloak', {}, { advertisedScopes: [] }, 'wrong audience: got \\"account'],
    ['Auth0', { ignoresResource: true }, {}, 'not a JWT'],
    ['Microsoft Entra ID', { roles: [] }, {}, 'missing scope'],
  ])('%s with %j and %j is refused, and the log says why', async (service, settings, keys, why) => {
    await useVendor(service, settings, keys);
    await expect(signIn('1.x')).rejects.toThrow();
    await eventually(() => gateway.log.includes(why));
  });

  test('Entra takes a required scope only by its advertised name', async () => {
    await useVendor('Microsoft Entra ID', {}, { requiredScopes: ['Agents.Use'] });
    expect(await signIn('1.x')).toBe('hello');
    await vendor.goDown();
    await useVendor(
      'Microsoft Entra ID',
      {},
      { requiredScopes: ['Agents.Use'], advertisedScopes: null },
    );
    await expect(signIn('1.x')).rejects.toThrow('invalid_scope');
  });

  test('a missing scope is 403 at /mcp, where clients then ask for it, and 401 in A2A', async () => {
    await useVendor('Okta');
    const token = vendor.token(VENDORS.Okta({ scopes: ['openid'] }));
    const atMcp = await gateway.rpc({ token }, 'tools/list', {}, { path: '/mcp' });
    const inA2a = await gateway.send({ token }, 'echo');
    expect([atMcp.status, inA2a.status]).toEqual([403, 401]);
    for (const { headers } of [atMcp, inA2a]) {
      expect(headers.get('www-authenticate')).toMatch(
        /resource_metadata=".+", scope="agents", error="insufficient_scope"/,
      );
    }
    for (const name of Object.keys(MCP_CLIENTS)) {
      const tokens = { access_token: token, token_type: 'Bearer' };
      expect(await signIn(name, application(tokens))).toBe('hello');
    }
  });

  test('of several issuers, clients use the first, and ask only for its scopes', async () => {
    const second = { ...config.auth, name: 'second', requiredScopes: ['other'] };
    await useVendor('Amazon Cognito', {}, { name: 'first' }, [second]);
    const scopes = [`${gateway.url}/mcp/use`];
    expect((await gateway.get('/.well-known/oauth-protected-resource/mcp')).body).toMatchObject({
      authorization_servers: [vendor.url, server.url],
      scopes_supported: scopes,
    });
    const { security } = (await gateway.get('/.well-known/agent-card.json')).body;
    expect(security).toEqual([{ bearer: scopes }, { bearer: ['other'] }]);
    expect(await signIn('2.x on 2026-07-28')).toBe('hello');
    expect(skill.calls.at(-1).body.subject).toBe('first:someone');
  });
});
