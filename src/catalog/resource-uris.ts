// Decides which URIs may be sent to an MCP server. No URI is ever rewritten, so one that a server
// might resolve to another place is refused.

import { unescape } from 'node:querystring';
import type { ResourceOffer } from './lock/definitions.js';
import { matches } from '../contract/patterns.js';

export const MAX_URI_LENGTH = 8192;
const MAX_DECODINGS = 8;
// Overlong UTF-8 and %u escapes, which some decoders accept.
const ODD_DOT = /%(?:c0%ae|e0%80%ae|f0%80%80%ae|u002e)/gi;
const ODD_SLASH = /%(?:c0%af|c1%9c|e0%80%af|u002f|u005c)/gi;
// URL parsers drop tabs and line breaks, and trim spaces and control characters.
const IGNORED = /[^\P{Cc}\0]| /gu;
const DOT_SEGMENT = /(?:^|[/\\:])\.{1,2}(?:$|[/\\?#;\0])/;

/** Whether the URI has a `.` or `..` segment, under any number of layers of encoding. */
export function hasDotSegment(uri: string): boolean {
  let text = uri;
  for (let round = 0; round < MAX_DECODINGS; round++) {
    const plain = text.normalize('NFKC').replace(IGNORED, '');
    if (DOT_SEGMENT.test(plain)) return true;
    const decoded = unescape(plain.replace(ODD_DOT, '.').replace(ODD_SLASH, '/'));
    if (decoded === text) return false;
    text = decoded;
  }
  return true;
}

const beforeQuery = (text: string): string => text.replace(/[?#].*/s, '');

/** A server may ignore a query or a fragment, so `secret.env#.md` does not match `*.md`. */
const matchesUri = (pattern: string, uri: string): boolean =>
  matches(pattern, uri) && matches(beforeQuery(pattern), beforeQuery(uri));

const EXPRESSION = /\{[^{}]*\}/g;
const QUERY_EXPRESSION = /\{[?&][^{}]*\}/g;
// In RFC 6570, only these operators can put a slash in an expansion.
const SPANS_SEGMENTS = /\{[+#/]|\*\}/;
const DELIMITER = /([/?#])/;

/** Whether the URI could be an expansion of the template. */
export function fitsTemplate(template: string, uri: string): boolean {
  const path = template.replace(QUERY_EXPRESSION, '');
  const takesAnyQuery = path !== template && !path.includes('?');
  const text = takesAnyQuery ? uri.replace(/\?.*/s, '') : uri;
  const pattern = path.replace(EXPRESSION, '*');
  if (SPANS_SEGMENTS.test(path)) return matchesUri(pattern, text);
  const [expected, actual] = [pattern.split(DELIMITER), text.split(DELIMITER)];
  if (expected.length !== actual.length) return false;
  return expected.every((segment, at) => matches(segment, actual[at] ?? ''));
}

export function hasTemplateFor({ templates }: ResourceOffer, uri: string): boolean {
  return templates.some(({ uriTemplate }) => fitsTemplate(uriTemplate, uri));
}

/** A pattern that is written as a template covers that template's expansions. */
export function covers({ include }: ResourceOffer, uri: string): boolean {
  const isIncluded = include.some(
    (pattern) => matchesUri(pattern, uri) || (pattern.includes('{') && fitsTemplate(pattern, uri)),
  );
  return isIncluded && uri.length <= MAX_URI_LENGTH && !hasDotSegment(uri);
}
