import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import passport from 'passport';
import { Strategy } from 'passport-http-bearer';
import { Catalog } from '../catalog/catalog.js';
import { MAX_NAME_LENGTH } from '../catalog/file/values.js';
import { perSnapshot, skillsByService } from '../catalog/snapshot.js';
import { NameSet } from '../contract/patterns.js';
import { GatewayError, temporarilyUnavailable } from '../platform/errors.js';
import { AuthLog } from './auth-log.js';
import { CallerTokens } from './tokens/caller-tokens.js';
import { isGrantId } from './grants/grant.js';
import type { Access, Identity } from './identity.js';
import { IssuerError } from './issuers/issuer-client.js';
import { gotExpected, AuthRefusal, show, type RefusalReason } from './refusal.js';
import {
  A2A_PATH,
  MCP_PATH,
  resourceAt,
  scopesToAskFor,
  servicePath,
  USAGE_PATH,
} from './resources.js';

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

/** What follows the scheme in the Authorization header, unchecked. */
export function tokenIn({ headers: { authorization = '' } }: FastifyRequest): string | undefined {
  const scheme = BEARER.exec(authorization);
  return scheme ? authorization.slice(scheme[0].length) : undefined;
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

/** The service that the URL names, if the request is to `/mcp/<service>`. */
export const serviceOf = ({ params }: FastifyRequest) => (params as { service?: string }).service;

const skillIdsByService = perSnapshot((snapshot) => {
  const services = [...skillsByService(snapshot)];
  return new Map(
    services.map(([id, skills]) => [id, new NameSet(skills.map((skill) => skill.id))]),
  );
});

/** Lets in callers with a good token, and sets `request.identity`. */
@Injectable()
export class BearerGuard implements CanActivate {
  protected readonly door: 'a2a' | 'mcp' = 'a2a';
  /** The endpoints whose tokens this guard accepts. A grant's token must be for the first. */
  protected readonly paths: [string, ...string[]] = [A2A_PATH];

  constructor(
    private readonly tokens: CallerTokens,
    private readonly catalog: Catalog,
    private readonly log: AuthLog,
  ) {}

  canActivate(context: ExecutionContext): true | Promise<true> {
    const request = context.getArgByIndex<FastifyRequest>(0);
    const known = this.tokens.isRecent && this.knownAccess(request);
    if (known) return this.admit(request, known);
    return bearerToken(request)
      .then((token) => this.tokens.check(token, senderOf(request)))
      .then(
        (access) => this.admit(request, access),
        (error: unknown) => this.turnAway(request, error),
      );
  }

  /** The access of a request whose token is cached, without checking the token again. */
  knownAccess(request: FastifyRequest): Access | undefined {
    const token = tokenIn(request);
    return token === undefined ? undefined : this.tokens.known(token);
  }

  /** Who the caller is here, or at this service's endpoint. Undefined if its token does not open that. */
  identityAt({ opens, principal, plans }: Access, service?: string): Identity | undefined {
    const { current } = this.catalog;
    const { account, subject, client, credential, claims, issuer } = principal;
    let { skills } = principal;
    let isForOneService: true | undefined;
    if (opens && !this.isAmong(opens, credential)) {
      if (service === undefined || !opens.includes(servicePath(service))) return undefined;
      // As with a key that names its skills, this keeps other services' tasks and retries from it.
      // A grant's skills are within that service already.
      skills ??= skillIdsByService(current).get(service) ?? new NameSet([]);
      isForOneService = true;
    }
    const claimedPlan = plans.find((plan) => current.plans.has(plan)) ?? null;
    return {
      account,
      subject,
      client,
      credential,
      claims,
      issuer,
      skills,
      claimedPlan,
      isForOneService,
    };
  }

  private isAmong(opened: string[], credential: string | null): boolean {
    if (opened.includes(this.paths[0])) return true;
    return !isGrantId(credential) && this.paths.some((path) => opened.includes(path));
  }

  private admit(request: FastifyRequest, access: Access): true {
    const identity = this.identityAt(access, serviceOf(request));
    if (!identity) {
      const [path] = access.opens ?? [];
      const expected = `one that auth.audience lists, as that opens ${show(path)} only`;
      const evidence = gotExpected(this.catalog.current.publicUrl + path, expected);
      this.turnAway(request, new AuthRefusal('wrong audience', evidence));
    }
    request.identity = identity;
    return true;
  }

  private turnAway(request: FastifyRequest, error: unknown): never {
    if (error instanceof IssuerError) {
      this.log.undecided(this.door, error);
      throw temporarilyUnavailable('the token cannot be checked with its issuer just now');
    }
    if (!(error instanceof AuthRefusal)) throw error;
    this.log.refused(this.door, error);
    const { current } = this.catalog;
    const service = serviceOf(request);
    // No service has a longer name, and a proxy takes a very long header for a failed replica.
    const isName = service !== undefined && service.length <= MAX_NAME_LENGTH;
    const path = isName ? servicePath(service) : this.paths[0];
    const resource = resourceAt(current, path);
    throw unauthorized(error, {
      realm: 'ostiary',
      resource_metadata: current.auth || current.portal ? resource.metadataUrl : undefined,
      scope: (error.auth?.advertisedScopes ?? scopesToAskFor(current)).join(' '),
    });
  }
}

/** The same for the MCP endpoints, whose clients ask for a token with the endpoint's URL as its audience. */
@Injectable()
export class McpBearerGuard extends BearerGuard {
  protected override readonly door = 'mcp';
  protected override readonly paths: [string] = [MCP_PATH];
}

@Injectable()
export class UsageBearerGuard extends BearerGuard {
  protected override readonly paths: [string, string] = [USAGE_PATH, A2A_PATH];
}
