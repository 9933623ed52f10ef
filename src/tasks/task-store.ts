import { Injectable } from '@nestjs/common';
import { validate as isUuid } from 'uuid';
import { Database } from '../platform/database/database.js';
import { all, equal, sql, type Sql } from '../platform/database/sql.js';
import { toStored } from '../platform/database/stored-text.js';
import { SMALL_BYTES } from '../platform/memory/request-memory.js';
import { BLANK, HAS_ENDED } from './no-content.js';
import { BYTES, COLUMNS, ownedBy, TaskTable, type Reader } from './task-table.js';
import { taskFromRow, type Task, type TaskColumns } from './task.js';

/** A task that was waiting for an answer when it was last updated. */
export interface WaitingTask {
  id: string;
  account: string;
  callId: string;
  updatedAt: number;
}

/** A call whose reply is owed to, or was written to, the request with this tag. */
export interface TaggedCall {
  id: string;
  at: number;
  tag: string;
  retryKey: string | null;
  /** Null while it runs. */
  endedMsAgo: number | null;
  /** Whether it was an answer, and ended with a further question. */
  asksAgain: boolean;
}

// Tags have no index, so a cancel looks no further back than this among its owner's tasks.
const TASKS_SEARCHED_FOR_TAG = 1000;

/** Finds and cancels a caller's stored tasks. Every query names the owner. */
@Injectable()
export class TaskStore {
  constructor(
    private readonly database: Database,
    private readonly table: TaskTable,
  ) {}

  /** The task, if it is the owner's and has not passed its retention. */
  find(reader: Reader, id: string): Promise<Task | null> {
    return this.findStored(reader, id, this.table.retained());
  }

  /** Like `find`, but only for a task that waits for an answer or has had one. */
  findConversation(
    reader: Reader,
    id: string,
    beforeLargeRead: () => Promise<void>,
  ): Promise<Task | null> {
    const hasAsked = sql`(state = 'input-required' OR call_id IS NOT NULL)`;
    return this.findStored(reader, id, all(this.table.retained(), hasAsked), beforeLargeRead);
  }

  /** Like `find`, but reads only the state and the skill, so it is cheap for a task of any size. */
  async findState(reader: Reader, id: string): Promise<Pick<Task, 'state' | 'skillId'> | null> {
    if (!isUuid(id)) return null;
    const [row] = await this.table.query<Pick<Task, 'state' | 'skillId'>>(
      reader,
      sql`SELECT state, skill AS "skillId" FROM tasks
          WHERE id = ${id}::uuid AND ${ownedBy(reader.identity)} AND ${this.table.retained()}`,
    );
    return row ?? null;
  }

  /** Resolves to the time of the cancel, or to nothing if the task is no longer as it was read. */
  async cancelWaiting(reader: Reader, { id, call }: Task): Promise<number | undefined> {
    const [row] = await this.table.query<{ at: Date }>(
      reader,
      sql`UPDATE tasks SET state = 'canceled', reason = NULL, sealed = true, updated_at = now()
          WHERE id = ${id}::uuid AND ${ownedBy(reader.identity)}
            AND state = 'input-required' AND coalesce(call_id, id) = ${call.id}::uuid
          RETURNING updated_at AS at`,
    );
    return row?.at.getTime();
  }

  /**
   * Blanks a task whose content was stored only until its caller had read the result. With `tag`,
   * the task is blanked only if its result is owed to the request with that tag. A failure is
   * ignored, since an unread result expires anyway.
   */
  async noteRead(reader: Reader, { id, isAwaited, state }: Task, tag?: string): Promise<void> {
    if (!isAwaited || state === 'working' || state === 'input-required') return;
    const isRead = all(sql`id = ${id}::uuid`, ownedBy(reader.identity), equal({ tag }));
    const blank = sql`UPDATE tasks SET ${BLANK} WHERE ${isRead} AND is_awaited AND ${HAS_ENDED}`;
    await this.table.query(reader, blank).catch(() => {});
  }

  /** Whether the request with this tag has stopped waiting for its running call. */
  async isOwedToRetry(reader: Reader, callId: string, tag: string): Promise<boolean> {
    const calls = await this.table.query(
      reader,
      sql`SELECT 1 FROM running_calls
          WHERE ${ownedBy(reader.identity)} AND scatter = uuid_hash(${callId}::uuid)
            AND id = ${callId}::uuid AND (retry_key IS NULL OR tag <> ${tag})`,
    );
    return calls.length > 0;
  }

  /** Those of the tasks that have since been answered or canceled, or are gone. */
  async changedAmong<T extends WaitingTask>(tasks: T[]): Promise<T[]> {
    const rows = await this.database.prisma.$queryRaw<{ place: number }[]>`
      SELECT place::int FROM unnest(
        ${tasks.map(({ id }) => id)}::uuid[],
        ${tasks.map(({ account }) => toStored(account))}::text[],
        ${tasks.map(({ callId }) => callId)}::uuid[],
        ${tasks.map(({ updatedAt }) => updatedAt)}::float8[]
      ) WITH ORDINALITY AS waiting (task_id, owner, last_call, asked_at, place)
      WHERE NOT EXISTS (
        SELECT FROM tasks WHERE id = task_id AND account = owner
          AND state = 'input-required' AND coalesce(call_id, id) = last_call
          AND epoch_ms(updated_at) = asked_at OFFSET 0)`;
    return rows.map(({ place }) => tasks[place - 1] as T);
  }

  /** The owner's task, even if it has passed its retention. */
  async findStored(
    reader: Reader,
    id: string,
    condition?: Sql,
    beforeLargeRead?: () => Promise<void>,
  ): Promise<Task | null> {
    if (!isUuid(id)) return null;
    const isWanted = all(sql`id = ${id}::uuid`, ownedBy(reader.identity), condition);
    // This returns a small task whole, but only the size of a large one, which needs a permit.
    const [row] = await this.table.query<TaskColumns & { bytes: number }>(
      reader,
      sql`SELECT bytes, "isHidden", small.*
          FROM (SELECT *, ${BYTES} AS bytes, ${this.table.hidden()} AS "isHidden"
                FROM tasks WHERE ${isWanted}) task
          LEFT JOIN LATERAL (SELECT ${COLUMNS}, body WHERE bytes <= ${SMALL_BYTES}) small ON true`,
    );
    if (!row) return null;
    if (row.bytes <= SMALL_BYTES) return taskFromRow(row);
    await beforeLargeRead?.();
    const [task] = await this.table.load(reader, isWanted, row.bytes, true);
    return task ?? null;
  }

  /** The owner's running calls whose tags start so, and the last one that has ended. */
  findTagged(reader: Reader, prefixes: string[]): Promise<TaggedCall[]> {
    const isTagged = sql`tag ^@ ANY (${prefixes}::text[])`;
    const isOwned = ownedBy(reader.identity);
    // One statement reads both tables, so that it cannot miss a call that ends meanwhile.
    return this.table.query<TaggedCall>(
      reader,
      sql`(SELECT id, epoch_ms(at) AS at, tag, retry_key AS "retryKey",
                  NULL::float8 AS "endedMsAgo", false AS "asksAgain"
           FROM running_calls WHERE ${isOwned} AND ${isTagged} LIMIT 2)
          UNION ALL
          (SELECT coalesce(call_id, id), epoch_ms(coalesce(call_at, created_at)), tag, retry_key,
                  epoch_ms(now()) - epoch_ms(updated_at),
                  state = 'input-required' AND call_id IS NOT NULL
           FROM (SELECT * FROM tasks WHERE ${isOwned}
                 ORDER BY updated_at DESC LIMIT ${TASKS_SEARCHED_FOR_TAG}) latest
           WHERE ${isTagged} ORDER BY updated_at DESC LIMIT 1)`,
    );
  }
}
