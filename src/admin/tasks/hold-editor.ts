import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { Catalog } from '../../catalog/catalog.js';
import { ProblemError } from '../../contract/problem.js';
import type { LegalHoldView, Parsed } from '../../contract/schemas/index.js';
import type { Operator } from '../../identity/identity.js';
import { ChangeStore } from '../../metering/policy/change-store.js';
import { AccountStore, RevisionStore } from '../../metering/policy/policy-tables.js';
import { Database } from '../../platform/database/database.js';
import type { LegalHold } from '../../platform/database/generated/client.js';
import { all, equal, sql, storedOrNull, textOrNull } from '../../platform/database/sql.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import { skillsWithNone } from '../../tasks/retention.js';
import { decodeCursor, toPage } from '../cursor.js';

type Terms = Parsed<'releaseLegalHold', 'query'>;

const viewOf = (hold: LegalHold): LegalHoldView => ({
  account: fromStored(hold.account),
  subject: fromStored(hold.subject) || null,
  placedAt: hold.placedAt.toISOString(),
  placedBy: fromStored(hold.placedBy),
  reason: textOrNull(hold.reason),
});

/** Places, releases and lists legal holds. tasks/legal-holds.ts says how they take effect. */
@Injectable()
export class HoldEditor {
  constructor(
    private readonly database: Database,
    private readonly catalog: Catalog,
  ) {}

  /** A hold that is in place already stays as it is. */
  place(operator: Operator, account: string, { subject, reason }: Terms = {}) {
    const key = { account: toStored(account), subject: toStored(subject ?? '') };
    return this.database.adminPrisma.$transaction(async (db) => {
      // A hold on a mistyped id would preserve nothing, so an unknown account is a 404.
      const { retention } = await new AccountStore(db).one(account);
      const skills = skillsWithNone(this.catalog.current);
      const retentionNone = { account: retention === 'none', skills };
      await db.$executeRaw`SELECT pg_advisory_xact_lock(legal_holds_lock_key())`;
      const existing = await db.legalHold.findFirst({ where: key });
      if (existing) return { ...viewOf(existing), retentionNone };
      const data = { ...key, placedBy: toStored(operator.name), reason: storedOrNull(reason) };
      const change = { action: 'hold.place', account, target: subject, reason } as const;
      await new ChangeStore(db).add(operator, change);
      return { ...viewOf(await db.legalHold.create({ data })), retentionNone };
    });
  }

  release(operator: Operator, account: string, { subject, reason }: Terms) {
    const key = { account: toStored(account), subject: toStored(subject ?? '') };
    return this.database.adminPrisma.$transaction(async (db) => {
      await new RevisionStore(db).noteRetentionChange();
      const hold = await db.legalHold.findFirst({ where: key });
      if (!hold) {
        const whose = subject === undefined ? 'The account as a whole' : 'That subject';
        throw new ProblemError(404, `${whose} has no legal hold of its own.`);
      }
      await db.legalHold.deleteMany({ where: key });
      const change = { action: 'hold.release', account, target: subject, reason } as const;
      await new ChangeStore(db).add(operator, change);
      return viewOf(hold);
    });
  }

  async page({ account, cursor, limit }: Parsed<'listLegalHolds', 'query'>) {
    const after = decodeCursor(z.tuple([z.string(), z.string()]), cursor)?.map(toStored);
    const isLater = after && sql`(account, subject) > (${after[0]}, ${after[1]})`;
    const holds = await this.database.adminPrisma.$queryRaw<LegalHold[]>`
      SELECT account, subject, placed_at AS "placedAt", placed_by AS "placedBy", reason
      FROM legal_holds WHERE ${all(equal({ account }), isLater)}
      ORDER BY account, subject LIMIT ${limit + 1}`;
    return toPage(holds.map(viewOf), limit, (hold) => [hold.account, hold.subject ?? '']);
  }
}
