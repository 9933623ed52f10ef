import type { Grant as GrantRow, Prisma } from '../../platform/database/generated/client.js';
import { fromStored, toStored } from '../../platform/database/stored-text.js';
import { parseJson, stringifyJson, type JsonObject } from '../../platform/json/json.js';
import { KeyStore } from '../keys/key-store.js';
import { MAX_IDLE_MS, type Grant } from './grant.js';

export interface GrantFilter {
  account?: string;
  subject?: string;
  /** Made with this key, or with one that was rotated to it. Give `account` too, for the index. */
  keyId?: string;
  isActive?: true;
  /** A grant's place in the list. Only older ones are returned. */
  after?: [createdAt: number, id: string];
  take?: number;
}

type NewGrant = Omit<Grant, 'revokedAt' | 'lastUsedAt' | 'generation' | 'rotations'>;

function grantOf(row: GrantRow): Grant {
  return {
    ...row,
    account: fromStored(row.account),
    subject: fromStored(row.subject),
    claims: row.claims === null ? null : (parseJson(fromStored(row.claims)) as JsonObject),
  };
}

function activeAt(now: number): Prisma.GrantWhereInput[] {
  const recently = { gt: new Date(now - MAX_IDLE_MS) };
  return [
    { revokedAt: null },
    { OR: [{ until: null }, { until: { gt: new Date(now) } }] },
    { OR: [{ lastUsedAt: recently }, { createdAt: recently }] },
  ];
}

/** OAuth grants. `revoke` and `findAndLock` belong in a transaction. */
export class GrantStore {
  constructor(private readonly db: Prisma.TransactionClient) {}

  async find(id: string): Promise<Grant | undefined> {
    const row = await this.db.grant.findUnique({ where: { id: toStored(id) } });
    return row ? grantOf(row) : undefined;
  }

  async findAndLock(id: string): Promise<Grant | undefined> {
    await this.db.$executeRaw`SELECT FROM grants WHERE id = ${id} FOR UPDATE`;
    return this.find(id);
  }

  /** Newest first. A grant whose client never came for its tokens is left out. */
  async list({ account, subject, keyId, isActive, after, take }: GrantFilter): Promise<Grant[]> {
    const older = after && {
      createdAt: { lte: new Date(after[0]) },
      OR: [{ createdAt: { lt: new Date(after[0]) } }, { id: { lt: toStored(after[1]) } }],
    };
    const rows = await this.db.grant.findMany({
      where: {
        account: account && toStored(account),
        subject: subject && toStored(subject),
        keyIds: keyId === undefined ? undefined : { has: toStored(keyId) },
        generation: { gt: 0 },
        AND: isActive && activeAt(Date.now()),
        ...older,
      },
      orderBy: [{ createdAt: 'desc' }, { id: 'desc' }],
      take,
    });
    return rows.map(grantOf);
  }

  /** How many grants a person has made since a time, whatever became of them. */
  countMadeSince(since: Date, account: string, subject: string): Promise<number> {
    const owner = { account: toStored(account), subject: toStored(subject) };
    return this.db.grant.count({ where: { ...owner, createdAt: { gt: since } } });
  }

  async add(grant: NewGrant): Promise<void> {
    const data = {
      ...grant,
      account: toStored(grant.account),
      subject: toStored(grant.subject),
      claims: grant.claims && toStored(stringifyJson(grant.claims)),
    };
    await this.db.grant.create({ data });
  }

  /** Starts the next generation of refresh tokens. */
  async advance(id: string, generation: number, rotations: Date[]): Promise<void> {
    const data = { generation, rotations, lastUsedAt: rotations[0] };
    await this.db.grant.update({ where: { id }, data });
  }

  /** Every replica refuses its tokens within a second. Revoking twice changes nothing. */
  async revoke(id: string): Promise<Grant | undefined> {
    const keys = new KeyStore(this.db);
    await keys.lock();
    await keys.revokeGrants({ id: toStored(id) });
    return this.find(id);
  }
}
