import {
  Injectable,
  type CallHandler,
  type ExecutionContext,
  type NestInterceptor,
} from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { catchError, of, type Observable } from 'rxjs';
import type { ErrorKind, GatewayError } from '../../platform/errors.js';
import { EventStream, sendJson } from '../../platform/http/reply.js';
import { ErrorFilter } from '../error-filter.js';
import { errorCode, errorData, errorMessage, type ErrorCode, type ErrorTable } from '../errors.js';
import { baseDialect, envelopeOf, type Envelope } from './dialects.js';

const invalidParams = errorCode(-32602, 'Invalid params');
const methodNotFound = errorCode(-32601, 'Method not found');
const invalidRequest = errorCode(-32600, 'Invalid request');

const BASE_ERRORS: ErrorTable = {
  unauthorized: errorCode(-32004, 'Unauthorized', 401),
  planRequired: errorCode(-32005, 'Paid plan required', 403),
  notAllowed: errorCode(-32005, 'Not allowed', 403),
  approvalRequired: errorCode(-32005, 'Approval required', 403),
  parseError: errorCode(-32700, 'Parse error'),
  invalidRequest,
  versionNotSupported: invalidRequest,
  methodNotFound,
  pushNotSupported: methodNotFound,
  unsupportedOperation: methodNotFound,
  invalidParams,
  contentTypeNotSupported: invalidParams,
  taskNotCancelable: errorCode(-32602, 'Invalid state transition'),
  taskNotWaiting: errorCode(-32602, 'Invalid state transition'),
  skillNotFound: errorCode(-32002, 'Skill not found'),
  rateLimited: errorCode(-32003, 'Rate limit exceeded', 429),
  taskNotFound: errorCode(-32001, 'Task not found'),
  internal: errorCode(-32603, 'Internal error'),
};

/** 1.0 gives -32002 to -32005 meanings of its own, so the gateway's errors move out of the way. */
const V1_ERRORS: ErrorTable = {
  ...BASE_ERRORS,
  unauthorized: { ...BASE_ERRORS.unauthorized, code: -31401 },
  planRequired: { ...BASE_ERRORS.planRequired, code: -31403 },
  notAllowed: { ...BASE_ERRORS.notAllowed, code: -31403 },
  approvalRequired: { ...BASE_ERRORS.approvalRequired, code: -31403 },
  rateLimited: { ...BASE_ERRORS.rateLimited, code: -31429 },
  skillNotFound: { ...BASE_ERRORS.skillNotFound, code: -32602 },
  taskNotCancelable: errorCode(-32002, 'Task cannot be canceled'),
  pushNotSupported: errorCode(-32003, 'Push notifications are not supported'),
  unsupportedOperation: errorCode(-32004, 'Unsupported operation'),
  taskNotWaiting: errorCode(-32004, 'Unsupported operation'),
  contentTypeNotSupported: errorCode(-32005, 'Content type not supported'),
  versionNotSupported: errorCode(-32009, 'Version not supported'),
};

const A2A = 'a2a-protocol.org';
const OSTIARY = 'ostiary';

const REASONS: Partial<Record<ErrorKind, { reason: string; domain: string }>> = {
  taskNotFound: { reason: 'TASK_NOT_FOUND', domain: A2A },
  taskNotCancelable: { reason: 'TASK_NOT_CANCELABLE', domain: A2A },
  pushNotSupported: { reason: 'PUSH_NOTIFICATION_NOT_SUPPORTED', domain: A2A },
  unsupportedOperation: { reason: 'UNSUPPORTED_OPERATION', domain: A2A },
  taskNotWaiting: { reason: 'UNSUPPORTED_OPERATION', domain: A2A },
  contentTypeNotSupported: { reason: 'CONTENT_TYPE_NOT_SUPPORTED', domain: A2A },
  versionNotSupported: { reason: 'VERSION_NOT_SUPPORTED', domain: A2A },
  unauthorized: { reason: 'UNAUTHORIZED', domain: OSTIARY },
  planRequired: { reason: 'PLAN_REQUIRED', domain: OSTIARY },
  notAllowed: { reason: 'NOT_ALLOWED', domain: OSTIARY },
  approvalRequired: { reason: 'APPROVAL_REQUIRED', domain: OSTIARY },
  rateLimited: { reason: 'RATE_LIMIT_EXCEEDED', domain: OSTIARY },
  skillNotFound: { reason: 'SKILL_NOT_FOUND', domain: OSTIARY },
};

function v1ErrorData({ kind, retryAfter, upgradeUrl, approvalId }: GatewayError): unknown {
  const details = [];
  if (REASONS[kind]) {
    const metadata = (upgradeUrl ?? approvalId) && { upgradeUrl, approvalId };
    details.push({
      '@type': 'type.googleapis.com/google.rpc.ErrorInfo',
      ...REASONS[kind],
      metadata,
    });
  }
  if (retryAfter !== undefined) {
    const retryDelay = `${retryAfter}s`;
    details.push({ '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay });
  }
  return details.length > 0 ? details : undefined;
}

function codeOf({ dialect }: Envelope, { kind }: GatewayError): ErrorCode {
  return (dialect === baseDialect ? BASE_ERRORS : V1_ERRORS)[kind];
}

export function errorBody(envelope: Envelope, error: GatewayError): unknown {
  const { id, dialect } = envelope;
  const entry = codeOf(envelope, error);
  const data = dialect === baseDialect ? errorData(error) : v1ErrorData(error);
  const message = errorMessage(entry, error);
  return { jsonrpc: '2.0', id, error: { code: entry.code, message, data } };
}

function writeError(reply: FastifyReply, error: GatewayError): void {
  const envelope = envelopeOf(reply.request);
  const { status } = codeOf(envelope, error);
  // A 0.3 client reads only events from a streaming method.
  const isEvent = status === 200 && envelope.isStreaming && envelope.dialect === baseDialect;
  if (isEvent) new EventStream(reply).end(errorBody(envelope, error));
  else sendJson(reply, status, errorBody(envelope, error));
}

/** Maps an error to the dialect's code and to HTTP 401, 403, 429 or 200. */
export class A2aErrorFilter extends ErrorFilter {
  protected readonly write = writeError;
}

/** Answers for what the controller throws. What a guard throws reaches only the filter. */
@Injectable()
export class A2aErrorInterceptor extends A2aErrorFilter implements NestInterceptor {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    return next.handle().pipe(catchError((thrown) => of(this.catch(thrown, context))));
  }
}
