// The General Roman Calendar, computed by romcal (https://github.com/romcal/romcal, MIT licence).
import { GeneralRoman_En } from '@romcal/calendar.general-roman';
import { Romcal } from 'romcal';

/** @typedef {Awaited<ReturnType<Romcal['generateCalendar']>>[string][number]} Celebration */

// romcal's translation library would print an advertisement.
process.env.I18NEXT_NO_SUPPORT_NOTICE = '1';

// An instance keeps every year that it has computed, so none is kept for long.
const newRomcal = () => new Romcal({ localizedCalendar: GeneralRoman_En });

/** Every celebration that the calendar knows, whether or not a given year keeps it. */
export const DEFINITIONS = Object.values(await newRomcal().getAllDefinitions());

/**
 * Each date's celebrations, the main one first.
 * @param {number} year
 */
export function computeYear(year) {
  return newRomcal().generateCalendar(year);
}

/** @type {{ year: number, days: ReturnType<typeof computeYear> } | undefined} */
let latest;

/**
 * @param {string} date YYYY-MM-DD
 * @returns {Promise<[Celebration, ...Celebration[]]>}
 */
export async function celebrationsOn(date) {
  const year = Number(date.slice(0, 4));
  if (latest?.year !== year) latest = { year, days: computeYear(year) };
  const [main, ...others] = (await latest.days)[date] ?? [];
  if (!main) throw new Error('romcal has no celebration for a valid date');
  return [main, ...others];
}

/**
 * The lectionary's names for a day's cycles: A, B or C, and I or II.
 * @param {Celebration} celebration
 */
export function cyclesOf({ cycles }) {
  return {
    sunday: cycles.sundayCycle.replace('YEAR_', ''),
    weekday: cycles.weekdayCycle === 'YEAR_1' ? 'I' : 'II',
  };
}

/** @param {Pick<Celebration, 'id' | 'name' | 'rankName'>} celebration */
export function summarize({ id, name, rankName }) {
  return { id, name, rank: rankName };
}
