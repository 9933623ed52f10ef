import { fold, Phrase } from '../../contract/phrase.js';
import type { Database } from '../../platform/database/database.js';
import { sql, type Sql } from '../../platform/database/sql.js';
import { serializeTurns } from '../../tasks/task.js';
import { isAscii, PhraseFilter } from './phrase-filter.js';

/** A phrase, and how the database passes over the tasks that lack it. */
export interface Search {
  phrase: Phrase;
  mayMatch: Sql;
}

// Larger tasks are searched by the megabyte instead, so that a stride's time is bounded.
export const BYTES_SEARCHED_IN_STRIDE = 8192;

// The quoted words, with their repeats, in the smallest stored task that has a message and a reply.
const OWN_WORDS = serializeTurns([
  {
    message: { messageId: '', parts: [{ kind: 'text', text: '' }] },
    artifacts: [{ parts: [{ kind: 'data', data: {} }] }],
  },
]).match(/"\w+"/g)!;
// A part has one of these or the other, so only their combined count is known.
const PART_KINDS = ['"text"', '"data"'];

/**
 * The body without the stored JSON's own words that contain the phrase, since every task would
 * match on those. Undefined if none contains it. Content can hold the same words, so they are
 * removed only from a body that has exactly as many as its structure needs, in whatever order.
 */
function bodyWithoutOwnWords({ folded }: Phrase): Sql | undefined {
  const matching = OWN_WORDS.filter((word) => fold(word.slice(1, -1)).includes(folded));
  if (matching.length === 0) return undefined;
  const hasKind = matching.some((word) => PART_KINDS.includes(word));
  const words = new Set(hasKind ? [...matching, ...PART_KINDS] : matching);
  const ownBytes = OWN_WORDS.filter((word) => words.has(word)).join('').length;
  const rest = [...words].reduce((text, word) => sql`replace(${text}, ${word}, '')`, sql`body`);
  // A task with an empty list or a file can have fewer of its own, and content could make up the count.
  return sql`CASE WHEN strpos(body, '":[]') = 0 AND strpos(body, '"file"') = 0
                   AND octet_length(body) - octet_length(${rest}) = ${ownBytes}::int
                  THEN ${rest} ELSE body END`;
}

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
  const content = bodyWithoutOwnWords(phrase);
  if (content) {
    isInBody = filter.mayBeIn(content);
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
