import { z } from 'zod';
import { NameSet } from '../../contract/patterns.js';
import { complainTo, oneOrMore } from '../../contract/schemas/common.js';
import { maskProblem } from '../file/mask-patterns.js';
import { name, section, text } from '../file/values.js';
import { Condition } from './condition.js';

const MAX_RULES = 200;

const condition = text.meta({ title: 'CEL expression' }).transform((source, context) => {
  try {
    const when = new Condition(source);
    when.checkTypes();
    return when;
  } catch (error) {
    const problem = (error as Error).message.replace(
      /^<input>:\d+:(\d+)(.*)/s,
      'at column $1$2. CEL writes &&, ||, ! and ==, and text in straight quotes',
    );
    return complainTo(context)([], `is not a valid expression: ${problem}`);
  }
});

const mask = z.string().superRefine((entry, context) => {
  const problem = maskProblem(entry);
  if (problem) context.addIssue(problem);
});

const someOf = <T extends z.ZodType>(item: T) =>
  oneOrMore(item).refine((items) => items.length > 0, 'expected at least one');

const rule = section({
  name: name.describe('Its name in refusals, the ledger and metrics.'),
  skills: someOf(name)
    .transform((entries) => new NameSet(entries))
    .optional()
    .describe('The ids of the skills that it applies to, in which `*` is any text. Default: all.'),
  when: condition.optional().describe('The calls that it takes. Default: all.'),
  then: z
    .enum(['deny', 'approve'], { error: 'expected deny or approve' })
    .optional()
    .describe('Whether to refuse the call, or to hold it until an admin approves it.'),
  message: text.optional().describe('With `then`, what to tell the caller.'),
  mask: someOf(mask)
    .optional()
    .describe('Instead of `then`, what to mask: `card`, `email`, `secret`, or RE2 patterns.'),
  in: z
    .enum(['request', 'reply'], { error: 'expected request or reply' })
    .optional()
    .describe('With `mask`, the one direction to mask. Default: both.'),
}).superRefine((rule, context) => {
  const complain = complainTo(context);
  if (!rule.then && !rule.mask) complain('then', 'is missing; expected deny or approve, or a mask');
  if (rule.then && rule.mask) complain('mask', 'cannot go with then; write two rules');
  if (rule.in && !rule.mask) complain('in', 'needs mask');
  if (rule.message && !rule.then) complain('message', 'needs then');
});

export type Rule = z.output<typeof rule>;

export const rulesSchema = z
  .array(rule, { error: 'expected a list, each item beginning with "- name:"' })
  .max(MAX_RULES, `expected at most ${MAX_RULES}`)
  .superRefine(
    (rules, context) => {
      for (const [at, { name }] of rules.entries()) {
        if (rules.findIndex((other) => other.name === name) === at) continue;
        complainTo(context)([at, 'name'], 'is the name of an earlier rule; give each its own');
      }
    },
    { when: ({ issues }) => issues.length === 0 },
  );
