// Turns tools' text and callers' queries into the terms that they are matched by.

import { stemmer } from 'stemmer';
import { eng } from 'stopword';

const STOP_WORDS = new Set([
  ...eng,
  ...'s t not no so its does will want need please help us why when just using'.split(' '),
]);

const ABBREVIATIONS = new Map([
  ['repo', ['repository']],
  ['repos', ['repository']],
  ['org', ['organization']],
  ['orgs', ['organization']],
  ['pr', ['pull', 'request']],
  ['prs', ['pull', 'request']],
]);

// Verbs that APIs and people use for the same action. Each also gives its action's term, which
// starts with a character that no word has.
const VERBS = {
  '~create': 'create add new make open',
  '~read': 'get list show read fetch view retrieve',
  '~update': 'update edit change modify set',
  '~delete': 'delete remove',
  '~search': 'search find',
  '~cancel': 'cancel stop',
};
const ACTIONS = new Map(
  Object.entries(VERBS).flatMap(([action, verbs]) =>
    verbs.split(' ').map((verb) => [verb, action] as const),
  ),
);

export const isAction = (term: string): boolean => term.startsWith('~');

const LINK = /https?:\S+/g;
/** Where a word starts inside an identifier, as in `getUser` or `PDFReader`. */
const INNER_WORD = /(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/gu;
/** Chinese and Japanese put no spaces between words, so each of their ideographs counts as one. */
const IDEOGRAPH = /\p{Script=Han}/gu;
const WORD = /[\p{L}\p{M}\p{N}]+/gu;
const QUESTION = /^\s*(who|what|which)\b/i;

function wordsOf(text: string): string[] {
  const prose = text.normalize('NFKC').replace(LINK, ' ');
  const spaced = prose.replace(INNER_WORD, ' ').replace(IDEOGRAPH, ' $& ');
  const words = spaced.toLowerCase().match(WORD) ?? [];
  return words.flatMap((word) => ABBREVIATIONS.get(word) ?? word);
}

export function searchTermsOf(text: string): string[] {
  const terms: string[] = [];
  for (const word of wordsOf(text)) {
    const action = ACTIONS.get(word);
    if (action) terms.push(action);
    if (!STOP_WORDS.has(word)) terms.push(stemmer(word));
  }
  return terms;
}

/** A query's distinct terms. A question asks to read, even though it has no such verb. */
export function termsOfQuery(query: string): string[] {
  const terms = searchTermsOf(query);
  return [...new Set(QUESTION.test(query) ? ['~read', ...terms] : terms)];
}
