import { Argument } from 'commander';
import { describeAddition, describeVoiding } from '../../contract/phrases/credits.js';
import type { CreditView } from '../../contract/schemas/index.js';
import { parseDuration } from '../../contract/times.js';
import { formatMoney, shellWord } from '../../contract/wording.js';
import { facts, moneyColumn, table } from '../table.js';
import { print, prose } from '../terminal.js';
import { group } from './toolkit/command.js';
import { UNTIL } from './toolkit/options.js';
import { routeCommand } from './toolkit/route-command.js';
import { endPhrase, readEnd, zonedTime } from './toolkit/times.js';

function creditsTable(credits: CreditView[]): string[] {
  return table(credits, [
    { title: 'ID', cell: ({ id }) => id },
    { title: 'ADDED', cell: ({ addedAt }) => zonedTime(addedAt) },
    moneyColumn('AMOUNT', 'amount'),
    moneyColumn('SPENT', 'spent'),
    moneyColumn('LEFT', 'left'),
    { title: 'STATUS', cell: ({ status }) => status },
    { title: 'UNTIL', cell: ({ until }) => (until ? endPhrase(until) : ''), optional: true },
  ]);
}

const list = routeCommand({
  usage: 'list <account>',
  summary: "Show an account's balance and credits.",
  examples: ['ostiary credits acme'],
  route: 'listCredits',
  flags: { cursor: ['--cursor <cursor>', 'go on from an earlier page'] },
  async show({ balance, held, items }, api) {
    const { unit } = await api.call('getGateway');
    const summary = facts([
      ['Balance', formatMoney(balance, unit)],
      ['Held by running calls', held === '0' ? undefined : formatMoney(held, unit)],
    ]);
    print(summary, creditsTable(items));
  },
  warnings: ({ next }) => (next ? [`There are older credits: --cursor ${shellWord(next)}`] : []),
});

/** A length is sent as it is written, or a repeat with the same --id would have other terms. */
const readExpiry = (written: string) => (parseDuration(written) ? written : readEnd(written));

const add = routeCommand({
  usage: 'add <account>',
  summary: "Add credits, which pay for calls once the month's total budget is spent.",
  examples: [
    'ostiary credits add acme 20',
    'ostiary credits add acme 5 --until 90d --id order-1042 --reason "welcome offer"',
  ],
  route: 'addCredits',
  flags: {
    amount: new Argument('<amount>', "in the gateway's unit"),
    until: [UNTIL.flags, UNTIL.description, readExpiry],
    id: ['--id <id>', "such as an order's; a repeat with the same id adds nothing"],
  },
  async show(credit, api) {
    const { unit } = await api.call('getGateway');
    print(prose(describeAddition(credit, unit)), creditsTable([credit]));
  },
  warnings: ({ warnings }) => warnings.map((text) => `Warning: ${text}`),
});

const voidCredits = routeCommand({
  usage: 'void <account> <id>',
  summary: 'Take away what is left of one addition of credits.',
  examples: ['ostiary credits void acme order-1042 --reason "charged back"'],
  route: 'voidCredits',
  async show(credit, api) {
    const { unit } = await api.call('getGateway');
    print(prose(describeVoiding(credit, unit)));
  },
});

export const addCreditsCommand = group('credits', "Show, add and void an account's credits.", [
  list,
  add,
  voidCredits,
]);
