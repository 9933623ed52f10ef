// Masks a text that comes in pieces, by holding back its end until no match can be unfinished there.
// A long text that comes whole takes the same way, a window at a time. That bounds each search, and
// keeps the time linear even for a pattern that reads to the end of the text to decide each match.

import { MASKED } from '../../contract/phrases/rules.js';
import type { Decoding } from './escapes.js';
import { findMatches, type Masks } from './masks.js';
import { isBreak, type MatchSpan } from './named.js';
import { MaskTooSlow, type Work } from './work.js';

/** The longest match of a pattern that is sure to be found. A stream is delayed by this much. */
export const REACH = { live: 256, whole: 4096 };
const WINDOW = 8192;
/** How many characters of earlier text are kept for lookbehinds. */
const CONTEXT = 128;
/**
 * Extra text to hold back, because an incomplete escape takes several characters and stands for
 * one.
 */
const LONGEST_ESCAPE = 32;
// A match that is still growing is searched again from its start, and that search cannot be paused.
const LONGEST_MATCH = 2 ** 18;
// Masking short matches makes a text longer. It may grow by this much beyond twice its length.
const FREE_GROWTH = 2 ** 20;
const MOST_OF_A_MATCH = /\d{4}[ .\u2010-]?\d{4}|\w@|[\w-]{20}/;

/** Text that is ready to be passed on, and the matches in it. */
export interface SettledText {
  text: string;
  spans: (MatchSpan & { needsQuotes?: boolean })[];
}

/** Masks a range of the text. A match that spans ranges is replaced in the range where it starts. */
export function render({ text, spans }: SettledText, from = 0, to = text.length): string {
  let masked = '';
  for (const { start, end, needsQuotes } of spans) {
    if (start >= to) break;
    if (start >= from) masked += text.slice(from, start) + (needsQuotes ? `"${MASKED}"` : MASKED);
    from = Math.max(from, end);
  }
  return masked + text.slice(from, to);
}

function lastWordStart(text: string): number {
  const farthest = Math.max(0, text.length - REACH.whole);
  let place = text.length;
  while (place > farthest && !isBreak(text, place - 1)) place--;
  return place;
}

export class TextStream {
  private context = '';
  private held = '';
  private searchAt = 0;
  private growthLeft = FREE_GROWTH;

  constructor(
    private readonly masks: Masks,
    private readonly reach: number,
  ) {}

  /** Takes more text, and gives what has now settled. With `isLast`, that is all of the rest. */
  *push(text: string, isLast: boolean): Work<SettledText[]> {
    const settled: SettledText[] = [];
    let at = 0;
    do {
      this.held += text.slice(at, (at += WINDOW));
      const isEnd = isLast && at >= text.length;
      if (isEnd || this.held.length >= this.searchAt) settled.push(yield* this.settle(isEnd));
    } while (at < text.length);
    return settled;
  }

  /** Drops the end of the held text if it looks like most of a match, and says whether it did. */
  dropUnfinished(): boolean {
    const start = this.masks.named.length > 0 ? lastWordStart(this.held) : this.held.length;
    const isUnfinished = MOST_OF_A_MATCH.test(this.held.slice(start).normalize('NFKC'));
    if (isUnfinished) this.held = this.held.slice(0, start);
    return isUnfinished;
  }

  private *settle(isEnd: boolean): Work<SettledText> {
    const text = this.context + this.held;
    const from = this.context.length;
    const { spans, plain } = yield* findMatches(this.masks, text, from);
    let cut = isEnd ? text.length : Math.max(from, plain.offsetOf(this.undecidedFrom(plain)));
    // A match that touches the undecided text may yet grow.
    if (!isEnd) cut = Math.min(cut, spans.find(({ end }) => end >= cut)?.start ?? cut);

    this.held = text.slice(cut);
    this.context = text.slice(plain.offsetOf(Math.max(0, plain.placeOf(cut) - CONTEXT)), cut);
    // Searching much held text again for each small piece would take quadratic time.
    this.searchAt = this.held.length > 2 * REACH.live ? 1.25 * this.held.length : 0;

    const done = spans.filter(({ start }) => start < cut);
    this.growthLeft += cut - from;
    for (const { start, end } of done) this.growthLeft -= MASKED.length - (end - start);
    if (this.held.length > LONGEST_MATCH || this.growthLeft < 0) throw new MaskTooSlow();
    yield text.length;
    return {
      text: text.slice(from, cut),
      spans: done.map(({ start, end }) => ({ start: start - from, end: end - from })),
    };
  }

  /** The first place at which a match may begin that the text so far cannot decide. */
  private undecidedFrom({ text }: Decoding): number {
    let place = this.masks.named.length > 0 ? lastWordStart(text) : text.length;
    if (this.masks.patterns.length > 0) {
      // A surrogate pair is one character to a pattern, but takes two UTF-16 code units.
      const pairs = text.slice(-2 * this.reach).match(/[\ud800-\udbff]/g)?.length ?? 0;
      place = Math.min(place, text.length - this.reach - pairs - LONGEST_ESCAPE);
    }
    const splitsPair = /[\ud800-\udbff]/.test(text.charAt(place - 1));
    return Math.max(0, splitsPair ? place - 1 : place);
  }
}
