import { z } from 'zod';
import { id, pageOf, paging, reason, timestamp } from './common.js';

export const legalHold = z.object({
  account: z.string(),
  subject: z.string().nullable().describe('null: the whole account.'),
  placedAt: timestamp,
  placedBy: z.string(),
  reason: z.string().nullable(),
});
export type LegalHoldView = z.infer<typeof legalHold>;
export const placedHold = legalHold.extend({
  retentionNone: z
    .object({ account: z.boolean(), skills: z.array(z.string()) })
    .describe('Where the retention is `none`, so that the hold can keep no new content.'),
});
export type PlacedHold = z.infer<typeof placedHold>;
export const legalHoldPage = pageOf(legalHold);
export const legalHoldsQuery = z.strictObject({ account: id.optional(), ...paging });

export const legalHoldTerms = z.strictObject({
  subject: id.optional().describe("This subject's hold, and not the whole account's."),
  reason: reason.optional(),
});
