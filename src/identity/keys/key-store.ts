import type { ApiKey as KeyRow, Prisma } from '../../platform/database/generated/client.js';
import { raw, storedOrNull, textOrNull } from '../../platform/database/sql.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import type { Owner } from '../../tasks/task.js';
import type { OperatorRole } from '../identity.js';

export type StoredKey = Omit<KeyRow, 'role'> & { role: OperatorRole | null };

/** A key's place in the list, which has the newest first. */
type KeyPlace = [createdAt: number, id: string];

/** The status of a key or a grant, leaving aside any pause. */
export function lifeStatus(
  { revokedAt, until }: Pick<StoredKey, 'revokedAt' | 'until'>,
  now: number,
): 'active' | 'expired' | 'revoked' {
  if (revokedAt) return 'revoked';
  return until && until.getTime() <= now ? 'expired' : 'active';
}

export function keyStatus(key: Pick<StoredKey, 'revokedAt' | 'until' | 'pausesAt'>, now: number) {
  const status = lifeStatus(key, now);
  const isPaused = key.pausesAt !== null && key.pausesAt.getTime() <= now;
  return status === 'active' && isPaused ? 'paused' : status;
}

const ownKeysOf = ({ account, subject }: Owner) => ({
  account: toStored(account),
  subject: toStored(subject),
  pausesAt: { not: null },
});

function keyOf(row: KeyRow): StoredKey {
  return {
    ...row,
    account: fromStored(row.account),
    subject: fromStored(row.subject),
    name: textOrNull(row.name),
    role: row.role as OperatorRole | null,
    createdBy: fromStored(row.createdBy),
  };
}

/** API keys and revoked tokens. Writes belong in a transaction that has called `lock`. */
export class KeyStore {
  constructor(private readonly db: Prisma.TransactionClient) {}

  /** Keeps out every other change until the transaction ends, so revisions commit in order. */
  async lock(): Promise<void> {
    await this.db.$executeRaw`SELECT FROM gateway_state FOR UPDATE`;
  }

  async one(id: string): Promise<StoredKey | undefined> {
    const row = await this.db.apiKey.findUnique({ where: { id: toStored(id) } });
    return row ? keyOf(row) : undefined;
  }

  async list(account: string | undefined, after: KeyPlace | undefined, take: number) {
    const older = after && {
      createdAt: { lte: new Date(after[0]) },
      OR: [{ createdAt: { lt: new Date(after[0]) } }, { id: { lt: toStored(after[1]) } }],
    };
    const rows = await this.db.apiKey.findMany({
      where: { account: account && toStored(account), ...older },
      orderBy: [{ createdAt: 'desc' }, { id: 'desc' }],
      take,
    });
    return rows.map(keyOf);
  }

  /** The keys that a person has made in the portal and that have not ended, newest first. */
  async ownedBy(owner: Owner): Promise<StoredKey[]> {
    const isLive = { revokedAt: null, OR: [{ until: null }, { until: { gt: new Date() } }] };
    const where = { ...ownKeysOf(owner), ...isLive };
    return (await this.db.apiKey.findMany({ where, orderBy: { createdAt: 'desc' } })).map(keyOf);
  }

  countOwnMadeSince(since: Date, owner: Owner): Promise<number> {
    return this.db.apiKey.count({ where: { ...ownKeysOf(owner), createdAt: { gt: since } } });
  }

  async renew(id: string, terms: Pick<StoredKey, 'plan' | 'pausesAt'>): Promise<void> {
    const data = { ...terms, revision: await this.nextRevision() };
    await this.db.apiKey.update({ where: { id }, data });
  }

  async changedAfter(revision: bigint, take: number): Promise<StoredKey[]> {
    const where = { revision: { gt: revision } };
    return (await this.db.apiKey.findMany({ where, orderBy: { revision: 'asc' }, take })).map(
      keyOf,
    );
  }

  async add(key: Omit<Prisma.ApiKeyCreateManyInput, 'revision'>): Promise<StoredKey> {
    const data = {
      ...key,
      account: toStored(key.account),
      subject: toStored(key.subject),
      name: storedOrNull(key.name),
      createdBy: toStored(key.createdBy),
      revision: await this.nextRevision(),
    };
    return keyOf(await this.db.apiKey.create({ data }));
  }

  /** A key's grants follow it through a rotation with an overlap. Any other end revokes them. */
  async end(
    id: string,
    how: { revokedAt: Date } | { until: Date; replacedBy: string },
    hasOverlap = false,
  ) {
    const data = { ...how, revision: await this.nextRevision() };
    const key = await this.db.apiKey.update({ where: { id }, data });
    const grants = { account: key.account, keyIds: { has: id }, revokedAt: null };
    const successor = hasOverlap && key.replacedBy && (await this.one(key.replacedBy));
    if (successor) {
      const following = { keyIds: { push: successor.id }, until: successor.until };
      await this.db.grant.updateMany({ where: grants, data: following });
    } else {
      await this.revokeGrants(grants);
    }
    return keyOf(key);
  }

  /** Revokes the grants that match and are not revoked yet. */
  async revokeGrants(matching: Prisma.GrantWhereInput, revokedAt = new Date()): Promise<void> {
    const revoked = await this.db.grant.updateManyAndReturn({
      where: { ...matching, revokedAt: null },
      data: { revokedAt },
      select: { id: true },
    });
    if (revoked.length === 0) return;
    const revision = await this.nextRevision();
    const data = revoked.map(({ id }) => ({ jti: id, revokedAt, revision }));
    await this.db.revokedToken.createMany({ data });
  }

  /** Takes the ids of keys and grants. Rows are locked in order, so two replicas cannot deadlock. */
  async recordUses(uses: [id: string, at: number][]): Promise<void> {
    const [ids, times] = [uses.map(([id]) => id), uses.map(([, at]) => at)];
    // A revocation locks many grants in no fixed order, so locked grants are skipped to avoid
    // deadlock.
    const locks = { api_keys: '', grants: 'SKIP LOCKED' };
    for (const [name, ifLocked] of Object.entries(locks)) {
      const table = raw(name);
      await this.db.$executeRaw`
        UPDATE ${table} SET last_used_at = greatest(last_used_at, to_timestamp(used.at / 1000))
        FROM (
          SELECT id, at FROM unnest(${ids}::text[], ${times}::float8[]) AS uses (id, at)
          JOIN ${table} USING (id) ORDER BY id FOR NO KEY UPDATE OF ${table} ${raw(ifLocked)}
        ) used WHERE ${table}.id = used.id`;
    }
  }

  async tokenRevokedAt(jti: string): Promise<Date | undefined> {
    return (await this.db.revokedToken.findUnique({ where: { jti } }))?.revokedAt;
  }

  async tokensRevokedAfter(revision: bigint): Promise<string[]> {
    const where = { revision: { gt: revision } };
    const rows = await this.db.revokedToken.findMany({ where, select: { jti: true } });
    return rows.map(({ jti }) => jti);
  }

  async revokeToken(jti: string, revokedAt: Date): Promise<void> {
    const data = { jti, revokedAt, revision: await this.nextRevision() };
    await this.db.revokedToken.create({ data });
  }

  async nextRevision(): Promise<bigint> {
    const data = { keyRevision: { increment: 1 } };
    return (await this.db.gatewayState.update({ where: { id: true }, data })).keyRevision;
  }
}
