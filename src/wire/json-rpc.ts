// JSON-RPC 2.0, which both A2A and MCP are spoken in.

import { z } from 'zod';
import { MAX_JSON_DEPTH, type JsonObject } from '../platform/json/json.js';

export const METHOD_NOT_FOUND = -32601;
export const INVALID_PARAMS = -32602;

/** Leaves room for the levels that an envelope puts around the content. */
export const MAX_RPC_DEPTH = MAX_JSON_DEPTH + 8;

export const errorResponse = z.object({
  error: z.object({ code: z.number(), message: z.unknown(), data: z.unknown().optional() }),
});

export function rpcMessage(fields: JsonObject): JsonObject {
  return { jsonrpc: '2.0', ...fields };
}
