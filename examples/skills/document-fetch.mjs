import { dataPart, readInput, Rejection, textPart } from '../service/skill.mjs';

/**
 * @param {import('../library/library.mjs').Library} library
 * @returns {import('../service/skill.mjs').Skill}
 */
export function documentFetch(library) {
  return async (parts) => {
    const document = library.get(readInput(parts, 'id', 'easter.md'));
    if (!document) {
      throw new Rejection('No document has that id. Send an id exactly as a search gave it.', 404);
    }
    const { id, title, source, text } = document;
    // Some MCP clients show a model the data alone, so the text is in both parts.
    return [textPart(text), dataPart({ id, title, source, text })];
  };
}
