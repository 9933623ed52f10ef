import type { Command } from 'commander';
import { AdminApi } from '../api/admin-api.js';
import { print, printJson } from '../output/print.js';
import { accountsTable, accountView } from '../views/accounts.js';
import * as change from './account-changes.js';
import { showList } from './listing.js';
import {
  adminCommand,
  examples,
  listCommand,
  REASON,
  UNTIL,
  withPaging,
  type CommonOptions,
  type ListOptions,
} from './options.js';
import { withOverrideOptions, withResetOptions } from './overrides.js';

interface AccountsOptions extends ListOptions {
  search?: string;
  plan?: string;
  suspended?: boolean;
}

const SUBJECTS_SHOWN = 5;
const EXAMPLES = {
  list: ['ostiary accounts --search acme', 'ostiary accounts --plan pro --format csv > pro.csv'],
  show: ["ostiary accounts show 'auth0|5f7c8ec7'"],
  set: [
    'ostiary accounts set acme 30/minute --until friday --reason "launch week"',
    'ostiary accounts set acme 5/minute 500/day --pool expensive',
  ],
  reset: ['ostiary accounts reset acme'],
  assign: ['ostiary accounts assign acme pro --until 14d --reason trial'],
  unassign: ['ostiary accounts unassign acme'],
  suspend: ['ostiary accounts suspend acme --reason "leaked key"'],
  unsuspend: ['ostiary accounts unsuspend acme'],
};

function list(options: AccountsOptions): Promise<void> {
  const { search: q, plan, suspended } = options;
  return showList(new AdminApi(options), options, {
    route: 'listAccounts',
    query: { q, plan, suspended: suspended ? 'true' : undefined },
    noun: 'accounts',
    show: ({ items }) => print(accountsTable(items)),
  });
}

async function show(id: string, options: CommonOptions): Promise<void> {
  const api = new AdminApi(options);
  const account = await api.call('getAccount', { params: { id } });
  if (options.json) return printJson(account);
  const busiest = { groupBy: 'subject', sort: 'calls', limit: SUBJECTS_SHOWN } as const;
  const [pools, subjects] = await Promise.all([
    api.call('getUsage', { query: { account: id, groupBy: 'pool,outcome' } }),
    api.call('getUsage', { query: { account: id, ...busiest } }),
  ]);
  const recent = { byPoolAndOutcome: pools.items, busiestSubjects: subjects.items };
  print(...accountView(account, recent));
}

export function addAccountsCommand(program: Command): void {
  const accounts = program
    .command('accounts')
    .description('See why an account is limited; change its limits or plan; suspend it.')
    .addHelpText('after', examples(...Object.values(EXAMPLES).flat()));
  const onAccount = (name: keyof typeof EXAMPLES, description: string): Command =>
    adminCommand(accounts, `${name} <account>`, description).addHelpText(
      'after',
      examples(...EXAMPLES[name]),
    );

  withPaging(listCommand(accounts, 'List accounts, newest first.'))
    .option('--search <text>', 'part of the id, in any case')
    .option('--plan <plan>', 'only those on this plan')
    .option('--suspended', 'only those that are suspended')
    .addHelpText('after', examples(...EXAMPLES.list))
    .action(list);
  onAccount('show', 'Why is it limited? Its plan, limits, use and refusals.').action(show);
  withOverrideOptions(
    onAccount('set', "Override a pool's limits. Replaces its earlier override."),
  ).action(change.setOverride);
  withResetOptions(onAccount('reset', "Drop an override: back to the plan's limits.")).action(
    change.resetOverride,
  );
  onAccount('assign', 'Put it on a plan, whatever its tokens say.')
    .argument('<plan>')
    .addOption(UNTIL)
    .addOption(REASON)
    .action(change.assignPlan);
  onAccount('unassign', 'Go back to the plan that its tokens give.')
    .addOption(REASON)
    .action(change.unassignPlan);
  onAccount('suspend', 'Refuse all of its requests.').addOption(REASON).action(change.suspend);
  onAccount('unsuspend', 'Let it in again.').addOption(REASON).action(change.unsuspend);
}
