import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { SEALED_TABLES, type SealedTable } from '../contract/schemas/index.js';
import { loadSecret } from '../identity/tokens/secret.js';
import type { Queryable } from '../metering/policy/policy-tables.js';
import { Database } from '../platform/database/database.js';
import { digestOf } from '../platform/digest.js';
import { Environment } from '../platform/environment.js';
import { SealKeys } from './keys.js';

const LOCK_CLASS = 72_707_373;
export const LATEST_DATE = 8.64e15;

const statementSchema = z.object({
  number: z.int(),
  at: z.int().min(0).max(LATEST_DATE),
  /** The digest of the statement before. */
  previous: z.string(),
  key: z.string(),
  /** Every row from before this time has been sealed, apart from the backlog. */
  horizon: z.number(),
  /**
   * The backlog is the rows that were written before sealing was introduced. For each table, this
   * is the row number at which sealing them continues.
   */
  backlog: z.partialRecord(z.enum(SEALED_TABLES), z.number()).optional(),
  /** The digests of the pages that this seal adds. */
  added: z.array(z.string()).optional(),
  /** The digests of new pages whose rows are dated before the horizon, and their earliest time. */
  late: z.object({ pages: z.array(z.string()), earliest: z.number() }).optional(),
  /**
   * Reports that the database's clock stepped back: since the seal numbered `since`, this replica
   * has written rows dated as early as `to`. Such rows are not reported as back-dated.
   */
  clockStep: z.object({ since: z.int(), to: z.number() }).optional(),
  /** Each page's id, its digest as it was found, and its new digest unless it is now empty. */
  amended: z.array(z.tuple([z.string(), z.string(), z.string().nullable()])).optional(),
  purged: z.int().optional(),
  forgotten: z.int().optional(),
  /** Seals that had been written were found to be gone. */
  followsCut: z.boolean().optional(),
  /** An admin has accepted all earlier changes of the secret, lost seals and late rows. */
  accepts: z.boolean().optional(),
});
export type Statement = z.infer<typeof statementSchema>;
export type SealContent = Partial<Omit<Statement, 'number' | 'at' | 'previous' | 'key'>>;

export interface StoredSeal {
  number: number;
  statement: string;
  mac: string;
}

/** The seal that is about to be written, inside its transaction. */
export interface Draft {
  db: Queryable;
  number: number;
  /** By the database's clock. */
  now: number;
  horizon: number;
  backlog: Statement['backlog'];
  /** The work sets this if it has something to seal. */
  content?: SealContent;
}

export const LOWEST = Number.MIN_SAFE_INTEGER;
const WHOLE_BACKLOG: Record<SealedTable, number> = {
  calls: LOWEST,
  refunds: LOWEST,
  changes: LOWEST,
};

/** Returns undefined if the text is not a well-formed statement. */
export function readStatement(text: string | undefined): Statement | undefined {
  try {
    return statementSchema.parse(JSON.parse(text ?? ''));
  } catch {
    return undefined;
  }
}

/** The table of seals. One transaction at a time, on any replica, may add to it. */
@Injectable()
export class Chain {
  readonly keys: SealKeys;
  /** The last seal that this replica saw committed. If it disappears, the next seal says so. */
  private witnessed?: Omit<StoredSeal, 'mac'>;
  private lastTurn: Promise<unknown> = Promise.resolve();

  constructor(
    readonly database: Database,
    environment: Environment,
  ) {
    this.keys = new SealKeys(loadSecret(environment));
  }

  /** Runs `work` under the chain's lock, and commits its changes together with their seal. */
  extend<Result>(work: (draft: Draft) => Promise<Result>): Promise<Result> {
    // Work queues in this process first, so that waiting for another replica's lock takes up only
    // one of the admin pool's few connections.
    const result = this.lastTurn.then(() => this.extendNow(work));
    this.lastTurn = result.catch(() => {});
    return result;
  }

  private async extendNow<Result>(work: (draft: Draft) => Promise<Result>): Promise<Result> {
    const [result, newest] = await this.database.adminPrisma.$transaction(async (db) => {
      // Without statistics, the planner would read whole tables to find a few rows.
      await db.$executeRaw`
        SELECT pg_advisory_xact_lock(${LOCK_CLASS}::integer, 0),
               set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)`;
      const { head, now, isCut } = await this.inspect(db);
      const last = readStatement(head?.statement);
      const { horizon = 0, backlog } = head ? (last ?? {}) : { backlog: WHOLE_BACKLOG };
      const draft: Draft = { db, number: (head?.number ?? 0) + 1, now, horizon, backlog };
      const result = await work(draft);
      if (head && !draft.content && !isCut) return [result, head] as const;

      const { number, content } = draft;
      const previous = head ? digestOf(head.statement) : '';
      const link = { number, at: now, previous, key: this.keys.id, horizon, backlog };
      const statement = JSON.stringify({ ...link, ...content, followsCut: isCut || undefined });
      await db.seal.create({
        data: { number, statement, mac: this.keys.macOf('seal', statement) },
      });
      return [result, { number, statement }] as const;
    });
    this.witnessed = newest;
    return result;
  }

  async head(db: Queryable = this.database.adminPrisma): Promise<StoredSeal | undefined> {
    const [head] = await db.$queryRaw<StoredSeal[]>`
      SELECT number::float8, statement, mac FROM seals ORDER BY seals.number DESC LIMIT 1`;
    return head;
  }

  /** Up to `most` seals, in order, from after one number up to another. */
  read(after: number, last: number, most: number): Promise<StoredSeal[]> {
    return this.database.adminPrisma.$queryRaw<StoredSeal[]>`
      SELECT number::float8, statement, mac FROM seals
      WHERE number > ${after}::bigint AND number <= ${last}::bigint
      ORDER BY seals.number LIMIT ${most}`;
  }

  /**
   * Reads the newest seal and the time, and checks whether seals have been lost. A replica that has
   * not seen a seal yet can detect that only if every seal is gone.
   */
  private async inspect(db: Queryable) {
    const { witnessed } = this;
    const head = await this.head(db);
    const [{ now, isCut }] = await db.$queryRaw<[{ now: number; isCut: boolean }]>`
      SELECT epoch_ms(now()) AS now, CASE
        WHEN ${witnessed !== undefined} THEN NOT EXISTS (
          SELECT FROM seals
          WHERE number = ${witnessed?.number ?? 0}::bigint AND statement = ${witnessed?.statement ?? ''})
        WHEN ${head === undefined} THEN EXISTS (SELECT FROM feed_pages WHERE NOT awaits_seal)
        ELSE false END AS "isCut"`;
    return { head, now, isCut };
  }
}
