// What a result has besides its content: its `_meta`, and a prompt's description. They are kept in
// the metadata of its first part.

import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { asObject } from '../../platform/json/loose-json.js';
import type { Part } from '../parts.js';

const MCP_RESULT = 'ostiary/mcpResult';
// Only the gateway may say what a call cost, or which server answers.
const GATEWAYS_KEY = /^(ostiary\/|io\.modelcontextprotocol\/serverInfo$)/i;

/** A server's `_meta` without the keys that are the gateway's. Undefined if nothing is left. */
export function passedMeta(meta: unknown): JsonObject | undefined {
  if (!isJsonObject(meta)) return undefined;
  const entries = Object.entries(meta).filter(([key]) => !GATEWAYS_KEY.test(key));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

export function withResultFields(parts: Part[], result: JsonObject): Part[] {
  const _meta = passedMeta(result._meta);
  const description = 'messages' in result ? result.description : undefined;
  const [first] = parts;
  if (!first || (!_meta && description === undefined)) return parts;
  const metadata = { ...first.metadata, [MCP_RESULT]: { description, _meta } };
  return parts.with(0, { ...first, metadata });
}

export function resultFieldsOf([first]: Part[]): { description?: unknown; _meta?: JsonObject } {
  return asObject(first?.metadata?.[MCP_RESULT]);
}
