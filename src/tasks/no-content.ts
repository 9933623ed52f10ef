// With the retention `none`, a task is stored blank: its `body` and `context_id` are empty.
// - Content that someone still waits for is the exception, and its row has `is_awaited`. That is
//   a task which waits for an answer, and a result until it is read. No legal hold keeps it.
// - Content from before a change to `none` is hidden when it is read, until the purge blanks it.

import { raw, sql, type Sql } from '../platform/database/sql.js';
import { held } from './legal-holds.js';
import { skillsWithNone, type Retentions } from './retention.js';
import type { Question, Task, Turn } from './task.js';

export const RESULT_KEPT_MS = 600_000;

export const NO_CONTENT = { contextId: '', body: '' };
/** The assignments that blank a row of `tasks`. */
export const BLANK = sql`body = '', context_id = '', reason = NULL, is_awaited = NULL`;
export const HAS_ENDED = sql`state NOT IN ('working', 'input-required')`;

/** The condition that `none` applies to a row of this table, by its skill or by its account. */
export function hasNone(file: Retentions, table: string): Sql {
  return sql`(${raw(table)}.skill = ANY (${skillsWithNone(file)}::text[])
    OR ${raw(table)}.account IN (SELECT id FROM accounts WHERE retention_ms = 0))`;
}

export function hiddenFromCallers(file: Retentions, table = 'tasks'): Sql {
  return sql`(${HAS_ENDED} AND CASE WHEN is_awaited
    THEN updated_at <= now() - ${RESULT_KEPT_MS}::integer * INTERVAL '1 ms'
    ELSE ${hasNone(file, table)} END)`;
}

/**
 * The condition that the retention `none` hides the content of a row of `tasks` or `approvals` from
 * operators. Any content that the row still has is for a waiting caller, or is to be purged.
 */
export function isUnkept(file: Retentions, table: string): Sql {
  return sql`(is_awaited IS TRUE OR (${hasNone(file, table)} AND NOT ${held(table)}))`;
}

/** The ids by which the retry of an answer finds its task. */
function idsOf({ elicitation }: Question): Question | undefined {
  if (!elicitation) return undefined;
  const { id, key } = elicitation;
  return { parts: [], elicitation: { id, key, params: { message: '', requestedSchema: {} } } };
}

/** What a caller still waits for: a waiting task's conversation, or else the result alone. */
export function awaitedTurns({ state, turns }: Task): Turn[] {
  if (state === 'input-required') return turns.map((turn) => ({ ...turn, cause: undefined }));
  return turns.map(({ artifacts, question, errorMeta }) => ({
    message: { messageId: '', parts: [] },
    artifacts,
    question: question && idsOf(question),
    errorMeta,
  }));
}
