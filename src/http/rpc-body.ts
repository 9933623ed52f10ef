import type { FastifyRequest } from 'fastify';
import { GatewayError } from '../errors/gateway-error.js';
import { ExactNumber } from '../json/exact-number.js';
import { isJsonObject, type JsonObject } from '../json/json.js';
import { parseBody, requireJsonContentType } from './request-body.js';

export type RpcId = string | number | ExactNumber | null;

/** As much of a JSON-RPC request as can be read without judging it, for any reply, even a 401. */
export interface RpcBody {
  id: RpcId;
  method: string | undefined;
  json: unknown;
  /** Why the body could not be parsed. */
  problem?: GatewayError;
}

declare module 'fastify' {
  interface FastifyRequest {
    rpcBody?: RpcBody;
  }
}

function read(request: FastifyRequest): RpcBody {
  try {
    const json = parseBody(request);
    const { id, method } = isJsonObject(json) ? json : ({} as JsonObject);
    const isId = typeof id === 'string' || typeof id === 'number' || id instanceof ExactNumber;
    return { id: isId ? id : null, method: typeof method === 'string' ? method : undefined, json };
  } catch (problem) {
    if (!(problem instanceof GatewayError)) throw problem;
    return { id: null, method: undefined, json: undefined, problem };
  }
}

export function rpcBodyOf(request: FastifyRequest): RpcBody {
  return (request.rpcBody ??= read(request));
}

/** The request's one JSON-RPC 2.0 message. Throws a parseError or an invalidRequest. */
export function rpcMessageOf(request: FastifyRequest): JsonObject {
  const { json, problem } = rpcBodyOf(request);
  if (problem) throw problem;
  requireJsonContentType(request);
  if (Array.isArray(json)) throw new GatewayError('invalidRequest', 'batches are not supported');
  if (!isJsonObject(json)) throw new GatewayError('invalidRequest', 'expected a JSON object');
  if (json.jsonrpc !== '2.0') throw new GatewayError('invalidRequest', 'jsonrpc must be "2.0"');
  return json;
}
