// How the command line and the console describe rules and their trials.

import type { RulesTrial, RuleView, TriedRule } from '../schemas/index.js';
import { countOf } from '../wording.js';

const DEEDS = { deny: 'denied', approve: 'held for approval', mask: 'masked something in' };
const WAYS = { request: 'requests', reply: 'replies' };

/** What a mask leaves in place of each match. */
export const MASKED = '[masked]';

export function describeScope({ skills, when, mask, in: way }: RuleView): string {
  const calls = `calls${skills ? ` to ${skills.join(', ')}` : ''}${when ? ` when ${when}` : ''}`;
  const scope = skills || when ? calls : 'all calls';
  return mask ? `${mask.join(', ')} in ${way ? `the ${WAYS[way]} of ` : ''}${scope}` : scope;
}

export function describeMatches({ action, matches, accountCount }: TriedRule): string {
  if (matches === null) return 'It cannot be tried, because it reads claims, which are not stored.';
  if (matches === 0) return 'It would have caught nothing.';
  const tasks = `${countOf(matches, 'task')} of ${countOf(accountCount, 'account')}`;
  return `It would have ${DEEDS[action]} ${tasks}.`;
}

export function describeTrial({ tasks, skipped }: RulesTrial): string {
  const tried = `Tried on ${countOf(tasks, 'stored task')}.`;
  if (skipped === 0) return tried;
  return `${tried} Left out: ${countOf(skipped, 'task')} of skills that no longer exist.`;
}
