import { Injectable } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { LRUCache } from 'lru-cache';
import { isOutage } from '../calls/steps/settler.js';
import { GatewayError, temporarilyUnavailable, type ErrorKind } from '../platform/errors.js';
import { describeError, Log } from '../platform/telemetry/log.js';
import { Metrics } from '../platform/telemetry/metrics.js';

/** One protocol's name for an error. */
export interface ErrorCode {
  code: number;
  title: string;
  status: number;
}

export type ErrorTable = Record<ErrorKind, ErrorCode>;

export function errorCode(code: number, title: string, status = 200): ErrorCode {
  return { code, title, status };
}

const LONGEST_WAIT_IN_SECONDS = 3600;

function whenToRetry(seconds: number): string {
  if (seconds <= LONGEST_WAIT_IN_SECONDS) return `retry in ${seconds} s`;
  const date = new Date(Date.now() + seconds * 1000).toISOString();
  return `retry at ${date.replace(/\.\d+/, '')}`;
}

/** The title always comes first, as programs match on it. */
export function errorMessage({ title }: ErrorCode, error: GatewayError): string {
  const { detail, retryAfter, upgradeUrl } = error;
  const clauses = [detail ? `${title}: ${detail}` : title];
  if (retryAfter !== undefined) clauses.push(whenToRetry(retryAfter));
  if (upgradeUrl) clauses.push(`upgrade at ${upgradeUrl}`);
  return clauses.join('; ');
}

/** The `data` of a JSON-RPC error: the message's advice, for programs. */
export function errorData({ retryAfter, upgradeUrl, approvalId }: GatewayError) {
  const hasAdvice = retryAfter || upgradeUrl || approvalId;
  return hasAdvice ? { retryAfter, upgradeUrl, approvalId } : undefined;
}

export function setErrorHeaders(reply: FastifyReply, { headers, retryAfter }: GatewayError): void {
  if (headers) reply.headers(headers);
  if (retryAfter !== undefined) reply.header('retry-after', retryAfter);
}

/** Turns whatever was thrown into an error that a caller may see, and logs what it may not. */
@Injectable()
export class ErrorTranslator {
  // An outage fails every request in the same way, and one line a second says so.
  private readonly loggedLately = new LRUCache<string, true>({ max: 100, ttl: 1000 });

  constructor(
    private readonly log: Log,
    private readonly metrics: Metrics,
  ) {}

  translate(thrown: unknown, requestId: string): GatewayError {
    const error = thrown instanceof GatewayError ? thrown : this.hide(thrown, requestId);
    this.metrics.countError(error.kind);
    return error;
  }

  private hide(thrown: unknown, requestId: string): GatewayError {
    const { error, code, at } = describeError(thrown);
    const isDown = isOutage(thrown);
    if (!this.loggedLately.has(String(error))) {
      this.loggedLately.set(String(error), true);
      if (isDown) this.log.error({ requestId, error, code }, 'the database is unavailable');
      else this.log.error({ requestId, error, code, at }, 'internal error');
    }
    return isDown ? temporarilyUnavailable('storage is unavailable') : new GatewayError('internal');
  }
}
