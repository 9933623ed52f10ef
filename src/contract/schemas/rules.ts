import { z } from 'zod';
import { checkRange, count, omissible, pastTime, timestamp } from './common.js';
import { taskSummary } from './tasks.js';

export const rulesQuery = z.strictObject({
  from: pastTime.optional().describe('Since when to count. Default: the last 24 hours.'),
});

const action = z.enum(['deny', 'approve', 'mask']);

const ruleView = z.object({
  name: z.string(),
  action,
  skills: z.array(z.string()).nullable(),
  when: z.string().nullable(),
  mask: z.array(z.string()).nullable(),
  in: z.enum(['request', 'reply']).nullable(),
  yaml: z.string().describe('The rule as the file has it, with no variable filled in.'),
  fired: count.describe(
    'The calls that it refused, held or masked. A mask may include calls from the hour before `from`.',
  ),
  lastFiredAt: timestamp.nullable(),
});
export type RuleView = z.infer<typeof ruleView>;

export const ruleList = z.object({ from: timestamp, rules: z.array(ruleView) });

const yaml = z.string().describe('A list of rules, or a document that has them under `rules`.');

export const checkRulesBody = z.strictObject({ yaml });
export const rulesCheck = z.object({ problems: z.array(z.string()) });

export const tryRulesBody = z
  .strictObject({
    yaml,
    from: omissible(pastTime).describe('Inclusive. Default: the oldest task.'),
    to: omissible(pastTime).describe('Exclusive. Default: now.'),
    limit: omissible(z.int().min(1).max(10_000))
      .transform((limit) => limit ?? 1000)
      .describe('How many `taskIds` to give for each rule. Default: 1,000.'),
  })
  .superRefine(checkRange);
export type TryRulesBody = z.input<typeof tryRulesBody>;

const triedRule = z.object({
  name: z.string(),
  action,
  triable: z.boolean().describe('False if it reads claims, which are not stored.'),
  matches: count.nullable().describe('How many tasks it would have caught, if it can be tried.'),
  taskIds: z.array(z.string()).describe('The newest of them.'),
  accountCount: count,
  accounts: z
    .array(z.object({ account: z.string(), matches: count }))
    .describe('The 100 with the most matches.'),
  examples: z.array(taskSummary).describe('The newest 10 matches.'),
});
export type TriedRule = z.infer<typeof triedRule>;

export const rulesTrial = z.object({
  tasks: count.describe('How many tasks the rules were run over.'),
  skipped: count.describe('Tasks that were left out, because their skill no longer exists.'),
  rules: z.array(triedRule),
});
export type RulesTrial = z.infer<typeof rulesTrial>;

export interface TrialProgress {
  tasks: number;
  fraction: number;
}
