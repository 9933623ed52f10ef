import { Injectable } from '@nestjs/common';
import type { TaskState } from '../contract/outcomes.js';
import { all, equal, sql, storedOrNull, time } from '../platform/database/sql.js';
import { BYTES, BYTES_BESIDE_BODY, ownedBy, TaskTable, type Reader } from './task-table.js';
import type { Task } from './task.js';

// A page is cut short at this size, as a hundred of the largest tasks would not fit in memory.
const MAX_PAGE_BYTES = 16 * 1024 * 1024;
// No statement looks at more of an owner's tasks than this, however few of them match.
const TASKS_PER_STATEMENT = 2000;
// `totalSize` counts no further, so that listing costs the same however many tasks an owner has.
const MAX_COUNTED_TASKS = 10_000;

/** Translates a name, or a pattern with `*`, for SQL's LIKE. */
const asLikePattern = (pattern: string): string =>
  pattern.replace(/[\\%_]/g, '\\$&').replaceAll('*', '%');

export interface TaskQuery {
  contextId?: string;
  /** An empty list matches nothing. */
  states?: TaskState[];
  updatedSince?: Date;
  /** Continues after this task. */
  after?: Pick<Task, 'id' | 'updatedAt'>;
  pageSize: number;
  /** Leaves each task's turns out, and so reads no body. */
  withoutContent?: boolean;
}

export interface OwnTasksPage {
  tasks: Task[];
  hasMore: boolean;
  /** Counted among the owner's latest MAX_COUNTED_TASKS only. */
  total: number;
}

type Match = [id: string, bytes: number];

interface Slice {
  examined: number;
  oldest: Date;
  matching: number;
  first: Match[] | null;
}

@Injectable()
export class TaskLists {
  constructor(private readonly table: TaskTable) {}

  /** The tasks made through the reader's client and of its skills, most recently updated first. */
  async list(reader: Reader, query: TaskQuery): Promise<OwnTasksPage> {
    const { after, pageSize, withoutContent } = query;
    const wanted = pageSize + 1;
    const fromTop = await this.scan(reader, query, after ? 0 : wanted, MAX_COUNTED_TASKS);
    const { matches } = after ? await this.scan(reader, query, wanted, 0, after) : fromTop;

    const ids: string[] = [];
    let bytes = 0;
    for (const [id, size] of matches) {
      if (ids.length === pageSize || bytes >= MAX_PAGE_BYTES) break;
      ids.push(id);
      bytes += size;
    }
    const isOnPage = all(sql`id = ANY (${ids}::uuid[])`, ownedBy(reader.identity));
    return {
      tasks: ids.length > 0 ? await this.table.load(reader, isOnPage, bytes, !withoutContent) : [],
      hasMore: matches.length > ids.length,
      total: Math.max(fromTop.count, matches.length),
    };
  }

  /** Scans tasks, newest first, until it has `wanted` matches and has examined `least`. */
  private async scan(
    reader: Reader,
    query: TaskQuery,
    wanted: number,
    least: number,
    after?: TaskQuery['after'],
  ): Promise<{ matches: Match[]; count: number }> {
    const { contextId, states, updatedSince, withoutContent } = query;
    const { skills } = reader.identity;
    // A task's first call stays in the ledger for as long as the task does.
    const client = sql`(SELECT client FROM calls WHERE at = created_at AND id = slice.id LIMIT 1)`;
    const isMatch = all(
      this.table.retained('slice'),
      equal({ context_id: contextId }),
      contextId !== undefined && sql`NOT ${this.table.hidden('slice')}`,
      states && sql`state = ANY (${states}::text[])`,
      skills && sql`skill LIKE ANY (${skills.entries.map(asLikePattern)}::text[])`,
      after && sql`(updated_at, id) < (${time(after.updatedAt)}, ${after.id}::uuid)`,
      sql`${client} IS NOT DISTINCT FROM ${storedOrNull(reader.identity.client)}`,
    );
    const found = { matches: [] as Match[], count: 0 };
    let before = after && after.updatedAt + 1;
    for (let examined = 0; found.matches.length < wanted || examined < least;) {
      const isInSlice = all(
        ownedBy(reader.identity),
        updatedSince && sql`updated_at >= ${time(updatedSince.getTime())}`,
        before !== undefined && sql`updated_at < ${time(before)}`,
      );
      const [slice] = await this.table.query<Slice>(
        reader,
        sql`WITH slice AS (
              SELECT id, account, created_at, updated_at, state, context_id, skill, is_awaited,
                     ${withoutContent ? BYTES_BESIDE_BODY : BYTES} AS bytes
              FROM tasks WHERE ${isInSlice}
              ORDER BY updated_at DESC FETCH FIRST (${TASKS_PER_STATEMENT}::int) ROWS WITH TIES
            ), matches AS (SELECT id, updated_at, bytes FROM slice WHERE ${isMatch})
            SELECT count(*)::int AS examined, min(updated_at) AS oldest,
                   (SELECT count(*)::int FROM matches) AS matching,
                   (SELECT json_agg(json_build_array(id, bytes)) FROM (
                      SELECT * FROM matches ORDER BY updated_at DESC, id DESC
                      LIMIT ${wanted - found.matches.length}) latest) AS first
            FROM slice`,
      );
      found.matches.push(...(slice?.first ?? []));
      found.count += slice?.matching ?? 0;
      if (!slice || slice.examined < TASKS_PER_STATEMENT) break;
      examined += slice.examined;
      before = slice.oldest.getTime();
    }
    return found;
  }
}
