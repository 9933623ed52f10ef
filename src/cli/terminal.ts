import { once } from 'node:events';
import { fstatSync } from 'node:fs';
import stringWidth from 'string-width';
import { countOf, printable, printableLines } from '../contract/wording.js';
import { stringifyJson } from '../platform/json/json.js';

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

/** Blocks of lines, with a blank line between them. Empty ones are left out. */
export function print(...blocks: string[][]): void {
  const texts = blocks.filter((lines) => lines.length > 0).map((lines) => lines.join('\n'));
  if (texts.length > 0) process.stdout.write(`${printableLines(texts.join('\n\n'))}\n`);
}

export function printJson(value: unknown): void {
  print([stringifyJson(value, 2)]);
}

/** Prints the value as JSON with --json, and otherwise the blocks of text. */
export function printAnswer({ json }: { json?: boolean }, value: unknown, ...blocks: string[][]) {
  if (json) printJson(value);
  else print(...blocks);
}

/** Writes to stderr, so that stdout holds the answer alone. */
export function note(...lines: string[]): void {
  if (lines.length === 0) return;
  const gap = process.stdout.isTTY && process.stderr.isTTY ? '\n' : '';
  process.stderr.write(`${gap}${printableLines(lines.join('\n'))}\n`);
}

/** Sentences, broken to fit the terminal. */
export function prose(...sentences: string[]): string[] {
  return sentences.flatMap((sentence) => wrap(sentence, screenWidth()));
}

/** Writes sentences to stderr, wrapped to the terminal. */
export function advise(...sentences: string[]): void {
  note(...prose(...sentences));
}

/** Exits quietly if a reader such as `head` closes the pipe, and with an error if a write fails. */
export function watchStdout(): void {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE') process.exit(0);
    console.error(`The output could not be written, and is incomplete: ${error.message}`);
    process.exit(1);
  });
}

const QUIET_MS = 1500;
const REDRAW_MS = 250;
const LOG_EVERY_MS = 5000;
const CLEAR_LINE = '\r\u001b[K';

/** Reports long work on stderr: one line redrawn on a terminal, a line now and then in a log. */
export class StatusLine {
  wasShown = false;
  private readonly startedAt = Date.now();
  private timer: NodeJS.Timeout;

  constructor(private readonly describe: () => string) {
    this.timer = setTimeout(() => this.show(), QUIET_MS).unref();
  }

  stop(): void {
    clearTimeout(this.timer);
    if (this.wasShown && process.stderr.isTTY) process.stderr.write(CLEAR_LINE);
  }

  private show(): void {
    const { isTTY } = process.stderr;
    const line = `${this.describe()} (${Math.round((Date.now() - this.startedAt) / 1000)}s)`;
    process.stderr.write(isTTY ? CLEAR_LINE + line : `${line}\n`);
    this.wasShown = true;
    this.timer = setTimeout(() => this.show(), isTTY ? REDRAW_MS : LOG_EVERY_MS).unref();
  }
}

export type ExportFormat = 'csv' | 'ndjson';

/** Counts rows across pieces of text. In CSV, a line that ends inside quotes ends no row. */
function rowCounter(format: ExportFormat): (text: string) => number {
  const marks = format === 'csv' ? /["\n]/g : /\n/g;
  let rows = format === 'csv' ? -1 : 0;
  let isQuoted = false;
  return (text) => {
    for (const mark of text.match(marks) ?? []) {
      if (mark === '"') isQuoted = !isQuoted;
      else if (!isQuoted) rows++;
    }
    return rows;
  };
}

/** Copies an export to stdout, no faster than stdout takes it. */
export async function writeExport(pieces: AsyncIterable<string>, format: ExportFormat) {
  const { stdout, stderr } = process;
  // Escaping control characters alters CSV, so a file gets it exact. A pipe may end in a terminal.
  const isExact = fstatSync(stdout.fd).isFile();
  const countRows = rowCounter(format);
  let rows = 0;
  const exported = (): string => `Exported ${countOf(rows, 'row')}`;
  const statusLine = stdout.isTTY ? undefined : new StatusLine(() => `${exported()} so far`);
  try {
    for await (const text of pieces) {
      rows = countRows(text);
      if (!stdout.write(isExact ? text : printableLines(text))) await once(stdout, 'drain');
    }
  } finally {
    statusLine?.stop();
  }
  if (statusLine?.wasShown || (isExact && stderr.isTTY)) note(`${exported()}.`);
}
