// Lets the database skip the rows that cannot hold a phrase, so that few are sent and parsed.
// - It may let a row through that does not match, and never rules out one that does.
// - It reads the JSON as JSON.stringify wrote it. Nothing is stored for it, so no call pays for it.
// - It uses no locale, as PostgreSQL's own case folding differs from one server to the next.

import { fold } from '../../contract/tasks/phrase.js';
import { sql, type Sql } from '../../platform/database/sql.js';

// A long phrase is filtered by its two ends only, since a longer pattern slows every row.
const END_LETTERS = 16;
// The pattern cannot match escaped characters or decomposed Hangul, so rows with them pass.
const UNFOLLOWED = String.raw`\\u[0-9a-f]|[\b\u1100-\u11ff\uffff]|\\b`;

const MARKS = /\p{M}/gu;

/** The marks that folding keeps, such as Devanagari's vowels. They can be stored in any order. */
const marksIn = (folded: string): string[] => folded.normalize('NFD').match(MARKS) ?? [];

const lettersIn = (folded: string): string =>
  folded.normalize('NFD').replace(MARKS, '').normalize('NFC');

/** The inverse of `fold`: the characters in which each folded letter can be written. */
class Spellings {
  /** For each letter, the other characters whose folded form contains it. */
  readonly ofLetter = new Map<string, string[]>();
  /** Neighbouring letters that one character can stand for, as ß does for SS. */
  readonly pairs = new Set<string>();
  /** The characters that fold to no letter, each with the marks that it folds to. */
  readonly letterless = new Map<string, string[]>();

  constructor() {
    const mayChange = /[\p{L}\p{M}\p{P}\p{S}\p{Nl}\p{White_Space}\p{DI}]/u;
    const staysAsItIs = /[\p{Unified_Ideograph}가-힣]/u;
    // Planes 4 to 13 are empty, and those after 14 are for private use.
    for (let code = 1; code <= 0xe0fff; code = code === 0x2ffff ? 0xe0000 : code + 1) {
      const character = String.fromCodePoint(code);
      if (mayChange.test(character) && !staysAsItIs.test(character)) this.add(character);
    }
  }

  private add(character: string): void {
    const folded = fold(character);
    const letters = [...lettersIn(folded)];
    if (letters.length === 0) this.letterless.set(character, marksIn(folded));
    for (const [at, letter] of letters.entries()) {
      if (at > 0) this.pairs.add(letters[at - 1] + letter);
      if (letter === character) continue;
      this.ofLetter.set(letter, [...(this.ofLetter.get(letter) ?? []), character]);
    }
  }
}

let spellings: Spellings | undefined;

/** A bracket expression of PostgreSQL's regular expressions, kept short. */
function anyOf(characters: string[]): string {
  const codes = [...new Set(characters.map((character) => character.codePointAt(0)!))];
  const ranges: [first: number, last: number][] = [];
  for (const code of codes.sort((one, other) => one - other)) {
    const latest = ranges.at(-1);
    if (latest?.[1] === code - 1) latest[1] = code;
    else ranges.push([code, code]);
  }
  const written = (code: number): string =>
    String.fromCodePoint(code).replace(/[-[\\\]^]/, String.raw`\$&`);
  return `[${ranges.map((range) => [...new Set(range)].map(written).join('-')).join('')}]`;
}

/** Matches the letters however they are spelled, in one part or running on into a later one. */
function patternOf(letters: string, marks: string[]): string {
  const { ofLetter, pairs, letterless } = (spellings ??= new Spellings());
  const between = [...letterless].flatMap(([character, held]) =>
    held.every((mark) => marks.includes(mark)) ? character : [],
  );
  // A backslash may be a JSON escape rather than content.
  const skipped = [...between, '\\'];
  const joint = `${anyOf(skipped)}*`;
  // There may be no space at all, since data is stored compact and shown indented.
  const spaces = String.raw`(?:${anyOf([' ', ...ofLetter.get(' ')!, ...skipped])}|\\[fnrt])*`;

  const steps = [...letters.trim()].map((letter, at, all) => {
    if (letter === ' ') return `${spaces}(?:["}].*)?`;
    const before = all[at - 1] ?? ' ';
    const spelled = anyOf([letter, ...(ofLetter.get(letter) ?? [])]);
    return (before === ' ' ? '' : joint) + spelled + (pairs.has(before + letter) ? '?' : '');
  });
  return steps.join('');
}

export const isAscii = (column: Sql): Sql =>
  sql`length(textsend(${column}), 'UTF8') = octet_length(${column})`;

export class PhraseFilter {
  private readonly folded: string;
  private readonly pattern: string;
  /**
   * A LIKE pattern of the phrase's pieces that ASCII JSON can spell in only one way, case aside.
   */
  private readonly words: string;

  constructor(text: string) {
    const folded = (this.folded = fold(text));
    // SQL cannot carry NUL or lone surrogates. A task that has them passes by its JSON escapes.
    const letters = [...lettersIn(folded).replace(/[\0\p{Cs}]/gu, ' ')];
    const ends =
      letters.length > 2 * END_LETTERS
        ? [letters.slice(0, END_LETTERS), letters.slice(-END_LETTERS)]
        : [letters];
    const patterns = ends.map((end) => patternOf(end.join(''), marksIn(folded)));
    this.pattern = `${patterns.join('.*')}|${UNFOLLOWED}`;
    this.words = `%${letters.join('')}%`.replace(/[ "%\\\p{Cc}]+/gu, '%');
  }

  /** The exact test, for a row that was let through. */
  isIn(text: string): boolean {
    return fold(text).includes(this.folded);
  }

  /** SQL that is false only if the text column cannot contain the phrase. */
  mayBeIn(column: Sql): Sql {
    return sql`${column} COLLATE "C" ~ ${this.pattern}`;
  }

  /** Like mayBeIn, for a JSON column. An all-ASCII value is ruled out in half the time. */
  mayBeInJson(column: Sql): Sql {
    return sql`CASE WHEN ${isAscii(column)} AND upper(${column} COLLATE "C") NOT LIKE ${this.words}
                    THEN false ELSE ${this.mayBeIn(column)} END`;
  }
}
