// Patterns, formats and recursive references can take exponential time on input that a caller
// chooses. A time limit stops them, but costs more than most checks. So a check first runs without
// one, and gives up before any step whose worst case would take it past a small allowance.

import type { Ajv, Options } from 'ajv';

/** The work allowed without a time limit, in regular expression steps of a few nanoseconds. */
const ALLOWANCE = 500_000;
const STEPS_TO_READ_A_CHARACTER = 4;
const LEAST_STEPS_OF_A_REFERENCE = 1000;
const QUICK_FORMATS = /^(date|time|uuid|int|float|double)/;
const GIVING_UP = new Error('the check may be slow');

/** The keyword that a schema needs beside each reference, so that following it is counted. */
export const COUNTED = 'ostiary:counted';

let stepsLeft = Infinity;
let stepsOfAReference = 0;

function spend(steps: number): void {
  if (stepsLeft !== Infinity && (stepsLeft -= steps) < 0) throw GIVING_UP;
}

/** Runs `check` on input of about `length` characters. Returns false if it gave up as too slow. */
export function ranQuickly(check: () => void, length: number): boolean {
  stepsLeft = ALLOWANCE;
  // The schema behind a reference may read the whole input.
  stepsOfAReference = Math.max(LEAST_STEPS_OF_A_REFERENCE, length * STEPS_TO_READ_A_CHARACTER);
  try {
    check();
    return true;
  } catch (error) {
    if (error !== GIVING_UP) throw error;
    return false;
  } finally {
    stepsLeft = Infinity;
  }
}

/** The most steps that backtracking can take on a text of some length. */
function worstCaseOf(pattern: string): (length: number) => number {
  const outline = pattern
    .replace(/\\[pPu]\{[^}]*\}|\\[^1-9k]|\[(?:\\.|[^\\\]])*\]/gs, 'x')
    .replaceAll('(?', '(');
  // A repeated group or a back-reference can take exponential time.
  if (/\)[*+{]|\\/.test(outline)) return () => Infinity;
  const count = (mark: RegExp): number => outline.match(mark)?.length ?? 0;
  const isAnchored = outline.startsWith('^') && !outline.includes('|');
  // Each quantifier can stop anywhere in the text, and an unanchored match can start anywhere.
  const repeats = count(/[*+,]/g) + (isAnchored ? 0 : 1);
  const choices = 2 ** count(/[?|]/g);
  return (length) => choices * (length + 1) ** repeats * (length + pattern.length);
}

export const countedRegExp: NonNullable<Options['code']>['regExp'] = Object.assign(
  (pattern: string, flags: string) => {
    const expression = new RegExp(pattern, flags);
    const worstCase = worstCaseOf(pattern);
    return {
      test(text: string): boolean {
        spend(worstCase(text.length));
        return expression.test(text);
      },
      // Ajv uses this as the pattern's cache key.
      toString: () => String(expression),
    };
  },
  { code: 'countedRegExp' },
);

/** Makes a validator count its references and formats. */
export function countSteps(ajv: Pick<Ajv, 'addKeyword' | 'addFormat' | 'formats'>): void {
  const follow = (): boolean => {
    spend(stepsOfAReference);
    return true;
  };
  ajv.addKeyword({ keyword: COUNTED, before: '$dynamicAnchor', errors: false, validate: follow });
  for (const [name, format] of Object.entries(ajv.formats)) {
    if (QUICK_FORMATS.test(name)) continue;
    const definition = typeof format === 'object' && 'validate' in format ? format : undefined;
    const test = definition?.validate ?? format;
    if (!(test instanceof RegExp) && typeof test !== 'function') continue;
    ajv.addFormat(name, (text: string): boolean => {
      spend(Infinity);
      return test instanceof RegExp ? test.test(text) : (test as (text: string) => boolean)(text);
    });
  }
}
