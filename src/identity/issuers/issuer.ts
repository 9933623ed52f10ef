import { errors, jwtVerify, type CryptoKey, type JWTVerifyOptions } from 'jose';
import type { AuthConfig } from '../../catalog/file/auth-schema.js';
import { claimsUsed, type UsedClaims } from '../../catalog/used-claims.js';
import { ClientSecret } from '../../platform/http/client-secret.js';
import { parseJsonObject, type JsonObject } from '../../platform/json/json.js';
import type { AuthLog } from '../auth-log.js';
import {
  checkAudience,
  checkIssuer,
  checkKind,
  checkScopes,
  CLOCK_SKEW_SECONDS,
  identify,
  plansIn,
} from '../tokens/claims.js';
import type { Access, TokenSource } from '../identity.js';
import { issuerDeadline, IssuerClient, IssuerError, jsonOf, urlForLog } from './issuer-client.js';
import { IssuerKeys } from './issuer-keys.js';
import { LookupRations } from './lookup-rations.js';
import { asRefusal, gotExpected, AuthRefusal, show, untimely } from '../refusal.js';

const REMEMBER_ACTIVE_MS = 60_000;

const ALGORITHMS = [
  ...['RS', 'PS', 'ES'].flatMap((family) => [`${family}256`, `${family}384`, `${family}512`]),
  'EdDSA',
  'Ed25519',
];

const OPTIONS: JWTVerifyOptions = {
  algorithms: ALGORITHMS,
  requiredClaims: ['exp'],
  clockTolerance: CLOCK_SKEW_SECONDS,
};

/** A JWT that has been decoded but not verified. */
export interface Jwt {
  token: string;
  header: JsonObject;
  claims: JsonObject;
}

/** Undefined for anything but a signed JWT. Opaque tokens may have dots in them too. */
export function parseJwt(token: string): Jwt | undefined {
  const segments = token.split('.');
  if (segments.length !== 3) return undefined;
  const [header, claims] = segments
    .slice(0, 2)
    .map((segment) => parseJsonObject(Buffer.from(segment, 'base64url').toString()));
  return header && claims && { token, header, claims };
}

async function verifyWithAny(token: string, candidates: AsyncIterable<CryptoKey>): Promise<void> {
  for await (const key of candidates) {
    try {
      await jwtVerify(token, key, OPTIONS);
      return;
    } catch (error) {
      if (!(error instanceof errors.JWSSignatureVerificationFailed)) throw error;
    }
  }
  throw new errors.JWSSignatureVerificationFailed();
}

async function check({ token, header }: Jwt, keys: IssuerKeys): Promise<AuthRefusal | undefined> {
  try {
    await jwtVerify(token, keys.current, OPTIONS).catch((error: unknown) => {
      // A token with no key id fits every key of its type.
      if (error instanceof errors.JWKSMultipleMatchingKeys) return verifyWithAny(token, error);
      throw error;
    });
    return undefined;
  } catch (error) {
    const key = `${show(header.alg)} key with the id ${show(header.kid)}`;
    if (error instanceof errors.JWKSNoMatchingKey) {
      return new AuthRefusal('unknown key', `the issuer publishes no ${key}`);
    }
    const refusal = asRefusal(error);
    if (refusal instanceof AuthRefusal) return refusal;
    // jose rejects some published keys, such as an RSA key of under 2048 bits.
    return new AuthRefusal(
      'unknown key',
      `the ${key} is unusable: ${show((error as Error).message)}`,
    );
  }
}

/** Checks the signature and times. Throws AuthRefusal, or IssuerError if it cannot tell. */
async function verifySigned(jwt: Jwt, keys: IssuerKeys): Promise<void> {
  const { header } = jwt;
  // The checks that need no key come first, so that such a token causes no request to the issuer.
  checkKind(header);
  if (typeof header.alg !== 'string' || !ALGORITHMS.includes(header.alg)) {
    throw new AuthRefusal('wrong algorithm', gotExpected(header.alg, 'an asymmetric one'));
  }

  const tried = keys.current;
  let refusal = await check(jwt, keys);
  // A new key shows as a bad signature when the issuer reuses key ids, or has none.
  if (refusal?.reason === 'unknown key' || refusal?.reason === 'bad signature') {
    const failure = await keys.catchUp();
    if (keys.current !== tried) refusal = await check(jwt, keys);
    if (failure && refusal?.reason === 'unknown key') throw failure;
  }
  if (refusal) throw refusal;
}

type Endpoint = NonNullable<AuthConfig['introspection']>;

/** RFC 7662 makes the issuer and the times optional in an answer. */
function checkAnswer(claims: JsonObject, auth: AuthConfig): void {
  checkIssuer(claims.iss ?? auth.issuer, auth);
  for (const name of ['exp', 'nbf']) {
    if (typeof (claims[name] ?? 0) === 'number') continue;
    throw new AuthRefusal('bad claim', `${name}: ${gotExpected(claims[name], 'a number')}`);
  }
  if (Number(claims.nbf ?? 0) - CLOCK_SKEW_SECONDS > Date.now() / 1000) {
    throw untimely('nbf', claims.nbf);
  }
}

/** The settings outside an issuer's own `auth` entry that its tokens are checked against. */
export interface Surroundings {
  publicUrl: string;
  usedClaims: UsedClaims;
  otherNames: string[];
}

/** Checks the tokens of one OAuth issuer: a JWT by its signature, any other by introspection. */
export class Issuer {
  private readonly client: IssuerClient;
  private secret?: ClientSecret;
  private readonly keys: IssuerKeys;
  private readonly rations = new LookupRations();

  constructor(
    readonly auth: AuthConfig,
    private readonly surroundings: Surroundings,
    log: AuthLog,
    predecessor?: Issuer,
  ) {
    this.client = new IssuerClient(auth.proxy);
    this.keys = new IssuerKeys(auth, this.client, log);
    this.keys.start(predecessor?.keys);
  }

  hasKeysOf({ issuer, jwksUri }: AuthConfig): boolean {
    return issuer === this.auth.issuer && jwksUri === this.auth.jwksUri;
  }

  /** Stops refreshing the keys. Checks that have begun still finish. */
  stop(): void {
    this.keys.stop();
  }

  /** Verifies a JWT whose `iss` names this issuer. */
  verifyJwt(jwt: Jwt): Promise<Access> {
    const { standing } = this.keys;
    return verifySigned(jwt, this.keys)
      .then(() => ({ ...this.access(jwt.claims, Infinity), keys: standing }))
      .catch(this.rethrowAsOwn);
  }

  /** Introspects a token. The issuer must have `introspection` configured. */
  verifyOpaque(token: string, source: TokenSource): Promise<Access> {
    // Time spent in the lookup queue counts towards the deadline.
    const signal = issuerDeadline();
    const lookup = () => this.introspect(token, this.auth.introspection!, signal);
    return this.rations.run(token, source, lookup).catch(this.rethrowAsOwn);
  }

  private readonly rethrowAsOwn = (error: unknown): never => {
    if (error instanceof AuthRefusal || error instanceof IssuerError) error.auth = this.auth;
    throw error;
  };

  private async introspect(
    token: string,
    endpoint: Endpoint,
    signal: AbortSignal,
  ): Promise<Access> {
    const until = Date.now() + REMEMBER_ACTIVE_MS;
    const form = new URLSearchParams({ token, token_type_hint: 'access_token' });
    this.secret ??= new ClientSecret(endpoint);
    const reply = await this.secret.post(form, (request) =>
      this.client.fetch(endpoint.url, { ...request, signal }),
    );
    const claims = jsonOf(endpoint.url, reply);
    if (typeof claims.active !== 'boolean') {
      throw new IssuerError(`${urlForLog(endpoint.url)} did not say whether the token is active`);
    }
    if (!claims.active) throw new AuthRefusal('inactive');
    checkAnswer(claims, this.auth);
    return this.access(claims, until);
  }

  private access(claims: JsonObject, latest: number): Access {
    const expiry = (Number(claims.exp ?? Infinity) + CLOCK_SKEW_SECONDS) * 1000;
    if (expiry <= Date.now()) throw untimely('exp', claims.exp);
    checkKind(claims);
    const { publicUrl, otherNames } = this.surroundings;
    const opens = checkAudience(claims, this.auth, publicUrl);
    const principal = identify(claims, this.auth, otherNames);
    checkScopes(claims, this.auth);
    principal.claims = claimsUsed(this.surroundings, claims);
    principal.issuer = this.auth.issuer;
    const until = Math.min(latest, expiry);
    return { principal, plans: plansIn(claims, this.auth), until, opens };
  }
}
