// Text often holds JSON, in which `a\u0040b.com` is an address, and the `n` of `\n` is no letter.
// That JSON may hold more JSON in its strings, so escapes are read several times over.

export const MAX_LEVELS = 3;
const ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g;

/**
 * A text with some levels of its JSON escapes decoded. An offset is an index into the original
 * text, and a place is an index into this one.
 */
export class Decoding {
  constructor(
    readonly text: string,
    /** Where each character, and then the end, is in the original. Absent for the original. */
    private readonly offsets?: number[],
  ) {}

  offsetOf(place: number): number {
    return this.offsets?.[place] ?? place;
  }

  /** The place of the character that this offset of the original is part of. */
  placeOf(offset: number): number {
    const { offsets } = this;
    if (!offsets) return offset;
    let [low, high] = [0, offsets.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (offsets[middle]! <= offset) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** The text with one more level of escapes decoded. Undefined if no escape is left. */
  unescaped(): Decoding | undefined {
    if (!this.text.includes('\\')) return undefined;
    const offsets: number[] = [];
    let next = 0;
    const text = this.text.replace(ESCAPE, (escape, at: number) => {
      while (next <= at) offsets.push(this.offsetOf(next++));
      next = at + escape.length;
      return JSON.parse(`"${escape}"`) as string;
    });
    if (next === 0) return undefined;
    while (next <= this.text.length) offsets.push(this.offsetOf(next++));
    return new Decoding(text, offsets);
  }
}

/** The text as it is, and then with each level of escapes decoded. */
export function decodingsOf(text: string): Decoding[] {
  const decodings = [new Decoding(text)];
  while (decodings.length <= MAX_LEVELS) {
    const next = decodings.at(-1)!.unescaped();
    if (!next) break;
    decodings.push(next);
  }
  return decodings;
}
