// Credits and refunds, apart from what calls do with them: see sql/2-credits.sql.
// - Every change is made under the account's lock, so no batch of calls sees half of one.
// - A refund is a row of its own. The call's row and its day's totals never change.
import { Injectable } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import { PERIOD_MS } from '../../contract/periods.js';
import { Database } from '../../platform/database/database.js';
import { equal, raw, sql, time, type Sql } from '../../platform/database/sql.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import { LedgerStore } from '../ledger/ledger-store.js';
import type { CallKey } from '../ledger/records.js';
import type { Queryable } from '../policy/policy-tables.js';
import { noteStamp } from '../ledger/stamps.js';

const RETURNED_CREDITS_LAST_MS = 30 * PERIOD_MS.day;

/** Amounts are in millionths, and times in milliseconds. */
export interface Credit {
  number: number;
  id: string;
  amount: bigint;
  until: number | null;
  writtenUntil: string | null;
  addedAt: number;
  refundOf: string | null;
  remaining: bigint;
  isVoided: boolean;
  voided: bigint;
}

export type NewCredit = Pick<Credit, 'amount'> &
  Partial<Pick<Credit, 'id' | 'until' | 'writtenUntil' | 'refundOf'>>;

export type Balance = Record<'balance' | 'held', bigint>;
export type Refund = Record<'cost' | 'credited', bigint>;

/** One account's credits at one moment. Only `CreditStore.change` gives one that may be written. */
export class AccountCredits {
  private readonly isOwn: Sql;
  private readonly isLive: Sql;

  constructor(
    readonly db: Queryable,
    private readonly schema: Sql,
    private readonly account: string,
    readonly now: number,
  ) {
    this.isOwn = equal({ account });
    this.isLive = sql`${this.isOwn} AND NOT is_spent AND ends_at > ${time(now)}`;
  }

  async balance(): Promise<Balance> {
    const [found] = await this.db.$queryRaw<[Balance]>`
      SELECT * FROM ${this.schema}.read_credits(${toStored(this.account)}, ${time(this.now)})`;
    return found;
  }

  async countLive(): Promise<number> {
    const [{ count }] = await this.db.$queryRaw<[{ count: number }]>`
      SELECT count(*)::integer AS count FROM credits WHERE ${this.isLive}`;
    return count;
  }

  /** Newest first. */
  list(limit: number, beforeNumber?: number): Promise<Credit[]> {
    return this.select(beforeNumber ? sql`number < ${beforeNumber}::bigint` : sql`true`, limit);
  }

  async one(id: string): Promise<Credit | undefined> {
    const [credit] = await this.select(equal({ id }), 1);
    return credit;
  }

  /** The latest credits whose ids contain this text. */
  withInId(text: string, most: number): Promise<Credit[]> {
    return this.select(sql`strpos(id, ${text}) > 0`, most);
  }

  async add({ id = `credit_${randomUUID()}`, amount, ...terms }: NewCredit): Promise<Credit> {
    const { until = null, writtenUntil = null, refundOf = null } = terms;
    const account = toStored(this.account);
    const end = until === null ? sql`NULL::timestamptz` : time(until);
    const { balance } = await this.balance();
    await this.db.$executeRaw`INSERT INTO accounts (id) VALUES (${account}) ON CONFLICT DO NOTHING`;
    await this.db.$executeRaw`
      INSERT INTO credits (account, number, id, amount, until, written_until, added_at, refund_of,
                           balance_after, remaining, ends_at)
      SELECT ${account}, coalesce(max(number), 0) + 1, ${toStored(id)}, ${amount}::bigint, ${end},
             ${writtenUntil}, ${time(this.now)}, ${refundOf}::uuid,
             ${balance + amount}::bigint, ${amount}::bigint, coalesce(${end}, 'infinity')
      FROM credits WHERE ${this.isOwn}`;
    return (await this.one(id))!;
  }

  /**
   * Voids a credit. The part that running calls hold stays available to those calls alone. Resolves
   * to false if the credit had already expired or been voided.
   */
  async void({ number }: Credit): Promise<boolean> {
    const now = time(this.now);
    // The balance leaves out what overdue calls hold, so they must not be charged later.
    await this.db.$executeRaw`
      UPDATE running_calls SET hold = 0, credit_hold = 0
      WHERE ${this.isOwn} AND deadline <= ${now} AND credit_hold > 0`;
    const { held } = await this.balance();
    const changed = await this.db.$executeRaw`
      UPDATE credits c
      SET voided_at = ${now}, voided = remaining - kept, remaining = kept,
          ends_at = least(ends_at, greatest(${now}, (
            SELECT max(credits_at) + INTERVAL '1 ms' FROM running_calls WHERE ${this.isOwn})))
      FROM (SELECT number, least(remaining, greatest(0,
                     ${held}::bigint + remaining - sum(remaining) OVER (ORDER BY ends_at, number))) AS kept
            FROM credits WHERE ${this.isOwn} AND ends_at > ${now}) shares
      WHERE ${this.isOwn} AND c.number = ${number} AND shares.number = c.number AND voided_at IS NULL`;
    return changed > 0;
  }

  /** Gives a call's charge back. Undefined if it has none, or has been refunded already. */
  async refund({ id, at }: Omit<CallKey, 'account'>): Promise<Refund | undefined> {
    const now = time(this.now);
    noteStamp(this.now);
    const [refund] = await this.db.$queryRaw<(Refund & { returned: bigint })[]>`
      WITH call AS (
        SELECT * FROM calls WHERE at = ${time(at)} AND id = ${id}::uuid AND ${this.isOwn} AND cost > 0
      ), refund AS (
        INSERT INTO refunds (call_id, at, cost, credited, billable, account, subject, client,
                             credential, skill, pool, plan, protocol, outcome)
        SELECT id, ${now}, cost, coalesce(credited, 0), is_billable(billable, outcome), account,
               subject, client, credential, skill, pool, plan, protocol, outcome
        FROM call ON CONFLICT DO NOTHING RETURNING *
      ), budgets AS (
        UPDATE usage_days d SET cost = d.cost - r.cost, credited = d.credited - r.credited
        FROM refund r
        WHERE d.account = r.account AND d.subject IN ('', r.subject) AND d.pool = r.pool
          -- A clock that stepped back has moved the call's use to an earlier day.
          AND d.day = least(utc_day(${time(at)}), utc_day(${now}))
          AND d.cost >= r.cost AND d.credited >= r.credited
      ), returned AS (
        UPDATE credits c SET remaining = remaining + part.value::bigint
        FROM refund r, call, json_each_text(paid_from::json) part
        WHERE c.account = r.account AND c.number = part.key::integer
          AND ends_at > ${now} AND voided_at IS NULL
        RETURNING part.value::bigint AS amount
      )
      SELECT cost, credited, (SELECT coalesce(sum(amount), 0)::bigint FROM returned) AS returned
      FROM refund`;
    if (!refund) return undefined;
    const { cost, credited, returned } = refund;
    if (returned < credited) {
      // Reviving the ended credits themselves would also revive what had expired of them.
      const until = this.now + RETURNED_CREDITS_LAST_MS;
      await this.add({ amount: credited - returned, until, refundOf: id });
    }
    return { cost, credited };
  }

  private async select(condition: Sql, limit: number): Promise<Credit[]> {
    const rows = await this.db.$queryRaw<Credit[]>`
      SELECT number, id, amount, epoch_ms(until) AS until, written_until AS "writtenUntil",
             epoch_ms(added_at) AS "addedAt", refund_of AS "refundOf", remaining,
             voided_at IS NOT NULL AS "isVoided", voided
      FROM credits WHERE ${this.isOwn} AND ${condition} ORDER BY number DESC LIMIT ${limit}`;
    return rows.map((row) => ({ ...row, id: fromStored(row.id) }));
  }
}

type Work<Result> = (credits: AccountCredits) => Promise<Result>;

/** Gives access to an account's credits, by the database's clock. `fixedClock` is for tests. */
@Injectable()
export class CreditStore {
  constructor(
    private readonly database: Database,
    private readonly ledger: LedgerStore,
  ) {}

  balanceOf(account: string): Promise<Balance> {
    return this.read(account, (credits) => credits.balance());
  }

  read<Result>(account: string, work: Work<Result>, fixedClock?: number): Promise<Result> {
    const { adminPrisma } = this.database;
    return this.ledger.functions.run(async () =>
      work(await this.open(adminPrisma, account, fixedClock)),
    );
  }

  /** Runs `work` in one transaction, during which the account's calls wait. */
  change<Result>(account: string, work: Work<Result>, fixedClock?: number): Promise<Result> {
    return this.ledger.functions.run(() =>
      this.database.adminPrisma.$transaction(async (transaction) => {
        await transaction.$executeRaw`
          SELECT pg_advisory_xact_lock(account_lock_key(${toStored(account)}))`;
        return work(await this.open(transaction, account, fixedClock));
      }),
    );
  }

  private async open(db: Queryable, account: string, fixedClock?: number) {
    const [{ now }] = await db.$queryRaw<[{ now: number }]>`
      SELECT epoch_ms(date_trunc('milliseconds', clock_timestamp())) AS now`;
    return new AccountCredits(db, raw(this.ledger.functions.schema), account, fixedClock ?? now);
  }
}
