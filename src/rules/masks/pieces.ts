// Masks parts whose texts are pieces of one text. The parts keep their order and their metadata.

import { MASKED } from '../../contract/phrases/rules.js';
import type { Part } from '../../wire/parts.js';
import { type Masks } from './masks.js';
import { maskPart, withMaskedMetadata } from './parts.js';
import { render, TextStream, type SettledText } from './text-stream.js';
import { STARTS_AS_JSON } from './values.js';
import type { Work } from './work.js';

const OPENING_LENGTH = 64;

/** Follows the strings of a text that starts as JSON, in which a masked number must get quotes. */
class JsonQuotes {
  private opening = '';
  private place: 'outside' | 'string' | 'escape' = 'outside';

  mark({ text, spans }: SettledText): void {
    this.opening += text.slice(0, OPENING_LENGTH - this.opening.length);
    if (this.opening.length === OPENING_LENGTH && !STARTS_AS_JSON.test(this.opening)) return;
    let at = 0;
    for (const span of spans) {
      this.follow(text.slice(at, (at = span.start)));
      span.needsQuotes =
        this.place === 'outside' &&
        STARTS_AS_JSON.test(this.opening) &&
        /^\d+$/.test(text.slice(at, span.end));
    }
    this.follow(text.slice(at));
  }

  private follow(text: string): void {
    for (const character of text) {
      if (this.place === 'escape') this.place = 'string';
      else if (character === '"') this.place = this.place === 'string' ? 'outside' : 'string';
      else if (character === '\\' && this.place === 'string') this.place = 'escape';
    }
  }
}

export class PieceStream {
  private readonly text: TextStream;
  private readonly quotes = new JsonQuotes();
  /** Parts whose text, or the text before them, has not settled. */
  private waiting: Part[] = [];

  constructor(
    private readonly masks: Masks,
    reach: number,
  ) {
    this.text = new TextStream(masks, reach);
  }

  /** Takes more parts, and gives those that can be passed on. */
  *push(parts: Part[], isLast = false): Work<Part[]> {
    let text = '';
    for (const part of parts) {
      if (part.kind === 'text') text += part.text;
      const mask = part.kind === 'text' ? withMaskedMetadata<Part> : maskPart;
      this.waiting.push(yield* mask(this.masks, part));
    }
    return (yield* this.text.push(text, isLast)).flatMap((settled) => this.release(settled));
  }

  /** Gives the rest of a stream that was broken off, perhaps just before the end of a match. */
  *breakOff(): Work<Part[]> {
    const unfinished = this.text.dropUnfinished();
    const rest = yield* this.push([], true);
    const others = this.waiting.splice(0).filter(({ kind }) => kind !== 'text');
    return [...rest, ...(unfinished ? [{ kind: 'text', text: MASKED } as const] : []), ...others];
  }

  private release(settled: SettledText): Part[] {
    this.quotes.mark(settled);
    const released: Part[] = [];
    let [at, count] = [0, 0];
    for (const part of this.waiting) {
      if (part.kind !== 'text') {
        released.push(part);
      } else {
        const length = Math.min(part.text.length, settled.text.length - at);
        if (length === 0 && part.text !== '') break;
        const text = render(settled, at, (at += length));
        if (text !== '' || part.text === '' || part.metadata) released.push({ ...part, text });
        if (length < part.text.length) {
          this.waiting[count] = { kind: 'text', text: part.text.slice(length) };
          break;
        }
      }
      count++;
    }
    if (count > 0) this.waiting = this.waiting.slice(count);
    return released;
  }
}
