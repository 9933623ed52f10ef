/** What went wrong, by meaning. Each protocol has one table from these to its own codes. */
export type ErrorKind =
  | 'unauthorized'
  | 'planRequired'
  | 'notAllowed'
  | 'approvalRequired'
  | 'parseError'
  | 'invalidRequest'
  | 'methodNotFound'
  | 'invalidParams'
  | 'skillNotFound'
  | 'rateLimited'
  | 'taskNotFound'
  | 'taskNotCancelable'
  | 'taskNotWaiting'
  | 'pushNotSupported'
  | 'unsupportedOperation'
  | 'contentTypeNotSupported'
  | 'versionNotSupported'
  | 'internal';

export interface ErrorExtras {
  /** Whole seconds after which trying again may work. */
  retryAfter?: number;
  /** Where a person can get a plan that would allow the request. */
  upgradeUrl?: string;
  /** The request for approval that the error is about. */
  approvalId?: string;
  /** Response headers that belong with the error, such as WWW-Authenticate. */
  headers?: Record<string, string>;
  /** For a program that has to tell this error from others of its kind. */
  code?: string;
  cause?: unknown;
}

/** An error whose `detail` is safe to show to the caller. Anything else is an internal error. */
export class GatewayError extends Error {
  readonly retryAfter?: number;
  readonly upgradeUrl?: string;
  readonly approvalId?: string;
  readonly headers?: Record<string, string>;
  readonly code?: string;

  constructor(
    readonly kind: ErrorKind,
    readonly detail = '',
    extras: ErrorExtras = {},
  ) {
    // These errors are expected, and capturing stack traces would make a flood of refusals costly.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(detail || kind, extras.cause === undefined ? undefined : { cause: extras.cause });
    Error.stackTraceLimit = stackTraceLimit;
    this.retryAfter = extras.retryAfter;
    this.upgradeUrl = extras.upgradeUrl;
    this.approvalId = extras.approvalId;
    this.headers = extras.headers;
    this.code = extras.code;
  }
}

/** Something the gateway depends on is down or full; the same request may work shortly. */
export function temporarilyUnavailable(detail: string, cause?: unknown): GatewayError {
  return new GatewayError('internal', detail, { retryAfter: 2, cause });
}

/** A problem that the person at the terminal can fix. It is printed as it is, with no stack. */
export class UserError extends Error {}
