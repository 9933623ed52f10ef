import { isSafeNumber } from 'lossless-json';
import { randomBytes } from 'node:crypto';

// Node 20 has no JSON.rawJSON, so an exact number crosses JSON.parse and JSON.stringify as a
// string with this unguessable prefix, which is taken out again before the text leaves.
export const MARK = `#${randomBytes(12).toString('hex')}#`;
const MARKED = new RegExp(`"${MARK}([-+.\\deE]+)"`, 'g');

/** A string of more characters than this is worth encoding only once. */
export const LONG_TEXT = 16_384;

/** A cache from large values to their JSON, as stringifyJson would write it. */
export type Encodings = Map<unknown, Buffer>;

/** A JSON number that a double would change, such as a 64-bit id or a long decimal. */
export class ExactNumber {
  /** How many have been written, so that text without any need not be searched. */
  static written = 0;

  constructor(readonly literal: string) {}

  toJSON(): string {
    ExactNumber.written++;
    return MARK + this.literal;
  }

  toString(): string {
    return this.literal;
  }
}

/** Replaces each marked string in a parsed value with `valueOf` its text. May change the value. */
function revive(value: unknown, valueOf: (marked: string) => unknown): unknown {
  if (typeof value === 'string') {
    return value.startsWith(MARK) ? valueOf(value.slice(MARK.length)) : value;
  }
  if (Array.isArray(value)) return value.map((item) => revive(item, valueOf));
  if (typeof value !== 'object' || value === null) return value;
  const fields = value as Record<string, unknown>;
  for (const key of Object.keys(fields)) fields[key] = revive(fields[key], valueOf);
  return fields;
}

/** Finishes the output of JSON.stringify, ours or a library's, by unquoting its exact numbers. */
export function restoreExactNumbers(json: string): string {
  return json.replace(MARKED, '$1');
}

export const MAX_JSON_DEPTH = 64;

export type JsonObject = Record<string, unknown>;

export class JsonTooDeepError extends Error {
  constructor(maxDepth: number) {
    super(`the JSON is nested over ${maxDepth} deep`);
  }
}

const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const COLON_NEXT = /\s*:/y;
const code = (character: string): number => character.charCodeAt(0);
const [QUOTE, BACKSLASH, MINUS, ZERO, NINE] = [0x22, 0x5c, code('-'), code('0'), code('9')];
const [OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP] = [code('['), code(']'), code('{'), code('}')];
const [POINT, EXPONENTS] = [code('.'), [code('e'), code('E')]];
// A double holds any number of this many digits, which spares the library's slow test.
const SAFE_DIGITS = 15;

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(at - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

/** Where the digits and points that start here end. */
function endOfDigits(text: string, at: number): number {
  for (let next; (next = text.charCodeAt(at)) === POINT || (next >= ZERO && next <= NINE);) at++;
  return at;
}

function isBeforeColon(text: string, at: number): boolean {
  COLON_NEXT.lastIndex = at;
  return COLON_NEXT.test(text);
}

/**
 * Checks the depth, and marks each number that a double would change. With `longStrings`, it also
 * moves each long string into that list, and leaves a mark with its index.
 */
function markValues(text: string, maxDepth: number, longStrings?: string[]): string {
  let rewritten = '';
  let copiedTo = 0;
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const next = text.charCodeAt(at);
    if (next === QUOTE) {
      const start = at;
      at = closingQuote(text, start);
      if (longStrings && at - start > LONG_TEXT && !isBeforeColon(text, at + 1)) {
        rewritten += `${text.slice(copiedTo, start)}"${MARK}@${longStrings.length}"`;
        copiedTo = at + 1;
        longStrings.push(text.slice(start, copiedTo));
      }
    } else if (next === OPEN_LIST || next === OPEN_MAP) {
      if (++depth > maxDepth) throw new JsonTooDeepError(maxDepth);
    } else if (next === CLOSE_LIST || next === CLOSE_MAP) {
      depth--;
    } else if (next === MINUS || (next >= ZERO && next <= NINE)) {
      const end = endOfDigits(text, at + 1);
      if (end - at <= SAFE_DIGITS && !EXPONENTS.includes(text.charCodeAt(end))) {
        at = end - 1;
        continue;
      }
      NUMBER.lastIndex = at;
      const literal = NUMBER.exec(text)?.[0];
      if (literal === undefined) continue;
      // Quoting a number before a colon would turn it into a key, and make invalid JSON valid.
      if (!isSafeNumber(literal) && !isBeforeColon(text, at + literal.length)) {
        rewritten += `${text.slice(copiedTo, at)}"${MARK}${literal}"`;
        copiedTo = at + literal.length;
      }
      at += literal.length - 1;
    }
  }
  return copiedTo === 0 ? text : rewritten + text.slice(copiedTo);
}

function parseLongString(json: string, known: Encodings): string {
  const text = JSON.parse(json) as string;
  // Without these escapes, it is written just as JSON.stringify would write it.
  const isUsual = !json.includes('\\u') && !json.includes('\\/') && json.isWellFormed();
  if (isUsual) known.set(text, Buffer.from(json));
  return text;
}

/**
 * JSON.parse that keeps every number's value. Throws SyntaxError or JsonTooDeepError. It adds long
 * strings to `known`, which spares encoding them again.
 */
export function parseJson(text: string, maxDepth = MAX_JSON_DEPTH, known?: Encodings): unknown {
  const longStrings: string[] = [];
  const marked = markValues(text, maxDepth, known && longStrings);
  if (marked === text) return JSON.parse(text);
  try {
    const texts = known ? longStrings.map((json) => parseLongString(json, known)) : [];
    return revive(JSON.parse(marked), (name) =>
      name.startsWith('@') ? texts[Number(name.slice(1))] : new ExactNumber(name),
    );
  } catch {
    // Parsing the original text throws an error that does not reveal the mark.
    return JSON.parse(text);
  }
}

/** JSON.stringify for values from parseJson. */
export function stringifyJson(value: unknown, indent?: number): string {
  const before = ExactNumber.written;
  const json = JSON.stringify(value, null, indent);
  return ExactNumber.written === before ? json : restoreExactNumbers(json);
}

export function isJsonObject(value: unknown): value is JsonObject {
  if (typeof value !== 'object' || value === null) return false;
  return !Array.isArray(value) && !(value instanceof ExactNumber);
}

/** Parses the text, or returns undefined if it is not a JSON object. */
export function parseJsonObject(text: string): JsonObject | undefined {
  try {
    const value = parseJson(text);
    return isJsonObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

const VALUE_BYTES = 16;
const CONTAINER_BYTES = 48;
const SHORT_TEXT = 4096;
// One character beyond Latin-1 makes every character of a string take two bytes.
const WIDE = /[\u0100-\uffff]/;

/** Roughly the bytes that a parsed value takes: its text, or far more for many small values. */
export function weigh(value: unknown): number {
  if (typeof value === 'string') {
    return VALUE_BYTES + value.length * (value.length > SHORT_TEXT && WIDE.test(value) ? 2 : 1);
  }
  if (typeof value !== 'object' || value === null) return VALUE_BYTES;
  let weight = CONTAINER_BYTES;
  if (Array.isArray(value)) {
    for (const item of value) weight += weigh(item);
  } else {
    for (const key in value) weight += key.length + weigh((value as JsonObject)[key]);
  }
  return weight;
}

/**
 * The top level of a JSON text, with whatever is nested in it left out, or undefined if even that
 * is over `maxBytes`. It is one quick pass, however the text is nested.
 */
export function topLevelOf(json: Buffer, maxBytes: number): Buffer | undefined {
  const kept = Buffer.allocUnsafe(maxBytes);
  let length = 0;
  let depth = 0;
  let isInString = false;
  let isEscaped = false;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at] as number;
    const before = depth;
    if (isInString) {
      isInString = isEscaped || byte !== QUOTE;
      isEscaped = !isEscaped && byte === BACKSLASH;
    } else if (byte === QUOTE) {
      isInString = true;
    } else if (byte === OPEN_LIST || byte === OPEN_MAP) {
      depth++;
    } else if (byte === CLOSE_LIST || byte === CLOSE_MAP) {
      depth--;
    }
    if (before > 1 && depth > 1) continue;
    if (length === maxBytes) return undefined;
    kept[length++] = byte;
  }
  return kept.subarray(0, length);
}
