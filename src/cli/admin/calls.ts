import type { AdminClient, Query } from '../../contract/client.js';
import { describeApp } from '../../contract/phrases/grants.js';
import { describeRefund } from '../../contract/phrases/credits.js';
import { PERIOD_MS } from '../../contract/periods.js';
import type { CallView, UsageGroup, UsagePage, UsageRow } from '../../contract/schemas/index.js';
import { formatCount, formatLatency, formatMoney } from '../../contract/wording.js';
import { costColumn, countColumn, facts, moneyColumn, table, type Column } from '../table.js';
import { advise, print, prose } from '../terminal.js';
import { credentialId } from './keys.js';
import { group, standalone } from './toolkit/command.js';
import { followableList, type Filter } from './toolkit/follow.js';
import { listCommand } from './toolkit/list-command.js';
import { routeCommand, type Flags } from './toolkit/route-command.js';
import { timeColumn, zonedTime } from './toolkit/times.js';

const CALL_FILTERS: Flags<'listCalls'> = {
  account: ['--account <id>', 'only this account'],
  subject: ['--subject <id>', 'only this person or program'],
  client: ['--client <id>', 'only this OAuth client'],
  credential: ['--credential <id>', 'only this key (with its grants), grant or jti', credentialId],
  skill: ['--skill <id>', 'only this skill'],
  pool: ['--pool <pool>', 'only this pool'],
  plan: ['--plan <plan>', 'only calls made on this plan'],
  protocol: ['--protocol <protocol>', 'only this protocol'],
  outcome: ['--outcome <outcomes>', 'how the call ended'],
  rule: ['--rule <name>', 'only calls that this rule refused'],
  billable: ['--billable <true|false>', 'only billable calls, or only the others'],
};

function taskOf({ taskId, taskStored, outcome }: CallView): string {
  if (taskId === null || (outcome === 'running' && !taskStored)) return '';
  return taskStored ? taskId : 'expired or erased';
}

/** The table is wide, and a task's first call has the task's id, so that is not repeated. */
function idToRefund(call: CallView): string {
  return call.cost === '0' || call.id === taskOf(call) ? '' : call.id;
}

/** Only a key's id is shown. A token's `jti` is too wide for the table; --json has it. */
function keyOf({ credential }: CallView): string {
  return credential?.startsWith('key_') ? credential : '';
}

function outcomeOf({ outcome, count }: CallView): string {
  return count > 1 ? `${outcome} ×${formatCount(count)}` : outcome;
}

function appOf({ client, clientName }: CallView): string {
  return client !== null && clientName !== null ? describeApp({ client, clientName }) : '';
}

/** A key's calls include its grants'. The usage report names those, and every role may read it. */
async function withGrants(api: AdminClient, filter: Filter, calls: CallView[]): Promise<Filter> {
  const credential = String(filter.credential);
  const times = calls
    .filter(({ clientName }) => clientName !== null)
    .map(({ at }) => Date.parse(at));
  if (!credential.startsWith('key_') || times.length === 0) return filter;
  const [from, to] = [Math.min(...times), Math.max(...times) + 1].map((at) =>
    new Date(at).toJSON(),
  );
  const query = { credential, from, to, groupBy: ['credential'], limit: 20_000 };
  const { items } = await api.call('getUsage', { query });
  return { ...filter, credential: [credential, ...items.map((row) => String(row.credential))] };
}

function costOf({ cost, costEstimated }: CallView): string {
  if (costEstimated) return `${formatMoney(cost)} (estimated)`;
  return cost === '0' ? '' : formatMoney(cost);
}

type Charged = Pick<CallView, 'credited' | 'refunded' | 'due'>;

/** No columns if there were neither credits nor refunds, as what is due is then the cost. */
function dueColumns(rows: Charged[]): Column<Charged>[] {
  const parts = (['credited', 'refunded'] as const).filter((key) =>
    rows.some((row) => row[key] !== '0'),
  );
  if (parts.length === 0) return [];
  return [...parts, 'due' as const].map((key) => moneyColumn(key.toUpperCase(), key));
}

function callsTable(calls: CallView[]): string[] {
  const isShared = calls.some(({ account, subject }) => account !== subject);
  return table(calls, [
    timeColumn(),
    { title: 'ACCOUNT', cell: ({ account }) => account },
    { title: 'SUBJECT', cell: ({ subject }) => (isShared ? subject : ''), optional: true },
    { title: 'KEY', cell: keyOf, optional: true },
    { title: 'APP', cell: appOf, optional: true },
    { title: 'SKILL', cell: ({ skill }) => skill },
    { title: 'OUTCOME', cell: outcomeOf },
    { title: 'RULE', cell: ({ rule }) => rule ?? '', optional: true },
    { ...countColumn('MS', 'durationMs'), optional: true },
    { title: 'COST', cell: costOf, right: true, optional: true },
    ...dueColumns(calls),
    { title: 'TASK', cell: taskOf, optional: true },
    { title: 'CALL', cell: idToRefund, optional: true },
  ]);
}

const list = followableList({
  usage: 'list',
  summary: 'List or export the ledger of calls.',
  examples: [
    'ostiary calls --account acme --from 2h',
    'ostiary calls --credential key_3f9c2a7be41d8065',
    'ostiary calls --outcome failed,unavailable --during today',
    'ostiary calls --outcome rejected,canceled --billable true',
    'ostiary calls --during last-month --format csv > calls.csv',
    'ostiary calls --follow --from now --outcome failed',
  ],
  route: 'listCalls',
  flags: CALL_FILTERS,
  noun: 'calls',
  retained: 'calls',
  show: ({ items }) => print(callsTable(items)),
  feed: {
    route: 'feedCalls',
    tableOf: callsTable,
    filterFor: withGrants,
    // The usage report refuses a misspelt plan or pool, which in a feed would just never match.
    async checkFilter(api, { plan, pool }: { plan?: string; pool?: string }) {
      if (plan || pool) await api.call('getUsage', { query: { plan, pool, from: '1m' } });
    },
  },
});

function callFacts(call: CallView, unit: string): string[] {
  const unlessZero = (amount: string) => (amount === '0' ? undefined : formatMoney(amount, unit));
  const quantities = Object.entries(call.quantities ?? {}).map((pair) => pair.join(' '));
  return facts([
    ['Call', call.id],
    ['Time', zonedTime(call.at)],
    ['Account', call.account],
    ['Subject', call.subject],
    ['Client', call.client ?? undefined],
    ['App', appOf(call) || undefined],
    ['Credential', call.credential ?? undefined],
    ['Plan', call.plan ?? undefined],
    ['Skill', `${call.skill}, in the pool ${call.pool}, over ${call.protocol}`],
    ['Outcome', `${outcomeOf(call)}, ${call.billable ? 'billable' : 'not billable'}`],
    ['Rule', call.rule ?? undefined],
    ['Duration', call.durationMs === null ? undefined : formatLatency(call.durationMs)],
    ['Task', taskOf(call) || undefined],
    ['Quantities', quantities.join(', ') || undefined],
    ['Cost', formatMoney(call.cost, unit) + (call.costEstimated ? ' (estimated)' : '')],
    ['Credited', unlessZero(call.credited)],
    ['Due', formatMoney(call.due, unit)],
    ['Refunded', unlessZero(call.refunded)],
  ]);
}

const show = routeCommand({
  usage: 'show <id>',
  summary: "Show a call, and how it was paid for. A task's first call has the task's id.",
  examples: ['ostiary calls show 0b8f6c1e-5d2a-4f7b-9c3e-7a1d4e8b2f60'],
  route: 'getCall',
  show: async (call, api) => print(callFacts(call, (await api.call('getGateway')).unit)),
});

const refund = routeCommand({
  usage: 'refund <id>',
  summary: "Give a call's charge back, once, to where it was paid from.",
  examples: ['ostiary calls refund 0b8f6c1e-5d2a-4f7b-9c3e-7a1d4e8b2f60 --reason "wrong answer"'],
  route: 'refundCall',
  show: async (call, api) =>
    print(prose(describeRefund(call, (await api.call('getGateway')).unit))),
});

export const addCallsCommand = group('calls', 'List, export, show and refund calls.', [
  list,
  show,
  refund,
]);

const MORE_ROWS = 'There are more rows. Raise --limit, or export all with --format.';
const BUCKET_CHARACTERS = { minute: 16, hour: 16, day: 10, month: 7 };
const MEASURES = [
  countColumn('CALLS', 'calls'),
  countColumn('BILLABLE', 'billable'),
  countColumn('REFUSED', 'refused'),
  countColumn('FAILED', 'failed'),
  countColumn('P50 MS', 'p50Ms', '-'),
  countColumn('P95 MS', 'p95Ms', '-'),
  countColumn('P99 MS', 'p99Ms', '-'),
];

function usageTable({ items }: UsagePage, { groupBy = [], bucket }: Query<'getUsage'>): string[] {
  const columns: Column<UsageRow>[] = [];
  if (bucket) {
    const start = (row: UsageRow): string => row.bucket?.slice(0, BUCKET_CHARACTERS[bucket]) ?? '';
    const title = `${bucket.toUpperCase()} (UTC)`;
    columns.push({ title, cell: (row) => start(row).replace('T', ' ') });
  }
  for (const field of groupBy as UsageGroup[]) {
    columns.push({ title: field.toUpperCase(), cell: (row) => row[field] ?? '-' });
  }
  return table(items, [...columns, ...MEASURES, ...costColumn(items), ...dueColumns(items)]);
}

const usage = listCommand({
  usage: 'usage',
  summary: 'Add up calls, refusals, latency and cost (default: the last 24h).',
  examples: [
    'ostiary usage --by account,skill --during last-month --format csv > bill.csv',
    'ostiary usage --by account --sort refused --limit 10',
    'ostiary usage --by skill --bucket hour --from 6h',
  ],
  route: 'getUsage',
  flags: {
    groupBy: ['--by <groups>', 'a row for each'],
    bucket: ['--bucket <period>', 'a row for each, in UTC'],
    sort: ['--sort <measure>', 'largest first, as a single page'],
    ...CALL_FILTERS,
  },
  noun: 'rows',
  retained: 'totals',
  withDefaults(query) {
    const end = query.to === undefined ? Date.now() : Date.parse(query.to);
    const dayBefore = new Date(Math.max(0, end - PERIOD_MS.day)).toISOString();
    return { ...query, from: query.from ?? dayBefore };
  },
  show(page, { query }) {
    print(usageTable(page, query));
    if (page.truncated) advise(MORE_ROWS);
  },
});

export const addUsageCommand = standalone(usage);
