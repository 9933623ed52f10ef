import type { FastifyRequest } from 'fastify';
import { GatewayError } from '../errors/gateway-error.js';
import { parseBody } from '../http/request-body.js';
import { ExactNumber } from '../json/exact-number.js';
import { isJsonObject } from '../json/json.js';
import { baseDialect } from './base/dialect.js';
import type { Dialect } from './dialect.js';
import { v1Dialect } from './v1/dialect.js';

export type RpcId = string | number | ExactNumber | null;

/** As much of a request as can be read without judging it, for any reply, a 401 included. */
export interface Envelope {
  id: RpcId;
  dialect: Dialect;
  method: string | undefined;
  /** The major and minor number of the A2A-Version asked for. */
  version: string | undefined;
  body: unknown;
  /** Why the body could not be parsed. */
  problem?: GatewayError;
}

declare module 'fastify' {
  interface FastifyRequest {
    a2aEnvelope?: Envelope;
  }
}

function versionOf({ headers, query }: FastifyRequest): string | undefined {
  const asked = headers['a2a-version'] ?? (query as Record<string, unknown>)['A2A-Version'];
  if (typeof asked !== 'string' || asked === '') return undefined;
  return /^\d+\.\d+/.exec(asked)?.[0] ?? asked;
}

/** The method's name decides. Where it says nothing, the version does. */
function dialectOf(method = '', version = '0.3'): Dialect {
  if (baseDialect.methods.has(method)) return baseDialect;
  return v1Dialect.methods.has(method) || version !== '0.3' ? v1Dialect : baseDialect;
}

function readEnvelope(request: FastifyRequest): Envelope {
  let body: unknown;
  let problem: GatewayError | undefined;
  try {
    body = parseBody(request);
  } catch (error) {
    if (!(error instanceof GatewayError)) throw error;
    problem = error;
  }
  const fields = isJsonObject(body) ? body : {};
  const { id } = fields;
  const isId = typeof id === 'string' || typeof id === 'number' || id instanceof ExactNumber;
  const method = typeof fields.method === 'string' ? fields.method : undefined;
  const version = versionOf(request);
  return {
    id: isId ? id : null,
    dialect: dialectOf(method, version),
    method,
    version,
    body,
    problem,
  };
}

export function envelopeOf(request: FastifyRequest): Envelope {
  return (request.a2aEnvelope ??= readEnvelope(request));
}
