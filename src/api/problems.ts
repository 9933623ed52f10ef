// Errors as RFC 9457 problem documents, for every route that is not JSON-RPC.

import { HttpException, type ArgumentsHost } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { ProblemError } from '../contract/problem.js';
import type { ErrorKind, GatewayError } from '../platform/errors.js';
import { sendProblem } from '../platform/http/reply.js';
import { ErrorFilter, type ErrorWriter } from './error-filter.js';

export const PROBLEM_STATUSES: Partial<Record<ErrorKind, number>> = {
  parseError: 400,
  invalidRequest: 400,
  unauthorized: 401,
  planRequired: 403,
  rateLimited: 429,
};

export const statusOf = ({ kind, retryAfter }: GatewayError): number =>
  PROBLEM_STATUSES[kind] ?? (retryAfter ? 503 : 500);

/** The filter of every route that names no other. */
export class DefaultErrorFilter extends ErrorFilter {
  protected readonly write: ErrorWriter = (reply, error) =>
    sendProblem(reply, statusOf(error), error.detail);

  override catch(thrown: unknown, host: ArgumentsHost): void {
    const reply = host.getArgByIndex<FastifyReply>(1);
    if (thrown instanceof ProblemError) sendProblem(reply, thrown.status, thrown.message);
    else if (thrown instanceof HttpException)
      sendProblem(reply, thrown.getStatus(), thrown.message);
    else super.catch(thrown, host);
  }
}
