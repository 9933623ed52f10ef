import { addDays } from 'date-fns/addDays';
import { addMonths } from 'date-fns/addMonths';
import { isValid } from 'date-fns/isValid';
import { parseISO } from 'date-fns/parseISO';
import { startOfDay } from 'date-fns/startOfDay';
import { startOfISOWeek } from 'date-fns/startOfISOWeek';
import { startOfMonth } from 'date-fns/startOfMonth';
import ms, { type StringValue } from 'ms';

// Reads durations and times as people write them, for the file, the API and the command line.

/** Whether a length or a weekday points back from now, or ahead. */
export type Direction = -1 | 1;

/** `to` is exclusive. */
export interface CalendarSpan {
  from: Date;
  to: Date;
}

const TIMESTAMP =
  /^(\d{4}-\d\d-\d\d)(?:[t ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(z|utc|[-+ ]\d\d:?\d\d)?)?$/;
const LATEST = Date.UTC(9999, 11, 31);
const WEEKDAYS = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const NEAR_DAYS = ['yesterday', 'today', 'tomorrow'];

const tidy = (written: string): string => written.trim().toLowerCase().replace(/\s+/g, ' ');

/** What to write instead of a duration such as `6M`, which could mean minutes or months. */
function adviceOnCapitalM(written: string): string | undefined {
  const [, amount] = /^\s*(\d*\.\d+|\d+)\s*M\b/.exec(written) ?? [];
  if (amount === undefined) return undefined;
  const days = Math.round(Number(amount) * 30);
  return `${amount}M could mean minutes or months; write ${amount}m for minutes, or days, as in ${days}d`;
}

/** Advice for a duration that people often try but that is not supported, such as months. */
export function adviceOnDuration(written: string): string | undefined {
  const [, months] = /^(\d+(?:\.\d+)?) ?(mo|mos|months?)$/.exec(tidy(written)) ?? [];
  if (months)
    return `months differ in length; write days, as in ${Math.round(Number(months) * 30)}d`;
  const pieces = written.match(/[\d.]+\s*[a-z]+/gi) ?? [];
  const total = pieces.reduce((sum, piece) => sum + (parseDuration(piece) ?? NaN), 0);
  if (pieces.length < 2 || !total || /^\s*p/i.test(written)) return adviceOnCapitalM(written);
  const unit = (['d', 'h', 'm', 's'] as const).find((each) => total % ms(`1${each}`) === 0) ?? 'ms';
  return `a duration has one unit; for ${written.trim()}, write ${total / ms(`1${unit}`)}${unit}`;
}

/** Milliseconds in a retention, with 0 for `none`. */
export const parseRetention = (written: string): number | undefined =>
  written === 'none' ? 0 : parseDuration(written);

/** Milliseconds in a duration such as `90s` or `14 days`. A bare number is not one, nor is `6M`. */
export function parseDuration(written: string): number | undefined {
  if (adviceOnCapitalM(written)) return undefined;
  const trimmed = written.trim();
  const milliseconds: number | undefined = /[a-z]$/i.test(trimmed)
    ? ms(trimmed as StringValue)
    : undefined;
  return milliseconds !== undefined && milliseconds >= 0 ? Math.round(milliseconds) : undefined;
}

/** Whether a time lies between 1970 and 9999, as every stored time does. */
export function isStorable(time: Date): boolean {
  return time.getTime() >= 0 && time.getTime() <= LATEST;
}

/** A timestamp, or a date as its start. `zone` applies unless it has an offset. */
export function parseTimestamp(written: string, zone: 'utc' | 'local'): Date | undefined {
  const [, date, clock = '00:00', given = zone] = TIMESTAMP.exec(tidy(written)) ?? [];
  // Date alone would turn 30 February into a day in March.
  if (date === undefined || !isValid(parseISO(date))) return undefined;
  // A plus sign that was not escaped in a query arrives as a space.
  const offset = given === 'local' ? '' : given.replace(/z|utc/, 'Z').replace(' ', '+');
  const time = new Date(`${date}T${clock}${offset}`);
  return isValid(time) ? time : undefined;
}

/** A timestamp, a date, or a length from now. */
export function parseTime(written: string, direction: Direction, zone: 'utc' | 'local', now: Date) {
  if (tidy(written) === 'now') return now;
  const lengthMs = parseDuration(direction === -1 ? written.replace(/\sago\s*$/i, '') : written);
  if (lengthMs === undefined) return parseTimestamp(written, zone);
  return new Date(now.getTime() + direction * lengthMs);
}

// Where the clocks skip midnight a day starts at 01:00, though the next one does not.
const daysFrom = (from: Date, count = 1): CalendarSpan => ({
  from,
  to: startOfDay(addDays(from, count)),
});
const monthFrom = (from: Date): CalendarSpan => ({ from, to: startOfDay(addMonths(from, 1)) });

/** A day, week or month in the process's zone. A weekday is the nearest one, today included. */
export function parseSpan(
  written: string,
  direction: Direction,
  now: Date,
): CalendarSpan | undefined {
  const text = tidy(written);
  const dayAt = (ahead: number): CalendarSpan => daysFrom(startOfDay(addDays(now, ahead)));
  if (NEAR_DAYS.includes(text)) return dayAt(NEAR_DAYS.indexOf(text) - 1);

  const weekday = WEEKDAYS.findIndex((name) => text.length >= 3 && name.startsWith(text));
  if (weekday !== -1) return dayAt(direction * ((direction * (weekday - now.getDay()) + 7) % 7));

  const [, which, unit] = /^(this|last)[ -](week|month)$/.exec(text) ?? [];
  const ahead = which === 'last' ? -1 : 0;
  if (unit === 'week') return daysFrom(startOfISOWeek(addDays(now, 7 * ahead)), 7);
  if (unit === 'month') return monthFrom(startOfMonth(addMonths(now, ahead)));

  const start = parseISO(text);
  if (!isValid(start)) return undefined;
  if (/^\d{4}-\d\d$/.test(text)) return monthFrom(start);
  return /^\d{4}-\d\d-\d\d$/.test(text) ? daysFrom(start) : undefined;
}
