// Chooses the issuer that checks a token.
// - A JWT goes to the issuer that it names, and an opaque token to the one whose prefix it has.
//   The configuration lets several match only if each of them has `seesOthersTokens`.
// - Each issuer has its own connections, keys and lookup limits, so an outage of one issuer
//   affects only its own callers.

import { LRUCache } from 'lru-cache';
import { setTimeout as sleep } from 'node:timers/promises';
import { introspectorsOf, isSameIssuer, type AuthConfig } from '../../catalog/file/auth-schema.js';
import type { AuthLog } from '../auth-log.js';
import type { Access, TokenSource, Verifier } from '../identity.js';
import { IssuerError } from './issuer-client.js';
import { parseJwt, Issuer, type Jwt, type Surroundings } from './issuer.js';
import { LOCAL_ISSUER } from '../tokens/local-tokens.js';
import { digest } from './lookup-rations.js';
import { gotExpected, AuthRefusal, show } from '../refusal.js';

/** How long an issuer has to answer before the next one is asked as well. */
const PATIENCE_MS = 500;
const MAX_OWNERS = 120_000;

/** Whether the issuer knows the token and refused it, so that no other issuer need be asked. */
const isFinal = (error: unknown): boolean =>
  !(error instanceof IssuerError) && !(error instanceof AuthRefusal && error.reason === 'inactive');

/** Checks tokens with the issuers of `auth`. */
export class Issuers implements Verifier {
  private readonly issuers: Issuer[];
  /** The issuer that accepted each opaque token, by digest, so that a renewal asks only that one. */
  private owners?: LRUCache<string, Issuer>;

  /** Takes over the former chain's keys, so that a reload during an outage locks nobody out. */
  constructor(
    private readonly entries: AuthConfig[],
    settings: Omit<Surroundings, 'otherNames'>,
    log: AuthLog,
    former: Verifier[],
  ) {
    const formerIssuers = former.find((verifier) => verifier instanceof Issuers)?.issuers ?? [];
    this.issuers = entries.map((auth) => {
      const otherNames = entries.flatMap(({ name }) => (name === auth.name ? [] : (name ?? [])));
      const predecessor = formerIssuers.find((issuer) => issuer.hasKeysOf(auth));
      return new Issuer(auth, { ...settings, otherNames }, log, predecessor);
    });
  }

  /** An opaque token can look like anything. */
  recognizes(): boolean {
    return true;
  }

  stop(): void {
    for (const issuer of this.issuers) issuer.stop();
  }

  async verify(token: string, source: TokenSource): Promise<Access> {
    const jwt = parseJwt(token);
    if (jwt) return this.issuerOf(jwt).verifyJwt(jwt);

    const fitting = introspectorsOf(this.entries, token);
    const candidates = this.issuers.filter(({ auth }) => fitting.includes(auth));
    if (candidates.length === 0) {
      const why = this.entries.some(({ introspection }) => introspection)
        ? "it has no issuer's tokenPrefix"
        : 'auth.introspection is unset';
      throw new AuthRefusal('malformed token', `not a JWT, and ${why}`);
    }
    const owner = candidates.length === 1 ? candidates[0] : this.owners?.get(digest(token));
    return owner ? owner.verifyOpaque(token, source) : this.findOwner(candidates, token, source);
  }

  private issuerOf({ claims: { iss } }: Jwt): Issuer {
    const issuer = this.issuers.find(({ auth }) => isSameIssuer(iss, auth.issuer));
    if (issuer) return issuer;
    if (iss === LOCAL_ISSUER) {
      throw new AuthRefusal('wrong issuer', 'got a token from "ostiary token", but auth is set');
    }
    const expected = this.entries.map(({ issuer }) => show(issuer)).join(' or ');
    throw new AuthRefusal('wrong issuer', gotExpected(iss, expected));
  }

  /** Asks in the file's order, and no further than the first issuer that knows the token. */
  private async findOwner(candidates: Issuer[], token: string, source: TokenSource) {
    const answers: Promise<Access>[] = [];
    for (const issuer of candidates) {
      const answer = issuer.verifyOpaque(token, source).then((access) => {
        (this.owners ??= new LRUCache({ max: MAX_OWNERS })).set(digest(token), issuer);
        return access;
      });
      answers.push(answer);
      const isOwner = answer.then(() => true, isFinal);
      if (await Promise.race([isOwner, sleep(PATIENCE_MS, false, { ref: false })])) break;
    }
    return Promise.any(answers).catch(({ errors }: { errors: unknown[] }) => {
      // The token may belong to an issuer that did not answer.
      const outage = errors.find((error) => error instanceof IssuerError);
      throw errors.find(isFinal) ?? outage ?? errors[0];
    });
  }
}
