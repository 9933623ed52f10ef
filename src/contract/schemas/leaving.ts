import { z } from 'zod';
import { count, id, reason, timestamp } from './common.js';

export const memberParams = z.object({ id, subject: id });
export const memberPatch = z.strictObject({ suspended: z.boolean(), reason: reason.nullish() });
export const member = z.object({
  account: z.string(),
  subject: z.string(),
  suspended: z.boolean(),
});
export type MemberView = z.infer<typeof member>;

export const suspendedMembers = z.object({
  members: z.array(z.object({ subject: z.string(), since: timestamp })),
});

// A null subject is refused, since a missing value must never widen into the whole account.
export const forgetBody = z
  .strictObject({
    subject: id.optional().describe('Only this member. Without it, the account and all members.'),
    reason: reason.nullish(),
  })
  .optional();

export const forgotten = z.object({
  account: z.string().describe("The id that the account's records have from now on."),
  subject: z.string().nullable().describe("The member's pseudonym."),
  erased: count.describe('How many tasks were erased.'),
  revoked: count.describe('How many keys and grants were revoked.'),
  renamed: count.describe('How many rows were given a pseudonym, or deleted.'),
});
export type Forgotten = z.infer<typeof forgotten>;
export type ForgetProgress = Pick<Forgotten, 'renamed'>;
