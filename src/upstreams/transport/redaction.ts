// A service may quote a request that it refuses, as most frameworks do in a 404. No caller or
// auditor may read the credentials in it.

import { unescape } from 'node:querystring';
import type { ServiceConfig } from '../../catalog/file/skill-schema.js';

const SECRET_NAME = /auth|key|token|secret|cookie|password/i;
// Hiding shorter values would blank out ordinary words and numbers.
const SHORTEST_SECRET = 8;
// Shorter segments of a path are ordinary words, which a reason may need.
const SHORTEST_SECRET_SEGMENT = 20;

/** Every value of the query counts, as keys go by names such as `code`, `sig` and `appid`. */
function credentialsIn(url: string): string[] {
  const { pathname, search } = new URL(url);
  const segments = pathname.split('/').filter(({ length }) => length >= SHORTEST_SECRET_SEGMENT);
  const values = search.split('&').map((pair) => pair.slice(pair.indexOf('=') + 1));
  return [...segments, ...values].flatMap((value) => [value, unescape(value)]);
}

/** `headers` are those that were sent. `jwt` is a secret whatever its header is named. */
export function withoutCredentials(
  text: string,
  { url, env = {} }: ServiceConfig,
  headers: Record<string, string>,
  jwt = '',
): string {
  const named = [headers, env].flatMap((values) =>
    Object.entries(values).flatMap(([name, value]) => (SECRET_NAME.test(name) ? value : [])),
  );
  const secrets = [jwt, ...named, ...credentialsIn(url)]
    .flatMap((value) => value.split(' '))
    .filter(({ length }) => length >= SHORTEST_SECRET)
    .sort((one, other) => other.length - one.length);
  const hidden = secrets.reduce((rest, secret) => rest.replaceAll(secret, '[hidden]'), text);
  const [longest] = secrets;
  if (!longest || !hidden.endsWith('…')) return hidden;
  // The text was cut to its limit, so its last word may be the start of a secret.
  const end = Math.max(hidden.lastIndexOf(' ') + 1, hidden.length - longest.length);
  return `${hidden.slice(0, end).toWellFormed()}…`;
}
