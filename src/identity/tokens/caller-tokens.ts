import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Catalog } from '../../catalog/catalog.js';
import { perSnapshot, type Snapshot } from '../../catalog/snapshot.js';
import { Environment } from '../../platform/environment.js';
import { ApiKeys } from '../keys/api-keys.js';
import { AuthLog } from '../auth-log.js';
import { AccessTokens } from '../grants/access-tokens.js';
import type { Access, Verifier } from '../identity.js';
import { Issuers } from '../issuers/issuers.js';
import { claimsToBeKey } from '../keys/key-format.js';
import { KeyRing } from '../keys/key-ring.js';
import { CallerJwts } from './caller-jwts.js';
import { localVerifier } from './local-tokens.js';
import { digest } from '../issuers/lookup-rations.js';
import { AuthRefusal } from '../refusal.js';
import { loadSecret } from './secret.js';

// Verified tokens are cached by digest, to spare each call a signature check. These bound the
// cache.
const MAX_TOKENS = 120_000;
const MAX_BYTES = 64 * 2 ** 20;
/** What a cache entry takes besides its text: its key, its objects and the cache's bookkeeping. */
const BYTES_BESIDE_TEXT = 320;

function bytesOf({ principal, plans }: Access): number {
  return BYTES_BESIDE_TEXT + JSON.stringify([Object.values(principal), plans]).length;
}

/** The settings that decide whether a token is good and what is kept of it, as text to compare. */
const rulesOf = perSnapshot(({ auth, publicUrl, usedClaims }) => {
  const planMaps = auth?.map(({ planMap = [] }) => [...planMap]);
  return JSON.stringify([auth, planMaps, publicUrl, usedClaims]);
});

/** Verified tokens, by token's digest. An expired one stays until it is renewed, refused or evicted. */
class TokenCache {
  readonly known = new LRUCache({ max: MAX_TOKENS, maxSize: MAX_BYTES, sizeCalculation: bytesOf });
  readonly pending = new Map<string, Promise<Access>>();
}

/** Finds what callers' tokens and keys allow, checking each token once. */
@Injectable()
export class CallerTokens implements OnModuleInit, OnApplicationShutdown {
  private cache = new TokenCache();
  private active?: { rules: string; chain: Verifier[] };
  private readonly secret: string;

  constructor(
    private readonly catalog: Catalog,
    environment: Environment,
    private readonly log: AuthLog,
    private readonly keys: ApiKeys,
    private readonly ring: KeyRing,
    private readonly jwts: CallerJwts,
    private readonly grantTokens: AccessTokens,
  ) {
    this.secret = loadSecret(environment);
  }

  onModuleInit(): void {
    this.currentChain();
  }

  onApplicationShutdown(): void {
    for (const verifier of this.active?.chain ?? []) verifier.stop?.();
  }

  /** Whether the revocations were read recently enough for `known` to admit a request. */
  get isRecent(): boolean {
    return this.ring.isRecent;
  }

  /** The access of a token that was good when the revocations were last read. */
  known(token: string): Access | undefined {
    const verifier = this.verifierOf(token);
    if (verifier.known) return verifier.known(token);
    const access = this.remembered(token);
    return access && !this.ring.isRevoked(access.principal.credential) ? access : undefined;
  }

  /** Rejects with AuthRefusal, IssuerError or the database's error. */
  async check(token: string, sender: string): Promise<Access> {
    const verifier = this.verifierOf(token);
    if (verifier.known) return verifier.verify(token, { sender, wasAccepted: false });
    const access = this.remembered(token) ?? (await this.verifyOnce(verifier, token, sender));
    await this.ring.requireUnrevoked(access.principal.credential);
    return access;
  }

  private remembered(token: string): Access | undefined {
    const access = this.cache.known.get(digest(token));
    return access && Date.now() < access.until && !access.keys?.isWithdrawn ? access : undefined;
  }

  /** Requests with the same token share one check. */
  private verifyOnce(verifier: Verifier, token: string, sender: string): Promise<Access> {
    // If a reload replaces the cache during the check, the result goes into the discarded cache.
    const { known, pending } = this.cache;
    const key = digest(token);
    const verify = async (): Promise<Access> => {
      try {
        const access = await verifier.verify(token, { sender, wasAccepted: known.has(key) });
        known.set(key, access);
        return access;
      } catch (error) {
        if (error instanceof AuthRefusal) known.delete(key);
        throw error;
      }
    };
    const check = pending.get(key) ?? verify().finally(() => pending.delete(key));
    pending.set(key, check);
    return check;
  }

  private verifierOf(token: string): Verifier {
    for (const verifier of this.currentChain()) if (verifier.recognizes(token)) return verifier;
    throw new Error('The last verifier must recognize every token.');
  }

  /** A reload keeps the chain, with its keys and cached tokens, unless the rules for tokens changed. */
  private currentChain(): Verifier[] {
    const { current } = this.catalog;
    const rules = rulesOf(current);
    if (this.active?.rules !== rules) {
      const former = this.active?.chain ?? [];
      for (const verifier of former) verifier.stop?.();
      if (this.active) this.cache = new TokenCache();
      this.active = { rules, chain: this.chainFor(current, former) };
    }
    return this.active.chain;
  }

  /**
   * The verifiers, in order. The first that recognizes a token decides, and its refusal is final.
   * Issuers recognize every token, so `auth` turns local tokens off.
   */
  private chainFor({ auth, publicUrl, usedClaims }: Snapshot, former: Verifier[]): Verifier[] {
    const apiKeys: Verifier = {
      recognizes: claimsToBeKey,
      known: (token) => this.keys.known(token),
      verify: (token) => this.keys.caller(token),
    };
    const issuers = auth ? [new Issuers(auth, { publicUrl, usedClaims }, this.log, former)] : [];
    const local = localVerifier(this.secret, usedClaims);
    return [apiKeys, this.grantTokens, this.jwts.refuser, ...issuers, local];
  }
}
