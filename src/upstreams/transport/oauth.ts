// OAuth tokens for a service: how they are requested and renewed, and the gateway's own.
// - One request for each token is open at a time, and a failed one is not repeated at once.
// - A token is used until it is replaced or expires, even if one call got a 401 with it.
// - Neither the secret nor a token is ever part of a failure.

import { z } from 'zod';
import type { OAuthConfig } from '../../catalog/file/skill-schema.js';
import { ClientSecret } from '../../platform/http/client-secret.js';
import { BoundedClient, type NoReplyError } from '../../platform/http/client.js';
import { parseJsonObject } from '../../platform/json/json.js';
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

/** The issuer gave no token, and may have said how long to wait before asking again. */
class NoToken extends SkillFailure {
  constructor(
    why: string,
    readonly retryAfterMs = 0,
  ) {
    super(`no OAuth token: ${why}`);
  }
}

/** An issuer's token endpoint, and the gateway's client there. */
export class TokenEndpoint {
  private readonly secret: ClientSecret;
  private readonly client = new BoundedClient({ timeoutMs: 5000, maxReplyBytes: 2 ** 16 });

  constructor(private readonly config: OAuthConfig) {
    this.secret = new ClientSecret(config);
  }

  /** Asks for a token with the fields of a grant. Rejects with a SkillFailure. */
  async request(grant: Record<string, string>): Promise<Token> {
    const askedAt = performance.now();
    const { status, headers, text } = await this.post(grant);
    const body = parseJsonObject(text) ?? {};
    if (status !== 200) {
      const { error, error_description: words } = body;
      const code = typeof error === 'string' && STANDARD_ERROR.test(error) ? ` ${error}` : '';
      const retryAfterMs = 1000 * (secondsToWait(new Reply(status, headers)) ?? 0);
      const failure = new NoToken(`HTTP ${status}${code}`, retryAfterMs);
      throw failure.withCause(without([this.config.clientSecret, grant.subject_token], words));
    }
    const reply = tokenReply.safeParse(body).data;
    if (!reply) throw new NoToken('the reply has no access_token');
    if (!BEARER_TYPE.test(reply.token_type)) {
      throw new NoToken('its token_type is not Bearer').withCause(reply.token_type);
    }

    const lifeMs = reply.expires_in * 1000;
    const timeTo = ({ share, mostMs }: typeof RENEW): number =>
      askedAt + lifeMs - Math.min(lifeMs * share, mostMs);
    const credentials = { authorization: `Bearer ${reply.access_token}` };
    return { credentials, renewAt: timeTo(RENEW), retireAt: timeTo(RETIRE) };
  }

  close(): Promise<void> {
    return this.client.close();
  }

  private post(grant: Record<string, string>) {
    const { tokenUrl, scope, audience, resource } = this.config;
    const form = new URLSearchParams(grant);
    if (scope) form.set('scope', scope.join(' '));
    if (audience) form.set('audience', audience);
    if (resource) form.set('resource', resource);
    // Tokens are fetched seldom, and a connection kept between them may have been closed.
    return this.secret
      .post(form, (request) => this.client.send(tokenUrl, { ...request, reset: true }))
      .catch(({ summary }: NoReplyError) => {
        throw new NoToken(summary);
      });
  }
}

/** An issuer's words, without the secrets that it may quote from the request. */
function without(secrets: (string | undefined)[], words: unknown): string | undefined {
  if (typeof words !== 'string') return undefined;
  return secrets
    .flatMap((secret) => (secret ? [secret, encodeURIComponent(secret)] : []))
    .reduce((rest, secret) => rest.replaceAll(secret, '…'), words);
}

type TokenRequest = () => Promise<Token>;

/**
 * Caches one token and renews it. Each method is given the function that requests a token, because
 * that function may hold a caller's token and so must not be kept.
 */
export class RenewedToken {
  private token?: Token;
  private fetching?: Promise<Credentials>;
  private failed?: { failure: SkillFailure; until: number };
  private doubtedUntil = 0;

  async current(request: TokenRequest): Promise<Credentials> {
    const { token } = this;
    const now = performance.now();
    if (!token || now >= token.retireAt) return this.renew(request);
    // A failure here is reported to later calls, once the current token is retired.
    if (now >= token.renewAt) this.renew(request).catch(() => {});
    return token.credentials;
  }

  replace(refused: Credentials, request: TokenRequest): Promise<Credentials> | undefined {
    const isReplaced = this.token?.credentials.authorization !== refused.authorization;
    if (isReplaced) return this.current(request);
    return performance.now() < this.doubtedUntil ? undefined : this.renew(request);
  }

  /** The token is not the cause of the 401, so pause renewals to spare the issuer. */
  doubt(): void {
    this.doubtedUntil = performance.now() + PAUSE_MS;
  }

  private async renew(request: TokenRequest): Promise<Credentials> {
    if (this.failed && performance.now() < this.failed.until) throw this.failed.failure;
    this.fetching ??= request()
      .then((token) => (this.token = token).credentials)
      .catch((failure: SkillFailure) => {
        const askedMs = failure instanceof NoToken ? failure.retryAfterMs : 0;
        const pauseMs = Math.min(Math.max(askedMs, PAUSE_MS), MOST_PAUSE_MS);
        this.failed = { failure, until: performance.now() + pauseMs };
        throw failure;
      })
      .finally(() => (this.fetching = undefined));
    return this.fetching;
  }
}

/** The gateway's own token, by the client credentials grant (RFC 6749, 4.4). */
export class ServiceTokens implements CredentialProvider {
  private readonly token = new RenewedToken();
  private readonly request = () => this.endpoint.request({ grant_type: 'client_credentials' });

  constructor(private readonly endpoint: TokenEndpoint) {}

  credentialsFor(): Promise<Credentials> {
    return this.token.current(this.request);
  }

  replace(refused: Credentials): Promise<Credentials> | undefined {
    return this.token.replace(refused, this.request);
  }

  replacementRefused(): void {
    this.token.doubt();
  }

  close(): Promise<void> {
    return this.endpoint.close();
  }
}
