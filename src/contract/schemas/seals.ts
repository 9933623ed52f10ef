import { z } from 'zod';
import { count, omissible, reason, timestamp } from './common.js';

export const SEALED_TABLES = ['calls', 'refunds', 'changes'] as const;
export type SealedTable = (typeof SEALED_TABLES)[number];

const shortText = z.string().max(200);

export const checkpoint = z.object({
  seal: z.int().min(1).describe('The number of the newest seal.'),
  digest: shortText.describe("That seal's SHA-256, which depends on every seal before it."),
  at: shortText.describe('When the checkpoint was made.'),
  publicKey: shortText.describe('Ed25519, as SubjectPublicKeyInfo in base64.'),
  signature: shortText.describe('In base64, of the text "ostiary checkpoint SEAL DIGEST AT".'),
});
export type Checkpoint = z.infer<typeof checkpoint>;

const finding = z.object({
  problem: z.enum([
    'changed',
    'added',
    'removed',
    'resealed',
    'backdated',
    'seal_broken',
    'cut_back',
    'secret_changed',
    'checkpoint',
  ]),
  table: z.enum(SEALED_TABLES).nullable(),
  id: z.string().nullable().describe("The row's id; for a refund, that of its call."),
  seal: count.nullable(),
  message: z.string(),
});
export type Finding = z.infer<typeof finding>;

export const verification = z.object({
  id: z.string(),
  status: z
    .enum(['running', 'intact', 'broken', 'interrupted'])
    .describe('interrupted: its replica stopped or lost the database, so it proves nothing.'),
  startedBy: z.string(),
  startedAt: timestamp,
  endedAt: timestamp.nullable(),
  step: z.enum(['backlog', 'seals', ...SEALED_TABLES]).describe('What it is working on.'),
  rows: count.describe('How many have been checked; in the step `backlog`, sealed.'),
  seals: count,
  checkpoint: count.nullable().describe('The seal of the checkpoint that it was given.'),
  purged: count.describe('Rows that were purged since the checkpoint, or else ever.'),
  forgotten: count.describe('Rows that forgetting changed, in the same period.'),
  acceptedAt: timestamp.nullable().describe('When an admin last accepted the seals as they were.'),
  findingCount: count,
  findings: z.array(finding).describe('The first 100.'),
});
export type Verification = z.infer<typeof verification>;

export const verificationBody = z.strictObject({ checkpoint: checkpoint.optional() }).optional();
export const verificationParams = z.strictObject({ id: z.guid() });
export const acceptanceBody = z.strictObject({ reason: omissible(reason) }).optional();

export const sealStatus = z.object({
  seals: count,
  sealedAt: timestamp.nullable().describe('When the newest seal was made.'),
  hasBacklog: z.boolean().describe('Whether rows from before the upgrade are still being sealed.'),
  publicKey: z.string().describe('The key that signs checkpoints.'),
  verification: verification.nullable().describe('The latest that ran to its end.'),
});
export type SealStatus = z.infer<typeof sealStatus>;
