// What the command line and the console say about entries that a webhook's receiver never got.
import type { DroppedEntries, EventType } from '../schemas/index.js';
import { formatCount } from '../wording.js';

const NOUNS: Record<EventType, string> = {
  'approval.requested': 'approval request',
  calls: 'ledger row',
  change: 'change',
  checkpoint: 'checkpoint',
  'quota.threshold': 'quota threshold',
};

export const PAUSED_ADVICE =
  'Its receiver answered 410 Gone. Its events are kept, and are sent once it accepts a test event.';

export function droppedPhrase({ type, count, cause }: DroppedEntries): string {
  const entries = `${formatCount(count)} ${NOUNS[type]}${count === 1 ? '' : 's'}`;
  return `${entries}, ${cause === 'refused' ? 'refused for 7 days' : 'purged before delivery'}`;
}

export function recoveryAdvice({ type, cause, feedFrom }: DroppedEntries): string {
  if (type === 'quota.threshold') return "Thresholds have no feed. Check the accounts' use.";
  if (type === 'approval.requested') return '"ostiary approvals" lists the requests.';
  if (type === 'checkpoint') return '"ostiary checkpoint" gives a new one.';
  if (cause === 'purged' || feedFrom === null) {
    return 'Only a backup has the rows. "ostiary usage" still has their daily totals.';
  }
  const command = `ostiary ${type === 'calls' ? 'calls' : 'changes'} --follow --json`;
  return `Until they are purged, the feed has them: ${command} --from ${feedFrom}`;
}
