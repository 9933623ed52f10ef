import type { Snapshot } from '../catalog/snapshot.js';

export const METADATA_PATH = '/.well-known/oauth-protected-resource';
export const A2A_PATH = '/api/v1/a2a';
export const USAGE_PATH = '/api/v1/usage';
export const MCP_PATH = '/mcp';
/** Each is a resource of its own, because clients compare a resource with the URL they called. */
export const ENDPOINT_PATHS = [A2A_PATH, USAGE_PATH, MCP_PATH];

/** Matches the end of a path or URL that has the form of a service's MCP endpoint. */
export const SERVICE_PATH = /\/mcp\/[^/?#]+$/;

export const servicePath = (service: string): string =>
  `${MCP_PATH}/${encodeURIComponent(service)}`;

/** Whether a token for the endpoints at `paths` opens the one at `path`. `/mcp` opens every service's. */
export function opensPath(paths: string[], path: string): boolean {
  return paths.includes(path) || (path.startsWith(`${MCP_PATH}/`) && paths.includes(MCP_PATH));
}

/** A protected resource in the sense of RFC 9728. */
export interface Resource {
  url: string;
  metadataUrl: string;
}

/** The endpoint at this path, or the whole gateway if the path is empty. */
export function resourceAt({ publicUrl }: Pick<Snapshot, 'publicUrl'>, path: string): Resource {
  return { url: publicUrl + path, metadataUrl: publicUrl + METADATA_PATH + path };
}
