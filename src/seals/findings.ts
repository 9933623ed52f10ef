// What verifying says about each kind of fault.
import type { Finding, SealedTable } from '../contract/schemas/index.js';
import { LATEST_DATE } from './chain.js';
import { idOf, numberOf, type RowEntry, type SealPage } from './pages.js';

const MOST_LISTED = 100;

/** Counts findings, and keeps the first few. */
export class Findings {
  count = 0;
  readonly listed: Finding[] = [];

  add(finding: Finding): void {
    if (this.count++ < MOST_LISTED) this.listed.push(finding);
  }
}

const ROW_FAULTS = {
  changed: 'was changed after it was sealed',
  added: 'has no seal: it was added, or its seal was removed',
  removed: 'was removed, and not by the purge',
  resealed: 'was marked as new after it had been sealed',
  backdated: 'turned up after the rows of its time had been sealed',
} as const;

const NOUNS: Record<SealedTable, string> = {
  calls: 'Call',
  refunds: 'The refund of call',
  changes: 'Change',
};

/** A tampered row may hold a number that is no time at all. */
const timeText = (ms: number): string =>
  Math.abs(ms) <= LATEST_DATE ? new Date(ms).toISOString() : String(ms);

const sealOf = (pageId: string): number | null => Number(/^\d{1,15}/.exec(pageId)?.[0]) || null;

export function rowFinding(
  problem: keyof typeof ROW_FAULTS,
  table: SealedTable,
  entry: RowEntry,
  pageId = '',
): Finding {
  const id = table === 'changes' ? String(numberOf(entry)) : idOf(entry);
  const when = table === 'changes' ? '' : `, dated ${timeText(numberOf(entry))},`;
  const message = `${NOUNS[table]} ${id}${when} ${ROW_FAULTS[problem]}.`;
  return { problem, table, id, seal: sealOf(pageId), message };
}

export function sealFinding(problem: Finding['problem'], seal: number, message: string): Finding {
  return { problem, table: null, id: null, seal, message };
}

export function pageFinding({ id, source, first, last }: SealPage, fault: string): Finding {
  const range = [first, last].map(source === 'changes' ? String : timeText).join(' to ');
  const message = `The list of the ${source} from ${range} (page ${id}) ${fault}.`;
  return { problem: 'seal_broken', table: source, id: null, seal: sealOf(id), message };
}

export function lostPageFinding(id: string, fault: string): Finding {
  const seal = sealOf(id) ?? 0;
  return sealFinding('seal_broken', seal, `A list of rows of seal ${seal} (page ${id}) ${fault}.`);
}
