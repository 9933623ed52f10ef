import { Injectable, type OnModuleInit } from '@nestjs/common';
import type pg from 'pg';
import { TOTAL, type Limits } from '../../contract/limits.js';
import { UNREACHED_OUTCOMES } from '../../contract/outcomes.js';
import { periodAround } from '../../contract/periods.js';
import { Database } from '../../platform/database/database.js';
import { SqlFunctions } from '../../platform/database/functions.js';
import { queryJson } from '../../platform/database/json-query.js';
import { encodeTexts, type WireValue } from '../../platform/database/record-array.js';
import { equal, raw, sql, time, type Sql } from '../../platform/database/sql.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import { sweep, type Sweep } from '../../platform/database/sweep.js';
import { firstTaskIdAt } from '../../tasks/task-id.js';
import { Gauges, type Holder } from '../limits/gauges.js';
import {
  committedFrom,
  repeatedFrom,
  type Committed,
  type BatchResult,
  type RepeatedRow,
} from './answers.js';
import {
  ATTEMPT,
  CREATE_TYPES,
  encodeGauges,
  encodeMeteredLimits,
  SETTLEMENT,
} from './record-types.js';
import type { Attempt, CallKey, CallNews, Repeated, RetryKeys, StoredContent } from './records.js';
import { limitUses, type Level, type LimitUse, type MeterReading } from '../limits/limit-use.js';

const UNREACHED = `{${UNREACHED_OUTCOMES.join()}}`;

export interface Batch {
  settlements: CallNews[];
  attempts: Attempt[];
}

export interface CommitOptions {
  taskRetentionMs: number;
  /** For a batch of one account: waits briefly for its lock. */
  waitsForLock?: boolean;
  /** Whether a webhook wants `quota.threshold`. */
  notesThresholds?: boolean;
  timeoutMs?: number;
  /** For tests. */
  fixedClock?: Date;
}

/** What one member has used in its account's present month. Running calls are not in it. */
export interface MemberUse {
  subject: string;
  /** Billable calls only. */
  calls: number;
  /** In millionths. */
  cost: bigint;
}

const mayCost = (news: CallNews): boolean => !('charge' in news && news.charge?.cost === 0);

function encodeAccounts(rows: { account: string }[]) {
  return encodeTexts([...new Set(rows.map(({ account }) => account))].map(toStored));
}

/** Reads and writes the ledger's tables: calls, meters, retry keys and erasures. */
@Injectable()
export class LedgerStore implements OnModuleInit {
  readonly functions: SqlFunctions;

  constructor(private readonly database: Database) {
    const folder = new URL('../sql/', import.meta.url);
    this.functions = new SqlFunctions(database.adminPool, CREATE_TYPES, folder);
  }

  onModuleInit(): Promise<void> {
    return this.functions.install();
  }

  /** Commits a batch in one round trip. */
  async commitBatch(
    client: pg.Pool | pg.PoolClient,
    { settlements, attempts }: Batch,
    { taskRetentionMs, timeoutMs, fixedClock, ...options }: CommitOptions,
  ): Promise<Committed> {
    const gauges = new Gauges(attempts);
    const values = [
      encodeAccounts([...settlements, ...attempts]),
      encodeAccounts(settlements.filter(mayCost)),
      String(taskRetentionMs),
      UNREACHED,
      String(options.waitsForLock ?? false),
      String(options.notesThresholds ?? false),
      fixedClock?.toISOString(),
      encodeGauges(gauges),
      ATTEMPT.encode(attempts, gauges),
      SETTLEMENT.encode(settlements),
      encodeTexts(settlements.map(({ content }) => content?.body)),
    ];
    const result = await this.callFunction<BatchResult>('commit_batch', values, client, timeoutMs);
    return committedFrom(result!, attempts, gauges);
  }

  /**
   * The use of a pool's limits, or of those of `total`, as the limiter sees it. A lifted limit is
   * counted too. Without a subject, the limits per member are left out.
   */
  async useOf(
    holder: Omit<Holder, 'subject'> & { subject?: string },
    pool: string,
    wanted: Limits,
    fixedClock?: Date,
  ): Promise<LimitUse[]> {
    const { account, subject = '', renewsOn } = holder;
    const limits = wanted.filter(({ scope }) => scope === 'account' || subject !== '');
    if (limits.length === 0) return [];
    const claim = { account, subject, renewsOn, pool, limits };
    const gauges = new Gauges([claim]);
    const records = [encodeMeteredLimits(claim), encodeGauges(gauges)];
    const values = [toStored(account), pool, ...records, fixedClock?.toISOString()];
    for (;;) {
      const reading = await this.callFunction<MeterReading & { levels: Level[] }>(
        'read_use',
        values,
      );
      if (reading) return limitUses(claim, reading, reading.levels);
    }
  }

  /** The members that have used most this month, in a pool or in `total`: by cost, then by calls. */
  async topMembers(
    { account, renewsOn }: Omit<Holder, 'subject'>,
    pool: string,
    most: number,
  ): Promise<MemberUse[]> {
    const { start } = periodAround('month', Date.now(), renewsOn);
    const isWanted = sql`${equal({ account, pool: pool === TOTAL ? undefined : pool })} AND subject > ''`;
    const rows = await this.database.adminPrisma.$queryRaw<Record<keyof MemberUse, string>[]>`
      SELECT subject, sum(calls)::text AS calls, sum(cost)::text AS cost FROM (
        SELECT subject, calls, cost FROM usage_days WHERE ${isWanted} AND day >= utc_day(${time(start)})
        UNION ALL SELECT subject, 0, 0 FROM running_calls WHERE ${isWanted}
        -- Spend is before refunds, which usage_days has taken off.
        UNION ALL SELECT subject, 0, cost FROM refunds
                  WHERE ${isWanted} AND at >= ${time(start)} AND call_id >= ${firstTaskIdAt(start)}::uuid
      ) used GROUP BY subject ORDER BY sum(cost) DESC, sum(calls) DESC, subject LIMIT ${most}`;
    return rows.map(({ subject, calls, cost }) => {
      return { subject: fromStored(subject), calls: Number(calls), cost: BigInt(cost) };
    });
  }

  /** The call that a request repeats, without admitting or recording anything. */
  async recogniseRetry(
    account: string,
    keys: RetryKeys,
    taskRetentionMs: number,
  ): Promise<Repeated | undefined> {
    const { retryKey, tag, waitsForCancel = false, taskId } = keys;
    const values = [
      toStored(account),
      retryKey,
      tag,
      String(waitsForCancel),
      taskId,
      String(taskRetentionMs),
      UNREACHED,
    ];
    return repeatedFrom(
      await this.callFunction<RepeatedRow>('recognise_retry', values, this.database.readPool),
    );
  }

  /** Keeps a call's reply for the next request with this retry key. */
  async markUndelivered({ account, id, at }: CallKey, { retryKey, tag }: RetryKeys): Promise<void> {
    const values = [toStored(account), id, new Date(at).toISOString(), retryKey, tag];
    await this.callFunction('mark_undelivered', values, this.database.readPool);
  }

  /** Stores a running call's question. Resolves to its time, or to null if the call has ended. */
  askWhileRunning(call: CallKey, lifetimeMs: number, content: StoredContent<string>) {
    const key = [toStored(call.account), call.id, new Date(call.at).toISOString()];
    const { contextId, body, isAwaited } = content;
    const values = [...key, String(lifetimeMs), toStored(contextId), body, isAwaited?.toString()];
    return this.callFunction<number>('ask_while_running', values, this.database.readPool);
  }

  /** Stores the answer. Resolves to its time, or to null if the task is no longer as it was read. */
  answerWhileRunning(
    call: CallKey,
    task: { id: string; updatedAt: number },
    body: string,
    keys?: RetryKeys,
  ) {
    const key = [toStored(call.account), call.id, task.id, new Date(task.updatedAt).toISOString()];
    // An answer with no retry key leaves the reply to the request that it was owed to.
    const values = [...key, body, keys?.retryKey && keys.tag, keys?.retryKey];
    return this.callFunction<number>('answer_while_running', values, this.database.readPool);
  }

  /**
   * Spends an approval on an answer to a running call, which does not go through admission.
   * Resolves to false if there is no approved request with this key.
   */
  async spendApproval({ account, id }: CallKey, approvalKey: string, taskId: string) {
    const values = [toStored(account), approvalKey, id, taskId, 'now'];
    return (await this.callFunction('spend_approval', values, this.database.readPool)) === true;
  }

  async giveBackApproval({ id }: CallKey): Promise<void> {
    await this.callFunction('give_back_approval', [id, 'now'], this.database.readPool);
  }

  /** Deletes the retry keys of a call whose task is gone, so that its message can run again. */
  async forgetRetry(
    { account, id: callId }: CallKey,
    { retryKey, aliasKey }: RetryKeys,
  ): Promise<void> {
    const keys = [retryKey ?? [], aliasKey ?? []].flat();
    const where = { account: toStored(account), key: { in: keys }, callId };
    await this.database.prisma.retryKey.deleteMany({ where });
  }

  /**
   * Bars the calls so far of an account, or of one of its subjects, from storing content, and
   * deletes their retry keys. Resolves to the condition that such a call's task meets, or
   * to nothing if a legal hold forbids the erasure.
   */
  async erase(account: string, subject?: string): Promise<Sql | undefined> {
    const whose = [toStored(account), toStored(subject ?? '')];
    if (!(await this.callFunction<boolean>('record_erasure', whose))) return undefined;
    const isErased = (at: string, id: string): Sql =>
      raw(`(SELECT is_erased FROM ${this.functions.schema}.find_call(${at}, ${id})) IS NOT FALSE`);
    const keys: Sweep = {
      table: 'retry_keys',
      order: { key: 'uuid' },
      range: equal({ account }),
      condition: sql`${equal({ subject })} AND ${isErased('call_at', 'call_id')}`,
    };
    await sweep(this.database.adminPrisma, keys, { isUrgent: true });
    return isErased('tasks.created_at', 'tasks.id');
  }

  private async callFunction<Result>(
    name: string,
    values: WireValue[],
    client: pg.Pool | pg.PoolClient = this.database.adminPool,
    timeoutMs?: number,
  ): Promise<Result | null> {
    const { functions, database } = this;
    const call = `${functions.schema}.${name}(${values.map((_, at) => `$${at + 1}`).join()})`;
    return functions.run(() =>
      queryJson<Result>(client, {
        // The embedded database's connections share one session, where names would clash.
        name: database.isEmbedded ? undefined : `${name}_${functions.installations}`,
        text: `SELECT ${call}`,
        values,
        timeoutMs,
      }),
    );
  }
}
