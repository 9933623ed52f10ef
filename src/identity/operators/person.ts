// Reads an operator's name and role from an identity provider's claims.

import type { OperatorsConfig } from '../../catalog/file/auth-schema.js';
import type { SignInFailure } from '../../contract/console/sign-in.js';
import { ROLES } from '../../contract/roles.js';
import type { JsonObject } from '../../platform/json/json.js';
import { claimWords } from '../tokens/claims.js';
import { MAX_ID_BYTES, storedBytes, type OperatorRole } from '../identity.js';
import { gotExpected, AuthRefusal, show } from '../refusal.js';

export interface Person {
  subject: string;
  name: string;
  /** The values of the role claim that `operators.roles` lists. */
  claimed: string[];
}

/** Why a sign-in failed. The message is for the log, and never holds a code or a token. */
export class SignInRefusal extends AuthRefusal {
  constructor(
    readonly failure: SignInFailure,
    evidence: string,
  ) {
    super('sign-in failed', evidence);
    this.message = evidence;
  }
}

const isListed = (value: string, listed: string[]): boolean =>
  listed.some((each) => each.normalize() === value.normalize());

export function roleOf(claimed: string[], { roles }: OperatorsConfig): OperatorRole | undefined {
  const gives = (role: OperatorRole) => claimed.some((value) => isListed(value, roles[role]));
  return ROLES.find(gives);
}

export function nameIn(claims: JsonObject, { nameClaim }: OperatorsConfig): string | undefined {
  // An address that the provider calls unverified may be somebody else's.
  const isUnverified = claimWords(claims, 'email_verified').includes('false');
  const usual = [...(isUnverified ? [] : ['email']), 'preferred_username'];
  return (nameClaim ? [nameClaim] : usual)
    .flatMap((claim) => claimWords(claims, claim))
    .find((name) => storedBytes(name) <= MAX_ID_BYTES);
}

/** Throws SignInRefusal for someone with no role. */
export function personIn(subject: string, claims: JsonObject, config: OperatorsConfig): Person {
  if (subject === '' || storedBytes(subject) > MAX_ID_BYTES) {
    throw new SignInRefusal('refused', `sub: expected from 1 to ${MAX_ID_BYTES} bytes`);
  }
  const name = nameIn(claims, config) ?? subject;
  const values = claimWords(claims, config.roleClaim);
  const claimed = [...new Set(values)].filter((value) => roleOf([value], config));
  if (claimed.length > 0) return { subject, name, claimed };

  const evidence = gotExpected(values, `a value from operators.roles in ${show(config.roleClaim)}`);
  throw new SignInRefusal('no_role', `${show(name)} has no role: ${evidence}`);
}
