import { Injectable } from '@nestjs/common';
import { stringify } from 'yaml';
import { Catalog } from '../../catalog/catalog.js';
import { PERIOD_MS } from '../../contract/periods.js';
import type { Parsed, RuleView } from '../../contract/schemas/index.js';
import { LedgerSlicer, outcomeRanges, within } from '../../metering/ledger/slices.js';
import { Database } from '../../platform/database/database.js';
import { time } from '../../platform/database/sql.js';
import { fromStored } from '../../platform/database/stored-text.js';

const ROWS_PER_SLICE = 10_000;

interface Firings {
  rule: string;
  fired: number;
  lastAt: Date;
}

/** The rules in force, with how often each has fired. */
@Injectable()
export class RuleList {
  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly slicer: LedgerSlicer,
  ) {}

  async list(query: Parsed<'listRules', 'query'>, signal: AbortSignal) {
    const { rules, writtenRules } = this.catalog.current;
    const from = query.from ?? new Date(Date.now() - PERIOD_MS.day);
    const refused = rules.some(({ then }) => then) ? await this.refusalsSince(from, signal) : [];
    const masked = await this.maskedSince(from);
    const views = rules.map((rule, at): RuleView => {
      // Rules are shown as written, with variables unexpanded, since a variable may hold a secret.
      const written = writtenRules[at]!;
      const own = (rule.then ? refused : masked).filter((each) => each.rule === rule.name);
      return {
        name: rule.name,
        action: rule.then ?? 'mask',
        skills: rule.skills ? [...rule.skills.entries] : null,
        when: written.when ?? null,
        mask: written.mask ? [written.mask].flat() : null,
        in: rule.in ?? null,
        yaml: stringify([written], { lineWidth: 0 }),
        fired: own.reduce((total, { fired }) => total + fired, 0),
        lastFiredAt: own[0]?.lastAt.toISOString() ?? null,
      };
    });
    return { from: from.toISOString(), rules: views };
  }

  /**
   * Masks are counted by the hour, so the hour that contains `from` is counted in full if the
   * rule's last match in it came at or after `from`.
   */
  private async maskedSince(from: Date): Promise<Firings[]> {
    const rows = await this.database.adminPrisma.$queryRaw<Firings[]>`
      SELECT rule, sum(count)::float8 AS fired, max(last_at) AS "lastAt" FROM mask_counts
      WHERE hour > ${time(from.getTime() - PERIOD_MS.hour)} AND last_at >= ${time(from.getTime())}
      GROUP BY rule`;
    return rows.map((row) => ({ ...row, rule: fromStored(row.rule) }));
  }

  /** Counts for each rule in each slice of the ledger, newest first. */
  private async refusalsSince(from: Date, signal: AbortSignal): Promise<Firings[]> {
    const firings: Firings[] = [];
    const end = (await this.slicer.extent()).to;
    for (const range of outcomeRanges(['denied', 'approval_required'])!) {
      for (let to = end; to > from.getTime();) {
        signal.throwIfAborted();
        const rest = { from: from.getTime(), to };
        const span = await this.slicer.newestSlice([range], rest, ROWS_PER_SLICE);
        const rows = await this.database.adminPrisma.$queryRaw<Firings[]>`
          SELECT rule, sum(count)::float8 AS fired, max(at) AS "lastAt" FROM calls
          WHERE ${range.condition} AND ${within(span)} AND rule IS NOT NULL GROUP BY rule`;
        firings.push(...rows.map((row) => ({ ...row, rule: fromStored(row.rule) })));
        to = span.from;
      }
    }
    return firings.sort((one, other) => other.lastAt.getTime() - one.lastAt.getTime());
  }
}
