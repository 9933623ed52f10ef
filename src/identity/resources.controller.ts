import { Controller, Get, NotFoundException, Req } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { Catalog } from '../catalog/catalog.js';
import type { JsonObject } from '../platform/json/json.js';
import { Public } from '../platform/http/routes.js';
import {
  authorizationServers,
  ENDPOINT_PATHS,
  METADATA_PATH,
  resourceAt,
  scopesToAskFor,
  SERVICE_PATH,
  type Resource,
} from './resources.js';

/** Tells clients where to get a token (RFC 9728). */
@Controller(METADATA_PATH)
export class ResourceMetadataController {
  constructor(private readonly catalog: Catalog) {}

  @Public()
  @Get()
  gateway(): JsonObject {
    return this.describe(resourceAt(this.catalog.current, ''));
  }

  /** A client derives the path from the whole URL. A challenge leaves out `publicUrl`'s part. */
  @Public()
  @Get('*')
  byPath(@Req() request: FastifyRequest): JsonObject {
    const path = request.url.slice(METADATA_PATH.length).replace(/\/?(\?.*)?$/, '');
    const { current } = this.catalog;
    // Any service's name gets an answer, so that nobody learns here which services exist.
    const resources = ['', ...ENDPOINT_PATHS, ...(SERVICE_PATH.exec(path) ?? [])].map((each) =>
      resourceAt(current, each),
    );
    const resource =
      resources.find(({ url }) => url === new URL(url).origin + path) ??
      resources.find(({ url }) => url === current.publicUrl + path);
    if (!resource) throw new NotFoundException('This gateway has no such resource.');
    return this.describe(resource);
  }

  private describe(resource: Resource): JsonObject {
    const { current } = this.catalog;
    const servers = authorizationServers(current);
    if (servers.length === 0) {
      throw new NotFoundException('This gateway uses local tokens, not an OAuth issuer.');
    }
    const scopes = scopesToAskFor(current);
    return {
      resource: resource.url,
      resource_name: current.name,
      authorization_servers: servers,
      bearer_methods_supported: ['header'],
      ...(scopes.length > 0 && { scopes_supported: scopes }),
    };
  }
}
