import { z } from 'zod';
import { count, id, listOf, name, omissible, pageOf, paging, reason, timestamp } from './common.js';
import { part } from './tasks.js';

const APPROVAL_STATUSES = ['waiting', 'approved', 'denied', 'used', 'lapsed'] as const;
export type ApprovalStatus = (typeof APPROVAL_STATUSES)[number];

export const approvalSummary = z.object({
  id: z.string(),
  status: z.enum(APPROVAL_STATUSES),
  rule: z.string(),
  account: z.string(),
  subject: z.string(),
  client: z.string().nullable(),
  skill: z.string(),
  taskId: z.string().nullable().describe('The task that it answers, or that its call began.'),
  createdAt: timestamp,
  expiresAt: timestamp,
  decidedAt: timestamp.nullable(),
  decidedBy: z.string().nullable(),
  reason: z.string().nullable().describe("The admin's. The caller is shown that of a denial."),
});
export type ApprovalSummary = z.infer<typeof approvalSummary>;

export const approval = approvalSummary.extend({
  clientName: z.string().nullable().describe('With a grant, what its app calls itself, unchecked.'),
  parts: z.array(part).nullable().describe('The request, masked. null once it has been purged.'),
  metadata: z.record(z.string(), z.unknown()).nullable().describe("The message's metadata."),
});
export type ApprovalView = z.infer<typeof approval>;

export const approvalsQuery = z.strictObject({
  status: listOf(APPROVAL_STATUSES).optional(),
  account: id.optional(),
  subject: id.optional(),
  skill: name.optional(),
  rule: name.optional(),
  ...paging,
});
export const approvalPage = pageOf(approval);
export const approvalParams = z.strictObject({ id: z.string().min(1).max(128) });
export const approvalCount = z.object({ waiting: count });
export const decisionBody = z.strictObject({ reason: omissible(reason) }).optional();
