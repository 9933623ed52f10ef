import { Injectable, Module } from '@nestjs/common';
import { validate as isUuid } from 'uuid';
import { Catalog, CatalogModule } from '../catalog/catalog.js';
import type { TaskState } from '../contract/outcomes.js';
import { FairSemaphore } from '../platform/memory/semaphore.js';
import { Database } from '../platform/database/database.js';
import { isDatabaseDown } from '../platform/database/errors.js';
import { all, equal, sql, storedOrNull, time, type Sql } from '../platform/database/sql.js';
import { toStored } from '../platform/database/stored-text.js';
import { weigh } from '../platform/json/json.js';
import { PlatformModule } from '../platform/platform.module.js';
import { SMALL_BYTES, type RequestMemory } from '../platform/memory/request-memory.js';
import { taskFromRow, type Owner, type Task, type TaskColumns } from './task.js';

// A page is cut short at this size, as a hundred of the largest tasks would not fit in memory.
const MAX_PAGE_BYTES = 16 * 1024 * 1024;
// No statement looks at more of an owner's tasks than this, however few of them match.
const TASKS_PER_STATEMENT = 2000;
// `totalSize` counts no further, so that listing costs the same however many tasks an owner has.
const MAX_COUNTED_TASKS = 10_000;

/** Who reads, and the room that what it reads is counted in. */
export interface Reader {
  identity: Owner & { client: string | null; skills?: ReadonlySet<string> };
  memory: RequestMemory;
}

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

export interface TaskPage {
  tasks: Task[];
  hasMore: boolean;
  /** Counted among the owner's latest MAX_COUNTED_TASKS only. */
  total: number;
}

export interface StoredTask {
  task: Task;
  /** False while the replica that ran it may still add streamed parts. */
  sealed: boolean;
}

/** A task that was waiting after this call. */
export interface WaitingTask {
  id: string;
  account: string;
  callId: string;
}

type TaggedCall = Task['call'] & { retryKey: string | null };
type Row = TaskColumns & { sealed: boolean };
type Match = [id: string, bytes: number];

/** A statement that waits for a connection. With `outage`, it fails without being sent. */
interface PlaceInLine {
  account: string;
  outage?: unknown;
}

interface Slice {
  examined: number;
  oldest: Date;
  matching: number;
  first: Match[] | null;
}

const BYTES_BESIDE_BODY = sql`octet_length(context_id) + coalesce(octet_length(reason), 0)`;
const BYTES = sql`${BYTES_BESIDE_BODY} + octet_length(body)`;
const COLUMNS = sql`
  id, skill, state, sealed, reason, cost::text, context_id AS "contextId",
  created_at AS "createdAt", updated_at AS "updatedAt",
  call_id AS "callId", call_at AS "callAt"`;

const ownedBy = ({ account, subject }: Owner): Sql => equal({ account, subject });

/** Callers' use of stored tasks. Every query names the owner. */
@Injectable()
export class TaskStore {
  // One statement at a time for each account, with a connection left for the gateway's own reads.
  private readonly connections = new FairSemaphore({ perAccount: 1, total: 3 });
  private readonly inLine = new Set<PlaceInLine>();
  private answered = 0;

  constructor(
    private readonly database: Database,
    private readonly catalog: Catalog,
  ) {}

  /** The task, if it is the owner's and has not passed its retention. */
  async find(reader: Reader, id: string): Promise<Task | null> {
    return (await this.findStored(reader, id, this.retained()))?.task ?? null;
  }

  /** The same, if it waits for an answer or has had one. No other task's content is read. */
  async findConversation(
    reader: Reader,
    id: string,
    beforeLargeRead: () => Promise<void>,
  ): Promise<Task | null> {
    const hasAsked = sql`(state = 'input-required' OR call_id IS NOT NULL)`;
    const stored = await this.findStored(
      reader,
      id,
      all(this.retained(), hasAsked),
      beforeLargeRead,
    );
    return stored?.task ?? null;
  }

  /** What `find` would say of a task's state and skill, at a cost that is the same for any size. */
  async findState(reader: Reader, id: string): Promise<Pick<Task, 'state' | 'skillId'> | null> {
    if (!isUuid(id)) return null;
    const [row] = await this.query<Pick<Task, 'state' | 'skillId'>>(
      reader,
      sql`SELECT state, skill AS "skillId" FROM tasks
          WHERE id = ${id}::uuid AND ${ownedBy(reader.identity)} AND ${this.retained()}`,
    );
    return row ?? null;
  }

  /** Resolves to the time of the cancel, or to nothing if the task is no longer as it was read. */
  async cancelWaiting(reader: Reader, { id, call }: Task): Promise<number | undefined> {
    const [row] = await this.query<{ at: Date }>(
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

  /** The task whatever its age, unless a condition says otherwise. */
  async findStored(
    reader: Reader,
    id: string,
    condition?: Sql,
    beforeLargeRead?: () => Promise<void>,
  ): Promise<StoredTask | null> {
    if (!isUuid(id)) return null;
    const isWanted = all(sql`id = ${id}::uuid`, ownedBy(reader.identity), condition);
    // A small task comes at once. Of a large one only the size does, until there is room for it.
    const [row] = await this.query<Row & { bytes: number }>(
      reader,
      sql`SELECT bytes, small.* FROM (SELECT *, ${BYTES} AS bytes FROM tasks WHERE ${isWanted}) task
          LEFT JOIN LATERAL (SELECT ${COLUMNS}, body WHERE bytes <= ${SMALL_BYTES}) small ON true`,
    );
    if (!row) return null;
    if (row.bytes <= SMALL_BYTES) return { task: taskFromRow(row), sealed: row.sealed };
    await beforeLargeRead?.();
    const [stored] = await this.load(reader, isWanted, row.bytes, true);
    return stored ?? null;
  }

  /** Up to two of the owner's running calls that have the tag. */
  async findTagged(reader: Reader, tag: string): Promise<TaggedCall[]> {
    const rows = await this.query<Omit<TaggedCall, 'at'> & { at: Date }>(
      reader,
      sql`SELECT id, at, retry_key AS "retryKey" FROM running_calls
          WHERE ${ownedBy(reader.identity)} AND tag = ${tag} LIMIT 2`,
    );
    return rows.map((row) => ({ ...row, at: row.at.getTime() }));
  }

  /** The tasks made through the reader's client and of its skills, most recently updated first. */
  async list(reader: Reader, query: TaskQuery): Promise<TaskPage> {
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
    const stored = ids.length > 0 ? await this.load(reader, isOnPage, bytes, !withoutContent) : [];
    return {
      tasks: stored.map(({ task }) => task),
      hasMore: matches.length > ids.length,
      total: Math.max(fromTop.count, matches.length),
    };
  }

  /** Goes back through the owner's tasks until it has `wanted` matches and has seen `least`. */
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
      this.retained(),
      equal({ context_id: contextId }),
      states && sql`state = ANY (${states}::text[])`,
      skills && sql`skill = ANY (${[...skills]}::text[])`,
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
      const [slice] = await this.query<Slice>(
        reader,
        sql`WITH slice AS (
              SELECT id, created_at, updated_at, state, context_id, skill,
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

  private async load(
    reader: Reader,
    condition: Sql,
    bytes: number,
    withContent: boolean,
  ): Promise<StoredTask[]> {
    const { memory } = reader;
    await memory.receive(bytes);
    const rows = await this.query<Row>(
      reader,
      sql`SELECT ${COLUMNS}, ${withContent ? sql`body` : sql`NULL::text`} AS body
          FROM tasks WHERE ${condition} ORDER BY updated_at DESC, id DESC`,
    );
    // A task may have been answered, and so grown, since its size was read.
    const actual = rows.reduce((total, { body }) => total + (body?.length ?? 0), 0);
    if (actual > bytes) return this.load(reader, condition, actual, withContent);
    await memory.read(bytes);
    memory.throwIfReleased();
    const stored = rows
      .splice(0)
      .map((row) => ({ task: taskFromRow(row, memory.encodings), sealed: row.sealed }));
    await memory.keep(weigh(stored));
    memory.doneCopying();
    return stored;
  }

  private async query<Result>({ memory }: Reader, statement: Sql): Promise<Result[]> {
    const connection = memory.permitFor(this.connections);
    const place: PlaceInLine = { account: memory.account };
    memory.throwIfReleased();
    this.inLine.add(place);
    await connection.growTo(1);
    this.inLine.delete(place);
    memory.retain();
    const { answered } = this;
    try {
      if (place.outage) throw place.outage as Error;
      const rows = await this.database.prisma.$queryRaw<Result[]>(statement);
      this.answered++;
      return rows;
    } catch (error) {
      if (place.outage || !isDatabaseDown(error)) throw error;
      // Each statement in line would otherwise wait out the same timeout. If the database answered
      // others meanwhile, the trouble is this account's alone, such as a lock on its task.
      for (const other of this.inLine) {
        if (other.account === memory.account || this.answered === answered) other.outage = error;
      }
      throw error;
    } finally {
      connection.release();
      memory.release();
    }
  }

  private retained(): Sql {
    const oldest = Date.now() - this.catalog.current.retention.tasks;
    return sql`(state = 'working' OR updated_at > ${time(oldest)})`;
  }
}

@Module({ imports: [PlatformModule, CatalogModule], providers: [TaskStore], exports: [TaskStore] })
export class TasksModule {}
