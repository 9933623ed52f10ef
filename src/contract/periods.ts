export const PERIOD_MS = {
  second: 1000,
  minute: 60_000,
  hour: 3_600_000,
  day: 86_400_000,
} as const;
export type Period = keyof typeof PERIOD_MS | 'month';

/** The start of the period in UTC that holds `moment`, or of one that many periods `later`. */
export function startOf(period: Period, moment: number, later = 0): number {
  if (period !== 'month') {
    return (Math.floor(moment / PERIOD_MS[period]) + later) * PERIOD_MS[period];
  }
  // This is on a call's hot path, where date-fns would take 1 µs against 0.14 µs.
  const date = new Date(moment);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + later);
}

/** The day or month that holds `moment`. A month starts on `renewsOn`, or on its last day. */
export function periodAround(period: 'day' | 'month', moment: number, renewsOn = 1) {
  const startAfter = (later: number): number => {
    const first = startOf(period, moment, later);
    if (period === 'day' || renewsOn === 1) return first;
    const day = first + (renewsOn - 1) * PERIOD_MS.day;
    return Math.min(day, startOf(period, moment, later + 1) - PERIOD_MS.day);
  };
  const start = startAfter(0);
  return moment < start ? { start: startAfter(-1), end: start } : { start, end: startAfter(1) };
}

export function isoOrNull(moment: number | Date | null): string | null {
  return moment === null ? null : new Date(moment).toISOString();
}
