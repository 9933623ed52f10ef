// Trades each caller's own token for one for the service (RFC 8693).
// - The service's token is cached by the digest of the caller's, so no other caller can get it.
// - Each token has its own renewals and pauses, so the issuer's refusal of one affects no other.
// - Accounts share the open exchanges and the cache fairly.

import { LRUCache } from 'lru-cache';
import { createHash } from 'node:crypto';
import { ServiceBusy } from '../failure.js';
import { fairestToEvict, Slots } from './capacity.js';
import type { CredentialProvider, Credentials } from './credentials.js';
import type { Destination } from './destination.js';
import { RenewedToken, type TokenEndpoint } from './oauth.js';

/** The limit for one service on one replica. An evicted token only costs one more exchange. */
export const MAX_KEPT_TOKENS = 5000;
/**
 * Exchanges need their own limit, because one goes on after its call is canceled and frees its
 * slot.
 */
const MAX_OPEN_EXCHANGES = 256;
const ACCESS_TOKEN = 'urn:ietf:params:oauth:token-type:access_token';

export class ExchangedTokens implements CredentialProvider {
  private readonly kept = new LRUCache<string, { account: string; token: RenewedToken }>({
    max: MAX_KEPT_TOKENS + 1,
  });
  private readonly open = new Slots(MAX_OPEN_EXCHANGES);

  constructor(private readonly endpoint: TokenEndpoint) {}

  credentialsFor(destination: Destination): Promise<Credentials> {
    return this.tokenOf(destination).current(() => this.exchange(destination));
  }

  replace(refused: Credentials, destination: Destination): Promise<Credentials> | undefined {
    return this.tokenOf(destination).replace(refused, () => this.exchange(destination));
  }

  replacementRefused(destination: Destination): void {
    this.tokenOf(destination).doubt();
  }

  close(): Promise<void> {
    return this.endpoint.close();
  }

  private tokenOf({ account, subjectToken = '' }: Destination): RenewedToken {
    const { kept } = this;
    const digest = createHash('sha256').update(subjectToken).digest('base64');
    const known = kept.get(digest);
    if (known) return known.token;
    const token = new RenewedToken();
    kept.set(digest, { account, token });
    if (kept.size > MAX_KEPT_TOKENS) kept.delete(fairestToEvict(kept, (each) => each.account));
    return token;
  }

  private async exchange({ account, subjectToken = '' }: Destination) {
    if (!this.open.hasRoomFor(account)) throw new ServiceBusy('too many token exchanges are open');
    this.open.take(account);
    try {
      return await this.endpoint.request({
        grant_type: 'urn:ietf:params:oauth:grant-type:token-exchange',
        subject_token: subjectToken,
        subject_token_type: ACCESS_TOKEN,
        // Without this, some issuers answer with a refresh token or an ID token.
        requested_token_type: ACCESS_TOKEN,
      });
    } finally {
      this.open.free(account);
    }
  }
}
