import { SEALED_TABLES } from '../contract/schemas/index.js';
import type { Checkpoint, SealedTable, Verification } from '../contract/schemas/index.js';
import { ChainCheck } from './chain-check.js';
import { LOWEST, type Chain } from './chain.js';
import { Findings, lostPageFinding, pageFinding, rowFinding } from './findings.js';
import { digestOfPage, keyOf, split } from './pages.js';
import type { Sealer } from './sealer.js';
import { readSlice, type Slice } from './slices.js';
import { SOURCES } from './sources.js';

export type Progress = Pick<Verification, 'step' | 'rows' | 'seals'>;
export type Result = Progress &
  Pick<Verification, 'purged' | 'forgotten' | 'acceptedAt' | 'findingCount' | 'findings'>;

function checkRows(table: SealedTable, slice: Slice, findings: Findings) {
  const { strays, unmatched, repeated, keys } = slice;
  for (const entry of repeated) findings.add(rowFinding('resealed', table, entry));
  const present = unmatched.size > 0 ? keys() : new Set();
  for (const [entry, pageId] of unmatched) {
    const problem = present.has(keyOf(entry)) ? 'changed' : 'removed';
    findings.add(rowFinding(problem, table, entry, pageId));
  }
  const changed = new Set([...unmatched.keys()].map(keyOf));
  for (const entry of strays) {
    if (!changed.has(keyOf(entry))) findings.add(rowFinding('added', table, entry));
  }
}

/** Checks every seal, page and row, in short statements, while the gateway goes on working. */
export async function verify(
  chain: Chain,
  sealer: Sealer,
  checkpoint?: Checkpoint,
  onProgress?: (progress: Progress) => Promise<void>,
): Promise<Result> {
  let backlog = 0;
  for (let rows; (rows = await sealer.sealSomeBacklog()) !== undefined;) {
    await onProgress?.({ step: 'backlog', rows: (backlog += rows), seals: 0 });
  }
  await sealer.catchUp();

  const findings = new Findings();
  const seals = new ChainCheck(chain, findings, checkpoint);
  const head = (await chain.head())?.number ?? 0;
  while (await seals.advance(head)) {
    await onProgress?.({ step: 'seals', rows: 0, seals: seals.position });
  }

  const unseen = new Set(seals.pages.keys());
  const reported = new Set<string>();
  function checkPages({ pages }: Slice): void {
    for (const page of pages) {
      unseen.delete(page.id);
      const expected = seals.pages.get(page.id);
      const isIntact = expected === digestOfPage(page);
      if ((isIntact && !seals.latePages.has(page.id)) || reported.has(page.id)) continue;
      // A page may reach into several slices.
      reported.add(page.id);
      if (!isIntact) findings.add(pageFinding(page, expected ? 'was altered' : 'has no seal'));
      for (const entry of isIntact ? split(page.entries) : []) {
        findings.add(rowFinding('backdated', page.source, entry, page.id));
      }
    }
  }

  let rows = 0;
  for (const table of SEALED_TABLES) {
    for (let first: number | undefined = LOWEST; first !== undefined;) {
      const slice = await readSlice(
        chain.database.adminPrisma,
        SOURCES[table],
        first,
        seals.horizon,
      );
      while (await seals.advance(slice.head));
      checkPages(slice);
      checkRows(table, slice, findings);
      rows += slice.rowCount;
      first = slice.next;
      await onProgress?.({ step: table, rows, seals: seals.position });
    }
  }
  for (const id of unseen) {
    if (seals.pages.has(id)) findings.add(lostPageFinding(id, 'was removed'));
  }

  const conclusions = seals.conclusions();
  return {
    step: 'changes',
    rows,
    seals: seals.position,
    ...seals.amended,
    acceptedAt: seals.acceptedAt === undefined ? null : new Date(seals.acceptedAt).toISOString(),
    findingCount: conclusions.length + findings.count,
    findings: [...conclusions, ...findings.listed],
  };
}
