// The routes that a person's browser visits: the authorization request, and the answer to it.
// - Nothing is stored until the person allows. The request travels in the consent form, encrypted to
//   the session that was shown it, so no other browser can answer it.
// - Anyone can register a redirect URI. So the browser goes to another site only when the person
//   has seen where it leads, and clicks (RFC 9700, section 4.11.2).

import { Controller, Get, Post, Req, Res, UseFilters, UseGuards } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { maySee } from '../../calls/call.js';
import { Catalog } from '../../catalog/catalog.js';
import { skillsByService, type Snapshot } from '../../catalog/snapshot.js';
import { ProblemError } from '../../contract/problem.js';
import { ClientDocuments, namesDocument } from '../../identity/grants/client-documents.js';
import {
  isLoopbackRedirect,
  isSafeRedirect,
  type Client,
} from '../../identity/grants/client-metadata.js';
import { Grants, type CodeBinding } from '../../identity/grants/grants.js';
import { servicesAt } from '../../identity/grants/narrowing.js';
import { OAuthError } from '../../identity/grants/oauth-error.js';
import { RegisteredClients } from '../../identity/grants/registered-clients.js';
import { Ciphers, type Cipher } from '../../identity/grants/ciphers.js';
import { identityOf, People, type Person } from '../../identity/people/people.js';
import { OAUTH_PATHS } from '../../identity/resources.js';
import { Entitlements } from '../../metering/policy/entitlements.js';
import { GatewayError } from '../../platform/errors.js';
import { Public } from '../../platform/http/routes.js';
import { PageErrorFilter, PageGuard } from '../portal/page-guard.js';
import { formOf, queryOf, redirect, sendPage, signInUrl } from '../portal/page.js';
import { consentPage, faultPage } from './pages.js';
import { Parameters } from './parameters.js';

const CONSENT_LIFETIME_MS = 30 * 60_000;
const S256_CHALLENGE = /^[\w-]{43}$/;

/** Where the client waits for the answer. */
interface ReturnAddress {
  redirectUri: string;
  state?: string;
}

/** An authorization request that has been checked, and shown to one session. */
interface Pending extends ReturnAddress, CodeBinding {
  client: string;
  clientName: string;
  resource: string;
  sessionId: string;
}

/** What the request asks for. `scope` is ignored, since the person narrows the grant instead. */
function readTerms(query: Parameters, snapshot: Snapshot) {
  if (query.required('response_type') !== 'code') {
    throw new OAuthError('unsupported_response_type', 'expected the response_type code');
  }
  const codeChallenge = query.required('code_challenge');
  if (query.optional('code_challenge_method') !== 'S256' || !S256_CHALLENGE.test(codeChallenge)) {
    throw new OAuthError('invalid_request', 'expected a code_challenge with the method S256');
  }
  return { codeChallenge, resource: query.resource(snapshot) ?? '' };
}

@Controller()
@UseGuards(PageGuard)
@UseFilters(PageErrorFilter)
export class AuthorizeController {
  private readonly documents = new ClientDocuments();
  private readonly pending: Cipher<Pending>;

  constructor(
    ciphers: Ciphers,
    private readonly catalog: Catalog,
    private readonly entitlements: Entitlements,
    private readonly grants: Grants,
    private readonly people: People,
    private readonly registered: RegisteredClients,
  ) {
    this.pending = ciphers.of('consent');
  }

  @Public({ cors: false })
  @Get(OAUTH_PATHS.authorize)
  async ask(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const snapshot = this.catalog.current;
    const { url } = request;
    const query = new Parameters(queryOf(request));
    const person = await this.people.signedIn(request);
    let found: Awaited<ReturnType<typeof this.findClient>>;
    let terms: ReturnType<typeof readTerms>;
    try {
      found = await this.findClient(query, person);
      terms = readTerms(query, snapshot);
    } catch (error) {
      if (!(error instanceof OAuthError)) throw error;
      return this.refuse(reply, error, found?.address, person);
    }
    if (!found || !person) return redirect(reply, signInUrl(snapshot, url));

    const { client, address } = found;
    const { sessionId } = person;
    const pending = { ...address, ...terms, client: client.id, clientName: client.name, sessionId };
    const encrypted = await this.pending.encrypt(pending, Date.now() + CONSENT_LIFETIME_MS);
    const offer = this.offerTo(person, client.id, terms.resource);
    const shown = { client, person, redirectUri: address.redirectUri, url, encrypted, ...offer };
    sendPage(reply, snapshot, consentPage(snapshot, shown));
  }

  @Public({ cors: false, body: 'small' })
  @Post(OAUTH_PATHS.consent)
  async answer(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const form = formOf(request);
    const pending = await this.pending.decrypt(form.get('request') ?? '');
    const person = pending && (await this.people.signedIn(request));
    if (!person || person.sessionId !== pending.sessionId) {
      const cause = 'This request has expired, or belongs to another sign-in.';
      throw new ProblemError(400, `${cause} Go back to the app, and connect again.`);
    }
    if (form.get('decision') !== 'allow') {
      return redirect(reply, this.answerUrl(pending, { error: 'access_denied' }));
    }
    const services = [...new Set(form.getAll('service'))].sort();
    if (!services.every((id) => skillsByService(this.catalog.current).has(id))) {
      throw new ProblemError(
        400,
        'A service that you chose is gone. Go back, and reload the page.',
      );
    }
    const { client, clientName, resource, redirectUri, codeChallenge } = pending;
    const consent = { client, clientName, resource, services, readOnly: form.has('readOnly') };
    const code = await this.grants.allow(person, consent, { redirectUri, codeChallenge });
    redirect(reply, this.answerUrl(pending, { code }));
  }

  /** The client, and its checked redirect URI. Undefined if that has to wait for a sign-in. */
  private async findClient(query: Parameters, person: Person | undefined) {
    const id = query.required('client_id');
    const address = { redirectUri: query.required('redirect_uri'), state: query.optional('state') };
    const client = namesDocument(id) ? await this.fetchClient(id, person) : this.knownClient(id);
    if (!client) return undefined;
    if (!isSafeRedirect(address.redirectUri) || !client.mayRedirectTo(address.redirectUri)) {
      throw new OAuthError('invalid_request', 'redirect_uri is not one that the client registered');
    }
    return { client, address };
  }

  private knownClient(id: string): Client {
    const client = this.registered.find(id);
    if (client) return client;
    throw new OAuthError(
      'invalid_client',
      'the client is unknown; remove this server from the app and add it again',
    );
  }

  /**
   * Everyone who is not signed in shares one allowance of fetches. If a flood has used it up, the
   * person signs in first, and the fetch then counts against their own account.
   */
  private async fetchClient(id: string, person: Person | undefined): Promise<Client | undefined> {
    const { clientDocuments, publicUrl } = this.catalog.current;
    if (!clientDocuments) {
      throw new OAuthError('invalid_client', 'this server reads no metadata documents; register');
    }
    try {
      return await this.documents.find(id, publicUrl, person?.account ?? '');
    } catch (error) {
      if (!person && error instanceof GatewayError && error.kind === 'rateLimited')
        return undefined;
      throw error;
    }
  }

  /** The person's plan, and the services at the resource that they may use. */
  private offerTo(person: Person, client: string, resource: string) {
    const snapshot = this.catalog.current;
    const identity = { ...identityOf(person, snapshot), client };
    const viewer = this.entitlements.viewerOf(snapshot, identity);
    const services = servicesAt(snapshot, resource)
      .map(([id, all]) => ({ id, skills: all.filter((skill) => maySee(viewer, skill)) }))
      .filter((service) => service.skills.length > 0);
    return { plan: viewer.entitlement.plan, services };
  }

  /**
   * Shows the error on a page. To avoid an open redirect, the browser is sent straight back only if
   * the person is signed in and the redirect URI is on loopback.
   */
  private refuse(
    reply: FastifyReply,
    error: OAuthError,
    address?: ReturnAddress,
    person?: Person,
  ): void {
    const fields = { error: error.code, error_description: error.message };
    const back = address && this.answerUrl(address, fields);
    if (person && back && isLoopbackRedirect(back)) redirect(reply, back);
    else sendPage(reply, this.catalog.current, faultPage(error, back));
  }

  /** `iss` lets a client that uses several servers tell which one answered (RFC 9207). */
  private answerUrl({ redirectUri, state }: ReturnAddress, fields: Record<string, string>): string {
    const iss = this.catalog.current.publicUrl;
    const query = new URLSearchParams({ ...fields, ...(state && { state }), iss });
    return `${redirectUri}${redirectUri.includes('?') ? '&' : '?'}${query.toString()}`;
  }
}
