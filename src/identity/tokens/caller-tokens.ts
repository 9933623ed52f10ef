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

const MAX_GRANTS = 120_000;
const MAX_BYTES = 64 * 2 ** 20;
/** The key, the grant's objects and the cache's own slots. */
const BYTES_BESIDE_TEXT = 320;

function bytesOf({ principal, plans }: Grant): number {
  return BYTES_BESIDE_TEXT + JSON.stringify([Object.values(principal), plans]).length;
}

/** The settings that decide whether a token is good, as text to compare. */
const rulesOf = perSnapshot(({ auth, publicUrl }) => {
  return JSON.stringify([auth, auth?.map(({ planMap = [] }) => [...planMap]), publicUrl]);
});

/** Grants by their token's digest. A lapsed one stays until it is renewed, refused or evicted. */
class Grants {
  readonly known = new LRUCache({ max: MAX_GRANTS, maxSize: MAX_BYTES, sizeCalculation: bytesOf });
  readonly pending = new Map<string, Promise<Grant>>();
}

/** Turns callers' tokens and keys into grants, checking each token once. */
@Injectable()
export class CallerTokens implements OnModuleInit, OnApplicationShutdown {
  private grants = new Grants();
  private active?: { rules: string; verifier: Verifier };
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
    this.currentVerifier();
  }

  onApplicationShutdown(): void {
    this.active?.verifier.stop?.();
  }

  /** Whether what is `known` is recent enough to let a request in. */
  get isRecent(): boolean {
    return this.ring.isRecent;
  }

  /** The grant of a token that was good when the revocations were last read. */
  known(token: string): Grant | undefined {
    if (claimsToBeKey(token)) return this.keys.known(token);
    const grant = this.remembered(token);
    return grant && !this.ring.isRevoked(grant.principal.credential) ? grant : undefined;
  }

  /** Rejects with AuthRefusal, IssuerError or the database's error. */
  async check(token: string, sender: string): Promise<Grant> {
    if (claimsToBeKey(token)) return this.keys.caller(token);
    const grant = this.remembered(token) ?? (await this.verifyOnce(token, sender));
    await this.ring.requireUnrevoked(grant.principal.credential);
    return grant;
  }

  private remembered(token: string): Grant | undefined {
    this.currentVerifier();
    const grant = this.grants.known.get(digest(token));
    return grant && Date.now() < grant.until && !grant.keys?.isWithdrawn ? grant : undefined;
  }

  /** Requests with the same token share one check. */
  private verifyOnce(token: string, sender: string): Promise<Grant> {
    const verifier = this.currentVerifier();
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

  /** A new snapshot keeps the verifier, with its keys and grants, unless its rules differ. */
  private currentVerifier(): Verifier {
    const rules = rulesOf(this.catalog.current);
    if (this.active?.rules !== rules) {
      if (this.active) this.grants = new Grants();
      this.active?.verifier.stop?.();
      this.active = { rules, verifier: this.verifierFor(this.catalog.current) };
    }
    return this.active.verifier;
  }

  private verifierFor(snapshot: Snapshot): Verifier {
    if (!snapshot.auth) return localVerifier(this.secret);
    return new Issuers(snapshot.auth, snapshot.publicUrl, this.log, this.active?.verifier);
  }
}
