// Reads an operator's name and role from an identity provider's claims.

import type { OperatorsConfig } from '../../catalog/file/auth-schema.js';
import { SIGN_IN_PATHS } from '../../contract/console/sign-in.js';
import { ROLES } from '../../contract/roles.js';
import type { JsonObject } from '../../platform/json/json.js';
import { claimWords } from '../tokens/claims.js';
import { MAX_ID_BYTES, storedBytes, type OperatorRole } from '../identity.js';
import { gotExpected, show } from '../refusal.js';
import { SignInRefusal, type SignInRules } from '../sign-in/provider.js';

export interface SignedInOperator {
  subject: string;
  name: string;
  /** The values of the role claim that `operators.roles` lists. */
  claimed: string[];
}

const isListed = (value: string, listed: string[]): boolean =>
  listed.some((each) => each.normalize() === value.normalize());

export function roleOf(claimed: string[], { roles }: OperatorsConfig): OperatorRole | undefined {
  const gives = (role: OperatorRole) => claimed.some((value) => isListed(value, roles[role]));
  return ROLES.find(gives);
}

function nameIn(claims: JsonObject, { nameClaim }: OperatorsConfig): string | undefined {
  // An address that the provider calls unverified may be somebody else's.
  const isUnverified = claimWords(claims, 'email_verified').includes('false');
  const usual = [...(isUnverified ? [] : ['email']), 'preferred_username'];
  return (nameClaim ? [nameClaim] : usual)
    .flatMap((claim) => claimWords(claims, claim))
    .find((name) => storedBytes(name) <= MAX_ID_BYTES);
}

/** Throws SignInRefusal for someone with no role. */
function personIn(subject: string, claims: JsonObject, config: OperatorsConfig): SignedInOperator {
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

export function signInRules(config: OperatorsConfig): SignInRules<SignedInOperator> {
  const hasRoleClaim = (claims: JsonObject) => claimWords(claims, config.roleClaim).length > 0;
  return {
    ...config,
    setting: 'operators.issuer',
    redirectUri: config.url + SIGN_IN_PATHS.callback,
    wantedClaims: [config.roleClaim],
    isComplete: (claims) => hasRoleClaim(claims) && nameIn(claims, config) !== undefined,
    canDoWithoutUserInfo: hasRoleClaim,
    personIn: ({ sub, claims }) => personIn(sub, claims, config),
  };
}
