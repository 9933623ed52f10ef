// JSON as CEL sees it.

import { celMap, type CelInput, type CelMap } from '@bufbuild/cel';
import { compareNumber, splitNumber } from 'lossless-json';
import { ExactNumber } from '../../platform/json/json.js';

const MAX_INTEGER_DIGITS = 100;

/** Converts a number that a double cannot hold exactly to a value that compares in the same way. */
function exactly(literal: string): bigint | number {
  const { sign, digits, exponent } = splitNumber(literal);
  if (digits.length <= exponent + 1 && exponent < MAX_INTEGER_DIGITS) {
    return BigInt(sign + digits.padEnd(exponent + 1, '0'));
  }
  const rounded = Number(literal);
  if (!Number.isFinite(rounded)) return rounded;
  // Rounding would make 500.00000000000000001 equal to 500, so the result is moved one step in the
  // direction of the exact value.
  const step = Math.max(Math.abs(rounded) * Number.EPSILON, Number.MIN_VALUE);
  return rounded + step * compareNumber(literal, String(rounded));
}

/** The library's own method takes a key whose value is null for one that is absent. */
function hasKey(this: CelMap, key: Parameters<CelMap['has']>[0]): boolean {
  return this.get(key) !== undefined;
}

/** Objects become Maps, because the library gives keys such as `constructor` a meaning. */
export function toCel(value: unknown): CelInput {
  if (value instanceof ExactNumber) return exactly(value.literal);
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
    return exactly(String(value));
  }
  if (Array.isArray(value)) return value.map(toCel);
  if (typeof value !== 'object' || value === null) return (value ?? null) as CelInput;
  const fields = new Map<string, CelInput>();
  for (const [key, field] of Object.entries(value)) fields.set(key, toCel(field));
  const map = celMap(fields);
  map.has = hasKey;
  return map;
}
