import { posix } from 'node:path';
import { Lexer } from 'marked';
import { isMap, parseDocument } from 'yaml';

/**
 * @typedef {object} Document
 * @property {string} id Its path within the folder.
 * @property {string} title
 * @property {string} [source] Where it comes from, if its front matter says.
 * @property {string} text Its Markdown, without the front matter.
 * @property {{ section: string, text: string }[]} passages Its paragraphs, lists and tables.
 */

const FRONT_MATTER = /^\s*---[ \t]*\n([^]*?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)/;
const NOT_PROSE = new Set(['space', 'hr', 'def']);

/** @param {string} content */
function splitFrontMatter(content) {
  const [block = '', yaml = ''] = FRONT_MATTER.exec(content) ?? [];
  const fields = parseDocument(yaml, { schema: 'failsafe' });
  /** @param {string} key */
  const field = (key) => {
    const value = fields.get(key);
    return (typeof value === 'string' && value.trim()) || undefined;
  };
  // A file may also open with a horizontal rule, and then its first lines are text.
  const isFrontMatter = fields.errors.length === 0 && isMap(fields.contents);
  if (!isFrontMatter) return { text: content.trim() };
  return {
    title: field('title'),
    source: field('source'),
    text: content.slice(block.length).trim(),
  };
}

/** @type {(id: string, content: string) => Document} */
export function parseMarkdown(id, content) {
  const { title, source, text } = splitFrontMatter(content);
  const passages = [];
  let firstHeading;
  let section = '';
  for (const token of Lexer.lex(text)) {
    if (token.type === 'heading') {
      section = token.depth === 1 ? '' : token.text;
      if (token.depth === 1) firstHeading ??= token.text;
    } else if (!NOT_PROSE.has(token.type)) {
      passages.push({ section, text: token.raw.trim() });
    }
  }
  return { id, title: title ?? (firstHeading || posix.parse(id).name), source, text, passages };
}
