// The skills that rules deny a caller whatever it sends, and that lists therefore leave out.

import { LRUCache } from 'lru-cache';
import { hash } from 'node:crypto';
import type { Rule } from '../catalog/rules/rule-schema.js';
import { perSnapshot, type Snapshot } from '../catalog/snapshot.js';
import { stringifyJson } from '../platform/json/json.js';
import { isForSkill, Evaluation, type RuleCaller } from './matching.js';

export interface Hidden {
  ids: ReadonlySet<string>;
  /** The same for any two callers from whom the same skills are hidden. */
  digest: string;
}

const NOTHING: Hidden = { ids: new Set(), digest: '' };
const NOBODY: RuleCaller = { account: '', subject: '', client: null, plan: null };
const CACHED_IDS = 500_000;

const hidingOf = perSnapshot(({ rules }) => ({
  rules: rules.filter(({ then, when }) => then === 'deny' && !when?.readsContent),
  byCaller: new LRUCache<string, Hidden>({
    maxSize: CACHED_IDS,
    sizeCalculation: ({ ids }) => ids.size + 10,
  }),
}));

function findHidden({ skills }: Snapshot, rules: Rule[], caller: RuleCaller): Hidden {
  const ids = new Set<string>();
  for (const rule of rules) {
    const { when } = rule;
    let holds: boolean | undefined;
    for (const skill of skills.values()) {
      if (!isForSkill(rule, skill)) continue;
      // An expression that does not read the skill is the same for all of them.
      if (holds === undefined || when?.reads('skill')) {
        const message = { parts: [] };
        holds = !when || new Evaluation({ caller, skill, message }).holds(when) === true;
      }
      if (holds) ids.add(skill.id);
    }
  }
  return { ids, digest: hash('sha256', JSON.stringify([...ids])) };
}

/**
 * The skills that are hidden from a caller. With no caller, only rules that ignore `caller` count.
 */
export function hiddenSkills(snapshot: Snapshot, caller?: RuleCaller): Hidden {
  const { rules, byCaller } = hidingOf(snapshot);
  if (rules.length === 0) return NOTHING;
  if (!caller) {
    const forAll = rules.filter(({ when }) => !when?.reads('caller'));
    return findHidden(snapshot, forAll, NOBODY);
  }
  const key = hash('sha256', stringifyJson(caller));
  const hidden = byCaller.get(key) ?? findHidden(snapshot, rules, caller);
  byCaller.set(key, hidden);
  return hidden;
}
