// Signing in to the portal and the consent page, and out again.
// - Nothing is stored until someone has proved who they are.
// - Wrong keys lock nobody out: a key cannot be guessed, and the key ring bounds their cost.

import { Controller, Get, Post, Req, Res, UseFilters, UseGuards } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { OwnKeys } from '../../admin/own-keys.js';
import { Catalog } from '../../catalog/catalog.js';
import { PORTAL_PATHS } from '../../contract/portal.js';
import { AuthLog } from '../../identity/auth-log.js';
import { senderOf } from '../../identity/guards.js';
import { IssuerError } from '../../identity/issuers/issuer-client.js';
import { providersOf } from '../../identity/people/issuer-sign-in.js';
import { actorOf, People } from '../../identity/people/people.js';
import { AuthRefusal } from '../../identity/refusal.js';
import { Cookie } from '../../identity/sign-in/cookies.js';
import { ATTEMPT_MS, SignInRefusal } from '../../identity/sign-in/provider.js';
import { Public } from '../../platform/http/routes.js';
import { OwnRecords } from '../usage/own-records.js';
import { PageErrorFilter, PageGuard } from './page-guard.js';
import { formOf, browserPathOf, queryOf, redirect, signInUrl } from './page.js';
import { sendSignInPage, type Failure } from './sign-in-page.js';

/** Holds a sign-in in progress: its random value, its issuer and where it leads, between bars. */
const attemptCookie = new Cookie('ostiary-portal-sign-in', 'Lax');
// The cookie's value after a sign-out. The issuer is then told to ask again who the person is.
const SIGNED_OUT = 'signed-out';
// Only these characters are escaped, because escaping a whole query could overflow the cookie.
const UNFIT_FOR_COOKIE = /[;,"\\|]/g;

/** Where to go after signing in. Anything but a path below `publicUrl` gives the portal. */
function safeNext(asked: string | null | undefined): string {
  const next = asked?.replace(UNFIT_FOR_COOKIE, encodeURIComponent) ?? '';
  // Segments have no dots or escapes, so the path cannot leave its folder or name another host.
  return /^(\/[\w-]+)+(\?[!-~]*)?$/.test(next) ? next : PORTAL_PATHS.home;
}

function failureOf(error: AuthRefusal | IssuerError): Exclude<Failure, 'key'> {
  if (error instanceof IssuerError) return 'unavailable';
  return error instanceof SignInRefusal && error.failure !== 'no_role' ? error.failure : 'refused';
}

@Controller()
@UseGuards(PageGuard)
@UseFilters(PageErrorFilter)
export class PortalSignInController {
  constructor(
    private readonly catalog: Catalog,
    private readonly people: People,
    private readonly keys: OwnKeys,
    private readonly records: OwnRecords,
    private readonly log: AuthLog,
  ) {}

  @Public({ cors: false })
  @Get(PORTAL_PATHS.signIn)
  page(@Req() request: FastifyRequest, @Res() reply: FastifyReply): void {
    sendSignInPage(reply, this.catalog.current, safeNext(queryOf(request).get('next')));
  }

  @Public({ cors: false, body: 'small' })
  @Post(PORTAL_PATHS.signIn)
  async withKey(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const form = formOf(request);
    const next = safeNext(form.get('next'));
    try {
      await this.people.signInWithKey(reply, form.get('key')?.trim() ?? '');
      redirect(reply, browserPathOf(this.catalog.current, next));
    } catch (error) {
      if (!(error instanceof AuthRefusal)) throw error;
      this.log.refused('portal', error);
      sendSignInPage(reply, this.catalog.current, next, 'key');
    }
  }

  @Public({ cors: false })
  @Get(PORTAL_PATHS.signInAtIssuer)
  begin(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const query = queryOf(request);
    const [issuer, next] = [query.get('issuer') ?? '', safeNext(query.get('next'))];
    return this.explainingFailure(reply, next, async () => {
      const asksAgain = attemptCookie.read(request, this.site) === SIGNED_OUT;
      const { url, attempt } = await this.providerOf(issuer).begin({ asksAgain });
      const value = [attempt, issuer, next].join('|');
      attemptCookie.set(reply, this.site, value, ATTEMPT_MS);
      redirect(reply, url.href);
    });
  }

  @Public({ cors: false })
  @Get([PORTAL_PATHS.callback, `${PORTAL_PATHS.callback}/:name`])
  finish(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const [attempt, issuer = '', asked] = attemptCookie.read(request, this.site)?.split('|') ?? [];
    const next = safeNext(asked);
    return this.explainingFailure(reply, next, async () => {
      const provider = this.providerOf(issuer);
      await provider.checkArrivalAt(this.site.url + request.url.split('?')[0]!);
      const arrival = await provider.finish(queryOf(request), attempt, senderOf(request));
      const person = await this.people.signInAtIssuer(reply, arrival);
      const owner = person?.keyOwner;
      if (owner) {
        await this.records.turns.run(owner.account, () => this.keys.renew(actorOf(person), owner));
      }
      attemptCookie.clear(reply, this.site);
      redirect(reply, browserPathOf(this.catalog.current, next));
    });
  }

  @Public({ cors: false, body: 'small' })
  @Post(PORTAL_PATHS.signOut)
  async signOut(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    await this.people.signOut(reply);
    attemptCookie.set(reply, this.site, SIGNED_OUT, ATTEMPT_MS);
    redirect(reply, signInUrl(this.catalog.current, safeNext(formOf(request).get('next'))));
  }

  private get site() {
    return { url: this.catalog.current.publicUrl };
  }

  private providerOf(issuer: string) {
    const provider = providersOf(this.catalog.current).get(issuer);
    if (!provider) throw new SignInRefusal('stale', 'the request names no issuer that has signIn');
    return provider;
  }

  /** If `step` fails at the issuer, shows the sign-in page again with the reason. */
  private async explainingFailure(reply: FastifyReply, next: string, step: () => Promise<void>) {
    try {
      await step();
    } catch (error) {
      if (!(error instanceof AuthRefusal || error instanceof IssuerError)) throw error;
      const failure = failureOf(error);
      this.log.signInFailed('A customer', failure, error.message);
      sendSignInPage(reply, this.catalog.current, next, failure);
    }
  }
}
