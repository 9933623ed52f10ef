import ms, { type StringValue } from 'ms';
import { z } from 'zod';
import { adviceOnDuration, parseDuration } from '../../contract/times.js';
import { isJsonObject } from '../../platform/json/json.js';

// Schemas for the configuration file's values. Every scalar arrives as text, as it was typed.
// A `title` names the type in the reference and the JSON Schema that `npm run docs` writes.

export const text = z.string().trim().min(1, 'expected some text');

export const MAX_NAME_LENGTH = 128;

export const name = text
  .normalize('NFC')
  .max(MAX_NAME_LENGTH, `expected a name of at most ${MAX_NAME_LENGTH} characters`)
  .regex(/^\P{C}*$/u, 'expected a name without control or invisible characters');

export const flag = z.stringbool({ error: 'expected true or false' });

export const count = text
  .regex(/^[1-9]\d{0,14}$/, 'expected a whole number of at least 1, in digits only')
  .meta({ title: 'number' })
  .transform(Number);

/** Written without brackets, words are still a list. One with a comma in it needs the brackets. */
export function words<T extends z.ZodType>(word: T) {
  return z.preprocess(
    (written) => (typeof written === 'string' ? written.trim().split(/[\s,]+/) : written),
    z.array(word),
  );
}

export const httpUrl = text
  .meta({ title: 'URL' })
  .refine(
    (url) => /^https?:\/\/\S+$/i.test(url) && URL.canParse(url),
    'expected a URL that starts with http:// or https:// and has no spaces',
  );

/** In milliseconds. `zero` is a word that may be written for 0. */
export function duration(least: StringValue, most: StringValue, zero?: string) {
  const range = `${least} to ${most}${zero ? `, or ${zero}` : ''}`;
  return text.meta({ title: `duration, ${range}` }).transform((written, context) => {
    if (written === zero) return 0;
    const milliseconds = parseDuration(written);
    if (milliseconds !== undefined && milliseconds >= ms(least) && milliseconds <= ms(most)) {
      return milliseconds;
    }
    const expected = `a duration with its unit, such as 30s or 24h, from ${range}`;
    context.addIssue(
      adviceOnDuration(written) ?? `expected ${expected}; got ${JSON.stringify(written)}`,
    );
    return z.NEVER;
  });
}

// An object lists the keys that look like whole numbers first, wherever they were written.
const writtenOrder = new WeakMap<object, string[]>();

export function rememberOrder(entries: object, keys: string[]): object {
  writtenOrder.set(entries, keys);
  return entries;
}

function inWrittenOrder(entries: unknown): unknown {
  if (!isJsonObject(entries)) return entries;
  const keys = writtenOrder.get(entries) ?? Object.keys(entries);
  return new Map(keys.map((key) => [key, entries[key]]));
}

/** Entries under names that the user chose. A Map, so that no name means anything to JavaScript. */
export function named<T extends z.ZodType>(value: T) {
  return z.preprocess(
    (entries, context) => {
      const keys = isJsonObject(entries) ? Object.keys(entries) : [];
      const seen = new Set<string>();
      for (const key of keys) {
        const tidied = key.trim().normalize();
        if (seen.has(tidied))
          context.addIssue({ code: 'custom', path: [key], message: 'is there twice' });
        seen.add(tidied);
      }
      return inWrittenOrder(entries);
    },
    z.map(name, value),
  );
}

/** A group of known keys. A key left empty counts as absent. */
export function section<Shape extends z.ZodRawShape>(shape: Shape) {
  const known = Object.keys(shape);
  const withoutEmpty = (value: unknown): unknown => {
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
    const isEmpty = ([key, item]: [string, unknown]): boolean =>
      item === null && known.includes(key);
    return Object.fromEntries(Object.entries(value).filter((entry) => !isEmpty(entry)));
  };
  const strict = z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `unknown key; expected one of ${known.join(', ')}`
        : undefined,
  });
  return z.preprocess(withoutEmpty, strict);
}
