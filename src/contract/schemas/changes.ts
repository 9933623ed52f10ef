import { z } from 'zod';
import { ROLES } from '../roles.js';
import { checkRange, id, listOf, name, pageOf, paging, timeRange, timestamp } from './common.js';

export const WRITE_ACTIONS = [
  'plan.override.set',
  'plan.override.delete',
  'account.update',
  'account.override.set',
  'account.override.delete',
  'tasks.erase',
  'member.update',
  'account.forget',
  'config.reload',
  'config.plan',
  'config.prices',
  'config.rules',
  'key.create',
  'key.rotate',
  'key.revoke',
  'token.revoke',
  'grant.revoke',
  'webhook.test',
  'approval.approve',
  'approval.deny',
  'credits.add',
  'credits.void',
  'call.refund',
  'seals.accept',
  'hold.place',
  'hold.release',
] as const;
export const READ_ACTIONS = [
  'tasks.read',
  'tasks.list',
  'tasks.search',
  'tasks.export',
  'calls.read',
  'approvals.read',
  'approvals.list',
  'approvals.export',
  'rules.try',
  'calls.list',
  'calls.export',
  'calls.follow',
  'usage.export',
  'accounts.export',
  'changes.export',
  'keys.export',
  'grants.export',
  'session.start',
  'session.end',
  'changes.follow',
] as const;
export const ACTIONS = [...WRITE_ACTIONS, ...READ_ACTIONS] as const;
export type Action = (typeof ACTIONS)[number];

const state = z.record(z.string(), z.unknown()).nullable();

export const change = z.object({
  id: z.string(),
  at: timestamp,
  operator: z.string(),
  role: z
    .enum([...ROLES, 'customer', 'gateway'])
    .describe('customer: made in the portal. gateway: a change of the file.'),
  tokenId: z.string(),
  kind: z.enum(['write', 'read']),
  action: z.enum(ACTIONS),
  account: z.string().nullable(),
  target: z
    .string()
    .nullable()
    .describe(
      "What it concerned: plan/pool, a pool, an erased subject, a key's id, a jti or a webhook.",
    ),
  before: state.describe('For a change of policy, this and `after` list the limits as `inForce`.'),
  after: state.describe('For a read: its filters. A search phrase or contextId is never kept.'),
  reason: z.string().nullable(),
  taskIds: z.array(z.string()).describe('The tasks whose content was shown.'),
});
export type ChangeView = z.infer<typeof change>;

export const changesQuery = z
  .strictObject({
    kind: z.enum(['write', 'read']).optional(),
    action: listOf(ACTIONS).optional(),
    operator: id.optional(),
    operatorContains: id.optional().describe('Part of the name, whatever its case and accents.'),
    account: id.optional().describe('Changes to it, and reads that named it or showed its tasks.'),
    plan: name
      .optional()
      .describe('Changes to its overrides and its terms in the file, and assignments of it.'),
    task: z.guid().optional().describe('Reads, lists, searches and exports that showed this task.'),
    ...timeRange,
    ...paging,
  })
  .superRefine(checkRange);
export type ChangesQuery = z.input<typeof changesQuery>;
export const changePage = pageOf(change);
