import { Injectable, type ExecutionContext } from '@nestjs/common';
import { ThrottlerGuard, type ThrottlerLimitDetail } from '@nestjs/throttler';
import type { FastifyRequest } from 'fastify';
import { GatewayError } from '../errors/gateway-error.js';

/** The ceiling on an account's requests that run no skill, shared by all protocols. */
@Injectable()
export abstract class CeilingGuard extends ThrottlerGuard {
  /** Whether the request is answered by a plan's quota, or by an error that comes first. */
  protected abstract isExempt(request: FastifyRequest): boolean;

  override canActivate(context: ExecutionContext): Promise<boolean> {
    const isExempt = this.isExempt(context.getArgByIndex<FastifyRequest>(0));
    return isExempt ? Promise.resolve(true) : super.canActivate(context);
  }

  protected override getTracker(request: FastifyRequest): Promise<string> {
    return Promise.resolve(request.identity.account);
  }

  // The stock key is per handler.
  protected override generateKey(_context: ExecutionContext, account: string): string {
    return account;
  }

  protected override throwThrottlingException(
    _context: ExecutionContext,
    { limit }: ThrottlerLimitDetail,
  ): Promise<void> {
    const detail = `requests that run no skill are limited to ${limit} per second`;
    throw new GatewayError('rateLimited', detail, { retryAfter: 1 });
  }
}
