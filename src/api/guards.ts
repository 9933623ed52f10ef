// The doors: each decodes a request, calls a service, and encodes the answer.
// - Guards run in this order: bearer, plan, ceiling. So a 401 outranks a 403, and both a bad body.
// - No body is parsed until its sender is known and has room for it.
// - Errors are named by meaning, and each protocol has a table from meaning to code and status.

import { Inject, Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { ThrottlerGuard, type ThrottlerLimitDetail } from '@nestjs/throttler';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Caller } from '../calls/call.js';
import { Catalog } from '../catalog/catalog.js';
import { Entitlements } from '../metering/policy/entitlements.js';
import { ThrottledRequests } from '../metering/limits/throttled-requests.js';
import { GatewayError } from '../platform/errors.js';
import { largeHeads, weighHead } from '../platform/http/large-heads.js';
import { parseRpcBody } from '../platform/http/request-body.js';
import { weigh } from '../platform/json/json.js';
import { RequestMemory, SMALL_BYTES } from '../platform/memory/request-memory.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by PlanGuard. */
    caller: Caller;
    /** On the clock of performance.now(). */
    receivedAt: number;
  }
}

/** Finds the plan in force for the caller that the bearer guard let in, and takes in its body. */
@Injectable()
export class PlanGuard implements CanActivate {
  constructor(
    private readonly catalog: Catalog,
    private readonly entitlements: Entitlements,
  ) {}

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    const [request, { raw }] = context.getArgs<[FastifyRequest, FastifyReply]>();
    const { identity, rawBody, id: requestId, receivedAt, headers } = request;
    const bytes = rawBody && 'bytes' in rawBody ? rawBody.bytes.length : 0;
    const memory = (request.memory = new RequestMemory(
      identity.account,
      weighHead(request.raw) + bytes,
    ));
    if (raw.destroyed) memory.release();
    else raw.once('close', () => memory.release());
    request.claimBody?.();
    largeHeads.delete(request.raw.socket);

    const snapshot = this.catalog.current;
    const entitlement = this.entitlements.of(snapshot, identity);
    const traceparent = typeof headers.traceparent === 'string' ? headers.traceparent : undefined;
    request.caller = {
      identity,
      entitlement,
      snapshot,
      memory,
      requestId,
      receivedAt,
      traceparent,
    };
    if (bytes <= SMALL_BYTES) return this.takeIn(request);
    return memory.takeTurn().then(() => this.takeIn(request));
  }

  /** A door may refuse the caller here, once it can see what is asked. */
  protected takeIn(request: FastifyRequest): boolean | Promise<boolean> {
    const { memory } = request.caller;
    memory.throwIfReleased();
    memory.countRequest(weigh(parseRpcBody(request).json));
    return true;
  }
}

/** The ceiling on an account's requests that run no skill, shared by all protocols. */
@Injectable()
export abstract class CeilingGuard extends ThrottlerGuard {
  @Inject() private readonly throttled!: ThrottledRequests;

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
    { limit, tracker }: ThrottlerLimitDetail,
  ): Promise<void> {
    this.throttled.count(tracker);
    const detail = `requests that run no skill are limited to ${limit} per second`;
    throw new GatewayError('rateLimited', detail, { retryAfter: 1 });
  }
}
