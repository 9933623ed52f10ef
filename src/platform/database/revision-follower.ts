import type { Log } from '../telemetry/log.js';
import type { Prisma } from './generated/client.js';
import { raw, sql, type Sql } from './sql.js';

/** A column of gateway_state that counts changes. Each needs a trigger that calls stamp_revision. */
export type RevisionColumn = 'key_revision' | 'policy_revision' | 'reloads';

/** Reads the changes after a revision into the copy. Given none, it replaces the whole copy. */
export type LoadChanges = (after: bigint | undefined) => Promise<void>;

interface Position {
  revision: bigint;
  stamp: string | null;
}

const WENT_BACK =
  'The database went back in time, as after a failover or a restore. This replica follows it. ' +
  'Make again any recent change that was lost, above all a revocation or a suspension';

/**
 * Keeps a replica's copy of some rows in step with a counter in the database.
 *
 * A failover or a restore can take the counter back, and new changes can take it past its old value
 * before the replica looks again. So the follower also remembers the random stamp of the last
 * revision that it saw. If that stamp is gone, the copy is from a history that was lost.
 */
export class RevisionFollower {
  /** The copy has every change up to this revision. Undefined if the copy cannot be trusted. */
  private loaded?: bigint;
  /** The copy has no change from after this position. */
  private seen?: Position;

  constructor(
    private readonly db: Prisma.TransactionClient,
    private readonly counter: RevisionColumn,
    private readonly log: Log,
  ) {}

  /** Resolves once the copy has every change committed before the call. Calls must not overlap. */
  async catchUp(load: LoadChanges): Promise<void> {
    const { revision, wentBack } = await this.look();
    const after = wentBack ? undefined : this.loaded;
    if (after === revision) return;

    // The load may also read changes that are newer than `revision`, and a failover may lose those.
    // So the copy is trusted again only when a second look has covered them.
    this.loaded = undefined;
    await load(after);
    if ((await this.look()).wentBack) return this.catchUp(load);
    this.loaded = revision;
  }

  /** Makes the next `catchUp` replace the whole copy. */
  startOver(): void {
    this.loaded = undefined;
  }

  private async look(): Promise<{ revision: bigint; wentBack: boolean }> {
    const { counter, seen } = this;
    const column = raw(counter);
    const stampOf = (revision: Sql | bigint) => sql`
      (SELECT stamp::text FROM revision_stamps WHERE counter = ${counter} AND revision = ${revision})`;
    const [now] = await this.db.$queryRaw<[Position & { stampOfSeen: string | null }]>`
      SELECT ${column} AS revision, ${stampOf(column)} AS stamp,
             ${stampOf(seen?.revision ?? 0n)} AS "stampOfSeen"
      FROM gateway_state`;
    this.seen = now;

    const { revision, stampOfSeen } = now;
    const wentBack = seen !== undefined && (revision < seen.revision || stampOfSeen !== seen.stamp);
    if (wentBack) {
      this.log.warn({ counter, was: Number(seen.revision), is: Number(revision) }, WENT_BACK);
    }
    return { revision, wentBack };
  }
}
