// Confirmation, for a command that cannot be undone.

import { Option } from 'commander';
import { createInterface } from 'node:readline';
import { UserError } from '../../../platform/errors.js';

export const YES = new Option('-y, --yes', 'do not ask');

/** False with --yes. Throws if there is no terminal to ask on. `deed` is a word like "Erasing". */
export function mustConfirm({ yes }: { yes?: boolean }, deed: string): boolean {
  if (yes) return false;
  if (process.stdin.isTTY && process.stderr.isTTY) return true;
  throw new UserError(`${deed} cannot be undone, and there is no terminal to ask on. Add --yes.`);
}

/** Asks a question on the terminal. Ctrl-C and Ctrl-D mean no. */
export async function confirm(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    terminal.on('close', () => resolve('')).question(question, resolve);
  });
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}
