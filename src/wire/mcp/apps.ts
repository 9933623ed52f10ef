// MCP Apps: a tool's `_meta` names a page, which a host reads as a resource and shows.

import type { JsonObject } from '../../platform/json/json.js';
import { asObject } from '../../platform/json/loose-json.js';

/** The client capability without which a server may hide its apps. */
export const APPS_CAPABILITY = {
  extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } },
};

/** The `ui://` resources that a tool names. Earlier hosts read them from keys outside `ui`. */
export function appUrisOf({ _meta = {} }: { _meta?: JsonObject }): string[] {
  const values = [asObject(_meta.ui).resourceUri, ...Object.values(_meta)];
  return values.filter((uri): uri is string => typeof uri === 'string' && uri.startsWith('ui://'));
}

/** Whether a tool is for its app to call, and not for a model. */
export function isAppOnly({ _meta = {} }: { _meta?: JsonObject }): boolean {
  const { visibility } = asObject(_meta.ui);
  return Array.isArray(visibility) && !visibility.includes('model');
}
