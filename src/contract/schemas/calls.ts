import { z } from 'zod';
import { OUTCOMES, PROTOCOLS } from '../outcomes.js';
import {
  amount,
  checkRange,
  count,
  id,
  idOrKey,
  listOf,
  name,
  omissible,
  pageOf,
  pageSize,
  paging,
  reason,
  timeRange,
  timestamp,
} from './common.js';

export const call = z.object({
  id: z.string(),
  at: timestamp,
  account: z.string(),
  subject: z.string(),
  client: z.string().nullable(),
  skill: z.string(),
  pool: z.string(),
  plan: z.string().nullable(),
  protocol: z.enum(PROTOCOLS),
  outcome: z.enum(OUTCOMES),
  billable: z.boolean().describe('Fixed when the call ends; false while it runs.'),
  count: count.describe('Refusals that are alike and in the same second share a row.'),
  durationMs: count.nullable(),
  taskId: z.string().nullable().describe('null for a refusal.'),
  taskStored: z.boolean().describe('Whether its task can be read now.'),
  cost: amount.describe('What it was charged; 0 while it runs.'),
  quantities: z.record(z.string(), z.number()).nullable().describe('What its reply reported.'),
  costEstimated: z.boolean().describe('Figures that its cost depends on were missing.'),
  credential: z.string().nullable().describe("The key's or the grant's id, or the token's `jti`."),
  credited: amount.describe('The part of `cost` that credits paid.'),
  refunded: amount.describe('All of `cost` once it has been refunded, and 0 until then.'),
  due: amount.describe('What to invoice: `cost` less `credited`. A refund does not change it.'),
  rule: z.string().nullable().describe('The rule that refused it.'),
  clientName: z.string().nullable().describe('With a grant, what its app calls itself, unchecked.'),
});
export type CallView = z.infer<typeof call>;

export const callParams = z.object({ id: z.guid("expected a call's id, which is a UUID") });
export const refundBody = z.strictObject({ reason: omissible(reason) }).optional();
export const refundedCall = call.extend({
  changed: z.boolean().describe('false: it had been refunded already, or cost nothing.'),
});
export type RefundedCall = z.infer<typeof refundedCall>;

const callFilter = {
  account: id.optional(),
  subject: id.optional(),
  client: id.optional(),
  credential: idOrKey
    .optional()
    .describe("A key's or a grant's id, or a token's `jti`. A key also finds its grants' calls."),
  skill: name.optional(),
  pool: name.optional(),
  plan: name.optional(),
  protocol: z.enum(PROTOCOLS).optional(),
  outcome: listOf(OUTCOMES).optional(),
  rule: name.optional().describe('Calls that this rule refused.'),
  billable: z.stringbool().optional(),
  ...timeRange,
};

export const callsQuery = z.strictObject({ ...callFilter, ...paging }).superRefine(checkRange);
export type CallsQuery = z.input<typeof callsQuery>;
export const callPage = pageOf(call);

export const USAGE_GROUPS = [
  'account',
  'subject',
  'client',
  'credential',
  'skill',
  'pool',
  'plan',
  'protocol',
  'outcome',
  'rule',
] as const;
export type UsageGroup = (typeof USAGE_GROUPS)[number];
export const USAGE_BUCKETS = ['minute', 'hour', 'day', 'month'] as const;
export const USAGE_SORTS = ['calls', 'billable', 'refused', 'failed', 'cost'] as const;

const group = z.string().nullable().optional().describe('Present if named in `groupBy`.');
const latency = count
  .nullable()
  .describe('Latency, to within 1%, of the calls that reached their skill.');

export const usageMeasures = z.object({
  calls: count.describe('Every attempt, refused or not.'),
  billable: count,
  refused: count.describe(
    'The outcomes rate_limited, plan_required, denied and approval_required.',
  ),
  failed: count.describe('The outcomes failed and unavailable.'),
  p50Ms: latency,
  p95Ms: latency,
  p99Ms: latency,
  cost: amount,
  credited: amount.describe('The part of `cost` that credits paid.'),
  refunded: amount.describe('The refunds made in this period, whenever their calls were.'),
  due: amount.describe(
    'What to invoice: `cost` less `credited`, less the refunds of what was due. May be negative.',
  ),
});

export const usageRow = z.object({
  bucket: timestamp.optional().describe('Its start, in UTC. Buckets without calls are left out.'),
  account: group,
  subject: group,
  client: group,
  credential: group,
  skill: group,
  pool: group,
  plan: group,
  protocol: group,
  outcome: group,
  rule: group,
  ...usageMeasures.shape,
});
export type UsageRow = z.infer<typeof usageRow>;

export const usageQuery = z
  .strictObject({
    ...callFilter,
    from: callFilter.from.describe('Inclusive. Default: 24 hours before `to`.'),
    groupBy: listOf(USAGE_GROUPS).optional(),
    bucket: z.enum(USAGE_BUCKETS).optional(),
    sort: z
      .enum(USAGE_SORTS)
      .optional()
      .describe('Largest first within each bucket, as a single page. Default: by group, in pages.'),
    ...paging,
    limit: pageSize(1000, 20_000),
  })
  .superRefine(checkRange)
  .refine(({ sort, cursor }) => sort === undefined || cursor === undefined, {
    path: ['cursor'],
    message: 'expected none with `sort`, which gives a single page; raise `limit`, or export',
  });
export type UsageQuery = z.input<typeof usageQuery>;

export const usagePage = pageOf(usageRow).extend({
  truncated: z.boolean().describe('With `sort`: there are more rows than `limit`.'),
  from: timestamp,
  to: timestamp,
});
export type UsagePage = z.infer<typeof usagePage>;
