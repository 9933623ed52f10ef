// Phrase matching, shared by the gateway, which searches, and the console, which highlights.

/** The marks of Latin, Greek and Cyrillic, and Hebrew's and Arabic's vowels. U+0338 means "not". */
const ACCENTS =
  // eslint-disable-next-line no-misleading-character-class -- each mark is meant alone
  /[\u0300-\u0337\u0339-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670]/gu;
const INVISIBLE = /\p{Default_Ignorable_Code_Point}/gu;
// No language puts 30 marks on one letter, and normalizing a long run takes quadratic time.
const PILED_MARKS = /\p{M}{30}/gu;
// A lone plain space is left alone, since replacing each would take most of the time.
const SPACES = /\p{White_Space}{2,}|[^\P{White_Space} ]/gu;

/** Curly quotes, and the accented letters that Unicode does not decompose. */
const PLAIN_FORMS: Record<string, string> = {
  ...Object.fromEntries([...'‘’‚‛ʼ'].map((quote) => [quote, "'"])),
  ...Object.fromEntries([...'“”„‟'].map((quote) => [quote, '"'])),
  Ø: 'O',
  Ł: 'L',
  Đ: 'D',
  Ħ: 'H',
};
const HAS_PLAIN_FORM = new RegExp(`[${Object.keys(PLAIN_FORMS).join('')}]`, 'g');

/**
 * Normalizes text so that case, accents, spacing, quotes and invisible characters do not matter.
 */
export function fold(text: string): string {
  return text
    .replace(INVISIBLE, '')
    .replace(PILED_MARKS, '\ufffd')
    .normalize('NFD')
    .replace(ACCENTS, '')
    .toLowerCase()
    .toUpperCase()
    .replace(HAS_PLAIN_FORM, (character) => PLAIN_FORMS[character]!)
    .replace(SPACES, ' ')
    .normalize('NFC');
}

/** A stretch of a text. `end` is exclusive. */
export interface TextRange {
  start: number;
  end: number;
}

// A cluster is a character with its combining marks, or a run of spaces, and a block is many
// clusters. Either folds to the same result alone as it does within its text.
const JOINS = String.raw`\p{M}\p{Default_Ignorable_Code_Point}\u1160-\u11ff`;
const TAIL = String.raw`[\p{White_Space}${JOINS}]{0,100000}`;
const CLUSTER = new RegExp(String.raw`\p{White_Space}${TAIL}|[^][${JOINS}]{0,100000}`, 'yu');
const BLOCK_LENGTH = 500;
const BLOCK = new RegExp(`[^]{${BLOCK_LENGTH}}${TAIL}`, 'yu');

/** Walks a text and its folded form together, to map a folded offset back to the original text. */
class Walk {
  private at = 0;
  private foldedAt = 0;
  private blocksFrom = 0;

  constructor(private readonly text: string) {}

  /** The original characters behind an offset in the folded text. Offsets must not decrease. */
  clusterAt(place: number): TextRange {
    for (;;) {
      if (this.at >= this.blocksFrom) {
        if (this.passes(BLOCK, place)) continue;
        this.blocksFrom = this.at + BLOCK_LENGTH;
      }
      // The two texts fall out of step only after a run of marks longer than any language has.
      if (this.at === this.text.length) return { start: this.at - 1, end: this.at };
      if (!this.passes(CLUSTER, place)) return { start: this.at, end: CLUSTER.lastIndex };
    }
  }

  /** Steps over the next piece, unless it holds the place. */
  private passes(piece: RegExp, place: number): boolean {
    piece.lastIndex = this.at;
    const [next] = piece.exec(this.text) ?? [];
    if (next === undefined) return false;
    const foldedEnd = this.foldedAt + fold(next).length;
    if (foldedEnd > place) return false;
    [this.at, this.foldedAt] = [this.at + next.length, foldedEnd];
    return true;
  }
}

/** Decodes JSON's escapes, and pads each with zero-width spaces so that offsets stay the same. */
function unescaped(json: string): string {
  return json.replace(/\\(?:u[\da-f]{4}|["\\bfnrt])/g, (escape) =>
    (JSON.parse(`"${escape}"`) as string).padStart(escape.length, '\u200b'),
  );
}

/** A search phrase, which matches whatever `fold` makes equal to it. */
export class Phrase {
  readonly folded: string;

  constructor(text: string) {
    this.folded = fold(text);
  }

  /** Yields the range of each match in the text, in order. */
  *placesIn(text: string): Generator<TextRange, undefined> {
    const { length } = this.folded;
    if (length === 0) return;
    const folded = fold(text);
    const walk = new Walk(text);
    let end = 0;
    for (let at = 0; (at = folded.indexOf(this.folded, at)) !== -1; at += length) {
      // Two matches can share a character: ß holds two of s.
      const start = Math.max(end, walk.clusterAt(at).start);
      end = walk.clusterAt(at + length - 1).end;
      if (start < end) yield { start, end };
    }
  }

  /** Like placesIn, for JSON. It searches the decoded strings, and failing that the raw text. */
  *placesInJson(json: string): Generator<TextRange, undefined> {
    const read = unescaped(json);
    const places = this.placesIn(read);
    const { value: first } = places.next();
    if (first) yield first;
    yield* first || read === json ? places : this.placesIn(json);
  }
}
