import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { readText } from '../service/read-text.mjs';
import { messageOf, SetupError } from '../setup-error.mjs';
import { parseMarkdown } from './markdown.mjs';

const MARKDOWN = /\.(md|markdown)$/i;

/** @type {(link: string, root: string) => boolean} */
function leadsToFileWithin(link, root) {
  if (!existsSync(link) || !statSync(link).isFile()) return false;
  return realpathSync(link).startsWith(join(root, sep));
}

/** @type {(folder: string, root: string) => string[]} */
function findMarkdown(folder, root) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.name.startsWith('.') || entry.name === 'node_modules') return [];
    if (entry.isDirectory()) return findMarkdown(path, root);
    if (entry.isSymbolicLink() && !leadsToFileWithin(path, root)) {
      console.warn(`Skipped ${path}: a link is followed only to a file inside the folder.`);
      return [];
    }
    return MARKDOWN.test(entry.name) ? [path] : [];
  });
}

/**
 * Reads the folder once. Callers' ids are only ever looked up in the result, never on disk.
 * @param {string} folder
 */
export function loadDocuments(folder) {
  try {
    const root = realpathSync(folder);
    const paths = findMarkdown(root, root).sort();
    if (paths.length === 0) throw new Error('It holds no .md or .markdown file.');
    return paths.map((path) => {
      const id = relative(root, path).split(sep).join('/').normalize('NFC');
      return parseMarkdown(id, readText(path));
    });
  } catch (error) {
    throw new SetupError(`EXAMPLES_DOCUMENTS (${folder}) cannot be used. ${messageOf(error)}`);
  }
}
