import { z } from 'zod';
import { TASK_STATES } from '../outcomes.js';
import { fold } from '../tasks/phrase.js';
import {
  checkRange,
  count,
  id,
  listOf,
  name,
  pageOf,
  paging,
  timeRange,
  timestamp,
} from './common.js';

export const taskSummary = z.object({
  id: z.string(),
  createdAt: timestamp,
  updatedAt: timestamp,
  account: z.string(),
  subject: z.string(),
  skill: z.string(),
  state: z.enum(TASK_STATES),
  contextId: z.string(),
  request: z.string().describe('What was asked, as text. A page has its first 200 characters.'),
  reply: z.string().describe('What came back, or why it failed; cut like `request`.'),
  match: z.string().nullable().describe('The text around the first match of `q`.'),
  cause: z
    .string()
    .nullable()
    .describe('What lay behind a failure; cut like `request`. Callers never see it.'),
  undelivered: z
    .boolean()
    .describe("The caller's last answer did not reach the skill, so the task still waits for one."),
});
export type TaskSummary = z.infer<typeof taskSummary>;

const metadata = z.record(z.string(), z.unknown()).optional();
const file = z.object({
  name: z.string().optional(),
  mimeType: z.string().optional(),
  bytes: z.string().optional().describe('In base64. A file has this or `uri`.'),
  uri: z.string().optional(),
});
export type FileView = z.infer<typeof file>;

export const part = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('text'), text: z.string(), metadata }),
  z.object({ kind: z.literal('data'), data: z.record(z.string(), z.unknown()), metadata }),
  z.object({ kind: z.literal('file'), file, metadata }),
]);
export type PartView = z.infer<typeof part>;

const message = z.looseObject({
  kind: z.literal('message'),
  role: z.enum(['user', 'agent']),
  messageId: z.string(),
  parts: z.array(part),
  metadata,
});

export const a2aTask = z.looseObject({
  kind: z.literal('task'),
  id: z.string(),
  contextId: z.string(),
  status: z.object({ state: z.enum(TASK_STATES), timestamp, message: message.optional() }),
  artifacts: z
    .array(z.object({ artifactId: z.string(), name: z.string().optional(), parts: z.array(part) }))
    .optional(),
  history: z.array(message).optional(),
  metadata,
});
export type A2aTask = z.infer<typeof a2aTask>;

/** An ndjson export of tasks has one of these on each line. */
export const taskDetail = taskSummary.extend({
  turns: z
    .array(
      z.object({
        at: timestamp.describe("When the caller's message came."),
        artifactIds: z.array(z.string()).describe('Those of `task.artifacts` that it made.'),
        piecedIds: z
          .array(z.string())
          .describe('The artifacts whose neighbouring texts are streamed pieces of one text.'),
        questionId: z
          .string()
          .nullable()
          .describe('The message in which the skill asked for more.'),
      }),
    )
    .describe("One for each of the caller's messages in `task.history`."),
  task: a2aTask.describe(
    'The task as its caller gets it in A2A 0.3, plus an `undelivered` answer at the end of `history`.',
  ),
});
export type TaskDetail = z.infer<typeof taskDetail>;

export const tasksQuery = z
  .strictObject({
    account: id.optional(),
    subject: id.optional(),
    skill: name.optional(),
    state: listOf(TASK_STATES).optional(),
    contextId: z.string().min(1).optional(),
    q: z
      .string()
      .max(1000)
      .refine((text) => fold(text) !== '', 'expected some text that can be seen')
      .optional()
      .describe('Text to find, whatever its case, accents, spaces and quotes.'),
    progress: z
      .stringbool()
      .optional()
      .describe(
        'Answers in ndjson: lines of `progress`, then the page as `result`, or a `problem`.',
      ),
    ...timeRange,
    ...paging,
  })
  .superRefine(checkRange)
  .refine(({ progress, format }) => !progress || format === 'json', {
    path: ['progress'],
    message: 'expected none with an export',
  });
export type TasksQuery = z.input<typeof tasksQuery>;
export const taskPage = pageOf(taskSummary);
export type TaskPage = z.infer<typeof taskPage>;

export interface SearchProgress {
  /** The search goes from the newest task to the oldest, and has come to this time. */
  reached: string;
  /** How much of the period that is, from 0 to 1. */
  fraction: number;
}

export const taskCountsQuery = z
  .strictObject({ account: id.optional(), subject: id.optional() })
  .refine(({ account, subject }) => account !== undefined || subject !== undefined, {
    path: ['subject'],
    message: 'expected a subject, an account or both',
  });
export const taskCounts = z.object({
  accounts: z
    .array(
      z.object({
        account: z.string(),
        tasks: count.describe('Stored now, those that have expired and await the purge included.'),
        running: count.describe('Calls that are running, and would store no content.'),
      }),
    )
    .describe('Those that have anything to erase, in order of id.'),
});
export type TaskCount = z.infer<typeof taskCounts>['accounts'][number];

export const taskParams = z.object({ id: z.string() });
export const taskFileParams = taskParams.extend({
  number: z.string().describe("From 1, among the files with bytes in the task's history."),
});
