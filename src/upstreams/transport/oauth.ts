// The gateway's own token for one service, by OAuth's client credentials grant (RFC 6749, 4.4).
// - One request for a token is open at a time, and a failed one is not repeated at once.
// - A token is used until it is replaced or expires, even if one call got a 401 with it.
// - Neither the secret nor a token is ever part of a failure.

import { z } from 'zod';
import type { OAuthConfig } from '../../catalog/file/skill-schema.js';
import { basicCredentials, BoundedClient, type NoReplyError } from '../../platform/http/client.js';
import { parseJsonObject, type JsonObject } from '../../platform/json/json.js';
import { SkillFailure } from '../failure.js';
import type { CredentialProvider, Credentials } from './credentials.js';

// After a failure, no token is requested for this long, so that calls do not flood the issuer.
const PAUSE_MS = 1000;
// The lifetime assumed for a token that comes without `expires_in`.
const UNSTATED_LIFETIME_S = 300;
/** How long before expiry a token is renewed, and retired: a share of its lifetime, with a cap. */
const RENEW = { share: 0.5, mostMs: 60_000 };
const RETIRE = { share: 0.1, mostMs: 5000 };
const STANDARD_ERROR = /^(invalid_(request|client|grant|scope|target)|unauthorized_client)$/;

const tokenReply = z.object({
  access_token: z.string().regex(/^[\x21-\x7e]+$/),
  expires_in: z.coerce.number().positive().catch(UNSTATED_LIFETIME_S),
});

interface Token {
  credentials: Credentials;
  renewAt: number;
  retireAt: number;
}

interface Answer {
  status: number;
  body: JsonObject;
}

export class ServiceTokens implements CredentialProvider {
  private token?: Token;
  private fetching?: Promise<Credentials>;
  private failed?: { failure: SkillFailure; until: number };
  private doubtedUntil = 0;
  /** Servers must take the secret in a Basic header, but some take it only in the form. */
  private usesBasic = true;
  private readonly client = new BoundedClient({ timeoutMs: 5000, maxReplyBytes: 2 ** 16 });

  constructor(private readonly config: OAuthConfig) {}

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
        this.failed = { failure, until: performance.now() + PAUSE_MS };
        throw failure;
      })
      .finally(() => (this.fetching = undefined));
    return this.fetching;
  }

  private async fetch(): Promise<Credentials> {
    const askedAt = performance.now();
    let answer = await this.ask(this.usesBasic);
    if ([400, 401, 403].includes(answer.status)) {
      const other = await this.ask(!this.usesBasic);
      if (other.status === 200) this.usesBasic = !this.usesBasic;
      // Prefer the success, or else the error that is more specific than invalid_client.
      if (other.status === 200 || answer.body.error === 'invalid_client') answer = other;
    }
    if (answer.status !== 200) throw this.refusal(answer);
    const reply = tokenReply.safeParse(answer.body).data;
    if (!reply) throw new SkillFailure('no OAuth token: the reply has no access_token');

    const lifeMs = reply.expires_in * 1000;
    const timeTo = ({ share, mostMs }: typeof RENEW): number =>
      askedAt + lifeMs - Math.min(lifeMs * share, mostMs);
    const credentials = { authorization: `Bearer ${reply.access_token}` };
    this.token = { credentials, renewAt: timeTo(RENEW), retireAt: timeTo(RETIRE) };
    return credentials;
  }

  private async ask(usesBasic: boolean): Promise<Answer> {
    const { tokenUrl, clientId, clientSecret, scope, audience, resource } = this.config;
    const form = new URLSearchParams({ grant_type: 'client_credentials' });
    if (scope) form.set('scope', scope.join(' '));
    if (audience) form.set('audience', audience);
    if (resource) form.set('resource', resource);
    const headers: Record<string, string> = { 'content-type': 'application/x-www-form-urlencoded' };
    if (usesBasic) {
      headers.authorization = basicCredentials(this.config);
    } else {
      form.set('client_id', clientId);
      form.set('client_secret', clientSecret);
    }

    // Tokens are fetched seldom, and a connection kept between them may have been closed.
    const { status, text } = await this.client
      .send(tokenUrl, { method: 'POST', headers, body: form.toString(), reset: true })
      .catch(({ summary }: NoReplyError) => {
        throw new SkillFailure(`no OAuth token: ${summary}`);
      });
    return { status, body: parseJsonObject(text) ?? {} };
  }

  private refusal({ status, body: { error, error_description: words } }: Answer): SkillFailure {
    const code = typeof error === 'string' && STANDARD_ERROR.test(error) ? ` ${error}` : '';
    const failure = new SkillFailure(`no OAuth token: HTTP ${status}${code}`);
    if (typeof words !== 'string') return failure;
    return failure.withCause(words.replaceAll(this.config.clientSecret, '…'));
  }
}
