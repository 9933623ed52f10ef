// Reads rules by themselves, for trying them before they go into the configuration file.

import { z } from 'zod';
import { UserError } from '../../platform/errors.js';
import { validate } from '../../platform/validation.js';
import { parseYaml, toPlain } from '../file/yaml-tree.js';
import { rulesSchema, type Rule } from './rule-schema.js';

const document = z.object({
  rules: rulesSchema.refine((rules) => rules.length > 0, 'expected at least one rule'),
});

/** The rules of a configuration, or a bare list of them, as plain data. Other settings are not read. */
export function plainRules(
  text: string,
  source: string,
  onText: Parameters<typeof toPlain>[1] = (written) => written,
): unknown {
  const { root } = parseYaml(text, source);
  const rules: unknown = root instanceof Map ? root.get('rules') : root;
  if (!rules) throw new UserError(`${source} has no rules. Begin each with "- name:".`);
  return toPlain(rules, onText, ['rules']);
}

/** Throws a UserError that lists each mistake. */
export function checkedRules(rules: unknown, source: string): Rule[] {
  return validate(document, { rules }, source).rules;
}
