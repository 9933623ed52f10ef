import type { Snapshot } from '../../catalog/snapshot.js';
import type { AuthLog } from '../auth-log.js';
import type { Verifier } from '../identity.js';
import { Issuers } from '../issuers/issuers.js';
import type { ApiKeys } from '../keys/api-keys.js';
import { claimsToBeKey } from '../keys/key-format.js';
import { localVerifier } from './local-tokens.js';

interface Dependencies {
  keys: ApiKeys;
  secret: string;
  log: AuthLog;
  /** The chain that this one replaces after a reload. */
  former: Verifier[];
}

function keyVerifier(keys: ApiKeys): Verifier {
  return {
    recognizes: claimsToBeKey,
    known: (token) => keys.known(token),
    verify: (token) => keys.caller(token),
  };
}

/**
 * The verifiers of callers' tokens, in order. The first that recognizes a token decides, and its
 * refusal is final. Issuers recognize every token, so `auth` turns local tokens off.
 */
export function verifierChain(
  { auth, publicUrl }: Snapshot,
  { keys, secret, log, former }: Dependencies,
): Verifier[] {
  return [
    keyVerifier(keys),
    auth && new Issuers(auth, publicUrl, log, former),
    localVerifier(secret),
  ].filter((verifier) => verifier !== undefined);
}
