import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import passport from 'passport';
import { Strategy } from 'passport-http-bearer';
import { Catalog } from '../catalog/catalog.js';
import { GatewayError, temporarilyUnavailable } from '../platform/errors.js';
import { AuthLog } from './auth-log.js';
import { CallerTokens } from './tokens/caller-tokens.js';
import type { Grant } from './identity.js';
import { IssuerError } from './issuers/issuer-client.js';
import { gotExpected, AuthRefusal, type RefusalReason } from './refusal.js';
import { A2A_PATH, MCP_PATH, resourceAt, USAGE_PATH } from './resources.js';

type Middleware = (request: object, response: object, next: (error: Error) => void) => void;

const BEARER = /^bearer +/i;
/** Quotes hide the prefix of a key or an opaque token, which would send it to the wrong issuer. */
const QUOTED = /^["'`<[{]/;

/** Reads the token in the Authorization header. Its check is left to the guard. */
const authenticator = new passport.Passport().use(
  new Strategy((token, done) => done(null, { token })),
);

/** Rejects with AuthRefusal if the request has no token, or one in quotes. */
export function bearerToken({ headers }: FastifyRequest): Promise<string> {
  return new Promise((resolve, reject) => {
    const finish = (_error: null, found?: { token: string }, _?: unknown, status?: number) => {
      if (!found) reject(new AuthRefusal(status === 400 ? 'malformed header' : 'no token'));
      else if (QUOTED.test(found.token)) reject(new AuthRefusal('quoted token'));
      else resolve(found.token);
    };
    // The strategy knows one space after the scheme; RFC 6750 allows several.
    const authorization = headers.authorization?.replace(/ +/, ' ');
    const middleware = authenticator.authenticate('bearer', finish) as Middleware;
    // It would also take a token from the query or the body, so it gets only the header.
    middleware({ headers: { authorization } }, {}, reject);
  });
}

/**
 * Identifies a sender by the peer's address and the last X-Forwarded-For address, which is the one
 * that a proxy in front saw. Forging that header only makes a sender look like a new one.
 */
export function senderOf({ ip, headers }: FastifyRequest): string {
  const forwarded = String(headers['x-forwarded-for'] ?? '');
  return `${ip} ${forwarded.slice(forwarded.lastIndexOf(',') + 1)}`;
}

const ERROR_CODES: Partial<Record<RefusalReason, string>> = {
  expired: 'token_expired',
  'session ended': 'session_ended',
  'missing scope': 'insufficient_scope',
};

/** The 401 for a refusal, with its RFC 6750 challenge. Parameters must need no escaping. */
export function unauthorized(
  { reason, code, explanation }: AuthRefusal,
  parameters: Record<string, string | undefined>,
): GatewayError {
  const challenge = Object.entries({
    ...parameters,
    error: code,
    error_description: code && explanation,
  })
    .filter(([, value]) => value)
    .map(([name, value]) => `${name}="${value}"`);
  const headers = { 'www-authenticate': `Bearer ${challenge.join(', ')}` };
  return new GatewayError('unauthorized', explanation, {
    headers,
    code: ERROR_CODES[reason],
  });
}

/** Lets in callers with a good token, and sets `request.identity`. */
@Injectable()
export class BearerGuard implements CanActivate {
  protected readonly door: 'a2a' | 'mcp' = 'a2a';
  /** The endpoints whose tokens it accepts. The first is its own. */
  protected readonly paths: [string, ...string[]] = [A2A_PATH];

  constructor(
    private readonly tokens: CallerTokens,
    private readonly catalog: Catalog,
    private readonly log: AuthLog,
  ) {}

  canActivate(context: ExecutionContext): true | Promise<true> {
    const request = context.getArgByIndex<FastifyRequest>(0);
    const known = this.tokens.isRecent && this.knownGrant(request);
    if (known) return this.admit(request, known);
    return bearerToken(request)
      .then((token) => this.tokens.check(token, senderOf(request)))
      .then(
        (grant) => this.admit(request, grant),
        (error: unknown) => this.turnAway(error),
      );
  }

  /** The grant of a request whose token is cached, without checking the token again. */
  knownGrant({ headers: { authorization = '' } }: FastifyRequest): Grant | undefined {
    const scheme = BEARER.exec(authorization);
    return scheme ? this.tokens.known(authorization.slice(scheme[0].length)) : undefined;
  }

  private admit(request: FastifyRequest, grant: Grant): true {
    const { plans } = this.catalog.current;
    const { opens } = grant;
    if (opens && !this.paths.some((path) => opens.includes(path))) {
      const got = this.catalog.current.publicUrl + opens[0];
      const expected = `one that auth.audience lists, as that opens ${opens[0]} only`;
      this.turnAway(new AuthRefusal('wrong audience', gotExpected(got, expected)));
    }
    const { account, subject, client, credential, skills } = grant.principal;
    const claimedPlan = grant.plans.find((plan) => plans.has(plan)) ?? null;
    request.identity = { account, subject, client, credential, skills, claimedPlan };
    return true;
  }

  private turnAway(error: unknown): never {
    if (error instanceof IssuerError) {
      this.log.undecided(this.door, error);
      throw temporarilyUnavailable('the token cannot be checked with its issuer just now');
    }
    if (!(error instanceof AuthRefusal)) throw error;
    this.log.refused(this.door, error);
    const { auth } = this.catalog.current;
    const resource = resourceAt(this.catalog.current, this.paths[0]);
    throw unauthorized(error, {
      realm: 'ostiary',
      resource_metadata: auth && resource.metadataUrl,
      scope: (error.auth ?? auth?.[0])?.advertisedScopes.join(' '),
    });
  }
}

/** The same for /mcp, whose clients ask for a token with that URL as its audience. */
@Injectable()
export class McpBearerGuard extends BearerGuard {
  protected override readonly door = 'mcp';
  protected override readonly paths: [string] = [MCP_PATH];
}

@Injectable()
export class UsageBearerGuard extends BearerGuard {
  protected override readonly paths: [string, string] = [USAGE_PATH, A2A_PATH];
}
