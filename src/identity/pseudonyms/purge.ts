import type { PrismaClient } from '../../platform/database/generated/client.js';
import { sql, time } from '../../platform/database/sql.js';
import { KeyStore } from '../keys/key-store.js';

/**
 * Deletes the digests of ids that were forgotten before this time, and whose pseudonym has no use
 * that a limit counts, no suspension and no credits. Such an id is a stranger if it calls again.
 */
export async function purgeForgottenIds(prisma: PrismaClient, before: number): Promise<void> {
  const isNeedless = sql`
    is_finished AND forgotten_at <= ${time(before)}
    AND NOT EXISTS (SELECT FROM usage_days WHERE account = f.account AND f.subject IN ('', subject))
    AND NOT EXISTS (
      SELECT FROM suspended_members WHERE account = f.account AND f.subject IN ('', subject))
    AND NOT (subject = '' AND (
      EXISTS (SELECT FROM accounts WHERE id = f.account AND suspended)
      OR EXISTS (SELECT FROM credits WHERE account = f.account AND NOT is_spent AND ends_at > now())))`;
  const found = await prisma.$queryRaw<unknown[]>`
    SELECT 1 FROM forgotten_ids f WHERE ${isNeedless} LIMIT 1`;
  if (found.length === 0) return;
  await prisma.$transaction(async (db) => {
    await new KeyStore(db).nextRevision();
    await db.$executeRaw`DELETE FROM forgotten_ids f WHERE ${isNeedless}`;
  });
}
