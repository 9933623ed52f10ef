import { Phrase } from '../../contract/phrase.js';
import type { Database } from '../../platform/database/database.js';
import { sql, type Sql } from '../../platform/database/sql.js';
import { isAscii, PhraseFilter } from './phrase-filter.js';

/** A phrase, and how the database passes over the tasks that lack it. */
export interface Search {
  phrase: Phrase;
  mayMatch: Sql;
}

// Larger tasks are searched by the megabyte instead, so that a stride's time is bounded.
export const BYTES_SEARCHED_IN_STRIDE = 8192;

// Every task is stored with some of these, so a phrase that is part of one would rule none out.
const STORED_KEYS = ['MESSAGEID', 'PARTS', 'KIND', 'TEXT', 'DATA', 'ARTIFACTS'];
// The body without the keys that open its message and its reply. Data can hold the same keys, so
// they are cut only if there is a reply and "parts" occurs just twice: then both are the task's own.
const WITHOUT_STORED_KEYS = sql`
  CASE WHEN strpos(body, '"artifacts":[]') > 0 OR split_part(body, '"parts":', 4) <> '' THEN body
       ELSE replace(replace(replace(substr(body, length('{"message":{"messageId":')),
              '"artifacts":[{"parts":', '"parts":'),
              '"parts":[{"kind":"text","text":', ''),
              '"parts":[{"kind":"data","data":', '') END`;

/** Testing each task for ASCII repays its time only if a third of them pass. */
async function isAsciiCommon({ adminPrisma }: Database): Promise<boolean> {
  const [{ share }] = await adminPrisma.$queryRaw<[{ share: number }]>`
    SELECT coalesce(avg((${isAscii(sql`body`)})::int), 1)::float8 AS share
    FROM (SELECT body FROM tasks TABLESAMPLE SYSTEM (0.02)
          WHERE octet_length(body) <= ${BYTES_SEARCHED_IN_STRIDE} LIMIT 200) sample`;
  return share > 1 / 3;
}

export async function searchFor(text: string, database: Database): Promise<Search> {
  const phrase = new Phrase(text);
  const filter = new PhraseFilter(text);
  let isInBody = filter.mayBeIn(sql`body`);
  if (STORED_KEYS.some((key) => key.includes(phrase.folded))) {
    isInBody = filter.mayBeIn(WITHOUT_STORED_KEYS);
  } else if (await isAsciiCommon(database)) {
    isInBody = filter.mayBeInJson(sql`body`);
  }
  // A word can run from one streamed piece into the next, which the filter does not follow.
  const isInPieces = sql`strpos(body COLLATE "C", '"isStreamedInPieces":true') > 0`;
  return {
    phrase,
    mayMatch: sql`(${isInBody} OR ${filter.mayBeIn(sql`reason`)} OR ${isInPieces})`,
  };
}
