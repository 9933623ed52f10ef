import { z } from 'zod';
import { call } from './calls.js';
import { change } from './changes.js';
import { count, name, pageSize, pastTime, timestamp } from './common.js';

/** Each event type is also the name of the feed that its events come from. */
export const EVENT_TYPES = [
  'quota.threshold',
  'change',
  'calls',
  'approval.requested',
  'checkpoint',
] as const;
export type EventType = (typeof EVENT_TYPES)[number];

export const feedQuery = z
  .strictObject({
    after: z.string().min(1).optional().describe('The `next` of the answer before.'),
    from: pastTime
      .optional()
      .describe('Start at this time, or a little before. Default: at the oldest row kept.'),
    limit: pageSize(500),
  })
  .refine(({ after, from }) => after === undefined || from === undefined, {
    path: ['from'],
    message: 'expected none with `after`, which already says where to start',
  });

function feedOf<Item extends z.ZodType>(item: Item) {
  const next = z.string().describe('Pass it as `after` to get what has come since.');
  return z.object({ items: z.array(item), next });
}

export const callFeed = feedOf(call);
export const changeFeed = feedOf(change);

const droppedEntries = z.object({
  type: z.enum(EVENT_TYPES),
  cause: z
    .enum(['refused', 'purged'])
    .describe('refused: for 7 days, while later events were accepted. purged: before delivery.'),
  count: count.describe('How many events; for `calls`, how many ledger rows.'),
  firstAt: timestamp.describe('When the first was dropped.'),
  lastAt: timestamp,
  feedFrom: timestamp
    .nullable()
    .describe('Pass it as `from` to /feed/calls or /feed/changes to read refused rows again.'),
});
export type DroppedEntries = z.infer<typeof droppedEntries>;
export type DropCause = DroppedEntries['cause'];

export const webhook = z.object({
  name: z.string(),
  origin: z.string().describe("Its URL's scheme, host and port. The rest may be secret."),
  status: z
    .enum(['ok', 'failing', 'dropping', 'paused'])
    .describe(
      'failing: an event is waiting to be tried again. dropping: one was dropped in the last 24 ' +
        'hours. paused: the receiver answered 410, and has not accepted a test event since.',
    ),
  events: z.array(
    z.object({
      type: z.enum(EVENT_TYPES),
      backlog: count.describe('The events not yet accepted; for `calls`, the ledger rows.'),
    }),
  ),
  waitingSince: timestamp.nullable().describe('When the oldest of the backlog was ready to send.'),
  nextAttemptAt: timestamp.nullable().describe('Set while it is failing.'),
  pausedAt: timestamp.nullable(),
  lastDeliveredAt: timestamp.nullable(),
  lastError: z.object({ at: timestamp, message: z.string() }).nullable(),
  dropped: z.array(droppedEntries).describe('All that the receiver never got, by type and cause.'),
});
export type WebhookView = z.infer<typeof webhook>;

export const webhookList = z.object({ webhooks: z.array(webhook) });
export const webhookParams = z.strictObject({ name });

export const webhookTest = z.object({
  id: z.string().describe('Its webhook-id.'),
  delivered: z.boolean(),
  error: z.string().nullable(),
  durationMs: count,
});
export type WebhookTest = z.infer<typeof webhookTest>;
