import { z } from 'zod';
import { id, pageOf, paging, timestamp } from './common.js';

export const grant = z.object({
  id: z.string().describe("The ledger's `credential`."),
  account: z.string(),
  subject: z.string(),
  client: z.string().describe("The app's client id, which is the ledger's `client`."),
  clientName: z.string().describe('What the app calls itself. Nobody has checked it.'),
  resource: z
    .string()
    .describe('The path below `publicUrl` at and below which it works, such as /mcp.'),
  services: z.array(z.string()).nullable().describe('null unless it is narrowed to these.'),
  readOnly: z.boolean().describe('Whether it is narrowed to read-only skills.'),
  keyId: z.string().nullable().describe('The API key that made it, if one did.'),
  issuer: z.string().nullable().describe('The issuer at which it was made, if it was.'),
  status: z.enum(['active', 'expired', 'revoked']),
  createdAt: timestamp,
  until: timestamp.nullable().describe('It also expires after 90 days without use.'),
  revokedAt: timestamp.nullable(),
  lastUsedAt: timestamp.nullable().describe('Up to a minute behind.'),
});
export type GrantView = z.infer<typeof grant>;
export const grantPage = pageOf(grant);
export const grantsQuery = z.strictObject({
  account: id.optional(),
  subject: id.optional(),
  ...paging,
});
