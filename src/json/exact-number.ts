import { randomBytes } from 'node:crypto';

// Node 20 has no JSON.rawJSON, so an exact number crosses JSON.parse and JSON.stringify as a
// string with this unguessable prefix, which is taken out again before the text leaves.
const MARK = `#${randomBytes(12).toString('hex')}#`;
const MARKED = new RegExp(`"${MARK}([-+.\\deE]+)"`, 'g');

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

/** The JSON string that stands for a number until reviveExactNumbers. */
export function markNumber(literal: string): string {
  return `"${MARK}${literal}"`;
}

/** Turns the marked strings in a parsed value into exact numbers. May change the value. */
export function reviveExactNumbers(value: unknown): unknown {
  if (typeof value === 'string') {
    return value.startsWith(MARK) ? new ExactNumber(value.slice(MARK.length)) : value;
  }
  if (Array.isArray(value)) return value.map(reviveExactNumbers);
  if (typeof value !== 'object' || value === null) return value;
  const fields = value as Record<string, unknown>;
  for (const key of Object.keys(fields)) fields[key] = reviveExactNumbers(fields[key]);
  return fields;
}

/** Finishes the output of JSON.stringify, ours or a library's, by unquoting its exact numbers. */
export function restoreExactNumbers(json: string): string {
  return json.replace(MARKED, '$1');
}
