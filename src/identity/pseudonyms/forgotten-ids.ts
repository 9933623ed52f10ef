import type { ForgottenId, Prisma } from '../../platform/database/generated/client.js';

export const PSEUDONYM_PREFIX = 'forgotten-';
export const PSEUDONYM_DIGITS = 24;
export const PSEUDONYM_PATTERN = `${PSEUDONYM_PREFIX}[0-9a-f]{${PSEUDONYM_DIGITS}}`;
const PSEUDONYM = new RegExp(`^${PSEUDONYM_PATTERN}$`);

export const isPseudonym = (id: string): boolean => PSEUDONYM.test(id);

/** A program that calls for itself has its client id as its subject, after any issuer's name. */
export function isOwnClient(subject: string, client: string | null): boolean {
  return client === subject || client === subject.slice(subject.indexOf(':') + 1);
}

/** A replica's copy of the table forgotten_ids. It is kept as recent as the keys, by the key ring. */
export class ForgottenIds {
  rows: ForgottenId[] = [];
  unfinished: ForgottenId[] = [];
  /** By the account's digest, and then the subject's, which is empty for the whole account. */
  byAccount = new Map<string, Map<string, ForgottenId>>();
  /** The digests of all those accounts and members that were themselves forgotten. */
  digests = new Set<string>();
  private version?: string;

  /** Rows are also deleted, so after any change the whole table is read again. */
  async catchUp(db: Prisma.TransactionClient): Promise<void> {
    const summary = await db.forgottenId.aggregate({ _count: true, _max: { revision: true } });
    const version = `${summary._count} ${summary._max.revision}`;
    if (version === this.version) return;
    const rows = await db.forgottenId.findMany();
    this.rows = rows;
    this.unfinished = rows.filter((row) => !row.isFinished);
    this.byAccount = new Map();
    for (const row of rows) {
      const members = this.byAccount.get(row.accountDigest) ?? new Map<string, ForgottenId>();
      this.byAccount.set(row.accountDigest, members.set(row.subjectDigest, row));
    }
    this.digests = new Set(rows.map((row) => row.subjectDigest || row.accountDigest));
    this.version = version;
  }
}
