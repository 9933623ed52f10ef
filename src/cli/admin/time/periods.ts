/** A calendar period in the process's zone. `to` is exclusive. */
export interface Period {
  from: Date;
  to: Date;
}

const WEEKDAYS = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const DAYS_AHEAD = new Map([
  ['yesterday', -1],
  ['today', 0],
  ['tomorrow', 1],
]);

function days(start: Date, offset: number, count = 1): Period {
  const day = (ahead: number): Date =>
    new Date(start.getFullYear(), start.getMonth(), start.getDate() + ahead);
  return { from: day(offset), to: day(offset + count) };
}

function month(year: number, index: number): Period {
  return { from: new Date(year, index), to: new Date(year, index + 1) };
}

function numbered(text: string): Period | undefined {
  if (!/^\d{4}-\d\d(-\d\d)?$/.test(text)) return undefined;
  const [year = 0, monthNumber = 0, day] = text.split('-').map(Number);
  const from = new Date(year, monthNumber - 1, day ?? 1);
  // Date would turn 30 February into a day in March.
  if (from.getFullYear() !== year || from.getMonth() !== monthNumber - 1) return undefined;
  return day === undefined ? month(year, monthNumber - 1) : days(from, 0);
}

function weekOrMonth(text: string, now: Date): Period | undefined {
  const [, which, unit] = /^(this|last)[ -](week|month)$/.exec(text) ?? [];
  if (which === undefined) return undefined;
  const back = which === 'last' ? 1 : 0;
  if (unit === 'month') return month(now.getFullYear(), now.getMonth() - back);
  const sinceMonday = (now.getDay() + 6) % 7;
  return days(now, -sinceMonday - 7 * back, 7);
}

/** Reads lower-case text. A weekday is the nearest one in `direction`, today included. */
export function readPeriod(text: string, direction: -1 | 1, now: Date): Period | undefined {
  const ahead = DAYS_AHEAD.get(text);
  if (ahead !== undefined) return days(now, ahead);
  const weekday = WEEKDAYS.findIndex((name) => text.length >= 3 && name.startsWith(text));
  if (weekday === -1) return numbered(text) ?? weekOrMonth(text, now);
  const distance = (direction * (weekday - now.getDay()) + 7) % 7;
  return days(now, direction * distance);
}
