import { Option, type Command } from 'commander';
import { OUTCOMES, PROTOCOLS, type Protocol } from '../../contract/outcomes.js';
import { PERIOD_MS } from '../../contract/periods.js';
import {
  USAGE_BUCKETS,
  USAGE_GROUPS,
  USAGE_SORTS,
  type CallView,
  type UsageBucket,
  type UsageGroup,
  type UsagePage,
  type UsageRow,
  type UsageSort,
} from '../../contract/schemas/index.js';
import { formatCount, formatMoney } from '../../contract/wording.js';
import { costColumn, table, type Column } from '../table.js';
import { advise, print } from '../terminal.js';
import { connect } from './client.js';
import {
  adminCommand,
  onlyOnce,
  several,
  showList,
  withPaging,
  withRange,
  type ListOptions,
} from './command.js';
import { follow, matches, withFollow, type FollowOptions } from './follow.js';
import { credentialId } from './keys.js';
import { readRange, timeColumn, type RangeOptions } from './times.js';

interface CallFilterOptions extends RangeOptions {
  account?: string;
  subject?: string;
  client?: string;
  credential?: string;
  skill?: string;
  pool?: string;
  plan?: string;
  protocol?: Protocol;
  outcome?: string[];
  billable?: 'true' | 'false';
}

function withCallFilters(command: Command): Command {
  return withRange(command)
    .option('--account <id>', 'only this account', onlyOnce)
    .option('--subject <id>', 'only this person or program', onlyOnce)
    .option('--client <id>', 'only this OAuth client', onlyOnce)
    .option('--credential <id>', "only this key's id or token's jti", onlyOnce)
    .option('--skill <id>', 'only this skill', onlyOnce)
    .option('--pool <pool>', 'only this pool', onlyOnce)
    .option('--plan <plan>', 'only calls made on this plan', onlyOnce)
    .addOption(new Option('--protocol <protocol>', 'only this protocol').choices(PROTOCOLS))
    .addOption(several('--outcome <outcomes>', 'how the call ended', OUTCOMES))
    .addOption(
      new Option('--billable <true|false>', 'only billable calls, or only the others').choices([
        'true',
        'false',
      ]),
    );
}

function callFilterOf(options: CallFilterOptions) {
  const { account, subject, client, skill, pool, plan, protocol, outcome, billable } = options;
  const credential = options.credential && credentialId(options.credential);
  return { account, subject, client, credential, skill, pool, plan, protocol, outcome, billable };
}

const EXAMPLES = [
  'ostiary calls --account acme --from 2h',
  'ostiary calls --credential key_3f9c2a7be41d8065',
  'ostiary calls --outcome failed,unavailable --during today',
  'ostiary calls --outcome rejected,canceled --billable true',
  'ostiary calls --during last-month --format csv > calls.csv',
  'ostiary calls --follow --from now --outcome failed',
];

function taskOf({ taskId, taskStored, outcome }: CallView): string {
  if (taskId === null || (outcome === 'running' && !taskStored)) return '';
  return taskStored ? taskId : 'expired or erased';
}

/** A token's `jti` would widen every table, and is in --json. */
function keyOf({ credential }: CallView): string {
  return credential?.startsWith('key_') ? credential : '';
}

function costOf({ cost, costEstimated }: CallView): string {
  if (costEstimated) return `${formatMoney(cost)} (estimated)`;
  return cost === '0' ? '' : formatMoney(cost);
}

function callsTable(calls: CallView[]): string[] {
  const isShared = calls.some(({ account, subject }) => account !== subject);
  return table(calls, [
    timeColumn(),
    { title: 'ACCOUNT', cell: ({ account }) => account },
    { title: 'SUBJECT', cell: ({ subject }) => (isShared ? subject : ''), optional: true },
    { title: 'KEY', cell: keyOf, optional: true },
    { title: 'SKILL', cell: ({ skill }) => skill },
    {
      title: 'OUTCOME',
      cell: ({ outcome, count }) => (count > 1 ? `${outcome} ×${formatCount(count)}` : outcome),
    },
    {
      title: 'MS',
      cell: ({ durationMs }) => (durationMs === null ? '' : formatCount(durationMs)),
      right: true,
      optional: true,
    },
    { title: 'COST', cell: costOf, right: true, optional: true },
    { title: 'TASK', cell: taskOf, optional: true },
  ]);
}

async function list(options: FollowOptions & CallFilterOptions): Promise<void> {
  if (options.follow) {
    const { plan, pool } = options;
    // A report refuses a misspelt name, which here would only match nothing for ever.
    if (plan || pool)
      await connect(options).call('getUsage', { query: { plan, pool, from: '1m' } });
    const isWanted = (call: CallView) => matches(call, callFilterOf(options));
    return follow(options, { route: 'feedCalls', isWanted, tableOf: callsTable });
  }
  await showList(options, {
    route: 'listCalls',
    query: { ...callFilterOf(options), ...readRange(options) },
    noun: 'calls',
    kept: 'calls',
    show: ({ items }) => print(callsTable(items)),
  });
}

export function addCallsCommand(program: Command): void {
  const calls = adminCommand(program, 'calls', 'List or export the ledger of calls.', EXAMPLES);
  withFollow(withPaging(withCallFilters(calls))).action(list);
}

interface UsageOptions extends ListOptions, CallFilterOptions {
  by?: UsageGroup[];
  bucket?: UsageBucket;
  sort?: UsageSort;
}

const MORE_ROWS = 'There are more rows. Raise --limit, or export all with --format.';
const BUCKET_CHARACTERS = { minute: 16, hour: 16, day: 10, month: 7 };
const MEASURES = [
  ['CALLS', 'calls'],
  ['BILLABLE', 'billable'],
  ['REFUSED', 'refused'],
  ['FAILED', 'failed'],
  ['P50 MS', 'p50Ms'],
  ['P95 MS', 'p95Ms'],
  ['P99 MS', 'p99Ms'],
] as const;

const USAGE_EXAMPLES = [
  'ostiary usage --by account,skill --during last-month --format csv > bill.csv',
  'ostiary usage --by account --sort refused --limit 10',
  'ostiary usage --by skill --bucket hour --from 6h',
];

function usageTable({ items }: UsagePage, { by = [], bucket }: UsageOptions): string[] {
  const columns: Column<UsageRow>[] = [];
  if (bucket) {
    const start = (row: UsageRow): string => row.bucket?.slice(0, BUCKET_CHARACTERS[bucket]) ?? '';
    const title = `${bucket.toUpperCase()} (UTC)`;
    columns.push({ title, cell: (row) => start(row).replace('T', ' ') });
  }
  for (const group of by) {
    columns.push({ title: group.toUpperCase(), cell: (row) => row[group] ?? '-' });
  }
  for (const [title, key] of MEASURES) {
    columns.push({
      title,
      cell: (row) => (row[key] === null ? '-' : formatCount(row[key])),
      right: true,
    });
  }
  return table(items, [...columns, ...costColumn(items)]);
}

async function report(options: UsageOptions): Promise<void> {
  const { from, to } = readRange(options);
  const end = to === undefined ? Date.now() : Date.parse(to);
  const range = { from: from ?? new Date(Math.max(0, end - PERIOD_MS.day)).toISOString(), to };
  const { by: groupBy, bucket, sort } = options;
  await showList(options, {
    route: 'getUsage',
    query: { ...callFilterOf(options), ...range, groupBy, bucket, sort },
    noun: 'rows',
    kept: 'totals',
    show: (page) => {
      print(usageTable(page, options));
      if (page.truncated) advise(MORE_ROWS);
    },
  });
}

export function addUsageCommand(program: Command): void {
  const description = 'Add up calls, refusals, latency and cost (default: the last 24h).';
  const usage = adminCommand(program, 'usage', description, USAGE_EXAMPLES)
    .addOption(several('--by <groups>', 'a row for each', USAGE_GROUPS))
    .addOption(new Option('--bucket <period>', 'a row for each, in UTC').choices(USAGE_BUCKETS))
    .addOption(
      new Option('--sort <measure>', 'largest first, as a single page').choices(USAGE_SORTS),
    );
  withPaging(withCallFilters(usage), 20_000).action(report);
}
