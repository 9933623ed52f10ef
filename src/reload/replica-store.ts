import type { Queryable } from '../metering/policy/policy-tables.js';
import type { ReloadResult } from './reloader.js';

export interface Replica extends ReloadResult {
  id: string;
  name: string;
  /** The number of the last reload request that the replica saw. */
  answered: bigint;
}

/** The running replicas, and the requests that they reload. Times are on the database's clock. */
export class ReplicaStore {
  constructor(private readonly db: Queryable) {}

  /** Resolves to the new request's number. */
  async ask(): Promise<bigint> {
    const [{ reloads }] = await this.db.$queryRaw<[{ reloads: bigint }]>`
      UPDATE gateway_state SET reloads = reloads + 1, reload_asked_at = now() RETURNING reloads`;
    return reloads;
  }

  async lastRequest() {
    const [request] = await this.db.$queryRaw<[{ number: bigint; askedAt: number; now: number }]>`
      SELECT reloads AS number, epoch_ms(reload_asked_at) AS "askedAt", epoch_ms(now()) AS now
      FROM gateway_state`;
    return request;
  }

  async put({ id, name, answered, version, problem, warnings }: Replica): Promise<void> {
    await this.db.$executeRaw`
      INSERT INTO replicas (id, name, seen_at, answered, version, problem, warnings)
      VALUES (${id}::uuid, ${name}, now(), ${answered}, ${version}, ${problem}, ${warnings}::text[])
      ON CONFLICT (id) DO UPDATE
      SET seen_at = now(), answered = excluded.answered, version = excluded.version,
          problem = excluded.problem, warnings = excluded.warnings`;
  }

  async remove(id: string): Promise<void> {
    await this.db.replica.deleteMany({ where: { id } });
  }

  /** A replica that is in fact still running adds its row again at its next heartbeat. */
  async forgetUnseenFor(milliseconds: number): Promise<void> {
    await this.db.$executeRaw`
      DELETE FROM replicas WHERE epoch_ms(now()) - epoch_ms(seen_at) > ${milliseconds}`;
  }

  /** The configurations that the other replicas serve, of those that were seen lately. */
  async versionsBeside(id: string, seenWithinMs: number): Promise<string[]> {
    const rows = await this.db.$queryRaw<{ version: string }[]>`
      SELECT DISTINCT version FROM replicas
      WHERE id <> ${id}::uuid AND epoch_ms(now()) - epoch_ms(seen_at) <= ${seenWithinMs}`;
    return rows.map(({ version }) => version);
  }

  all(): Promise<Replica[]> {
    return this.db.replica.findMany({ omit: { seenAt: true }, orderBy: { name: 'asc' } });
  }
}
