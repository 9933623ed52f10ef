import type { AdminApi, Query, Reply } from '../api/admin-api.js';
import { writeExport } from '../output/export.js';
import { note, print, printJson, prose } from '../output/print.js';
import { shellWord } from '../output/words.js';
import type { Range } from '../time/read-time.js';
import { length, rangePhrase } from '../time/show-time.js';
import type { ListOptions } from './options.js';

type ListRoute =
  'listPlans' | 'listAccounts' | 'listCalls' | 'listTasks' | 'getUsage' | 'listChanges';

export interface Listing<Name extends ListRoute> {
  route: Name;
  query: Query<Name>;
  /** What the items are, in the plural. */
  noun: string;
  notes?: string[];
  show: (page: Reply<Name>) => void | Promise<void>;
}

/** Says what the times were taken to mean, and whether part of them is past keeping. */
export async function rangeNotes(api: AdminApi, range: Range, kept?: 'tasks' | 'calls') {
  if (range.from === undefined && range.to === undefined) return [];
  const notes = [`From ${rangePhrase(range)}.`];
  return kept === undefined ? notes : [...notes, ...(await retentionNotes(api, range, kept))];
}

export async function retentionNotes(api: AdminApi, range: Range, kept: 'tasks' | 'calls') {
  const earliest = range.from ?? range.to;
  if (earliest === undefined) return [];
  const { now, retention } = await api.call('getGateway');
  const keptMs = retention[`${kept}Ms`];
  // An age that equals the retention is a moment older by the time that it is compared.
  const oldest = Date.parse(now) - keptMs - 60_000;
  if (Date.parse(earliest) >= oldest) return [];
  return [`The gateway keeps ${kept} for ${length(keptMs)}, so older ones are gone.`];
}

/** Prints one page, as a table or JSON, or exports every match. */
export async function showList<Name extends ListRoute>(
  api: AdminApi,
  { format, json, limit, cursor }: ListOptions,
  { route, query: filter, noun, notes = [], show }: Listing<Name>,
): Promise<void> {
  const query = { ...(filter as object), format, limit, cursor } as Query<Name>;
  if (format) {
    await writeExport(api.stream(route, { query }), format);
    return note(...prose(...notes));
  }
  const page = await api.call(route, { query });
  const { items, next } = page as Reply<ListRoute>;
  if (json) printJson(page);
  else if (items.length === 0) print([`No ${noun} match.`]);
  else await show(page);

  const more = `There are more ${noun}. Raise --limit, export all with --format, or go on with:`;
  const paging = next === null || json ? [] : [...prose(more), `  --cursor ${shellWord(next)}`];
  note(...prose(...notes), ...paging);
}
