// Signing in to the console with OpenID Connect, and out again. These routes are for browsers, so
// they are not part of the admin API.

import {
  Controller,
  Delete,
  Get,
  Header,
  HttpCode,
  Module,
  Req,
  Res,
  UseFilters,
} from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Catalog, CatalogModule } from '../../catalog/catalog.js';
import type { OperatorsConfig } from '../../catalog/file/auth-schema.js';
import { PAGES } from '../../contract/console/pages.js';
import { ProblemError } from '../../contract/problem.js';
import {
  OUTCOME_PARAMETER,
  SIGN_IN_PATHS,
  type SignInFailure,
  type SignInState,
} from '../../contract/console/sign-in.js';
import { AuthLog } from '../../identity/auth-log.js';
import { senderOf } from '../../identity/guards.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { IssuerError } from '../../identity/issuers/issuer-client.js';
import { signInRules, type SignedInOperator } from '../../identity/operators/person.js';
import { OperatorSessions, sessionCookie } from '../../identity/operators/sessions.js';
import { Cookie } from '../../identity/sign-in/cookies.js';
import { ATTEMPT_MS, IdentityProvider, SignInRefusal } from '../../identity/sign-in/provider.js';
import { ChangeStore } from '../../metering/policy/change-store.js';
import { Database } from '../../platform/database/database.js';
import { isDatabaseDown } from '../../platform/database/errors.js';
import { perObject } from '../../platform/memo.js';
import { PlatformModule } from '../../platform/platform.module.js';
import { queryOf } from '../portal/page.js';
import { ProblemFilter } from './problem.js';

/** Marks a sign-in in progress. It is Lax so that the browser sends it after the redirect back. */
const attemptCookie = new Cookie('ostiary-sign-in', 'Lax');

const providerOf = perObject(
  (config: OperatorsConfig) => new IdentityProvider(signInRules(config)),
);

const consoleAfter = (outcome: SignInFailure | 'done'): string =>
  `${PAGES.overview}#${OUTCOME_PARAMETER}=${outcome}`;

@Controller()
@UseFilters(ProblemFilter)
class SignInController {
  constructor(
    private readonly catalog: Catalog,
    private readonly sessions: OperatorSessions,
    private readonly database: Database,
    private readonly log: AuthLog,
  ) {}

  @Get(SIGN_IN_PATHS.session)
  @Header('Cache-Control', 'no-store')
  async state(@Req() request: FastifyRequest): Promise<SignInState> {
    const { operators } = this.catalog.current;
    if (!operators) return { isSignedIn: false, provider: null };
    return {
      isSignedIn: (await this.sessions.operatorOf(request)) !== undefined,
      provider: {
        host: new URL(operators.issuer).host,
        signInUrl: operators.url + SIGN_IN_PATHS.start,
      },
    };
  }

  @Get(SIGN_IN_PATHS.start)
  begin(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    return this.redirect(reply, async (provider, config) => {
      const { url, attempt } = await provider.begin({ asksAgain: queryOf(request).has('again') });
      attemptCookie.set(reply, config, attempt, ATTEMPT_MS);
      return url.href;
    });
  }

  @Get(SIGN_IN_PATHS.callback)
  finish(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    return this.redirect(reply, async (provider, config) => {
      const attempt = attemptCookie.read(request, config);
      const person = await provider.finish(queryOf(request), attempt, senderOf(request));
      const cookie = await this.database.adminPrisma.$transaction(async (transaction) => {
        const session = await this.sessions.start(transaction, person, config);
        // A name can pass to another person, so the record also keeps the provider's own id.
        const after = { issuer: config.issuer, subject: person.subject, until: session.expiresAt };
        await new ChangeStore(transaction).add(session.operator, {
          action: 'session.start',
          after,
        });
        return session.cookie;
      });
      attemptCookie.clear(reply, config);
      sessionCookie.set(reply, config, cookie, config.sessionTtl);
      return consoleAfter('done');
    });
  }

  @Delete(SIGN_IN_PATHS.session)
  @HttpCode(204)
  async signOut(@Req() request: FastifyRequest, @Res({ passthrough: true }) reply: FastifyReply) {
    const { operators } = this.catalog.current;
    const operator = await this.sessions.operatorOf(request);
    if (!operators || !operator) return;
    await this.database.adminPrisma.$transaction(async (transaction) => {
      if (!(await this.sessions.end(transaction, operator))) return;
      await new ChangeStore(transaction).add(operator, { action: 'session.end' });
    });
    sessionCookie.clear(reply, operators);
  }

  /** Sends the browser where `step` says, or else to the console, which says what went wrong. */
  private async redirect(
    reply: FastifyReply,
    step: (
      provider: IdentityProvider<SignedInOperator>,
      config: OperatorsConfig,
    ) => Promise<string>,
  ) {
    const { operators } = this.catalog.current;
    if (!operators) throw new ProblemError(404, 'This gateway has no "operators" to sign in with.');
    const location = await step(providerOf(operators), operators).catch((error: unknown) => {
      const isExpected = error instanceof SignInRefusal || error instanceof IssuerError;
      if (!isExpected && !isDatabaseDown(error)) throw error;
      const failure = error instanceof SignInRefusal ? error.failure : 'unavailable';
      const why = isExpected ? error.message : 'the database is not answering';
      this.log.signInFailed('An operator', failure, why);
      return consoleAfter(failure);
    });
    const headers = { location, 'cache-control': 'no-store', 'referrer-policy': 'no-referrer' };
    void reply.code(303).headers(headers).send();
  }
}

@Module({
  imports: [PlatformModule, CatalogModule, IdentityModule],
  controllers: [SignInController],
})
export class SignInModule {}
