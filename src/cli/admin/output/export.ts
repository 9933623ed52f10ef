import { once } from 'node:events';
import { fstatSync } from 'node:fs';
import { printableLines } from '../../printable.js';
import { note } from './print.js';
import { Progress } from './progress.js';
import { counted } from './words.js';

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
  // CSV has no escapes, so only a file gets it exactly: a pipe may well end in a terminal.
  const isExact = fstatSync(stdout.fd).isFile();
  const countRows = rowCounter(format);
  let rows = 0;
  const exported = (): string => `Exported ${counted(rows, 'row')}`;
  const progress = stdout.isTTY ? undefined : new Progress(() => `${exported()} so far`);
  try {
    for await (const text of pieces) {
      rows = countRows(text);
      if (!stdout.write(isExact ? text : printableLines(text))) await once(stdout, 'drain');
    }
  } finally {
    progress?.stop();
  }
  if (progress?.wasShown || (isExact && stderr.isTTY)) note(`${exported()}.`);
}
