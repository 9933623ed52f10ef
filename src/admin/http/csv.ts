import { stringify, type Options } from 'csv-stringify/sync';

const OPTIONS: Options = {
  record_delimiter: 'windows',
  escape_formulas: true,
  // Where the list separator is a semicolon, a spreadsheet would start a new cell at one.
  quoted_match: /[;\t\r\n]/,
  cast: {
    boolean: String,
    // Some spreadsheets trim a cell before they look for a formula, which the library does not.
    string: (text) => (/^[\s\p{C}]+[-=+@]/u.test(text) ? `'${text}` : text),
  },
};

/** With a byte-order mark, without which Excel misreads every script but Latin. */
export function csvHeader(columns: readonly string[]): string {
  return `\ufeff${stringify([[...columns]], OPTIONS)}`;
}

export function csvRows(columns: readonly string[], items: object[]): string {
  return stringify(items, { ...OPTIONS, columns });
}
