// Forgets an account, or one of its members.
// - The first commit adds a row to forgotten_ids, which refuses the id's requests until the last.
// - Every step between can be repeated, and a second run derives the same pseudonyms from that row.
//   So a run that its replica does not finish is finished by running it again.
// - A run does not depend on its client, which only watches it.

import { Injectable, type OnApplicationBootstrap } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatAmount } from '../../contract/amounts.js';
import { ProblemError } from '../../contract/problem.js';
import type { ForgetProgress, Forgotten, Parsed } from '../../contract/schemas/index.js';
import type { Operator } from '../../identity/identity.js';
import { KeyRing } from '../../identity/keys/key-ring.js';
import { KeyStore } from '../../identity/keys/key-store.js';
import { isPseudonym } from '../../identity/pseudonyms/forgotten-ids.js';
import { Pseudonyms, type Leaver } from '../../identity/pseudonyms/pseudonyms.js';
import { CreditStore } from '../../metering/credits/credit-store.js';
import { LedgerStore } from '../../metering/ledger/ledger-store.js';
import { ChangeStore } from '../../metering/policy/change-store.js';
import { PolicyStore } from '../../metering/policy/policy-store.js';
import {
  AccountStore,
  RevisionStore,
  type Queryable,
} from '../../metering/policy/policy-tables.js';
import { Database } from '../../platform/database/database.js';
import type { ForgottenId } from '../../platform/database/generated/client.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import { describeError, Log } from '../../platform/telemetry/log.js';
import { Amendments } from '../../seals/amendments.js';
import { AWAIT_NEW_HOLDS, requireNoHold } from '../../tasks/legal-holds.js';
import { CallerFolders, folderNameOf } from '../../upstreams/mcp/stdio/caller-folders.js';
import { TaskEraser } from '../tasks/task-eraser.js';
import { Departures } from './departures.js';
import { ID_PLACES } from './id-places.js';
import { PlaceRewriter } from './place-rewriter.js';
import { Renaming } from './renaming.js';

// This is longer than other replicas need to see a change and commit their pending batches.
const REPLICAS_MS = 1200;
const OWN_BATCHES_MS = 200;
const PROGRESS_MS = 500;

const UNFINISHED = 'A forgetting has not finished. Its id is refused until it is run to its end';
const OTHER_SECRET =
  'Ids that were forgotten under another secret are no longer recognised, so their suspensions and use do not apply';

type Counts = Pick<Forgotten, 'erased' | 'revoked' | 'renamed'>;

/** Reports at a steady pace, so that no proxy takes a long step for a dead connection. */
async function* watch(
  run: Promise<Forgotten>,
  counts: Counts,
): AsyncGenerator<ForgetProgress, Forgotten> {
  for (;;) {
    yield { renamed: counts.renamed };
    const result = await Promise.race([run, sleep(PROGRESS_MS)]);
    if (result) return result;
  }
}

@Injectable()
export class Forgetting implements OnApplicationBootstrap {
  constructor(
    private readonly amendments: Amendments,
    private readonly credits: CreditStore,
    private readonly database: Database,
    private readonly departures: Departures,
    private readonly eraser: TaskEraser,
    private readonly folders: CallerFolders,
    private readonly ledger: LedgerStore,
    private readonly log: Log,
    private readonly policies: PolicyStore,
    private readonly pseudonyms: Pseudonyms,
    private readonly ring: KeyRing,
  ) {}

  async onApplicationBootstrap(): Promise<void> {
    const { rows, unfinished } = this.ring.forgotten;
    if (rows.length === 0) return;
    for (const { account, subject } of unfinished) {
      this.log.warn({ pseudonym: subject || account }, UNFINISHED);
    }
    const { keyCheck } = this.pseudonyms;
    const ids = rows.filter((row) => row.keyCheck !== keyCheck).length;
    if (ids > 0) this.log.warn({ ids }, OTHER_SECRET);

    // An account may have been forgotten while this replica, which has its folder, was down.
    const times = new Map(rows.map((row) => [row.folderDigest, row.forgottenAt.getTime()]));
    await this.folders.removeOlder((name) => times.get(this.pseudonyms.digestOf(name)));
  }

  /** Throws if the id may not be forgotten. Otherwise starts the work and yields its progress. */
  async start(operator: Operator, account: string, body: Parsed<'forget', 'body'>) {
    await this.ring.refresh();
    const leaver = await this.widened({ account, subject: body?.subject });
    await this.requireFree(leaver);
    const mark = await this.mark(leaver);
    const { account: kept, subject } = this.pseudonyms.current(leaver);
    const change = { action: 'account.forget', account: kept, target: subject } as const;
    const changes = new ChangeStore(this.database.adminPrisma);
    const record = await changes.add(operator, { ...change, reason: body?.reason });
    const counts = { erased: 0, revoked: 0, renamed: 0 };
    const run = this.run(operator, leaver, mark, counts).then(async () => {
      await changes.setResult(record, counts);
      return { account: kept, subject: subject ?? null, ...counts };
    });
    run.catch((error: unknown) => {
      this.log.warn({ pseudonym: subject ?? kept, ...describeError(error) }, UNFINISHED);
    });
    return watch(run, counts);
  }

  /**
   * A personal account's id contains its subject, so forgetting that subject forgets the whole
   * account. This is refused if the account has other members.
   */
  private async widened({ account, subject }: Leaver): Promise<Leaver> {
    if (account !== subject && account !== `user:${subject}`) return { account, subject };
    if (subject === undefined) return { account };
    const { adminPrisma } = this.database;
    const where = { account: toStored(account), subject: { notIn: ['', toStored(subject)] } };
    const query = { where, select: { subject: true } };
    const other =
      (await adminPrisma.usageDay.findFirst(query)) ?? (await adminPrisma.apiKey.findFirst(query));
    if (!other) return { account };
    const advice = 'Leave out the subject to forget the whole account.';
    throw new ProblemError(409, `The account has this subject's id, and other members. ${advice}`);
  }

  private async requireFree(leaver: Leaver): Promise<void> {
    const kept = this.pseudonyms.current(leaver);
    const { account, subject } = leaver;
    const isKnown =
      kept.account !== account ||
      (await new AccountStore(this.database.adminPrisma).has(account)) ||
      (await new KeyStore(this.database.adminPrisma).list(account, undefined, 1)).length > 0;
    if (!isKnown) throw new ProblemError(404, 'There is no such account. Its id must be exact.');
    // Credits cannot be voided while an account is being forgotten, so a balance must not stop an
    // interrupted run from being finished.
    if (subject !== undefined || this.pseudonyms.isBeingForgotten(leaver)) return;
    for (const id of new Set([account, kept.account])) {
      const { balance } = await this.credits.balanceOf(id);
      if (balance <= 0) continue;
      const left = `The account has ${formatAmount(balance)} of credits left.`;
      throw new ProblemError(409, `${left} Settle them with the customer, and void them first.`);
    }
  }

  private async requireUnheld(db: Queryable, leaver: Leaver): Promise<void> {
    await db.$executeRaw(AWAIT_NEW_HOLDS);
    for (const { account, subject } of [leaver, this.pseudonyms.current(leaver)]) {
      await requireNoHold(db, account, subject);
    }
  }

  /** Adds or reopens the row by which the id is recognised. */
  private async mark(leaver: Leaver): Promise<ForgottenId> {
    const { pseudonyms } = this;
    const { account, subject } = leaver;
    const accountDigest = pseudonyms.digestOf(account);
    const key = { accountDigest, subjectDigest: subject ? pseudonyms.digestOf(subject) : '' };
    // A member that has come back with its forgotten account keeps the pseudonym that it has.
    const salt = this.ring.forgotten.byAccount.get(accountDigest)?.get('')?.salt ?? randomUUID();
    const pseudonym = pseudonyms.pseudonymOf(subject ?? account, { salt });
    const names = subject
      ? { account: toStored(pseudonyms.current(leaver).account), subject: pseudonym }
      : {
          account: pseudonym,
          subject: '',
          folderDigest: pseudonyms.digestOf(folderNameOf(account)),
        };
    const row = await this.database.adminPrisma.$transaction(async (db) => {
      await this.requireUnheld(db, leaver);
      const revision = await new KeyStore(db).nextRevision();
      const update = { isFinished: false, forgottenAt: new Date(), revision };
      const create = { ...key, ...names, ...update, salt, keyCheck: pseudonyms.keyCheck };
      return db.forgottenId.upsert({ where: { accountDigest_subjectDigest: key }, create, update });
    });
    await this.ring.refresh();
    return row;
  }

  private async run(operator: Operator, leaver: Leaver, mark: ForgottenId, counts: Counts) {
    const { account, subject } = leaver;
    const kept = this.pseudonyms.current(leaver);
    // Until every replica refuses the id, it could still make itself a key or a grant.
    await this.letReplicasFollow();
    counts.revoked = await this.departures.revoke(operator, leaver);
    counts.erased += await this.eraser.erase(account, subject);
    if (subject === undefined) {
      await this.departures.endCalls(account);
      await this.letReplicasFollow();
    } else if (!isPseudonym(subject)) {
      // This bars the running calls from storing content once they have the pseudonym.
      counts.erased += await this.eraser.erase(kept.account, kept.subject);
      await this.departures.handOverCalls({ account, subject }, kept.subject!);
    }

    for await (const rows of this.rename(leaver, mark)) counts.renamed += rows;
    // An id that was forgotten before, and has called since, has content under its pseudonym.
    counts.erased += await this.eraser.erase(kept.account, kept.subject);
    await this.finish(kept, mark);
  }

  private async *rename({ account, subject }: Leaver, mark: ForgottenId): AsyncGenerator<number> {
    const known = new Map<string, string>();
    const pseudonymOf = (id: string): string => {
      if (!known.has(id)) known.set(id, this.pseudonyms.pseudonymOf(fromStored(id), mark));
      return known.get(id)!;
    };
    const renaming = new Renaming(toStored(account), subject && toStored(subject), pseudonymOf);
    const { database, amendments, ledger } = this;
    const { schema } = ledger.functions;
    const rewriter = new PlaceRewriter(database.adminPrisma, amendments, schema, renaming);

    const withMembers = ID_PLACES.filter(({ columns }) => columns.subject === 'member');
    for (const place of subject === undefined ? withMembers : []) {
      for await (const page of rewriter.pages(place)) {
        const own = page.filter((row) => row.account === renaming.account);
        for (const row of own) renaming.members.add(String(row.subject));
      }
    }
    for (const place of ID_PLACES) yield* rewriter.rewrite(place);
  }

  private async finish({ account }: Leaver, { accountDigest, subjectDigest }: ForgottenId) {
    const { adminPrisma } = this.database;
    // A delivery's digest covers the event's body, so it could confirm a guess at the id. The
    // webhook sender computes a missing digest again.
    await adminPrisma.delivery.updateMany({ data: { digest: null } });
    await adminPrisma.$transaction(async (db) => {
      await new AccountStore(db).touch(account, await new RevisionStore(db).advance());
    });
    await adminPrisma.$transaction(async (db) => {
      await db.$executeRaw`SELECT pg_advisory_xact_lock(account_lock_key(${toStored(account)}))`;
      // Counting a clock step makes the limiter rebuild the members' rolling windows from the
      // ledger, which now has the pseudonyms.
      const data = { steps: { increment: 1 }, copiedNumber: 0, copiedAt: null };
      await db.meter.updateMany({ where: { account: toStored(account) }, data });
    });
    // Every replica must know the pseudonym's suspension before it lets the id call again.
    await Promise.all([this.policies.refresh(), this.letReplicasFollow()]);
    await adminPrisma.$transaction(async (db) => {
      const data = { isFinished: true, revision: await new KeyStore(db).nextRevision() };
      await db.forgottenId.updateMany({ where: { accountDigest, subjectDigest }, data });
    });
    await this.ring.refresh();
  }

  private letReplicasFollow(): Promise<void> {
    return sleep(this.database.isEmbedded ? OWN_BATCHES_MS : REPLICAS_MS);
  }
}
