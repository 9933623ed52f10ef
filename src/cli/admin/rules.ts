import { Option } from 'commander';
import { readText } from '../../catalog/file/read-file.js';
import { Variables } from '../../catalog/file/variables.js';
import { checkedRules, plainRules } from '../../catalog/rules/rules-text.js';
import { describeMatches, describeScope, describeTrial } from '../../contract/phrases/rules.js';
import type { RuleView, TriedRule } from '../../contract/schemas/index.js';
import { countOf, printable } from '../../contract/wording.js';
import { UserError } from '../../platform/errors.js';
import { invalidSettings } from '../../platform/validation.js';
import { countColumn, table } from '../table.js';
import { advise, print, printJson, StatusLine } from '../terminal.js';
import { connect } from './toolkit/client.js';
import { group, type AdminCommand, type CommonOptions } from './toolkit/command.js';
import { TIME_RANGE, wholeNumber } from './toolkit/options.js';
import { routeCommand } from './toolkit/route-command.js';
import { readRange, zonedTime } from './toolkit/times.js';

const NONE = 'There are no rules. Add them under `rules` in the configuration, and reload.';
const SHOWN_ACCOUNTS = 10;

const list = routeCommand({
  usage: 'list',
  summary: 'Show the rules in force, and how often each has fired.',
  examples: ['ostiary rules', 'ostiary rules list --from 7d'],
  route: 'listRules',
  flags: {
    from: [
      '--from <time>',
      'since when to count (default: 24h)',
      (from) => readRange({ from }).from,
    ],
  },
  show({ from, rules }) {
    if (rules.length === 0) return print([NONE]);
    const lines = table<RuleView>(rules, [
      { title: 'RULE', cell: ({ name }) => name },
      { title: 'ACTION', cell: ({ action }) => action },
      countColumn('FIRED', 'fired'),
      { title: 'LAST', cell: ({ lastFiredAt: at }) => (at ? zonedTime(at) : ''), optional: true },
      { title: 'TAKES', cell: describeScope },
    ]);
    print(lines);
    advise(`Counted since ${zonedTime(from)}.`);
  },
});

/** Only the rules are sent, since the rest of a configuration may hold secrets. */
function rulesIn(path: string): string {
  const text = readText(path);
  if (text === undefined) throw new UserError(`${path} does not exist.`);
  const variables = new Variables(process.env, path);
  const rules = plainRules(text, path, (value, place) => variables.fill(value, place));
  if (variables.problems.length > 0) throw invalidSettings(path, variables.problems);
  try {
    checkedRules(rules, path);
  } catch (error) {
    throw error instanceof UserError ? new UserError(variables.hide(error.message)) : error;
  }
  return JSON.stringify(rules);
}

function describe(rule: TriedRule): string[][] {
  const accounts = table(rule.accounts.slice(0, SHOWN_ACCOUNTS), [
    { title: 'ACCOUNT', cell: ({ account }) => account },
    countColumn('TASKS', 'matches'),
  ]);
  const examples = table(rule.examples, [
    { title: 'NEWEST TASKS', cell: ({ id }) => id },
    { title: 'TIME', cell: ({ createdAt }) => zonedTime(createdAt) },
    { title: 'ACCOUNT', cell: ({ account }) => account },
    { title: 'SKILL', cell: ({ skill }) => skill },
  ]);
  const indented = (lines: string[]) => lines.map((line) => `  ${line}`);
  const heading = printable(`${rule.name}: ${describeMatches(rule)}`);
  return [[heading, ...indented(accounts)], indented(examples)];
}

type TrialOptions = CommonOptions & Parameters<typeof readRange>[0] & { limit?: number };

const tryRules: AdminCommand = {
  usage: 'try <file>',
  summary: "Run a configuration's rules over the stored tasks. Nothing changes.",
  examples: ['ostiary rules try new.yaml', 'ostiary rules try new.yaml --during yesterday --json'],
  inputs: [
    ...TIME_RANGE,
    new Option('--limit <count>', 'how many task ids to give a rule (default: 1000)').argParser(
      wholeNumber(10_000),
    ),
  ],
  async run(path: string, options: TrialOptions) {
    const body = { yaml: rulesIn(path), limit: options.limit, ...readRange(options) };
    const api = connect(options);
    let done = { tasks: 0, fraction: 0 };
    const statusLine = new StatusLine(
      () => `Trying: ${Math.floor(100 * done.fraction)}%, ${countOf(done.tasks, 'task')}`,
    );
    const trial = await api
      .tryRules(body, (progress) => (done = progress))
      .finally(() => statusLine.stop());
    if (options.json) return printJson(trial);
    print(...trial.rules.flatMap(describe));
    advise(describeTrial(trial), 'To read a task: ostiary tasks show ID');
  },
};

export const addRulesCommand = group('rules', 'List the rules, and try new ones.', [
  list,
  tryRules,
]);
