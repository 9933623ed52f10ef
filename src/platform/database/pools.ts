import pg from 'pg';
import type { Log } from '../telemetry/log.js';

/** Where a database is, and how to sign in. */
export interface DatabaseTarget {
  address: pg.ClientConfig;
  isEmbedded: boolean;
}

export interface PoolShape {
  max: number;
  /** Also bounds the wait for a free connection. */
  connectMs: number;
  /** 0 for no limit. */
  statementMs: number;
  schema?: string;
  /** What the server calls its connections, unless the URL or PGAPPNAME names them. */
  name?: string;
}

/** The connection name while migrating, so that an upgrade does not take it for a running replica. */
export const STARTING = 'ostiary migration';

// The server's own timeout should fire first, because it also stops the work.
const CLIENT_MARGIN_MS = 500;
const GOODBYE_MS = 1000;
const CLOSE_GRACE_MS = 3000;
// The embedded database runs one statement at a time, so a late answer means busy, not gone.
const EMBEDDED_PATIENCE_MS = 30_000;

// Overrides whatever the server, database or role would choose. A stricter synchronous_commit stays.
const SESSION_SETUP = `
  SELECT pg_backend_pid() AS pid,
         set_config('TimeZone', 'UTC', false),
         set_config('DateStyle', 'ISO, YMD', false),
         set_config('default_transaction_isolation', 'read committed', false),
         set_config('idle_in_transaction_session_timeout', '30s', false),
         set_config('jit', 'off', false),
         set_config('statement_timeout', $1, false),
         set_config('search_path', $2, false),
         CASE WHEN current_setting('synchronous_commit') = 'off'
              THEN set_config('synchronous_commit', 'on', false) END`;

/** A client that neither crashes the process nor waits for a frozen server to say goodbye. */
class SturdyClient extends pg.Client {
  /** As the server reports it. A pooler would give the driver an id of its own making. */
  backendPid?: number;

  constructor(config?: pg.ClientConfig) {
    super(config);
    // Whoever holds the client learns of the error from its next query.
    this.on('error', () => {});
    this.on('notice', ({ routine }) => {
      if (routine === 'SyncRepWaitForLSN') this.failUnreplicatedCommit();
    });
  }

  /**
   * If a commit's wait for a synchronous standby is canceled, the server warns and then reports
   * success. A failover could lose that commit, so it counts as one whose answer never came.
   */
  private failUnreplicatedCommit(): void {
    const error = new Error('Connection terminated, as a commit did not reach the standby');
    this.connection.emit('error', error);
    this.connection.stream.destroy();
  }

  override end(): Promise<void>;
  override end(callback: (error: Error) => void): void;
  override end(callback?: (error: Error) => void): Promise<void> | void {
    setTimeout(() => this.connection.stream.destroy(), GOODBYE_MS).unref();
    return callback ? super.end(callback) : super.end();
  }
}

function poolConfig(target: DatabaseTarget, shape: PoolShape): pg.PoolConfig {
  const { max, connectMs, statementMs, schema = 'public', name = 'ostiary' } = shape;
  const leastMs = target.isEmbedded ? EMBEDDED_PATIENCE_MS : 0;
  const setUpSession = async (client: pg.ClientBase) => {
    const values = [String(statementMs), schema];
    const query = { text: SESSION_SETUP, values, query_timeout: connectMs };
    const { rows } = await client.query<{ pid: number }>(query);
    (client as SturdyClient).backendPid = rows[0]!.pid;
  };
  return {
    ...target.address,
    Client: SturdyClient,
    max,
    fallback_application_name: name,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    idleTimeoutMillis: 60_000,
    connectionTimeoutMillis: Math.max(connectMs, leastMs),
    query_timeout: statementMs && Math.max(statementMs + CLIENT_MARGIN_MS, leastMs),
    // The embedded database has one session for all connections, set up when it starts.
    // eslint-disable-next-line @typescript-eslint/no-misused-promises -- the pool awaits it
    onConnect: target.isEmbedded ? undefined : setUpSession,
  };
}

const clientsOf = new WeakMap<pg.Pool, Set<pg.PoolClient>>();

export function createPool(target: DatabaseTarget, shape: PoolShape, log: Log): pg.Pool {
  const pool = new pg.Pool(poolConfig(target, shape));
  const clients = new Set<pg.PoolClient>();
  clientsOf.set(pool, clients);
  pool.on('connect', (client) => clients.add(client));
  pool.on('remove', (client) => clients.delete(client));
  pool.on('error', (error) => {
    log.warn({ reason: error.message }, 'An idle database connection was lost');
  });
  // Prisma hands a connection back even if its ROLLBACK timed out. The next user's writes would
  // join that transaction and never be committed.
  pool.on('release', (error, client) => {
    if (!error && !isIdle(client)) void client.end();
  });
  return pool;
}

/** Lets queries finish for a moment and then cuts them off, so that shutting down always ends. */
export function closePool(pool: pg.Pool): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => {
      for (const client of clientsOf.get(pool) ?? []) void client.end();
      resolve();
    }, CLOSE_GRACE_MS);
    pool.end(() => {
      clearTimeout(timer);
      resolve();
    });
  });
}

/** The id of the client's server process, if it has yet to answer a statement. */
export function busyBackendOf(client: pg.ClientBase): number | undefined {
  return hasAnswered(client) ? undefined : (client as SturdyClient).backendPid;
}

function hasAnswered(client: pg.ClientBase): boolean {
  return (client as pg.ClientBase & { readyForQuery: boolean }).readyForQuery;
}

function isIdle(client: pg.PoolClient): boolean {
  return hasAnswered(client) && client.getTransactionStatus() === 'I';
}
