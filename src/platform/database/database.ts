import { PrismaPg } from '@prisma/adapter-pg';
import type pg from 'pg';
import type { Environment } from '../environment.js';
import type { Log } from '../telemetry/log.js';
import { AbandonedBackends } from './abandoned-backends.js';
import { PrismaClient } from './generated/client.js';
import { migrate } from './migrations.js';
import { closePool, createPool, STARTING, type PoolShape, type DatabaseTarget } from './pools.js';
import { checkServer, serverAt } from './server.js';

const HOT: PoolShape = { max: 4, connectMs: 3000, statementMs: 3000 };
// The ledger sets each statement's timeout by its size.
const BULK: PoolShape = { max: 2, connectMs: 3000, statementMs: 0 };
const READS: PoolShape = { max: 4, connectMs: 3000, statementMs: 3000 };
const CONTROL: PoolShape = { max: 3, connectMs: 3000, statementMs: 3000 };
const ADMIN: PoolShape = { max: 3, connectMs: 10_000, statementMs: 120_000 };
const QUEUE: PoolShape = { max: 4, connectMs: 5000, statementMs: 10_000, schema: 'bullmq' };
const MIGRATION: PoolShape = { max: 1, connectMs: 10_000, statementMs: 0, name: STARTING };

const DISK_FULL = '53100';
// Tests for a full disk, on which a small write may still succeed. It takes 8 MB and gives them back,
// in a temporary table, so that it adds next to nothing to the write-ahead log.
const TAKE_SPACE = `
  CREATE TEMPORARY TABLE space_probe (filler text) ON COMMIT DROP;
  INSERT INTO space_probe SELECT repeat('x', 1900) FROM generate_series(1, 4000)`;
// After a write fails on a full disk, the replica is unready until the probe's 8 MB fit again.
const RECHECK_SPACE_MS = 3000;

type OpenTarget = DatabaseTarget & { stop?: () => Promise<void> };

/** The connections to PostgreSQL, embedded or not, and their injection token. */
export class Database {
  /** For admit and settle alone. */
  readonly hotPool: pg.Pool;
  /** For admissions and settlements with large content, which may be slow to send. */
  readonly bulkPool: pg.Pool;
  /** For callers' reads. Fails within seconds if the server does not answer. */
  readonly prisma: PrismaClient;
  /** For probes, metrics and policy polls alone, so that no caller can starve them. */
  readonly controlPrisma: PrismaClient;
  /** For admin queries and the purge, which may be slow and must starve nobody. */
  readonly adminPrisma: PrismaClient;
  readonly adminPool: pg.Pool;
  /** For BullMQ's PostgreSQL backend; see jobs.ts. Each Worker keeps one connection. */
  readonly queuePool: pg.Pool;
  readonly isEmbedded: boolean;

  readonly readPool: pg.Pool;
  private readonly controlPool: pg.Pool;
  private readonly abandoned: AbandonedBackends;
  private probe?: Promise<boolean>;
  /** When a write last found the disk full, unless there has been room since. */
  private diskFullAt?: number;
  private closing?: Promise<void>;

  constructor(
    private readonly target: OpenTarget,
    log: Log,
  ) {
    this.isEmbedded = target.isEmbedded;
    this.hotPool = createPool(target, HOT, log);
    this.bulkPool = createPool(target, BULK, log);
    this.readPool = createPool(target, READS, log);
    this.controlPool = createPool(target, CONTROL, log);
    this.adminPool = createPool(target, ADMIN, log);
    this.prisma = prismaOn(this.readPool);
    this.controlPrisma = prismaOn(this.controlPool);
    this.adminPrisma = prismaOn(this.adminPool);
    this.queuePool = createPool(target, QUEUE, log);
    this.abandoned = new AbandonedBackends(this.controlPool, log);
    for (const pool of this.pools) this.abandoned.watch(pool);
    const watchDisk = ({ connection }: pg.PoolClient): void => {
      connection.on('errorMessage', ({ code, message }: pg.DatabaseError) => {
        if (code !== DISK_FULL) return;
        if (!this.diskFullAt) log.error({ reason: message }, "The database's disk is full");
        this.diskFullAt = performance.now();
      });
    };
    this.hotPool.on('connect', watchDisk);
    this.bulkPool.on('connect', watchDisk);
  }

  /** Whether commits are stuck because a synchronous standby does not confirm them. */
  get isWaitingForStandby(): boolean {
    return this.abandoned.isWaitingForStandby;
  }

  /** Whether the database answers and accepts writes. Concurrent callers share one query. */
  isReachable(): Promise<boolean> {
    this.probe ??= this.takesWrites()
      .catch(() => false)
      .finally(() => (this.probe = undefined));
    return this.probe;
  }

  close(): Promise<void> {
    this.closing ??= this.closeAll();
    return this.closing;
  }

  private async takesWrites(): Promise<boolean> {
    if (this.isWaitingForStandby) return false;
    if (this.diskFullAt) {
      if (performance.now() - this.diskFullAt < RECHECK_SPACE_MS) return false;
      const triedAt = (this.diskFullAt = performance.now());
      await this.controlPool.query(TAKE_SPACE);
      // Another call may have failed meanwhile.
      if (this.diskFullAt !== triedAt) return false;
      this.diskFullAt = undefined;
    }
    const { rows } = await this.controlPool.query<{ transaction_read_only: string }>(
      'SHOW transaction_read_only',
    );
    return rows[0]?.transaction_read_only === 'off';
  }

  private get pools(): pg.Pool[] {
    return [
      this.hotPool,
      this.bulkPool,
      this.readPool,
      this.controlPool,
      this.adminPool,
      this.queuePool,
    ];
  }

  private async closeAll(): Promise<void> {
    this.abandoned.stop();
    await Promise.all(this.pools.map(closePool));
    await this.target.stop?.();
  }
}

// Prisma loads its query compiler at the first query, so an unused client costs nothing.
function prismaOn(pool: pg.Pool): PrismaClient {
  const { connectionTimeoutMillis, query_timeout } = pool.options;
  return new PrismaClient({
    adapter: new PrismaPg(pool),
    errorFormat: 'minimal',
    transactionOptions: { maxWait: connectionTimeoutMillis, timeout: query_timeout },
  });
}

/** Starts the embedded database if no server is named, migrates, and connects. */
export async function openDatabase(
  env: Pick<Environment, 'databaseUrl' | 'dataDir'>,
  log: Log,
): Promise<Database> {
  const target = await openTarget(env, log);
  try {
    await prepareDatabase(target, log);
  } catch (error) {
    await target.stop?.();
    throw error;
  }
  return new Database(target, log);
}

async function openTarget(
  { databaseUrl, dataDir }: Pick<Environment, 'databaseUrl' | 'dataDir'>,
  log: Log,
): Promise<OpenTarget> {
  if (databaseUrl !== undefined) return serverAt(databaseUrl);
  // Imported late, so that a gateway on a server loads no native module.
  const { startEmbedded } = await import('./embedded/embedded.js');
  return startEmbedded(dataDir, log);
}

/** Checks that the database suits Ostiary, and migrates it. */
export async function prepareDatabase(target: DatabaseTarget, log: Log): Promise<void> {
  await checkServer(target, log);
  const pool = createPool(target, MIGRATION, log);
  try {
    await migrate(pool, log);
  } finally {
    await pool.end();
  }
}
