// The gateway's own token for one service, by OAuth's client credentials grant (RFC 6749, 4.4).
// - One request for a token is open at a time, and a failed one is not repeated at once.
// - A token is used until it is replaced or expires, even if one call got a 401 with it.
// - Neither the secret nor a token is ever part of a failure.

import { z } from 'zod';
import type { OAuthConfig } from '../../catalog/file/skill-schema.js';
import { ClientSecret } from '../../platform/http/client-secret.js';
import { BoundedClient, type NoReplyError } from '../../platform/http/client.js';
import { parseJsonObject, type JsonObject } from '../../platform/json/json.js';
import { SkillFailure } from '../failure.js';
import type { CredentialProvider, Credentials } from './credentials.js';
import { Reply, secondsToWait } from './reply.js';

// After a failure, no token is requested for this long, so that calls do not flood the issuer.
const PAUSE_MS = 1000;
// An issuer's Retry-After makes the pause longer, up to this.
const MOST_PAUSE_MS = 900_000;
// The lifetime assumed for a token that comes without `expires_in`.
const UNSTATED_LIFETIME_S = 300;
/** How long before expiry a token is renewed, and retired: a share of its lifetime, with a cap. */
const RENEW = { share: 0.5, mostMs: 60_000 };
const RETIRE = { share: 0.1, mostMs: 5000 };
const STANDARD_ERROR = /^(invalid_(request|client|grant|scope|target)|unauthorized_client)$/;
// Some issuers leave the type out, or spell it BearerToken.
const BEARER_TYPE = /^(bearer|$)/i;

const tokenReply = z.object({
  access_token: z.string().regex(/^[\x21-\x7e]+$/),
  token_type: z.string().catch(''),
  expires_in: z.coerce.number().positive().catch(UNSTATED_LIFETIME_S),
});

interface Token {
  credentials: Credentials;
  renewAt: number;
  retireAt: number;
}

export class ServiceTokens implements CredentialProvider {
  private token?: Token;
  private fetching?: Promise<Credentials>;
  private failed?: { failure: SkillFailure; until: number };
  private askedToWaitMs = 0;
  private doubtedUntil = 0;
  private readonly secret: ClientSecret;
  private readonly client = new BoundedClient({ timeoutMs: 5000, maxReplyBytes: 2 ** 16 });

  constructor(private readonly config: OAuthConfig) {
    this.secret = new ClientSecret(config);
  }

  async credentialsFor(): Promise<Credentials> {
    const { token } = this;
    const now = performance.now();
    if (!token || now >= token.retireAt) return this.renew();
    // A failure here is reported to later calls, once the current token is retired.
    if (now >= token.renewAt) this.renew().catch(() => {});
    return token.credentials;
  }

  replace(refused: Credentials): Promise<Credentials> | undefined {
    if (this.token?.credentials.authorization !== refused.authorization)
      return this.credentialsFor();
    return performance.now() < this.doubtedUntil ? undefined : this.renew();
  }

  /** The token is not the cause of the 401, so pause renewals to spare the issuer. */
  replacementRefused(): void {
    this.doubtedUntil = performance.now() + PAUSE_MS;
  }

  close(): Promise<void> {
    return this.client.close();
  }

  private async renew(): Promise<Credentials> {
    if (this.failed && performance.now() < this.failed.until) throw this.failed.failure;
    this.fetching ??= this.fetch()
      .catch((failure: SkillFailure) => {
        const pauseMs = Math.min(Math.max(this.askedToWaitMs, PAUSE_MS), MOST_PAUSE_MS);
        this.failed = { failure, until: performance.now() + pauseMs };
        throw failure;
      })
      .finally(() => (this.fetching = undefined));
    return this.fetching;
  }

  private async fetch(): Promise<Credentials> {
    const askedAt = performance.now();
    this.askedToWaitMs = 0;
    const { status, headers, text } = await this.ask();
    const body = parseJsonObject(text) ?? {};
    this.askedToWaitMs = 1000 * (secondsToWait(new Reply(status, headers)) ?? 0);
    if (status !== 200) throw this.refusal(status, body);
    const reply = tokenReply.safeParse(body).data;
    if (!reply) throw new SkillFailure('no OAuth token: the reply has no access_token');
    if (!BEARER_TYPE.test(reply.token_type)) {
      throw new SkillFailure('no OAuth token: its token_type is not Bearer').withCause(
        reply.token_type,
      );
    }

    const lifeMs = reply.expires_in * 1000;
    const timeTo = ({ share, mostMs }: typeof RENEW): number =>
      askedAt + lifeMs - Math.min(lifeMs * share, mostMs);
    const credentials = { authorization: `Bearer ${reply.access_token}` };
    this.token = { credentials, renewAt: timeTo(RENEW), retireAt: timeTo(RETIRE) };
    return credentials;
  }

  private ask() {
    const { tokenUrl, scope, audience, resource } = this.config;
    const form = new URLSearchParams({ grant_type: 'client_credentials' });
    if (scope) form.set('scope', scope.join(' '));
    if (audience) form.set('audience', audience);
    if (resource) form.set('resource', resource);
    // Tokens are fetched seldom, and a connection kept between them may have been closed.
    return this.secret
      .post(form, (request) => this.client.send(tokenUrl, { ...request, reset: true }))
      .catch(({ summary }: NoReplyError) => {
        throw new SkillFailure(`no OAuth token: ${summary}`);
      });
  }

  private refusal(status: number, { error, error_description: words }: JsonObject): SkillFailure {
    const code = typeof error === 'string' && STANDARD_ERROR.test(error) ? ` ${error}` : '';
    const failure = new SkillFailure(`no OAuth token: HTTP ${status}${code}`);
    if (typeof words !== 'string') return failure;
    return failure.withCause(words.replaceAll(this.config.clientSecret, '…'));
  }
}
