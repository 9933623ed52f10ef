// The pages that customers see on the public listener.
// - Each is one reply, with its stylesheet and any script inline and allowed by their hashes.
// - Links and forms use paths without a host, so they work wherever a proxy serves `publicUrl`.

import type { FastifyReply, FastifyRequest } from 'fastify';
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Snapshot } from '../../catalog/snapshot.js';
import { PORTAL_PATHS } from '../../contract/portal.js';
import { ProblemError } from '../../contract/problem.js';
import { perObject } from '../../platform/memo.js';
import { html, Html } from './html.js';

// By default nginx allows 4 KiB of reply headers, and marks a replica that sends more as failed.
const MAX_REDIRECT_BYTES = 3700;

const STYLE = { file: 'portal.css', tag: 'style' };
const SCRIPT = { file: 'portal.js', tag: 'script' };

/** Reads a built file on first use, so that a gateway without the portal never does. */
const inline = perObject(({ file, tag }: typeof STYLE) => {
  const text = readFileSync(new URL(`../../portal/${file}`, import.meta.url), 'utf8');
  return {
    element: new Html(`<${tag}>${text}</${tag}>`),
    source: `'sha256-${hash('sha256', text, 'base64')}'`,
  };
});

export const PRIVATE_HEADERS = {
  'cache-control': 'no-store',
  'x-frame-options': 'DENY',
  'x-content-type-options': 'nosniff',
  // With no-referrer, a browser would post this site's own forms with `Origin: null`.
  'referrer-policy': 'same-origin',
};

interface Page {
  title: string;
  body: Html;
  status?: number;
  /** A form leads to another site. Browsers apply `form-action` to each redirect, so it is left out. */
  redirectsAway?: boolean;
}

function sendDocument(reply: FastifyReply, page: Page, directives: string[] = []): void {
  const { title, body, status = 200, redirectsAway } = page;
  const policy = [
    "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; img-src data:",
    `style-src ${inline(STYLE).source}`,
    ...(redirectsAway ? [] : ["form-action 'self'"]),
    ...directives,
  ];
  const { markup } = html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <meta name="color-scheme" content="light dark" />
        <link rel="icon" href="data:," />
        <title>${title}</title>
        ${inline(STYLE).element}
      </head>
      <body>
        ${body}
      </body>
    </html>`;
  reply.headers({ ...PRIVATE_HEADERS, 'content-security-policy': policy.join('; ') });
  void reply.code(status).type('text/html; charset=utf-8').send(markup);
}

/** Sends a page that has no script: one card, under the operator's name. */
export function sendPage(reply: FastifyReply, { name }: Snapshot, page: Page): void {
  const body = html`<main class="lone">
    <p class="brand" data-initial="${[...name][0]}">${name}</p>
    <div class="card stack">
      <h1>${page.title}</h1>
      ${page.body}
    </div>
  </main>`;
  sendDocument(reply, { ...page, title: `${page.title} · ${name}`, body });
}

/** Sends the portal itself, which asks for its data once it has loaded. */
export function sendPortal(reply: FastifyReply, snapshot: Snapshot): void {
  const body = html`<div id="root" data-base="${browserPathOf(snapshot, '')}"></div>
    <noscript>This page needs JavaScript.</noscript>
    ${inline(SCRIPT).element}`;
  const directives = [`script-src ${inline(SCRIPT).source}`, "connect-src 'self'"];
  sendDocument(reply, { title: snapshot.name, body }, directives);
}

export function redirect(reply: FastifyReply, location: string): void {
  const cookies = String(reply.getHeader('set-cookie') ?? '');
  if (location.length + cookies.length > MAX_REDIRECT_BYTES) {
    reply.removeHeader('set-cookie');
    throw new ProblemError(400, 'The link that you followed is too long to pass on.');
  }
  void reply.code(303).headers(PRIVATE_HEADERS).header('location', location).send();
}

/** The path at which a browser reaches one of the gateway's routes. */
export function browserPathOf({ publicUrl }: Snapshot, route: string): string {
  return new URL(publicUrl).pathname.replace(/\/$/, '') + route;
}

/** The sign-in page, which then leads to `next`: a path and query below `publicUrl`. */
export function signInUrl(snapshot: Snapshot, next?: string): string {
  const query = next ? `?${new URLSearchParams({ next }).toString()}` : '';
  return browserPathOf(snapshot, PORTAL_PATHS.signIn) + query;
}

export const queryOf = ({ url }: FastifyRequest) => new URLSearchParams(url.replace(/^[^?]*/, ''));

/** The fields of a posted form. Its route must declare a `body`. */
export function formOf({ rawBody }: FastifyRequest): URLSearchParams {
  if (rawBody && 'problem' in rawBody) throw rawBody.problem;
  return new URLSearchParams(rawBody?.bytes.toString());
}
