// An A2A agent chooses its own id for a caller's context. Each of the context's tasks keeps that id
// at the start of its body, so it is erased and expires with them. The newest task's id counts.

import { hash } from 'node:crypto';
import type { ServiceConfig } from '../catalog/file/skill-schema.js';
import { all, equal, sql } from '../platform/database/sql.js';
import { ownedBy, TaskTable, type Reader } from './task-table.js';
import type { Task } from './task.js';

// The expressions of the index tasks_by_agent_context, with room for a key of this length.
const KEY_LENGTH = 22;
const HAS_CONTEXT = sql`left(body, 16) = '{"agentContext":'`;
const KEY_PREFIX = sql`left(body, 41)`;
// Holds the longest id that an agent may give, even if JSON escapes every character.
const START_OF_BODY = sql`left(body, 50000)`;
const ID_AT_START = /^{"agentContext":\["[\w-]+",("(?:[^"\\]|\\.)*")/;
// No index finds the contexts of tasks from before the migration, so their search is bounded.
const MAX_OLD_TASKS = 10_000;
const MIGRATED_AT = sql`(SELECT max(finished_at) FROM _prisma_migrations
                         WHERE migration_name = '0025_agent_contexts')`;

/** A task's context, as the agent behind its skill knows it. */
export class AgentContext {
  private readonly key: string;
  private id?: string;

  constructor(
    private readonly table: TaskTable,
    private readonly reader: Reader,
    private readonly task: Task,
    service: ServiceConfig,
    private readonly call: { beginsContext: boolean; isStored: boolean; keepsContent: boolean },
  ) {
    const names = JSON.stringify([service.id, service.url, task.contextId]);
    this.key = hash('sha256', names, 'base64url').slice(0, KEY_LENGTH);
    this.id = task.turns[0]?.agentContext?.[1];
  }

  /** The agent's id, if it has one. Release 0.2.0 stored none, and gave the agent `derivedId`. */
  async recall(derivedId: string): Promise<string | undefined> {
    if (this.call.beginsContext) return undefined;
    const { table, reader, task } = this;
    const isOwn = all(ownedBy(reader.identity), table.retained());
    const [row] = await table.query<{ start: string | null }>(
      reader,
      sql`(SELECT ${START_OF_BODY} AS start FROM tasks
           WHERE ${isOwn} AND ${HAS_CONTEXT} AND ${KEY_PREFIX} = ${`{"agentContext":["${this.key}"`}
           ORDER BY created_at DESC, id DESC LIMIT 1)
          UNION ALL
          SELECT NULL FROM (
            SELECT context_id, skill FROM tasks WHERE ${isOwn} AND updated_at < ${MIGRATED_AT}
            ORDER BY updated_at DESC LIMIT ${MAX_OLD_TASKS}) old
          WHERE ${equal({ context_id: task.contextId, skill: task.skillId })}
          LIMIT 1`,
    );
    const stored = ID_AT_START.exec(row?.start ?? '')?.[1];
    if (stored) this.id = JSON.parse(stored) as string;
    return stored ? this.id : row && derivedId;
  }

  /** Takes the agent's id. If the caller can see the working task, it may soon send another. */
  remember(id: string | undefined): void {
    if (id === undefined || id === this.id) return;
    this.id = id;
    if (!this.call.isStored || !this.call.keepsContent) return;
    const start = `{"agentContext":${JSON.stringify([this.key, id])},`;
    const update = sql`
      UPDATE tasks SET body = ${start} || substr(body, 2)
      WHERE id = ${this.task.id}::uuid AND ${ownedBy(this.reader.identity)}
        AND state = 'working' AND octet_length(body) > 0 AND NOT ${HAS_CONTEXT}`;
    // If this fails, the id is still stored when the call ends.
    this.table.query(this.reader, update).catch(() => {});
  }

  /** The task with the agent's id first in its body, unless an earlier turn has put one there. */
  keptIn(task: Task): Task {
    if (this.id === undefined) return task;
    const turns = task.turns.with(0, { agentContext: [this.key, this.id], ...task.turns[0]! });
    return { ...task, turns };
  }
}
