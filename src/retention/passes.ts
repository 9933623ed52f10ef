// With holds or mixed retentions, old rows remain among those that the purge deletes. To avoid
// reading them at every run, a table gets one pass for each retention in use, and each pass goes on
// from where it last stopped. It also returns to the rows that were not quite due, such as a task
// with a later turn. All passes start afresh when a retention changes or a hold is released.

import { all, sql, raw, time, type Sql } from '../platform/database/sql.js';
import type { Sweep } from '../platform/database/sweep.js';
import { AWAIT_NEW_HOLDS } from '../tasks/legal-holds.js';

const MOST_REVISITED = 10_000;
// This finds any row that was stored behind a pass, as a gateway with a wrong clock could do.
const AFRESH_EVERY_MS = 86_400_000;

export interface Expiring extends Omit<Sweep, 'range'> {
  /** The condition that the first column of `order` is from no later than this time. */
  upTo?: (at: number) => Sql;
  /** The condition of the index, if that is partial. */
  among?: Sql;
  /** A row's retention in milliseconds. */
  retention: Sql;
  isHeld: Sql;
  condition: Sql;
}

export interface Run {
  now: number;
  /** No row will be stored from now on that is older than this. */
  completeUntil: number;
  /** The retentions in use, longest first. */
  retentions: number[];
  /** Whether any row may outlive the shortest retention. */
  isMixed: boolean;
}

export class Passes {
  private readonly marks = new Map<string, { reached: number; revisited: string[] }>();
  private basis = '';

  /**
   * Restarts every pass once a day, and whenever `basis` changes. `basis` is a fingerprint of the
   * settings that decide which rows are kept.
   */
  follow(basis: string, now: number): void {
    const dated = `${Math.floor(now / AFRESH_EVERY_MS)} ${basis}`;
    if (dated !== this.basis) this.marks.clear();
    this.basis = dated;
  }

  /** Resolves to the number of rows deleted. */
  async purge(rows: Expiring, run: Run, remove: (target: Sweep) => Promise<number>) {
    const [name, type] = Object.entries(rows.order)[0]!;
    const upTo = rows.upTo ?? ((at: number) => sql`${raw(name)} <= ${time(at)}`);
    const condition = sql`(${rows.condition} AND NOT ${rows.isHeld})`;
    const target = { ...rows, condition, prelude: AWAIT_NEW_HOLDS };
    const walk = (range: Sql, leftovers?: Sweep['leftovers']) =>
      remove({ ...target, range: all(rows.among, range), leftovers });
    if (!run.isMixed) return walk(upTo(run.now - run.retentions[0]!));

    let deleted = 0;
    let covered: number | undefined;
    for (const retention of run.retentions) {
      const key = `${rows.table} ${name} ${retention}`;
      const mark = this.marks.get(key);
      const [from, to] = [mark?.reached ?? covered, run.now - retention];
      const ranges = [from === undefined ? upTo(to) : sql`NOT ${upTo(from)} AND ${upTo(to)}`];
      if (mark?.revisited.length) {
        ranges.push(sql`${raw(name)} = ANY (${mark.revisited}::text[]::${raw(type)}[])`);
      }
      const left = new Set<string>();
      const leftovers = {
        condition: sql`${rows.retention} <= ${retention}::bigint AND NOT ${rows.isHeld}`,
        note: (value: string) => left.size <= MOST_REVISITED && left.add(value),
      };
      for (const range of ranges) deleted += await walk(range, leftovers);
      covered = Math.min(to, run.completeUntil);
      // If too many rows are left to revisit, the mark stays, and the next run repeats the range.
      if (left.size > MOST_REVISITED) continue;
      this.marks.set(key, { reached: covered, revisited: [...left] });
    }
    return deleted;
  }
}
