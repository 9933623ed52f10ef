// The routes that a client calls itself. They take no cookie, so any origin may call them.

import {
  Controller,
  Get,
  Header,
  HttpCode,
  Injectable,
  NotFoundException,
  Options,
  Post,
  Req,
  Res,
  UseFilters,
  UseGuards,
  type ArgumentsHost,
  type CanActivate,
} from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Catalog } from '../../catalog/catalog.js';
import { namesDocument } from '../../identity/grants/client-documents.js';
import { Grants } from '../../identity/grants/grants.js';
import { OAuthError } from '../../identity/grants/oauth-error.js';
import { RegisteredClients } from '../../identity/grants/registered-clients.js';
import { OAUTH_PATHS } from '../../identity/resources.js';
import { preflightHeaders } from '../../platform/http/cors.js';
import { sendNoSuchRoute } from '../../platform/http/reply.js';
import { parseBody } from '../../platform/http/request-body.js';
import { Public } from '../../platform/http/routes.js';
import { ErrorFilter, type ErrorWriter } from '../error-filter.js';
import { formOf, browserPathOf } from '../portal/page.js';
import { statusOf } from '../problems.js';
import { Parameters } from './parameters.js';

const FORM_TYPE = /^application\/x-www-form-urlencoded\s*(;|$)/i;
const PREFLIGHT = preflightHeaders('POST, OPTIONS', 'Mcp-Protocol-Version');

/** Writes errors as RFC 6749 does. */
class OAuthErrorFilter extends ErrorFilter {
  protected readonly write: ErrorWriter = (reply, error) => {
    const status = statusOf(error);
    const otherwise = status === 500 ? 'server_error' : 'temporarily_unavailable';
    const code = error.code ?? (status === 400 ? 'invalid_request' : otherwise);
    const isChallenged = code === 'invalid_client' && reply.request.headers.authorization;
    if (isChallenged) reply.header('www-authenticate', 'Basic realm="ostiary"');
    const body = { error: code, error_description: error.message };
    void reply
      .code(isChallenged ? 401 : status)
      .header('cache-control', 'no-store')
      .send(body);
  };

  override catch(thrown: unknown, host: ArgumentsHost): void {
    if (thrown instanceof NotFoundException) sendNoSuchRoute(host.getArgByIndex<FastifyReply>(1));
    else super.catch(thrown, host);
  }
}

@Injectable()
class PortalIsOn implements CanActivate {
  constructor(private readonly catalog: Catalog) {}

  canActivate(): true {
    if (this.catalog.current.portal) return true;
    throw new NotFoundException();
  }
}

function parametersOf(request: FastifyRequest): Parameters {
  if (!FORM_TYPE.test(request.headers['content-type'] ?? '')) {
    throw new OAuthError('invalid_request', 'expected application/x-www-form-urlencoded');
  }
  const form = new Parameters(formOf(request));
  const hasBasic = /^basic /i.test(request.headers.authorization ?? '');
  if (hasBasic || form.optional('client_secret') || form.optional('client_assertion')) {
    throw new OAuthError('invalid_client', 'clients are public here: send client_id and no secret');
  }
  return form;
}

@Controller()
@UseGuards(PortalIsOn)
@UseFilters(OAuthErrorFilter)
export class OAuthController {
  constructor(
    private readonly catalog: Catalog,
    private readonly clients: RegisteredClients,
    private readonly grants: Grants,
  ) {}

  /** RFC 8414. A client appends `publicUrl`'s path, if that has one. */
  @Public()
  @Get([OAUTH_PATHS.metadata, `${OAUTH_PATHS.metadata}/*`])
  metadata(@Req() { url }: FastifyRequest) {
    const { current } = this.catalog;
    const path = url.slice(OAUTH_PATHS.metadata.length).replace(/\/?(\?.*)?$/, '');
    if (path !== '' && path !== browserPathOf(current, '')) throw new NotFoundException();
    const { publicUrl } = current;
    return {
      issuer: publicUrl,
      authorization_endpoint: publicUrl + OAUTH_PATHS.authorize,
      token_endpoint: publicUrl + OAUTH_PATHS.token,
      registration_endpoint: publicUrl + OAUTH_PATHS.register,
      revocation_endpoint: publicUrl + OAUTH_PATHS.revoke,
      response_types_supported: ['code'],
      response_modes_supported: ['query'],
      grant_types_supported: ['authorization_code', 'refresh_token'],
      code_challenge_methods_supported: ['S256'],
      token_endpoint_auth_methods_supported: ['none'],
      revocation_endpoint_auth_methods_supported: ['none'],
      authorization_response_iss_parameter_supported: true,
      client_id_metadata_document_supported: current.clientDocuments,
    };
  }

  @Public()
  @Options([OAUTH_PATHS.register, OAUTH_PATHS.token, OAUTH_PATHS.revoke])
  preflight(@Res() reply: FastifyReply): void {
    void reply.code(204).headers(PREFLIGHT).send();
  }

  @Public({ body: 'small' })
  @Post(OAUTH_PATHS.register)
  @Header('cache-control', 'no-store')
  register(@Req() request: FastifyRequest) {
    let metadata: unknown;
    try {
      metadata = parseBody(request);
    } catch {
      throw new OAuthError('invalid_client_metadata', 'expected a JSON object of at most 64 KiB');
    }
    return this.clients.register(metadata);
  }

  @Public({ body: 'small' })
  @Post(OAUTH_PATHS.token)
  @HttpCode(200)
  @Header('cache-control', 'no-store')
  token(@Req() request: FastifyRequest) {
    const form = parametersOf(request);
    const type = form.required('grant_type');
    if (type !== 'authorization_code' && type !== 'refresh_token') {
      throw new OAuthError(
        'unsupported_grant_type',
        'expected authorization_code or refresh_token',
      );
    }
    const client = form.required('client_id');
    if (!namesDocument(client) && !this.clients.find(client)) {
      throw new OAuthError('invalid_client', 'the client is unknown; register it again');
    }
    const asked = { client, resource: form.resource(this.catalog.current) };
    if (type === 'refresh_token') return this.grants.refresh(form.required('refresh_token'), asked);
    const [code, verifier] = [form.required('code'), form.required('code_verifier')];
    return this.grants.redeem(code, verifier, form.optional('redirect_uri'), asked);
  }

  @Public({ body: 'small' })
  @Post(OAUTH_PATHS.revoke)
  @HttpCode(200)
  revoke(@Req() request: FastifyRequest): Promise<void> {
    const form = parametersOf(request);
    return this.grants.revokeByToken(form.required('token'), form.optional('client_id'));
  }
}
