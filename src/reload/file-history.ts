import { Injectable } from '@nestjs/common';
import { Catalog } from '../catalog/catalog.js';
import type { Snapshot } from '../catalog/snapshot.js';
import { PSEUDONYM_PREFIX } from '../identity/pseudonyms/forgotten-ids.js';
import { ChangeStore } from '../metering/policy/change-store.js';
import { Database } from '../platform/database/database.js';
import { perObject } from '../platform/memo.js';
import { changesBetween, termsOf, type FileTerms } from './file-terms.js';

export type Occasion = 'start' | 'reload' | 'SIGHUP' | 'rollback';

const jsonOf = perObject((snapshot: Snapshot) => JSON.stringify(termsOf(snapshot)));

/**
 * Records how the file's plans, prices and rules change. The database keeps the last recorded
 * terms, so when several replicas read a new file, only the first finds a difference to record.
 */
@Injectable()
export class FileHistory {
  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
  ) {}

  /** Records how this replica's terms differ from the stored ones. A first start records no change. */
  async record(version: string, occasion: Occasion): Promise<void> {
    const terms = jsonOf(this.catalog.current);
    await this.database.adminPrisma.$transaction(async (db) => {
      await db.fileTerms.createMany({ data: { version, terms }, skipDuplicates: true });
      const [last] = await db.$queryRaw<[{ terms: string; version: string }]>`
        SELECT terms, version FROM file_terms FOR UPDATE`;
      if (last.terms === terms && last.version === version) return;
      await db.$executeRaw`UPDATE file_terms SET version = ${version}, terms = ${terms}, recorded_at = now()`;
      // Forgetting may have renamed an id in the stored rules, which is no change of the file.
      if (last.version === version && last.terms.includes(PSEUDONYM_PREFIX)) return;
      const actor = { name: occasion, role: 'gateway', tokenId: version } as const;
      const [before, after] = [last.terms, terms].map((json) => JSON.parse(json) as FileTerms);
      for (const change of changesBetween(before!, after!)) {
        await new ChangeStore(db).add(actor, change);
      }
    });
  }

  /** Whether the stored terms are from another version of the file, and are older than `ageMs`. */
  async isOfAnother(version: string, ageMs: number): Promise<boolean> {
    const rows = await this.database.controlPrisma.$queryRaw<unknown[]>`
      SELECT 1 FROM file_terms
      WHERE version <> ${version} AND epoch_ms(now()) - epoch_ms(recorded_at) > ${ageMs}`;
    return rows.length > 0;
  }
}
