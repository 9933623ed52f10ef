import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Catalog } from '../../catalog/catalog.js';
import { perSnapshot, type Snapshot } from '../../catalog/snapshot.js';
import { Environment } from '../../platform/environment.js';
import { ApiKeys } from '../keys/api-keys.js';
import { AuthLog } from '../auth-log.js';
import type { Grant, Verifier } from '../identity.js';
import { Issuers } from '../issuers/issuers.js';
import { claimsToBeKey } from '../keys/key-format.js';
import { KeyRing } from '../keys/key-ring.js';
import { localVerifier } from './local-tokens.js';
import { digest } from '../issuers/lookup-rations.js';
import { AuthRefusal } from '../refusal.js';
import { loadSecret } from './secret.js';

// Verified tokens are cached by digest, to spare each call a signature check. These bound the
// cache.
const MAX_GRANTS = 120_000;
const MAX_BYTES = 64 * 2 ** 20;
/** What a cache entry takes besides its text: its key, its objects and the cache's bookkeeping. */
const BYTES_BESIDE_TEXT = 320;

function bytesOf({ principal, plans }: Grant): number {
  return BYTES_BESIDE_TEXT + JSON.stringify([Object.values(principal), plans]).length;
}

/** The settings that decide whether a token is good, as text to compare. */
const rulesOf = perSnapshot(({ auth, publicUrl }) => {
  return JSON.stringify([auth, auth?.map(({ planMap = [] }) => [...planMap]), publicUrl]);
});

/** Grants by their token's digest. An expired one stays until it is renewed, refused or evicted. */
class Grants {
  readonly known = new LRUCache({ max: MAX_GRANTS, maxSize: MAX_BYTES, sizeCalculation: bytesOf });
  readonly pending = new Map<string, Promise<Grant>>();
}

/** Turns callers' tokens and keys into grants, checking each token once. */
@Injectable()
export class CallerTokens implements OnModuleInit, OnApplicationShutdown {
  private grants = new Grants();
  private active?: { rules: string; chain: Verifier[] };
  private readonly secret: string;

  constructor(
    private readonly catalog: Catalog,
    environment: Environment,
    private readonly log: AuthLog,
    private readonly keys: ApiKeys,
    private readonly ring: KeyRing,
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

  /** The grant of a token that was good when the revocations were last read. */
  known(token: string): Grant | undefined {
    const verifier = this.verifierOf(token);
    if (verifier.known) return verifier.known(token);
    const grant = this.remembered(token);
    return grant && !this.ring.isRevoked(grant.principal.credential) ? grant : undefined;
  }

  /** Rejects with AuthRefusal, IssuerError or the database's error. */
  async check(token: string, sender: string): Promise<Grant> {
    const verifier = this.verifierOf(token);
    if (verifier.known) return verifier.verify(token, { sender, wasAccepted: false });
    const grant = this.remembered(token) ?? (await this.verifyOnce(verifier, token, sender));
    await this.ring.requireUnrevoked(grant.principal.credential);
    return grant;
  }

  private remembered(token: string): Grant | undefined {
    const grant = this.grants.known.get(digest(token));
    return grant && Date.now() < grant.until && !grant.keys?.isWithdrawn ? grant : undefined;
  }

  /** Requests with the same token share one check. */
  private verifyOnce(verifier: Verifier, token: string, sender: string): Promise<Grant> {
    // If the grants are dropped during the check, its result is dropped with them.
    const { known, pending } = this.grants;
    const key = digest(token);
    const verify = async (): Promise<Grant> => {
      try {
        const grant = await verifier.verify(token, { sender, wasAccepted: known.has(key) });
        known.set(key, grant);
        return grant;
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

  /** A reload keeps the chain, with its keys and grants, unless the rules for tokens changed. */
  private currentChain(): Verifier[] {
    const { current } = this.catalog;
    const rules = rulesOf(current);
    if (this.active?.rules !== rules) {
      const former = this.active?.chain ?? [];
      for (const verifier of former) verifier.stop?.();
      if (this.active) this.grants = new Grants();
      this.active = { rules, chain: this.chainFor(current, former) };
    }
    return this.active.chain;
  }

  /**
   * The verifiers, in order. The first that recognizes a token decides, and its refusal is final.
   * Issuers recognize every token, so `auth` turns local tokens off.
   */
  private chainFor({ auth, publicUrl }: Snapshot, former: Verifier[]): Verifier[] {
    const apiKeys: Verifier = {
      recognizes: claimsToBeKey,
      known: (token) => this.keys.known(token),
      verify: (token) => this.keys.caller(token),
    };
    const issuers = auth ? [new Issuers(auth, publicUrl, this.log, former)] : [];
    return [apiKeys, ...issuers, localVerifier(this.secret)];
  }
}
