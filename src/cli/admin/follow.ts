import { Option, type Command } from 'commander';
import { setTimeout as sleep } from 'node:timers/promises';
import { once } from 'node:events';
import { ApiError, type Reply } from '../../contract/client.js';
import { shellWord } from '../../contract/wording.js';
import { UserError } from '../../platform/errors.js';
import { stringifyJson } from '../../platform/json/json.js';
import { advise, print } from '../terminal.js';
import { connect } from './client.js';
import type { ListOptions } from './command.js';
import { readRange, type RangeOptions } from './times.js';

const POLL_MS = 500;
const RETRY_MS = 2000;
const PAGE_SIZE = 1000;

type FeedRoute = 'feedCalls' | 'feedChanges';
type Item<Route extends FeedRoute> = Reply<Route>['items'][number];

export interface FollowOptions extends ListOptions, RangeOptions {
  follow?: boolean;
}

interface Following<Route extends FeedRoute> {
  route: Route;
  /** A feed has no filters, so they are applied here. */
  isWanted: (item: Item<Route>) => boolean;
  /** Its first line is the header. */
  tableOf: (items: Item<Route>[]) => string[];
}

export function withFollow(command: Command): Command {
  const about =
    'print all that are kept, oldest first, then each new one; --from now skips the old';
  return command.addOption(new Option('--follow', about).conflicts(['to', 'during', 'limit']));
}

/** Whether each field that the filter gives is the item's, or is a list that has it. */
export function matches(item: object, filter: Record<string, string | string[] | undefined>) {
  return Object.entries(filter).every(
    ([field, wanted]) =>
      wanted === undefined ||
      [wanted].flat().includes(String((item as Record<string, unknown>)[field])),
  );
}

/** The gateway is restarting, or its database is away. */
function mayPass(error: unknown): error is Error {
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

/** Prints a feed until it is interrupted. Once it has begun, it waits out the gateway's absence. */
export async function follow<Route extends FeedRoute>(
  options: FollowOptions,
  { route, isWanted, tableOf }: Following<Route>,
): Promise<never> {
  const show = printerOf(options, tableOf);
  const { from } = readRange(options);
  const api = connect(options);
  let after = options.cursor;
  let state: 'starting' | 'following' | 'waiting' = 'starting';
  function leave(): Promise<unknown> {
    if (after) advise(`To go on from here: --follow --cursor ${shellWord(after)}`);
    // Whatever a pipe has yet to take comes before the cursor, so it must not be cut off.
    return new Promise((done) => process.stdout.write('', done));
  }
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => void leave().then(() => process.exit(0)));
  }

  for (;;) {
    try {
      const query = { ...(after ? { after } : { from }), limit: PAGE_SIZE };
      const { items, next } = await api.call<FeedRoute>(route, { query });
      if (state === 'waiting') advise('The gateway answers again.');
      state = 'following';
      show((items as Item<Route>[]).filter((item) => item.at >= (from ?? '') && isWanted(item)));
      after = next;
      if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain');
      if (items.length < PAGE_SIZE) await sleep(POLL_MS);
    } catch (error) {
      if (state === 'starting') throw error;
      if (!mayPass(error)) {
        await leave();
        throw error;
      }
      if (state === 'following') advise(error.message, 'Still trying; nothing will be missed.');
      state = 'waiting';
      await sleep(RETRY_MS);
    }
  }
}
