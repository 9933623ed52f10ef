import { z } from 'zod';
import { costSchema } from '../costs.js';
import { LIMIT_WINDOWS } from '../limits.js';
import { amount, checkRange, count, id, name, omissible, pastTime, timestamp } from './common.js';
import { limitInForce, writtenLimits } from './policy.js';

export const replayBody = z
  .strictObject({
    plan: omissible(name).describe('Whose attempts to count. Required without `account`.'),
    account: omissible(id).describe("Tries the limits as this account's override, not a plan's."),
    pool: omissible(name).describe('A pool, or total. Optional with `costs`.'),
    limits: omissible(writtenLimits).describe('The proposed limits. Optional with `costs`.'),
    costs: omissible(z.record(name, costSchema)).describe('A proposed `cost`, by skill.'),
    grant: omissible(z.boolean()),
    temporary: omissible(z.boolean()).describe('Tries the limits as a temporary override.'),
    beneath: omissible(z.boolean()).describe('Tries them beneath a temporary override.'),
    from: omissible(pastTime).describe('Inclusive. Default: 7 days before `to`.'),
    to: omissible(pastTime).describe('Exclusive. Default: now.'),
    top: omissible(z.int().min(1).max(1000))
      .transform((top) => top ?? 20)
      .describe('How many accounts to list. Default: 20.'),
  })
  .superRefine(checkRange)
  .superRefine(({ plan, account, pool, limits, costs = {} }, context) => {
    const complain = (key: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [key], message });
    if (plan === undefined && account === undefined) {
      complain('plan', 'expected a plan, an account or both');
    }
    if (limits && pool === undefined) complain('pool', 'expected the pool that `limits` are for');
    if (!limits && Object.keys(costs).length === 0) {
      complain('limits', 'expected limits, costs or both');
    }
  });
export type ReplayBody = z.input<typeof replayBody>;

export const replayQuery = z.strictObject({
  format: z
    .enum(['json', 'ndjson'])
    .default('json')
    .describe('ndjson: lines of {progress}, then one of {result} or {problem}.'),
});

const tally = {
  attempts: count,
  refusedThen: count.describe('How many were refused at the time.'),
  refusedToday: count.describe("How many today's limits and prices would refuse."),
  refusedNow: count.describe('How many the proposal would refuse.'),
};

const bill = {
  costThen: amount.describe('What was charged.'),
  costRepriced: amount.describe(
    'The calls that were billed, at the proposed prices, whatever the limits.',
  ),
  costNow: amount.describe('What the calls that the proposal admits would have been charged.'),
};

const replayAccount = z.object({
  account: z.string(),
  ...tally,
  ...bill,
  overridden: z.boolean().describe('It has an override of its own on this pool.'),
  plan: z.string().nullable().describe('The plan that it is replayed on: the one it has today.'),
});
export type ReplayAccount = z.infer<typeof replayAccount>;

export const replayResult = z.object({
  plan: z.string().nullable(),
  account: z.string().nullable(),
  pool: z.string().nullable(),
  from: timestamp,
  to: timestamp,
  limits: z.array(limitInForce).describe('What would be in force.'),
  ...tally,
  ...bill,
  costToday: amount.describe("The same under today's limits and prices."),
  missingQuantities: z
    .array(z.object({ skill: z.string(), quantity: z.string() }))
    .describe("Those in `costs` that none of the skill's completed calls has in the ledger."),
  refusedBy: z
    .partialRecord(z.enum([...LIMIT_WINDOWS, 'plan', 'rule']), count)
    .describe(
      'refusedNow, by the longest window that was full; `plan`: the pool was not there; `rule`: a rule refused it then.',
    ),
  accountsSeen: count,
  accountsWorse: count.describe("Accounts refused more often than under today's limits."),
  accountsBetter: count,
  accountsRepriced: count.describe('Accounts whose `costRepriced` is not their `costThen`.'),
  accounts: z
    .array(replayAccount)
    .describe('The accounts that were or would be refused or charged, most affected first.'),
  bucketMs: count,
  timeline: z.array(z.object({ at: timestamp, ...tally })).describe('Oldest first, with no gaps.'),
});
export type ReplayResult = z.infer<typeof replayResult>;

export const replayProgress = z.object({ attempts: count, fraction: z.number().min(0).max(1) });
export type ReplayProgress = z.infer<typeof replayProgress>;
