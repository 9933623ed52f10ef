// The guards that the public protocols share.
// - They run in this order: bearer token, plan, rate ceiling. So a 401 outranks a 403, and both
//   outrank a bad body.
// - No body is parsed until its caller is authenticated and has a memory permit for it.

import { Inject, Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { ThrottlerGuard, type ThrottlerLimitDetail } from '@nestjs/throttler';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Caller } from '../calls/call.js';
import { Catalog } from '../catalog/catalog.js';
import { tokenIn } from '../identity/guards.js';
import { CallerJwts } from '../identity/tokens/caller-jwts.js';
import { Entitlements } from '../metering/policy/entitlements.js';
import { overCeiling } from '../metering/limits/ceiling.js';
import { ThrottledRequests } from '../metering/limits/throttled-requests.js';
import { claimHead } from '../platform/http/large-heads.js';
import { parseRpcBody } from '../platform/http/request-body.js';
import { RequestMemory, SMALL_BYTES } from '../platform/memory/request-memory.js';
import { takeTurn } from '../platform/memory/thread-turns.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by PlanGuard. */
    caller: Caller;
    /** When the body had arrived, by performance.now(). */
    receivedAt: number;
  }
}

/** Finds the caller's plan, starts counting the request's memory, and parses the body. */
@Injectable()
export class PlanGuard implements CanActivate {
  @Inject() private readonly signer!: CallerJwts;

  constructor(
    private readonly catalog: Catalog,
    private readonly entitlements: Entitlements,
  ) {}

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    const [request, { raw }] = context.getArgs<[FastifyRequest, FastifyReply]>();
    const snapshot = this.catalog.current;
    const { identity, entitlement } = this.entitlements.viewerOf(snapshot, request.identity);
    request.identity = identity;
    const { rawBody, id: requestId, receivedAt, headers } = request;
    const bytes = rawBody && 'bytes' in rawBody ? rawBody.bytes.length : 0;
    const memory = new RequestMemory(identity.account, claimHead(request.raw) + bytes, raw);
    request.memory = memory;
    request.claimBody?.();

    const traceparent = typeof headers.traceparent === 'string' ? headers.traceparent : undefined;
    request.caller = {
      identity,
      entitlement,
      snapshot,
      memory,
      requestId,
      receivedAt,
      traceparent,
      signer: this.signer,
      subjectToken: identity.issuer && tokenIn(request),
    };
    if (bytes <= SMALL_BYTES) return this.takeIn(request);
    return takeTurn(identity.account).then(() => this.takeIn(request));
  }

  /** Parses the body. A protocol overrides this to refuse a caller for what the body asks. */
  protected takeIn(request: FastifyRequest): boolean | Promise<boolean> {
    request.caller.memory.parseBody((known) => parseRpcBody(request, known).json);
    return true;
  }
}

/** The ceiling on an account's requests that run no skill, shared by all protocols. */
@Injectable()
export abstract class CeilingGuard extends ThrottlerGuard {
  @Inject() private readonly throttled!: ThrottledRequests;

  /** Whether the ceiling skips this request, because a quota meters it or it is invalid anyway. */
  protected abstract isExempt(request: FastifyRequest): boolean;

  override canActivate(context: ExecutionContext): Promise<boolean> {
    const isExempt = this.isExempt(context.getArgByIndex<FastifyRequest>(0));
    return isExempt ? Promise.resolve(true) : super.canActivate(context);
  }

  protected override getTracker(request: FastifyRequest): Promise<string> {
    return Promise.resolve(request.identity.account);
  }

  // The throttler's default key is per handler, but the ceiling is per account.
  protected override generateKey(_context: ExecutionContext, account: string): string {
    return account;
  }

  protected override throwThrottlingException(
    _context: ExecutionContext,
    { limit, tracker }: ThrottlerLimitDetail,
  ): Promise<void> {
    this.throttled.count(tracker);
    throw overCeiling(limit);
  }
}
