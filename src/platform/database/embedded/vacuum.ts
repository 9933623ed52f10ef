// The embedded database has no autovacuum, and every call waits while a statement runs. So a vacuum
// runs in slices: it is canceled after a moment, and the next one skips the pages that are done.
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import type { Log } from '../../telemetry/log.js';
import { createPool, type DatabaseTarget } from '../pools.js';
import { withTimeLimit } from './wire.js';

const EVERY_MS = 60_000;
const SLICE_MS = 400;
// A slice that must be longer than this is logged: the data has outgrown the embedded database.
const NOTICEABLE_MS = 750;
// Past this age PostgreSQL's VACUUM freezes a whole table; at 2 billion, rows would vanish.
const FREEZE_AGE = 150_000_000;
// Pages are done only once the indexes have been cleaned for them, which happens each time that
// the list of dead rows fills this much memory: about every thousand pages.
const DEAD_ROWS_MEMORY = '128kB';
// A slice that logs less than this has done little but read what the one before it read.
const LEAST_PROGRESS_BYTES = 256 * 1024;
const FRUITLESS_SLICES = 5;
const QUERY_CANCELED = '57014';

// Tables with many changed rows, by about autovacuum's thresholds, or due a freeze, catalogs included.
// The counts of changes do not survive a restart, so a table over 10 MB is vacuumed once after each.
const DUE = `
  SELECT * FROM (
    SELECT main.oid::regclass AS name,
           greatest(age(main.relfrozenxid), age(toast.relfrozenxid)) > $1 AS "isOld",
           n_dead_tup > 50 + 0.2 * main.reltuples
             OR n_mod_since_analyze > 1000 + 0.2 * main.reltuples
             OR vacuum_count = 0 AND pg_table_size(main.oid) > 1e7 AS "isWorn"
    FROM pg_class main
    JOIN pg_stat_all_tables ON relid = main.oid
    LEFT JOIN pg_class toast ON toast.oid = main.reltoastrelid
    WHERE main.relkind = 'r' AND main.relpersistence <> 't') tables
  WHERE "isOld" OR "isWorn"`;

interface DueTable {
  name: string;
  isOld: boolean;
  isWorn: boolean;
}

interface VacuumOptions {
  sliceMs?: number;
  freezeAge?: number;
}

/** Vacuums and analyzes the tables that need it. */
export async function vacuum(pool: pg.Pool, log: Log, options: VacuumOptions = {}): Promise<void> {
  const { sliceMs = SLICE_MS, freezeAge = FREEZE_AGE } = options;
  await pool.query(
    `SET maintenance_work_mem = '${DEAD_ROWS_MEMORY}'; SELECT pg_stat_force_next_flush()`,
  );
  const { rows } = await pool.query<DueTable>(DUE, [freezeAge]);
  for (const { name, isOld, isWorn } of rows) {
    // Giving empty pages back to the system cannot be resumed. They are reused instead.
    await runInSlices(pool, log, `VACUUM (FREEZE ${isOld}, TRUNCATE false) ${name}`, sliceMs);
    if (isWorn) await runInSlices(pool, log, `ANALYZE ${name}`, sliceMs);
  }
}

async function runInSlices(pool: pg.Pool, log: Log, statement: string, sliceMs: number) {
  for (let fruitless = 0; fruitless < FRUITLESS_SLICES;) {
    const before = await loggedBytes(pool);
    try {
      await pool.query(withTimeLimit(statement, sliceMs));
      return;
    } catch (error) {
      if (!(error instanceof pg.DatabaseError) || error.code !== QUERY_CANCELED) throw error;
    }
    fruitless = (await loggedBytes(pool)) - before < LEAST_PROGRESS_BYTES ? fruitless + 1 : 0;
    // Calls have the database for half of the time.
    await sleep(sliceMs);
  }
  // One pass over the table's indexes outlasts a slice. Giving up would let it grow without end.
  const pauseMs = Math.ceil(1.25 * sliceMs);
  if (pauseMs > NOTICEABLE_MS) {
    log.warn({ statement, pauseMs }, 'A vacuum needs long pauses. Consider `ostiary move`');
  }
  await runInSlices(pool, log, statement, pauseMs);
}

async function loggedBytes(pool: pg.Pool): Promise<number> {
  const { rows } = await pool.query<{ bytes: number }>(
    "SELECT (pg_current_wal_insert_lsn() - '0/0')::float8 AS bytes",
  );
  return rows[0]!.bytes;
}

/** Returns the function that stops it. */
export function vacuumRegularly(target: DatabaseTarget, log: Log): () => Promise<void> {
  const pool = createPool(target, { max: 1, connectMs: 0, statementMs: 0 }, log);
  let running: Promise<void> | undefined;
  const onError = ({ message }: Error): void => {
    if (!pool.ending) log.warn({ reason: message }, 'The embedded database could not be vacuumed');
  };
  const timer = setInterval(() => {
    running ??= vacuum(pool, log)
      .catch(onError)
      .finally(() => (running = undefined));
  }, EVERY_MS);
  return () => {
    clearInterval(timer);
    return pool.end();
  };
}
