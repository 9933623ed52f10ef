// Clients whose id is the URL of a document that describes them (OAuth Client ID Metadata Document).
// A document is needed only until the consent page is shown, so a grant outlives its host's outages.

import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { GatewayError } from '../../platform/errors.js';
import { NoReplyError } from '../../platform/http/client.js';
import { FairSemaphore } from '../../platform/memory/semaphore.js';
import { clientMetadata, comparableRedirect, type Client } from './client-metadata.js';
import { OAuthError } from './oauth-error.js';
import { fetchPublic, isOnLoopback, resolveInDns, type Resolve } from './public-fetch.js';

const MAX_URL_LENGTH = 512;
// The draft recommends this limit.
const MAX_DOCUMENT_BYTES = 5120;
const MAX_CACHED = 1000;
const MAX_CACHE_SECONDS = 300;
const FETCHES = { total: 128, perAccount: 4 };

const clientDocument = clientMetadata.extend({
  client_id: z.string('client_id is missing'),
  client_secret: z.never('a document must not hold a client_secret').optional(),
  token_endpoint_auth_method: z.string().default('none'),
  token_endpoint_auth_methods_supported: z.array(z.string()).optional(),
});

export const namesDocument = (clientId: string): boolean => /^https?:\/\//.test(clientId);

const unusable = (why: string) =>
  new OAuthError('invalid_client', `the metadata document at client_id cannot be used: ${why}`);

function documentUrl(id: string, allowsLoopback: boolean): URL {
  const url = id.length <= MAX_URL_LENGTH ? URL.parse(id) : null;
  // Parsing removes dot segments, so a URL that has any differs from its `href`.
  if (
    url?.href !== id ||
    url.pathname === '/' ||
    url.username ||
    url.password ||
    id.includes('#')
  ) {
    throw unusable('expected a short URL in normal form, with a path and no fragment or user');
  }
  if (url.protocol === 'https:' || (allowsLoopback && isOnLoopback(url))) return url;
  throw unusable('expected https');
}

function clientIn(text: string, url: URL): Client {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw unusable('it is not JSON');
  }
  const { data, error } = clientDocument.safeParse(json);
  if (error) throw unusable(error.issues[0]!.message);
  if (data.client_id !== url.href) throw unusable('its client_id is not its own URL');
  const methods = data.token_endpoint_auth_methods_supported ?? [data.token_endpoint_auth_method];
  if (!methods.includes('none')) throw unusable('it must allow the authentication method none');
  const redirects = data.redirect_uris.map(comparableRedirect);
  return {
    id: url.href,
    name: data.client_name || url.host,
    publisher: url.host,
    mayRedirectTo: (uri) => redirects.includes(comparableRedirect(uri)),
  };
}

function cacheSeconds(cacheControl: string): number {
  if (/no-store|no-cache/i.test(cacheControl)) return 0;
  return Math.min(Number(/max-age=(\d+)/i.exec(cacheControl)?.[1] ?? Infinity), MAX_CACHE_SECONDS);
}

export class ClientDocuments {
  private readonly cache = new LRUCache<string, Client>({ max: MAX_CACHED });
  private readonly fetches = new FairSemaphore(FETCHES);

  constructor(private readonly resolve: Resolve = resolveInDns) {}

  /**
   * Each `asker` has its own share of the fetches, and gets a `rateLimited` error beyond it.
   * Throws an OAuthError if the document is unusable. That is never cached.
   */
  async find(id: string, publicUrl: string, asker: string): Promise<Client> {
    const allowsLoopback = isOnLoopback(new URL(publicUrl));
    const url = documentUrl(id, allowsLoopback);
    const cached = this.cache.get(id);
    if (cached) return cached;

    const permit = this.fetches.permit(asker);
    try {
      if (permit.tryGrowTo(1)) return await this.fetch(url, allowsLoopback);
    } catch (error) {
      if (!(error instanceof NoReplyError)) throw error;
      const isTooLarge = error.summary === 'UND_ERR_RES_EXCEEDED_MAX_SIZE';
      throw unusable(isTooLarge ? `it is over ${MAX_DOCUMENT_BYTES} bytes` : error.summary);
    } finally {
      permit.release();
    }
    throw new GatewayError('rateLimited', 'too many apps are being looked up', { retryAfter: 5 });
  }

  private async fetch(url: URL, allowsLoopback: boolean): Promise<Client> {
    const options = { maxReplyBytes: MAX_DOCUMENT_BYTES, allowsLoopback, resolve: this.resolve };
    const { status, headers, text } = await fetchPublic(url, options);
    if (status !== 200) throw unusable(`its server answered ${status}, not 200`);
    const client = clientIn(text, url);
    const ttl = cacheSeconds(String(headers['cache-control'])) * 1000;
    if (ttl > 0) this.cache.set(client.id, client, { ttl });
    return client;
  }
}
