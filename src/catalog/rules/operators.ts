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
// A match cannot be interrupted. It takes at worst this many steps to the millisecond, where a step
// is one instruction of the pattern on one character.
const MATCH_STEPS_PER_MS = 50_000;
const LATE = new Error('the expression takes too long');

/** The time limit of the evaluation in progress, on the clock of performance.now(). */
export const clock = { deadline: Infinity, hasRunOut: false };

function requireTime(ms = 0): void {
  clock.hasRunOut ||= performance.now() + ms > clock.deadline;
  if (clock.hasRunOut) throw LATE;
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
  if (!patterns.has(pattern)) requireTime(Number.MAX_VALUE);
  const compiled = patterns.get(pattern) ?? RE2JS.compile(pattern);
  return {
    test(text: string): boolean {
      requireTime((text.length * compiled.programSize()) / MATCH_STEPS_PER_MS);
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
    celFunc(IN_TIME, [DYN], DYN, (condition) => {
      requireTime();
      return condition;
    }),
  ],
});
