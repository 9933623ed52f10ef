// What a token's claims say: whether it is meant for this gateway, and whom it speaks for.

import { isSameIssuer, type AuthConfig } from '../../catalog/file/auth-schema.js';
import { readClaim } from '../../catalog/used-claims.js';
import { ExactNumber, type JsonObject } from '../../platform/json/json.js';
import { MAX_ID_BYTES, storedBytes, type Principal } from '../identity.js';
import { gotExpected, AuthRefusal, show } from '../refusal.js';
import { ENDPOINT_PATHS, opensPath, SERVICE_PATH } from '../resources.js';

const SPACE_SEPARATED = ['scope', 'scp'];

/** A claim's value or values, without the empty ones. */
function claimValues(claims: JsonObject, name: string): unknown[] {
  const values = [readClaim(claims, name)].flat();
  return values.filter((value) => value !== undefined && value !== null && value !== '');
}

/** An id as text. A numeric id keeps all of its digits. */
function asId(value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  return typeof value === 'number' || value instanceof ExactNumber ? String(value) : undefined;
}

/** A claim's scalar values as text, with a space-separated list of scopes split up. */
export function claimWords(claims: JsonObject, name: string): string[] {
  const words = claimValues(claims, name).flatMap((value) =>
    typeof value === 'boolean' ? String(value) : (asId(value) ?? []),
  );
  return SPACE_SEPARATED.includes(name) ? words.flatMap((word) => word.split(' ')) : words;
}

export const CLOCK_SKEW_SECONDS = 30;

const SCOPE_CLAIMS = ['scope', 'scp', 'roles'];
const KIND_CLAIMS = ['token_use', 'typ', 'token_type'];
const OTHER_KINDS = /^(id|refresh|offline|logout)([_-]token)?(\+jwt)?$/i;

export function checkIssuer(got: unknown, auth: AuthConfig): void {
  if (isSameIssuer(got, auth.issuer)) return;
  throw new AuthRefusal('wrong issuer', gotExpected(got, show(auth.issuer)));
}

/** Refuses ID, refresh and logout tokens, which share the keys. Takes claims or a JWT header. */
export function checkKind(fields: JsonObject): void {
  for (const name of KIND_CLAIMS) {
    const kind = fields[name];
    if (typeof kind === 'string' && OTHER_KINDS.test(kind)) {
      throw new AuthRefusal('wrong kind', `${name} is ${show(kind)}, expected an access token`);
    }
  }
}

function wrongAudience(got: unknown, auth: AuthConfig): AuthRefusal {
  const expected = `${auth.audience.map(show).join(' or ')} in ${auth.audienceClaim}`;
  return new AuthRefusal('wrong audience', gotExpected(got, expected));
}

/** An origin's empty path and its "/" are the same URL (RFC 3986, 6.2.3). No other path is. */
const withoutRootSlash = (audience: string): string =>
  audience.replace(/^(https?:\/\/[^/?#]+)\/$/i, '$1');

/** The paths of the endpoints that a list of audiences opens. */
function pathsOf(audiences: string[], accepted: string[], publicUrl: string) {
  const named = audiences.map(withoutRootSlash);
  if (accepted.some((audience) => named.includes(withoutRootSlash(audience))))
    return ENDPOINT_PATHS;
  const servicePaths = named.flatMap((audience) => SERVICE_PATH.exec(audience) ?? []);
  return [...ENDPOINT_PATHS, ...servicePaths].filter((path) => named.includes(publicUrl + path));
}

/** The paths of the endpoints that the token's audience opens. */
export function checkAudience(claims: JsonObject, auth: AuthConfig, publicUrl: string): string[] {
  const paths = pathsOf(claimWords(claims, auth.audienceClaim), auth.audience, publicUrl);
  if (paths.length === 0) throw wrongAudience(readClaim(claims, auth.audienceClaim), auth);
  if (auth.audienceClaim === 'aud') return paths;

  // Cognito names the client in one claim, and in `aud` the API that the client asked for, if any.
  const bound = claimWords(claims, 'aud');
  if (!bound.some((audience) => audience.includes('://'))) return paths;
  const boundPaths = pathsOf(bound, [publicUrl, ...auth.audience], publicUrl);
  const common = [...new Set([...paths, ...boundPaths])].filter(
    (path) => opensPath(paths, path) && opensPath(boundPaths, path),
  );
  if (common.length > 0) return common;
  const expected = `${show(publicUrl)} in aud, or one that audience lists`;
  throw new AuthRefusal('wrong audience', gotExpected(claims.aud, expected));
}

export const scopesIn = (claims: JsonObject): string[] =>
  SCOPE_CLAIMS.flatMap((name) => claimWords(claims, name));

export function checkScopes(claims: JsonObject, auth: AuthConfig): void {
  const granted = scopesIn(claims);
  if (auth.requiredScopes.every((scope) => granted.includes(scope))) return;
  throw new AuthRefusal('missing scope', gotExpected(granted, show(auth.requiredScopes)));
}

const CLIENT_CLAIMS = ['azp', 'client_id', 'cid', 'appid'];

function withinLimit(what: string, id: string): string {
  const bytes = storedBytes(id);
  if (bytes <= MAX_ID_BYTES) return id;
  const evidence = `the ${what} has ${bytes} bytes, expected at most ${MAX_ID_BYTES}`;
  throw new AuthRefusal('id too long', evidence);
}

function unusable(claims: JsonObject, name: string): AuthRefusal {
  const evidence = gotExpected(readClaim(claims, name), 'a string or a number');
  return new AuthRefusal('bad claim', `${show(name)}: ${evidence}`);
}

function idOf(claims: JsonObject, name: string, what: string): string {
  const values = claimValues(claims, name);
  // A list is refused: two people whose lists start alike would own each other's tasks.
  const id = values.length === 1 ? asId(values[0]) : undefined;
  if (id === undefined) throw unusable(claims, name);
  return withinLimit(what, id);
}

function accountOf(claims: JsonObject, name: string | undefined, subject: string): string {
  if (name === undefined) return subject;
  const personal = `user:${subject}`;
  const [value = personal] = claimValues(claims, name);
  const account = asId(value);
  if (account === undefined) throw unusable(claims, name);
  // An organisation that calls itself user:17 must not get the plan or the quota of subject 17.
  const needsPrefix = account !== personal && /^(account:)*user:/.test(account);
  return needsPrefix ? `account:${account}` : account;
}

function clientOf(claims: JsonObject): string | null {
  const [client] = CLIENT_CLAIMS.flatMap((name) => claimWords(claims, name));
  return client === undefined ? null : withinLimit('client', client);
}

/** The token's `jti`. It is optional, so an unusable one is no reason to refuse the token. */
function credentialOf(claims: JsonObject): string | null {
  const id = asId(claims.jti);
  return id && storedBytes(id) <= MAX_ID_BYTES ? id : null;
}

/** The plans that the claims name, best first. */
export function plansIn(
  claims: JsonObject,
  { planClaim, planMap }: Pick<AuthConfig, 'planClaim' | 'planMap'>,
): string[] {
  if (planClaim === undefined) return [];
  const values = claimWords(claims, planClaim).map((value) => value.normalize());
  if (planMap === undefined) return values;
  const isClaimed = (value: string): boolean => values.includes(value.normalize());
  return [...planMap].filter(([, listed]) => listed.some(isClaimed)).map(([plan]) => plan);
}

/** Whom an issuer's verified claims speak for, given the other issuers' names. Throws AuthRefusal. */
export function identify(
  claims: JsonObject,
  auth: AuthConfig,
  otherNames: string[] = [],
): Principal {
  const qualified = (what: string, id: string): string => {
    if (auth.name) return withinLimit(what, `${auth.name}:${id}`);
    const owner = otherNames.find((name) => id.startsWith(`${name}:`));
    if (!owner) return withinLimit(what, id);
    throw new AuthRefusal('foreign id', `the ${what} ${show(id)} would pass for one of ${owner}'s`);
  };
  const subject = idOf(claims, auth.subjectClaim, 'subject');
  return {
    subject: qualified('subject', subject),
    account: qualified('account', accountOf(claims, auth.accountClaim, subject)),
    client: clientOf(claims),
    credential: credentialOf(claims),
  };
}

/** Whom a local token speaks for. Its account is whatever the holder of the secret wrote. */
export function identifyLocal(claims: JsonObject): Principal {
  const account = idOf(claims, 'account', 'account');
  const subject = idOf(claims, 'sub', 'subject');
  return { account, subject, client: null, credential: credentialOf(claims) };
}
