import { parse } from 'yaml';
import { z } from 'zod';
import { readText } from '../service/read-text.mjs';
import { messageOf, SetupError } from '../setup-error.mjs';
import { parseDate } from './dates.mjs';
import { cyclesOf, DEFINITIONS } from './roman-calendar.mjs';

/** @typedef {Map<string, Record<string, string>>} Lectionary Readings by label, under each key. */

const CELEBRATION_IDS = new Set(DEFINITIONS.map(({ id }) => id));

const readingsSchema = z
  .record(z.string(), z.string().trim().min(1))
  .refine((readings) => Object.keys(readings).length > 0);

/** @param {string} written A date, or a celebration's id with an optional cycle. */
function parseKey(written) {
  if (/^\s*\d/.test(written)) return parseDate(written.trim());
  const [, id = '', cycle] = /^\s*(\w+)\s*(?:\/\s*(A|B|C|I|II)\s*)?$/i.exec(written) ?? [];
  if (!CELEBRATION_IDS.has(id.toLowerCase())) {
    throw new Error(
      "Expected a date, or a celebration's id such as easter_sunday, " +
        'with /A, /B, /C, /I or /II after it for one cycle only.',
    );
  }
  return id.toLowerCase() + (cycle ? `/${cycle.toUpperCase()}` : '');
}

/** @param {string} text */
function parseLectionary(text) {
  // The failsafe schema leaves every value as the text that was typed.
  const entries = parse(text, { schema: 'failsafe' });
  if (typeof entries !== 'object' || entries === null || Array.isArray(entries)) {
    throw new Error('Expected YAML or JSON with dates or celebration ids as its keys.');
  }
  /** @type {Lectionary} */
  const lectionary = new Map();
  for (const [written, value] of Object.entries(entries)) {
    try {
      const key = parseKey(written);
      const { data: readings } = readingsSchema.safeParse(value);
      if (!readings) throw new Error('Expected labelled readings, such as "gospel: John 20:1-9".');
      if (lectionary.has(key)) throw new Error(`An earlier entry is also for ${key}.`);
      lectionary.set(key, readings);
    } catch (error) {
      throw new Error(`Entry "${written}": ${messageOf(error)}`, { cause: error });
    }
  }
  return lectionary;
}

/** @param {string} path */
export function loadLectionary(path) {
  try {
    return parseLectionary(readText(path));
  } catch (error) {
    throw new SetupError(`EXAMPLES_LECTIONARY (${path}) cannot be used. ${messageOf(error)}`);
  }
}

/**
 * The most specific entry for a day. A memorial with no entry takes its weekday's readings.
 * @param {Lectionary} lectionary
 * @param {import('./roman-calendar.mjs').Celebration} celebration
 */
export function findReadings(lectionary, celebration) {
  const { date, id, rank, weekday } = celebration;
  const cycles = cyclesOf(celebration);
  const ids = rank.endsWith('MEMORIAL') && weekday ? [id, weekday.id] : [id];
  const byId = ids.flatMap((key) => [`${key}/${cycles.sunday}`, `${key}/${cycles.weekday}`, key]);
  const entry = [date, ...byId].find((key) => lectionary.has(key));
  return entry === undefined ? undefined : { entry, readings: lectionary.get(entry) };
}
