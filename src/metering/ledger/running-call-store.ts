import { Injectable } from '@nestjs/common';
import type { FinalOutcome } from '../../contract/outcomes.js';
import { Database } from '../../platform/database/database.js';
import { equal, sql, type Sql } from '../../platform/database/sql.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import { REPLICA_ID } from '../../platform/replica-id.js';
import { settled } from './answers.js';
import type { CallKey, Settled } from './records.js';

/** A replica that has missed two heartbeats is taken to be gone. */
export const SILENT_MS = 10_000;
const HAS_LOST_REPLICA = sql`replica IS DISTINCT FROM ${REPLICA_ID}::uuid AND NOT EXISTS (
  SELECT FROM replicas
  WHERE replicas.id = replica AND epoch_ms(now()) - epoch_ms(seen_at) < ${SILENT_MS})`;

export interface CallEnd extends Settled {
  outcome: FinalOutcome;
}

type EndRow = Omit<CallEnd, 'cost'> & { id: string; cost: bigint | null };

interface KeyRow {
  id: string;
  at: Date;
  account: string;
}

function keyOf({ id, at, account }: KeyRow): CallKey {
  return { id, at: at.getTime(), account: fromStored(account) };
}

function callsAmong(keys: CallKey[]): Sql {
  return sql`
    unnest(${keys.map(({ at }) => at)}::float8[], ${keys.map(({ id }) => id)}::uuid[]) AS wanted (at, id),
    LATERAL (SELECT * FROM calls WHERE at = to_timestamp(wanted.at / 1000) AND id = wanted.id LIMIT 1) c`;
}

function runningAmong(calls: Omit<CallKey, 'at'>[]): Sql {
  const accounts = calls.map(({ account }) => toStored(account));
  return sql`
    unnest(${accounts}::text[], ${calls.map(({ id }) => id)}::uuid[]) AS wanted (owner, call_id),
    LATERAL (SELECT * FROM running_calls
             WHERE account = owner AND scatter = uuid_hash(call_id) AND id = call_id LIMIT 1) running`;
}

/** Tells what has become of admitted calls: which still run, which are overdue, and how they ended. */
@Injectable()
export class RunningCallStore {
  constructor(private readonly database: Database) {}

  /** The outcome and charge of each of these calls that has ended, by id. */
  async endsOf(keys: CallKey[]): Promise<Map<string, CallEnd>> {
    const rows = await this.database.prisma.$queryRaw<EndRow[]>`
      SELECT c.id::text, c.outcome, c.cost, epoch_ms(c.at) + c.duration_ms AS "endedAt"
      FROM ${callsAmong(keys)} WHERE c.outcome <> 'running'`;
    return new Map(
      rows.map(({ id, outcome, endedAt, cost }) => [id, { outcome, ...settled(endedAt, cost) }]),
    );
  }

  /** The ids of the calls among these that are running and have a cancel request. */
  async findAskedToCancel(keys: CallKey[]): Promise<Set<string>> {
    if (keys.length === 0) return new Set();
    const rows = await this.database.prisma.$queryRaw<{ id: string }[]>`
      SELECT id::text FROM ${runningAmong(keys)} WHERE is_cancel_asked`;
    return new Set(rows.map(({ id }) => id));
  }

  /** Whether the call is running, and its replica has fallen silent. */
  async hasLostReplica(key: CallKey): Promise<boolean> {
    const rows = await this.database.prisma.$queryRaw<unknown[]>`
      SELECT 1 FROM ${runningAmong([key])} WHERE ${HAS_LOST_REPLICA}`;
    return rows.length > 0;
  }

  /** The ids of the calls among these that are running, and whose question waits for an answer. */
  async findAsking(keys: CallKey[]): Promise<Set<string>> {
    if (keys.length === 0) return new Set();
    const rows = await this.database.prisma.$queryRaw<{ id: string }[]>`
      SELECT id::text FROM ${runningAmong(keys)} WHERE is_held AND EXISTS (
        SELECT FROM calls c, tasks t
        WHERE c.at = running.at AND c.id = running.id AND t.id = coalesce(c.task_id, c.id)
          AND t.account = c.account AND t.state = 'input-required' OFFSET 0)`;
    return new Set(rows.map(({ id }) => id));
  }

  /** Those of the calls that are running. */
  async findRunning(calls: Omit<CallKey, 'at'>[]): Promise<CallKey[]> {
    const rows = await this.database.prisma.$queryRaw<KeyRow[]>`
      SELECT id::text, at, account FROM ${runningAmong(calls)}`;
    return rows.map(keyOf);
  }

  /**
   * The calls that are running past their deadline: among these, of this account, or all. A call
   * gets `graceMs` more if its replica may be cut off from the database, and still hold its answer.
   */
  async findOverdue(graceMs: number, among?: CallKey[] | { account: string }): Promise<CallKey[]> {
    const prisma = among ? this.database.prisma : this.database.adminPrisma;
    const source = Array.isArray(among) ? runningAmong(among) : sql`running_calls`;
    const account = Array.isArray(among) ? undefined : among?.account;
    // No call has more than its lifetime left, unless the clock has stepped back.
    const latestDeadline = sql`now() + lifetime_ms * INTERVAL '1 ms'`;
    const isAhead = sql`deadline > ${latestDeadline} + INTERVAL '1 second'`;
    const grace = sql`${this.database.isEmbedded ? 0 : graceMs}::integer * INTERVAL '1 ms'`;
    // A call that its server holds open has a distant deadline, so it also ends with its replica.
    const isOverdue = sql`(deadline + ${grace} * (replica IS NOT NULL)::integer <= now()
      OR is_held AND ${HAS_LOST_REPLICA})`;
    const rows = await prisma.$queryRaw<(KeyRow & { isOverdue: boolean })[]>`
      SELECT id::text, at, account, ${isOverdue} AS "isOverdue" FROM ${source}
      WHERE ${equal({ account })} AND (${isOverdue} OR ${isAhead})`;
    if (rows.some(({ isOverdue }) => !isOverdue)) {
      // `settle` finds these rows by ctid, which an UPDATE changes, so take the account's lock first.
      await prisma.$executeRaw`
        UPDATE running_calls SET deadline = ${latestDeadline}
        WHERE CASE WHEN ${isAhead} THEN pg_try_advisory_xact_lock(account_lock_key(account)) END`;
    }
    return rows.filter(({ isOverdue }) => isOverdue).map(keyOf);
  }
}
