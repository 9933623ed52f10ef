// One quick pass over a JSON text, for what JSON.parse does not tell: how deep it is, which numbers
// a double would change, and which large values can be sent on without being encoded again.

import { isSafeNumber } from 'lossless-json';

/** A value whose JSON has more characters than this is worth encoding only once. */
export const LONG_TEXT = 16_384;

export class JsonTooDeepError extends Error {
  constructor(maxDepth: number) {
    super(`the JSON is nested over ${maxDepth} deep`);
  }
}

export interface Span {
  start: number;
  end: number;
}

/** A value that has no whitespace, and whose numbers are as stringifyJson writes them. */
export interface LargeValue extends Span {
  /** How many keys are written in it. It has fewer once parsed if a key was repeated. */
  keys: number;
}

export interface Findings {
  exactNumbers: Span[];
  /** Only the innermost, so none contains another. */
  largeValues: LargeValue[];
}

const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const COLON_NEXT = /\s*:/y;
const code = (character: string): number => character.charCodeAt(0);
const [QUOTE, BACKSLASH, MINUS, ZERO, NINE] = [0x22, 0x5c, code('-'), code('0'), code('9')];
const [OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP] = [code('['), code(']'), code('{'), code('}')];
const [POINT, COLON, SPACE, EXPONENTS] = [code('.'), code(':'), code(' '), [code('e'), code('E')]];
// A double holds any number of this many digits.
const SAFE_DIGITS = 15;
// JavaScript writes a number below a millionth with an exponent.
const TINY = /-?0\.0{6}/y;

function matchesAt(pattern: RegExp, text: string, at: number): boolean {
  pattern.lastIndex = at;
  return pattern.test(text);
}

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

/** Whether JavaScript surely writes these digits the same way, which spares converting them. */
function isPlainNumber(text: string, start: number, end: number): boolean {
  if (end - start > SAFE_DIGITS || EXPONENTS.includes(text.charCodeAt(end))) return false;
  if (text.charCodeAt(end - 1) === ZERO) return end - start === 1;
  return end - start <= '0.000000'.length || !matchesAt(TINY, text, start);
}

/** Throws JsonTooDeepError. Other mistakes are left for JSON.parse to find. */
export function scanJson(text: string, maxDepth: number): Findings {
  const exactNumbers: Span[] = [];
  const largeValues: LargeValue[] = [];
  // For each open container, where it starts and how many keys came before it.
  const starts: number[] = [];
  const keysBefore: number[] = [];
  let keys = 0;
  // A container that starts before this is not a LargeValue, as it holds one or is written loosely.
  let earliestStart = 0;
  // A span is later replaced by a string, which before a colon would make invalid JSON valid.
  const isKey = (end: number): boolean => matchesAt(COLON_NEXT, text, end);
  const noteIfLarge = (start: number, end: number, keysInside: number): void => {
    if (end - start <= LONG_TEXT || start < earliestStart || isKey(end)) return;
    largeValues.push({ start, end, keys: keysInside });
    earliestStart = end;
  };

  for (let at = 0; at < text.length; at++) {
    const next = text.charCodeAt(at);
    if (next === QUOTE) {
      const start = at;
      at = closingQuote(text, start);
      noteIfLarge(start, at + 1, 0);
    } else if (next === COLON) {
      keys++;
    } else if (next === OPEN_LIST || next === OPEN_MAP) {
      if (starts.push(at) > maxDepth) throw new JsonTooDeepError(maxDepth);
      keysBefore.push(keys);
    } else if (next === CLOSE_LIST || next === CLOSE_MAP) {
      noteIfLarge(starts.pop() ?? at, at + 1, keys - (keysBefore.pop() ?? keys));
    } else if (next === MINUS || (next >= ZERO && next <= NINE)) {
      const digitsEnd = endOfDigits(text, at + 1);
      if (isPlainNumber(text, at, digitsEnd)) {
        at = digitsEnd - 1;
      } else if (matchesAt(NUMBER, text, at)) {
        const end = NUMBER.lastIndex;
        const literal = text.slice(at, end);
        if (String(Number(literal)) !== literal) {
          if (isSafeNumber(literal) || isKey(end)) earliestStart = end;
          else exactNumbers.push({ start: at, end });
        }
        at = end - 1;
      }
    } else if (next <= SPACE) {
      earliestStart = at;
    }
  }
  return { exactNumbers, largeValues };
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
