// Serves the built console. It needs no token: the page asks the admin API for all of its data.
// @fastify/static is not used: it costs 90 ms at each start, and one of its packages needs Node 22.
// Nor is @fastify/helmet: its nonce for styles comes with one for scripts, which must have none.

import { Controller, Get, Module, NotFoundException, Param, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { extname } from 'node:path';
import { PAGES } from '../../contract/console/pages.js';
import { ADMIN_BASE_PATH } from '../../contract/schemas/index.js';
import { sendNoSuchRoute } from '../../platform/http/reply.js';

const BUILT = new URL('../../console/', import.meta.url);
const NONCE_PLACEHOLDER = '__STYLE_NONCE__';
const TYPES: Record<string, string> = {
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

const LOCKED_DOWN =
  "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const SECURITY_HEADERS = {
  'content-security-policy': LOCKED_DOWN,
  'x-frame-options': 'DENY',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cross-origin-resource-policy': 'same-origin',
};

/** The nonce is for the style elements that the component library adds. No script gets one. */
function pagePolicy(styleNonce: string): string {
  const own = ['script-src', 'img-src', 'connect-src'].map((directive) => `${directive} 'self'`);
  return [LOCKED_DOWN, ...own, `style-src 'self' 'nonce-${styleNonce}'`].join('; ');
}

const read = (path: string): Buffer => readFileSync(new URL(path, BUILT));

@Controller()
class ConsoleController {
  // The files are held in memory, so that no request ever names a path on disk.
  private readonly html = read('index.html').toString();
  private readonly assets = new Map(
    readdirSync(new URL('assets', BUILT)).map((name) => [name, read(`assets/${name}`)]),
  );

  @Get(Object.values(PAGES))
  page(@Res({ passthrough: true }) reply: FastifyReply): string {
    const styleNonce = randomBytes(16).toString('hex');
    reply.type('text/html; charset=utf-8').headers({
      ...SECURITY_HEADERS,
      'content-security-policy': pagePolicy(styleNonce),
      'cache-control': 'no-store',
    });
    return this.html.replace(NONCE_PLACEHOLDER, styleNonce);
  }

  /** A browser that asks for any other address gets the console, which says that it has no such page. */
  @Get('*')
  unknown(@Res() reply: FastifyReply): void {
    const { url, headers } = reply.request;
    if (headers.accept?.includes('text/html') && !url.startsWith(`${ADMIN_BASE_PATH}/`)) {
      void reply.code(404).send(this.page(reply));
    } else {
      sendNoSuchRoute(reply);
    }
  }

  @Get('assets/:name')
  asset(@Param('name') name: string, @Res({ passthrough: true }) reply: FastifyReply): Buffer {
    const asset = this.assets.get(name);
    if (!asset) throw new NotFoundException('The console has no such file. Reload the page.');
    reply.type(TYPES[extname(name)] ?? 'application/octet-stream').headers({
      ...SECURITY_HEADERS,
      // Each name holds a hash of its content.
      'cache-control': 'public, max-age=31536000, immutable',
    });
    return asset;
  }
}

@Module({ controllers: [ConsoleController] })
export class ConsoleModule {}
