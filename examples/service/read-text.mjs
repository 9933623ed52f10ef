import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { SetupError } from '../setup-error.mjs';

/**
 * A file's text, the same whichever editor saved it: no byte-order mark, LF line ends, NFC.
 * @param {string} path
 */
export function readText(path) {
  const bytes = readFileSync(path);
  if (!isUtf8(bytes)) {
    throw new SetupError(`${path} is not UTF-8 text. Save it with the UTF-8 encoding.`);
  }
  return new TextDecoder().decode(bytes).replace(/\r\n?/g, '\n').normalize('NFC');
}
