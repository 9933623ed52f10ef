import { z } from 'zod';
import { isPattern } from '../patterns.js';
import { adviceOnDuration, isStorable, parseDuration } from '../times.js';
import { ROLES } from '../roles.js';
import {
  endTime,
  id,
  idOrKey,
  name,
  omissible,
  pageOf,
  paging,
  reason,
  timestamp,
} from './common.js';

export const apiKey = z.object({
  id: z.string().describe("The ledger's `credential`."),
  account: z.string(),
  subject: z.string(),
  name: z.string().nullable(),
  plan: z.string().nullable(),
  role: z.enum(ROLES).nullable().describe("null for a caller's key."),
  skills: z.array(z.string()).nullable().describe('null for all that its plan has.'),
  status: z.enum(['active', 'paused', 'expired', 'revoked']),
  createdAt: timestamp,
  createdBy: z.string(),
  until: timestamp.nullable(),
  pausesAt: timestamp
    .nullable()
    .describe('For a key made in the portal: when it pauses, unless its owner signs in again.'),
  revokedAt: timestamp.nullable(),
  replacedBy: z.string().nullable().describe('The key that it was rotated to.'),
  lastUsedAt: timestamp.nullable().describe('Up to a minute behind.'),
});
export type KeyView = z.infer<typeof apiKey>;
export const keyPage = pageOf(apiKey);

export const newKey = apiKey.extend({
  key: z.string().describe('Never shown again.'),
  warnings: z
    .array(z.string())
    .optional()
    .describe('Why it can call nothing at present, or not all of its `skills`. Absent if it can.'),
});
export type NewKey = z.infer<typeof newKey>;

export const rotatedKey = newKey.extend({
  replaces: z.object({ id: z.string(), until: timestamp }).describe('The old key, and its end.'),
});
export type RotatedKey = z.infer<typeof rotatedKey>;

export const revocation = z.object({
  id: z.string(),
  kind: z.enum(['key', 'grant', 'token']),
  account: z.string().nullable().describe('null for a token, of which only the `jti` is known.'),
  status: z.literal('revoked'),
  revokedAt: timestamp,
});
export type Revocation = z.infer<typeof revocation>;

export const keyParams = z.strictObject({ id: idOrKey });
export const keysQuery = z.strictObject({ account: id.optional(), ...paging });

// Every list and search tries each of a key's patterns on each skill.
const MOST_PATTERNS = 100;

export const keyBody = z
  .strictObject({
    account: id.describe("Who holds the plan and the quota, or with `role` the operator's name."),
    subject: omissible(id).describe('Who owns the tasks. Default: the account.'),
    plan: omissible(name).describe('Its plan, unless the account is assigned one.'),
    role: omissible(z.enum(ROLES)).describe('Makes a key for the admin listener only.'),
    name: omissible(name).describe('What it is for.'),
    skills: omissible(
      z
        .array(name)
        .min(1, 'expected at least one; leave it out to allow every skill')
        .refine(
          (entries) => entries.filter(isPattern).length <= MOST_PATTERNS,
          `expected at most ${MOST_PATTERNS} patterns`,
        ),
    ).describe('The only skills that it may use: ids, or patterns in which `*` matches any text.'),
    until: omissible(endTime),
    reason: omissible(reason),
  })
  .superRefine((body, context) => {
    for (const field of ['plan', 'skills'] as const) {
      if (body.role === undefined || body[field] === undefined) continue;
      const message = 'expected none with a role, as that key calls no skill';
      context.addIssue({ code: 'custom', path: [field], message });
    }
  });

const overlap = z
  .string()
  .max(64)
  .describe('How long the old key still works, such as 1h, or 0s for not at all. Default: 24h.')
  .transform((written, context) => {
    const lengthMs = written.trim() === '0' ? 0 : parseDuration(written);
    if (lengthMs !== undefined && isStorable(new Date(Date.now() + lengthMs))) return lengthMs;
    const expected = `expected a duration such as 24h or 0s; got ${JSON.stringify(written)}`;
    context.addIssue(adviceOnDuration(written) ?? expected);
    return z.NEVER;
  });

export const rotationBody = z
  .strictObject({
    overlap: omissible(overlap),
    until: omissible(endTime).describe("The new key's end. Default: the old key's."),
    reason: omissible(reason),
  })
  .optional();
