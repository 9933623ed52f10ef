// The options and value parsers that several commands share.

import { InvalidArgumentError, Option } from 'commander';
import type { CommonOptions } from './command.js';

export interface ChangeOptions extends CommonOptions {
  until?: string;
  reason?: string;
  ifMatch?: string;
}

export const REASON = new Option('--reason <text>', 'why, for the record of changes');
export const IF_MATCH = new Option(
  '--if-match <etag>',
  'refuse if it has changed since --json showed this etag',
).argParser((tag) => {
  if (/^[ -~]+$/.test(tag)) return tag;
  throw new InvalidArgumentError('Expected the etag that --json shows.');
});
export const UNTIL = new Option(
  '--until <end>',
  'a length (14d), a timestamp, or a weekday or date, which is included (default: no end)',
);

export const TIME_RANGE = [
  new Option(
    '--during <period>',
    'today, yesterday, a weekday, last-week, last-month, 2027-01-31, 2027-01…',
  ).conflicts(['from', 'to']),
  new Option('--from <time>', 'inclusive: a date, a timestamp, an age (2h) or a word as above'),
  new Option('--to <time>', 'exclusive: a day means its start'),
];

/** An option that refuses to be repeated, since its first value would be dropped silently. */
export function single(syntax: string, help: string): Option {
  return new Option(syntax, help).argParser((written, earlier: string | undefined) => {
    if (earlier === undefined) return written;
    throw new InvalidArgumentError('The option is given twice; it takes one value.');
  });
}

/** Values separated by commas, or given by repeating the option. */
export function several(syntax: string, help: string, values: readonly string[]): Option {
  const option = new Option(syntax, `${help}: one or more of ${values.join(', ')}`);
  return option.argParser((written: string, earlier: string[] = []) => {
    const items = written.split(',').map((item) => item.trim());
    if (items.every((item) => values.includes(item))) return [...new Set([...earlier, ...items])];
    throw new InvalidArgumentError(`Expected one or more of ${values.join(', ')}.`);
  });
}

export function wholeNumber(most: number): (written: string) => number {
  return (written) => {
    if (/^[1-9]\d*$/.test(written) && Number(written) <= most) return Number(written);
    throw new InvalidArgumentError(`Expected a whole number from 1 to ${most}.`);
  };
}
