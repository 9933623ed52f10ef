import { Option, type Command } from 'commander';
import { setTimeout as sleep } from 'node:timers/promises';
import { once } from 'node:events';
import {
  ApiError,
  type AdminClient,
  type ListRoute,
  type Reply,
} from '../../../contract/client.js';
import { shellWord } from '../../../contract/wording.js';
import { UserError } from '../../../platform/errors.js';
import { stringifyJson } from '../../../platform/json/json.js';
import { advise, print } from '../../terminal.js';
import { connect } from './client.js';
import type { AdminCommand } from './command.js';
import { listCommand, type ListCommand, type ListOptions } from './list-command.js';
import { routeInputs } from './route-command.js';
import type { Range } from './times.js';

const POLL_MS = 500;
const RETRY_MS = 2000;
const PAGE_SIZE = 1000;

type FeedRoute = 'feedCalls' | 'feedChanges';
type Item<Route extends FeedRoute> = Reply<Route>['items'][number];

export type Filter = Record<string, string | string[] | undefined>;

interface Feed<Route extends FeedRoute> {
  route: Route;
  /** A feed has no filters, so the command applies them. The default is `matches`. */
  isWanted?: (item: Item<Route>, filter: Filter) => boolean;
  /** The filter for one page, if the gateway has to be asked what it covers. */
  filterFor?: (api: AdminClient, filter: Filter, items: Item<Route>[]) => Promise<Filter>;
  /** Throws if the filter can never match. */
  checkFilter?: (api: AdminClient, filter: Filter) => Promise<unknown>;
  /** The first line of the table must be its header. */
  tableOf: (items: Item<Route>[]) => string[];
}

const FOLLOW = new Option(
  '--follow',
  'print all that are kept, oldest first, then each new one; --from now skips the old',
).conflicts(['to', 'during', 'limit']);

/** Whether each of the item's filtered fields has one of the wanted values. */
export function passesFilter(item: object, filter: Filter) {
  return Object.entries(filter).every(
    ([field, wanted]) =>
      wanted === undefined ||
      [wanted].flat().includes(String((item as Record<string, unknown>)[field])),
  );
}

/** Whether a retry may succeed, as when the gateway is restarting or its database is down. */
function isTransient(error: unknown): error is Error {
  if (!(error instanceof ApiError)) return error instanceof UserError;
  const { fault } = error;
  if (fault.code === 'refused') return fault.problem.status >= 500;
  return fault.code === 'not_the_api' ? fault.response.status >= 500 : fault.code === 'cut_off';
}

function printerOf<Row>({ json, format }: ListOptions, tableOf: (rows: Row[]) => string[]) {
  if (format === 'csv') throw new UserError('--follow cannot print CSV. Use --format ndjson.');
  if (json || format) return (rows: Row[]) => print(rows.map((row) => stringifyJson(row)));
  let lastHeader: string | undefined;
  return (rows: Row[]) => {
    const lines = tableOf(rows);
    print(lines[0] === lastHeader ? lines.slice(1) : lines);
    lastHeader = lines[0] ?? lastHeader;
  };
}

/** Prints a feed until it is interrupted. After the first page, it retries through outages. */
async function follow<Route extends FeedRoute>(
  { route, isWanted = passesFilter, filterFor, checkFilter, tableOf }: Feed<Route>,
  { from, ...filter }: Filter & Range,
  options: ListOptions,
): Promise<never> {
  const show = printerOf(options, tableOf);
  const api = connect(options);
  await checkFilter?.(api, filter);
  let after = options.cursor;
  let state: 'starting' | 'following' | 'waiting' = 'starting';
  function leave(): Promise<unknown> {
    if (after) advise(`To go on from here: --follow --cursor ${shellWord(after)}`);
    // The cursor is past every printed row, so stdout must be flushed before the process exits.
    return new Promise((done) => process.stdout.write('', done));
  }
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => void leave().then(() => process.exit(0)));
  }

  for (;;) {
    try {
      const query = { ...(after ? { after } : { from }), limit: PAGE_SIZE };
      const { items, next } = await api.call<FeedRoute>(route, { query });
      const wanted = (await filterFor?.(api, filter, items)) ?? filter;
      if (state === 'waiting') advise('The gateway answers again.');
      state = 'following';
      show(
        (items as Item<Route>[]).filter(
          (item) => item.at >= (from ?? '') && isWanted(item, wanted),
        ),
      );
      after = next;
      if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain');
      if (items.length < PAGE_SIZE) await sleep(POLL_MS);
    } catch (error) {
      if (state === 'starting') throw error;
      if (!isTransient(error)) {
        await leave();
        throw error;
      }
      if (state === 'following') advise(error.message, 'Still trying; nothing will be missed.');
      state = 'waiting';
      await sleep(RETRY_MS);
    }
  }
}

/** A list command that, with --follow, prints a feed of the same items instead. */
export function followableList<Name extends ListRoute, Route extends FeedRoute>(
  spec: ListCommand<Name> & { feed: Feed<Route> },
): AdminCommand {
  const list = listCommand({ ...spec, inputs: [FOLLOW] });
  const { readFields } = routeInputs(spec.route, spec.flags);
  function run(this: Command) {
    if (!this.getOptionValue('follow')) return list.run.call(this);
    return follow(spec.feed, readFields(this) as Filter, this.opts());
  }
  return { ...list, run };
}
