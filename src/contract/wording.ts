// How numbers, durations, limits and other people's text are written, on a terminal and on a page.

import { formatAmount, parseSum } from './amounts.js';
import { formatLimits, isUnlimited, parseLimits, type Limits } from './limits.js';
import type {
  AccountView,
  LimitUseView,
  LimitView,
  ReplayResult,
  TaskCount,
  WrittenCost,
} from './schemas/index.js';

/** `short` suits a terminal's columns (`2h 5m`, `30/minute`), and `long` a page. */
type Style = 'short' | 'long';

export function formatCount(count: number): string {
  return count.toLocaleString('en');
}

export function countOf(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** Ends a list of which only the first few are shown. */
export function andMore({ length }: unknown[], shown: number): string {
  return length > shown ? `And ${formatCount(length - shown)} more.` : '';
}

/** A percentage that is never rounded to none or all. */
export function formatShare(part: number, whole: number, style: Style = 'long'): string {
  if (part === 0 || whole === 0) return '0%';
  const percent = (100 * part) / whole;
  if (percent < 0.1) return '<0.1%';
  if (percent > 99.9 && percent < 100) return '>99.9%';
  return `${style === 'short' ? percent.toFixed(1) : Number(percent.toFixed(1))}%`;
}

export function formatLatency(milliseconds: number | null): string {
  if (milliseconds === null) return '–';
  return milliseconds < 1000 ? `${milliseconds} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
}

const SECOND = { ms: 1000, short: 's', long: ' s' };
const UNITS = [
  { ms: 86_400_000, short: 'd', long: ' days' },
  { ms: 3_600_000, short: 'h', long: ' h' },
  { ms: 60_000, short: 'm', long: ' min' },
  SECOND,
];

/** The two largest units. Rounded up, so that a wait is never too short. */
export function formatDuration(milliseconds: number, style: Style = 'long'): string {
  const largest = UNITS.findIndex(({ ms }) => milliseconds >= ms);
  const [unit = SECOND, smaller = SECOND] = UNITS.slice(largest);
  const rounded = Math.max(0, Math.ceil(milliseconds / smaller.ms) * smaller.ms);
  // Rounding may reach a larger unit.
  if (rounded > milliseconds) return formatDuration(rounded, style);
  const whole = `${Math.floor(rounded / unit.ms)}${unit[style]}`.replace(/^1 days/, '1 day');
  const rest = (rounded % unit.ms) / smaller.ms;
  return rest > 0 ? `${whole} ${rest}${smaller[style]}` : whole;
}

/** The largest unit alone, rounded down. */
export function formatAge(milliseconds: number): string {
  const { ms, short } = UNITS.find((unit) => milliseconds >= unit.ms) ?? SECOND;
  return `${Math.floor(milliseconds / ms)}${short} ago`;
}

export const LIMIT_SOURCES: Record<LimitView['source'], Record<Style, string>> = {
  file: { short: 'file', long: 'the file' },
  plan: { short: 'plan override', long: "the plan's override" },
  account: { short: 'account override', long: "the account's override" },
};

/** Decimal text, as the API has amounts, with its thousands set apart: `1,250.5 USD`. */
export function formatMoney(amount: string, unit?: string): string {
  const grouped = amount.replace(/\d+/, (whole) => BigInt(whole).toLocaleString('en'));
  return unit === undefined ? grouped : `${grouped} ${unit}`;
}

export function describeCost(cost: WrittenCost, unit: string): string {
  if (typeof cost === 'string') return `${formatMoney(cost, unit)} a call`;
  const prices = Object.entries(cost.per).map(([quantity, price]) => `${quantity} × ${price}`);
  const terms = cost.base === '0' && prices.length > 0 ? prices : [cost.base, ...prices];
  return `${terms.join(' + ')}; at most ${formatMoney(cost.max, unit)} a call`;
}

export function describeMissingQuantities({ missingQuantities }: ReplayResult): string[] {
  return missingQuantities.map(
    ({ skill, quantity }) =>
      `No call of ${skill} has ${quantity}, so its price adds nothing here. ` +
      "The ledger has only the quantities that the skill's cost named at the time.",
  );
}

/** What a replay's limits do to the bill, beside what its prices do. Undefined if nothing. */
export function describeLimitsEffect(result: ReplayResult, unit: string): string | undefined {
  const { refusedThen, refusedNow, costRepriced, costNow } = result;
  if (refusedNow === refusedThen && costNow === costRepriced) return undefined;
  return (
    `The figures above count only the calls that were billed. With every attempt judged again ` +
    `on today's plans, ${countOf(refusedNow, 'attempt')} would be refused, against ` +
    `${formatCount(refusedThen)} at the time, and the bill would be ${formatMoney(costNow, unit)}.`
  );
}

/** A limit's size or use: the API has calls as a number, and a cost as text. */
export function formatFigure(figure: number | string): string {
  return typeof figure === 'string' ? formatMoney(figure) : formatCount(figure);
}

export function describeLimit(
  { written }: Pick<LimitView, 'written'>,
  style: Style = 'long',
): string {
  const short = written.replace(/^[\d.]+/, (amount) => formatMoney(amount));
  if (style === 'short') return short;
  return short.replace(' per member', ', per member').replace('/', ' per ').replace(/^u/, 'U');
}

export function describeLimits(limits: Limits): string {
  if (limits.length === 0 || isUnlimited(limits)) return 'Unlimited';
  const phrases = formatLimits(limits).map((written) => describeLimit({ written }));
  return phrases.join(limits.some(({ scope }) => scope === 'member') ? '; ' : ', ');
}

/** The change from one amount to another, with its sign. */
export function formatCostChange(before: string, after: string): string {
  const change = parseSum(after) - parseSum(before);
  return (change > 0n ? '+' : '') + formatMoney(formatAmount(change));
}

/** The day on which an account's month starts: `the 22nd`. */
export function describeRenewal(day: number): string {
  const endings: Partial<Record<Intl.LDMLPluralRule, string>> = { one: 'st', two: 'nd', few: 'rd' };
  const ending = endings[new Intl.PluralRules('en', { type: 'ordinal' }).select(day)] ?? 'th';
  return `the ${day}${ending}${day > 28 ? ", or a shorter month's last day" : ''}`;
}

/** Limits as the API writes them, such as `1000000/month`, for people to read. */
export function describeWritten(written: string[]): string {
  return describeLimits(parseLimits(written));
}

/** A limit's use, such as `12 of 50 USD per month, with 3 left in credits`. */
export function describeUse(
  { used, written, credits }: Pick<LimitUseView, 'used' | 'written' | 'credits'>,
  style: Style = 'long',
): string {
  const left = `${formatMoney(credits ?? '0')} left in credits`;
  if (written.startsWith('0 ')) return `Prepaid, with ${left}`;
  const use = `${formatFigure(used)} of ${describeLimit({ written }, style).replace(/^U/, 'u')}`;
  return credits === undefined ? use : `${use}, with ${left}`;
}

/** Which calls of a partly limited account are refused. */
export function describeRefused({ skills: { offered, refused } }: AccountView): string {
  return refused > 0 ? `${formatCount(refused)} of ${countOf(offered, 'skill')}` : 'a member';
}

/** How full an account is. It is rounded down, so that 100% means used up. */
export function formatFullness(share: number): string {
  return `${formatCount(Math.floor(Number((100 * share).toFixed(6))))}%`;
}

/** A sentence for each of the account's budgets that is below some skill's `max`. */
export function describeTooCostly({ pools }: AccountView, style: Style = 'long'): string[] {
  return pools
    .flatMap(({ limits }) => limits)
    .filter(({ skillsAbove }) => skillsAbove)
    .map(
      (limit) =>
        `Always refused (403): ${countOf(limit.skillsAbove!, 'skill')} whose max is above ` +
        `the budget of ${describeLimit(limit, style)}.`,
    );
}

/** Describes the refusals by `limits.unmeteredPerSecond`. `time` formats a timestamp. */
export function describeThrottling(
  { count, since, lastAt, perSecond }: NonNullable<AccountView['throttled']>,
  time: (timestamp: string) => string,
): string {
  return (
    `Since ${time(since)}, ${countOf(count, 'request')} that ran no skill, such as polling, got 429, ` +
    `last at ${time(lastAt)}. Each replica allows an account ${formatCount(perSecond)} a second ` +
    '(limits.unmeteredPerSecond).'
  );
}

/** Describes what an erasure would affect in one account. */
export function describeErasable({ tasks = 0, running = 0 }: Partial<TaskCount> = {}): string {
  return countOf(tasks, 'task') + (running > 0 ? ` and ${countOf(running, 'running call')}` : '');
}

// Control characters, bidi controls, line separators and lone surrogates.
// Joiners stay: Persian, Indic scripts and emoji need them.
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}\p{Cs}]/gu;

function escape(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** A character as JSON's escapes, of which one outside the basic plane needs two. */
export const escaped = (character: string): string => character.split('').map(escape).join('');

/** Makes untrusted text safe for one line of a terminal, by escaping controls as `\u001b`. */
export function printable(text: string): string {
  return text.replace(UNSAFE, escape);
}

/**
 * Like printable, but keeps tabs and line ends. JSON keeps its value, as the escapes are JSON's.
 */
export function printableLines(text: string): string {
  return text.replace(UNSAFE, (character, at: number) => {
    const isLayout = character === '\n' || character === '\t' || text.startsWith('\r\n', at);
    return isLayout ? character : escape(character);
  });
}

/** Like printable, for an id, in which even a zero-width space must show. */
export function visible(id: string): string {
  return printable(id).replace(/[\u200b\ufeff]/g, escape);
}

// Text that a model reads and a reviewer cannot see: tag characters, and spaces of no width.
const HIDDEN = /[\u{e0000}-\u{e01ef}\u200b\u2060-\u2064\ufeff]/gu;

/** Like printable, but also escapes hidden text, for reviewing a service's descriptions. */
export function revealed(text: string): string {
  return printable(text).replace(HIDDEN, escaped);
}

/** One argument as a POSIX shell needs it, in a command that we suggest. */
export function shellWord(text: string): string {
  if (/^[\p{L}\p{N}_@%+=:,./-]+$/u.test(text)) return text;
  if (printable(text) === text) return `'${text.replaceAll("'", `'\\''`)}'`;
  return `$'${printable(text.replace(/['\\]/g, '\\$&'))}'`;
}
