import { Injectable } from '@nestjs/common';
import { invalidField, ProblemError } from '../../contract/problem.js';
import type { MemberView, Parsed } from '../../contract/schemas/index.js';
import { MAX_ID_BYTES, storedBytes, type Operator } from '../../identity/identity.js';
import type { Leaver } from '../../identity/pseudonyms/pseudonyms.js';
import { ChangeStore } from '../../metering/policy/change-store.js';
import { PolicyStore } from '../../metering/policy/policy-store.js';
import { AccountStore, RevisionStore } from '../../metering/policy/policy-tables.js';
import { Database } from '../../platform/database/database.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';

// Every replica reads an account's whole list again at each change to the account.
const MOST_SUSPENDED = 10_000;

/** Suspends and resumes single members. A member may be suspended ahead of its first call. */
@Injectable()
export class Members {
  constructor(
    private readonly database: Database,
    private readonly policies: PolicyStore,
  ) {}

  /** Newest first. */
  async suspendedIn(account: string) {
    const rows = await this.database.adminPrisma.suspendedMember.findMany({
      where: { account: toStored(account) },
      orderBy: { since: 'desc' },
    });
    return rows.map((row) => ({ subject: fromStored(row.subject), since: row.since.toJSON() }));
  }

  async update(
    operator: Operator,
    { account, subject }: Required<Leaver>,
    { suspended, reason }: Parsed<'updateMember', 'body'>,
  ): Promise<MemberView> {
    for (const [field, id] of Object.entries({ id: account, subject })) {
      if (storedBytes(id) <= MAX_ID_BYTES) continue;
      throw invalidField(field, `expected at most ${MAX_ID_BYTES} bytes`);
    }
    const row = { account: toStored(account), subject: toStored(subject) };
    await this.database.adminPrisma.$transaction(async (db) => {
      await new AccountStore(db).touch(account, await new RevisionStore(db).advance());
      const { count } = suspended
        ? await db.suspendedMember.createMany({ data: row, skipDuplicates: true })
        : await db.suspendedMember.deleteMany({ where: row });
      if ((await db.suspendedMember.count({ where: { account: row.account } })) > MOST_SUSPENDED) {
        throw new ProblemError(409, `An account may have ${MOST_SUSPENDED} suspended members.`);
      }
      const before = { suspended: count > 0 ? !suspended : suspended };
      const change = { account, target: subject, before, after: { suspended }, reason };
      await new ChangeStore(db).add(operator, { action: 'member.update', ...change });
    });
    await this.policies.refresh();
    return { account, subject, suspended };
  }
}
