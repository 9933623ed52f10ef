// Masks parts whose texts are pieces of one text. The parts keep their order and their metadata.

import { MASKED } from '../../contract/phrases/rules.js';
import type { Part } from '../../wire/parts.js';
import { type Masks } from './masks.js';
import { maskPart, withMaskedMetadata } from './parts.js';
import { render, TextStream, type Settled } from './text-stream.js';
import type { Work } from './work.js';

export class PieceStream {
  private readonly text: TextStream;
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

  private release(settled: Settled): Part[] {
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
