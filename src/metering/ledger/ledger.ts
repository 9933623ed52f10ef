// The ledger decides and records every call. Its invariants:
//
// - A call is decided and recorded in one commit, under its account's lock. So no limit is
//   exceeded, on any number of replicas.
// - A call ends once. The commit that ends it stores its task, and makes its charge or refund.
// - A running call holds the most that it may cost, and is never charged more than it holds.
// - Content that was erased is never stored again.
// - No account waits for another's large rows, or for another's lock.
//
// batch-queue.ts gathers rows into batches, ledger-store.ts sends them, and sql/ decides: start at
// sql/9-entry-points.sql.
import { Injectable } from '@nestjs/common';
import pg from 'pg';
import { Catalog } from '../../catalog/catalog.js';
import { isSubscribed } from '../../catalog/file/webhook-schema.js';
import { Database } from '../../platform/database/database.js';
import { isDatabaseDown } from '../../platform/database/errors.js';
import { Log } from '../../platform/telemetry/log.js';
import { Metrics } from '../../platform/telemetry/metrics.js';
import {
  BatchQueue,
  sizeOf,
  type Entry,
  type WaitingAttempt,
  type WaitingSettlement,
} from './batch-queue.js';
import type { Committed } from './answers.js';
import type {
  Attempt,
  CallKey,
  CallNews,
  Decision,
  Settled,
  Settlement,
  StoredContent,
} from './records.js';
import { LedgerStore } from './ledger-store.js';
import { noteStamp } from './stamps.js';

const LARGE_ROW_SIZE = 128 * 1024;
// Large rows get time for a link to the database that carries 100 KB a second.
const SLOWEST_SIZE_PER_MS = 100;

// Another replica's batch holds a lock for a few milliseconds, which these tries usually outlast.
const SHARED_TRIES = 3;
const LOCK_PATIENCE_MS = 3000;
const KEPT_APART_MS = 10_000;
const LOCK_NOT_AVAILABLE = '55P03';
const LOG_STEP_EVERY_MS = 60_000;

/** Nothing was written. Its code is PostgreSQL's own, so it counts as an outage and is retried. */
class AccountLockedError extends Error {
  readonly code = LOCK_NOT_AVAILABLE;
}

/** Admits and settles calls. */
@Injectable()
export class Ledger {
  /** The queue for nearly every row. Its batches mix accounts, and wait for no lock. */
  private readonly shared: BatchQueue;
  /** The queue for accounts whose advisory lock, or one of whose rows, is locked by someone else. */
  private readonly contended: BatchQueue;
  /** The queue for large rows, which has its own connections so that it delays no small row. */
  private readonly large: BatchQueue;
  /** Accounts with a locked row. They stay out of shared batches, which would wait for that row. */
  private readonly keptApart = new Set<string>();
  private stepLoggedAt = -Infinity;

  constructor(
    private readonly database: Database,
    private readonly store: LedgerStore,
    private readonly catalog: Catalog,
    private readonly metrics: Metrics,
    private readonly log: Log,
  ) {
    const queueOn = (pool: pg.Pool, isShared: boolean) =>
      new BatchQueue(pool, isShared, (client, batch) => this.send(client, batch, isShared));
    this.shared = queueOn(database.hotPool, true);
    this.contended = queueOn(database.hotPool, false);
    this.large = queueOn(database.bulkPool, false);
  }

  get isBusy(): boolean {
    return this.shared.isBusy || this.contended.isBusy || this.large.isBusy;
  }

  admit(row: Attempt): Promise<Decision> {
    return new Promise((resolve, reject) => {
      this.enqueue({ isAttempt: true, row, resolve, reject });
    });
  }

  /** Resolves to null if the call had ended already. */
  settle(row: Settlement): Promise<Settled | null> {
    return this.tell(row);
  }

  /**
   * Stores the content of a call that was ended without it, such as by another replica. It does
   * nothing if the task already has its final content, or has been erased.
   */
  async storeContent(key: CallKey, content: StoredContent): Promise<void> {
    await this.tell({ ...key, kind: 'late_content', content });
  }

  /** Asks a running call's replica to cancel it. */
  async askToCancel(key: CallKey): Promise<void> {
    await this.tell({ ...key, kind: 'cancel_request' });
  }

  private tell(row: CallNews): Promise<Settled | null> {
    return new Promise((resolve, reject) => {
      this.enqueue({ isAttempt: false, row, resolve, reject });
    });
  }

  private enqueue(entry: Entry): void {
    const isContended =
      (entry.blocked?.tries ?? 0) >= SHARED_TRIES || this.keptApart.has(entry.row.account);
    if (sizeOf(entry) > LARGE_ROW_SIZE) this.large.add(entry);
    else if (isContended) this.contended.add(entry);
    else this.shared.add(entry);
  }

  /** Throws only if the connection or the server is at fault. */
  private async send(client: pg.PoolClient, entries: Entry[], isShared: boolean): Promise<void> {
    const settlements: WaitingSettlement[] = [];
    const attempts: WaitingAttempt[] = [];
    for (const entry of entries) {
      if (isShared && this.keptApart.has(entry.row.account)) this.enqueue(entry);
      else if (entry.isAttempt) attempts.push(entry);
      else settlements.push(entry);
    }
    const batch = [...settlements, ...attempts];
    if (batch.length === 0) return;

    let committed: Committed;
    try {
      committed = await this.store.commitBatch(
        client,
        {
          settlements: settlements.map(({ row }) => row),
          attempts: attempts.map(({ row }) => row),
        },
        {
          taskRetentionMs: this.catalog.current.retention.tasks,
          waitsForLock: !isShared,
          notesThresholds: isSubscribed(this.catalog.current, 'quota.threshold'),
          timeoutMs: this.timeoutFor(batch),
        },
      );
    } catch (error) {
      if (!(error instanceof pg.DatabaseError)) throw error;
      if (error.code !== LOCK_NOT_AVAILABLE && isDatabaseDown(error)) throw error;
      return this.isolate(client, batch, isShared, error);
    }

    const { ends, decisions, busy, clockStepMs } = committed;
    this.metrics.countBatch(decisions.size, settlements.length);
    if (clockStepMs > 0) this.logClockStep(clockStepMs);
    settlements.forEach((entry, place) => {
      if (busy.includes(entry.row.account)) this.tryAgain(entry);
      else entry.resolve(ends.get(place) ?? null);
    });
    attempts.forEach((entry, place) => {
      const decision = decisions.get(place);
      if (decision && !decision.repeated) noteStamp(decision.at);
      if (decision) entry.resolve(decision);
      else this.tryAgain(entry);
    });
  }

  /** The usual timeout, unless the batch has large rows. */
  private timeoutFor(batch: Entry[]): number | undefined {
    if (sizeOf(batch[0]!) <= LARGE_ROW_SIZE) return undefined;
    const size = batch.reduce((sum, entry) => sum + sizeOf(entry), 0);
    return this.database.hotPool.options.query_timeout! + size / SLOWEST_SIZE_PER_MS;
  }

  /** The server refused the statement. Sends it in parts, so that only the rows at fault fail. */
  private async isolate(
    client: pg.PoolClient,
    batch: Entry[],
    isShared: boolean,
    error: pg.DatabaseError,
  ): Promise<void> {
    const accounts = new Set(batch.map(({ row }) => row.account));
    if (accounts.size > 1) {
      for (const account of accounts) {
        const part = batch.filter(({ row }) => row.account === account);
        await this.send(client, part, isShared);
      }
    } else if (error.code === LOCK_NOT_AVAILABLE) {
      if (isShared) this.keepApart(batch[0]!.row.account);
      for (const entry of batch) this.tryAgain(entry);
    } else if (batch.length > 1) {
      for (const entry of batch) await this.send(client, [entry], isShared);
    } else {
      batch[0]!.reject(error);
    }
  }

  private keepApart(account: string): void {
    this.keptApart.add(account);
    setTimeout(() => this.keptApart.delete(account), KEPT_APART_MS).unref();
  }

  private tryAgain(entry: Entry): void {
    const now = performance.now();
    entry.blocked ??= { since: now, tries: 0 };
    entry.blocked.tries++;
    if (now - entry.blocked.since < LOCK_PATIENCE_MS) this.enqueue(entry);
    else entry.reject(new AccountLockedError('the account is locked in the database'));
  }

  /** Logs once a minute at most, because every meter finds the same step when it is next used. */
  private logClockStep(stepMs: number): void {
    if (performance.now() - this.stepLoggedAt < LOG_STEP_EVERY_MS) return;
    this.stepLoggedAt = performance.now();
    const seconds = Math.round(stepMs / 1000);
    this.log.warn({ seconds }, "The database's clock has stepped back; quotas now follow it");
  }
}
