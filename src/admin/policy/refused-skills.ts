// Which of an account's skills its limits refuse at this moment, judged as a call would be.

import type { Snapshot } from '../../catalog/snapshot.js';
import { formatAmount } from '../../contract/amounts.js';
import { TOTAL } from '../../contract/limits.js';
import type { AccountView, LimitUseView } from '../../contract/schemas/index.js';
import { isFull, isTooSmall } from '../../contract/phrases/verdicts.js';

/** Skills that every limit treats alike. `max` is in millionths, and 0 if they are free. */
interface SkillGroup {
  pool: string;
  max: number;
  count: number;
}

const groupsByFile = new WeakMap<Snapshot, SkillGroup[]>();

/** Cheapest first. */
function groupsOf(file: Snapshot): SkillGroup[] {
  if (!groupsByFile.has(file)) {
    const groups = new Map<string, SkillGroup>();
    for (const { pool, cost: { max } = { max: 0 } } of file.skills.values()) {
      const key = `${max} ${pool}`;
      groups.set(key, { pool, max, count: (groups.get(key)?.count ?? 0) + 1 });
    }
    groupsByFile.set(
      file,
      [...groups.values()].sort((one, other) => one.max - other.max),
    );
  }
  return groupsByFile.get(file)!;
}

/**
 * Adds this group's skills to the counts of the limits that refuse them. Returns true if the whole
 * account is refused, and not only some of its members.
 */
function judge(limits: LimitUseView[], { max, count }: SkillGroup): boolean {
  const hold = formatAmount(max);
  const budgets = limits.filter(({ unit }) => unit === 'cost');
  const tooSmall = budgets.find((budget) => isTooSmall(budget, hold));
  if (tooSmall) {
    tooSmall.skillsAbove = (tooSmall.skillsAbove ?? 0) + count;
    return true;
  }
  for (const budget of budgets) budget.hold = hold;
  const full = limits.filter(isFull);
  for (const limit of full) limit.skillsRefused = (limit.skillsRefused ?? 0) + count;
  return full.some(({ scope }) => scope === 'account');
}

/** Counts the skills, and fills in each limit's `hold`, `skillsAbove` and `skillsRefused`. */
export function judgeSkills(file: Snapshot, pools: AccountView['pools']): AccountView['skills'] {
  const limitsOf = new Map(pools.map(({ pool, limits }) => [pool, limits]));
  const skills = { offered: 0, refused: 0 };
  for (const group of groupsOf(file)) {
    const own = limitsOf.get(group.pool);
    if (!own) continue;
    skills.offered += group.count;
    if (judge([...own, ...(limitsOf.get(TOTAL) ?? [])], group)) skills.refused += group.count;
  }
  return skills;
}
