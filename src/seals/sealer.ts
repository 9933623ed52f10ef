import { Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { SEALED_TABLES } from '../contract/schemas/index.js';
import { DailyTotals } from '../metering/ledger/daily-totals.js';
import { FeedStore } from '../metering/ledger/feed-store.js';
import { noteStamp, takeEarliestStamp } from '../metering/ledger/stamps.js';
import { WAITING_CHANGES } from '../metering/policy/change-store.js';
import { Poller } from '../platform/poller.js';
import { Log } from '../platform/telemetry/log.js';
import { Metrics } from '../platform/telemetry/metrics.js';
import { OutageLog } from '../platform/telemetry/outage-log.js';
import { Chain } from './chain.js';
import { addRows, sealNewRows } from './new-rows.js';
import { readSlice } from './slices.js';
import { SEALED_SOURCES } from './sources.js';

const ROUND_MS = 4000;
const LEAST_PAUSE_MS = 50;

/** Seals rows soon after they are final, and the rows of earlier releases in the background. */
@Injectable()
export class Sealer implements OnApplicationBootstrap, OnModuleDestroy {
  private caughtUpAt = performance.now();
  private hasBacklog = true;
  /** The number that the next seal had at this replica's last round. */
  private lastRound = 0;
  private readonly pollers: Poller[];

  constructor(
    private readonly chain: Chain,
    private readonly totals: DailyTotals,
    metrics: Metrics,
    log: Log,
  ) {
    const outageLog = new OutageLog(log, { warning: 'Sealing failed; it will be tried again' });
    this.pollers = [
      new Poller({
        poll: (signal) => this.catchUp(signal),
        // Rounds are aligned to the clock, so that more replicas do not make more seals.
        pauseMs: () => ROUND_MS - (Date.now() % ROUND_MS),
        outageLog,
      }),
      new Poller({
        poll: async () => void (await this.sealSomeBacklog()),
        // Leaves the database to the calls for half of the time.
        pauseMs: (lastPollMs) => Math.max(lastPollMs, LEAST_PAUSE_MS),
        isNeeded: () => this.hasBacklog,
        outageLog,
      }),
    ];
    metrics.addGauge(
      'ostiary_seal_lag_seconds',
      'Time since this replica last found that every final row was sealed.',
      (gauge) => gauge.set((performance.now() - this.caughtUpAt) / 1000),
    );
  }

  onApplicationBootstrap(): void {
    for (const poller of this.pollers) poller.start();
  }

  onModuleDestroy(): void {
    for (const poller of this.pollers) void poller.stop();
  }

  /** Seals every row that is final by now. */
  async catchUp(signal?: AbortSignal): Promise<void> {
    const startedAt = performance.now();
    await this.totals.catchUp(signal);
    await new FeedStore(this.chain.database.adminPrisma).takeIn('change', WAITING_CHANGES, signal);
    let hasMore = true;
    while (hasMore && !signal?.aborted) hasMore = await this.sealSome();
    this.caughtUpAt = startedAt;
  }

  /** Seals one slice of the rows that are older than the first seal. Resolves to its size, if any. */
  async sealSomeBacklog(): Promise<number | undefined> {
    const rowCount = await this.chain.extend(async (draft) => {
      const table = SEALED_TABLES.find((name) => draft.backlog?.[name] !== undefined);
      if (!table) return undefined;
      const slice = await readSlice(draft.db, SEALED_SOURCES[table], draft.backlog![table]!, 0);
      const backlog = { ...draft.backlog, [table]: slice.next };
      const isLeft = Object.values(backlog).some((number) => number !== undefined);
      const content = await addRows(draft, [{ source: table, entries: slice.strays }]);
      draft.content = { ...content, backlog: isLeft ? backlog : undefined };
      return slice.rowCount;
    });
    this.hasBacklog = rowCount !== undefined;
    return rowCount;
  }

  private async sealSome(): Promise<boolean> {
    const written = { since: this.lastRound, to: Infinity };
    try {
      return await this.chain.extend((draft) => {
        written.to = takeEarliestStamp();
        this.lastRound = draft.number;
        return sealNewRows(draft, written);
      });
    } catch (error) {
      // The round failed, so its earliest time and its start are restored for the next round.
      noteStamp(written.to);
      this.lastRound = written.since;
      throw error;
    }
  }
}
