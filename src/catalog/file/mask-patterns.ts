// The entries of a rule's `mask`. Each is the name of a built-in mask, or else an RE2 pattern.

import { RE2JS, RE2JSException } from 're2js';

export const MASK_NAMES = ['card', 'email', 'secret'] as const;
export type MaskName = (typeof MASK_NAMES)[number];

// A search takes time in proportion to the size of the pattern's program, and cannot be paused.
const MAX_PROGRAM_SIZE = 5000;

export const isMaskName = (entry: string): entry is MaskName =>
  MASK_NAMES.some((name) => name === entry);

/** Why an entry cannot be used as a mask, if it cannot. */
export function maskProblem(entry: string): string | undefined {
  if (isMaskName(entry)) return undefined;
  try {
    const pattern = RE2JS.compile(entry);
    if (pattern.matches('')) return 'the pattern matches empty text; make it need a character';
    if (pattern.programSize() > MAX_PROGRAM_SIZE) return 'the pattern is too large; split it up';
    return undefined;
  } catch (error) {
    if (!(error instanceof RE2JSException)) throw error;
    return `expected ${MASK_NAMES.join(', ')} or an RE2 pattern (${error.message})`;
  }
}
