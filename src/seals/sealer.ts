import { Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { SEALED_TABLES, type SealedTable } from '../contract/schemas/index.js';
import { DailyTotals } from '../metering/ledger/daily-totals.js';
import { FeedStore } from '../metering/ledger/feed-store.js';
import { Ledger } from '../metering/ledger/ledger.js';
import { WAITING_CHANGES } from '../metering/policy/change-store.js';
import { join, sql, time } from '../platform/database/sql.js';
import { Poller } from '../platform/poller.js';
import { Log } from '../platform/telemetry/log.js';
import { Metrics } from '../platform/telemetry/metrics.js';
import { OutageLog } from '../platform/telemetry/outage-log.js';
import { Chain, type Content, type Draft } from './chain.js';
import { digestOfPage, newSalt, pageId, runsOf, savePages, split } from './pages.js';
import type { Entry, Page } from './pages.js';
import { readSlice } from './slices.js';
import { entryOf, hexOfAll, SOURCES } from './sources.js';

const ROUND_MS = 4000;
const LEAST_PAUSE_MS = 50;
// The longest that a transaction may take between stamping a row and committing it.
const COMMIT_MARGIN_MS = 60_000;
const ALL_SOURCES = Object.values(SOURCES);

const OLDEST_WAITING = sql`least(${join(
  ALL_SOURCES.map(({ oldestWaiting }) => sql`(${oldestWaiting})`),
)})`;

/** The horizon to judge rows by. There is none once the clock has stepped back towards it. */
export const horizonAt = (now: number, horizon: number): number =>
  now < horizon + COMMIT_MARGIN_MS / 2 ? 0 : horizon;

type Rows = [table: SealedTable, entries: Entry[]];

/** Stores the rows' pages, and resolves to what their seal must say. */
async function addPages(
  { db, number }: Draft,
  timely: Rows[],
  late: Rows[] = [],
): Promise<Content> {
  const runs = (rows: Rows[]) =>
    rows.flatMap(([source, entries]) => runsOf(entries).map((run) => ({ ...run, source })));
  const [timelyRuns, lateRuns] = [runs(timely), runs(late)];
  const pages = [...timelyRuns, ...lateRuns].map((run, index): Page => {
    return { ...run, id: pageId(number, index), salt: newSalt(), entries: run.entries.join('') };
  });
  if (pages.length === 0) return {};
  await savePages(db, pages);
  const lateFrom = lateRuns.length > 0 ? timelyRuns.length : undefined;
  return { added: pages.map(digestOfPage), lateFrom };
}

/** Seals rows soon after they are final, and the rows of earlier releases in the background. */
@Injectable()
export class Sealer implements OnApplicationBootstrap, OnModuleDestroy {
  private caughtUpAt = performance.now();
  private hasBacklog = true;
  private readonly pollers: Poller[];

  constructor(
    private readonly chain: Chain,
    private readonly totals: DailyTotals,
    private readonly ledger: Ledger,
    metrics: Metrics,
    log: Log,
  ) {
    const outageLog = new OutageLog(log, { warning: 'Sealing failed; it will be tried again' });
    this.pollers = [
      new Poller({
        poll: (signal) => this.catchUp(signal),
        // Replicas keep to the same beat, so that more of them do not make more seals.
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
    while (hasMore && !signal?.aborted)
      hasMore = await this.chain.extend((draft) =>
        sealSome(draft, this.ledger.takeEarliestStamp()),
      );
    this.caughtUpAt = startedAt;
  }

  /** Seals one slice of the rows that are older than the first seal. Resolves to its size, if any. */
  async sealSomeBacklog(): Promise<number | undefined> {
    const rowCount = await this.chain.extend(async (draft) => {
      const table = SEALED_TABLES.find((name) => draft.backlog?.[name] !== undefined);
      if (!table) return undefined;
      const slice = await readSlice(draft.db, SOURCES[table], draft.backlog![table]!, 0);
      const backlog = { ...draft.backlog, [table]: slice.next };
      const isLeft = Object.values(backlog).some((number) => number !== undefined);
      const content = await addPages(draft, [[table, slice.strays]]);
      draft.content = { ...content, backlog: isLeft ? backlog : undefined };
      return slice.rowCount;
    });
    this.hasBacklog = rowCount !== undefined;
    return rowCount;
  }
}

/** Resolves to whether more rows await their seal. */
async function sealSome(draft: Draft, earliestStamp: number): Promise<boolean> {
  const { db, now } = draft;
  // The clock may also have stepped back and forward again since the last round.
  const horizon = earliestStamp < draft.horizon ? 0 : horizonAt(now, draft.horizon);
  const timely: Rows[] = [];
  const late: Rows[] = [];
  for (const source of ALL_SOURCES) {
    const groups = await db.$queryRaw<{ isLate: boolean; entries: string }[]>`
      WITH ${source.take}
      SELECT at < ${time(horizon)} AS "isLate", ${hexOfAll(entryOf(source))} AS entries
      FROM final GROUP BY 1`;
    for (const { isLate, entries } of groups) {
      (isLate ? late : timely).push([source.name, split(entries)]);
    }
  }
  const [{ oldest, hasMore }] = await db.$queryRaw<[{ oldest: number | null; hasMore: boolean }]>`
    SELECT epoch_ms(${OLDEST_WAITING}) AS oldest,
           EXISTS (SELECT FROM feed_pages WHERE awaits_seal AND feed IN ('calls', 'change'))
           OR EXISTS (SELECT FROM refunds WHERE awaits_seal) AS "hasMore"`;
  const content = await addPages(draft, timely, late);
  if (content.added || horizon < draft.horizon) {
    const reached = Math.min(now, oldest ?? now) - COMMIT_MARGIN_MS;
    draft.content = { ...content, horizon: Math.max(horizon, reached) };
  }
  return hasMore;
}
