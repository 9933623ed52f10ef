import { Injectable } from '@nestjs/common';
import { PERIOD_MS } from '../../contract/periods.js';
import type { Endings } from '../../contract/phrases/verdicts.js';
import { LedgerSlicer } from '../../metering/ledger/slices.js';
import { Database } from '../../platform/database/database.js';

/** The keys are account ids in their stored form. */
export type EndingsByAccount = Map<string, Endings>;

const ROWS_PER_SLICE = 25_000;
const NONE: Endings = { ended: 0, rejected: 0, cutShort: 0, billable: 0, estimated: 0 };

export function sumEndings(all: Iterable<Endings>): Endings {
  const sum = { ...NONE };
  for (const endings of all) {
    for (const key of Object.keys(NONE) as (keyof Endings)[]) sum[key] += endings[key];
  }
  return sum;
}

export function addEndings(byAccount: EndingsByAccount, account: string, more: Endings): void {
  byAccount.set(account, sumEndings([byAccount.get(account) ?? NONE, more]));
}

/** Counts what the daily totals do not keep: rejections, calls cut short, and estimated charges. */
@Injectable()
export class EndingCounts {
  constructor(
    private readonly database: Database,
    private readonly slicer: LedgerSlicer,
  ) {}

  /** Counts by skill. It reads the ledger row by row, so it goes back one day at most. */
  async since(from: Date, signal: AbortSignal): Promise<Map<string, EndingsByAccount>> {
    const { to } = await this.slicer.extent();
    const span = { from: Math.max(from.getTime(), Date.now() - PERIOD_MS.day), to };
    const bySkill = new Map<string, EndingsByAccount>();
    for await (const { calls } of this.slicer.slices(span, ROWS_PER_SLICE, signal)) {
      const [{ found }] = await this.database.adminPrisma.$queryRaw<[{ found: string | null }]>`
        SELECT json_agg(counts)::text AS found FROM (
          SELECT skill, account, count(*) AS ended,
                 count(*) FILTER (WHERE outcome = 'rejected') AS rejected,
                 count(*) FILTER (WHERE outcome = 'cut_short') AS "cutShort",
                 count(*) FILTER (WHERE is_billable(billable, outcome)) AS billable,
                 count(*) FILTER (WHERE cost_estimated) AS estimated
          FROM ${calls} WHERE NOT refused AND outcome <> 'running' GROUP BY skill, account) counts`;
      const rows = JSON.parse(found ?? '[]') as (Endings & Record<'skill' | 'account', string>)[];
      for (const row of rows) {
        const byAccount = bySkill.get(row.skill) ?? new Map<string, Endings>();
        addEndings(byAccount, row.account, row);
        bySkill.set(row.skill, byAccount);
      }
    }
    return bySkill;
  }
}
