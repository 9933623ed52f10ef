// The tokens of `{caller.jwt}`, by which a service can verify who calls it through the gateway.
// - Every replica derives the same ES256 key from the secret, so nothing is stored or shared.
// - A token names one origin as its audience, so a service cannot use it at another.
// - The gateway refuses these tokens whatever `auth` says, so a service cannot act as its caller.

import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Catalog } from '../../catalog/catalog.js';
import { Environment } from '../../platform/environment.js';
import type { JwtSigner, OnBehalf } from '../../upstreams/skill.js';
import type { Verifier } from '../identity.js';
import { AuthRefusal } from '../refusal.js';
import { loadSecret } from './secret.js';
import { LIFETIME_S, SigningKey } from './signing-key.js';

/** A token is sent again and again until about a minute of its life is left. */
const REUSE_MS = (LIFETIME_S - 60) * 1000;
/** An evicted token is simply signed again, which takes well under a millisecond. */
const MAX_CACHE_BYTES = 16 * 2 ** 20;
const BYTES_BESIDE_TEXT = 200;

@Injectable()
export class CallerJwts implements JwtSigner {
  readonly key: SigningKey;
  /** Signed tokens, by their claims. Their age is measured by the wall clock, as their expiry is. */
  private readonly signed = new LRUCache<string, { jwt: string; signedAt: number }>({
    maxSize: MAX_CACHE_BYTES,
    sizeCalculation: ({ jwt }, claims) => BYTES_BESIDE_TEXT + jwt.length + claims.length,
  });

  /** The link in the chain of verifiers that refuses these tokens. */
  readonly refuser: Verifier = {
    recognizes: (token) => this.key.isNamedIn(token),
    verify: () => Promise.reject(new AuthRefusal('service token')),
  };

  constructor(
    private readonly catalog: Catalog,
    environment: Environment,
  ) {
    this.key = new SigningKey(loadSecret(environment));
  }

  sign({ account, subject, client }: OnBehalf, origin: string): string {
    const claims = {
      iss: this.catalog.current.publicUrl,
      aud: origin,
      sub: subject,
      account: account.id,
      // Libraries with typed claims refuse a null, so a missing value is left out.
      plan: account.plan ?? undefined,
      client_id: client ?? undefined,
    };
    const cacheKey = JSON.stringify(claims);
    const cached = this.signed.get(cacheKey);
    const now = Date.now();
    if (cached && Math.abs(now - cached.signedAt) < REUSE_MS) return cached.jwt;
    const jwt = this.key.sign(claims);
    this.signed.set(cacheKey, { jwt, signedAt: now });
    return jwt;
  }
}
