import { printable } from '../../printable.js';

export function number(value: number): string {
  return value.toLocaleString('en');
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function percent(part: number, whole: number): string {
  if (part === 0) return '0%';
  const share = (100 * part) / whole;
  return share < 0.1 ? '<0.1%' : `${share.toFixed(1)}%`;
}

/** One argument as a POSIX shell needs it, in a command that we suggest. */
export function shellWord(text: string): string {
  if (/^[\p{L}\p{N}_@%+=:,./-]+$/u.test(text)) return text;
  if (printable(text) === text) return `'${text.replaceAll("'", `'\\''`)}'`;
  return `$'${printable(text.replace(/['\\]/g, '\\$&'))}'`;
}
