import { LRUCache } from 'lru-cache';
import type { AuthConfig } from '../config/auth-schema.js';
import type { Settings } from '../config/settings.js';
import type { JsonObject } from '../json/json.js';
import { checkAudience, checkKind, checkScopes, CLOCK_SKEW_SECONDS } from './access-rules.js';
import type { Grant } from './grant.js';
import { digest } from './grant-cache.js';
import { identify } from './identify.js';
import { introspect } from './introspection.js';
import { IssuerClient, issuerDeadline } from './issuer-client.js';
import { decodeJwt, verifyJwt } from './issuer-jwt.js';
import { IssuerKeys, type KeyEvents } from './issuer-keys.js';
import { LookupThrottle } from './lookup-throttle.js';
import { Refusal } from './refusal.js';
import { mcpResource } from './resources.js';

const REMEMBER_ACTIVE_MS = 60_000;
const REMEMBER_REFUSED_MS = 5000;

/** Checks the tokens of the configured OAuth issuer. */
export class Issuer {
  private readonly client = new IssuerClient();
  private readonly keys: IssuerKeys;
  private readonly refused = new LRUCache<string, Refusal>({ max: 5000, ttl: REMEMBER_REFUSED_MS });
  // Apart, so that a flood of made-up tokens cannot lock out callers who are already in.
  private readonly firstLookups = new LookupThrottle();
  private readonly renewals = new LookupThrottle();

  constructor(
    private readonly auth: AuthConfig,
    private readonly settings: Settings,
    events: KeyEvents,
  ) {
    this.keys = new IssuerKeys(auth, this.client, events);
  }

  start(): void {
    this.keys.start();
  }

  stop(): Promise<void> {
    this.keys.stop();
    return this.client.close();
  }

  /** Throws Refusal, or IssuerError if it cannot tell. */
  async verify(token: string, wasAccepted: boolean): Promise<Grant> {
    const jwt = decodeJwt(token);
    if (!jwt) return this.lookUp(token, wasAccepted ? this.renewals : this.firstLookups);
    await verifyJwt(jwt, this.auth, this.keys);
    return this.grant(jwt.claims, Infinity);
  }

  private async lookUp(token: string, throttle: LookupThrottle): Promise<Grant> {
    const { auth, client } = this;
    const endpoint = auth.introspection;
    if (!endpoint)
      throw new Refusal('malformed token', 'not a JWT, and auth.introspection is unset');
    const key = digest(token);
    const refusal = this.refused.get(key);
    if (refusal) throw refusal;

    const signal = issuerDeadline();
    const until = Date.now() + REMEMBER_ACTIVE_MS;
    try {
      return await throttle.run(async () =>
        this.grant(await introspect(token, { auth, endpoint, client, signal }), until),
      );
    } catch (error) {
      if (error instanceof Refusal) this.refused.set(key, error);
      throw error;
    }
  }

  private grant(claims: JsonObject, latest: number): Grant {
    checkKind(claims);
    const doors = checkAudience(claims, this.auth, mcpResource(this.settings).url);
    const identity = identify(claims, this.auth, this.settings.file.plans);
    checkScopes(claims, this.auth);
    const expiry = (Number(claims.exp ?? Infinity) + CLOCK_SKEW_SECONDS) * 1000;
    return { identity, until: Math.min(latest, expiry), mcpOnly: doors === 'mcp' };
  }
}
