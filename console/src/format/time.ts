import type { Zone } from './zone';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const DATE = { day: 'numeric', month: 'short' } as const;
const CLOCK = { hour: '2-digit', minute: '2-digit' } as const;
const SECONDS = { ...CLOCK, second: '2-digit' } as const;
const ZONED = { year: 'numeric', timeZoneName: 'short' } as const;

function inEachZone(options: Intl.DateTimeFormatOptions) {
  return {
    local: new Intl.DateTimeFormat('en-GB', options),
    utc: new Intl.DateTimeFormat('en-GB', { ...options, timeZone: 'UTC' }),
  };
}

const STYLES = {
  exact: inEachZone({ ...DATE, ...SECONDS, ...ZONED }),
  minute: inEachZone({ ...DATE, ...CLOCK, ...ZONED }),
  date: inEachZone(DATE),
  dateAndClock: inEachZone({ ...DATE, ...CLOCK }),
  clock: inEachZone(CLOCK),
  seconds: inEachZone(SECONDS),
};
export type TimeStyle = keyof typeof STYLES;

export function formatTime(time: string | number, zone: Zone, style: TimeStyle): string {
  return STYLES[style][zone].format(new Date(time));
}

export function zoneName(zone: Zone): string {
  return STYLES.exact[zone].resolvedOptions().timeZone.replaceAll('_', ' ');
}

/** The value of a datetime-local input that shows this time; empty if it is not one. */
export function toWallClock(timestamp: string, zone: Zone): string {
  const time = new Date(timestamp);
  if (Number.isNaN(time.getTime())) return '';
  const offset = zone === 'utc' ? 0 : time.getTimezoneOffset() * MINUTE;
  return new Date(time.getTime() - offset).toISOString().slice(0, 16);
}

export function fromWallClock(wallClock: string, zone: Zone): string {
  const time = new Date(zone === 'utc' ? `${wallClock}Z` : wallClock);
  return wallClock === '' || Number.isNaN(time.getTime()) ? '' : time.toISOString();
}

/** A wait or a period, in its two largest units. Rounded up, as Retry-After is. */
export function formatSpan(milliseconds: number): string {
  const seconds = Math.max(0, Math.ceil(milliseconds / 1000));
  const days = Math.floor(seconds / 86_400);
  const units = [
    [days, days === 1 ? 'day' : 'days'],
    [Math.floor(seconds / 3600) % 24, 'h'],
    [Math.floor(seconds / 60) % 60, 'min'],
    [seconds % 60, 's'],
  ] as const;
  const first = units.findIndex(([amount]) => amount > 0);
  if (first < 0) return '0 s';
  const shown = units.slice(first, first + 2).filter(([amount]) => amount > 0);
  return shown.map((unit) => unit.join(' ')).join(' ');
}
