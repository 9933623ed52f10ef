import { z } from 'zod';
import { LIMIT_SCOPES, LIMIT_UNITS, LIMIT_WINDOWS } from '../limits.js';
import {
  amount,
  count,
  endTime,
  id,
  limits,
  name,
  omissible,
  pageOf,
  pageSize,
  paging,
  reason,
  timestamp,
} from './common.js';
import { parseDuration } from '../times.js';

export const writtenLimits = limits.describe(
  'Such as 30/minute, 50 USD/month, 3 concurrent, 5/day per member, unlimited/day or unlimited.',
);

const callsOrCost = z.union([count, amount]);

export const limitInForce = z.object({
  written: z.string().describe('Such as 50 USD/month per member.'),
  scope: z.enum(LIMIT_SCOPES),
  unit: z.enum(LIMIT_UNITS),
  window: z.enum(LIMIT_WINDOWS),
  limit: callsOrCost.nullable().describe('Calls as a number, a cost as text. null: unlimited.'),
  source: z.enum(['file', 'plan', 'account']).describe('The file, or the owner of the override.'),
  until: timestamp.nullable().describe('When the override that sets it ends.'),
});
export type LimitView = z.infer<typeof limitInForce>;

export const override = z.object({
  pool: z.string(),
  limits: z.array(z.string()),
  grant: z.boolean(),
  until: timestamp.nullable(),
  reason: z.string().nullable(),
  status: z
    .enum(['active', 'expired', 'dormant', 'orphaned'])
    .describe(
      'dormant: the plan lacks the pool and `grant` is off. ' +
        'orphaned: its plan or pool is no longer in the file.',
    ),
});
export type OverrideView = z.infer<typeof override>;

const overrides = z
  .array(override)
  .describe('A pool may have a temporary override, listed first, which hides its permanent one.');
const etag = z.string().describe('The same as the ETag header.');

const planPool = z.object({
  pool: z.string(),
  limits: z.array(limitInForce),
  file: z.array(z.string()).nullable().describe('What the file says; null if it was granted.'),
});

export const plan = z.object({
  name: z.string(),
  isDefault: z.boolean(),
  inFile: z.boolean().describe('false: the plan was removed, and only its overrides remain.'),
  pools: z.array(planPool).describe('The pools in force, then `total` if it has limits.'),
  overrides,
  etag,
});
export type PlanView = z.infer<typeof plan>;

export const plansQuery = z.strictObject({ ...paging, limit: pageSize(1000) });
export const planPage = pageOf(plan);
export const planParams = z.object({ plan: name });
export const planPoolParams = z.object({ plan: name, pool: name });

export const overrideBody = z
  .strictObject({
    limits: writtenLimits,
    until: endTime
      .nullish()
      .describe(
        'Makes it temporary: it hides the permanent one until then. Without it or `beneath`, both are replaced.',
      ),
    beneath: z
      .boolean()
      .nullish()
      .describe('Replaces only the permanent override, and leaves a temporary one on top of it.'),
    grant: z.boolean().nullish().describe('Gives the pool even where the plan lacks it.'),
    reason: reason.nullish(),
  })
  .refine(({ beneath, until }) => !(beneath && until), {
    path: ['beneath'],
    error: 'expected no `until`, as the override beneath has no end',
  });
export type OverrideBody = z.input<typeof overrideBody>;

export const dropOverrideQuery = z.strictObject({
  only: z
    .enum(['temporary', 'permanent'])
    .optional()
    .describe('Leaves the other override in place.'),
  reason: reason.optional(),
});

const use = {
  used: callsOrCost.describe('A cost includes what running calls hold.'),
  held: amount.optional().describe('How much of a cost running calls hold, if any.'),
  freesInMs: count.describe(
    'The time until there is more room, as use expires or an override ends.',
  ),
};

const limitUse = limitInForce.extend({
  ...use,
  hold: amount
    .optional()
    .describe('For a budget: the largest `max` of the skills that it can admit.'),
  credits: amount
    .optional()
    .describe(
      'For the monthly `total` budget of an account that has had credits: those that no running ' +
        'call holds. `used` leaves out what credits pay.',
    ),
  credited: amount.optional().describe('With `credits`: what they have paid this month.'),
  creditsHeld: amount.optional().describe('The credits that running calls hold, if any.'),
  skillsAbove: count
    .optional()
    .describe('For a budget: how many skills get 403 as their `max` is above it, if any.'),
  skillsRefused: count
    .optional()
    .describe('How many skills it refuses now with 429, if any. Per member: for the first member.'),
  members: z
    .array(z.object({ subject: z.string(), ...use }))
    .optional()
    .describe(
      'For a limit per member: the five who used most (one, in a list). `used` is the highest.',
    ),
  hasMoreMembers: z.boolean().optional(),
});
export type LimitUseView = z.infer<typeof limitUse>;

const spend = z.object({
  from: timestamp,
  to: timestamp,
  cost: amount.describe('What finished calls were charged.'),
  held: amount.describe('What running calls hold.'),
  members: z
    .array(
      z.object({ subject: z.string(), calls: count.describe('Its billable calls.'), cost: amount }),
    )
    .optional()
    .describe('The 20 who spent most. Not in lists.'),
  hasMoreMembers: z.boolean().optional(),
});
export type Spend = z.infer<typeof spend>;

export const account = z.object({
  id: z.string(),
  createdAt: timestamp,
  lastSeenAt: timestamp.nullable(),
  plan: z.string().nullable().describe('The plan in force.'),
  planSource: z
    .enum(['assigned', 'token', 'default'])
    .describe('token: as of its last call. default: no token has named a plan that exists.'),
  tokenPlan: z.string().nullable().describe('The plan it has when none is assigned.'),
  assigned: z
    .object({
      plan: z.string(),
      until: timestamp.nullable(),
      status: z.enum(['active', 'expired', 'orphaned']),
    })
    .nullable(),
  suspended: z.boolean(),
  renewsOn: z.int().describe('The day on which its month starts.'),
  overrides,
  pools: z
    .array(z.object({ pool: z.string(), limits: z.array(limitUse) }))
    .describe('The pools in force, or that would be if it were not suspended; then `total`.'),
  spend: spend.describe("In its present month, or the list's `month`. CSV has only the `cost`."),
  permanentPlan: z
    .string()
    .nullable()
    .describe('The permanently assigned plan, which returns when a temporary one expires.'),
  throttled: z
    .object({ count, since: timestamp, lastAt: timestamp, perSecond: count })
    .nullable()
    .describe(
      '429s for requests that run no skill, such as polling, if there were any in the last 24 ' +
        'hours. The count starts again after a day without any.',
    ),
  etag,
  skills: z.object({
    offered: count.describe('How many skills its pools have.'),
    refused: count.describe('How many of them its limits refuse now, to every member.'),
  }),
  fullness: z
    .number()
    .nullable()
    .describe('The share of `fullest` that is used, counting any credits: 1 is all of it.'),
  fullest: z
    .object({
      pool: z.string(),
      written: z.string(),
      used: callsOrCost,
      credits: amount.optional(),
    })
    .nullable()
    .describe('Its fullest limit, apart from those per member and on concurrency.'),
  retention: z.string().nullable().describe('How long its tasks are kept. null: as the file says.'),
  forgetting: z
    .enum(['account', 'member'])
    .nullable()
    .describe('What is being forgotten, if a forgetting is running or was interrupted.'),
});
export type AccountView = z.infer<typeof account>;

const accountSort = z.enum(['spend', 'fullness']);
export type AccountSort = z.infer<typeof accountSort>;

export const accountsQuery = z.strictObject({
  q: id.optional().describe('Part of the id, in any case.'),
  plan: name.optional().describe('The plan in force.'),
  suspended: z.stringbool().optional(),
  month: z
    .string()
    .regex(/^2\d{3}-(0[1-9]|1[0-2])$/, 'expected a month, such as 2027-01')
    .optional()
    .describe(
      "Such as 2027-01: `spend` and `fullness` are for each account's month that starts in it, " +
        "against today's monthly limits.",
    ),
  sort: accountSort
    .optional()
    .describe('Highest first. With over 5,000 accounts, the order may be a minute old.'),
  ...paging,
});
export const accountPage = pageOf(account);
export const accountParams = z.object({ id });
export const accountPoolParams = z.object({ id, pool: name });

const DAY_OF_MONTH = 'expected a day of the month, from 1 to 31';

function isRetention(written: string): boolean {
  const milliseconds = parseDuration(written) ?? 0;
  return milliseconds >= 1000 && milliseconds <= parseDuration('100y')!;
}

const retention = z
  .string()
  .trim()
  .refine(
    (written) => written === 'default' || written === 'none' || isRetention(written),
    'expected a duration from 1s to 100y, such as 30d, or none, or default',
  )
  .transform((written) => (written === 'default' ? null : written));

export const accountPatch = z
  .strictObject({
    plan: name
      .nullish()
      .describe('Replaces any assigned plan. null goes back to the plan that its token gives.'),
    planUntil: endTime
      .nullish()
      .describe(
        "Makes `plan` temporary. Alone, it moves the assigned plan's end; null makes that permanent.",
      ),
    suspended: omissible(z.boolean()),
    renewsOn: omissible(z.int(DAY_OF_MONTH).min(1, DAY_OF_MONTH).max(31, DAY_OF_MONTH)).describe(
      "The day on which its month starts, in UTC; a shorter month's last day.",
    ),
    retention: retention
      .nullish()
      .describe(
        'How long its tasks are kept, such as 30d, stored ones too. `none` stores no content, and destroys what is stored. null or `default`: as the file says.',
      ),
    reason: reason.nullish(),
  })
  .refine(
    ({ plan, planUntil, suspended, renewsOn, retention }) =>
      [plan, planUntil, suspended, renewsOn, retention].some((value) => value !== undefined),
    'expected plan, planUntil, suspended, renewsOn or retention',
  );
export type AccountPatch = z.input<typeof accountPatch>;

export const eraseQuery = z.strictObject({
  subject: id.optional().describe("Only this subject's tasks."),
  reason: reason.optional(),
});
export const erasure = z.object({ erased: count });
export type Erasure = z.infer<typeof erasure>;
