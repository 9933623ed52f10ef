import { fold, Phrase } from '../../contract/tasks/phrase.js';
import type { Database } from '../../platform/database/database.js';
import { sql, type Sql } from '../../platform/database/sql.js';
import { serializeTurns } from '../../tasks/task.js';
import { isAscii, PhraseFilter } from './phrase-filter.js';

/** A phrase, and the SQL condition that skips tasks which cannot contain it. */
export interface Search {
  phrase: Phrase;
  mayMatch: Sql;
}

// Larger tasks are searched in separate batches of a bounded size, so no statement takes long.
export const BYTES_SEARCHED_IN_STRIDE = 8192;

// The quoted words, with their repeats, in the smallest stored task that has a message and a reply.
const STRUCTURAL_WORDS = serializeTurns([
  {
    message: { messageId: '', parts: [{ kind: 'text', text: '' }] },
    artifacts: [{ parts: [{ kind: 'data', data: {} }] }],
  },
]).match(/"\w+"/g)!;
// Each part has exactly one of these two words, so only their combined count is known.
const PART_KINDS = ['"text"', '"data"'];

/**
 * SQL for the body without its structural words (JSON keys and part kinds) that contain the phrase,
 * since every task would match on those. Undefined if none contains it. Content can hold the same
 * words, so they are removed only from a body that has exactly as many as its structure needs.
 */
function bodyWithoutOwnWords({ folded }: Phrase): Sql | undefined {
  const matching = STRUCTURAL_WORDS.filter((word) => fold(word.slice(1, -1)).includes(folded));
  if (matching.length === 0) return undefined;
  const hasKind = matching.some((word) => PART_KINDS.includes(word));
  const words = new Set(hasKind ? [...matching, ...PART_KINDS] : matching);
  const ownBytes = STRUCTURAL_WORDS.filter((word) => words.has(word)).join('').length;
  const rest = [...words].reduce((text, word) => sql`replace(${text}, ${word}, '')`, sql`body`);
  // A task with an empty list or a file can have fewer structural words, and content could make up
  // the difference, so its body is left whole.
  return sql`CASE WHEN strpos(body, '":[]') = 0 AND strpos(body, '"file"') = 0
                   AND octet_length(body) - octet_length(${rest}) = ${ownBytes}::int
                  THEN ${rest} ELSE body END`;
}

/** Testing each task for ASCII saves time only if at least a third of the tasks are ASCII. */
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
  // A word can be split across streamed pieces, where the filter would miss it.
  const isInPieces = sql`strpos(body COLLATE "C", '"isStreamedInPieces":true') > 0`;
  return {
    phrase,
    mayMatch: sql`(${isInBody} OR ${filter.mayBeIn(sql`reason`)} OR ${isInPieces})`,
  };
}
