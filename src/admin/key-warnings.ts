import type { Snapshot } from '../catalog/snapshot.js';
import { TOTAL } from '../contract/limits.js';
import { isPattern, matcherOf } from '../contract/patterns.js';
import { ProblemError } from '../contract/problem.js';
import type { KeyView } from '../contract/schemas/index.js';
import { AccountStore, OverrideStore } from '../metering/policy/policy-tables.js';
import { termsInForce, type Terms } from '../metering/policy/policy.js';
import type { Database } from '../platform/database/database.js';

const MOST_SKILLS_NAMED = 5;

/** The configured skills that one entry of a key's `skills` covers. */
export function skillIdsFor(entry: string, { skills }: Snapshot): string[] {
  if (isPattern(entry)) return [...skills.keys()].filter(matcherOf(entry));
  return skills.has(entry) ? [entry] : [];
}

/** Why every call to the skill would be refused on these terms, if it would. */
function obstacleTo(id: string, file: Snapshot, terms: Terms): string | undefined {
  const skill = file.skills.get(id);
  if (!skill) return 'no longer in the configuration';
  const limits = terms.limitsOf(skill.pool);
  if (!limits) return terms.plan === null ? 'needs a plan' : `not in the plan ${terms.plan}`;
  // A prepaid plan's calls are paid by credits, which may be added at any time.
  const budgets = [...limits, ...(terms.limitsOf(TOTAL) ?? [])].filter(
    ({ unit, amount }) => unit === 'cost' && amount > 0,
  );
  const isTooDear = budgets.some(({ amount }) => amount < (skill.cost?.max ?? 0));
  return isTooDear ? 'one call may cost more than the whole budget' : undefined;
}

function warningAboutSkills(key: KeyView, file: Snapshot, terms: Terms): string | undefined {
  const covered = (key.skills ?? ['*']).flatMap((entry) => {
    const matching = skillIdsFor(entry, file);
    // An entry that covers nothing stays, so that the warning names it.
    return key.skills && matching.length === 0 ? entry : matching;
  });
  const ids = [...new Set(covered)];
  const blocked = ids.flatMap((id) => {
    const obstacle = obstacleTo(id, file, terms);
    return obstacle ? `${id} (${obstacle})` : [];
  });
  const more = blocked.length > MOST_SKILLS_NAMED ? ', and more' : '';
  const named = blocked.slice(0, MOST_SKILLS_NAMED).join(', ') + more;
  if (blocked.length < ids.length) {
    // A plan seldom gives every skill, so only the skills that the key names get a warning.
    return key.skills && blocked.length > 0 ? `it cannot call ${named}.` : undefined;
  }
  if (terms.plan === null)
    return 'it has no plan, so it can call nothing until its account is assigned one.';
  return `it can call nothing: ${named || 'the configuration has no skills'}.`;
}

/** Warns of anything that would refuse a new key's calls at present, except used-up quota. */
export async function keyWarnings(key: KeyView, file: Snapshot, { adminPrisma }: Database) {
  if (key.role !== null) return [];
  const settings = await new AccountStore(adminPrisma).one(key.account).catch((error: unknown) => {
    // A key may be made before its account exists.
    if (error instanceof ProblemError) return undefined;
    throw error;
  });
  const overrides = new OverrideStore(adminPrisma);
  const policy = {
    tokenPlan: key.plan,
    settings,
    planOverrides: await overrides.of('plan'),
    accountOverrides: (await overrides.of('account', [key.account])).get(key.account),
  };
  const warnings = [
    settings?.suspended &&
      'its account is suspended, so it can call nothing until that is resumed.',
    warningAboutSkills(key, file, termsInForce(file, policy, Date.now())),
  ];
  return warnings.filter((warning) => typeof warning === 'string');
}
