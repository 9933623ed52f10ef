import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import pg from 'pg';

const LOCK_KEY = 72_707_370;
const KEPT_VERSIONS = 3;
// A schema, function or type is missing. A prepared statement reports the last as an internal error.
const MISSING = /^(3F000|42883|42704|XX000 cache lookup failed)/;
const MISSING_FOR_PRISMA = /Raw query failed\. Code: `3F000`/;

/**
 * SQL functions and their types, from a folder of .sql files that call their schema `versioned`.
 * Each version of the files is installed in a schema of its own, so replicas of different versions
 * can share a database. Only the last few to be started are kept; a replica that finds its own gone
 * installs it again.
 */
export class SqlFunctions {
  readonly schema: string;
  /** Statements that were prepared before the last installation may name types that are gone. */
  installations = 0;

  private readonly source: string;
  private installing?: Promise<void>;

  constructor(
    private readonly pool: pg.Pool,
    createTypes: string,
    folder: URL,
  ) {
    const names = readdirSync(folder).filter((name) => name.endsWith('.sql'));
    const files = names.sort().map((name) => readFileSync(new URL(name, folder), 'utf8'));
    const text = [createTypes, ...files].join('\n');
    this.schema = `ostiary_${createHash('sha256').update(text).digest('hex').slice(0, 16)}`;
    this.source = text.replaceAll('versioned.', `${this.schema}.`);
  }

  install(): Promise<void> {
    this.installing ??= this.installOnce().finally(() => (this.installing = undefined));
    return this.installing;
  }

  /** Runs a statement that calls the functions. */
  async run<Result>(statement: () => Promise<Result>): Promise<Result> {
    try {
      return await statement();
    } catch (error) {
      const isMissing =
        error instanceof pg.DatabaseError
          ? MISSING.test(`${error.code} ${error.message}`)
          : MISSING_FOR_PRISMA.test(String(error));
      if (!isMissing) throw error;
      await this.install();
      return statement();
    }
  }

  private async installOnce(): Promise<void> {
    const client = await this.pool.connect();
    try {
      await client.query(`BEGIN; SELECT pg_advisory_xact_lock(${LOCK_KEY})`);
      // A schema's comment is its place in the order in which the versions were last started.
      const { rows: versions } = await client.query<{ name: string; place: number | null }>(`
        SELECT nspname AS name,
               substring(obj_description(oid, 'pg_namespace') FROM '^[0-9]+$')::integer AS place
        FROM pg_namespace WHERE nspname ~ '^ostiary_[0-9a-f]{16}$' ORDER BY place DESC NULLS LAST`);
      const others = versions.filter(({ name }) => name !== this.schema);
      if (others.length === versions.length) {
        await client.query(`CREATE SCHEMA ${this.schema}; ${this.source}`);
      }
      await client.query(`COMMENT ON SCHEMA ${this.schema} IS '${(others[0]?.place ?? 0) + 1}'`);
      for (const { name } of others.slice(KEPT_VERSIONS - 1)) {
        await client.query(`DROP SCHEMA ${name} CASCADE`);
      }
      await client.query('COMMIT');
      this.installations++;
    } finally {
      // Closing the connection rolls back whatever a failure left open.
      client.release(true);
    }
  }
}
