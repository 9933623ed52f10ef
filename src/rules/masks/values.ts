// Masks texts and JSON values. What has no match is returned as it is, and never copied.

import { ExactNumber, isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { MAX_LEVELS } from './escapes.js';
import { namedMatches, type Masks } from './masks.js';
import { SHORTEST_MATCH } from './named.js';
import { REACH, render, TextStream } from './text-stream.js';
import type { Work } from './work.js';

const SHORT_TEXT = 1024;
// In the Pacer's time budget, each JSON value counts as this many characters.
const VALUE_CHARACTERS = 8;
export const STARTS_AS_JSON = /^\s*(?:\{\s*"|\[\s*[-\d"[{])/;
const NUMBER_OR_QUOTE = /-?\d[\d.eE+-]*|"/g;
const ESCAPE_OR_QUOTE = /\\.|"/gs;

/**
 * A fast path for short texts. True means that nothing matches, and false that a search is needed.
 */
function isPlainlyClean(masks: Masks, text: string): boolean {
  if (masks.patterns.length > 0 || text.length > SHORT_TEXT) return false;
  if (text.length < SHORTEST_MATCH) return true;
  return !text.includes('\\') && namedMatches(masks, text).length === 0;
}

function* maskFlatText(masks: Masks, text: string): Work<string> {
  const settled = yield* new TextStream(masks, REACH.whole).push(text, true);
  const hasMatch = settled.some(({ spans }) => spans.length > 0);
  return hasMatch ? settled.map((each) => render(each)).join('') : text;
}

/** Where the next string or number of a JSON text is. */
function nextLiteral(json: string, from: number): [start: number, end: number] | undefined {
  NUMBER_OR_QUOTE.lastIndex = from;
  const first = NUMBER_OR_QUOTE.exec(json);
  if (!first) return undefined;
  if (first[0] !== '"') return [first.index, NUMBER_OR_QUOTE.lastIndex];
  ESCAPE_OR_QUOTE.lastIndex = first.index + 1;
  for (let next; (next = ESCAPE_OR_QUOTE.exec(json));) {
    if (next[0] === '"') return [first.index, next.index + 1];
  }
  return undefined;
}

/**
 * Masks each string and number of a JSON text by itself, so that the text stays JSON and keeps its
 * layout. Undefined if the text turns out to be something else.
 */
function* maskJsonText(masks: Masks, json: string, level: number): Work<string | undefined> {
  let masked = '';
  let copiedTo = 0;
  for (let end = 0; ;) {
    const literal = nextLiteral(json, end);
    const between = json.slice(end, literal?.[0]);
    if (/[^\s,:[\]{}]/.test(between.replace(/true|false|null/g, ''))) return undefined;
    if (!literal) return masked + json.slice(copiedTo);
    end = literal[1];
    const value = valueOfLiteral(json.slice(...literal));
    if (value === undefined) return undefined;
    const result = yield* maskText(masks, value, level + 1);
    yield VALUE_CHARACTERS;
    if (result === value) continue;
    masked += json.slice(copiedTo, literal[0]) + JSON.stringify(result);
    copiedTo = end;
  }
}

function valueOfLiteral(literal: string): string | undefined {
  try {
    const value: unknown = JSON.parse(literal);
    return typeof value === 'string' ? value : literal;
  } catch {
    return undefined;
  }
}

/** `level` is how deeply this text is nested in the strings of JSON texts. */
export function* maskText(masks: Masks, text: string, level = 0): Work<string> {
  if (isPlainlyClean(masks, text)) return text;
  const flat = yield* maskFlatText(masks, text);
  if (flat === text && !masks.hasAnchors) return text;
  if (level >= MAX_LEVELS || !STARTS_AS_JSON.test(text)) return flat;
  const json = yield* maskJsonText(masks, text, level);
  // A pattern may match across strings, such as a key and its value.
  return json === undefined ? flat : yield* maskFlatText(masks, json);
}

/** A card may be written as 4.111111111111111e15, which a service reads as the same number. */
function spellingsOf(number: number | ExactNumber): string[] {
  const literal = String(number);
  const [, whole, fraction = '', exponent] =
    /^-?(\d+)(?:\.(\d+))?e\+?(\d\d?)$/i.exec(literal) ?? [];
  if (exponent === undefined || fraction.length > Number(exponent)) return [literal];
  return [literal, whole + fraction.padEnd(Number(exponent), '0')];
}

/** Says which keys and values of an object belong to a protocol, and so must stay as they are. */
export interface Shape {
  keepsKey(key: string): boolean;
  keepsValue(key: string, value: unknown): boolean;
  /** The shape of what is under a key. Undefined if all of that is content. */
  under(key: string): Shape | undefined;
}

export function* maskObject(masks: Masks, object: JsonObject, shape?: Shape): Work<JsonObject> {
  const entries = Object.entries(object);
  let copies: Map<string, number> | undefined;
  let hasChanged = false;
  for (const entry of entries) {
    const [key, value] = entry;
    if (!shape?.keepsKey(key)) entry[0] = yield* maskText(masks, key);
    if (entry[0] !== key) {
      // Keys that become the same are numbered, so that no value is lost.
      const masked = entry[0];
      let count = (copies ??= new Map<string, number>()).get(masked) ?? 0;
      do entry[0] = ++count === 1 ? masked : `${masked} ${count}`;
      while (Object.hasOwn(object, entry[0]));
      copies.set(masked, count);
    }
    if (!shape?.keepsValue(key, value))
      entry[1] = yield* maskValue(masks, value, shape?.under(key));
    hasChanged ||= entry[0] !== key || entry[1] !== value;
  }
  return hasChanged ? Object.fromEntries(entries) : object;
}

/** A number with a match becomes a string. */
export function* maskValue(masks: Masks, value: unknown, shape?: Shape): Work<unknown> {
  yield VALUE_CHARACTERS;
  if (typeof value === 'string') return yield* maskText(masks, value);
  if (isJsonObject(value)) return yield* maskObject(masks, value, shape);
  if (Array.isArray(value))
    return yield* maskEach<unknown>(value, (item) => maskValue(masks, item, shape));
  if (typeof value !== 'number' && !(value instanceof ExactNumber)) return value;
  for (const spelling of spellingsOf(value)) {
    const masked = yield* maskText(masks, spelling);
    if (masked !== spelling) return masked;
  }
  return value;
}

export function* maskEach<Item>(items: Item[], mask: (item: Item) => Work<Item>): Work<Item[]> {
  let masked = items;
  for (const [at, item] of items.entries()) {
    const result = yield* mask(item);
    if (result === item) continue;
    if (masked === items) masked = [...items];
    masked[at] = result;
  }
  return masked;
}
