import { dataPart, readInput, textPart } from '../service/skill.mjs';

const MAX_RESULTS = 10;

/**
 * @param {import('../library/library.mjs').Library} library
 * @returns {import('../service/skill.mjs').Skill}
 */
export function documentSearch(library) {
  return async (parts) => {
    const results = library.search(readInput(parts, 'query', 'date of Easter'), MAX_RESULTS);
    const entries = results.map(({ id, title, snippet }) => `${title} (id: ${id})\n${snippet}`);
    return [textPart(entries.join('\n\n') || 'No document matches.'), dataPart({ results })];
  };
}
