// The plans, prices and rules of the configuration, as the record of changes shows them.

import { hash } from 'node:crypto';
import type { Snapshot } from '../catalog/snapshot.js';
import { formatCost } from '../contract/costs.js';
import { formatLimits } from '../contract/limits.js';
import { maskSecrets } from '../contract/secrets.js';
import type { NewChange } from '../metering/policy/change-store.js';

/** Names with their terms in words. A list keeps the order, which an object would not. */
type Entries = [name: string, terms: string][];

export interface FileTerms {
  plans: [plan: string, pools: Entries][];
  prices: Entries;
  rules: Entries;
}

// These bound one record. A lock can reprice thousands of skills at once.
const MOST_ENTRIES = 200;
const LONGEST_ENTRY = 2000;
const NAMED_MASK = /^(card|email|secret|\$\{\w+\})$/;

/** A pattern may contain the secret that it masks, so only a short hash of it is recorded. */
const maskOf = (entry: string): string =>
  NAMED_MASK.test(entry) ? entry : `pattern ${hash('sha256', entry).slice(0, 4)}`;

function inWords(value: unknown): string {
  if (Array.isArray(value)) return value.join(', ');
  if (typeof value !== 'object' || value === null) return String(value);
  const fields = Object.entries(value).filter(([, each]) => each !== undefined);
  return fields.map(([key, each]) => `${key}: ${inWords(each)}`).join('; ');
}

export function termsOf({ plans, defaultPlan, skills, rules, writtenRules }: Snapshot): FileTerms {
  return {
    plans: [...plans].map(([plan, pools]) => {
      const entries: Entries = [...pools].map(([pool, limits]) => [
        pool,
        formatLimits(limits).join(', ') || 'unlimited',
      ]);
      return [plan, [...entries, ['(plan)', plan === defaultPlan ? 'the default' : 'offered']]];
    }),
    prices: [...skills.values()].flatMap(({ id, cost }): Entries => {
      return cost ? [[id, inWords(formatCost(cost))]] : [];
    }),
    // Rules are taken as they were typed, so that a variable shows as its name.
    rules: rules.map(({ name }, at) => {
      const written = writtenRules[at]!;
      const mask = written.mask ? [written.mask].flat().map(maskOf) : undefined;
      return [name, maskSecrets(inWords({ ...written, name: undefined, mask }))];
    }),
  };
}

/** The entries that differ, with null for one that is absent. Nothing if none does. */
function difference(old: Entries = [], now: Entries = []) {
  const [before, after] = [new Map(old), new Map(now)];
  const names = [...new Set([...before.keys(), ...after.keys()])];
  const changed = names.filter((name) => before.get(name) !== after.get(name));
  if (changed.length === 0) return [];
  const shown = changed.slice(0, MOST_ENTRIES);
  const stateOf = (terms: Map<string, string>) => ({
    inFile: Object.fromEntries(
      shown.map((name) => [name, terms.get(name)?.slice(0, LONGEST_ENTRY) ?? null]),
    ),
  });
  const more = changed.length - shown.length || undefined;
  return [{ before: stateOf(before), after: { ...stateOf(after), more } }];
}

/** The first rule that matches decides a call, so reordering the remaining rules is a change too. */
function withOrder(rules: Entries, others: Entries): Entries {
  const staying = rules.filter(([name]) => others.some(([other]) => other === name));
  return [...rules, ['(order)', staying.map(([name]) => name).join(', ')]];
}

/** One record for each plan that differs, one for all prices, and one for all rules. */
export function changesBetween(old: FileTerms, now: FileTerms): NewChange[] {
  const [oldPlans, plans] = [new Map(old.plans), new Map(now.plans)];
  const recorded = (change: NewChange, before?: Entries, after?: Entries): NewChange[] =>
    difference(before, after).map((states) => ({ ...change, ...states }));
  return [
    ...[...new Set([...oldPlans.keys(), ...plans.keys()])].flatMap((target) =>
      recorded({ action: 'config.plan', target }, oldPlans.get(target), plans.get(target)),
    ),
    ...recorded({ action: 'config.prices' }, old.prices, now.prices),
    ...recorded(
      { action: 'config.rules' },
      withOrder(old.rules, now.rules),
      withOrder(now.rules, old.rules),
    ),
  ];
}
