// The steps of forgetting that stop an account or a member from doing anything more.

import { Injectable } from '@nestjs/common';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Operator } from '../../identity/identity.js';
import type { Leaver } from '../../identity/pseudonyms/pseudonyms.js';
import { DailyTotals } from '../../metering/ledger/daily-totals.js';
import { Ledger } from '../../metering/ledger/ledger.js';
import { Database } from '../../platform/database/database.js';
import { equal } from '../../platform/database/sql.js';
import { toStored } from '../../platform/database/stored-text.js';
import { KeyEditor } from '../key-editor.js';

const CREDENTIALS_PER_COMMIT = 25;
const CANCEL_WAIT_MS = 3000;
const LOOK_MS = 200;

@Injectable()
export class Departures {
  constructor(
    private readonly database: Database,
    private readonly keys: KeyEditor,
    private readonly ledger: Ledger,
    private readonly totals: DailyTotals,
  ) {}

  /** Revokes the grants and keys of the account or member, and resolves to their number. */
  async revoke(operator: Operator, { account, subject }: Leaver): Promise<number> {
    const { adminPrisma } = this.database;
    const owner = { account: toStored(account), subject: subject && toStored(subject) };
    const where = { ...owner, revokedAt: null };
    const batch = { where, select: { id: true }, take: CREDENTIALS_PER_COMMIT };
    for (let revoked = 0; ;) {
      const grants = await adminPrisma.grant.findMany(batch);
      const keys = grants.length > 0 ? [] : await adminPrisma.apiKey.findMany(batch);
      if (grants.length + keys.length === 0) return revoked;
      await this.keys.change(operator, async (store) => {
        await store.revokeGrants({ id: { in: grants.map(({ id }) => id) } });
        for (const { id } of keys) await store.end(id, { revokedAt: new Date() });
      });
      revoked += grants.length + keys.length;
    }
  }

  /**
   * A replica settles a call by its account's id, so an account's running calls have to end before
   * it is renamed. One that its replica does not cancel in time is canceled free of charge.
   */
  async endCalls(account: string): Promise<void> {
    const giveUpAt = performance.now() + CANCEL_WAIT_MS;
    for (;;) {
      const running = await this.database.adminPrisma.runningCall.findMany({
        where: { account: toStored(account) },
        select: { id: true, at: true },
      });
      const endings = running.map(({ id, at }) => {
        const key = { id, at: at.getTime(), account };
        if (performance.now() < giveUpAt) return this.ledger.askToCancel(key);
        return this.ledger.settle({ ...key, outcome: 'canceled', billable: false });
      });
      await Promise.all(endings);
      await this.totals.catchUp();
      const pending = await this.database.adminPrisma.$queryRaw<unknown[]>`
        SELECT 1 FROM pending_totals WHERE ${equal({ account })} LIMIT 1`;
      if (running.length + pending.length === 0) return;
      await sleep(LOOK_MS);
    }
  }

  /**
   * A member's running calls are not canceled. They are renamed in the same transaction as the
   * member's usage rows, so that a call which ends later adds its use under the pseudonym.
   */
  async handOverCalls({ account, subject }: Required<Leaver>, pseudonym: string): Promise<void> {
    const isTheirs = equal({ account, subject });
    await this.database.adminPrisma.$transaction(async (db) => {
      await db.$executeRaw`SELECT pg_advisory_xact_lock(account_lock_key(${toStored(account)}))`;
      await db.$executeRaw`
        WITH running AS (
          UPDATE running_calls SET subject = ${pseudonym} WHERE ${isTheirs} RETURNING at, id
        ), used AS (
          UPDATE usage_days SET subject = ${pseudonym} WHERE ${isTheirs}
        )
        UPDATE calls
        SET subject = ${pseudonym}, client = CASE
          WHEN client IN (subject, substr(subject, strpos(subject, ':') + 1)) THEN ${pseudonym}
          ELSE client END
        WHERE ctid = ANY (ARRAY(
          SELECT c.ctid FROM running,
          LATERAL (SELECT ctid FROM calls WHERE at = running.at AND id = running.id LIMIT 1) c))`;
    });
  }
}
