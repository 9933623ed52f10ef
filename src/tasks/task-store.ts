import { Injectable } from '@nestjs/common';
import { validate as isUuid } from 'uuid';
import { Database } from '../platform/database/database.js';
import { all, sql, type Sql } from '../platform/database/sql.js';
import { toStored } from '../platform/database/stored-text.js';
import { SMALL_BYTES } from '../platform/memory/request-memory.js';
import { BYTES, COLUMNS, ownedBy, TaskTable, type Reader } from './task-table.js';
import { taskFromRow, type Task, type TaskColumns } from './task.js';

/** A task that was waiting for an answer when `callId` was its latest call. */
export interface WaitingTask {
  id: string;
  account: string;
  callId: string;
}

type TaggedCall = Task['call'] & { account: string; retryKey: string | null };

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

  /** Those of the tasks that have since been answered or canceled, or are gone. */
  async changedAmong<T extends WaitingTask>(tasks: T[]): Promise<T[]> {
    const rows = await this.database.prisma.$queryRaw<{ place: number }[]>`
      SELECT place::int FROM unnest(
        ${tasks.map(({ id }) => id)}::uuid[],
        ${tasks.map(({ account }) => toStored(account))}::text[],
        ${tasks.map(({ callId }) => callId)}::uuid[]
      ) WITH ORDINALITY AS waiting (task_id, owner, last_call, place)
      WHERE NOT EXISTS (
        SELECT FROM tasks WHERE id = task_id AND account = owner
          AND state = 'input-required' AND coalesce(call_id, id) = last_call OFFSET 0)`;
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
      sql`SELECT bytes, small.* FROM (SELECT *, ${BYTES} AS bytes FROM tasks WHERE ${isWanted}) task
          LEFT JOIN LATERAL (SELECT ${COLUMNS}, body WHERE bytes <= ${SMALL_BYTES}) small ON true`,
    );
    if (!row) return null;
    if (row.bytes <= SMALL_BYTES) return taskFromRow(row);
    await beforeLargeRead?.();
    const [task] = await this.table.load(reader, isWanted, row.bytes, true);
    return task ?? null;
  }

  /** The owner's running call with this tag. If several have it, none is certain to be meant. */
  async findTagged(reader: Reader, tag: string): Promise<TaggedCall | undefined> {
    const [row, another] = await this.table.query<{
      id: string;
      at: Date;
      retryKey: string | null;
    }>(
      reader,
      sql`SELECT id, at, retry_key AS "retryKey" FROM running_calls
          WHERE ${ownedBy(reader.identity)} AND tag = ${tag} LIMIT 2`,
    );
    if (!row || another) return undefined;
    return { ...row, at: row.at.getTime(), account: reader.identity.account };
  }
}
