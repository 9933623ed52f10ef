import { zoneName } from './zone.js';

type Time = string | Date;

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
  ['s', 1],
] as const;

/** `2027-01-31 09:00:00`, for under a heading that names the zone. */
export function clockTime(time: Time): string {
  const date = new Date(time);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toISOString().slice(0, 19).replace('T', ' ');
}

export function zonedTime(time: Time): string {
  return `${clockTime(time).replace(/:00$/, '')} ${zoneName()}`;
}

/** The two largest units, such as `2h 5m`. Rounded up, so that a wait is never too short. */
export function length(milliseconds: number): string {
  const seconds = Math.ceil(Math.abs(milliseconds) / 1000);
  const largest = UNITS.findIndex(([, size]) => seconds >= size);
  if (largest === -1) return '0s';
  const [[unit, size], [smallUnit, smallSize] = ['s', 1]] = [UNITS[largest]!, UNITS[largest + 1]];
  const rounded = Math.ceil(seconds / smallSize) * smallSize;
  if (rounded !== seconds) return length(rounded * 1000);
  const rest = (seconds % size) / smallSize;
  return `${Math.floor(seconds / size)}${unit}${rest > 0 ? ` ${rest}${smallUnit}` : ''}`;
}

export function fromNow(time: Time): string {
  const ahead = new Date(time).getTime() - Date.now();
  if (ahead > 0) return `in ${length(ahead)}`;
  const [unit, size] = UNITS.find(([, seconds]) => -ahead >= seconds * 1000) ?? ['s', 1];
  return `${Math.floor(Math.abs(ahead) / 1000 / size)}${unit} ago`;
}

/** To follow "until". Midnight is named as the end of the day before, which nobody misreads. */
export function endTime(time: Time): string {
  const isMidnight = clockTime(time).endsWith('00:00:00');
  const day = new Date(new Date(time).getTime() - Number(isMidnight));
  const weekday = day.toLocaleDateString('en', { weekday: 'short' });
  if (!isMidnight) return `${weekday} ${zonedTime(time)}`;
  return `the end of ${weekday} ${clockTime(day).slice(0, 10)} ${zoneName()}`;
}

export function untilPhrase(until: string | null): string {
  return until === null ? 'with no end' : `until ${endTime(until)} (${fromNow(until)})`;
}

export function rangePhrase({ from, to }: { from?: string; to?: string }): string {
  const start = from === undefined ? 'the start' : zonedTime(from);
  return `${start} to ${to === undefined ? 'now' : zonedTime(to)}`;
}
