// Who is calling.
// - A verifier turns a bearer token into { account, subject, client, credential }. The chain of
//   verifiers is `chainFor` in tokens/caller-tokens.ts.
// - A revoked credential is refused within a second, even if it is cached: see keys/key-ring.ts.
// - An AuthRefusal means that the token is bad. An IssuerError means that it could not be checked,
//   and is never a 401.
// - A good token is checked once, and cached by its digest. No token is kept or logged.
// - The cache holds the plan names that a token claims, never the plans themselves, so a reload
//   takes effect at once. It is emptied when `auth` or the set of used claims changes.
// - Made-up tokens cause only a bounded number of requests to an issuer.

import type { NameSet } from '../contract/patterns.js';
import type { Me } from '../contract/schemas/index.js';
import { toStored } from '../platform/database/stored-text.js';
import type { Owner } from '../tasks/task.js';

/** Whom a verified token speaks for. */
export interface Principal extends Owner {
  client: string | null;
  /** The key's or the grant's id, or the token's `jti`. */
  credential: string | null;
  /** The only skills that it may use, if its key, its grant or its token's audience narrows them. */
  skills?: NameSet;
  /** The claims of its token or grant that the configuration uses. A key has none. */
  claims?: Record<string, unknown>;
  /** The `auth.issuer` that its token comes from. Only such a token can be exchanged. */
  issuer?: string;
}

/** Whether the credential covers the skill. The plan is checked separately. */
export function coversSkill({ skills }: Principal, skillId: string): boolean {
  return skills === undefined || skills.has(skillId);
}

export interface Identity extends Principal {
  /** The configured plan that the token names, if it names one. */
  claimedPlan: string | null;
  /** Its `skills` are those of the one service whose endpoint its token's audience names. */
  isForOneService?: true;
  /**
   * A forgotten caller's real ids, which rules and services see. The other fields hold pseudonyms.
   */
  real?: Pick<Principal, 'account' | 'subject' | 'client'>;
}

/** What a verified token allows. */
export interface Access {
  principal: Principal;
  /** The plans that it names, best first. The configuration may lack any of them. */
  plans: string[];
  /** The time, in milliseconds, from which the token has to be checked again. */
  until: number;
  /** The paths of the endpoints that its audience opens. Absent if it has no audience. */
  opens?: string[];
  /** The key set that verified it. If the issuer withdraws a key, the token is checked again. */
  keys?: { isWithdrawn: boolean };
}

/** What is known about a token before it is checked. */
export interface TokenSource {
  /** The network addresses that it came from. */
  sender: string;
  /** It was good when it was last checked. */
  wasAccepted: boolean;
}

/** One link in the chain that checks callers' tokens. */
export interface Verifier {
  /** Whether the token has this verifier's form. It runs on every request, so it must be cheap. */
  recognizes(token: string): boolean;
  /**
   * Looks a token up in the verifier's own store, without waiting. A verifier that has this method
   * handles revocation itself. For any other, CallerTokens caches the result and checks revocations.
   */
  known?(token: string): Access | undefined;
  /** Throws AuthRefusal, or IssuerError if it cannot tell. */
  verify(token: string, source: TokenSource): Promise<Access>;
  /** Ends its background work. */
  stop?(): void;
}

export type OperatorRole = Me['role'];

export interface Operator {
  name: string;
  role: OperatorRole;
  /** The key's id or the token's `jti`. Names are not unique, so a change records this too. */
  tokenId: string;
}

/** Whoever makes a change: an operator, or a customer in the portal. */
export type Actor = Omit<Operator, 'role'> & { role: OperatorRole | 'customer' | 'gateway' };

/** Account, subject and client ids are index keys, whose size PostgreSQL limits. */
export const MAX_ID_BYTES = 1200;

export function storedBytes(id: string): number {
  return Buffer.byteLength(toStored(id));
}

declare module 'fastify' {
  interface FastifyRequest {
    /** Set by BearerGuard. */
    identity: Identity;
    /** Set by OperatorGuard. */
    operator: Operator;
  }
}
