import pg from 'pg';
import { Poller } from '../poller.js';
import type { Log } from '../telemetry/log.js';
import { busyBackendOf } from './pools.js';

const POLL_MS = 250;

// A backend that is idle, or waits for its client, ends as soon as it learns that the client left.
const FIND_BUSY = `
  SELECT pid, wait_event IS NOT DISTINCT FROM 'SyncRep' AS "waitsForStandby" FROM pg_stat_activity
  WHERE pid = ANY($1::integer[]) AND datname = current_database()
    AND state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client'`;

/**
 * The server processes whose connections this replica closed in the middle of a statement.
 *
 * A commit that waits for a synchronous standby ignores both the statement timeout and the closed
 * connection. Ending its backend would make the commit visible though it is not replicated. So the
 * backend is left to wait, and keeps its place in its pool until the server shows that it has gone.
 */
export class AbandonedBackends {
  /** Whether a commit that has timed out is still waiting for a synchronous standby. */
  isWaitingForStandby = false;

  private readonly backends = new Set<{ pid: number; pool: pg.Pool }>();
  private readonly fullSizes = new Map<pg.Pool, number>();
  private readonly poller = new Poller({
    poll: () => this.forgetEnded(),
    pauseMs: POLL_MS,
    isNeeded: () => this.backends.size > 0,
  });

  constructor(
    /** Asks the server about the backends, and so always keeps room for one connection. */
    private readonly controlPool: pg.Pool,
    private readonly log: Log,
  ) {}

  watch(pool: pg.Pool): void {
    this.fullSizes.set(pool, pool.options.max);
    pool.on('release', (error, client) => {
      // An error from the server has ended the statement.
      const pid = error instanceof pg.DatabaseError ? undefined : busyBackendOf(client);
      if (pid === undefined) return;
      this.backends.add({ pid, pool });
      this.resize(pool);
      this.poller.start();
    });
  }

  stop(): void {
    void this.poller.stop();
  }

  private async forgetEnded(): Promise<void> {
    const asked = [...this.backends];
    const { rows: busy } = await this.controlPool.query<{ pid: number; waitsForStandby: boolean }>(
      FIND_BUSY,
      [asked.map(({ pid }) => pid)],
    );
    for (const backend of asked) {
      if (busy.some(({ pid }) => pid === backend.pid)) continue;
      this.backends.delete(backend);
      this.resize(backend.pool);
    }

    const isWaiting = busy.some(({ waitsForStandby }) => waitsForStandby);
    if (isWaiting === this.isWaitingForStandby) return;
    this.isWaitingForStandby = isWaiting;
    if (isWaiting)
      this.log.error({}, 'Commits wait for a synchronous standby, so calls are refused');
    else this.log.info({}, 'Commits no longer wait for a synchronous standby');
  }

  private resize(pool: pg.Pool): void {
    const taken = [...this.backends].filter((backend) => backend.pool === pool).length;
    const least = pool === this.controlPool ? 1 : 0;
    const max = Math.max(this.fullSizes.get(pool)! - taken, least);
    const hasGrown = max > pool.options.max;
    pool.options.max = max;
    // A pool serves its queue only when a connection is released, so one is borrowed and returned.
    if (hasGrown && pool.waitingCount > 0) pool.query('SELECT').catch(() => {});
  }
}
