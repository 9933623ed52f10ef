import { Catch, type ArgumentsHost, type ExceptionFilter } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { ProblemError } from '../../contract/problem.js';
import type { Problem } from '../../contract/schemas/index.js';
import { isDatabaseDown } from '../../platform/database/errors.js';
import { GatewayError } from '../../platform/errors.js';
import { problemOf, sendProblem } from '../../platform/http/reply.js';
import { Log } from '../../platform/telemetry/log.js';
import { PROBLEM_STATUSES } from '../problems.js';

const RETRY_AFTER_SECONDS = 2;

/** The problem document for an operator. An unexpected error is logged, and its words are hidden. */
export function toProblem(error: unknown, log: Log): Problem {
  if (error instanceof ProblemError) {
    return { ...problemOf(error.status, error.message), errors: error.errors };
  }
  const status = error instanceof GatewayError && PROBLEM_STATUSES[error.kind];
  if (status) return { ...problemOf(status, error.message), code: error.code };
  if (isDatabaseDown(error)) return problemOf(503, 'The database is not answering. Try again.');

  // The message is left out: a driver's or a parser's can quote stored content.
  const { name, code, stack = '' } = error as NodeJS.ErrnoException;
  const frames = stack.split('\n').filter((line) => line.startsWith('    at '));
  log.error({ name, code, frames }, 'An admin request failed');
  return problemOf(500);
}

/** Unlike ErrorFilter, this keeps operators' errors out of the metric that counts callers' errors. */
@Catch()
export class ProblemFilter implements ExceptionFilter {
  constructor(private readonly log: Log) {}

  catch(error: unknown, host: ArgumentsHost): void {
    const reply = host.switchToHttp().getResponse<FastifyReply>();
    if (reply.raw.destroyed) return;
    const document = toProblem(error, this.log);
    if (error instanceof GatewayError) reply.headers(error.headers ?? {});
    if (document.status === 503) reply.header('retry-after', RETRY_AFTER_SECONDS);
    sendProblem(reply, document.status, document.detail, document);
  }
}
