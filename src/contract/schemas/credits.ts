import { z } from 'zod';
import { AmountError, parseAmount } from '../amounts.js';
import { amount, id, omissible, pageOf, pageSize, paging, reason, timestamp } from './common.js';

export const credit = z.object({
  id: z.string(),
  amount,
  left: amount.describe('What can still be spent; 0 once it has ended.'),
  until: timestamp.nullable(),
  addedAt: timestamp,
  status: z.enum(['active', 'spent', 'expired', 'voided']),
  spent: amount.describe('What it paid for calls, less the refunds that came back to it.'),
  expired: amount,
  voided: amount.describe('This and `expired` fall if a call that held it is still running.'),
  refundOf: z.string().nullable().describe('The call, if a refund of ended credits made it.'),
});
export type CreditView = z.infer<typeof credit>;

const balance = amount.describe("What is left of all the account's credits.");

export const creditsQuery = z.strictObject({ limit: pageSize(1000), cursor: paging.cursor });
export const creditList = pageOf(credit).extend({
  balance,
  held: amount.describe('How much of the balance running calls hold.'),
});
export type CreditList = z.infer<typeof creditList>;

const creditId = id.max(200);
export const creditParams = z.object({ id, credit: creditId });

const millionths = z
  .union([z.string().max(100), z.number()], 'expected an amount, such as "20"')
  .describe('In the unit of the gateway, such as 20 or "0.5".')
  .transform((written, context) => {
    try {
      return parseAmount(String(written));
    } catch (error) {
      if (!(error instanceof AmountError)) throw error;
      context.addIssue(error.message);
      return z.NEVER;
    }
  })
  .refine((parsed) => parsed > 0, 'expected an amount above 0');

export const creditBody = z.strictObject({
  amount: millionths,
  // It stays as written, so that a repeat is recognised even after that time has passed.
  until: omissible(z.string().trim().min(1).max(64)).describe(
    'When what is left expires: a date, a timestamp or a length from now (90d). Default: never.',
  ),
  id: omissible(creditId).describe(
    "An idempotency key, such as an order's id. Used again with other terms, it is 409.",
  ),
  reason: omissible(reason),
});

export const creditChange = credit.extend({
  balance,
  changed: z.boolean().describe('false: it had been added, or had ended, already.'),
  warnings: z.array(z.string()),
});
export type CreditChange = z.infer<typeof creditChange>;
