import { formatCount, formatMoney, printable } from '../contract/wording.js';
import { screenWidth, widthOf, wrap } from './terminal.js';

export interface Column<Row> {
  title: string;
  cell: (row: Row) => string;
  right?: true;
  /** Left out if it is empty in every row. */
  optional?: true;
}

const GAP = '  ';
// One long id must not push every row's columns apart. It gets a line of its own, uncut.
const WIDEST_COLUMN = 44;
const NARROWEST_WRAP = 30;
const HANGING_INDENT = '    ';

function columnWidth(cells: string[]): number {
  const fitting = cells.map((cell) => widthOf(cell)).filter((width) => width <= WIDEST_COLUMN);
  return fitting.reduce((widest, width) => Math.max(widest, width), 0);
}

/** The last cell is wrapped to the terminal: beside the others if there is room, else below. */
function withLastCell(start: string, indent: number, cell: string): string[] {
  const room = screenWidth() - indent;
  if (widthOf(cell) <= room || !cell.includes(' ')) return [start + cell];
  if (room < NARROWEST_WRAP) {
    const below = wrap(cell, screenWidth() - HANGING_INDENT.length);
    return [start, ...below.map((line) => HANGING_INDENT + line)];
  }
  return wrap(cell, room).map((line, index) => (index === 0 ? start : ' '.repeat(indent)) + line);
}

function layOut(cells: string[], widths: number[], toRight: boolean[]): string[] {
  const lines: string[] = [];
  let [line, indent] = ['', 0];
  for (const [index, cell] of cells.entries()) {
    const isLast = index === cells.length - 1;
    if (isLast && !toRight[index]) return [...lines, ...withLastCell(line, indent, cell)];
    const spare = widths[index]! - widthOf(cell);
    indent += widths[index]! + GAP.length;
    if (spare < 0) {
      lines.push(line + cell);
      line = ' '.repeat(indent);
    } else {
      line += (toRight[index] ? ' '.repeat(spare) + cell : cell + ' '.repeat(spare)) + GAP;
    }
  }
  return [...lines, line];
}

function align(grid: string[][], toRight: boolean[] = []): string[] {
  const safe = grid.map((cells) => cells.map(printable));
  const widths = (safe[0] ?? []).map((_, index) => columnWidth(safe.map((cells) => cells[index]!)));
  return safe.flatMap((cells) => layOut(cells, widths, toRight)).map((line) => line.trimEnd());
}

/** Aligned by the width that text has on screen. No rows give no lines. */
export function table<Row>(rows: Row[], columns: Column<Row>[]): string[] {
  if (rows.length === 0) return [];
  const shown = columns.filter(({ optional, cell }) => !optional || rows.some(cell));
  const body = rows.map((row) => shown.map(({ cell }) => cell(row)));
  const toRight = shown.map(({ right }) => right === true);
  return align([shown.map(({ title }) => title), ...body], toRight);
}

/** `ifNull` is shown for a row that has no such figure. */
export function countColumn<Key extends string>(
  title: string,
  key: Key,
  ifNull = '',
): Column<Record<Key, number | null>> {
  const format = (count: number | null): string => (count === null ? ifNull : formatCount(count));
  return { title, cell: (row) => format(row[key]), right: true };
}

export function moneyColumn<Key extends string>(
  title: string,
  key: Key,
): Column<Record<Key, string>> {
  return { title, cell: (row) => formatMoney(row[key]), right: true };
}

/** No column if nothing cost anything, as on a gateway with no prices. */
export function costColumn<Row extends { cost: string }>(rows: Row[]): Column<Row>[] {
  if (rows.every(({ cost }) => cost === '0')) return [];
  return [moneyColumn('COST', 'cost')];
}

/** Labels with their values. Those with no value are left out. */
export function facts(pairs: [label: string, value: string | undefined][]): string[] {
  return align(pairs.flatMap(([label, value]) => (value === undefined ? [] : [[label, value]])));
}
