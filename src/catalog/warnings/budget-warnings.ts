// Budgets that are valid, but that cannot do what their author probably meant.

import { formatAmount } from '../../contract/amounts.js';
import { formatLimit, TOTAL, type Limit } from '../../contract/limits.js';
import type { SettingProblem } from '../../platform/validation.js';
import type { FileSettings } from '../file/file-schema.js';
import type { SkillConfig } from '../file/skill-schema.js';

/** `skills` are those that draw on the budget. */
function slipIn(budget: Limit, skills: SkillConfig[]): string | undefined {
  const written = formatLimit(budget);
  if (skills.length > 0 && skills.every(({ cost }) => !cost)) {
    return `${written} limits nothing, because no skill under it has a cost`;
  }
  const tooDear = skills.find(({ cost }) => cost && cost.max > budget.amount);
  if (!tooDear) return undefined;
  const most = formatAmount(tooDear.cost!.max);
  return `${written} refuses every call of ${tooDear.id}, which may cost ${most}`;
}

export function budgetWarnings({ plans }: FileSettings, skills: SkillConfig[]): SettingProblem[] {
  return [...plans].flatMap(([plan, pools]) =>
    [...pools].flatMap(([pool, limits]) => {
      const under = skills.filter((skill) =>
        pool === TOTAL ? pools.has(skill.pool) : skill.pool === pool,
      );
      return limits
        .filter(({ unit, amount }) => unit === 'cost' && amount !== Infinity)
        .flatMap((budget) => slipIn(budget, under) ?? [])
        .map((message) => ({ path: ['plans', plan, pool], message }));
    }),
  );
}
