import { Injectable } from '@nestjs/common';
import { Catalog } from '../catalog/catalog.js';
import type { NameSet } from '../contract/patterns.js';
import { Database } from '../platform/database/database.js';
import { isDatabaseDown } from '../platform/database/errors.js';
import { equal, sql, type Sql } from '../platform/database/sql.js';
import { weigh } from '../platform/json/json.js';
import type { RequestMemory } from '../platform/memory/request-memory.js';
import { fairConnections } from '../platform/database/fair-connections.js';
import { taskFromRow, type Owner, type Task, type TaskColumns } from './task.js';
import { hiddenFromCallers } from './no-content.js';
import { retained } from './retention.js';

/** Who reads tasks, and the request whose memory counts them. */
export interface Reader {
  identity: Owner & { client: string | null; skills?: NameSet };
  memory: RequestMemory;
}

/** A statement that waits for a connection. With `outage`, it fails without being sent. */
interface PlaceInLine {
  account: string;
  outage?: unknown;
}

export const BYTES_BESIDE_BODY = sql`octet_length(context_id) + coalesce(octet_length(reason), 0)`;
export const BYTES = sql`${BYTES_BESIDE_BODY} + octet_length(body)`;
export const COLUMNS = sql`
  id, skill, state, reason, cost::text, context_id AS "contextId",
  created_at AS "createdAt", updated_at AS "updatedAt",
  call_id AS "callId", call_at AS "callAt", is_awaited AS "isAwaited"`;

export const ownedBy = ({ account, subject }: Owner): Sql => equal({ account, subject });

/** Runs callers' statements on the table of tasks, with fair shares of connections and memory. */
@Injectable()
export class TaskTable {
  // This leaves a connection for the gateway's own reads.
  private readonly connections = fairConnections(3);
  private readonly inLine = new Set<PlaceInLine>();
  private answered = 0;

  constructor(
    private readonly database: Database,
    private readonly catalog: Catalog,
  ) {}

  /** Reads the tasks that meet the condition, which are expected to take `bytes`. */
  async load(reader: Reader, condition: Sql, bytes: number, withContent: boolean): Promise<Task[]> {
    const { memory } = reader;
    await memory.receive(bytes);
    const rows = await this.query<TaskColumns>(
      reader,
      sql`SELECT ${COLUMNS}, ${this.hidden()} AS "isHidden",
                 CASE WHEN ${withContent} OR octet_length(body) = 0 THEN body END AS body
          FROM tasks WHERE ${condition} ORDER BY updated_at DESC, id DESC`,
    );
    // A task may have been answered, and so grown, since its size was read.
    const actual = rows.reduce((total, { body }) => total + (body?.length ?? 0), 0);
    if (actual > bytes) return this.load(reader, condition, actual, withContent);
    return memory.workOn(bytes, () => {
      // Emptying `rows` frees their text.
      const tasks = rows.splice(0).map((row) => taskFromRow(row, memory.encodings));
      // Parsed tasks can weigh far more than their text, so they are counted again.
      return memory.workOn(weigh(tasks), () => tasks);
    });
  }

  query<Result>({ memory }: Reader, statement: Sql): Promise<Result[]> {
    const place: PlaceInLine = { account: memory.account };
    this.inLine.add(place);
    return memory
      .withPermit(this.connections, () => this.send<Result>(place, statement))
      .finally(() => this.inLine.delete(place));
  }

  private async send<Result>(place: PlaceInLine, statement: Sql): Promise<Result[]> {
    if (place.outage) throw place.outage as Error;
    const { answered } = this;
    try {
      const rows = await this.database.prisma.$queryRaw<Result[]>(statement);
      this.answered++;
      return rows;
    } catch (error) {
      if (!isDatabaseDown(error)) throw error;
      // Each statement in line would otherwise wait out the same timeout. If the database answered
      // others meanwhile, the trouble is this account's alone, such as a lock on its task.
      for (const other of this.inLine) {
        if (other.account === place.account || this.answered === answered) other.outage = error;
      }
      throw error;
    }
  }

  /** The condition that the retention `none` hides whatever content a task still has. */
  hidden(table?: string): Sql {
    return hiddenFromCallers(this.catalog.current, table);
  }

  /** The condition that a task has not passed its retention. */
  retained(table?: string): Sql {
    return retained(this.catalog.current, table);
  }
}
