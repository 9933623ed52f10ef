// The OpenID Connect authorization code flow with the operators' identity provider.
// - An attempt is one random value in the browser's cookie. The gateway holds nothing for it, so
//   any replica can finish it and anonymous requests use no storage.
// - Anonymous requests cause a bounded number of requests to the provider.
// - The provider's tokens are read once, and not kept.

import { hash, randomBytes } from 'node:crypto';
import type * as OpenId from 'openid-client';
import type { OperatorsConfig } from '../../catalog/file/auth-schema.js';
import { SIGN_IN_PATHS } from '../../contract/console/sign-in.js';
import { ClientSecret } from '../../platform/http/client-secret.js';
import type { SmallRequest } from '../../platform/http/client.js';
import type { JsonObject } from '../../platform/json/json.js';
import { claimWords, CLOCK_SKEW_SECONDS } from '../tokens/claims.js';
import { IssuerClient, issuerDeadline, IssuerError, urlForLog } from '../issuers/issuer-client.js';
import { discover } from '../issuers/issuer-metadata.js';
import { LookupRations } from '../issuers/lookup-rations.js';
import { show } from '../refusal.js';
import { nameIn, personIn, SignInRefusal, type Person } from './person.js';

const REMEMBER_METADATA_MS = 60_000;
const REMEMBER_FAILURE_MS = 2000;

interface Discovered {
  openId: typeof OpenId;
  configuration: OpenId.Configuration;
}

/** Derives the values that tie a sign-in to one browser. The attempt itself is never in a URL. */
function checksOf(attempt: string) {
  const derive = (use: string): string => hash('sha256', `${use} ${attempt}`, 'base64url');
  return {
    pkceCodeVerifier: derive('verifier'),
    expectedState: derive('state'),
    expectedNonce: derive('nonce'),
  };
}

/** Translates an openid-client error. Its causes may hold tokens, so only their text is kept. */
function explain(thrown: unknown): Error {
  const { message, cause, error, status } = thrown as Error & { error?: string; status?: number };
  if (cause instanceof IssuerError) return cause;
  if (error) return new SignInRefusal('refused', `the provider answered ${show(error)}`);
  const detail = cause instanceof Error ? cause.message : (status ?? (cause as Response)?.status);
  return new SignInRefusal('refused', `${message}${detail ? `: ${show(detail)}` : ''}`);
}

export class IdentityProvider {
  private readonly client: IssuerClient;
  private readonly rations = new LookupRations();
  private secret?: ClientSecret;
  private remembered?: { connection: Promise<Discovered>; until: number };

  constructor(readonly config: OperatorsConfig) {
    this.client = new IssuerClient(config.proxy);
  }

  /** The provider's sign-in URL, and the value for the attempt cookie. Throws IssuerError. */
  async begin({ asksAgain }: { asksAgain: boolean }): Promise<{ url: URL; attempt: string }> {
    const { openId, configuration } = await this.connection();
    const attempt = randomBytes(32).toString('base64url');
    const { pkceCodeVerifier, expectedState, expectedNonce } = checksOf(attempt);
    const url = openId.buildAuthorizationUrl(configuration, {
      redirect_uri: this.redirectUri,
      scope: this.scopesAmong(configuration.serverMetadata().scopes_supported).join(' '),
      state: expectedState,
      nonce: expectedNonce,
      code_challenge: await openId.calculatePKCECodeChallenge(pkceCodeVerifier),
      code_challenge_method: 'S256',
      ...(asksAgain && { prompt: 'login' }),
    });
    return { url, attempt };
  }

  /** The person who signed in. Throws SignInRefusal, or IssuerError if the provider is down. */
  async finish(answer: URLSearchParams, attempt: string | undefined, sender: string) {
    if (!attempt) throw new SignInRefusal('stale', 'this browser has no sign-in under way');
    if (answer.get('state') !== checksOf(attempt).expectedState) {
      throw new SignInRefusal('stale', "the state is not that of this browser's sign-in");
    }
    const error = answer.get('error');
    if (error !== null) {
      const said = [error, ...answer.getAll('error_description')].map(show).join(': ');
      const failure = error === 'access_denied' ? 'denied' : 'refused';
      throw new SignInRefusal(failure, `the provider answered ${said}`);
    }
    const source = { sender, wasAccepted: false };
    return this.rations.run(attempt, source, () => this.redeem(answer, attempt));
  }

  private get redirectUri(): string {
    return this.config.url + SIGN_IN_PATHS.callback;
  }

  /** Some providers give a claim only for a scope of its name, and some refuse an unknown scope. */
  private scopesAmong(listed?: string[]): string[] {
    const supported = Array.isArray(listed) ? listed : ['profile', 'email'];
    const { scopes, roleClaim } = this.config;
    const usual = ['profile', 'email', roleClaim].filter((scope) => supported.includes(scope));
    return [...new Set(['openid', ...(scopes ?? usual)])];
  }

  private async redeem(answer: URLSearchParams, attempt: string): Promise<Person> {
    const { openId, configuration } = await this.connection();
    const address = new URL(`${this.redirectUri}?${answer.toString()}`);
    const tokens = await openId
      .authorizationCodeGrant(configuration, address, checksOf(attempt))
      .catch((error: unknown) => Promise.reject(explain(error)));
    // With a nonce to check, openid-client insists on an ID token.
    const idToken = tokens.claims()!;
    let claims = idToken as JsonObject;

    // A provider may keep the person's claims for its UserInfo endpoint.
    const hasRoleClaim = claimWords(claims, this.config.roleClaim).length > 0;
    const isComplete = hasRoleClaim && nameIn(claims, this.config) !== undefined;
    if (!isComplete && configuration.serverMetadata().userinfo_endpoint) {
      const more = await openId
        .fetchUserInfo(configuration, tokens.access_token, idToken.sub)
        .catch((error: unknown) => (hasRoleClaim ? {} : Promise.reject(explain(error))));
      claims = { ...more, ...claims };
    }
    return personIn(idToken.sub, claims, this.config);
  }

  private connection(): Promise<Discovered> {
    if (!this.remembered || performance.now() >= this.remembered.until) {
      const fresh = { connection: this.connect(), until: performance.now() + REMEMBER_METADATA_MS };
      fresh.connection.catch(() => (fresh.until = performance.now() + REMEMBER_FAILURE_MS));
      this.remembered = fresh;
    }
    return this.remembered.connection;
  }

  private async connect(): Promise<Discovered> {
    const { issuer, clientId, clientSecret } = this.config;
    // Imported late, so that a gateway without `operators` never loads it.
    const openId = await import('openid-client');
    const metadata = await discover(this.client, {
      issuer,
      endpoints: ['authorization_endpoint', 'token_endpoint', 'jwks_uri'],
      advice: 'Check operators.issuer',
      signal: issuerDeadline(),
    });
    const server: OpenId.ServerMetadata = metadata;
    // The form is tried first if it may work, as providers disagree on how Basic escapes a secret.
    const takesForm = server.token_endpoint_auth_methods_supported?.includes('client_secret_post');
    this.secret ??= new ClientSecret({ clientId, clientSecret }, !takesForm);
    const tolerance = { [openId.clockTolerance]: CLOCK_SKEW_SECONDS };
    const configuration = new openId.Configuration(server, clientId, tolerance, () => {});
    configuration[openId.customFetch] = this.fetch;
    if (new URL(issuer).protocol === 'http:') openId.allowInsecureRequests(configuration);
    // This makes openid-client check the ID token's signature too.
    openId.enableNonRepudiationChecks(configuration);
    return { openId, configuration };
  }

  /** Adds the client's secret to the only form that is ever sent, the token request. */
  private readonly fetch: OpenId.CustomFetch = async (url, { headers, body }) => {
    const send = (request: SmallRequest) => this.client.fetch(url, request);
    const isForm = body instanceof URLSearchParams;
    const reply = await (isForm ? this.secret!.post(body, send) : send({ headers }));
    const { status, text, type = '' } = reply;
    if (status >= 500) throw new IssuerError(`${urlForLog(url)} answered HTTP ${status}`);
    return new Response(text || null, { status, headers: { 'content-type': type } });
  };
}
