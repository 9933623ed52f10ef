import { Option, type Command } from 'commander';
import type { z } from 'zod';
import type { AdminClient, ListRoute, Query, Reply } from '../../../contract/client.js';
import { ROUTES } from '../../../contract/schemas/index.js';
import { reachesPastRetention, retentionPhrase } from '../../../contract/phrases/verdicts.js';
import { formatDuration, shellWord } from '../../../contract/wording.js';
import {
  advise,
  note,
  print,
  printJson,
  prose,
  writeExport,
  type ExportFormat,
} from '../../terminal.js';
import { connect } from './client.js';
import type { AdminCommand, CommandHelp, CommonOptions } from './command.js';
import { wholeNumber } from './options.js';
import { baseType, routeInputs, type Flags } from './route-command.js';
import { rangePhrase, type Range } from './times.js';

export interface ListOptions extends CommonOptions {
  format?: ExportFormat;
  limit?: number;
  cursor?: string;
}

/** Whose retention limits a list. `totals` is the ledger with the daily totals that outlive it. */
type Retained = 'tasks' | 'calls' | 'totals';

/** Says how the times were read, and whether the range reaches back past the retention. */
export async function rangeNotes(api: AdminClient, range: Range, retained?: Retained) {
  if (range.from === undefined && range.to === undefined) return [];
  const notes = [`From ${rangePhrase(range)}.`];
  return retained === undefined
    ? notes
    : [...notes, ...(await retentionNotes(api, range, retained))];
}

export async function retentionNotes(api: AdminClient, range: Range, retained: Retained) {
  if (range.from === undefined && range.to === undefined) return [];
  const gateway = await api.call('getGateway');
  const records = retained === 'totals' ? 'calls' : retained;
  if (!reachesPastRetention(range, gateway, records)) return [];
  const keeps = retentionPhrase(gateway, records, (ms) => formatDuration(ms, 'short'));
  const older =
    retained === 'totals'
      ? 'count only in whole days of UTC, by account, skill, pool and plan'
      : 'are gone, unless a legal hold or a longer retention keeps them';
  return [`${keeps}, so older ones ${older}.`];
}

function pagingOptions(route: ListRoute): Option[] {
  const most = (baseType(ROUTES[route].query.shape.limit) as z.ZodNumber).maxValue!;
  return [
    new Option('--limit <count>', `how many to show, up to ${most}`).argParser(wholeNumber(most)),
    new Option('--cursor <cursor>', 'go on from an earlier page'),
    new Option('--format <format>', 'export every match to stdout')
      .choices(['csv', 'ndjson'])
      .conflicts(['json', 'limit', 'cursor']),
  ];
}

interface ListContext<Name extends ListRoute> {
  api: AdminClient;
  query: Query<Name>;
  command: Command;
}

export interface ListCommand<Name extends ListRoute> extends CommandHelp {
  route: Name;
  flags?: Flags<Name>;
  /** Options that change how the list is shown, and are not sent. */
  inputs?: Option[];
  /** What the items are, in the plural. */
  noun: string;
  retained?: Retained;
  /** Fills in what the flags left out. */
  withDefaults?: (query: Query<Name>) => Query<Name>;
  /** Reads a page, if one plain request does not. */
  read?: (api: AdminClient, query: Query<Name>) => Promise<Reply<Name>>;
  /** Prints a page that has items, unless --json is given. */
  show: (page: Reply<Name>, context: ListContext<Name>) => void | Promise<void>;
}

/** A command that prints one page of a list, or with --format exports every match. */
export function listCommand<Name extends ListRoute>(spec: ListCommand<Name>): AdminCommand {
  const { route, noun, read, withDefaults } = spec;
  const { inputs, readFields } = routeInputs(route, spec.flags);
  async function run(this: Command): Promise<void> {
    const options = this.opts<ListOptions>();
    const { format, json, limit, cursor } = options;
    const given = { ...(readFields(this) as object), format, limit, cursor } as Query<Name>;
    const query = withDefaults?.(given) ?? given;
    const api = connect(options);
    const notes = await rangeNotes(api, query as Range, spec.retained);
    if (format) {
      await writeExport(api.stream(route, { query }), format);
      return advise(...notes);
    }
    const page = await (read ? read(api, query) : api.call(route, { query }));
    const { items, next } = page as Reply<ListRoute>;
    if (json) printJson(page);
    else if (items.length === 0) print([`No ${noun} match.`]);
    else await spec.show(page, { api, query, command: this });

    const more = `There are more ${noun}. Raise --limit, export all with --format, or go on with:`;
    const paging = next === null || json ? [] : [...prose(more), `  --cursor ${shellWord(next)}`];
    note(...prose(...notes), ...paging);
  }
  return { ...spec, inputs: [...inputs, ...pagingOptions(route), ...(spec.inputs ?? [])], run };
}
