import { Argument, Option } from 'commander';
import type { AdminClient } from '../../../contract/client.js';
import {
  formatLimits,
  kindsIn,
  LimitError,
  ofKind,
  parseLimits,
  TOTAL,
  WINDOWS,
  type LimitKind,
} from '../../../contract/limits.js';
import { LAYERS, layersOf, overridesOn, replacedLayer } from '../../../contract/overrides.js';
import type { LimitView, OverrideView } from '../../../contract/schemas/index.js';
import { describeLimit, formatMoney, LIMIT_SOURCES } from '../../../contract/wording.js';
import { UserError } from '../../../platform/errors.js';
import { facts, table } from '../../table.js';
import { advise, printAnswer, prose } from '../../terminal.js';
import { IF_MATCH, REASON, UNTIL, type ChangeOptions } from '../toolkit/options.js';
import { endPhrase, readEnd, untilPhrase } from '../toolkit/times.js';

type Pools = { pool: string; limits: LimitView[] }[];

const STATUSES = {
  active: '',
  expired: '; it has ended',
  dormant: '; no effect, as the plan lacks the pool',
  orphaned: '; no effect, as its plan or pool has left the file',
};

/** A pool's limits in a phrase. No limits means no access to a pool, but unlimited for `total`. */
export function limitsPhrase(pool: string, limits: LimitView[] = []): string {
  if (limits.length === 0 && pool !== TOTAL) return 'no access';
  const finite = limits.filter(({ limit }) => limit !== null);
  return finite.map((limit) => describeLimit(limit, 'short')).join(', ') || 'unlimited';
}

export function sourceOf({ source, until }: LimitView): string {
  return LIMIT_SOURCES[source].short + (until === null ? '' : `, until ${endPhrase(until)}`);
}

/** A row for each of a pool's limits. The windows that one source makes unlimited share a row. */
export function limitRows<Limit extends LimitView>(limits: Limit[]) {
  const isLiftedWindow = ({ written }: LimitView): boolean => /^unlimited\/\w+$/.test(written);
  return limits.flatMap((limit) => {
    const lifted = limits.filter((other) => isLiftedWindow(other) && other.source === limit.source);
    if (!lifted.includes(limit)) return [{ ...limit, name: describeLimit(limit, 'short') }];
    if (limit !== lifted.at(-1)) return [];
    const windows = lifted.map(({ window }) => window).join(', ');
    const name = lifted.length === WINDOWS.length ? 'unlimited' : `unlimited/${windows}`;
    return [{ ...limit, name }];
  });
}

export function overridePhrase({ limits, grant, until, status }: OverrideView): string {
  const granted = grant ? ', granting the pool' : '';
  return `${limits.join(', ')}${granted}, ${untilPhrase(until)}${STATUSES[status]}`;
}

export function overrideTable(overrides: (OverrideView & { plan?: string })[]): string[] {
  return table(overrides, [
    { title: 'PLAN', cell: ({ plan = '' }) => plan, optional: true },
    { title: 'POOL', cell: ({ pool }) => pool },
    {
      title: 'OVERRIDE',
      cell: (item) => overridePhrase(item) + (item.reason ? `. Reason: ${item.reason}` : ''),
    },
  ]);
}

function changeRows(pool: string, before?: LimitView[], after?: LimitView[]) {
  const size = (limits: LimitView[] | undefined, kind?: LimitKind): string => {
    if (limits === undefined && pool !== TOTAL) return 'no access';
    const limit = kind && ofKind(limits, kind);
    // The amount, with its unit if it has one.
    return formatMoney(limit?.written.split(/\/| concurrent/)[0] ?? 'unlimited');
  };
  const finite = [...(before ?? []), ...(after ?? [])].filter(({ limit }) => limit !== null);
  return (finite.length > 0 ? kindsIn(finite) : [undefined]).map((kind) => {
    const inForce = kind ? ofKind(after, kind) : after?.[0];
    const source = inForce ? LIMIT_SOURCES[inForce.source].short : '';
    const per = (kind?.window ?? 'any') + (kind?.scope === 'member' ? ', per member' : '');
    return { pool, per, was: size(before, kind), now: size(after, kind), source };
  });
}

/** A table of each limit before and after a change. `before` is undefined for a new account. */
export function limitChanges(before: Pools | undefined, after: Pools): string[] {
  const names = new Set([...after, ...(before ?? [])].map(({ pool }) => pool));
  const limitsOf = (pools: Pools | undefined, name: string): LimitView[] | undefined =>
    pools?.find(({ pool }) => pool === name)?.limits;
  const rows = [...names].flatMap((pool) =>
    changeRows(pool, limitsOf(before, pool), limitsOf(after, pool)),
  );
  return table(rows, [
    { title: 'POOL', cell: ({ pool }) => pool },
    { title: 'PER', cell: ({ per }) => per },
    { title: 'BEFORE', cell: ({ was }) => (before ? was : ''), right: true, optional: true },
    { title: 'NOW', cell: ({ now }) => now, right: true },
    { title: 'FROM', cell: ({ source }) => source, optional: true },
  ]);
}

export interface OverrideOptions extends ChangeOptions {
  pool?: string;
  grant?: boolean;
  beneath?: boolean;
  temporary?: boolean;
  permanent?: boolean;
}

/** On each pool, a plan or an account may have one temporary and one permanent override. */
interface PlanOrAccount {
  pools: Pools;
  overrides: OverrideView[];
}

export const SET_SUMMARY = "Override a pool's limits: for good, or on top with --until.";
const GRANT_KEPT =
  'The earlier override granted the pool, so this one does. --no-grant drops that.';

export const LIMITS_HELP =
  'such as 30/minute, 50 USD/month, 3 concurrent, 5/day per member, unlimited/day or unlimited';

/** The terms of an override, whether it is set or only replayed. */
export const OVERRIDE_OPTIONS = [
  new Option(
    '--pool <pool>',
    'the pool, or total for all together (default: "default", or the only one)',
  ),
  new Option('--grant', 'give the pool even where the plan lacks it'),
  new Option('--no-grant', "drop the earlier override's grant"),
  UNTIL,
];
export const SET_INPUTS = [
  new Argument('<limits...>', LIMITS_HELP),
  ...OVERRIDE_OPTIONS,
  new Option('--beneath', 'replace only the override with no end').conflicts('until'),
  REASON,
  IF_MATCH,
];
export const RESET_INPUTS = [
  new Option('--pool <pool>', 'needed if several have an override'),
  new Option('--temporary', 'drop only the override with an end'),
  new Option('--permanent', 'drop only the override with no end').conflicts('temporary'),
  REASON,
  IF_MATCH,
];

export function resetQuery(options: OverrideOptions) {
  return { only: LAYERS.find((layer) => options[layer]), reason: options.reason };
}

function replacedBy(options: OverrideOptions, holder: PlanOrAccount | undefined, pool: string) {
  const only = replacedLayer(options.until !== undefined, options.beneath);
  return overridesOn(holder?.overrides, pool, only);
}

/** Limits as they were typed: `30/minute 5000/month`, with commas, or as `30 per minute`. */
export function readLimits(words: string[]): string[] {
  const limits = words.join(' ').split(/(?<=[a-z])[\s,]+(?=[\d.]|unlimited)/i);
  try {
    return formatLimits(parseLimits(limits));
  } catch (error) {
    if (error instanceof LimitError) throw new UserError(`The limit: ${error.message}.`);
    throw error;
  }
}

export function readTerms(words: string[], { until, beneath, reason }: OverrideOptions) {
  return { limits: readLimits(words), until: readEnd(until), beneath, reason };
}

export async function choosePool(api: AdminClient, named: string | undefined): Promise<string> {
  if (named !== undefined) return named.trim().normalize();
  const { pools } = await api.call('getGateway');
  const pool = pools.length === 1 ? pools[0] : pools.find((name) => name === 'default');
  if (pool === undefined) throw new UserError(`Name the pool with --pool: ${pools.join(', ')}.`);
  return pool;
}

export function poolToReset(
  owner: string,
  { overrides }: PlanOrAccount,
  named: string | undefined,
) {
  if (named !== undefined) return named.trim().normalize();
  const pools = [...new Set(overrides.map(({ pool }) => pool))];
  if (pools.length === 1) return pools[0]!;
  if (pools.length === 0) throw new UserError(prose(`${owner} has no override.`).join('\n'));
  throw new UserError(`There are several overrides. Name one with --pool: ${pools.join(', ')}.`);
}

/** A new override keeps the old one's grant by default, or callers would lose the pool. */
export function grantFor(
  holder: PlanOrAccount | undefined,
  pool: string,
  options: OverrideOptions,
) {
  const replaced = replacedBy(options, holder, pool);
  return options.grant ?? replaced.some(({ status, grant }) => status === 'active' && grant);
}

function warningsAbout(replaced: OverrideView[], later: OverrideView): string[] {
  const warnings: string[] = [];
  if (later.status === 'dormant') {
    warnings.push(
      `It has no effect now: the plan lacks the pool ${later.pool}. To give the pool, add --grant.`,
    );
  }
  const named = parseLimits(later.limits);
  const unnamed = kindsIn(replaced.flatMap(({ limits }) => parseLimits(limits))).filter(
    (limit) => !ofKind(named, limit) && !named.some(({ liftsAll }) => liftsAll),
  );
  if (unnamed.length > 0) {
    const lost = formatLimits(unnamed);
    warnings.push(
      `This replaced the earlier override, so its ${lost.join(' and ')} no longer applies. ` +
        `To keep it, set them together: ${[...later.limits, ...lost].join(' ')}`,
    );
  }
  if (later.until === null && replaced.some(({ until }) => until !== null)) {
    warnings.push(
      'The earlier override had an end, and this one has none. --until gives it one, ' +
        'and --beneath leaves a temporary override in place.',
    );
  }
  return warnings;
}

interface OverrideChange {
  owner: string;
  pool: string;
  before: PlanOrAccount | undefined;
  after: PlanOrAccount;
  notes?: string[];
}

function layersPhrase(holder: PlanOrAccount | undefined, pool: string): string {
  const layers = overridesOn(holder?.overrides, pool);
  return layers.map(overridePhrase).join('; on top of ') || 'none';
}

function adviceOn({ pool, before, after }: OverrideChange, options: OverrideOptions) {
  const hasEnd = options.until !== undefined;
  const later = layersOf(after.overrides, pool)[hasEnd ? 'temporary' : 'permanent'];
  if (!later) return [];
  const kept = later.grant && options.grant === undefined ? [GRANT_KEPT] : [];
  return [...kept, ...warningsAbout(replacedBy(options, before, pool), later)];
}

export function reportOverride(change: OverrideChange, options: OverrideOptions): void {
  const { owner, pool, before, after, notes = [] } = change;
  const onPool = (item: { pool: string }): boolean => item.pool === pool;
  const summary = facts([
    ['Override before', layersPhrase(before, pool)],
    ['Override now', layersPhrase(after, pool)],
  ]);
  const limits = limitChanges(before?.pools.filter(onPool), after.pools.filter(onPool));
  const place = pool === TOTAL ? 'all pools together' : `pool ${pool}`;
  printAnswer(options, after, [...prose(`${owner}, ${place}`), ...summary], limits);
  // When one layer is reset, the override that is left has not changed.
  advise(...(resetQuery(options).only ? [] : adviceOn(change, options)), ...notes);
}
