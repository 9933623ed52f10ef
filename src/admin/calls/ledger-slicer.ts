import { Injectable } from '@nestjs/common';
import { Database } from '../../database/database.js';
import { toStored } from '../../database/stored-text.js';
import { join, sql } from '../sql.js';
import {
  accountLanes,
  WHOLE_LEDGER,
  within,
  type CallFilter,
  type Lane,
  type Span,
} from './lanes.js';

/**
 * Cuts the ledger into spans of so many rows. Reading it a span at a time keeps each statement
 * short: a long one would stop the embedded database, and hold back a server's cleanup.
 */
@Injectable()
export class LedgerSlicer {
  constructor(private readonly database: Database) {}

  /** From the oldest call to now, or to the newest call if the database's clock is ahead. */
  async extent(): Promise<Span> {
    const [{ oldest, newest }] = await this.database.adminPrisma.$queryRaw<
      [{ oldest: Date | null; newest: Date | null }]
    >`SELECT min(at) AS oldest, max(at) AS newest FROM calls`;
    const to = Math.max(Date.now(), newest?.getTime() ?? 0) + 1;
    return { from: oldest?.getTime() ?? to, to };
  }

  /** The narrowest lanes that hold all of the filter's account, or else the whole ledger. */
  async lanesOf({ account, pool, outcome }: CallFilter): Promise<Lane[]> {
    if (account === undefined) return [WHOLE_LEDGER];
    const meters = await this.database.adminPrisma.meter.findMany({
      where: { account: toStored(account), pool: pool && toStored(pool) },
      select: { pool: true },
    });
    const pools = meters.map((meter) => meter.pool);
    return accountLanes(account, pools, outcome);
  }

  /** The newest part of `span` in which no lane has much over `rows` entries. */
  async newestSlice(lanes: Lane[], span: Span, rows: number): Promise<Span> {
    const floors = lanes.map(
      ({ condition, newestFirst }) => sql`(
        SELECT at FROM calls WHERE ${condition} AND ${within(span)}
        ORDER BY ${newestFirst} OFFSET ${rows} LIMIT 1)`,
    );
    const [{ floor }] = await this.database.adminPrisma.$queryRaw<[{ floor: Date | null }]>`
      SELECT greatest(${join(floors)}) AS floor`;
    return { from: floor?.getTime() ?? span.from, to: span.to };
  }

  /** Spans that cover `span`, newest first. */
  async *slices(
    lanes: Lane[],
    span: Span,
    rows: number,
    signal: AbortSignal,
  ): AsyncGenerator<Span> {
    for (let { to } = span; to > span.from && lanes.length > 0;) {
      signal.throwIfAborted();
      const slice = await this.newestSlice(lanes, { from: span.from, to }, rows);
      yield slice;
      to = slice.from;
    }
  }
}
