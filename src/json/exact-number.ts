import { randomBytes } from 'node:crypto';

// Node 20 has no JSON.rawJSON, so an exact number crosses JSON.parse and JSON.stringify as a
// string with this unguessable prefix, which is taken out again before the text leaves.
const MARK = `#${randomBytes(12).toString('hex')}#`;
const MARKED = new RegExp(`"${MARK}([-+.\\deE]+)"`, 'g');

/** A JSON number that a double would change, such as a 64-bit id or a long decimal. */
export class ExactNumber {
  constructor(readonly literal: string) {}

  toJSON(): string {
    return MARK + this.literal;
  }

  toString(): string {
    return this.literal;
  }
}

/** A JSON.parse reviver that turns marked strings into exact numbers. */
export function reviveExactNumber(_key: string, value: unknown): unknown {
  const isMarked = typeof value === 'string' && value.startsWith(MARK);
  return isMarked ? new ExactNumber(value.slice(MARK.length)) : value;
}

/** Finishes the output of JSON.stringify, ours or a library's, by unquoting its exact numbers. */
export function restoreExactNumbers(json: string): string {
  return json.includes(MARK) ? json.replace(MARKED, '$1') : json;
}
