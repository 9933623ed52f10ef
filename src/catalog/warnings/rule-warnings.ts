// Warnings about rules that are valid, but would silently guard less than they seem to.

import { NameSet } from '../../contract/patterns.js';
import type { SettingProblem } from '../../platform/validation.js';
import { isMaskName, MASK_NAMES } from '../file/mask-patterns.js';
import type { SkillConfig } from '../file/skill-schema.js';
import type { Rule } from '../rules/rule-schema.js';

const PLAIN_WORDS = /^[a-z_ ,-]+$/i;
const KINDS_OF_DATA = /card|mail|secret|ssn|phone|iban|pii|token|key|password|address/i;

function maskSlip(entry: string): string | undefined {
  if (/^\/.+\/[a-z]*$/.test(entry)) {
    return 'the slashes are matched too. Write a pattern without them, and (?i) to ignore case';
  }
  if (isMaskName(entry) || !PLAIN_WORDS.test(entry) || !KINDS_OF_DATA.test(entry)) return undefined;
  const builtIn = `The built-in masks are [${MASK_NAMES.join(', ')}]`;
  return `masks only these very letters. ${builtIn}. If you mean the letters, put them in ( )`;
}

export function ruleWarnings(rules: Rule[], skills: SkillConfig[]): SettingProblem[] {
  return rules.flatMap((rule, at) => {
    const unmatched = [...(rule.skills?.entries ?? [])].flatMap((entry) => {
      const named = new NameSet([entry]);
      if (skills.some(({ id }) => named.has(id))) return [];
      return { path: ['rules', `${at}`, 'skills'], message: `${entry} matches no skill's id` };
    });
    const masks = (rule.mask ?? []).flatMap((entry, place) => {
      const message = maskSlip(entry);
      return message ? { path: ['rules', `${at}`, 'mask', `${place}`], message } : [];
    });
    return [...unmatched, ...masks];
  });
}
