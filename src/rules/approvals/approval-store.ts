// Requests that wait for an admin's decision.
// - A request is `waiting`, then `approved` or `denied`. An approved one is `used` in the commit that
//   admits its call, and given back if that never reaches the service: metering/sql/6-approvals.sql.
// - It expires a day after it was made. Until then, the same request makes no second one.
// - Once it has ended, its content is kept for as long as a task's, and the rest of its row for
//   `retention.calls`. With the retention `none`, its content is kept only while it waits.

import { randomUUID } from 'node:crypto';
import type { ApprovalSummary } from '../../contract/schemas/index.js';
import { entriesOf, type Intake, type Stretch } from '../../metering/ledger/feed-store.js';
import type { PrismaClient } from '../../platform/database/generated/client.js';
import { equal, sql, storedOrNull, textOrNull, type Sql } from '../../platform/database/sql.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import { sweep } from '../../platform/database/sweep.js';
import type { Owner } from '../../tasks/task.js';
import { makeRoom, MAX_WAITING, type Held } from './room.js';
import { AWAIT_NEW_HOLDS, held } from '../../tasks/legal-holds.js';
import { isUnkept } from '../../tasks/no-content.js';
import type { Retentions } from '../../tasks/retention.js';

const LIFETIME = '24 hours';
const LOCK_CLASS = 72_707_378;
const ROWS_PER_INTAKE = 500;

export const IS_WAITING = sql`status = 'waiting' AND expires_at > now()`;
export const STATUS = sql`
  CASE WHEN status IN ('waiting', 'approved') AND expires_at <= now() THEN 'lapsed' ELSE status END`;
export const SUMMARY = sql`
  id, ${STATUS} AS status, rule, account, subject, client, skill, task_id AS "taskId",
  created_at AS "createdAt", expires_at AS "expiresAt", decided_at AS "decidedAt",
  decided_by AS "decidedBy", reason`;

/** The SQL condition for a request that no longer waits, and whose retention is `none`. */
export const isPastWaiting = (file: Retentions): Sql =>
  sql`(NOT (${IS_WAITING}) AND ${isUnkept(file, 'approvals')})`;

export type SummaryRow = Omit<ApprovalSummary, 'createdAt' | 'expiresAt' | 'decidedAt'> & {
  createdAt: Date;
  expiresAt: Date;
  decidedAt: Date | null;
};

export function summaryOf(row: SummaryRow): ApprovalSummary {
  return {
    ...row,
    account: fromStored(row.account),
    subject: fromStored(row.subject),
    client: textOrNull(row.client),
    createdAt: row.createdAt.toISOString(),
    expiresAt: row.expiresAt.toISOString(),
    decidedAt: row.decidedAt?.toISOString() ?? null,
    decidedBy: textOrNull(row.decidedBy),
    reason: textOrNull(row.reason),
  };
}

export const NEW_APPROVALS: Intake = {
  queries: sql`
    taken AS (
      UPDATE approvals SET in_feed = true WHERE id = ANY (ARRAY(
        SELECT id FROM approvals WHERE NOT in_feed
        ORDER BY created_at LIMIT ${ROWS_PER_INTAKE} FOR UPDATE SKIP LOCKED))
      RETURNING created_at, id
    ), entries AS (SELECT created_at AS at, 0::bigint AS number, id FROM taken)`,
  order: sql`at, id`,
  most: ROWS_PER_INTAKE,
};

export interface NewApproval extends Owner {
  client: string | null;
  skill: string;
  rule: string;
  requestKey: string;
  taskId?: string;
  /** The masked message, as JSON. */
  body: string;
  /** Whether a webhook wants to hear of it. */
  isAnnounced: boolean;
  /** With the retention `none`, the body is stored only while the request waits. */
  isAwaited?: boolean;
}

type Reader = Pick<PrismaClient, '$queryRaw'>;

async function summaries(db: Reader, query: Sql): Promise<ApprovalSummary[]> {
  return (await db.$queryRaw<SummaryRow[]>(query)).map(summaryOf);
}

export class ApprovalStore {
  constructor(private readonly db: PrismaClient) {}

  /** The request with this key that is waiting, approved or denied, and has not expired. */
  async findOpen(account: string, requestKey: string, db: Reader = this.db) {
    const found = await summaries(
      db,
      sql`SELECT ${SUMMARY} FROM approvals
          WHERE ${equal({ account })} AND request_key = ${requestKey}::uuid AND expires_at > now()
            AND status IN ('waiting', 'approved', 'denied')
          ORDER BY expires_at LIMIT 1`,
    );
    return found.at(0);
  }

  /** Adds a request, unless the same one is open. Undefined if its account has no room for it. */
  add(request: NewApproval, maxBytes: number): Promise<ApprovalSummary | undefined> {
    const { account, requestKey, body } = request;
    const subject = toStored(request.subject);
    return this.db.$transaction(async (db) => {
      // Approvals have a lock of their own, because taking the account's lock would block its
      // calls.
      await db.$executeRaw`
        SELECT pg_advisory_xact_lock(${LOCK_CLASS}::integer, hashtext(${toStored(account)}))`;
      const open = await this.findOpen(account, requestKey, db);
      if (open) return open;

      const waiting = await db.$queryRaw<(Held & { id: string })[]>`
        SELECT id, subject, octet_length(body) AS bytes FROM approvals
        WHERE ${equal({ account })} AND ${IS_WAITING} ORDER BY expires_at`;
      const pushedOut = makeRoom(waiting, { subject, bytes: Buffer.byteLength(body) }, maxBytes);
      if (!pushedOut) return undefined;
      const [added] = await summaries(
        db,
        sql`WITH lapsed AS (
              UPDATE approvals SET status = 'lapsed', ends_at = now(), body = NULL
              WHERE id = ANY (${pushedOut.map(({ id }) => id)}::uuid[]) AND status = 'waiting'
            )
            INSERT INTO approvals (id, account, subject, client, skill, rule, request_key, status,
                                   task_id, body, created_at, expires_at, ends_at, in_feed, is_awaited)
            SELECT ${randomUUID()}::uuid, ${toStored(account)}, ${subject},
                   ${storedOrNull(request.client)}, ${request.skill}, ${request.rule},
                   ${requestKey}::uuid, 'waiting', ${request.taskId ?? null}::uuid, ${body}, now(),
                   expiry, expiry, ${!request.isAnnounced}, ${request.isAwaited ?? null}::boolean
            FROM (SELECT now() + ${LIFETIME}::interval AS expiry) lifetime
            RETURNING ${SUMMARY}`,
      );
      return added;
    });
  }

  /** A person's own waiting requests, newest first. */
  waitingOf({ account, subject }: Owner): Promise<ApprovalSummary[]> {
    return summaries(
      this.db,
      sql`SELECT ${SUMMARY} FROM approvals WHERE ${equal({ account, subject })} AND ${IS_WAITING}
          ORDER BY expires_at DESC LIMIT ${MAX_WAITING}`,
    );
  }

  inFeed(stretch: Stretch): Promise<ApprovalSummary[]> {
    return summaries(
      this.db,
      sql`SELECT found.* FROM ${entriesOf('approval.requested', stretch)} entry,
               LATERAL (SELECT ${SUMMARY} FROM approvals WHERE id = entry.id LIMIT 1) found
          ORDER BY entry.place`,
    );
  }

  /**
   * Deletes whole rows, because even the digest in `request_key` could confirm a guess at the
   * content.
   */
  async erase(account: string, subject?: string): Promise<void> {
    const order = { created_at: 'timestamptz', id: 'uuid' } as const;
    const condition = sql`${equal({ subject })} AND NOT ${held('approvals')}`;
    const theirs = {
      range: equal({ account }),
      condition,
      prelude: AWAIT_NEW_HOLDS,
      payload: 'body',
    };
    await sweep(this.db, { table: 'approvals', order, ...theirs }, { isUrgent: true });
  }
}
