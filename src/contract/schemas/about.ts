import { z } from 'zod';
import { ROLES } from '../roles.js';
import { amount, count, timestamp } from './common.js';

export const me = z.object({ name: z.string(), role: z.enum(ROLES), tokenId: z.string() });
export type Me = z.infer<typeof me>;

export const writtenCost = z.union([
  amount,
  z.object({ max: amount, base: amount, per: z.record(z.string(), z.string()) }),
]);
export type WrittenCost = z.infer<typeof writtenCost>;

export const gatewayInfo = z.object({
  name: z.string(),
  version: z.string(),
  publicUrl: z.string(),
  now: timestamp,
  auth: z.enum(['local', 'issuer']).describe('Where callers get their tokens.'),
  database: z.enum(['embedded', 'postgresql']),
  command: z
    .string()
    .describe(
      "Runs the command line from any folder of the gateway's machine. It holds no secret.",
    ),
  unit: z.string().describe('What costs and budgets are counted in.'),
  defaultPlan: z.string().nullable(),
  defaultSkill: z.string().nullable(),
  plans: z.array(z.string()),
  pools: z.array(z.string()),
  skills: z.array(
    z.object({
      id: z.string(),
      pool: z.string(),
      description: z.string().nullable(),
      readOnly: z.boolean().describe('Whether it is marked as changing nothing.'),
      cost: writtenCost.optional(),
      retentionMs: count.optional().describe('Its own retention, if it has one. 0 is `none`.'),
    }),
  ),
  retention: z.object({ tasksMs: count, callsMs: count }),
});
export type GatewayInfo = z.infer<typeof gatewayInfo>;

export const reload = z.object({
  replicas: z.array(
    z.object({
      name: z.string().describe('Its host and admin port.'),
      version: z.string().describe('A digest of the file and the lock that it read.'),
      warnings: z.array(z.string()),
    }),
  ),
});
export type Reload = z.infer<typeof reload>;
