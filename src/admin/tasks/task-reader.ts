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
import { all, equal, sql, textOrNull, time, type Sql } from '../../platform/database/sql.js';
import { fromStored } from '../../platform/database/stored-text.js';
import { firstTaskIdAt, timeOfTaskId } from '../../tasks/task-id.js';
import type { TaskRow } from '../../tasks/task.js';
import { decodeCursor, toPage } from '../cursor.js';
import { BYTES_SEARCHED_IN_STRIDE, searchFor, type Search } from './task-search.js';
import { summarize, taskDetail } from './task-view.js';
import { isUnkept } from '../../tasks/no-content.js';
import { shownToOperators } from '../../tasks/retention.js';

type Query = Parsed<'listTasks', 'query'>;
type Range = Pick<Query, 'from' | 'to' | 'cursor'>;

/** A task as it is stored, with the client and plan of its first call. */
export interface StoredTask extends Pick<
  TaskRow,
  'id' | 'account' | 'subject' | 'skill' | 'reason'
> {
  body: string | null;
  client: string | null;
  plan: string | null;
}

/** What to read besides a task's columns. What is not asked for is null. */
interface Needs {
  content: boolean;
  ledger: boolean;
}

type StoredRow = [
  id: string,
  bytes: number,
  account: string,
  subject: string,
  skill: string,
  reason: string | null,
  client: string | null,
  plan: string | null,
];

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
const WHOLE_TASKS_STRIDE = 500;
// JSON escapes this control character, so it can safely separate the bodies of tasks.
const BETWEEN_BODIES = '\u001e';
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

function idsWithin({ from, to }: Range, before?: string): Sql {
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

  /** Yields every task of a period, newest first, in batches of at most a few megabytes. */
  async *everyTask(range: Range, needs: Needs, signal: AbortSignal): AsyncGenerator<StoredTask[]> {
    let next = this.stride(range, needs);
    for (let hasMore = true; hasMore;) {
      const { rows, bodies, reached } = await next;
      signal.throwIfAborted();
      hasMore = reached !== null;
      // The next stride is prefetched. If that fails, the error is thrown when `next` is awaited.
      if (reached !== null) (next = this.stride(range, needs, reached)).catch(() => {});
      let batch: StoredTask[] = [];
      for (const [
        at,
        [id, bytes, account, subject, skill, reason, client, plan],
      ] of rows.entries()) {
        const isLarge = needs.content && bytes > BYTES_SEARCHED_IN_STRIDE;
        batch.push({
          id,
          account: fromStored(account),
          subject: fromStored(subject),
          skill,
          reason: textOrNull(reason),
          body: isLarge ? await this.bodyOf(id) : bodies[at] || null,
          client: textOrNull(client),
          plan: textOrNull(plan),
        });
        if (!isLarge) continue;
        yield batch;
        batch = [];
      }
      yield batch;
    }
  }

  /**
   * Reads a stride of tasks as one aggregated row, because the driver is far slower with many rows.
   * The bodies are kept out of that row's JSON, where they would be escaped a second time.
   */
  private async stride(range: Range, needs: Needs, before?: string) {
    const { from, to } = range;
    const wanted = all(
      this.retained('t'),
      needs.content && sql`octet_length(body) > 0 AND NOT ${this.hidden('t')}`,
      from && sql`created_at >= ${time(from.getTime())}`,
      to && sql`created_at < ${time(to.getTime())}`,
    );
    const firstCall = needs.ledger
      ? sql`SELECT client, plan FROM calls WHERE at = t.created_at AND id = t.id LIMIT 1`
      : sql`SELECT NULL AS client, NULL AS plan`;
    const [{ found, bodies, reached }] = await this.database.adminPrisma.$queryRaw<
      [Record<'found' | 'bodies' | 'reached', string | null>]
    >`SELECT (array_agg(id ORDER BY id DESC))[${WHOLE_TASKS_STRIDE}::int] AS reached,
             (json_agg(json_build_array(id, octet_length(body), account, subject, skill, reason,
                client, plan) ORDER BY id DESC) FILTER (WHERE is_wanted))::text AS found,
             string_agg(CASE WHEN octet_length(body) <= ${BYTES_SEARCHED_IN_STRIDE} THEN body ELSE '' END,
                ${BETWEEN_BODIES} ORDER BY id DESC) FILTER (WHERE is_wanted AND ${needs.content}) AS bodies
      FROM (SELECT *, ${wanted} AS is_wanted FROM tasks t WHERE ${idsWithin(range, before)}
            ORDER BY id DESC LIMIT ${WHOLE_TASKS_STRIDE}) t
      LEFT JOIN LATERAL (${firstCall}) first_call ON true`;
    const rows = JSON.parse(found ?? '[]') as StoredRow[];
    return { rows, bodies: bodies?.split(BETWEEN_BODIES) ?? [], reached };
  }

  private async bodyOf(id: string): Promise<string | null> {
    const [task] = await this.database.adminPrisma.$queryRaw<{ body: string }[]>`
      SELECT body FROM tasks WHERE id = ${id}::uuid`;
    return task?.body ?? null;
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
      ? sql`(SELECT * FROM tasks WHERE ${equal({ account, subject })} OFFSET 0) tasks`
      : sql`tasks`;
    const range = idsWithin(query, before);
    const [floor] = await adminPrisma.$queryRaw<{ id: string }[]>`
      SELECT id FROM ${source} WHERE ${range} ORDER BY id DESC OFFSET ${stride} LIMIT 1`;
    const condition = all(
      range,
      floor && sql`id >= ${floor.id}::uuid`,
      this.retained(),
      equal({ account, subject, skill, context_id: contextId }),
      contextId !== undefined && sql`NOT ${this.hidden()}`,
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
  async progress(query: Range, reached: string): Promise<SearchProgress> {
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
      SELECT id, created_at AS "createdAt", updated_at AS "updatedAt", sealed AS "isFinal", account, subject,
             skill, state, context_id AS "contextId", reason, cost::text, body,
             call_id AS "callId", call_at AS "callAt", ${this.hidden()} AS "isHidden"
      FROM tasks WHERE ${all(sql`id = ANY (${ids}::uuid[])`, this.retained(), search?.mayMatch)}
      ORDER BY id DESC`;
    return rows.flatMap((row) => taskDetail(row, search?.phrase) ?? []);
  }

  private hidden(table = 'tasks'): Sql {
    return isUnkept(this.catalog.current, table);
  }

  private retained(table?: string): Sql {
    return shownToOperators(this.catalog.current, table);
  }
}
