// The claims that the configuration reads. A caller's other claims are dropped as soon as its token
// is verified, so that no cache, grant or session holds personal data that nothing uses.

import { isJsonObject, type JsonObject } from '../platform/json/json.js';
import type { FileSettings } from './file/file-schema.js';
import { claimNameOf, placeholdersIn } from './file/placeholders.js';

/** Claims' names or dotted paths, sorted. It is `all` if something reads claims without naming them. */
export type UsedClaims = readonly string[] | 'all';

export function usedClaimsOf({ skills, rules, auth = [] }: FileSettings): UsedClaims {
  const forRules = rules.map(({ when }) => when?.claims ?? []);
  if (forRules.includes('all')) return 'all';
  const sent = [...skills.values()]
    .flatMap(({ url, headers }) => [url, ...Object.values(headers)])
    .flatMap(placeholdersIn)
    .flatMap((placeholder) => claimNameOf(placeholder) ?? []);
  // A grant outlives the token that made it, and its plan is worked out again after a reload.
  const forPlans = auth.flatMap(({ planClaim, signIn }) => (signIn && planClaim) ?? []);
  return [...new Set([...sent, ...forPlans, ...forRules.flat()])].sort();
}

/** Those of `claims` that the configuration uses. A dotted path keeps the claim that it starts in. */
export function claimsUsed(
  { usedClaims }: { usedClaims: UsedClaims },
  claims: JsonObject,
): JsonObject {
  if (usedClaims === 'all') return claims;
  const isUsed = (name: string): boolean =>
    usedClaims.some((used) => used === name || used.startsWith(`${name}.`));
  return Object.fromEntries(Object.entries(claims).filter(([name]) => isUsed(name)));
}

/** Reads a claim by its exact name, or else as a dotted path whose segments may contain dots. */
export function readClaim(claims: unknown, name: string): unknown {
  if (!isJsonObject(claims)) return undefined;
  if (Object.hasOwn(claims, name)) return claims[name];
  for (let dot = name.indexOf('.'); dot !== -1; dot = name.indexOf('.', dot + 1)) {
    const step = name.slice(0, dot);
    if (!Object.hasOwn(claims, step)) continue;
    const value = readClaim(claims[step], name.slice(dot + 1));
    if (value !== undefined) return value;
  }
  return undefined;
}
