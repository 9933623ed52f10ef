// The streaming example: one line for each year, sent as soon as that year is computed.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { FIRST_YEAR } from '../calendar/dates.mjs';
import { computeYear } from '../calendar/roman-calendar.mjs';
import { readInput, Rejection, textPart } from '../service/skill.mjs';

const MAX_YEARS = 200;

const FEASTS = new Map([
  ['ash_wednesday', 'Ash Wednesday'],
  ['easter_sunday', 'Easter'],
  ['ascension_of_the_lord', 'Ascension'],
  ['pentecost_sunday', 'Pentecost'],
  ['advent_1_sunday', 'Advent'],
]);

/** @param {string} written */
function parseYears(written) {
  const match = /^(\d{4})(?:\s*(?:-|–|to)\s*(\d{4}))?$/i.exec(written);
  if (!match) throw new Rejection('Send a year or a range of years, such as 2027-2076.');
  const [first, last] = [Number(match[1]), Number(match[2] ?? match[1])];
  if (last < first) throw new Rejection(`Put the earlier year first: ${last}-${first}.`);
  if (first < FIRST_YEAR) throw new Rejection(`Send years from ${FIRST_YEAR} on.`);
  if (last - first >= MAX_YEARS) throw new Rejection(`Send at most ${MAX_YEARS} years at a time.`);
  return { first, last };
}

/**
 * @param {{ first: number, last: number }} years
 * @param {AbortSignal} signal
 */
async function* linesFor({ first, last }, signal) {
  for (let year = first; year <= last; year++) {
    // Lets other requests in, and throws once the caller has gone.
    await nextTurn(undefined, { signal });
    const feasts = Object.values(await computeYear(year))
      .flat()
      .filter(({ id }) => FEASTS.has(id))
      .map(({ id, date }) => `${FEASTS.get(id)} ${date}`);
    yield [textPart(`${feasts.join(', ')}\n`)];
  }
}

/** @type {import('../service/skill.mjs').Skill} */
export async function movableFeasts(parts, signal) {
  // Read here, not in the generator: a rejection must come before the stream opens.
  const years = parseYears(readInput(parts, 'years', '2027-2076'));
  return linesFor(years, signal);
}
