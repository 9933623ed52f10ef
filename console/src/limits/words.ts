import { parseLimits, WINDOWS, type Limits, type LimitView, type Window } from '../api/shared';
import { formatCount } from '../format/numbers';

export const SOURCE_WORDS: Record<LimitView['source'], string> = {
  file: 'the file',
  plan: "the plan's override",
  account: "the account's override",
};

export function describeLimit(window: Window, limit: number | null): string {
  const isLifted = limit === null || limit === Infinity;
  return `${isLifted ? 'Unlimited' : formatCount(limit)} per ${window}`;
}

export function describeLimits(limits: Limits): string {
  if (WINDOWS.every((window) => limits[window] === Infinity)) return 'Unlimited';
  const named = WINDOWS.filter((window) => limits[window] !== undefined);
  return named.map((window) => describeLimit(window, limits[window]!)).join(', ');
}

/** Limits as the API writes them, such as `1000000/month`, for people to read. */
export function describeWritten(written: string[]): string {
  return describeLimits(parseLimits(written));
}

export function toLimits(views: LimitView[]): Limits {
  return Object.fromEntries(views.map(({ window, limit }) => [window, limit ?? Infinity]));
}
