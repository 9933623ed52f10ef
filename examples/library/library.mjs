import MiniSearch from 'minisearch';
import { termsOf } from './terms.mjs';

/** @import { Document } from './markdown.mjs' */
/** @typedef {{ document: Document, section: string, text: string }} Passage */

const SNIPPET_LENGTH = 300;

/**
 * A ranked full-text index, which gives back the items that it was made from.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => { title: string, section?: string, text: string }} fieldsOf
 */
function createIndex(items, fieldsOf) {
  const index = new MiniSearch({ fields: ['title', 'section', 'text'], tokenize: termsOf });
  index.addAll(items.map((item, id) => ({ ...fieldsOf(item), id })));
  /**
   * @param {string} query
   * @param {import('minisearch').SearchOptions} options
   */
  function search(query, options) {
    const hits = index.search(query, options);
    return hits.map((hit) => ({ ...hit, item: /** @type {Item} */ (items[hit.id]) }));
  }
  return search;
}

/** @type {(document: Document, terms: string[]) => string} */
function snippetOf({ passages }, terms) {
  const scored = passages.map(({ text }) => {
    const own = new Set(termsOf(text));
    return { text, matches: terms.filter((term) => own.has(term)).length };
  });
  const best = scored.sort((a, b) => b.matches - a.matches)[0]?.text.replace(/\s+/g, ' ') ?? '';
  const characters = [...best];
  if (characters.length <= SNIPPET_LENGTH) return best;
  return `${characters.slice(0, SNIPPET_LENGTH).join('')}…`;
}

/** The documents, in memory and indexed whole and by passage. */
export class Library {
  #byId;
  #searchDocuments;
  #searchPassages;

  /** @param {Document[]} documents */
  constructor(documents) {
    const passages = documents.flatMap((document) =>
      document.passages.map((passage) => ({ ...passage, document })),
    );
    this.#byId = new Map(documents.map((document) => [document.id, document]));
    this.#searchDocuments = createIndex(documents, ({ title, text }) => ({ title, text }));
    this.#searchPassages = createIndex(passages, ({ document, section, text }) => ({
      title: document.title,
      section,
      text,
    }));
  }

  /** @param {string} id */
  get(id) {
    return this.#byId.get(id);
  }

  /**
   * The best documents for a query, which may have a typing mistake in each longer word.
   * @param {string} query
   * @param {number} limit
   */
  search(query, limit) {
    const hits = this.#searchDocuments(query, {
      boost: { title: 3 },
      fuzzy: (term) => (term.length >= 5 && !/\d/.test(term) ? 1 : false),
    });
    return hits.slice(0, limit).map(({ item, score, terms }) => ({
      id: item.id,
      title: item.title,
      source: item.source,
      score: Number(score.toPrecision(3)),
      snippet: snippetOf(item, terms),
    }));
  }

  /**
   * The passages that bear on a question: those with most of its words (three, of a long one's),
   * and those of a document that it names.
   * @param {string} question
   * @param {number} limit
   * @returns {Passage[]}
   */
  passagesFor(question, limit) {
    const asked = new Set(termsOf(question));
    const needed = Math.min(3, Math.floor(asked.size / 2) + 1);
    /** @param {Document} document */
    const isNamed = ({ title }) => {
      const terms = termsOf(title);
      return terms.length > 0 && terms.every((term) => asked.has(term));
    };
    return this.#searchPassages(question, { boost: { title: 2 } })
      .filter(({ item, queryTerms }) => queryTerms.length >= needed || isNamed(item.document))
      .slice(0, limit)
      .map(({ item }) => item);
  }
}
