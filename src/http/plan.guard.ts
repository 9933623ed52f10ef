import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import type { Caller } from '../calls/command.js';
import { Entitlements, type Entitlement } from '../quota/entitlements.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by PlanGuard. */
    entitlement: Entitlement;
    /** On the clock of performance.now(). */
    receivedAt: number;
  }
}

/** Finds the plan in force for the caller that the bearer guard let in. */
@Injectable()
export class PlanGuard implements CanActivate {
  constructor(private readonly entitlements: Entitlements) {}

  canActivate(context: ExecutionContext): boolean {
    const request = context.getArgByIndex<FastifyRequest>(0);
    request.entitlement = this.entitlements.of(request.identity);
    return true;
  }
}

export function callerOf(request: FastifyRequest): Caller {
  const { identity, entitlement, id, receivedAt, headers } = request;
  const traceparent = typeof headers.traceparent === 'string' ? headers.traceparent : undefined;
  return { identity, entitlement, requestId: id, receivedAt, traceparent };
}
