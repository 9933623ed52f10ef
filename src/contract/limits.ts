// What a limit is, and the one grammar in which the file, overrides, commands and console write it.

import { AmountError, DEFAULT_UNIT, formatAmount, parseAmount } from './amounts.js';

export const WINDOWS = ['second', 'minute', 'hour', 'day', 'month'] as const;
type Window = (typeof WINDOWS)[number];
export const LIMIT_WINDOWS = [...WINDOWS, 'concurrent'] as const;
export const LIMIT_SCOPES = ['account', 'member'] as const;
export const LIMIT_UNITS = ['calls', 'cost'] as const;

/** Used in place of a pool's name for the limits across all of a plan's pools. */
export const TOTAL = 'total';

/** An amount of a unit per window. Its scope, unit and window together are called its kind. */
export interface Limit {
  /** `member`: each subject of the account has this much. */
  scope: (typeof LIMIT_SCOPES)[number];
  /** `cost` goes with day and month only. */
  unit: (typeof LIMIT_UNITS)[number];
  window: Window | 'concurrent';
  /** Calls, or millionths of the gateway's unit. Infinity lifts the limit of this kind. */
  amount: number;
  /** What a cost limit calls its unit, such as USD. */
  unitName?: string;
  /**
   * Set if it was written as a bare `unlimited`, which lifts the limits of every kind it overrides.
   */
  liftsAll?: true;
}

export type LimitKind = Pick<Limit, 'scope' | 'unit' | 'window'>;

/**
 * At most one limit of each kind, sorted by `byKind`. An override leaves missing kinds unchanged.
 */
export type Limits = readonly Limit[];

export function callsPer(window: Window, amount: number): Limit {
  return { scope: 'account', unit: 'calls', window, amount };
}

export function isSameKind(one: LimitKind, other: LimitKind): boolean {
  return one.scope === other.scope && one.unit === other.unit && one.window === other.window;
}

/** Whether this is the one budget that credits add to. */
export function isMonthlyTotal(pool: string, { scope, unit, window }: LimitKind): boolean {
  return pool === TOTAL && scope === 'account' && unit === 'cost' && window === 'month';
}

export function ofKind<Item extends LimitKind>(
  limits: readonly Item[] | null | undefined,
  kind: LimitKind,
): Item | undefined {
  return limits?.find((limit) => isSameKind(limit, kind));
}

/** One item of each kind, in order. */
export function kindsIn<Item extends LimitKind>(limits: readonly Item[]): Item[] {
  return limits.filter((limit) => ofKind(limits, limit) === limit).sort(byKind);
}

/** Sorts account limits before member limits, calls before cost, then shorter windows first. */
export function byKind(one: LimitKind, other: LimitKind): number {
  return (
    LIMIT_SCOPES.indexOf(one.scope) - LIMIT_SCOPES.indexOf(other.scope) ||
    LIMIT_UNITS.indexOf(one.unit) - LIMIT_UNITS.indexOf(other.unit) ||
    LIMIT_WINDOWS.indexOf(one.window) - LIMIT_WINDOWS.indexOf(other.window)
  );
}

/** An override replaces the limits of the kinds that it names, and leaves the others. */
export function overlay<Item extends Limit>(
  base: readonly Item[],
  override: readonly Item[],
): Item[] {
  const kept = base.filter((limit) => !ofKind(override, limit));
  const lifter = override.find(({ liftsAll }) => liftsAll);
  const beneath = lifter
    ? kept.map(({ scope, unit, window, unitName }) => ({
        ...lifter,
        scope,
        unit,
        window,
        unitName,
      }))
    : kept;
  return [...beneath, ...override].sort(byKind);
}

/** Whether every window is unlimited. */
export function isUnlimited(limits: Limits): boolean {
  const coversAll = WINDOWS.every((window) => ofKind(limits, callsPer(window, Infinity)));
  const isBare = limits.some(({ liftsAll }) => liftsAll);
  return (coversAll || isBare) && limits.every(({ amount }) => amount === Infinity);
}

export const ROLLING_WINDOW_MS = { second: 1000, minute: 60_000, hour: 3_600_000 } as const;

/** Second, minute and hour are rolling windows. Day and month follow the calendar. */
export function isRolling(window: Limit['window']): window is keyof typeof ROLLING_WINDOW_MS {
  return window === 'second' || window === 'minute' || window === 'hour';
}

const WINDOW_NAMES = new Map<string, Window>([
  ...WINDOWS.map((window) => [window, window] as const),
  ['s', 'second'],
  ['sec', 'second'],
  ['min', 'minute'],
  ['h', 'hour'],
  ['hr', 'hour'],
  ['d', 'day'],
  ['mo', 'month'],
]);

const PER_MEMBER = /(?: per | ?\/ ?)member$/i;
const CONCURRENT = /^(unlimited|-?[\d.,]+) ?concurrent(?: calls?)?$/i;
const IN_WINDOW = /^(unlimited|-?[\d.,]+) ?([^\s\d/]*?)(?: ?\/ ?| per )([a-z]+)$/i;
const ABBREVIATED = /^[\d.,]+ ?(k|m|mm|mn|g|b|bn|thousand|million|billion)\b/i;
const CALLS_BY_OTHER_NAME = /^[\d.,]+ ?(r|reqs?|requests?|messages?|tasks?)\b/i;

export class LimitError extends Error {}

/** Explains a limit that could be taken for a budget in a unit such as "k" or "requests". */
function checkSpelling(text: string, got: string): void {
  if (ABBREVIATED.test(text)) {
    throw new LimitError(`expected the whole number in digits, such as 10000 for 10k; ${got}`);
  }
  if (CALLS_BY_OTHER_NAME.test(text)) {
    throw new LimitError(`expected a number of calls with no word, such as 15/minute; ${got}`);
  }
}

function parseCount(written: string, got: string): number {
  if (/^unlimited$/i.test(written)) return Infinity;
  if (!/^-?\d+$/.test(written)) {
    throw new LimitError(`expected a whole number of calls, in digits only; ${got}`);
  }
  if (Number(written) < 1 || !Number.isSafeInteger(Number(written))) {
    throw new LimitError(`expected a limit from 1 to ${Number.MAX_SAFE_INTEGER}; ${got}`);
  }
  return Number(written);
}

function parseBudget(written: string): number {
  if (/^unlimited$/i.test(written)) return Infinity;
  try {
    return parseAmount(written);
  } catch (error) {
    throw error instanceof AmountError ? new LimitError(error.message) : error;
  }
}

function parseLimit(written: string): Limit[] {
  const whole = written.trim().normalize('NFC').replace(/\s+/g, ' ');
  if (/^unlimited$/i.test(whole)) {
    return WINDOWS.map((window) => ({ ...callsPer(window, Infinity), liftsAll: true }));
  }
  const got = `got ${JSON.stringify(written)}`;
  const text = whole.replace(PER_MEMBER, '');
  const scope = text === whole ? 'account' : 'member';

  const [, running] = CONCURRENT.exec(text) ?? [];
  if (running !== undefined) {
    return [{ scope, unit: 'calls', window: 'concurrent', amount: parseCount(running, got) }];
  }

  const [, amount, unitName = '', period = ''] = IN_WINDOW.exec(text) ?? [];
  const name = period.toLowerCase();
  const window = WINDOW_NAMES.get(name) ?? WINDOW_NAMES.get(name.replace(/s$/, ''));
  if (amount === undefined || window === undefined) {
    if (ABBREVIATED.test(text)) checkSpelling(text, got);
    if (/[a-z] ?,/i.test(text))
      throw new LimitError(`expected one limit; a list needs its [ ]; ${got}`);
    const calls = `a whole number per ${WINDOWS.join(', ')}, such as 15/minute, or unlimited`;
    const others = 'a budget such as 50 USD/month, or 3 concurrent; each may end in "per member"';
    throw new LimitError(`expected ${calls}; or ${others}; ${got}`);
  }
  if (/^(calls?)?$/i.test(unitName)) {
    return [{ scope, unit: 'calls', window, amount: parseCount(amount, got) }];
  }
  if (isRolling(window)) {
    checkSpelling(text, got);
    throw new LimitError(`expected a budget per day or month, not per ${window}; ${got}`);
  }
  return [{ scope, unit: 'cost', window, amount: parseBudget(amount), unitName }];
}

function describeKind({ scope, unit, window }: LimitKind): string {
  const what = unit === 'cost' ? 'budget' : 'limit';
  const kind = window === 'concurrent' ? 'concurrent limit' : `${what} per ${window}`;
  return scope === 'member' ? `${kind} per member` : kind;
}

/**
 * Reads limits such as `15/minute`, `50 USD/month`, `3 concurrent per member`, `unlimited/day` and
 * `unlimited`. Throws LimitError. `limitsFor` checks what depends on the gateway and the pool.
 */
export function parseLimits(written: readonly string[]): Limits {
  if (written.length === 0) throw new LimitError('expected at least one limit, or unlimited');
  const limits = written.flatMap(parseLimit);
  const twice = limits.find((limit) => ofKind(limits, limit) !== limit);
  if (twice) throw new LimitError(`expected one ${describeKind(twice)}; got two`);
  return limits.sort(byKind);
}

/** Ignores case and a plural s, so that `1 credit/day` is in credits. */
export function isSameUnit(one: string, other: string): boolean {
  const stem = (name: string): string => name.toLowerCase().replace(/s$/, '');
  return stem(one) === stem(other);
}

/**
 * Checks that the limits suit the pool or `total`, and spells their unit as the gateway does.
 * Throws LimitError.
 */
export function limitsFor(pool: string, unitName: string, limits: Limits): Limits {
  return limits.flatMap((limit) => {
    const got = `got "${formatLimit(limit)}"`;
    if (pool === TOTAL && isRolling(limit.window)) {
      if (limit.liftsAll) return [];
      const why = `${TOTAL} holds the limits across all pools, and is not a pool's name`;
      throw new LimitError(`expected a day, month or concurrent limit, since ${why}; ${got}`);
    }
    if (limit.amount === 0 && !isMonthlyTotal(pool, limit)) {
      const exception = `only ${TOTAL} may have 0 per month, which makes a plan prepaid`;
      throw new LimitError(`expected a budget above 0; ${got}; ${exception}`);
    }
    if (limit.unitName === undefined) return limit;
    if (isSameUnit(limit.unitName, unitName)) return { ...limit, unitName };
    checkSpelling(formatLimit(limit), got);
    const where = 'which `unit` names in the configuration';
    throw new LimitError(`expected a budget in ${unitName}, ${where}; ${got}`);
  });
}

/** An amount of what the limit counts: `12` calls, or a cost of `0.25`. */
export function formatUse({ unit }: Pick<Limit, 'unit'>, used: number | bigint): string {
  return unit === 'cost' ? formatAmount(used) : String(used);
}

export function formatLimit(limit: Limit): string {
  const { scope, unit, window, amount, unitName = DEFAULT_UNIT } = limit;
  const size = amount === Infinity ? 'unlimited' : formatUse(limit, amount);
  const what = unit === 'cost' ? `${size} ${unitName}` : size;
  const text = window === 'concurrent' ? `${what} concurrent` : `${what}/${window}`;
  return scope === 'member' ? `${text} per member` : text;
}

/** The inverse of parseLimits, in one spelling. */
export function formatLimits(limits: Limits): string[] {
  return [...new Set(limits.map((limit) => (limit.liftsAll ? 'unlimited' : formatLimit(limit))))];
}
