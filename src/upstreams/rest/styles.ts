// Serializes one argument in each of OpenAPI's parameter styles, most of which come from RFC 6570.
// `field` is the argument's path in the caller's data, for error messages.

import { parseTemplate } from 'url-template';
import type { Writing } from '../../catalog/file/rest-request.js';
import {
  ExactNumber,
  isJsonObject,
  stringifyJson,
  type JsonObject,
} from '../../platform/json/json.js';
import { invalidInput } from '../adapter.js';
import { isJsonType } from '../transport/reply.js';

type Flat = string | string[] | Record<string, string>;
export type Pair = [string, string];

const DELIMITERS: Record<string, string> = {
  spaceDelimited: ' ',
  pipeDelimited: '|',
  tabDelimited: '\t',
};
// With allowReserved these stay as they are. `&`, `#`, `+` and `;` would end or change the value.
const RESERVED_IN_QUERY = /%(24|2C|2F|3A|3D|3F|40|5B|5D)/g;
// The cookie style escapes nothing, but these characters would end the cookie or the header.
const NOT_IN_A_COOKIE = /[^!-~]+|[",;\\]/g;

export function scalarText(field: string, value: unknown): string {
  const isScalar = ['string', 'number', 'boolean'].includes(typeof value);
  if (!isScalar && !(value instanceof ExactNumber)) {
    throw invalidInput(field, 'expected text, a number or a boolean');
  }
  const text = String(value);
  if (text.isWellFormed()) return text;
  throw invalidInput(field, 'a lone surrogate cannot be sent');
}

/** A value as text, or as one list or map of texts. Null items are left out, and deeper ones are JSON. */
function flatten(field: string, value: unknown, { type }: Writing): Flat {
  if (type && isJsonType(type)) return stringifyJson(value);
  const text = (item: unknown): string =>
    Array.isArray(item) || isJsonObject(item) ? stringifyJson(item) : scalarText(field, item);
  if (Array.isArray(value)) return value.filter((item) => item !== null).map(text);
  if (!isJsonObject(value)) return text(value);
  const entries = Object.entries(value).filter(([, item]) => item !== null);
  return Object.fromEntries(entries.map(([key, item]) => [text(key), text(item)]));
}

const itemsOf = (flat: Flat): string[] =>
  typeof flat === 'string' || Array.isArray(flat) ? [flat].flat() : Object.entries(flat).flat();

/** The text that replaces `{name}` in a URL. */
export function urlText(field: string, name: string, value: unknown, writing: Writing): string {
  const { style = 'simple', explode } = writing;
  const flat = flatten(field, value, writing);
  const delimiter = DELIMITERS[style];
  if (delimiter) return encodeURIComponent(itemsOf(flat).join(delimiter));
  // Only the matrix style writes the name, which may not be one that a template can hold.
  const variable = style === 'matrix' ? name : 'value';
  const operator = { label: '.', matrix: ';' }[style as string] ?? '';
  return parseTemplate(`{${operator}${variable}${explode ? '*' : ''}}`).expand({
    [variable]: flat,
  });
}

export function headerText(field: string, value: unknown, writing: Writing): string {
  const flat = flatten(field, value, writing);
  const items =
    writing.explode && isJsonObject(flat)
      ? Object.entries(flat).map((pair) => pair.join('='))
      : itemsOf(flat);
  const text = items.join(DELIMITERS[writing.style ?? ''] ?? ',');
  if (/^[\t\x20-\x7e]*$/.test(text)) return text;
  throw invalidInput(field, 'expected one line of ASCII text, to put in a header');
}

/** `filter[price][max]=3`. Only a list of lists or objects needs its indexes. */
function deepPairs(field: string, name: string, value: unknown): Pair[] {
  if (value === null) return [];
  if (!Array.isArray(value) && !isJsonObject(value)) return [[name, scalarText(field, value)]];
  return Object.entries(value).flatMap(([key, item]) => {
    const isPlainItem = Array.isArray(value) && !Array.isArray(item) && !isJsonObject(item);
    return deepPairs(field, `${name}[${isPlainItem ? '' : scalarText(field, key)}]`, item);
  });
}

/** The pairs of a query, cookie or form. Names are left as they are, and values pass `escape`. */
export function pairsOf(
  field: string,
  name: string,
  value: unknown,
  writing: Writing,
  escape: (text: string) => string,
): Pair[] {
  const { style = 'form', explode = style === 'form' || style === 'cookie' } = writing;
  const escaped = (pairs: Pair[]): Pair[] => pairs.map(([key, text]) => [key, escape(text)]);
  if (style === 'deepObject') return escaped(deepPairs(field, name, value));
  const flat = flatten(field, value, writing);
  if (explode && isJsonObject(flat)) {
    // Each property is a parameter of its own, so a list in it repeats the property's name.
    return Object.keys(flat).flatMap((key) => {
      const items = flatten(field, [(value as JsonObject)[key]].flat(), {});
      return escaped(itemsOf(items).map((item) => [key, item]));
    });
  }
  const items = itemsOf(flat);
  if (explode || items.length === 0) return escaped(items.map((item) => [name, item]));
  // A comma between items stays as it is, so that one inside an item can be told from it.
  const delimiter = DELIMITERS[style];
  return [[name, items.map((item) => escape(item)).join(delimiter ? escape(delimiter) : ',')]];
}

/** Pairs whose values are percent-encoded. */
export function encodedPairs(field: string, name: string, value: unknown, writing: Writing) {
  const keepReserved = (text: string): string =>
    encodeURIComponent(text).replace(RESERVED_IN_QUERY, (code) => decodeURIComponent(code));
  const keepInCookie = (text: string): string => text.replace(NOT_IN_A_COOKIE, encodeURIComponent);
  const usual = writing.allowReserved ? keepReserved : encodeURIComponent;
  const escape = writing.style === 'cookie' ? keepInCookie : usual;
  return pairsOf(field, scalarText(field, name), value, writing, escape);
}

export function joinPairs(pairs: Pair[], separator: string): string {
  return pairs.map(([name, text]) => `${encodeURIComponent(name)}=${text}`).join(separator);
}
