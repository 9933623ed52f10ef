import { useLocalStorage } from '@mantine/hooks';
import { addDays } from 'date-fns/addDays';
import { lightFormat } from 'date-fns/lightFormat';
import { startOfDay } from 'date-fns/startOfDay';
import { createContext, use, type PropsWithChildren } from 'react';
import { parseTimestamp, PERIOD_MS, startOf } from './contract';

export type Zone = 'local' | 'utc';

const ZoneContext = createContext<{ zone: Zone; setZone: (zone: Zone) => void } | null>(null);

export function ZoneProvider({ children }: PropsWithChildren) {
  const [zone, setZone] = useLocalStorage<Zone>({
    key: 'ostiary.zone',
    defaultValue: 'local',
    getInitialValueInEffect: false,
  });
  return <ZoneContext value={{ zone, setZone }}>{children}</ZoneContext>;
}

/** The zone in which times are shown and typed. */
export function useZone() {
  return use(ZoneContext)!;
}

export const { minute: MINUTE, hour: HOUR, day: DAY } = PERIOD_MS;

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
  recent: inEachZone({ ...DATE, ...SECONDS, timeZoneName: 'short' }),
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

/** The start of today, or of the day that is `later` days from today. */
export function startOfDayIn(zone: Zone, later: number): number {
  const now = Date.now();
  return zone === 'utc' ? startOf('day', now, later) : startOfDay(addDays(now, later)).getTime();
}

/** The year is left out for a time within half a year of now, so that it fits on one line. */
export function usualStyle(time: string): TimeStyle {
  return Math.abs(Date.now() - Date.parse(time)) < 182 * DAY ? 'recent' : 'exact';
}

export function zoneName(zone: Zone): string {
  return STYLES.exact[zone].resolvedOptions().timeZone.replaceAll('_', ' ');
}

/** The value of a datetime-local input that shows this time; empty if it is not one. */
export function toWallClock(timestamp: string, zone: Zone): string {
  const time = parseTimestamp(timestamp, 'utc');
  if (time === undefined) return '';
  return zone === 'utc' ? time.toISOString().slice(0, 16) : lightFormat(time, "yyyy-MM-dd'T'HH:mm");
}
