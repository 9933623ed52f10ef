import stringWidth from 'string-width';
import { printable } from '../../printable.js';

// Measuring is slow, and text this long fits no line anyway.
const LONGEST_MEASURED = 1000;

/** In terminal columns: two for most of Chinese, none for an accent. */
export function widthOf(text: string): number {
  return text.length > LONGEST_MEASURED ? text.length : stringWidth(text);
}

/** Infinity in a pipe, so that a line stays whole for grep. */
export function screenWidth(): number {
  return process.stdout.isTTY ? process.stdout.columns || 80 : Infinity;
}

/** Makes one line printable and breaks it at spaces. A word is never split, so ids can be copied. */
export function wrap(text: string, width: number): string[] {
  const safe = printable(text);
  if (width === Infinity) return [safe];
  const indent = ' '.repeat(Math.min(safe.search(/[^ ]|$/), width >> 1));
  const lines: string[][] = [[]];
  let used = -1;
  for (const word of safe.slice(indent.length).split(' ')) {
    const needed = 1 + widthOf(word);
    if (used > 0 && used + needed > width - indent.length) {
      lines.push([]);
      used = -1;
    }
    lines.at(-1)!.push(word);
    used += needed;
  }
  return lines.map((words) => indent + words.join(' '));
}
