import { Argument } from 'commander';
import { layerOf } from '../../../contract/overrides.js';
import type { AccountPatch, AccountView } from '../../../contract/schemas/index.js';
import { describeRenewal, shellWord } from '../../../contract/wording.js';
import { facts } from '../../table.js';
import { advise, print, printAnswer, prose } from '../../terminal.js';
import { connect } from '../toolkit/client.js';
import { group, type AdminCommand } from '../toolkit/command.js';
import { listCommand } from '../toolkit/list-command.js';
import { IF_MATCH, REASON, UNTIL, wholeNumber, type ChangeOptions } from '../toolkit/options.js';
import { routeCommand } from '../toolkit/route-command.js';
import { readEnd } from '../toolkit/times.js';
import {
  accountReport,
  accountsTable,
  limitTable,
  planPhrase,
  refusalsNow,
} from './account-report.js';
import {
  choosePool,
  grantFor,
  limitChanges,
  overridePhrase,
  poolToReset,
  readTerms,
  reportOverride,
  resetQuery,
  RESET_INPUTS,
  SET_INPUTS,
  SET_SUMMARY,
  type OverrideOptions,
} from './overrides.js';
import { forget } from '../leaving.js';
import { retain } from '../holds.js';

const SUBJECTS_SHOWN = 5;

const list = listCommand({
  usage: 'list',
  summary: 'List accounts with their spend and fullness, newest first.',
  examples: [
    'ostiary accounts --search acme',
    'ostiary accounts --sort spend --month 2027-01',
    'ostiary accounts --sort fullness',
    'ostiary accounts --plan pro --format csv > pro.csv',
  ],
  route: 'listAccounts',
  flags: {
    q: ['--search <text>', 'part of the id, in any case'],
    plan: ['--plan <plan>', 'only those on this plan'],
    suspended: ['--suspended', 'only those that are suspended'],
    month: ['--month <month>', 'spend and fullness in this month, such as 2027-01'],
    sort: ['--sort <figure>', 'highest first'],
  },
  noun: 'accounts',
  show: ({ items }) => print(accountsTable(items)),
});

const show = routeCommand({
  usage: 'show <account>',
  summary: 'Why is it limited? Its plan, limits, use and refusals.',
  examples: ["ostiary accounts show 'auth0|5f7c8ec7'"],
  route: 'getAccount',
  async show(account, api) {
    const busiest = { groupBy: 'subject', sort: 'calls', limit: SUBJECTS_SHOWN } as const;
    const [pools, subjects] = await Promise.all([
      api.call('getUsage', { query: { account: account.id, groupBy: 'pool,outcome' } }),
      api.call('getUsage', { query: { account: account.id, ...busiest } }),
    ]);
    const recent = { byPoolAndOutcome: pools.items, busiestSubjects: subjects.items };
    print(...accountReport(account, recent));
  },
});

function typoWarning({ lastSeenAt }: AccountView): string[] {
  if (lastSeenAt !== null) return [];
  return ['This account has never made a call. If it should have, check the id: it must be exact.'];
}

const warningsAbout = (account: AccountView) => [...typoWarning(account), ...refusalsNow(account)];

const set: AdminCommand = {
  usage: 'set <account>',
  summary: SET_SUMMARY,
  examples: [
    'ostiary accounts set acme 30/minute --until friday --reason "launch week"',
    'ostiary accounts set acme 5/minute 500/day --pool expensive',
    'ostiary accounts set acme 80 USD/month 10 USD/month per member --pool total',
  ],
  inputs: SET_INPUTS,
  async run(id: string, words: string[], options: OverrideOptions) {
    const terms = readTerms(words, options);
    const api = connect(options);
    const pool = await choosePool(api, options.pool);
    // An account can be set up before its first call, so an unknown one is no error.
    const before = await api.find('getAccount', { params: { id } });
    const body = { ...terms, grant: grantFor(before, pool, options) };
    const after = await api.call('setAccountOverride', {
      params: { id, pool },
      body,
      ifMatch: options.ifMatch,
    });
    const notes = warningsAbout(after);
    reportOverride({ owner: `Account ${id}`, pool, before, after, notes }, options);
  },
};

const reset: AdminCommand = {
  usage: 'reset <account>',
  summary: "Drop an override: back to the plan's limits.",
  examples: ['ostiary accounts reset acme', 'ostiary accounts reset acme --temporary'],
  inputs: RESET_INPUTS,
  async run(id: string, options: OverrideOptions) {
    const api = connect(options);
    const before = await api.call('getAccount', { params: { id } });
    const owner = `Account ${id}`;
    const pool = poolToReset(owner, before, options.pool);
    const after = await api.call('deleteAccountOverride', {
      params: { id, pool },
      query: resetQuery(options),
      ifMatch: options.ifMatch,
    });
    reportOverride({ owner, pool, before, after, notes: refusalsNow(after) }, options);
  },
};

function update(id: string, patch: AccountPatch, options: ChangeOptions): Promise<AccountView> {
  const { reason, ifMatch } = options;
  const body = { ...patch, reason };
  return connect(options).call('updateAccount', { params: { id }, body, ifMatch });
}

/** An override that was made for an earlier plan still wins over the new plan's limits. */
function overrideWarnings({ id, overrides }: AccountView): string[] {
  return overrides
    .filter(({ status }) => status === 'active')
    .map((override) => {
      const reset = `${shellWord(id)} --pool ${shellWord(override.pool)} --${layerOf(override)}`;
      return (
        `Its override on ${override.pool} wins over the plan: ${overridePhrase(override)}. ` +
        `To drop it: ostiary accounts reset ${reset}`
      );
    });
}

async function changePlan(id: string, patch: AccountPatch, options: ChangeOptions) {
  const api = connect(options);
  const params = { id };
  const before = await (patch.plan
    ? api.find('getAccount', { params })
    : api.call('getAccount', { params }));
  const after = await update(id, patch, options);
  const summary = facts([
    ['Account', id],
    ['Plan before', before && planPhrase(before)],
    ['Plan now', planPhrase(after)],
  ]);
  printAnswer(options, after, summary, limitChanges(before?.pools, after.pools));
  advise(...overrideWarnings(after), ...warningsAbout(after));
}

const assign: AdminCommand = {
  usage: 'assign <account> <plan>',
  summary: 'Put it on a plan, whatever its tokens say.',
  examples: ['ostiary accounts assign acme pro --until 14d --reason trial'],
  inputs: [REASON, IF_MATCH, UNTIL],
  run: (id: string, plan: string, options: ChangeOptions) =>
    changePlan(id, { plan, planUntil: readEnd(options.until) }, options),
};

const unassign: AdminCommand = {
  usage: 'unassign <account>',
  summary: 'Go back to the plan that its tokens give.',
  examples: ['ostiary accounts unassign acme'],
  inputs: [REASON, IF_MATCH],
  run: (id: string, options: ChangeOptions) => changePlan(id, { plan: null }, options),
};

const renewOn = routeCommand({
  usage: 'renew-on <account>',
  summary: 'Set the day on which its month starts.',
  examples: ['ostiary accounts renew-on acme 15'],
  route: 'updateAccount',
  flags: { renewsOn: new Argument('<day>', 'from 1 to 31').argParser(wholeNumber(31)) },
  show(account) {
    const day = describeRenewal(account.renewsOn);
    print(
      prose(`The month of account ${account.id} now starts on ${day}, in UTC.`),
      limitTable(account),
    );
  },
  warnings: warningsAbout,
});

const suspend = routeCommand({
  usage: 'suspend <account>',
  summary: 'Refuse all of its requests.',
  examples: ['ostiary accounts suspend acme --reason "unpaid invoice"'],
  route: 'updateAccount',
  fixed: { suspended: true },
  show: ({ id }) => print(prose(`Account ${id} is suspended: every request is refused (403).`)),
  warnings: typoWarning,
});

const unsuspend: AdminCommand = {
  usage: 'unsuspend <account>',
  summary: 'Lift its suspension.',
  examples: ['ostiary accounts unsuspend acme'],
  inputs: [REASON, IF_MATCH],
  async run(id: string, options: ChangeOptions) {
    const api = connect(options);
    const before = await api.call('getAccount', { params: { id } });
    const after = before.suspended ? await update(id, { suspended: false }, options) : before;
    const state = before.suspended ? 'is no longer' : 'was not';
    printAnswer(options, after, prose(`Account ${id} ${state} suspended.`));
    advise(...refusalsNow(after));
  },
};

export const addAccountsCommand = group(
  'accounts',
  'See why an account is limited; change its limits or plan; suspend it.',
  [list, show, set, reset, assign, unassign, renewOn, retain, suspend, unsuspend, forget],
);
