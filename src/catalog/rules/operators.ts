// The operators and functions of a rule's `when`: CEL's own, its string extensions, and the
// replacements here. CEL was made for typed data, and a caller's JSON has whatever types it likes.

import {
  celEnv,
  celFunc,
  celList,
  CelScalar,
  celType,
  isCelList,
  isCelMap,
  isCelUint,
  listType,
  mapType,
  type CelList,
  type CelValue,
} from '@bufbuild/cel';
import { strings } from '@bufbuild/cel/ext';
import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';

const { BOOL, DOUBLE, DYN, INT, STRING } = CelScalar;
const LIST = listType(DYN);

/** Wraps the condition of every loop. No expression can spell this name. */
export const IN_TIME = '@in_time';
/** Replaces `has`. The library's version returns false, not an error, for a string or a list. */
export const HAS = '@has';
const LATE = new Error('the expression takes too long');

/** What an evaluation may spend before it is given up. */
export interface Allowance {
  /** On the clock of performance.now(). */
  deadline: number;
  /** Loop iterations that may run past the deadline, so a process pause cannot fail a short loop. */
  freeRounds: number;
  /** A match cannot be interrupted, so its worst case is counted first: characters × instructions. */
  matchSteps: number;
  hasRunOut?: boolean;
}

/** An allowance that bounds only the time of loops. */
export function allowanceOf(ms: number): Allowance {
  return { deadline: performance.now() + ms, freeRounds: 0, matchSteps: Infinity };
}

let allowance = allowanceOf(Infinity);

/** Operators have no context of their own, so the allowance is set before each evaluation. */
export function spendFrom(next: Allowance): void {
  allowance = next;
}

function giveUpIf(isSpent: boolean): void {
  allowance.hasRunOut ||= isSpent;
  if (allowance.hasRunOut) throw LATE;
}

const patterns = new LRUCache<string, RE2JS>({
  max: 500,
  memoMethod: (pattern) => RE2JS.compile(pattern),
});

/** Throws if it is not an RE2 pattern. */
export const compilePattern = (pattern: string): RE2JS => patterns.memo(pattern);

export const forgetPatterns = (): void => patterns.clear();

function matcherOf(pattern: string) {
  // The file's patterns were compiled when it loaded. A caller's own may take any time to compile.
  giveUpIf(!patterns.has(pattern) && allowance.matchSteps !== Infinity);
  const compiled = patterns.get(pattern) ?? RE2JS.compile(pattern);
  return {
    test(text: string): boolean {
      allowance.matchSteps -= text.length * compiled.programSize();
      giveUpIf(allowance.matchSteps < 0);
      return compiled.test(text);
    },
  };
}

const numberIn = (value: CelValue): CelValue => (isCelUint(value) ? value.value : value);
const isNumber = (value: unknown) => typeof value === 'number' || typeof value === 'bigint';
const standardEquals = celEnv().funcs.find('_==_')!;

/**
 * In CEL, values of different types are unequal. But a service may read "42" as 42, or ["prod"] as
 * "prod", so here such a comparison fails, and its rule takes the call.
 */
function equals(one: CelValue, other: CelValue): boolean {
  if (one === other) return true;
  if (one === null || other === null) return false;
  if (isNumber(numberIn(one)) && isNumber(numberIn(other))) return numberIn(one) == numberIn(other);
  if (celType(one).name !== celType(other).name) throw new Error('the types differ');
  if (typeof one !== 'object') return false;
  if (isCelList(one) && isCelList(other)) {
    return one.size === other.size && [...one].every((item, at) => equals(item, other.get(at)!));
  }
  if (isCelMap(one) && isCelMap(other)) {
    const isShared = ([key, item]: [Parameters<typeof other.get>[0], CelValue]): boolean =>
      other.get(key) !== undefined && equals(item, other.get(key)!);
    return one.size === other.size && [...one].every(isShared);
  }
  return standardEquals.call(0, undefined, [one, other]) === true;
}

// The library joins lists by nesting them, so reading the result of `map` or `filter` would take
// quadratic time, in one step that cannot be interrupted.
const joinedItems = new WeakMap<CelList, CelValue[]>();

function join(one: CelList, other: CelList): CelList {
  const items = (joinedItems.get(one) ?? [...one]).concat([...other]);
  const joined = celList(items);
  joinedItems.set(joined, items);
  return joined;
}

type Numeric = number | bigint;

// JavaScript compares a bigint with a double exactly, and the library rounds the bigint first.
const COMPARISONS: Record<string, (one: Numeric, other: Numeric) => boolean> = {
  '_<_': (one, other) => one < other,
  '_<=_': (one, other) => one <= other,
  '_>_': (one, other) => one > other,
  '_>=_': (one, other) => one >= other,
};

// JSON's numbers are doubles, so without these `args.amount * 100` would always fail.
const ARITHMETIC: Record<string, (one: number, other: number) => number> = {
  '_+_': (one, other) => one + other,
  '_-_': (one, other) => one - other,
  '_*_': (one, other) => one * other,
  '_/_': (one, other) => one / other,
  '_%_': (one, other) => one % other,
};

const mixedNumbers = (
  [
    [INT, DOUBLE],
    [DOUBLE, INT],
  ] as const
).flatMap((types) => [
  ...Object.entries(COMPARISONS).map(([name, compare]) => celFunc(name, types, BOOL, compare)),
  ...Object.entries(ARITHMETIC).map(([name, compute]) =>
    celFunc(name, types, DOUBLE, (one: Numeric, other: Numeric) =>
      compute(Number(one), Number(other)),
    ),
  ),
]);

export const environment = celEnv({
  re2: { compile: matcherOf },
  funcs: [
    ...strings,
    ...mixedNumbers,
    celFunc('_==_', [DYN, DYN], BOOL, equals),
    celFunc('_!=_', [DYN, DYN], BOOL, (one, other) => !equals(one, other)),
    celFunc('@in', [DYN, LIST], BOOL, (value, list) =>
      [...list].some((item) => equals(value, item)),
    ),
    celFunc('_+_', [LIST, LIST], LIST, join),
    // The library reads text that is no number as NaN, which is neither over nor under any limit.
    celFunc('double', [STRING], DOUBLE, (text) => {
      if (Number.isNaN(Number(text))) throw new Error('the text is not a number');
      return Number(text);
    }),
    celFunc(HAS, [mapType(DYN, DYN), STRING], BOOL, (map, key) => map.has(key)),
    celFunc(HAS, [CelScalar.NULL, STRING], BOOL, () => false),
    celFunc(IN_TIME, [DYN], DYN, (condition) => {
      giveUpIf(--allowance.freeRounds < 0 && performance.now() > allowance.deadline);
      return condition;
    }),
  ],
});
