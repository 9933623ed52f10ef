// The OpenID Connect authorization code flow with an identity provider, for operators or customers.
// - An attempt is one random value in the browser's cookie. The gateway holds nothing for it, so
//   any replica can finish it and anonymous requests use no storage.
// - Anonymous requests cause a bounded number of requests to the provider.
// - The provider's tokens are read once, and not kept.

import { hash, randomBytes } from 'node:crypto';
import type * as OpenId from 'openid-client';
import type { SignInFailure } from '../../contract/console/sign-in.js';
import { ClientSecret } from '../../platform/http/client-secret.js';
import type { SmallRequest } from '../../platform/http/client.js';
import { parseJsonObject, type JsonObject } from '../../platform/json/json.js';
import { CLOCK_SKEW_SECONDS, scopesIn } from '../tokens/claims.js';
import { IssuerClient, issuerDeadline, IssuerError, urlForLog } from '../issuers/issuer-client.js';
import { discover } from '../issuers/issuer-metadata.js';
import { LookupRations } from '../issuers/lookup-rations.js';
import { parseJwt } from '../issuers/issuer.js';
import { AuthRefusal, show } from '../refusal.js';

/** How long a person may take at the provider. */
export const ATTEMPT_MS = 15 * 60_000;
const REMEMBER_METADATA_MS = 60_000;
const REMEMBER_FAILURE_MS = 2000;

/** Why a sign-in failed. The message is for the log, and never holds a code or a token. */
export class SignInRefusal extends AuthRefusal {
  constructor(
    readonly failure: SignInFailure,
    evidence: string,
  ) {
    super('sign-in failed', evidence);
    this.message = evidence;
  }
}

/** Which provider to use, what to ask of it, and how to read a person from its answer. */
export interface SignInRules<Person> {
  issuer: string;
  clientId: string;
  clientSecret: string;
  proxy?: string;
  redirectUri: string;
  /**
   * Set if other providers share `redirectUri`. A provider whose answers do not name it (RFC 9207)
   * uses this one instead, so that its code is never sent to another (RFC 9700, section 4.4).
   */
  ownRedirectUri?: string;
  /** The configuration key that names the issuer, for an error's advice. */
  setting: string;
  /** The scopes to ask for beside `openid`. By default, `neededScopes` and those of `wantedClaims`. */
  scopes?: string[];
  neededScopes?: string[];
  wantedClaims: string[];
  /** Whether the ID token's claims are enough, so that UserInfo need not be asked. */
  isComplete(claims: JsonObject): boolean;
  /** Whether the sign-in goes on after the request for UserInfo has failed. */
  canDoWithoutUserInfo(claims: JsonObject, error: Error): boolean;
  /** `granted` has the scopes of the access token. Throws AuthRefusal. */
  personIn(answer: { sub: string; claims: JsonObject; granted: string[] }): Person;
}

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

export class IdentityProvider<Person> {
  private readonly client: IssuerClient;
  private readonly rations = new LookupRations();
  private secret?: ClientSecret;
  private remembered?: { connection: Promise<Discovered>; until: number };

  constructor(private readonly rules: SignInRules<Person>) {
    this.client = new IssuerClient(rules.proxy);
  }

  /** The provider's sign-in URL, and the value for the attempt cookie. Throws IssuerError. */
  async begin({ asksAgain }: { asksAgain: boolean }): Promise<{ url: URL; attempt: string }> {
    const { openId, configuration } = await this.connection();
    const attempt = randomBytes(32).toString('base64url');
    const { pkceCodeVerifier, expectedState, expectedNonce } = checksOf(attempt);
    const url = openId.buildAuthorizationUrl(configuration, {
      redirect_uri: this.redirectUriFor(configuration),
      scope: this.scopesFor(configuration).join(' '),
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

  /** Throws SignInRefusal if an answer came to another provider's redirect URI. */
  async checkArrivalAt(uri: string): Promise<void> {
    if (uri === this.redirectUriFor((await this.connection()).configuration)) return;
    throw new SignInRefusal('refused', "the answer came to another provider's redirect URI");
  }

  private redirectUriFor(configuration: OpenId.Configuration): string {
    const { redirectUri, ownRedirectUri = redirectUri } = this.rules;
    const namesItself =
      configuration.serverMetadata().authorization_response_iss_parameter_supported;
    return namesItself ? redirectUri : ownRedirectUri;
  }

  /** Some providers give a claim only for a scope of its name, and some refuse an unknown scope. */
  private scopesFor(configuration: OpenId.Configuration): string[] {
    const listed = configuration.serverMetadata().scopes_supported;
    const supported = Array.isArray(listed) ? listed : ['profile', 'email'];
    const { scopes, neededScopes = [], wantedClaims } = this.rules;
    const usual = ['profile', 'email', ...wantedClaims].filter((scope) =>
      supported.includes(scope),
    );
    return [...new Set(['openid', ...(scopes ?? [...usual, ...neededScopes])])];
  }

  private async redeem(answer: URLSearchParams, attempt: string): Promise<Person> {
    const { openId, configuration } = await this.connection();
    const address = new URL(`${this.redirectUriFor(configuration)}?${answer.toString()}`);
    const tokens = await openId
      .authorizationCodeGrant(configuration, address, checksOf(attempt))
      .catch((error: unknown) => Promise.reject(explain(error)));
    // With a nonce to check, openid-client insists on an ID token.
    const { sub } = tokens.claims()!;
    // It is parsed again, because openid-client rounds long numeric ids.
    let claims = parseJwt(tokens.id_token!)?.claims ?? {};

    // A provider may keep the person's claims for its UserInfo endpoint.
    if (!this.rules.isComplete(claims) && configuration.serverMetadata().userinfo_endpoint) {
      try {
        claims = { ...(await this.userInfo(tokens.access_token, sub)), ...claims };
      } catch (thrown) {
        const error = explain(thrown);
        if (!this.rules.canDoWithoutUserInfo(claims, error)) throw error;
      }
    }
    // A reply with no `scope` grants all that was asked for (RFC 6749, 5.1), unless its token differs.
    const access = parseJwt(tokens.access_token)?.claims;
    const stated = tokens.scope?.split(' ') ?? (access ? [] : this.scopesFor(configuration));
    return this.rules.personIn({ sub, claims, granted: [...stated, ...scopesIn(access ?? {})] });
  }

  /** openid-client's own reader is not used, because it rounds long numeric ids. */
  private async userInfo(accessToken: string, sub: string): Promise<JsonObject> {
    const { openId, configuration } = await this.connection();
    const url = new URL(configuration.serverMetadata().userinfo_endpoint!);
    const reply = await openId.fetchProtectedResource(configuration, accessToken, url, 'GET');
    const text = await reply.text();
    const claims = parseJsonObject(text) ?? parseJwt(text)?.claims;
    if (reply.ok && claims?.sub === sub) return claims;
    throw new Error(`UserInfo answered HTTP ${reply.status}, without the ID token's "sub"`);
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
    const { issuer, clientId, clientSecret, setting } = this.rules;
    // Imported late, so that a gateway where nobody signs in never loads it.
    const openId = await import('openid-client');
    const metadata = await discover(this.client, {
      issuer,
      endpoints: ['authorization_endpoint', 'token_endpoint', 'jwks_uri'],
      advice: `Check ${setting}`,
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
