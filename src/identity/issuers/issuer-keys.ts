import { createLocalJWKSet, type JWK, type JWTVerifyGetKey } from 'jose';
import type { AuthConfig } from '../../catalog/file/auth-schema.js';
import { isJsonObject } from '../../platform/json/json.js';
import type { AuthLog } from '../auth-log.js';
import { issuerDeadline, IssuerError, urlForLog, type IssuerClient } from './issuer-client.js';
import { discover } from './issuer-metadata.js';

const REFRESH_EVERY_MS = 60_000;
/** Tokens, which anyone can make up, cause at most one fetch in this time. */
const COOLDOWN_MS = 2000;

/**
 * The issuer's signing keys. jose's remote set drops its keys when they age and retries a failing
 * issuer on every request; this one serves the last good set for as long as the issuer is down.
 */
export class IssuerKeys {
  current: JWTVerifyGetKey = createLocalJWKSet({ keys: [] });
  /** Every verified token shares this object, so withdrawing a key has them all checked again. */
  standing = { isWithdrawn: false };
  private fingerprints: string[] = [];
  private discoveredUrl?: string;
  private fetching?: Promise<void>;
  private failure?: IssuerError;
  private askedAt = -Infinity;
  private timer?: NodeJS.Timeout;
  private isStopped = false;

  constructor(
    private readonly auth: AuthConfig,
    private readonly client: IssuerClient,
    private readonly log: AuthLog,
  ) {}

  /** Fetches in the background, so an issuer that is down delays nothing. */
  start(inherited?: IssuerKeys): void {
    if (inherited) [this.current, this.fingerprints] = [inherited.current, inherited.fingerprints];
    // An issuer of opaque tokens may have no keys, so there the first JWT starts the fetching.
    if (!this.auth.introspection || this.fingerprints.length > 0) void this.refresh();
  }

  stop(): void {
    clearInterval(this.timer);
    this.isStopped = true;
  }

  /** Fetches the keys again, unless it just has. Resolves to the last fetch's error, if any. */
  async catchUp(): Promise<IssuerError | undefined> {
    if (!this.fetching && performance.now() - this.askedAt >= COOLDOWN_MS) {
      this.askedAt = performance.now();
      void this.refresh();
    }
    await this.fetching;
    return this.failure;
  }

  private refresh(): Promise<void> {
    if (!this.isStopped)
      this.timer ??= setInterval(() => void this.refresh(), REFRESH_EVERY_MS).unref();
    this.fetching ??= this.fetchAndRecord().finally(() => (this.fetching = undefined));
    return this.fetching;
  }

  private async fetchAndRecord(): Promise<void> {
    try {
      this.adopt(await this.fetchKeys());
      if (this.failure) this.log.keysRecovered(this.auth.issuer);
      this.failure = undefined;
    } catch (error) {
      // The keys' URL may have changed, so the next fetch discovers it again.
      this.discoveredUrl = undefined;
      this.failure = error instanceof IssuerError ? error : new IssuerError(String(error));
      if (!this.isStopped) this.log.keysFailed(this.auth.issuer, this.failure);
    }
  }

  private async fetchKeys(): Promise<JWK[]> {
    const signal = issuerDeadline();
    const url = this.auth.jwksUri ?? (this.discoveredUrl ??= await this.discoverUrl(signal));
    const { keys } = await this.client.json(url, { signal });
    if (!Array.isArray(keys)) throw new IssuerError(`${urlForLog(url)} is not a JSON Web Key Set`);
    return keys.filter(isJsonObject);
  }

  private async discoverUrl(signal: AbortSignal): Promise<string> {
    const { issuer } = this.auth;
    const advice = 'Check auth.issuer, or set auth.jwksUri';
    const metadata = await discover(this.client, {
      issuer,
      endpoints: ['jwks_uri'],
      advice,
      signal,
    });
    return metadata.jwks_uri;
  }

  private adopt(keys: JWK[]): void {
    const before = this.fingerprints;
    this.current = createLocalJWKSet({ keys });
    this.fingerprints = keys.map((key) => JSON.stringify(Object.entries(key).sort()));
    if (before.every((key) => this.fingerprints.includes(key))) return;
    this.standing.isWithdrawn = true;
    this.standing = { isWithdrawn: false };
  }
}
