import { generateKeyPairSync } from 'node:crypto';
import { listen } from './servers.js';

export const GATEWAY = { clientId: 'the gateway', clientSecret: 'needs+escaping: 100% &more' };
export const AGENT = { client_id: 'agent', client_secret: 'agent-secret' };

async function createProvider(url) {
  // It warns of its in-memory store and, when it loads, of Node 20.
  jest.spyOn(console, 'warn').mockImplementation();
  const { default: Provider } = await import('oidc-provider');
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const machine = { grant_types: ['client_credentials'], response_types: [], redirect_uris: [] };
  return new Provider(url, {
    jwks: { keys: [{ ...privateKey.export({ format: 'jwk' }), kid: 'only' }] },
    clients: [
      { ...machine, ...AGENT, token_endpoint_auth_method: 'client_secret_post' },
      { ...machine, client_id: GATEWAY.clientId, client_secret: GATEWAY.clientSecret },
    ],
    extraTokenClaims: () => ({ plan: 'pro' }),
    ttl: { ClientCredentials: 600 },
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      revocation: { enabled: true, allowedPolicy: () => true },
      introspection: { enabled: true, allowedPolicy: () => true },
      resourceIndicators: {
        getResourceServerInfo: (_context, resource) => ({
          scope: 'agents other',
          accessTokenFormat: resource.endsWith('opaque') ? 'opaque' : 'jwt',
        }),
      },
    },
  });
}

/** A real OAuth server that gives AGENT a token for whichever resource it asks. */
export async function startOAuthServer() {
  const server = await listen();
  const provider = await createProvider(server.url);
  server.server.on('request', provider.callback());
  return server;
}
