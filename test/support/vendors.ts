// Model-written issuers in the shapes that their vendors document, set up as docs/reference/authentication.md says.

import { createHash, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { MockIssuer } from './issuer.js';

const PAGE = readFileSync('docs/reference/authentication.md', 'utf8');

export function recipeFor(service, publicUrl = 'https://agents.example.com') {
  const yaml = PAGE.split(`\n### ${service}\n`)[1].split('```yaml')[1].split('```')[0];
  return parse(yaml.replaceAll('https://agents.example.com', publicUrl)).auth;
}

const OPENID_SCOPES = ['openid', 'profile', 'email', 'offline_access'];

/**
 * What each vendor answers to a request for `scopes` and `resource`: an access token's claims, an
 * `error`, or null for an opaque token. `mcpUrl` is what it was told of the gateway.
 */
export const VENDORS = {
  Keycloak: ({ scopes, mcpUrl }) => ({
    typ: 'Bearer',
    aud: scopes.includes('agents') ? [mcpUrl, 'account'] : 'account',
    scope: scopes.join(' '),
    realm_access: { roles: ['paying'] },
  }),
  Auth0({ resource, mcpUrl, ignoresResource }) {
    if (ignoresResource || !resource) return null;
    if (resource !== mcpUrl) return { error: 'access_denied' };
    return { aud: resource, 'https://example.com/plan': 'pro' };
  },
  Okta({ scopes }) {
    if (scopes.length === 0) return { error: 'invalid_scope' };
    return { aud: 'api://default', scp: scopes, groups: ['Paying Customers'] };
  },
  'Microsoft Entra ID'({ scopes, resource, mcpUrl, roles = ['Agents.Caller', 'Agents.Pro'] }) {
    const identifierUris = ['api://APPLICATION_ID', mcpUrl];
    if (!identifierUris.includes(resource)) return { error: 'invalid_target' };
    const [scope, ...others] = scopes.filter((each) => !OPENID_SCOPES.includes(each));
    const isExposed = identifierUris.some((uri) => scope === `${uri}/Agents.Use`);
    if (!isExposed || others.length > 0) return { error: 'invalid_scope' };
    const oid = scopes.includes('profile') ? 'someone' : undefined;
    return { aud: 'APPLICATION_ID', sub: 'pairwise', oid, scp: 'Agents.Use', roles };
  },
  'Amazon Cognito'({ scopes, resource, clientId }) {
    const isBound = (scope) => OPENID_SCOPES.includes(scope) || scope === `${resource}/use`;
    if (!scopes.every(isBound)) return { error: 'invalid_target' };
    const scope = scopes.join(' ');
    return {
      token_use: 'access',
      aud: resource,
      client_id: clientId,
      scope,
      'cognito:groups': ['pro'],
    };
  },
};

/** An issuer with the code flow, at which someone is signed in already. */
export async function startVendor(service, publicUrl, settings = {}) {
  const recipe = recipeFor(service, publicUrl);
  const issuer = await MockIssuer.start({ path: new URL(recipe.issuer).pathname });
  const grants = new Map();

  function authorize(query) {
    const claims = VENDORS[service]({
      scopes: query.get('scope')?.split(' ') ?? [],
      resource: query.get('resource') ?? undefined,
      clientId: query.get('client_id'),
      mcpUrl: `${publicUrl}/mcp`,
      ...settings,
    });
    if (claims?.error) return claims;
    const code = randomUUID();
    grants.set(code, { claims, challenge: query.get('code_challenge') });
    return { code };
  }

  function redeem(form) {
    const { claims, challenge } = grants.get(form.get('code'));
    expect(createHash('sha256').update(form.get('code_verifier')).digest('base64url')).toBe(
      challenge,
    );
    return { token_type: 'Bearer', access_token: claims ? issuer.token(claims) : randomUUID() };
  }

  issuer.redeem = redeem;
  return Object.assign(issuer, { auth: { ...recipe, issuer: issuer.url }, authorize });
}
