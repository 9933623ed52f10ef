import { z } from 'zod';
import { LimitError, parseLimits } from '../limits.js';
import { isStorable, parseTime, type Direction } from '../times.js';

/** Makes a function that reports a problem at a key, or at a path of keys. */
export function complainTo(context: z.RefinementCtx) {
  return (at: string | (string | number)[], message: string): never => {
    context.addIssue({ code: 'custom', path: [at].flat(), message });
    return z.NEVER;
  };
}

function writtenTime(direction: Direction, relative: string) {
  const expected = `a date (2027-01-31), a timestamp (2027-01-31T09:00Z) or ${relative}`;
  return z
    .string()
    .trim()
    .min(1)
    .max(64)
    .describe(`Either ${expected}. UTC unless it has an offset.`)
    .transform((written, context) => {
      const time = parseTime(written, direction, 'utc', new Date());
      if (time && isStorable(time)) return time;
      context.addIssue(`expected ${expected}, from 1970 on; got ${JSON.stringify(written)}`);
      return z.NEVER;
    });
}

export const pastTime = writtenTime(-1, 'an age (2h, 7d)');
export const endTime = writtenTime(1, 'a length from now (14d)').refine(
  (time) => time.getTime() > Date.now(),
  'expected a time in the future',
);

export const timestamp = z.iso.datetime();
export const count = z.int().nonnegative();
export const amount = z.string().describe('A decimal in the unit of the gateway, such as 0.0125.');
export const API_KEY = /ost_[0-9A-Za-z]{40}[0-9a-f]{8}/g;
/** A credential's id, or the key itself, of which only the id is kept. */
export const idOrKey = z.string().min(1).max(1200);
/**
 * An account, subject or client id, exactly as issued. It may be stored, so it must not be a key.
 */
export const id = idOrKey.refine((text) => !text.match(API_KEY), 'expected an id; got an API key');
export const name = z.string().trim().normalize('NFC').min(1).max(128);
export const reason = z.string().trim().max(2000).describe('Why; kept in the record of changes.');

/** One value, or a list of them. */
export function oneOrMore<T extends z.ZodType>(item: T) {
  const asList = (value: unknown): unknown => (typeof value === 'string' ? [value] : value);
  return z.preprocess(asList, z.array(item));
}

export const limits = oneOrMore(z.string()).transform((written, context) => {
  try {
    return parseLimits(written);
  } catch (error) {
    if (!(error instanceof LimitError)) throw error;
    context.addIssue(error.message);
    return z.NEVER;
  }
});

/** A body's field that may be left out. Many clients write null for that. */
export function omissible<Schema extends z.ZodType>(schema: Schema) {
  return schema
    .nullable()
    .transform((value) => value ?? undefined)
    .optional();
}

/** Values separated by commas, or given by repeating the parameter. */
export function listOf<const Value extends string>(values: readonly Value[]) {
  return z
    .union([z.string(), z.array(z.string())])
    .describe(`One or more of ${values.join(', ')}, separated by commas.`)
    .transform((written) => [written].flat().flatMap((item) => item.split(',')))
    .transform((items) => [...new Set(items.map((item) => item.trim()))])
    .pipe(z.array(z.enum(values)));
}

export const MAX_PAGE_SIZE = 1000;

export function pageSize(usual: number, most = MAX_PAGE_SIZE) {
  return z.coerce.number<number | string>().int().min(1).max(most).default(usual);
}

export const paging = {
  limit: pageSize(50),
  cursor: z.string().min(1).optional().describe('The `next` of the page before.'),
  format: z
    .enum(['json', 'csv', 'ndjson'])
    .default('json')
    .describe('csv and ndjson stream every match, whatever `limit` is.'),
};

export const timeRange = {
  from: pastTime.optional().describe('Inclusive. A date, a timestamp or an age such as 2h.'),
  to: pastTime.optional().describe('Exclusive. A date, a timestamp or an age such as 2h.'),
};

export function checkRange({ from, to }: { from?: Date; to?: Date }, context: z.RefinementCtx) {
  if (from === undefined || to === undefined || from <= to) return;
  complainTo(context)('to', 'expected a time after `from`');
}

export function pageOf<Item extends z.ZodType>(item: Item) {
  return z.object({ items: z.array(item), next: z.string().nullable() });
}

export interface Page<Item> {
  items: Item[];
  next: string | null;
}

export const noParameters = z.strictObject({});
export const reasonQuery = z.strictObject({ reason: reason.optional() });

/** RFC 9457. */
export const problem = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  detail: z.string(),
  code: z
    .string()
    .optional()
    .describe(
      'no_such_route: this listener does not have the route. token_expired: get a new token.',
    ),
  errors: z.array(z.object({ field: z.string(), message: z.string() })).optional(),
});
export type Problem = z.infer<typeof problem>;

/** One line of a reply that streams its progress. The last line is a result or a problem. */
export type ProgressLine<Progress, Result> =
  { progress: Progress } | { result: Result } | { problem: Problem };
