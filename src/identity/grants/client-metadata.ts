// What a client says about itself, whether it registers or publishes a document.

import { z } from 'zod';

export interface Client {
  /** Its `client_id`, which is also the ledger's `client`. */
  id: string;
  name: string;
  /** The host that publishes its document. Nothing vouches for a client that registered itself. */
  publisher?: string;
  mayRedirectTo(uri: string): boolean;
}

const MAX_REDIRECTS = 16;
const MAX_URI_LENGTH = 1000;
const MAX_NAME_LENGTH = 60;

/** A browser handles these itself, so they lead to no app. */
const BROWSER_SCHEMES =
  /^(javascript|vbscript|data|blob|file|filesystem|about|view-source|ftp|wss?):$/;
/** These hand the URI to a browser or a mail program, so a code would leave the device unseen. */
const FORWARDING_SCHEMES = /http|^(microsoft-edge|googlechromes?|firefox|brave|intent|mailto):$/;
const LOOPBACK_PORT = /^(http:\/\/(?:localhost|127\.0\.0\.1|\[::1\]))(?::\d+)?(?=[/?]|$)/;

export const isLoopbackRedirect = (uri: string): boolean => LOOPBACK_PORT.test(uri);

/** Redirect URIs match as exact strings, except that a native app may listen on any port (RFC 8252). */
export const comparableRedirect = (uri: string): string => uri.replace(LOOPBACK_PORT, '$1');

/** Whether a code may be sent there: by https, to this device, or to an app by its own scheme. */
export function isSafeRedirect(uri: string): boolean {
  if (uri.length > MAX_URI_LENGTH || !/^[!-~]+$/.test(uri) || uri.includes('#')) return false;
  const url = URL.parse(uri);
  if (!url || url.username || url.password) return false;
  // Without both slashes, a browser reads `https:app.example/back` as a path on the gateway's host.
  if (url.protocol === 'https:') return uri.startsWith('https://');
  if (url.protocol === 'http:') return isLoopbackRedirect(uri);
  return !BROWSER_SCHEMES.test(url.protocol) && !FORWARDING_SCHEMES.test(url.protocol);
}

/** Short, with no invisible characters, and no piles of accents that could cover other lines. */
function displayName(name: string): string {
  const visible = name
    .replace(/[\s\u2800]+/g, ' ')
    .replace(/[\p{C}\p{Default_Ignorable_Code_Point}]/gu, '')
    .replace(/(\p{M}{3})\p{M}+/gu, '$1')
    .trim();
  return [...visible].slice(0, MAX_NAME_LENGTH).join('');
}

const REDIRECTS = `redirect_uris must list 1 to ${MAX_REDIRECTS} URIs`;

export const clientMetadata = z.object(
  {
    client_name: z.string('client_name must be text').transform(displayName).nullish(),
    redirect_uris: z
      .array(z.string(REDIRECTS), REDIRECTS)
      .min(1, REDIRECTS)
      .max(MAX_REDIRECTS, REDIRECTS),
  },
  'expected a JSON object',
);
