import type { LimitView, ReplayAccount, ReplayResult } from '../../../contract/schemas/index.js';
import { harmOf, hasRefusals, type Tally } from '../../../contract/phrases/verdicts.js';
import {
  countOf,
  describeLimitsEffect,
  formatCostChange,
  formatCount,
  formatDuration,
  formatMoney,
  formatShare,
} from '../../../contract/wording.js';
import { countColumn, facts, table } from '../../table.js';
import { prose } from '../../terminal.js';
import { rangePhrase, zonedTime } from '../toolkit/times.js';
import { limitsPhrase } from './overrides.js';

type Bill = Pick<ReplayResult, 'costThen' | 'costRepriced' | 'costNow'>;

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
    if (cause === 'rule') return `${formatCount(count)} by rules, as it did then`;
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

/** `proposed` is the figure that what was charged is compared with. */
function billTable(result: ReplayResult, unit: string, proposed: 'costRepriced' | 'costNow') {
  const isBilled = (row: Bill): boolean => row.costThen !== '0' || row[proposed] !== '0';
  const accounts = result.account === null ? result.accounts.filter(isBilled) : [];
  const whole = { ...result, account: result.account ?? 'All accounts' };
  return table<Bill & { account: string }>(isBilled(result) ? [whole, ...accounts] : [], [
    { title: `BILL, ${unit}`, cell: ({ account }) => account },
    { title: 'THEN', cell: ({ costThen }) => formatMoney(costThen), right: true },
    { title: 'PROPOSED', cell: (row) => formatMoney(row[proposed]), right: true },
    { title: 'CHANGE', cell: (row) => formatCostChange(row.costThen, row[proposed]), right: true },
  ]);
}

const andMore = (unlisted: number): string[] =>
  unlisted > 0 ? [`… and ${formatCount(unlisted)} more; raise --top.`] : [];

function priceEffect(result: ReplayResult, unit: string): string[][] {
  const listed = result.accounts.filter((row) => row.costRepriced !== row.costThen);
  const bills = billTable(result, unit, 'costRepriced');
  if (bills.length === 0) return [prose('No call was billed, at this price or at the time.')];
  return [
    [...bills, ...andMore(result.accountsRepriced - listed.length)],
    prose(describeLimitsEffect(result, unit) ?? 'Limits make no difference to the bill.'),
  ];
}

/** An account may have changed its plan since, so the fair comparison is with today's limits. */
function limitsBill(result: ReplayResult, unit: string): string[] {
  const bills = billTable(result, unit, 'costNow');
  if (result.costToday === result.costThen) return bills;
  const today = formatMoney(result.costToday, unit);
  return [...bills, ...prose(`With today's limits and prices alone, the bill would be ${today}.`)];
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
  return [...lines, ...andMore(accountsWorse + accountsBetter - accounts.length)];
}

interface Trial {
  unit: string;
  triesLimits: boolean;
  triesPrices: boolean;
  /** The pool's limits today, if the plan or account has the pool. */
  inForce?: LimitView[];
}

export function replayView(result: ReplayResult, trial: Trial): string[][] {
  const { unit, triesLimits, triesPrices, inForce } = trial;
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
  const refusals = [
    prose(summaryOf(result)),
    [...totals(result), ...causes(result)],
    chart(result),
    ...(result.account === null ? [accountsTable(result)] : []),
  ];
  if (!triesPrices) return [summary, ...refusals, limitsBill(result, unit)];
  const changesRefusals = triesLimits || result.accountsWorse + result.accountsBetter > 0;
  return [summary, ...priceEffect(result, unit), ...(changesRefusals ? refusals : [])];
}
