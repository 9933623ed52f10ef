import { stemmer } from 'stemmer';

const STOP_WORDS = new Set(
  `a about an and any are as at be been but by can could did do does explain for from had has have
  how i if in into is it its many me mean much my of on or our please s should so tell than that the
  their them there these they this to us was we were what when where which who why will with would
  you your`.split(/\s+/),
);

// These scripts put no spaces between words, so each character is a term.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]/gu;

/**
 * The words that matter in a text, without case, accents or English endings.
 * @param {string} text
 */
export function termsOf(text) {
  const plain = text
    .normalize('NFKD')
    .replace(/[\u0300-\u036f]/g, '')
    .toLowerCase();
  const words = plain.replace(UNSPACED, ' $& ').match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  return words
    .filter((word) => !STOP_WORDS.has(word))
    .map((word) => stemmer(word).replace(/(?<=...)our$/, 'or')); // "colour" is "color".
}
