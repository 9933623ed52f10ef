import { errors } from 'jose';
import type { AuthConfig } from '../catalog/file/auth-schema.js';
import { stringifyJson } from '../platform/json/json.js';

/** Every reason to refuse a request: its name in the log, and what the caller is told. */
const REASONS = {
  'no token': 'send a token in the header Authorization: Bearer <token>',
  'malformed header': 'the Authorization header must be Bearer, a space and one token',
  'quoted token': 'the token is invalid: send it without quotes or brackets around it',
  'malformed token': 'the token is invalid: it is not a well-formed JWT',
  'malformed key': 'the API key is invalid: it is mistyped or cut short',
  'unknown API key': 'the API key is invalid: it was not made here, or ended long ago',
  paused: 'the API key is paused: sign in to the portal to resume it',
  'unknown grant token': 'the token is invalid: it is not an access token that was issued here',
  'grant ended': 'the grant has ended: sign in again',
  revoked: 'the token has been revoked',
  'wrong algorithm': 'the token is invalid: its signing algorithm is not accepted',
  'unknown key': 'the token is invalid: its signing key is unknown',
  'bad signature': 'the token is invalid: its signature does not match',
  'wrong issuer': 'the token is invalid: it comes from another issuer',
  'wrong audience': 'the token is invalid: it is meant for another audience',
  'wrong kind': 'the token is invalid: it is not an access token',
  'operator token': 'the token is invalid here: an operator token opens the admin listener only',
  'caller token': 'the token is invalid here: the admin listener takes operator tokens only',
  'service token': 'the token is invalid here: the gateway signed it for a service',
  'bad claim': 'the token is invalid: a claim that is needed is missing or unusable',
  'id too long': 'the token is invalid: its subject, account or client id is too long',
  'foreign id': 'the token is invalid: its subject or account is reserved for another issuer',
  expired: 'the token has expired',
  'not yet valid': 'the token is not valid yet',
  inactive: 'the token is invalid: the issuer says that it is not active',
  'sign-in failed': 'the sign-in did not succeed',
  'session ended': 'the session has ended: sign in again',
  'missing scope': 'the token lacks a required scope',
} as const;

export type RefusalReason = keyof typeof REASONS;

const MAX_SHOWN_LENGTH = 300;

/** Formats an untrusted value for the log: truncated, and without control characters. */
export function show(value: unknown): string {
  if (value === undefined) return 'nothing';
  const json = stringifyJson(value);
  const short = json.length > MAX_SHOWN_LENGTH ? `${json.slice(0, MAX_SHOWN_LENGTH)}…` : json;
  return short.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, '\ufffd');
}

export function gotExpected(got: unknown, expected: string): string {
  return `got ${show(got)}, expected ${expected}`;
}

/** Why a token is not accepted. `evidence` is for the log alone, and never holds the token. */
export class AuthRefusal extends Error {
  /** The issuer that checked the token, if one did. */
  auth?: AuthConfig;

  constructor(
    readonly reason: RefusalReason,
    readonly evidence?: string,
  ) {
    super(evidence === undefined ? reason : `${reason}: ${evidence}`);
  }

  /** Fixed text, safe for the caller and inside a quoted header parameter. */
  get explanation(): string {
    return REASONS[this.reason];
  }

  /** RFC 6750's code. A request that brought no token gets none. */
  get code(): string | undefined {
    if (this.reason === 'no token') return undefined;
    if (this.reason === 'malformed header') return 'invalid_request';
    return this.reason === 'missing scope' ? 'insufficient_scope' : 'invalid_token';
  }
}

export function untimely(claim: 'exp' | 'nbf', seconds: unknown): AuthRefusal {
  const evidence = `${claim} is ${show(seconds)}, the time is ${Math.floor(Date.now() / 1000)}`;
  return new AuthRefusal(claim === 'exp' ? 'expired' : 'not yet valid', evidence);
}

/** Turns jose's verification errors into refusals. Any other error is returned unchanged. */
export function asRefusal(error: unknown): unknown {
  if (error instanceof errors.JWTExpired) return untimely('exp', error.payload.exp);
  if (error instanceof errors.JWTClaimValidationFailed) {
    const isEarly = error.claim === 'nbf' && error.reason === 'check_failed';
    return isEarly
      ? untimely('nbf', error.payload.nbf)
      : new AuthRefusal('bad claim', error.message);
  }
  if (error instanceof errors.JWSSignatureVerificationFailed)
    return new AuthRefusal('bad signature');
  if (error instanceof errors.JOSEAlgNotAllowed) return new AuthRefusal('wrong algorithm');
  // Other messages may quote the token's header, so only the code is kept.
  if (error instanceof errors.JOSEError) return new AuthRefusal('malformed token', error.code);
  return error;
}
