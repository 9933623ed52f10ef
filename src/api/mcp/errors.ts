import type { ErrorKind, GatewayError } from '../../platform/errors.js';
import { sendJson } from '../../platform/http/reply.js';
import { rpcBodyOf } from '../../platform/http/request-body.js';
import { ErrorFilter, type ErrorWriter } from '../error-filter.js';
import { errorCode, errorData, errorMessage, type ErrorCode } from '../errors.js';

/** A JSON-RPC error, and the HTTP status that it is sent with. */
export class McpError extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly status = 200,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

const INTERNAL = errorCode(-32603, 'Internal error', 500);

/** The statuses are for errors of the request as a whole; a tool call's own come with 200. */
const MCP_ERRORS: Partial<Record<ErrorKind, ErrorCode>> = {
  unauthorized: errorCode(-31401, 'Unauthorized', 401),
  planRequired: errorCode(-31403, 'Paid plan required', 403),
  notAllowed: errorCode(-31403, 'Not allowed', 403),
  approvalRequired: errorCode(-31403, 'Approval required', 403),
  rateLimited: errorCode(-31429, 'Rate limit exceeded', 429),
  parseError: errorCode(-32700, 'Parse error', 400),
  invalidRequest: errorCode(-32600, 'Invalid request', 400),
  methodNotFound: errorCode(-32601, 'Method not found', 404),
  invalidParams: errorCode(-32602, 'Invalid params', 400),
  taskNotFound: errorCode(-32602, 'Task not found', 400),
  taskNotWaiting: errorCode(-32602, 'Invalid state transition', 400),
};

export function mcpErrorCode(kind: ErrorKind): ErrorCode {
  return MCP_ERRORS[kind] ?? INTERNAL;
}

function statusOf(entry: ErrorCode, { code, retryAfter }: GatewayError): number {
  // On a 403, an MCP client asks for the scopes that it names. On a 401 it would only refresh.
  if (code === 'insufficient_scope') return 403;
  return entry === INTERNAL && retryAfter ? 503 : entry.status;
}

/** Answers any error but an McpError, such as a guard's refusal or a malformed body. */
export class McpErrorFilter extends ErrorFilter {
  protected readonly write: ErrorWriter = (reply, error) => {
    const entry = mcpErrorCode(error.kind);
    const data = errorData(error);
    sendJson(reply, statusOf(entry, error), {
      jsonrpc: '2.0',
      id: rpcBodyOf(reply.request).id,
      error: { code: entry.code, message: errorMessage(entry, error), data },
    });
  };
}
