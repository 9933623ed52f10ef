import type { FastifyInstance } from 'fastify';
import type { Catalog } from '../catalog/catalog.js';
import type { BearerGuard } from '../identity/guards.js';
import { endOfTurn } from '../platform/event-loop.js';
import { BodyReader } from '../platform/http/body-reader.js';
import { CORS_HEADERS, preflightHeaders } from '../platform/http/cors.js';
import { sendNoSuchRoute } from '../platform/http/reply.js';
import type { Listeners } from './listeners.js';

const BODY_METHODS = ['POST', 'PUT', 'PATCH', 'DELETE'];
const SMALL_BODY_BYTES = 65_536;
const DISCOVERY_PREFLIGHT = preflightHeaders('GET, OPTIONS', 'A2A-Version, Mcp-Protocol-Version');

/** Before Nest sees a request, this applies what its route declares in platform/http/routes.ts. */
export function addRequestHooks(
  fastify: FastifyInstance,
  catalog: Catalog,
  bearer: BearerGuard,
  listeners: Listeners,
): void {
  const publicBodies = new BodyReader(
    (request) => bearer.knownAccess(request)?.principal.account ?? '',
  );
  const adminBodies = new BodyReader();
  // Fastify's own body parsing is turned off, as it would report a bad body ahead of the 401.
  for (const method of [...BODY_METHODS, 'OPTIONS']) {
    fastify.addHttpMethod(method, { hasBody: false, overrideExisting: true });
  }

  fastify.addHook('onRequest', (request, reply, next) => {
    const isAdmin = listeners.isAdmin(request.raw);
    const { url, config } = request.routeOptions;
    const { listener = 'admin', body, cors = true } = config.serving ?? {};
    reply.header('x-request-id', request.id);
    if (!isAdmin && cors) reply.headers(CORS_HEADERS);
    if (!isAdmin && request.method === 'OPTIONS' && request.url.startsWith('/.well-known/')) {
      return void reply.code(204).headers(DISCOVERY_PREFLIGHT).send();
    }

    const isHere = listener === 'both' || listener === (isAdmin ? 'admin' : 'public');
    if (!url || !isHere) return sendNoSuchRoute(reply);
    if (!body) return next();

    const maxBytes = body === 'small' ? SMALL_BODY_BYTES : catalog.current.limits.requestBytes;
    (isAdmin ? adminBodies : publicBodies).read(reply, maxBytes, () => {
      request.receivedAt = performance.now();
      void endOfTurn().then(() => next());
    });
  });
}
