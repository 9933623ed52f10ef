import { existsSync, writeFileSync } from 'node:fs';
import pg from 'pg';
import { UserError } from '../../errors.js';
import type { Log } from '../../telemetry/log.js';
import { prepareDatabase } from '../database.js';
import { clusterFolder, movedMarker } from '../embedded/data-folder.js';
import { startEmbedded } from '../embedded/embedded.js';
import { isDatabaseDown } from '../errors.js';
import { isUpToDate } from '../migrations.js';
import { createPool, type DatabaseTarget } from '../pools.js';
import { serverAt } from '../server.js';
import { copyTable, countRows, listTables, type Table } from './tables.js';

// The one table that a migration fills, so it has a row even in an empty database.
const SEEDED_TABLE = 'gateway_state';

type OnCopied = (table: string, rows: number) => void;

/**
 * Copies the embedded database to an empty server: all of it, or nothing. The job queue stays
 * behind, because a gateway declares its jobs again when it starts.
 */
export async function moveToServer(
  { dataDir, databaseUrl }: { dataDir: string; databaseUrl: string },
  log: Log,
  onCopied: OnCopied,
): Promise<void> {
  const server = serverAt(databaseUrl);
  if (!existsSync(clusterFolder(dataDir))) {
    throw new UserError(
      `There is no embedded database in ${dataDir}. Set OSTIARY_DATA_DIR to the gateway's folder.`,
    );
  }
  const embedded = await startEmbedded(dataDir, log);
  try {
    await withClient(embedded, log, async (source) => {
      if (!(await isUpToDate(source))) {
        throw new UserError(
          `The database in ${dataDir} is from another release. Move it with that release, or ` +
            'first upgrade it by starting `ostiary serve` on it once, without DATABASE_URL.',
        );
      }
      await prepareDatabase(server, log);
      await withClient(server, log, async (target) => {
        await copyAll(source, target, onCopied);
        // Before the commit, so that no crash leaves two databases that would both serve.
        writeFileSync(movedMarker(dataDir), `${new Date().toISOString()}\n`, { flush: true });
        await target.query('COMMIT').catch((error: Error) => {
          throw new UserError(
            `The move may not have been committed: ${error.message}. Delete ` +
              `${movedMarker(dataDir)} and run it again: if the server is not empty, it was.`,
          );
        });
      });
    });
  } catch (error) {
    if (!(error instanceof pg.DatabaseError) && !isDatabaseDown(error)) throw error;
    throw new UserError(
      `The move failed: ${(error as Error).message}. The embedded database is unchanged.`,
    );
  } finally {
    await embedded.stop();
  }
}

async function withClient(
  target: DatabaseTarget,
  log: Log,
  work: (client: pg.ClientBase) => unknown,
) {
  const pool = createPool(target, { max: 1, connectMs: 10_000, statementMs: 0 }, log);
  const client = await pool.connect();
  try {
    await work(client);
  } finally {
    // Closing the connection rolls back whatever a failure left open.
    client.release(true);
    await pool.end();
  }
}

/** Leaves its transaction open. */
async function copyAll(source: pg.ClientBase, target: pg.ClientBase, onCopied: OnCopied) {
  const tables = await listTables(source);
  await target.query('BEGIN');
  // The server waits, inside its transaction, while a large table is counted.
  await target.query('SET LOCAL idle_in_transaction_session_timeout = 0');
  await target.query(`LOCK ${tables.map(({ name }) => name).join(', ')} IN EXCLUSIVE MODE`);
  for (const table of tables) await assertEmpty(target, table);
  await target.query(`DELETE FROM ${SEEDED_TABLE}`);

  for (const table of tables) {
    await copyTable(source, target, table);
    const [held, copied] = await Promise.all([countRows(source, table), countRows(target, table)]);
    if (held !== copied) {
      throw new UserError(
        `Only ${copied} of the ${held} rows of ${table.name} arrived. None is kept.`,
      );
    }
    await target.query(`ANALYZE ${table.name}`);
    onCopied(table.name, copied);
  }
}

async function assertEmpty(target: pg.ClientBase, { name }: Table): Promise<void> {
  if (name === SEEDED_TABLE) return;
  const { rowCount } = await target.query(`SELECT FROM ${name} LIMIT 1`);
  if (rowCount === 0) return;
  throw new UserError(
    `The database at DATABASE_URL is not empty: its table ${name} has rows. Nothing was copied.`,
  );
}
