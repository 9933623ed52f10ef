import { MAX_NAME_LENGTH } from '../catalog/file/values.js';
import type { Snapshot } from '../catalog/snapshot.js';

export const METADATA_PATH = '/.well-known/oauth-protected-resource';
export const A2A_PATH = '/api/v1/a2a';
export const USAGE_PATH = '/api/v1/usage';
export const MCP_PATH = '/mcp';
/** Each is a resource of its own, because clients compare a resource with the URL they called. */
export const ENDPOINT_PATHS = [A2A_PATH, USAGE_PATH, MCP_PATH];

/** Matches the end of a path or URL that has the form of a service's MCP endpoint. */
export const SERVICE_PATH = /\/mcp\/[^/?#]+$/;

// Percent-encoding may turn one character into nine.
const MAX_SERVICE_PATH_LENGTH = 9 * MAX_NAME_LENGTH;

export const servicePath = (service: string): string =>
  `${MCP_PATH}/${encodeURIComponent(service)}`;

/** Whether a token for the endpoints at `paths` opens the one at `path`. `/mcp` opens every service's. */
export function opensPath(paths: string[], path: string): boolean {
  return paths.includes(path) || (path.startsWith(`${MCP_PATH}/`) && paths.includes(MCP_PATH));
}

export const isAtOrBelow = (path: string, ancestor: string): boolean =>
  path === ancestor || path.startsWith(`${ancestor}/`);

/** The paths of the endpoints at and below a path. The empty path has them all. */
export function endpointsAt(path: string): string[] {
  const isService = SERVICE_PATH.exec(path)?.index === 0 && path.length <= MAX_SERVICE_PATH_LENGTH;
  return isService ? [path] : ENDPOINT_PATHS.filter((endpoint) => isAtOrBelow(endpoint, path));
}

/** The path below `publicUrl` of a resource that a client names. Undefined if no endpoint is there. */
export function resourcePathOf(resource: string, publicUrl: string): string | undefined {
  const url = URL.parse(resource);
  if (!url || resource.includes('#')) return undefined;
  // Clients send the URL as their user typed it, perhaps with a last slash or `?tools=search`.
  const bare = ({ origin, pathname }: URL): string => origin + pathname.replace(/\/$/, '');
  const [named, base] = [bare(url), bare(new URL(publicUrl))];
  const path = named.slice(base.length);
  return isAtOrBelow(named, base) && endpointsAt(path).length > 0 ? path : undefined;
}

/** The routes of the gateway's own authorization server. */
export const OAUTH_PATHS = {
  metadata: '/.well-known/oauth-authorization-server',
  authorize: '/oauth/authorize',
  consent: '/oauth/consent',
  token: '/oauth/token',
  register: '/oauth/register',
  revoke: '/oauth/revoke',
} as const;

/** Whether clients are sent to the gateway itself for a token, rather than to the first issuer. */
export const isFirstIssuer = ({ portal, auth }: Snapshot): boolean =>
  portal && (!auth || auth[0]?.signIn !== undefined);

/** Where clients can get a token. Most try only the first. */
export function authorizationServers(snapshot: Snapshot): string[] {
  const { portal, publicUrl, auth = [] } = snapshot;
  const issuers = auth.map(({ issuer }) => issuer);
  if (!portal) return issuers;
  return isFirstIssuer(snapshot) ? [publicUrl, ...issuers] : [...issuers, publicUrl];
}

/** The scopes to ask the first authorization server for. The gateway's own has none. */
export const scopesToAskFor = (snapshot: Snapshot): string[] =>
  isFirstIssuer(snapshot) ? [] : (snapshot.auth?.[0]?.advertisedScopes ?? []);

/** A protected resource in the sense of RFC 9728. */
export interface Resource {
  url: string;
  metadataUrl: string;
}

/** The endpoint at this path, or the whole gateway if the path is empty. */
export function resourceAt({ publicUrl }: Pick<Snapshot, 'publicUrl'>, path: string): Resource {
  return { url: publicUrl + path, metadataUrl: publicUrl + METADATA_PATH + path };
}
