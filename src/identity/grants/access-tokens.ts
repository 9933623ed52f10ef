// The access tokens of grants.
// - A token carries its grant's terms, encrypted, so it is verified without a query.
// - What may change is looked up in memory for every request: revocations, the plan and scope of
//   the latest key, and the configuration. So a grant never allows more than its key or sign-in.

import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Catalog } from '../../catalog/catalog.js';
import { isSameIssuer, type AuthConfig } from '../../catalog/file/auth-schema.js';
import { Database } from '../../platform/database/database.js';
import { parseJson, stringifyJson, type JsonObject } from '../../platform/json/json.js';
import { rememberingLast } from '../../platform/memo.js';
import type { Access, Verifier } from '../identity.js';
import { digest } from '../issuers/lookup-rations.js';
import { ApiKeys } from '../keys/api-keys.js';
import { KeyRing } from '../keys/key-ring.js';
import { KeyUses } from '../keys/key-uses.js';
import { AuthRefusal } from '../refusal.js';
import { endpointsAt } from '../resources.js';
import { plansIn } from '../tokens/claims.js';
import { GrantStore } from './grant-store.js';
import type { Grant } from './grant.js';
import { narrowingOf } from './narrowing.js';
import { Ciphers, type Cipher } from './ciphers.js';

const PREFIX = 'osta_';
export const REFRESH_PREFIX = 'ostr_';
const LIFETIME_MS = 3_600_000;
/**
 * Longer terms would overflow a proxy's header buffer, so they are read from the database instead.
 */
const MAX_ENCRYPTED_TERMS_BYTES = 2500;
const MAX_CACHED_BYTES = 64 * 2 ** 20;
/** What a cache entry takes besides its terms' text. */
const BYTES_BESIDE_TERMS = 800;

type Terms = Pick<
  Grant,
  'account' | 'subject' | 'client' | 'services' | 'readOnly' | 'issuer' | 'claims'
> & { keyId: string | null; createdAt: number };

interface AccessToken {
  id: string;
  /** Another gateway that has the same secret must not accept it. */
  publicUrl: string;
  resource: string;
  until: number;
  /** The queue in which a request to revoke it waits. */
  queue: string;
  /** The terms as JSON text, so large numbers in claims keep their digits. Absent if too long. */
  terms?: string;
}

function termsOf(grant: Grant): string {
  const { account, subject, client, services, readOnly, issuer, claims } = grant;
  const keyId = grant.keyIds.at(-1) ?? null;
  const createdAt = grant.createdAt.getTime();
  const stored = { account, subject, client, services, readOnly, issuer, claims };
  return stringifyJson({ ...stored, keyId, createdAt } satisfies Terms);
}

/** Works out once what does not change during a token's life. */
function prepare(token: AccessToken, json: string) {
  const terms = parseJson(json) as JsonObject & Terms;
  const { id, publicUrl, resource, until } = token;
  return {
    id,
    publicUrl,
    until,
    terms,
    opens: endpointsAt(resource),
    narrow: narrowingOf({ ...terms, resource }),
    plansAt: rememberingLast((entry: AuthConfig) => plansIn(terms.claims ?? {}, entry)),
    bytes: BYTES_BESIDE_TERMS + json.length + resource.length,
  };
}
type Prepared = ReturnType<typeof prepare>;

@Injectable()
export class AccessTokens implements Verifier {
  private readonly cipher: Cipher<AccessToken>;
  /** By the token's digest. */
  private readonly cache = new LRUCache<string, Prepared>({
    maxSize: MAX_CACHED_BYTES,
    sizeCalculation: ({ bytes }) => bytes,
  });

  constructor(
    ciphers: Ciphers,
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly keys: ApiKeys,
    private readonly ring: KeyRing,
    private readonly uses: KeyUses,
  ) {
    this.cipher = ciphers.of('access token', PREFIX);
  }

  /** A refresh token that is sent by mistake is refused here, so that no issuer sees it. */
  recognizes(token: string): boolean {
    return token.startsWith(PREFIX) || token.startsWith(REFRESH_PREFIX);
  }

  known(token: string): Access | undefined {
    const prepared = this.cache.get(digest(token));
    if (!prepared) return undefined;
    const access = this.accessOf(prepared);
    if (access instanceof AuthRefusal) return undefined;
    this.uses.note(prepared.id);
    return access;
  }

  async verify(token: string): Promise<Access> {
    const prepared = this.cache.get(digest(token)) ?? (await this.open(token));
    await this.catchUpFor(prepared.terms.keyId);
    const access = this.accessOf(prepared);
    if (access instanceof AuthRefusal) throw access;
    this.uses.note(prepared.id);
    return access;
  }

  /** A token for the grant. Undefined if the key or the issuer that made it no longer allows one. */
  async issue(grant: Grant, resource: string, queue: string) {
    const terms = termsOf(grant);
    const until = Math.min(Date.now() + LIFETIME_MS, grant.until?.getTime() ?? Infinity);
    const content = {
      id: grant.id,
      publicUrl: this.catalog.current.publicUrl,
      resource,
      until,
      queue,
    };
    const prepared = prepare(content, terms);
    await this.catchUpFor(prepared.terms.keyId);
    if (this.accessOf(prepared) instanceof AuthRefusal) return undefined;
    const fits = Buffer.byteLength(terms) <= MAX_ENCRYPTED_TERMS_BYTES;
    return { token: await this.cipher.encrypt({ ...content, ...(fits && { terms }) }), until };
  }

  /** Which grant the token belongs to, even if the token has expired. */
  grantOf(token: string): Promise<Pick<AccessToken, 'id' | 'queue'> | undefined> {
    return this.cipher.decrypt(token);
  }

  private async open(token: string): Promise<Prepared> {
    const content = await this.cipher.decrypt(token);
    if (!content) throw new AuthRefusal('unknown grant token');
    if (Date.now() >= content.until) throw new AuthRefusal('expired', content.id);
    const prepared = prepare(content, content.terms ?? (await this.storedTerms(content.id)));
    this.cache.set(digest(token), prepared);
    return prepared;
  }

  private async storedTerms(id: string): Promise<string> {
    const grant = await new GrantStore(this.database.prisma).find(id);
    if (!grant) throw new AuthRefusal('grant ended', id);
    return termsOf(grant);
  }

  /** The key may have been made a moment ago, on another replica. */
  private catchUpFor(keyId: string | null): Promise<void> {
    return keyId && !this.ring.byId(keyId) ? this.ring.refresh() : this.ring.whenRecent();
  }

  private accessOf(prepared: Prepared): Access | AuthRefusal {
    const { id, until, opens, terms } = prepared;
    const snapshot = this.catalog.current;
    if (Date.now() >= until) return new AuthRefusal('expired', id);
    if (this.ring.isRevoked(id)) return new AuthRefusal('revoked', id);
    if (prepared.publicUrl !== snapshot.publicUrl) return new AuthRefusal('wrong issuer', id);

    const { account, subject, client, keyId, issuer, createdAt } = terms;
    const key = keyId === null ? undefined : this.keys.latestOf(keyId);
    const entry = issuer && snapshot.auth?.find((each) => isSameIssuer(issuer, each.issuer));
    // The grant's own end was set by the `ttl` of that time, which may since have been shortened.
    const isSignedIn = entry && entry.signIn && Date.now() < createdAt + entry.signIn.ttl;
    const plans = isSignedIn ? prepared.plansAt(entry) : key?.plans;
    if (!plans || !snapshot.portal) return new AuthRefusal('grant ended', id);

    const skills = prepared.narrow(snapshot, key?.principal.skills);
    const claims = terms.claims ?? undefined;
    const principal = { account, subject, client, credential: id, skills, claims };
    return { principal, plans, until, opens };
  }
}
