// What a skill costs, and what one call of it is charged. Calls and replay share this arithmetic.

import { z } from 'zod';
import {
  AmountError,
  formatAmount,
  MILLIONTHS,
  parseAmount,
  parseDecimal,
  type Ratio,
} from './amounts.js';
import type { WrittenCost } from './schemas/about.js';
import { complainTo } from './schemas/common.js';

/** The price for one of a quantity, such as one token, in whole units rather than millionths. */
export interface Price extends Ratio {
  written: string;
}

/** `max` and `base` are in millionths. A plain `cost: N` sets both to N. */
export interface Cost {
  max: number;
  base: number;
  /** Prices by the quantity's dotted path in the reply. `|` separates alternative paths. */
  per: ReadonlyMap<string, Price>;
}

/** The figures that a reply gave, by path. Each is finite and not negative. */
export type Quantities = Readonly<Record<string, number>>;

export interface Charge {
  /** In millionths. */
  cost: number;
  /** Some of the figures that the cost depends on were missing. */
  estimated: boolean;
}

/** What the ledger records of a call's price when it ends. */
export interface Bill {
  billable: boolean;
  /** Absent if the skill has no cost. */
  charge?: Charge;
  /** The figures that the charge was worked out from, estimates included. */
  quantities?: Quantities;
}

/** Tokens that were sent or received can be estimated from text. Any other quantity cannot. */
export type QuantityKind = 'input' | 'output' | 'other';

export function kindOfQuantity(path: string): QuantityKind {
  if (!/token/i.test(path)) return 'other';
  return /input|prompt/i.test(path) ? 'input' : 'output';
}

/** Whether a call with this outcome was stopped while its service worked. */
export function endsEarly(outcome: string): boolean {
  return outcome === 'canceled' || outcome === 'cut_short';
}

/** What a billable call with these figures costs, in millionths. A missing figure counts as 0. */
export function priceOf(cost: Cost, quantities?: Quantities | null): number {
  let [numerator, denominator] = [0n, 1n];
  for (const [path, price] of cost.per) {
    const figure = quantities?.[path];
    // A number's shortest text is what the reply wrote, so 0.1 counts as exactly a tenth.
    const quantity = typeof figure === 'number' && parseDecimal(String(figure));
    if (!quantity) continue;
    const divisor = quantity.denominator * price.denominator;
    numerator = numerator * divisor + quantity.numerator * price.numerator * denominator;
    denominator *= divisor;
  }
  const measured = (numerator * MILLIONTHS + denominator - 1n) / denominator;
  const sum = BigInt(cost.base) + measured;
  return sum < cost.max ? Number(sum) : cost.max;
}

const MAX_QUANTITIES = 16;

/** A JSON number is read as its shortest text, which is what was typed, up to 15 digits. */
const numeral = (expected: string) =>
  z.union([z.string(), z.number()], `expected ${expected}`).transform(String);

const amount = numeral('an amount, such as 0.25').transform((written, context) => {
  try {
    return parseAmount(written);
  } catch (error) {
    if (!(error instanceof AmountError)) throw error;
    context.addIssue(error.message);
    return z.NEVER;
  }
});

const price = numeral('a price after a dotted path, as in usage.tokens: 0.01').transform(
  (written, context): Price => {
    const [of = '', per = '1', ...more] = written.split('/');
    const [charge, lot] = [parseDecimal(of), parseDecimal(per)];
    // Some countries write 1000 as 1.000, and 3/1.000 would charge a thousand times too much.
    if (!charge || !lot || lot.numerator === 0n || per.includes('.') || more.length > 0) {
      const expected = 'a price in digits, such as 0.01, or 3/1000000 for 3 a million';
      context.addIssue(`expected ${expected}; got ${JSON.stringify(written)}`);
      return z.NEVER;
    }
    return {
      written: written.replace(/\s/g, ''),
      numerator: charge.numerator * lot.denominator,
      denominator: charge.denominator * lot.numerator,
    };
  },
);

const DOTTED_PATH = /^(?!\$)[^\s.\p{C}[\]]+(\.[^\s.\p{C}[\]]+)*$/u;

const path = z
  .string()
  .max(200, 'expected a path of at most 200 characters')
  .refine(
    (places) => places.split('|').every((place) => DOTTED_PATH.test(place)),
    'expected a dotted path with no spaces, such as usage.tokens or choices.0.tokens',
  );

export const measuredCost = z
  .strictObject(
    {
      max: amount
        .nullish()
        .describe('The most that one call may cost. A running call holds this much.'),
      base: amount.nullish().describe('What every billable call costs at least.'),
      per: z
        .record(path, price)
        .nullish()
        .describe('The price of each quantity, by its path in the reply; at most 16.'),
    },
    { error: 'expected an amount, or the keys max, base and per' },
  )
  .transform(({ max, base, per }, context): Cost => {
    const complain = complainTo(context);
    const prices = new Map(Object.entries(per ?? {}));
    const most = max ?? (prices.size === 0 ? base : undefined);
    if (typeof most !== 'number') {
      const why = 'which a call holds while it runs, so that no budget is overshot';
      return complain('max', `expected max, the most that one call may cost, ${why}`);
    }
    if (prices.size > MAX_QUANTITIES) {
      return complain('per', `expected at most ${MAX_QUANTITIES} quantities`);
    }
    const least = base ?? (prices.size === 0 ? most : 0);
    if (least > most) return complain('base', `expected at most max (${formatAmount(most)})`);
    return { max: most, base: least, per: prices };
  });

const plainCost = amount.transform((each): Cost => ({ max: each, base: each, per: new Map() }));

/** This is not a zod union, whose error would not say what is wrong with the intended form. */
export const costSchema = z
  .unknown()
  .describe('An amount such as "0.002", or { max, base, per }, as in the configuration file.')
  .transform((written, context) => {
    const result = (typeof written === 'object' ? measuredCost : plainCost).safeParse(written);
    if (result.success) return result.data;
    for (const issue of result.error.issues) context.addIssue({ ...issue });
    return z.NEVER;
  });

/** The inverse of costSchema. */
export function formatCost({ max, base, per }: Cost): WrittenCost {
  if (per.size === 0 && max === base) return formatAmount(max);
  const prices = Object.fromEntries([...per].map(([path, { written }]) => [path, written]));
  return { max: formatAmount(max), base: formatAmount(base), per: prices };
}
