// Reads a customer from an identity provider, by the rules that its entry of `auth` has for tokens.

import type { AuthConfig } from '../../catalog/file/auth-schema.js';
import { perSnapshot, type Snapshot } from '../../catalog/snapshot.js';
import { claimsUsed } from '../../catalog/used-claims.js';
import { PORTAL_PATHS } from '../../contract/portal.js';
import type { JsonObject } from '../../platform/json/json.js';
import type { Owner } from '../../tasks/task.js';
import { IssuerError } from '../issuers/issuer-client.js';
import { IdentityProvider, type SignInRules } from '../sign-in/provider.js';
import { checkScopes, claimWords, identify } from '../tokens/claims.js';

export type SignInEntry = AuthConfig & { signIn: NonNullable<AuthConfig['signIn']> };

/** Someone whom an issuer has just signed in. */
export interface Arrival extends Owner {
  entry: SignInEntry;
  /** Only those that the configuration uses. */
  claims: JsonObject;
}

export const signInEntries = perSnapshot(({ auth = [] }) =>
  auth.filter((entry): entry is SignInEntry => entry.signIn !== undefined),
);

function rulesOf(entry: SignInEntry, snapshot: Snapshot): SignInRules<Arrival> {
  const { subjectClaim, accountClaim, planClaim, advertisedScopes, signIn } = entry;
  const idClaims = [subjectClaim, accountClaim ?? []].flat();
  const otherNames = (snapshot.auth ?? []).flatMap((other) =>
    other === entry ? [] : (other.name ?? []),
  );
  const redirectUri = snapshot.publicUrl + PORTAL_PATHS.callback;
  const isOneOfSeveral = signInEntries(snapshot).length > 1;
  return {
    ...signIn,
    issuer: entry.issuer,
    proxy: entry.proxy,
    setting: 'auth.issuer',
    redirectUri,
    ownRedirectUri: isOneOfSeveral && entry.name ? `${redirectUri}/${entry.name}` : undefined,
    neededScopes: advertisedScopes,
    wantedClaims: [...idClaims, planClaim ?? []].flat(),
    // Rules and services may use any claim, so UserInfo is always asked.
    isComplete: () => false,
    // Entra's UserInfo refuses a token that is for an API, so a refusal is tolerated. An outage is
    // not, because the person would be signed in without their plan.
    canDoWithoutUserInfo: (claims, error) =>
      !(error instanceof IssuerError) && idClaims.every((name) => claimWords(claims, name).length),
    personIn({ claims, granted }) {
      const { account, subject } = identify(claims, entry, otherNames);
      checkScopes({ scope: granted, roles: claims.roles }, entry);
      return { account, subject, entry, claims: claimsUsed(snapshot, claims) };
    },
  };
}

/** The provider of each entry that has `signIn`, by its issuer. */
export const providersOf = perSnapshot(
  (snapshot) =>
    new Map(
      signInEntries(snapshot).map((entry) => [
        entry.issuer,
        new IdentityProvider(rulesOf(entry, snapshot)),
      ]),
    ),
);
