import { Injectable } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { planRequired } from '../../calls/refusals.js';
import { GatewayError } from '../../platform/errors.js';
import { rpcMessageOf } from '../../platform/http/request-body.js';
import { CeilingGuard, PlanGuard } from '../guards.js';
import { offersStreaming } from './agent-card.js';
import { envelopeOf, v1Dialect, type Command } from './dialects.js';

/** What a request asks for. Its error waits here, because a guard's refusal may outrank it. */
export type Asked = Command | { type: 'invalid'; error: GatewayError };

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by A2aPlanGuard. */
    asked: Asked;
  }
}

const VERSIONS = ['0.3', '1.0'];

const invalid = (detail: string): GatewayError => new GatewayError('invalidRequest', detail);
const quoted = (text: string): string => JSON.stringify(text.slice(0, 64));

function commandOf(request: FastifyRequest): Command {
  const { params } = rpcMessageOf(request);
  const { id, dialect, method, isStreaming, askedVersion } = envelopeOf(request);
  if (method === undefined) throw invalid('method must be a string');
  if (id === null) throw invalid('id must be a string or a number');

  if (dialect === v1Dialect && !VERSIONS.includes(askedVersion)) {
    const detail = `got ${quoted(askedVersion)}; expected ${VERSIONS.join(' or ')}`;
    throw new GatewayError('versionNotSupported', detail);
  }
  const decodeParams = dialect.methods.get(method);
  if (!decodeParams) throw new GatewayError('methodNotFound', quoted(method));
  if (isStreaming && !offersStreaming(request.caller.snapshot)) {
    throw new GatewayError('unsupportedOperation', 'no skill here streams');
  }
  return decodeParams(params);
}

function decode(request: FastifyRequest): Asked {
  try {
    return commandOf(request);
  } catch (error) {
    if (error instanceof GatewayError) return { type: 'invalid', error };
    throw error;
  }
}

/** Refuses a caller with no pools. An attempt to run a skill goes on, to be refused in the ledger. */
@Injectable()
export class A2aPlanGuard extends PlanGuard {
  protected override takeIn(request: FastifyRequest): boolean {
    void super.takeIn(request);
    const { caller } = request;
    request.asked = decode(request);
    if (request.asked.type === 'send' || caller.entitlement.hasAnyPool()) return true;
    throw planRequired(caller);
  }
}

@Injectable()
export class A2aCeilingGuard extends CeilingGuard {
  protected isExempt({ asked }: FastifyRequest): boolean {
    return asked.type === 'invalid' || asked.type === 'send';
  }
}
