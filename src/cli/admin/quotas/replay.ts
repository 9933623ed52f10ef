import { Argument, InvalidArgumentError, Option } from 'commander';
import { parseDocument } from 'yaml';
import type { AdminClient } from '../../../contract/client.js';
import { costSchema, formatCost } from '../../../contract/costs.js';
import type {
  LimitView,
  ReplayAccount,
  ReplayBody,
  ReplayResult,
  WrittenCost,
} from '../../../contract/schemas/index.js';
import { harmOf, hasRefusals, type Tally } from '../../../contract/verdicts.js';
import {
  countOf,
  describeMissingQuantities,
  formatCostChange,
  formatCount,
  formatDuration,
  formatMoney,
  formatShare,
  shellWord,
} from '../../../contract/wording.js';
import { UserError } from '../../../platform/errors.js';
import { countColumn, facts, table } from '../../table.js';
import { advise, note, print, printJson, prose, StatusLine } from '../../terminal.js';
import { connect } from '../toolkit/client.js';
import { standalone, type CommonOptions } from '../toolkit/command.js';
import { retentionNotes } from '../toolkit/list-command.js';
import { single, TIME_RANGE, wholeNumber } from '../toolkit/options.js';
import { rangePhrase, readEnd, readRange, zonedTime, type RangeOptions } from '../toolkit/times.js';
import {
  choosePool,
  grantFor,
  limitsPhrase,
  LIMITS_HELP,
  OVERRIDE_OPTIONS,
  readLimits,
} from './overrides.js';
import { findPlan } from './plans.js';

type Bill = Pick<ReplayResult, 'costThen' | 'costNow'>;
type Costs = Record<string, WrittenCost>;

const MARKS = '▁▂▃▄▅▆▇█';
const CHART_WIDTH = 60;

const signed = (value: number): string =>
  value > 0 ? `+${formatCount(value)}` : formatCount(value);

function summaryOf(result: ReplayResult): string {
  const { accountsSeen, accountsWorse, accountsBetter } = result;
  const harm = harmOf(result);
  const change = `${formatCount(Math.abs(harm))} ${harm > 0 ? 'more' : 'fewer'}`;
  const calls = harm === 0 ? 'As many calls' : `${change} call${Math.abs(harm) === 1 ? '' : 's'}`;
  const refused = `${calls} would have been refused ${harm === 0 ? 'as' : 'than'} under today's limits.`;
  if (result.account !== null) return refused;
  const share = (count: number): string => (count === 0 ? 'none' : formatCount(count));
  return (
    `${refused} Of ${countOf(accountsSeen, 'account')}, ` +
    `${share(accountsWorse)} would be worse off and ${share(accountsBetter)} better off.`
  );
}

function totals({ attempts, refusedThen, refusedToday, refusedNow }: Tally): string[] {
  const refused = { then: refusedThen, today: refusedToday, now: refusedNow };
  const admitted = {
    then: attempts - refusedThen,
    today: attempts - refusedToday,
    now: attempts - refusedNow,
  };
  const rows = [
    { label: 'Admitted', ...admitted },
    { label: 'Refused', ...refused },
  ];
  const share = (count: number): string =>
    `${formatCount(count)} (${formatShare(count, attempts, 'short')})`;
  return table(rows, [
    { title: countOf(attempts, 'attempt').toUpperCase(), cell: ({ label }) => label },
    { title: 'THEN', cell: ({ then }) => share(then), right: true },
    { title: 'TODAY', cell: ({ today }) => share(today), right: true },
    { title: 'PROPOSED', cell: ({ now }) => share(now), right: true },
    { title: 'CHANGE', cell: ({ today, now }) => signed(now - today), right: true },
  ]);
}

function causes({ refusedBy, limits }: ReplayResult): string[] {
  const phrases = Object.entries(refusedBy).map(([cause, count]) => {
    if (cause === 'plan') return `${formatCount(count)} for having no access`;
    const isProposed = limits.some(({ window, limit }) => window === cause && limit !== null);
    const limit = cause === 'concurrent' ? 'limit on running calls' : `limit per ${cause}`;
    return `${formatCount(count)} by ${isProposed ? 'the' : 'an existing'} ${limit}`;
  });
  return phrases.length === 0 ? [] : prose(`The proposal refuses ${phrases.join(', ')}.`);
}

/** Refusals over time, under today's limits and the proposal's, on one scale. */
function chart({ timeline, bucketMs }: ReplayResult): string[] {
  const active = timeline.slice(
    timeline.findIndex(({ attempts }) => attempts > 0),
    timeline.findLastIndex(({ attempts }) => attempts > 0) + 1,
  );
  const perMark = Math.ceil(active.length / CHART_WIDTH);
  const series = (key: 'refusedToday' | 'refusedNow'): number[] =>
    Array.from({ length: Math.ceil(active.length / perMark) }, (_, index) => {
      const buckets = active.slice(index * perMark, (index + 1) * perMark);
      return buckets.reduce((sum, bucket) => sum + bucket[key], 0);
    });
  const [today, now] = [series('refusedToday'), series('refusedNow')];
  const peak = Math.max(...today, ...now);
  if (active.length < 2 || peak === 0) return [];
  const draw = (counts: number[]): string =>
    counts.map((count) => MARKS[Math.ceil((MARKS.length * count) / peak) - 1] ?? '·').join('');
  const scale = `a mark is ${formatDuration(bucketMs * perMark, 'short')}, █ is ${formatCount(peak)}`;
  return [
    `Refusals from ${zonedTime(active[0]!.at)} on (${scale})`,
    `Today     ${draw(today)}`,
    `Proposed  ${draw(now)}`,
  ];
}

function billTable(result: ReplayResult, unit: string): string[] {
  const isBilled = ({ costThen, costNow }: Bill): boolean => costThen !== '0' || costNow !== '0';
  const accounts = result.account === null ? result.accounts.filter(isBilled) : [];
  const whole = { ...result, account: result.account ?? 'All accounts' };
  return table<Bill & { account: string }>(isBilled(result) ? [whole, ...accounts] : [], [
    { title: `BILL, ${unit}`, cell: ({ account }) => account },
    { title: 'THEN', cell: ({ costThen }) => formatMoney(costThen), right: true },
    { title: 'PROPOSED', cell: ({ costNow }) => formatMoney(costNow), right: true },
    { title: 'CHANGE', cell: (row) => formatCostChange(row.costThen, row.costNow), right: true },
  ]);
}

function remarkOn({ plan, overridden }: ReplayAccount, result: ReplayResult): string {
  if (plan !== result.plan) return `now on ${plan}`;
  return overridden ? 'own override' : '';
}

function accountsTable(result: ReplayResult): string[] {
  const { accountsWorse, accountsBetter } = result;
  const accounts = result.accounts.filter(hasRefusals);
  const lines = table(accounts, [
    { title: 'MOST AFFECTED', cell: ({ account }) => account },
    countColumn('ATTEMPTS', 'attempts'),
    countColumn('REFUSED THEN', 'refusedThen'),
    countColumn('TODAY', 'refusedToday'),
    countColumn('PROPOSED', 'refusedNow'),
    { title: 'CHANGE', cell: (row) => signed(harmOf(row)), right: true },
    {
      title: 'SHARE',
      cell: (row) => formatShare(row.refusedNow, row.attempts, 'short'),
      right: true,
    },
    { title: '', cell: (row) => remarkOn(row, result), optional: true },
  ]);
  const unlisted = accountsWorse + accountsBetter - accounts.length;
  return unlisted > 0 ? [...lines, `… and ${formatCount(unlisted)} more; raise --top.`] : lines;
}

/** `inForce` are the pool's limits today, if the plan or account has the pool. */
function replayView(result: ReplayResult, unit: string, inForce?: LimitView[]): string[][] {
  const { pool } = result;
  const summary = facts([
    ['Plan', result.plan ?? undefined],
    ['Account', result.account ?? undefined],
    ['Pool', pool ?? undefined],
    ['Today', pool === null ? undefined : limitsPhrase(pool, inForce)],
    ['Proposed', pool === null ? undefined : limitsPhrase(pool, result.limits)],
    ['Replayed', rangePhrase(result)],
  ]);
  if (result.attempts === 0) {
    return [summary, prose('The ledger has no attempts to replay. Try another --pool or --from.')];
  }
  return [
    summary,
    prose(summaryOf(result)),
    [...totals(result), ...causes(result)],
    chart(result),
    ...(result.account === null ? [accountsTable(result)] : []),
    billTable(result, unit),
  ];
}

interface ReplayOptions extends CommonOptions, RangeOptions {
  plan?: string;
  account?: string;
  pool?: string;
  grant?: boolean;
  until?: string;
  top?: number;
  cost?: Costs;
}

/** `skill=cost`, with the cost in YAML, as the configuration file has it. */
function addCost(written: string, earlier: Costs = {}): Costs {
  const [, skill, yaml] = /^\s*([^=]+?)\s*=(.+)$/s.exec(written) ?? [];
  const document = parseDocument(yaml ?? '', { schema: 'failsafe' });
  if (skill === undefined || document.errors.length > 0) {
    const measured = "'answer={max: 0.25, per: {usage.tokens: 3/1000000}}'";
    throw new InvalidArgumentError(`Expected a skill and its cost: search=0.002, or ${measured}.`);
  }
  if (Object.hasOwn(earlier, skill)) throw new InvalidArgumentError('The skill is given twice.');
  const { data, error } = costSchema.safeParse(document.toJS());
  if (data) return { ...earlier, [skill]: formatCost(data) };
  const problems = error.issues.map(
    ({ path, message }) => `${['cost', ...path].join('.')}: ${message}.`,
  );
  throw new InvalidArgumentError(problems.join(' '));
}

function replayWithProgress(api: AdminClient, body: ReplayBody): Promise<ReplayResult> {
  let done = { attempts: 0, fraction: 0 };
  const statusLine = new StatusLine(
    () => `Replaying: ${Math.floor(100 * done.fraction)}%, ${countOf(done.attempts, 'attempt')}`,
  );
  return api.replay(body, (progress) => (done = progress)).finally(() => statusLine.stop());
}

function commandToApply(result: ReplayResult, limits: string[], options: ReplayOptions): string {
  const { account, plan, pool } = result;
  const flags = ['--pool', pool!];
  if (options.grant !== undefined) flags.push(options.grant ? '--grant' : '--no-grant');
  if (options.until !== undefined) flags.push('--until', options.until);
  if (options.until !== undefined && options.tz !== 'UTC') flags.push('--tz', options.tz);
  if (options.url !== undefined) flags.push('--url', options.url);
  const owner = account ?? plan!;
  const operands = [owner, ...limits];
  const rest = owner.startsWith('-') ? [...flags, '--', ...operands] : [...operands, ...flags];
  return ['ostiary', account === null ? 'plans' : 'accounts', 'set', ...rest]
    .map(shellWord)
    .join(' ');
}

async function replay(words: string[], options: ReplayOptions): Promise<void> {
  const { plan, account, top, cost: costs } = options;
  if (plan === undefined && account === undefined) {
    throw new UserError(
      'Say whose calls to replay: ostiary replay --plan pro 10/minute, or --account.',
    );
  }
  if (words.length === 0 && !costs) {
    throw new UserError('Say what to try: limits such as 10/minute, or --cost search=0.002.');
  }
  const [limits, range] = [words.length > 0 ? readLimits(words) : undefined, readRange(options)];
  const api = connect(options);
  const pool = limits ? await choosePool(api, options.pool) : options.pool;
  const holder = await (account === undefined
    ? findPlan(api, plan!)
    : api.call('getAccount', { params: { id: account } }));
  const grant = limits && grantFor(holder, pool!, options);
  const temporary = readEnd(options.until) ? true : undefined;
  const result = await replayWithProgress(api, {
    plan,
    account,
    pool,
    limits,
    grant,
    temporary,
    costs,
    top,
    ...range,
  });
  if (options.json) return printJson(result);

  const { unit } = await api.call('getGateway');
  print(...replayView(result, unit, holder.pools.find((inForce) => inForce.pool === pool)?.limits));
  advise(...describeMissingQuantities(result), ...(await retentionNotes(api, range, 'calls')));
  if (result.attempts === 0) return;
  if (limits && result.limits.length === 0) {
    return advise(`The plan lacks the pool ${pool}. To try giving it, add --grant.`);
  }
  note(
    ...prose(
      'This is an estimate: callers might have acted otherwise. Nothing changed; to apply it:',
    ),
    ...(costs ? ["  set the skill's cost in the configuration file, and run: ostiary reload"] : []),
    ...(limits ? [`  ${commandToApply(result, limits, options)}`] : []),
  );
}

export const addReplayCommand = standalone({
  usage: 'replay',
  summary: 'Try limits or prices on past calls (default: the last 7 days).',
  examples: [
    'ostiary replay --plan pro 10/minute',
    'ostiary replay --plan pro 2/minute 200/day --pool expensive --during last-month',
    'ostiary replay --account acme 30/minute --from 2h',
    'ostiary replay --plan pro 50 USD/month --pool total --cost search=0.002',
    "ostiary replay --plan pro --cost 'answer={max: 0.25, per: {usage.tokens: 3/1000000}}'",
  ],
  inputs: [
    new Argument('[limits...]', LIMITS_HELP),
    single('--plan <plan>', "try them as this plan's override"),
    single('--account <id>', "try them as this account's override"),
    ...OVERRIDE_OPTIONS,
    new Option('--cost <skill=cost>', "a skill's price, as in the file; may be repeated").argParser(
      addCost,
    ),
    new Option('--top <count>', 'how many accounts to list (default: 20)').argParser(
      wholeNumber(1000),
    ),
    ...TIME_RANGE,
  ],
  run: replay,
});
