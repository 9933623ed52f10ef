import { Injectable } from '@nestjs/common';
import { ProblemError } from '../../contract/problem.js';
import type { Parsed, TaskCount } from '../../contract/schemas/index.js';
import { LedgerStore } from '../../metering/ledger/ledger-store.js';
import { Database } from '../../platform/database/database.js';
import { all, equal, sql } from '../../platform/database/sql.js';
import { fromStored } from '../../platform/database/stored-text.js';
import { sweep, type Sweep } from '../../platform/database/sweep.js';
import { ApprovalStore } from '../../rules/approvals/approval-store.js';
import { CallerFolders } from '../../upstreams/mcp/stdio/caller-folders.js';
import { AWAIT_NEW_HOLDS, held, requireNoHold } from '../../tasks/legal-holds.js';

const ACCOUNTS_PER_STATEMENT = 2000;

@Injectable()
export class TaskEraser {
  constructor(
    private readonly database: Database,
    private readonly ledger: LedgerStore,
    private readonly folders: CallerFolders,
  ) {}

  /** Counts the tasks and running calls that an erasure would affect, by account. */
  async count({ account, subject }: Parsed<'countTasks', 'query'>, signal: AbortSignal) {
    const isTheirs = all(sql`account = page.id`, equal({ subject }));
    const found: TaskCount[] = [];
    // No index starts with the subject, so the query goes account by account.
    for (let after = ''; ;) {
      signal.throwIfAborted();
      const rows = await this.database.adminPrisma.$queryRaw<TaskCount[]>`
        SELECT id AS account, (SELECT count(*)::int FROM tasks WHERE ${isTheirs}) AS tasks,
               (SELECT count(*)::int FROM running_calls WHERE ${isTheirs}) AS running
        FROM (SELECT id FROM accounts WHERE id > ${after} AND ${equal({ id: account })}
              ORDER BY id LIMIT ${ACCOUNTS_PER_STATEMENT}) page
        ORDER BY id`;
      for (const row of rows) {
        if (row.tasks + row.running > 0) found.push({ ...row, account: fromStored(row.account) });
      }
      if (rows.length < ACCOUNTS_PER_STATEMENT) return found;
      after = rows.at(-1)!.account;
    }
  }

  /**
   * Erases the content and retry keys of an account, or one of its subjects. Counts the tasks.
   * An account's subjects share its folder, so that is emptied only with the whole account.
   */
  async erase(account: string, subject?: string): Promise<number> {
    await requireNoHold(this.database.adminPrisma, account, subject);
    // The ledger's part is erased first, so that no retry resolves to a deleted task.
    const isErased = await this.ledger.erase(account, subject);
    if (!isErased)
      throw new ProblemError(409, 'A legal hold has just been placed. Nothing was erased.');
    const tasks: Sweep = {
      table: 'tasks',
      order: { ...(subject === undefined && { subject: 'text' }), updated_at: 'timestamptz' },
      // A task that began after the ledger's erasure is kept.
      range: all(equal({ account, subject }), isErased, sql`NOT ${held('tasks')}`),
      prelude: AWAIT_NEW_HOLDS,
      payload: 'body',
    };
    const erased = await sweep(this.database.adminPrisma, tasks, { isUrgent: true });
    await new ApprovalStore(this.database.adminPrisma).erase(account, subject);
    // A legal hold placed during the erasure has kept the remaining rows, so report a conflict.
    await requireNoHold(this.database.adminPrisma, account, subject);
    if (subject === undefined) await this.folders.erase(account);
    return erased;
  }
}
