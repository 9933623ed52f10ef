// A legal hold keeps an account's or a subject's records from the purge and from erasure.
// A transaction that deletes runs AWAIT_NEW_HOLDS first, and leaves out the rows that are `held`.
// So once a hold has been placed, nothing that it covers is deleted, even by work that began earlier.

import { ProblemError } from '../contract/problem.js';
import type { PrismaClient } from '../platform/database/generated/client.js';
import { raw, sql, type Sql } from '../platform/database/sql.js';
import { toStored } from '../platform/database/stored-text.js';

/** This must be a statement of its own, as a statement sees only what was committed before it. */
export const AWAIT_NEW_HOLDS = sql`SELECT pg_advisory_xact_lock_shared(legal_holds_lock_key())`;

/** The condition that a row of this table, which has `account` and `subject`, is under a hold. */
export function held(table: string): Sql {
  // PostgreSQL reads each of these lists once for a statement, into a hash table.
  return raw(`(${table}.account IN (SELECT account FROM legal_holds WHERE subject = '')
    OR (${table}.account, ${table}.subject) IN (SELECT account, subject FROM legal_holds))`);
}

/** Throws a 409 if a hold covers any record of the subject or, without one, of the account. */
export async function requireNoHold(
  db: Pick<PrismaClient, 'legalHold'>,
  account: string,
  subject?: string,
): Promise<void> {
  const subjects = subject === undefined ? undefined : { in: ['', toStored(subject)] };
  const hold = await db.legalHold.findFirst({
    where: { account: toStored(account), subject: subjects },
    orderBy: { subject: 'asc' },
  });
  if (!hold) return;
  const whose = hold.subject === '' ? 'The account' : 'A subject of the account';
  throw new ProblemError(409, `${whose} is under a legal hold. Release the hold first.`);
}
