import type { AdminClient } from '../../../contract/client.js';
import type { PlanView } from '../../../contract/schemas/index.js';
import { LIMIT_SOURCES } from '../../../contract/wording.js';
import { UserError } from '../../../platform/errors.js';
import { table } from '../../table.js';
import { print } from '../../terminal.js';
import { connect } from '../toolkit/client.js';
import { group, type AdminCommand } from '../toolkit/command.js';
import { listCommand } from '../toolkit/list-command.js';
import {
  choosePool,
  grantFor,
  limitRows,
  overrideTable,
  poolToReset,
  readTerms,
  reportOverride,
  resetQuery,
  RESET_INPUTS,
  SET_INPUTS,
  SET_SUMMARY,
  type OverrideOptions,
} from './overrides.js';

function rowsOf({ name, isDefault, inFile, pools }: PlanView) {
  const plan = isDefault ? `${name} (default)` : name;
  const rows = pools.flatMap(({ pool, limits, file }) =>
    limitRows(limits).map((limit) => ({
      plan,
      pool,
      limit: limit.name,
      inFile: limit.source === 'file' ? '' : (file?.join(', ') ?? 'no access'),
      source: LIMIT_SOURCES[limit.source].short,
    })),
  );
  const source = inFile ? 'file' : 'no longer in the file';
  return rows.length > 0 ? rows : [{ plan, pool: '-', limit: 'no access', inFile: '', source }];
}

function plansView(plans: PlanView[]): string[][] {
  const limits = table(plans.flatMap(rowsOf), [
    { title: 'PLAN', cell: ({ plan }) => plan },
    { title: 'POOL', cell: ({ pool }) => pool },
    { title: 'LIMIT', cell: ({ limit }) => limit },
    { title: 'FROM', cell: ({ source }) => source },
    { title: 'THE FILE SAYS', cell: ({ inFile }) => inFile, optional: true },
  ]);
  const overrides = plans.flatMap(({ name, overrides }) =>
    overrides.map((override) => ({ ...override, plan: name })),
  );
  return [limits, overrideTable(overrides)];
}

export async function findPlan(api: AdminClient, written: string): Promise<PlanView> {
  const { items } = await api.call('listPlans');
  const plan = items.find(({ name }) => name === written.trim().normalize());
  if (plan) return plan;
  const known = items.filter(({ inFile }) => inFile).map(({ name }) => name);
  throw new UserError(
    `There is no plan ${JSON.stringify(written)}; expected one of ${known.join(', ')}.`,
  );
}

const list = listCommand({
  usage: 'list',
  summary: 'Show the limits in force, and where each comes from.',
  examples: ['ostiary plans', 'ostiary plans --json'],
  route: 'listPlans',
  noun: 'plans',
  show: ({ items }) => print(...plansView(items)),
});

const set: AdminCommand = {
  usage: 'set <plan>',
  summary: SET_SUMMARY,
  examples: [
    'ostiary plans set pro 10/minute --reason "protect the index"',
    'ostiary plans set pro 50 USD/month 3 concurrent --pool total',
    'ostiary plans set free 5/day --pool expensive --grant --until 7d',
  ],
  inputs: SET_INPUTS,
  async run(name: string, words: string[], options: OverrideOptions) {
    const terms = readTerms(words, options);
    const api = connect(options);
    const [before, pool] = await Promise.all([findPlan(api, name), choosePool(api, options.pool)]);
    const body = { ...terms, grant: grantFor(before, pool, options) };
    const after = await api.call('setPlanOverride', {
      params: { plan: before.name, pool },
      body,
      ifMatch: options.ifMatch,
    });
    reportOverride({ owner: `Plan ${before.name}`, pool, before, after }, options);
  },
};

const reset: AdminCommand = {
  usage: 'reset <plan>',
  summary: "Drop an override: back to the file's.",
  examples: ['ostiary plans reset pro --pool default'],
  inputs: RESET_INPUTS,
  async run(name: string, options: OverrideOptions) {
    const api = connect(options);
    const before = await findPlan(api, name);
    const owner = `Plan ${before.name}`;
    const pool = poolToReset(owner, before, options.pool);
    const after = await api.call('deletePlanOverride', {
      params: { plan: before.name, pool },
      query: resetQuery(options),
      ifMatch: options.ifMatch,
    });
    reportOverride({ owner, pool, before, after }, options);
  },
};

export const addPlansCommand = group('plans', "Show or override each plan's limits.", [
  list,
  set,
  reset,
]);
