// The agent card's ways to authenticate. Each scheme is written twice over: 0.3 reads the flat
// fields, and 1.0 the nested ones.

import type { Snapshot } from '../../catalog/snapshot.js';
import { authorizationServers, isFirstIssuer, OAUTH_PATHS } from '../../identity/resources.js';

function bearerScheme(snapshot: Snapshot) {
  const issuers = authorizationServers(snapshot);
  const description =
    issuers.length > 0
      ? `An OAuth access token from ${issuers.join(' or ')}, or an API key.`
      : "An API key or a token from this gateway's operator.";
  const http = { scheme: 'bearer', description };
  return { type: 'http', ...http, httpAuthSecurityScheme: http };
}

function oauthScheme({ publicUrl }: Snapshot) {
  const authorizationUrl = publicUrl + OAUTH_PATHS.authorize;
  const tokenUrl = publicUrl + OAUTH_PATHS.token;
  const flow = { authorizationUrl, tokenUrl, refreshUrl: tokenUrl, scopes: {} };
  const about = {
    description: 'A person signs in at this gateway, and allows the client.',
    oauth2MetadataUrl: publicUrl + OAUTH_PATHS.metadata,
  };
  return {
    type: 'oauth2',
    ...about,
    flows: { authorizationCode: flow },
    oauth2SecurityScheme: {
      ...about,
      flows: { authorizationCode: { ...flow, pkceRequired: true } },
    },
  };
}

export function securityOf(snapshot: Snapshot) {
  // One alternative for each different list of scopes.
  const lists = snapshot.auth?.map(({ advertisedScopes }) => advertisedScopes) ?? [[]];
  const distinct = [...new Map(lists.map((scopes) => [scopes.join(' '), scopes])).values()];
  const choices = distinct.map((list) => ({ scheme: 'bearer', list }));
  const own = { scheme: 'oauth', list: [] };
  if (isFirstIssuer(snapshot)) choices.unshift(own);
  else if (snapshot.portal) choices.push(own);
  return {
    securitySchemes: {
      bearer: bearerScheme(snapshot),
      oauth: snapshot.portal ? oauthScheme(snapshot) : undefined,
    },
    security: choices.map(({ scheme, list }) => ({ [scheme]: list })),
    securityRequirements: choices.map(({ scheme, list }) => ({ schemes: { [scheme]: { list } } })),
  };
}

/** The security schemes as A2A 1.0 writes them, without the flat fields of 0.3. */
export function schemesInV1({ bearer, oauth }: ReturnType<typeof securityOf>['securitySchemes']) {
  return {
    bearer: { httpAuthSecurityScheme: bearer.httpAuthSecurityScheme },
    oauth: oauth && { oauth2SecurityScheme: oauth.oauth2SecurityScheme },
  };
}
