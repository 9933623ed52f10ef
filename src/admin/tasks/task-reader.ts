import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Catalog } from '../../catalog/catalog.js';
import { PERIOD_MS } from '../../contract/periods.js';
import type {
  Parsed,
  SearchProgress,
  TaskDetail,
  TaskPage,
  TaskSummary,
} from '../../contract/schemas/index.js';
import { Database } from '../../platform/database/database.js';
import { all, equal, sql, time, type Sql } from '../../platform/database/sql.js';
import { firstTaskIdAt, timeOfTaskId } from '../../tasks/task-id.js';
import type { TaskRow } from '../../tasks/task.js';
import { decodeCursor, toPage } from '../cursor.js';
import { BYTES_SEARCHED_IN_STRIDE, searchFor, type Search } from './task-search.js';
import { summarize, taskDetail } from './task-view.js';

type Query = Parsed<'listTasks', 'query'>;

interface Candidate {
  id: string;
  bytes: number;
}

/** The settings of one scan through the tasks. */
interface Scan {
  query: Query;
  search?: Search;
  /** The most tasks that a statement looks at. */
  stride: number;
  /** Whether the account has so few tasks that its index is faster than a scan in order of id. */
  hasFewTasks: boolean;
}

const STRIDE = 10_000;
// The embedded database serves no call during a statement, so its strides are shorter.
const EMBEDDED_SEARCH_STRIDE = 1000;
const FEW_STRIDES = 5;
const PROGRESS_EVERY_MS = 200;
const CANDIDATES_PER_STATEMENT = 1000;
const BYTES_PER_STATEMENT = 1024 * 1024;
// A task's id holds the gateway's time and createdAt the database's, and the two may differ.
const CLOCK_SKEW_MS = PERIOD_MS.hour;

function* bySize(candidates: Candidate[]): Generator<string[]> {
  let ids: string[] = [];
  let total = 0;
  for (const { id, bytes } of candidates) {
    ids.push(id);
    total += bytes;
    if (total < BYTES_PER_STATEMENT) continue;
    yield ids;
    [ids, total] = [[], 0];
  }
  if (ids.length > 0) yield ids;
}

function idsWithin({ from, to }: Query, before?: string): Sql {
  return all(
    before !== undefined && sql`id < ${before}::uuid`,
    from && sql`id >= ${firstTaskIdAt(from.getTime() - CLOCK_SKEW_MS)}::uuid`,
    to && sql`id < ${firstTaskIdAt(to.getTime() + CLOCK_SKEW_MS)}::uuid`,
  );
}

/** Finds and searches everyone's tasks. */
@Injectable()
export class TaskReader {
  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
  ) {}

  async one(id: string): Promise<TaskDetail | undefined> {
    return z.guid().safeParse(id).success ? (await this.load([id]))[0] : undefined;
  }

  /** Yields its progress while it takes long, and returns the page. */
  async *page(query: Query, signal: AbortSignal): AsyncGenerator<SearchProgress, TaskPage> {
    const found: TaskSummary[] = [];
    let toldAt = performance.now();
    for await (const { tasks, reached } of this.batches(query, signal, query.limit + 1)) {
      found.push(...tasks.map(summarize));
      if (found.length > query.limit) break;
      if (reached === undefined || performance.now() - toldAt < PROGRESS_EVERY_MS) continue;
      yield await this.progress(query, reached);
      toldAt = performance.now();
    }
    return toPage(found, query.limit, ({ id }) => id);
  }

  /** Yields every match, newest first, in batches of about a megabyte, each with the id reached. */
  async *batches(query: Query, signal: AbortSignal, take = CANDIDATES_PER_STATEMENT) {
    let before = decodeCursor(z.guid(), query.cursor);
    const scan = await this.scanFor(query);
    do {
      const { candidates, reached } = await this.candidates(scan, before, take);
      for (const ids of bySize(candidates)) {
        signal.throwIfAborted();
        yield { tasks: await this.load(ids, scan.search), reached: ids.at(-1) };
      }
      signal.throwIfAborted();
      yield { tasks: [], reached };
      before = reached;
      if (candidates.length === take) take = Math.min(take * 4, CANDIDATES_PER_STATEMENT);
    } while (before !== undefined);
  }

  private async scanFor(query: Query): Promise<Scan> {
    const { account, q } = query;
    const search = q === undefined ? undefined : await searchFor(q, this.database);
    const stride = search && this.database.isEmbedded ? EMBEDDED_SEARCH_STRIDE : STRIDE;
    if (account === undefined) return { query, search, stride, hasFewTasks: false };
    const beyond = await this.database.adminPrisma.$queryRaw<unknown[]>`
      SELECT 1 FROM tasks WHERE ${equal({ account })}
      ORDER BY subject OFFSET ${stride * FEW_STRIDES} LIMIT 1`;
    return { query, search, stride, hasFewTasks: beyond.length === 0 };
  }

  /** The next tasks that may pass every filter, and the id to go on from, if any. */
  private async candidates(scan: Scan, before: string | undefined, take: number) {
    const { query, search, stride, hasFewTasks } = scan;
    const { account, subject, skill, state, contextId, from, to } = query;
    const { adminPrisma } = this.database;
    // OFFSET 0 makes the planner go by the account's index, not through every id in order.
    const source = hasFewTasks
      ? sql`(SELECT * FROM tasks WHERE ${equal({ account, subject })} OFFSET 0) owned`
      : sql`tasks`;
    const range = idsWithin(query, before);
    const [floor] = await adminPrisma.$queryRaw<{ id: string }[]>`
      SELECT id FROM ${source} WHERE ${range} ORDER BY id DESC OFFSET ${stride} LIMIT 1`;
    const condition = all(
      range,
      floor && sql`id >= ${floor.id}::uuid`,
      this.retained(),
      equal({ account, subject, skill, context_id: contextId }),
      state && sql`state = ANY (${state}::text[])`,
      from && sql`created_at >= ${time(from.getTime())}`,
      to && sql`created_at < ${time(to.getTime())}`,
      search && sql`(octet_length(body) > ${BYTES_SEARCHED_IN_STRIDE} OR ${search.mayMatch})`,
    );
    const candidates = await adminPrisma.$queryRaw<Candidate[]>`
      SELECT id, octet_length(body) AS bytes FROM ${source} WHERE ${condition}
      ORDER BY id DESC LIMIT ${take}`;
    return { candidates, reached: (candidates[take - 1] ?? floor)?.id };
  }

  /**
   * Progress is the share of the time range covered, as counting tasks would be as slow as
   * searching.
   */
  private async progress(query: Query, reached: string): Promise<SearchProgress> {
    const range = idsWithin(query, decodeCursor(z.guid(), query.cursor));
    const ends = await this.database.adminPrisma.$queryRaw<{ id: string }[]>`
      (SELECT id FROM tasks WHERE ${range} ORDER BY id LIMIT 1) UNION ALL
      (SELECT id FROM tasks WHERE ${range} ORDER BY id DESC LIMIT 1)`;
    const at = timeOfTaskId(reached);
    const times = [at, ...ends.map(({ id }) => timeOfTaskId(id))];
    const [oldest, newest] = [Math.min(...times), Math.max(...times)];
    return {
      reached: new Date(at).toISOString(),
      fraction: (newest - at) / (newest - oldest || 1),
    };
  }

  private async load(ids: string[], search?: Search): Promise<TaskDetail[]> {
    const rows = await this.database.adminPrisma.$queryRaw<TaskRow[]>`
      SELECT id, created_at AS "createdAt", updated_at AS "updatedAt", sealed, account, subject,
             skill, state, context_id AS "contextId", reason, cost::text, body,
             call_id AS "callId", call_at AS "callAt"
      FROM tasks WHERE ${all(sql`id = ANY (${ids}::uuid[])`, this.retained(), search?.mayMatch)}
      ORDER BY id DESC`;
    return rows.flatMap((row) => taskDetail(row, search?.phrase) ?? []);
  }

  private retained(): Sql {
    const oldest = Date.now() - this.catalog.current.retention.tasks;
    return sql`(state = 'working' OR updated_at > ${time(oldest)})`;
  }
}
