import { SEALED_TABLES } from '../contract/schemas/index.js';
import type { Checkpoint, SealedTable, Verification } from '../contract/schemas/index.js';
import { ChainCheck } from './chain-check.js';
import { LOWEST, type Chain } from './chain.js';
import { Findings, lostPageFinding, pageFinding, rowFinding } from './findings.js';
import { digestOfPage, keyOf, split } from './pages.js';
import type { Sealer } from './sealer.js';
import { readSlice, type SealedSlice } from './slices.js';
import { SEALED_SOURCES } from './sources.js';

export type VerifyProgress = Pick<Verification, 'step' | 'rows' | 'seals'>;
export type Result = VerifyProgress &
  Pick<Verification, 'purged' | 'forgotten' | 'acceptedAt' | 'findingCount' | 'findings'>;

function checkRows(table: SealedTable, slice: SealedSlice, findings: Findings) {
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
  onProgress?: (progress: VerifyProgress) => Promise<void>,
): Promise<Result> {
  let backlog = 0;
  for (let rows; (rows = await sealer.sealSomeBacklog()) !== undefined;) {
    await onProgress?.({ step: 'backlog', rows: (backlog += rows), seals: 0 });
  }
  await sealer.catchUp();

  const findings = new Findings();
  const seals = new ChainCheck(chain, findings, checkpoint);
  let progress: VerifyProgress = { step: 'seals', rows: 0, seals: 0 };
  async function advanceTo(head = 0): Promise<void> {
    while (await seals.advance(head)) await onProgress?.({ ...progress, seals: seals.position });
  }
  const advanceToHead = async () => advanceTo((await chain.head())?.number);
  await advanceToHead();

  const unseen = new Set(seals.pages.keys());
  const reported = new Set<string>();
  function checkPages({ pages }: SealedSlice): void {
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

  async function read(table: SealedTable, first: number): Promise<SealedSlice> {
    const slice = await readSlice(
      chain.database.adminPrisma,
      SEALED_SOURCES[table],
      first,
      seals.horizon,
    );
    await advanceTo(slice.head);
    return slice;
  }

  for (const table of SEALED_TABLES) {
    for (let first: number | undefined = LOWEST; first !== undefined;) {
      let slice = await read(table, first);
      if (slice.strays.length > 0) {
        // If the clock has just stepped back, new rows look like strays until the next round.
        await sealer.catchUp();
        await advanceToHead();
        slice = await read(table, first);
      }
      checkPages(slice);
      checkRows(table, slice, findings);
      first = slice.next;
      progress = { step: table, rows: progress.rows + slice.rowCount, seals: seals.position };
      await onProgress?.(progress);
    }
  }
  for (const id of unseen) {
    if (seals.pages.has(id)) findings.add(lostPageFinding(id, 'was removed'));
  }

  const conclusions = seals.conclusions();
  return {
    ...progress,
    ...seals.amended,
    acceptedAt: seals.acceptedAt === undefined ? null : new Date(seals.acceptedAt).toISOString(),
    findingCount: conclusions.length + findings.count,
    findings: [...conclusions, ...findings.listed],
  };
}
