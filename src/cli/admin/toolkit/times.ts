import { lightFormat } from 'date-fns/lightFormat';
import {
  adviceOnDuration,
  isStorable,
  parseSpan,
  parseTime,
  type Direction,
} from '../../../contract/times.js';
import { formatAge, formatDuration } from '../../../contract/wording.js';
import { UserError } from '../../../platform/errors.js';
import type { Column } from '../../table.js';

export interface RangeOptions {
  from?: string;
  to?: string;
  during?: string;
}

/** ISO timestamps. */
export interface Range {
  from?: string;
  to?: string;
}

const YEAR_LAST = /^(\d\d?)[-/.](\d\d?)[-/.](\d\d|\d{4})$/;

// Intl accepts some ambiguous abbreviations (it reads BST as Dhaka), and TZ accepts no offset.
const UNCLEAR_ZONE = /^((?!GMT|UCT|[CEMW]ET)[a-z]{2}T|[-+].*)$/i;

const EXPECTED = {
  past: 'a date (2027-01-31), a timestamp (2027-01-31T09:00), an age (2h, 7d), today, yesterday or a weekday',
  end: 'a weekday, tomorrow, a date (2027-01-31), a timestamp (2027-01-31T17:00) or a length (14d)',
  period:
    'today, yesterday, a weekday, this-week, last-week, this-month, last-month, a date (2027-01-31) or a month (2027-01)',
};

/** The dates that something like 03/04/2027 could mean. */
function readingsOf(text: string, now: Date): string[] {
  const [, first, second, year] = YEAR_LAST.exec(text) ?? [];
  if (!first || !second || !year) return [];
  const [one, other] = [first.padStart(2, '0'), second.padStart(2, '0')];
  const dates = [`${other}-${one}`, `${one}-${other}`].map(
    (day) => `${year.padStart(4, '20')}-${day}`,
  );
  return [...new Set(dates)].filter((date) => parseSpan(date, 1, now));
}

function unreadable(option: string, written: string, expected: string, now: Date): UserError {
  const got = JSON.stringify(written);
  const readings = readingsOf(written.trim(), now);
  if (readings.length === 0) return new UserError(`${option}: expected ${expected}; got ${got}.`);
  return new UserError(
    `${option}: countries order a date like ${got} differently. Write ${readings.join(' or ')}.`,
  );
}

function readTime(option: string, written: string, direction: Direction, now: Date): Date {
  const advice = adviceOnDuration(written);
  if (advice) throw new UserError(`${option}: ${advice}.`);
  const edge = parseSpan(written, direction, now)?.[direction === 1 ? 'to' : 'from'];
  const time = edge ?? parseTime(written, direction, 'local', now);
  if (time && isStorable(time)) return time;
  throw unreadable(option, written, direction === 1 ? EXPECTED.end : EXPECTED.past, now);
}

/** When something ends. A day is included: "until Friday" lasts to the end of Friday. */
export function readEnd(written: string | undefined, now = new Date()): string | undefined {
  if (written === undefined) return undefined;
  const end = readTime('--until', written, 1, now);
  if (end <= now) throw new UserError(`--until: ${endPhrase(end)} has passed.`);
  return end.toISOString();
}

export function readRange({ from, to, during }: RangeOptions, now = new Date()): Range {
  if (during !== undefined) {
    const period = parseSpan(during, -1, now);
    if (!period) throw unreadable('--during', during, EXPECTED.period, now);
    return { from: period.from.toISOString(), to: period.to.toISOString() };
  }
  const start = from === undefined ? undefined : readTime('--from', from, -1, now);
  const end = to === undefined ? undefined : readTime('--to', to, -1, now);
  if (start && end && start >= end) {
    throw new UserError(
      `--to (${zonedTime(end)}) is not after --from (${zonedTime(start)}). ` +
        'For one whole day, use --during.',
    );
  }
  return { from: start?.toISOString(), to: end?.toISOString() };
}

/** Makes the zone the process's own, so that every Date reads and shows times in it. */
export function setZone(zone: string): void {
  if (zone === 'local') return;
  if (UNCLEAR_ZONE.test(zone)) {
    const advice = 'Write a name such as Europe/London or Asia/Kolkata';
    throw new UserError(`--tz: ${zone} is no zone's name, and could mean several. ${advice}.`);
  }
  try {
    process.env.TZ = new Intl.DateTimeFormat('en', { timeZone: zone }).resolvedOptions().timeZone;
  } catch {
    const expected = 'UTC, local, or a name such as Europe/Paris';
    throw new UserError(`--tz: expected ${expected}; got ${JSON.stringify(zone)}.`);
  }
}

function zoneName(): string {
  return new Intl.DateTimeFormat().resolvedOptions().timeZone;
}

type Time = string | Date;

function clockTime(time: Time): string {
  return lightFormat(time, 'yyyy-MM-dd HH:mm:ss');
}

export function timeColumn(): Column<{ at: string }> {
  return { title: `TIME (${zoneName()})`, cell: ({ at }) => clockTime(at) };
}

export function zonedTime(time: Time): string {
  return `${clockTime(time).replace(/:00$/, '')} ${zoneName()}`;
}

export function fromNow(time: Time): string {
  const ahead = new Date(time).getTime() - Date.now();
  return ahead > 0 ? `in ${formatDuration(ahead, 'short')}` : formatAge(-ahead);
}

/** A time to put after "until". Midnight is written as the end of the day before, for clarity. */
export function endPhrase(time: Time): string {
  const isMidnight = clockTime(time).endsWith('00:00:00');
  const day = new Date(new Date(time).getTime() - Number(isMidnight));
  const weekday = day.toLocaleDateString('en', { weekday: 'short' });
  if (!isMidnight) return `${weekday} ${zonedTime(time)}`;
  return `the end of ${weekday} ${clockTime(day).slice(0, 10)} ${zoneName()}`;
}

export function untilPhrase(until: string | null): string {
  return until === null ? 'with no end' : `until ${endPhrase(until)} (${fromNow(until)})`;
}

export function rangePhrase({ from, to }: Range): string {
  const start = from === undefined ? 'the start' : zonedTime(from);
  return `${start} to ${to === undefined ? 'now' : zonedTime(to)}`;
}
