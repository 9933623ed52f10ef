import type { ChangeView, Forgotten } from '../schemas/index.js';
import { countOf } from '../wording.js';

/** What forgetting does, for whoever is asked to confirm it. */
export function effectsOfForgetting(isWholeAccount: boolean): string[] {
  return [
    `Its tasks and requests for approval are erased${isWholeAccount ? ', and its running calls are canceled' : ''}.`,
    'Its keys and grants are revoked, and its sessions end.',
    `A pseudonym replaces ${isWholeAccount ? "its id and its members' ids" : 'its id'} in every record, but not inside a reason.`,
    'Totals and bills stay. No suspension is lifted, and no quota is given back.',
    'Backups, exports, logs and what services have kept are not reached.',
  ];
}

export function describeForgotten({ account, subject, erased, revoked }: Forgotten): string {
  const done = `Erased ${countOf(erased, 'task')} and revoked ${countOf(revoked, 'credential')}.`;
  return `${done} Its records are now under ${subject ?? account}.`;
}

export function describeUnfinished(forgetting: 'account' | 'member'): string {
  const who = forgetting === 'account' ? 'This account' : 'A member';
  return `${who} is being forgotten, and its requests are refused until that ends. If a gateway stopped meanwhile, forget it again.`;
}

/** Each entry that a change of the file touched, with its terms before and after. */
export function fileEntries(
  { action, before, after }: ChangeView,
  describeLimits = (written: string[]) => written.join(', '),
) {
  const absent =
    { 'config.plan': 'no access', 'config.prices': 'free' }[action as string] ?? 'none';
  const [was, now] = [before, after].map(
    (state) => (state?.inFile ?? {}) as Record<string, string | null>,
  );
  return Object.keys(now!).map((name) => {
    const missing = name === '(plan)' ? 'not in the file' : absent;
    const isPool = action === 'config.plan' && name !== '(plan)';
    const inWords = (terms?: string | null): string =>
      terms && isPool ? describeLimits(terms.split(', ')) : (terms ?? missing);
    return { name, from: inWords(was![name]), to: inWords(now![name]) };
  });
}

/** Whether a record is of a plan's override or its terms in the file, or assigns or ends it. */
export function concernsPlan({ action, target, before, after }: ChangeView, plan: string): boolean {
  if (action === 'account.update') return before?.plan === plan || after?.plan === plan;
  if (action === 'config.plan') return target === plan;
  return action.startsWith('plan.') && Boolean(target?.startsWith(`${plan}/`));
}
