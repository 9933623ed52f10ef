import { isAscii } from 'node:buffer';
import { randomBytes } from 'node:crypto';
import { LONG_TEXT, scanJson, type LargeValue, type Span } from './scan.js';

// Node 20 has no JSON.rawJSON, so an exact number crosses JSON.parse and JSON.stringify as a
// string with this unguessable prefix, which is taken out again before the text leaves.
export const MARK = `#${randomBytes(12).toString('hex')}#`;
const MARKED = new RegExp(`"${MARK}([-+.\\deE]+)"`, 'g');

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

/** A part of the text that is parsed apart from the rest. */
interface Parsed extends Span {
  value: unknown;
}

/** Parses `whole`, in which each of `parts` is taken as it was parsed already. */
function parseAround(json: Buffer, whole: Span, parts: Parsed[]): unknown {
  let marked = '';
  let copiedTo = whole.start;
  for (const [index, { start, end }] of parts.entries()) {
    marked += `${json.toString('utf8', copiedTo, start)}"${MARK}${index}"`;
    copiedTo = end;
  }
  const value: unknown = JSON.parse(marked + json.toString('utf8', copiedTo, whole.end));
  return parts.length === 0 ? value : revive(value, (index) => parts[Number(index)]!.value);
}

/** NaN if a key starts with a digit, because JavaScript may have moved it to the front. */
function countKeys(value: unknown): number {
  let count = 0;
  if (Array.isArray(value)) {
    for (const item of value) count += countKeys(item);
  } else if (isJsonObject(value)) {
    for (const key in value) count += key >= '0' && key < ':' ? NaN : 1 + countKeys(value[key]);
  }
  return count;
}

// eslint-disable-next-line no-control-regex -- JSON allows none of these in a string
const CONTROL_CHARACTER = /[\0-\x1f]/;

/** The value of a string without escapes, such as a file. JSON.parse would copy it once more. */
function plainString(json: Buffer, { start, end }: Span): string | undefined {
  const inside = json.subarray(start + 1, end - 1);
  if (json.toString('latin1', start, start + 1) !== '"' || inside.includes('\\')) return undefined;
  const text = inside.toString(isAscii(inside) ? 'latin1' : 'utf8');
  return CONTROL_CHARACTER.test(text) ? undefined : text;
}

/** Adds a large value's bytes to `known`, if they are exactly what stringifyJson would write. */
function keepEncoding(json: Buffer, large: LargeValue, value: unknown, known: Encodings): void {
  const bytes = json.subarray(large.start, large.end);
  if (bytes.includes('\\u') || bytes.includes('\\/')) return;
  // With a repeated key, a service could read another value than the one that was checked.
  if (countKeys(value) !== large.keys) return;
  // A view keeps all of its buffer in memory, and only the view's own length is counted.
  const isNearlyAll = json.buffer.byteLength - bytes.length <= LONG_TEXT;
  known.set(value, isNearlyAll ? bytes : Buffer.from(bytes));
}

const LONE_SURROGATE = /\p{Surrogate}/gu;

function bytesOf(source: string | Buffer): Buffer {
  if (typeof source !== 'string') {
    const hasByteOrderMark = source[0] === 0xef && source[1] === 0xbb && source[2] === 0xbf;
    return hasByteOrderMark ? source.subarray(3) : source;
  }
  if (source.isWellFormed()) return Buffer.from(source);
  // UTF-8 cannot hold half of a surrogate pair, but an escape can.
  return Buffer.from(source.replace(LONE_SURROGATE, (half) => JSON.stringify(half).slice(1, -1)));
}

/**
 * JSON.parse that keeps every number's value, for text or for valid UTF-8. Throws SyntaxError or
 * JsonTooDeepError. It adds large values to `known`, which spares encoding them again, so they must
 * not be changed afterwards.
 */
export function parseJson(
  source: string | Buffer,
  maxDepth = MAX_JSON_DEPTH,
  known?: Encodings,
): unknown {
  const json = bytesOf(source);
  const { exactNumbers, largeValues } = scanJson(json, maxDepth);
  const parsePlainly = (): unknown =>
    JSON.parse(typeof source === 'string' ? source : json.toString());
  if (exactNumbers.length === 0 && (!known || largeValues.length === 0)) return parsePlainly();
  let taken = 0;
  const numbersBefore = (place: number): Parsed[] => {
    const numbers: Parsed[] = [];
    for (; (exactNumbers[taken]?.start ?? Infinity) < place; taken++) {
      const { start, end } = exactNumbers[taken]!;
      numbers.push({ start, end, value: new ExactNumber(json.toString('latin1', start, end)) });
    }
    return numbers;
  };
  try {
    const parts = (known ? largeValues : []).flatMap((large) => {
      const earlier = numbersBefore(large.start);
      const value = plainString(json, large) ?? parseAround(json, large, numbersBefore(large.end));
      keepEncoding(json, large, value, known!);
      return [...earlier, { ...large, value }];
    });
    const whole = { start: 0, end: json.length };
    return parseAround(json, whole, [...parts, ...numbersBefore(whole.end)]);
  } catch {
    // Parsing the original text throws an error that does not reveal the mark.
    return parsePlainly();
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
