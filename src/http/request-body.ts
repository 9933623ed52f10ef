import type { FastifyRequest } from 'fastify';
import { GatewayError } from '../errors/gateway-error.js';
import { JsonTooDeepError, parseJson } from '../json/json.js';

/** A body as it arrived. Judging it waits until the guards have run, so that a 401 comes first. */
export type RawBody = { bytes: Buffer } | { problem: GatewayError };

declare module 'fastify' {
  interface FastifyRequest {
    rawBody: RawBody | null;
  }
}

const JSON_TYPE = /^\s*application\/([\w.-]+\+)?json\s*(;|$)/i;
// Also drops a byte-order mark.
const utf8 = new TextDecoder('utf-8', { fatal: true });

function decode(bytes: Buffer): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw new GatewayError('parseError', 'the body is not UTF-8 text');
  }
}

/** The body's JSON. Throws a parseError or invalidRequest that names the cause. */
export function parseBody({ rawBody }: FastifyRequest): unknown {
  if (rawBody && 'problem' in rawBody) throw rawBody.problem;
  if (!rawBody?.bytes.length) throw new GatewayError('parseError', 'the body is empty');
  const text = decode(rawBody.bytes);
  try {
    return parseJson(text);
  } catch (error) {
    if (error instanceof JsonTooDeepError) throw new GatewayError('invalidRequest', error.message);
    throw new GatewayError('parseError', `the body is not JSON (${(error as Error).message})`);
  }
}

export function requireJsonContentType({ headers }: FastifyRequest): void {
  if (JSON_TYPE.test(headers['content-type'] ?? '')) return;
  throw new GatewayError('invalidRequest', 'Content-Type must be application/json');
}
