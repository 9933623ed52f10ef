// The purge and forgetting are the only ways in which sealed rows may change. Neither can be used
// to hide tampering:
// - A page's entry is replaced or removed only if its row still matched it before the change.
// - The new seal records each page's digest from before the change, and verification compares that
//   with the digest that the earlier seals gave the page.
import { Injectable } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import type { SealedTable } from '../contract/schemas/index.js';
import { renameCalls } from '../metering/ledger/feed-store.js';
import type { Queryable } from '../metering/policy/policy-tables.js';
import { sql, type Sql } from '../platform/database/sql.js';
import { sweep, type Sweep } from '../platform/database/sweep.js';
import { Chain, type Draft, type Statement } from './chain.js';
import {
  digestOfPage,
  idOf,
  newSalt,
  numberOf,
  pagesAround,
  savePages,
  split,
  type RowEntry,
  type SealPage,
} from './pages.js';
import { entryOf, SEALED_SOURCES, type Source } from './sources.js';

/** Replaces entries in their pages. An empty replacement removes its entry. */
async function amend(
  draft: Draft,
  table: SealedTable,
  replacements: Map<RowEntry, RowEntry>,
  cause: 'purged' | 'forgotten',
): Promise<void> {
  if (replacements.size === 0) return;
  const pages: SealPage[] = [];
  const amended: Statement['amended'] = [];
  for (const found of await pagesAround(draft.db, table, [...replacements.keys()])) {
    const entries = split(found.entries).map((entry) => replacements.get(entry) ?? entry);
    const page = { ...found, salt: newSalt(), entries: entries.join('') };
    if (page.entries === found.entries) continue;
    pages.push(page);
    amended.push([page.id, digestOfPage(found), page.entries ? digestOfPage(page) : null]);
  }
  if (pages.length === 0) return;
  await savePages(draft.db, pages);
  draft.content = { amended, [cause]: replacements.size };
}

/** Computes the current entries of the rows with these numbers and ids, in the order given. */
async function entriesNow(db: Queryable, source: Source, rows: { number: number; id: string }[]) {
  const found = await db.$queryRaw<{ entry: RowEntry }[]>`
    SELECT (SELECT encode(${entryOf(source)}, 'hex') FROM ${source.table}
            WHERE ${source.order} = ${source.valueOf(sql`wanted_number`)}
              AND ${source.id} = wanted_id LIMIT 1) AS entry
    FROM unnest(${rows.map(({ number }) => number)}::bigint[], ${rows.map(({ id }) => id)}::uuid[])
      WITH ORDINALITY AS wanted (wanted_number, wanted_id, nth)
    ORDER BY nth`;
  if (found.some(({ entry }) => !entry))
    throw new Error('A rewrite deleted a row or changed its key');
  return found.map(({ entry }) => entry);
}

@Injectable()
export class Amendments {
  constructor(private readonly chain: Chain) {}

  /** Deletes ledger rows as `sweep` does, and seals each batch. */
  purge(calls: Sweep, signal?: AbortSignal): Promise<number> {
    return sweep(this.chain.database.adminPrisma, calls, {
      signal,
      witness: {
        bytes: entryOf(SEALED_SOURCES.calls),
        around: (deleteBatch) =>
          this.chain.extend(async (draft) => {
            const batch = await deleteBatch(draft.db);
            const removals = new Map(split(batch.witnessed ?? '').map((entry) => [entry, '']));
            await amend(draft, 'calls', removals, 'purged');
            return batch;
          }),
      },
    });
  }

  /**
   * Locks the rows that `choice` selects, lets `change` update them, and seals the result.
   * `choice` is what follows WHERE, with a LIMIT. Resolves to the number of rows chosen.
   */
  rewrite(
    table: SealedTable,
    choice: Sql,
    change: (db: Queryable, isChosen: Sql) => Promise<unknown>,
  ): Promise<number> {
    const source = SEALED_SOURCES[table];
    const isRefusal = table === 'calls' ? sql`refused` : sql`false`;
    return this.chain.extend(async (draft) => {
      const { db } = draft;
      const chosen = await db.$queryRaw<{ place: string; entry: RowEntry; isRefusal: boolean }[]>`
        SELECT ctid::text AS place, encode(${entryOf(source)}, 'hex') AS entry,
               ${isRefusal} AS "isRefusal"
        FROM ${source.table} WHERE ${choice} FOR UPDATE`;
      if (chosen.length === 0) return 0;
      await change(db, sql`ctid = ANY (${chosen.map(({ place }) => place)}::text[]::tid[])`);

      // A refusal's id is a hash of its account and subject, so it would confirm a guess at them.
      const rows = chosen.map(({ entry, isRefusal }) => {
        const oldId = idOf(entry);
        return { number: numberOf(entry), oldId, id: isRefusal ? randomUUID() : oldId };
      });
      await renameCalls(
        db,
        rows.filter(({ id, oldId }) => id !== oldId),
      );
      const entries = await entriesNow(db, source, rows);
      const replacements = new Map(chosen.map(({ entry }, index) => [entry, entries[index]!]));
      await amend(draft, table, replacements, 'forgotten');
      return chosen.length;
    });
  }
}
