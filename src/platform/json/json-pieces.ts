// Large content is written several times: to the service, for storage, and in a task's history.
// Encoding is most of its cost, so each large value is encoded once, and its bytes are reused.

import { ExactNumber, MARK, stringifyJson, type Encodings } from './json.js';
import { Pieces } from './pieces.js';
import { LONG_TEXT } from './scan.js';

const PLACEHOLDER = new RegExp(`"${MARK}@(\\d+)"`);
// Roughly the JSON of a number, or of the punctuation around any value.
const VALUE_LENGTH = 8;

/** Replaces each large value with a placeholder, copying only the containers above it. */
function withPlaceholders(
  value: unknown,
  known: Encodings,
  largeLength: number,
  placeholderFor: (large: unknown) => string,
): unknown {
  let length = 0;
  const visit = (node: unknown): unknown => {
    const start = length;
    length += VALUE_LENGTH;
    if (typeof node === 'string') {
      length += node.length;
      return node.length > largeLength ? placeholderFor(node) : node;
    }
    if (typeof node !== 'object' || node === null || node instanceof ExactNumber) return node;
    if (known.has(node)) return placeholderFor(node);
    const copy = Array.isArray(node) ? visitList(node) : visitMap(node as Record<string, unknown>);
    return copy ?? (length - start > largeLength ? placeholderFor(node) : node);
  };
  const visitList = (list: unknown[]): unknown[] | undefined => {
    let copy: unknown[] | undefined;
    for (let at = 0; at < list.length; at++) {
      const item = visit(list[at]);
      if (item !== list[at]) (copy ??= [...list])[at] = item;
    }
    return copy;
  };
  const visitMap = (map: Record<string, unknown>): object | undefined => {
    let copy: Record<string, unknown> | undefined;
    for (const key in map) {
      const field = visit(map[key]);
      if (field !== map[key]) (copy ??= { ...map })[key] = field;
    }
    return copy;
  };
  return visit(value);
}

/**
 * The UTF-8 of stringifyJson(value), in pieces. Large values are taken from `known`, or added to
 * it, and so must not change afterwards. Any value over a quarter of `weight` counts as large.
 */
export function jsonPieces(value: unknown, known: Encodings, weight: number): Pieces {
  const large: Buffer[] = [];
  const frame = withPlaceholders(value, known, Math.min(LONG_TEXT, weight / 4), (content) => {
    const bytes = known.get(content) ?? Buffer.from(stringifyJson(content));
    known.set(content, bytes);
    return `${MARK}@${large.push(bytes) - 1}`;
  });
  const buffers = stringifyJson(frame)
    .split(PLACEHOLDER)
    .map((text, at) => (at % 2 === 0 ? Buffer.from(text) : (large[Number(text)] as Buffer)));
  return new Pieces(buffers);
}
