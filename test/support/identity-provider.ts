import { generateKeyPairSync } from 'node:crypto';
import { listen } from './servers.js';

const CLIENT = { clientId: 'ostiary-console', clientSecret: 'needs+escaping: 100% &more' };

/** Each one's id at the provider, and claims. */
export const PEOPLE = {
  ada: { email: 'ada@example.com', groups: ['everyone', 'compliance', 'platform'] },
  ben: { email: 'ben@example.com', groups: 'compliance' },
  cy: { email: 'cy@example.com', groups: ['everyone'] },
  dee: { email: 'ada@example.com', email_verified: false, groups: ['platform'] },
};

const LOGIN_PAGE = `<!doctype html><title>Provider</title><link rel="icon" href="data:,">
  <h1>Who are you?</h1>
  ${[...Object.keys(PEOPLE), 'nobody'].map((id) => `<a href="?as=${id}">${id}</a>`).join(' ')}`;

/** The login page. oidc-provider's own loads a font from the internet. */
async function interact(provider, request, response) {
  const { params, prompt, session } = await provider.interactionDetails(request, response);
  const chosen = new URL(request.url, provider.issuer).searchParams.get('as');
  const accountId = prompt.name === 'login' ? chosen : session.accountId;
  if (!accountId) return response.writeHead(200, { 'content-type': 'text/html' }).end(LOGIN_PAGE);
  if (accountId === 'nobody') {
    return provider.interactionFinished(request, response, { error: 'access_denied' });
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

/**
 * A real OpenID provider for the console at `consoleUrl`. It insists on PKCE, and gives claims only
 * at its UserInfo endpoint. Set `intercept(request, response)` to answer in its place.
 */
export async function startIdentityProvider(consoleUrl) {
  // It warns of its in-memory store and, when it loads, of Node 20.
  jest.spyOn(console, 'warn').mockImplementation();
  const { default: Provider } = await import('oidc-provider');
  const server = await listen();
  // To a browser this is another site than the gateway's 127.0.0.1.
  const issuer = `http://localhost:${server.port}`;
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const provider = new Provider(issuer, {
    jwks: { keys: [{ ...privateKey.export({ format: 'jwk' }), kid: 'only' }] },
    clients: [
      {
        client_id: CLIENT.clientId,
        client_secret: CLIENT.clientSecret,
        redirect_uris: [`${consoleUrl}/callback`],
      },
    ],
    claims: { email: ['email', 'email_verified'], groups: ['groups'] },
    pkce: { required: () => true },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    features: { devInteractions: { enabled: false } },
    findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub, ...PEOPLE[sub] }) }),
  });

  const roles = { admin: ['platform'], auditor: ['compliance'] };
  const operators = { issuer, ...CLIENT, url: consoleUrl, roleClaim: 'groups', roles };
  const started = { operators, paths: [], intercept: undefined, close: server.close };
  const answer = provider.callback();
  server.server.on('request', (request, response) => {
    started.paths.push(request.url.split('?')[0]);
    if (started.intercept?.(request, response)) return;
    if (request.url.startsWith('/interaction/')) void interact(provider, request, response);
    else answer(request, response);
  });
  return started;
}

/** A browser with no pages: it keeps cookies, and follows redirects when it is told to. */
export class Visitor {
  cookies = new Map();

  async fetch(url, { headers, ...options } = {}) {
    const cookie = [...this.cookies].map((pair) => pair.join('=')).join('; ');
    const reply = await fetch(url, {
      redirect: 'manual',
      ...options,
      headers: { cookie, ...headers },
    });
    for (const line of reply.headers.getSetCookie()) {
      const [, name, value] = /^([^=]+)=([^;]*)/.exec(line);
      if (value) this.cookies.set(name, value);
      else this.cookies.delete(name);
    }
    return reply;
  }

  /** Begins at `adminUrl`, and resolves to the address that the provider sends `id` back to. */
  callbackFor(id, adminUrl) {
    return this.callbackFrom(new URL('/sign-in', adminUrl), id);
  }

  async callbackFrom(url, id) {
    while (!url.pathname.endsWith('/callback')) {
      if (url.pathname.startsWith('/interaction/')) url.search = `?as=${id}`;
      const { status, headers } = await this.fetch(url);
      if (status !== 303) throw new Error(`${url} answered HTTP ${status}`);
      url = new URL(headers.get('location'), url);
    }
    return url;
  }

  /** Takes a callback's address to `adminUrl`, and resolves to how the sign-in ended. */
  async finish({ pathname, search }, adminUrl) {
    const { headers } = await this.fetch(adminUrl + pathname + search);
    return headers.get('location').replace('/#sign-in=', '');
  }
}
