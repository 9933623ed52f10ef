import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Caller } from '../calls/command.js';
import { Entitlements, type Entitlement } from '../quota/entitlements.js';
import { LARGE_BYTES } from './holdings.js';
import { holdUntilAnswered } from './large-requests.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by PlanGuard. */
    entitlement: Entitlement;
    /** On the clock of performance.now(). */
    receivedAt: number;
  }
}

/** Finds the plan in force for the caller that the bearer guard let in, and room for its body. */
@Injectable()
export class PlanGuard implements CanActivate {
  constructor(private readonly entitlements: Entitlements) {}

  canActivate(context: ExecutionContext): boolean {
    const request = context.getArgByIndex<FastifyRequest>(0);
    request.entitlement = this.entitlements.of(request.identity);
    const bytes = request.rawBody && 'bytes' in request.rawBody ? request.rawBody.bytes.length : 0;
    if (bytes > LARGE_BYTES) holdUntilAnswered(context.getArgByIndex<FastifyReply>(1), bytes);
    return true;
  }
}

export function callerOf(request: FastifyRequest): Caller {
  const { identity, entitlement, id, receivedAt, headers } = request;
  const traceparent = typeof headers.traceparent === 'string' ? headers.traceparent : undefined;
  return { identity, entitlement, requestId: id, receivedAt, traceparent };
}
