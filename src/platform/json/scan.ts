// One quick pass over JSON's bytes, for what JSON.parse does not tell: how deep it is, which numbers
// a double would change, and which large values can be sent on without being encoded again.

import { isNumber, isSafeNumber } from 'lossless-json';
import { isSurelyShortest } from './shortest-decimal.js';

/** A value whose JSON has more bytes than this is worth encoding only once. */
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

const code = (character: string): number => character.charCodeAt(0);
const [QUOTE, BACKSLASH, MINUS, ZERO, NINE] = [0x22, 0x5c, code('-'), code('0'), code('9')];
const [OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP] = [code('['), code(']'), code('{'), code('}')];
const [POINT, COLON, SPACE, PLUS] = [code('.'), code(':'), code(' '), code('+')];
const [SMALL_E, CAPITAL_E] = [code('e'), code('E')];
// For this many bytes, a loop is quicker than a call into Node.
const SHORT_RUN = 48;

function closingQuote(json: Buffer, opening: number): number {
  let searchFrom = opening + SHORT_RUN;
  for (let at = opening + 1; at < json.length; at++) {
    if (at > searchFrom) {
      const quote = json.indexOf(QUOTE, at);
      if (quote === -1) break;
      // The loop goes on from the backslashes before that quote, since they may escape it.
      const searchedFrom = at;
      for (at = quote; at > searchedFrom && json[at - 1] === BACKSLASH;) at--;
      searchFrom = quote + SHORT_RUN;
    }
    if (json[at] === QUOTE) return at;
    if (json[at] === BACKSLASH) at++;
  }
  return json.length;
}

/** Where the digits and points that start here end. */
function endOfDigits(json: Buffer, at: number): number {
  for (; at < json.length; at++) {
    const byte = json[at] as number;
    if (byte !== POINT && (byte < ZERO || byte > NINE)) break;
  }
  return at;
}

/** Where the exponent that starts here ends, which is here if there is none. */
function endOfExponent(json: Buffer, at: number): number {
  if (json[at] !== SMALL_E && json[at] !== CAPITAL_E) return at;
  return endOfDigits(json, json[at + 1] === PLUS || json[at + 1] === MINUS ? at + 2 : at + 1);
}

/** A span is later replaced by a string, which before a colon would make invalid JSON valid. */
function isKey(json: Buffer, end: number): boolean {
  while (end < json.length && (json[end] as number) <= SPACE) end++;
  return json[end] === COLON;
}

/** Throws JsonTooDeepError. Other mistakes are left for JSON.parse to find. */
export function scanJson(json: Buffer, maxDepth: number): Findings {
  const exactNumbers: Span[] = [];
  const largeValues: LargeValue[] = [];
  // For each open container, where it starts and how many keys came before it.
  const starts: number[] = [];
  const keysBefore: number[] = [];
  let keys = 0;
  // A container that starts before this is not a LargeValue, as it holds one or is written loosely.
  let earliestStart = 0;
  const noteIfLarge = (start: number, end: number, keysInside: number): void => {
    if (end - start <= LONG_TEXT || start < earliestStart || isKey(json, end)) return;
    largeValues.push({ start, end, keys: keysInside });
    earliestStart = end;
  };

  for (let at = 0; at < json.length; at++) {
    const next = json[at] as number;
    if (next === QUOTE) {
      const start = at;
      at = closingQuote(json, start);
      if (at === json.length) break;
      noteIfLarge(start, at + 1, 0);
    } else if (next === COLON) {
      keys++;
    } else if (next === OPEN_LIST || next === OPEN_MAP) {
      if (starts.push(at) > maxDepth) throw new JsonTooDeepError(maxDepth);
      keysBefore.push(keys);
    } else if (next === CLOSE_LIST || next === CLOSE_MAP) {
      noteIfLarge(starts.pop() ?? at, at + 1, keys - (keysBefore.pop() ?? keys));
    } else if (next === MINUS || (next >= ZERO && next <= NINE)) {
      const start = at;
      const digitsStart = next === MINUS ? start + 1 : start;
      const digitsEnd = endOfDigits(json, digitsStart);
      const end = endOfExponent(json, digitsEnd);
      at = end - 1;
      const mayBeMinusZero = next === MINUS && json[at] === ZERO;
      if (end === digitsEnd && !mayBeMinusZero && isSurelyShortest(json, digitsStart, end))
        continue;
      const literal = json.toString('latin1', start, end);
      if (String(Number(literal)) === literal) continue;
      if (!isNumber(literal) || isSafeNumber(literal) || isKey(json, end)) earliestStart = end;
      else exactNumbers.push({ start, end });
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
