import type { FastifyRequest } from 'fastify';
import { isUtf8 } from 'node:buffer';
import { GatewayError } from '../errors.js';
import {
  ExactNumber,
  isJsonObject,
  parseJson,
  type Encodings,
  type JsonObject,
} from '../json/json.js';
import { JsonTooDeepError, topLevelOf } from '../json/scan.js';

/** A body as it arrived. It is validated only after the guards, so that a 401 comes first. */
export type RawBody = { bytes: Buffer } | { problem: GatewayError };

export type RpcId = string | number | ExactNumber | null;

/** A JSON-RPC request before validation. Every reply, even a 401, needs its id. */
export interface RpcBody {
  id: RpcId;
  method: string | undefined;
  json: unknown;
  /** Why the body could not be parsed. */
  problem?: GatewayError;
}

declare module 'fastify' {
  interface FastifyRequest {
    rawBody: RawBody | null;
    rpcBody?: RpcBody;
  }
}

/** The longest id that a caller may choose: of a request, a message, a context or a task. */
export const MAX_ID_LENGTH = 4096;
const TOP_LEVEL_BYTES = 2 * MAX_ID_LENGTH;

const JSON_TYPE = /^\s*application\/([\w.-]+\+)?json\s*(;|$)/i;

function isCompressed(bytes: Buffer, encoding = ''): boolean {
  const isGzip = bytes[0] === 0x1f && bytes[1] === 0x8b;
  return isGzip || /\b(gzip|deflate|br|zstd|compress)\b/i.test(encoding);
}

/** The body's JSON. Throws a parseError or invalidRequest that names the cause. */
export function parseBody({ rawBody, headers }: FastifyRequest, known?: Encodings): unknown {
  if (rawBody && 'problem' in rawBody) throw rawBody.problem;
  if (!rawBody?.bytes.length) throw new GatewayError('parseError', 'the body is empty');
  const { bytes } = rawBody;
  let detail = 'the body is not UTF-8 text';
  try {
    if (isUtf8(bytes)) return parseJson(bytes, undefined, known);
  } catch (error) {
    if (error instanceof JsonTooDeepError) throw new GatewayError('invalidRequest', error.message);
    detail = `the body is not JSON (${(error as Error).message})`;
  }
  if (isCompressed(bytes, headers['content-encoding'])) {
    detail = 'the body is compressed; send it uncompressed, with no Content-Encoding';
  }
  throw new GatewayError('parseError', detail);
}

export function requireJsonContentType({ headers }: FastifyRequest): void {
  if (JSON_TYPE.test(headers['content-type'] ?? '')) return;
  throw new GatewayError('invalidRequest', 'Content-Type must be application/json');
}

function readRpc(request: FastifyRequest, known?: Encodings): RpcBody {
  try {
    const json = parseBody(request, known);
    const { id, method } = isJsonObject(json) ? json : ({} as JsonObject);
    const isId = typeof id === 'string' || typeof id === 'number' || id instanceof ExactNumber;
    if (isId && String(id).length > MAX_ID_LENGTH) {
      throw new GatewayError('invalidRequest', `id is over ${MAX_ID_LENGTH} characters`);
    }
    return { id: isId ? id : null, method: typeof method === 'string' ? method : undefined, json };
  } catch (problem) {
    if (!(problem instanceof GatewayError)) throw problem;
    return { id: null, method: undefined, json: undefined, problem };
  }
}

/** Parses the whole body, and frees its bytes. */
export function parseRpcBody(request: FastifyRequest, known?: Encodings): RpcBody {
  request.rpcBody = readRpc(request, known);
  request.rawBody = null;
  return request.rpcBody;
}

/** The parsed body. If a guard refused a large body unparsed, only its top level is parsed here. */
export function rpcBodyOf(request: FastifyRequest): RpcBody {
  if (request.rpcBody) return request.rpcBody;
  const { rawBody } = request;
  if (rawBody && 'bytes' in rawBody && rawBody.bytes.length > TOP_LEVEL_BYTES) {
    const bytes = topLevelOf(rawBody.bytes, TOP_LEVEL_BYTES);
    request.rawBody = bytes ? { bytes } : null;
  }
  return parseRpcBody(request);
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
