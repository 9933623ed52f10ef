import { ClientCredentialsProvider as Credentials2 } from '@modelcontextprotocol/client';
import { ClientCredentialsProvider as Credentials1 } from '@modelcontextprotocol/sdk/client/auth-extensions.js';
import { MCP_CLIENTS } from '../support/clients.js';
import { Gateway } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { AGENT, startOAuthServer } from '../support/oauth-server.js';

let gateway, skill, server;

beforeAll(async () => {
  [skill, server] = [await startSkill(), await startOAuthServer()];
  gateway = await Gateway.start({
    auth: { issuer: server.url, audience: 'https://agents.test', planClaim: 'plan' },
    plans: { pro: { default: 'unlimited' } },
    skills: { echo: { url: `${skill.url}/echo` } },
  });
});
afterAll(() => Promise.all([gateway.destroy(), skill.close(), server.close()]));

test.each(Object.entries(MCP_CLIENTS))(
  'the client %s, knowing only the URL, finds the issuer and gets a token for /mcp alone',
  async (name, connect) => {
    const Credentials = name === '1.x' ? Credentials1 : Credentials2;
    const { client_id: clientId, client_secret: clientSecret } = AGENT;
    const authProvider = new Credentials({ clientId, clientSecret });
    const client = await connect(gateway, { authProvider });
    const { content } = await client.callTool({ name: 'echo', arguments: { text: 'hello' } });
    await client.close();
    expect(content).toEqual([{ type: 'text', text: 'hello' }]);
    expect(skill.calls.at(-1).body).toMatchObject({ subject: 'agent', client: 'agent' });

    const token = (await authProvider.tokens()).access_token;
    expect((await gateway.send({ token }, 'echo')).status).toBe(401);
  },
);
