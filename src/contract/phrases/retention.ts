import type { PlacedHold } from '../schemas/index.js';

export const EFFECT_OF_NONE =
  'The content of its stored tasks is hidden at once, and destroyed for good by the next purge, ' +
  'unless a legal hold keeps it. New content is stored only while someone waits for it.';

/** A sentence on what a hold cannot keep, if there is any such thing. */
export function gapsOfHold({ retentionNone: { account, skills } }: PlacedHold): string[] {
  if (!account && skills.length === 0) return [];
  const where = account ? 'this account' : `these skills: ${skills.join(', ')}`;
  return [`The hold keeps no new content where the retention is none, as it is for ${where}.`];
}
