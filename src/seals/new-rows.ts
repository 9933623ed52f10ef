// What one seal says about the rows that it takes in.
// - A seal's horizon is a time before which every row has been sealed. A new row from before it is
//   late: it is sealed on a page apart, and `verify` reports it as back-dated.
// - The horizon moves back with the database's clock, so that a step of it makes no row late.
import type { SealedTable } from '../contract/schemas/index.js';
import { join, sql, time } from '../platform/database/sql.js';
import type { SealContent, Draft, Statement } from './chain.js';
import { digestOfPage, latePageId, newSalt, pageId, pageWithRoom } from './pages.js';
import { runsOf, savePages, split, type RowEntry, type SealPage } from './pages.js';
import { entryOf, hexOfAll, SEALED_SOURCES } from './sources.js';

// The time that a transaction is given between stamping a row and committing it.
const COMMIT_MARGIN_MS = 60_000;
const ALL_SOURCES = Object.values(SEALED_SOURCES);

const OLDEST_WAITING = sql`least(${join(
  ALL_SOURCES.map(({ oldestWaiting }) => sql`(${oldestWaiting})`),
)})`;

interface Rows {
  source: SealedTable;
  entries: RowEntry[];
}

const runsIn = (groups: Rows[]) =>
  groups.flatMap(({ source, entries }) => runsOf(entries).map((run) => ({ ...run, source })));

function newPage(id: string, run: ReturnType<typeof runsIn>[number]): SealPage {
  return { ...run, id, salt: newSalt(), entries: run.entries.join('') };
}

/**
 * Lists rows on pages. A few rows join a page that has room. Otherwise light traffic would make a
 * page every few seconds, and verifying has to keep every page's digest in memory.
 */
export async function addRows({ db, number }: Draft, groups: Rows[]): Promise<SealContent> {
  const pages: SealPage[] = [];
  const added: string[] = [];
  const amended: Statement['amended'] = [];
  for (const run of runsIn(groups)) {
    const found = await pageWithRoom(db, run.source, run.entries);
    const page = newPage(found?.id ?? pageId(number, added.length), run);
    if (found) {
      page.entries = found.entries + page.entries;
      page.first = Math.min(found.first, page.first);
      page.last = Math.max(found.last, page.last);
      amended.push([page.id, digestOfPage(found), digestOfPage(page)]);
    } else {
      added.push(digestOfPage(page));
    }
    pages.push(page);
  }
  await savePages(db, pages);
  return { ...(added.length > 0 && { added }), ...(amended.length > 0 && { amended }) };
}

async function addLateRows({ db, number }: Draft, groups: (Rows & { earliest: number })[]) {
  if (groups.length === 0) return undefined;
  const pages = runsIn(groups).map((run, index) => newPage(latePageId(number, index), run));
  await savePages(db, pages);
  const earliest = Math.min(...groups.map((group) => group.earliest));
  return { pages: pages.map(digestOfPage), earliest };
}

async function takeRows({ db }: Draft, horizon: number) {
  const groups = [];
  for (const source of ALL_SOURCES) {
    const found = await db.$queryRaw<{ isLate: boolean; earliest: number; entries: string }[]>`
      WITH ${source.take}
      SELECT at < ${time(horizon)} AS "isLate", greatest(epoch_ms(min(at)), 0) AS earliest,
             ${hexOfAll(entryOf(source))} AS entries
      FROM final GROUP BY 1`;
    for (const group of found) {
      groups.push({ ...group, source: source.name, entries: split(group.entries) });
    }
  }
  return groups;
}

/**
 * Seals a batch of final rows, and resolves to whether more are waiting. `written` has the earliest
 * time of the rows that this replica has written since its last round.
 */
export async function sealNewRows(
  draft: Draft,
  written: NonNullable<Statement['clockStep']>,
): Promise<boolean> {
  const { db, now } = draft;
  const isClockBehind = now < draft.horizon + COMMIT_MARGIN_MS / 2;
  // The clock may also have stepped back and forward again between two rounds.
  const clockStep = written.to < draft.horizon ? written : undefined;
  const horizon = isClockBehind ? 0 : Math.min(draft.horizon, written.to);
  const groups = await takeRows(draft, horizon);
  const [{ oldest, hasMore }] = await db.$queryRaw<[{ oldest: number | null; hasMore: boolean }]>`
    SELECT epoch_ms(${OLDEST_WAITING}) AS oldest,
           EXISTS (SELECT FROM feed_pages WHERE awaits_seal AND feed IN ('calls', 'change'))
           OR EXISTS (SELECT FROM refunds WHERE awaits_seal) AS "hasMore"`;
  if (groups.length === 0 && horizon === draft.horizon) return hasMore;

  const timely = groups.filter(({ isLate }) => !isLate);
  const late = groups.filter(({ isLate }) => isLate);
  draft.content = {
    ...(await addRows(draft, timely)),
    late: await addLateRows(draft, late),
    clockStep,
    horizon: Math.max(horizon, Math.min(now, oldest ?? now) - COMMIT_MARGIN_MS),
  };
  return hasMore;
}
