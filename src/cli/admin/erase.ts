import type { AdminClient } from '../../contract/client.js';
import { countOf, describeErasable, printable } from '../../contract/wording.js';
import { UserError } from '../../platform/errors.js';
import { advise, print, printJson, prose } from '../terminal.js';
import { connect } from './toolkit/client.js';
import type { AdminCommand, CommonOptions } from './toolkit/command.js';
import { confirm, mustConfirm, YES } from './toolkit/confirm.js';
import { REASON, single } from './toolkit/options.js';

interface EraseOptions extends CommonOptions {
  account?: string;
  subject?: string;
  reason?: string;
  yes?: boolean;
}

const MOST_ACCOUNTS = 20_000;

const quoted = (id: string): string => printable(JSON.stringify(id));

/** Looks in the ledger, which has a row for every stored task, so that no content is read. */
async function accountsToErase(api: AdminClient, { account, subject }: EraseOptions) {
  if (subject === undefined) {
    return [(await api.call('getAccount', { params: { id: account! } })).id];
  }
  const { items, next } = await api.call('getUsage', {
    query: { account, subject, groupBy: 'account', from: '1970-01-01', limit: MOST_ACCOUNTS },
  });
  if (next !== null) throw new UserError('That subject is in too many accounts. Add --account.');
  if (items.length > 0) return items.map((row) => row.account!);
  const place = account === undefined ? '' : ` in the account ${quoted(account)}`;
  throw new UserError(
    `The ledger has no call by the subject ${quoted(subject)}${place}, so no task of theirs is ` +
      'stored. If there should be one, check the id: it must be exact.',
  );
}

function whose(account: string, subject: string | undefined): string {
  const members = subject === undefined ? 'every subject' : `the subject ${quoted(subject)}`;
  return `${members} in the account ${quoted(account)}`;
}

async function eraseTasks(options: EraseOptions): Promise<void> {
  const { subject, reason } = options;
  if (subject === undefined && options.account === undefined) {
    throw new UserError('Say whose tasks to erase, with --subject, --account or both.');
  }
  const asksFirst = mustConfirm(options, 'Erasing');
  const api = connect(options);
  const accounts = await accountsToErase(api, options);
  if (asksFirst) {
    const query = { account: options.account, subject };
    const { accounts: counts } = await api.call('countTasks', { query });
    const owners = accounts.map((id) => {
      const count = counts.find(({ account }) => account === id);
      return `  ${whose(id, subject)}: ${describeErasable(count)}`;
    });
    console.error(['This erases every stored task of:', ...owners].join('\n'));
    if (!(await confirm('It cannot be undone. Erase? [y/N] '))) {
      throw new UserError('Nothing was erased.');
    }
  }

  let total = 0;
  for (const id of accounts) {
    const { erased } = await api.call('eraseTasks', { params: { id }, query: { subject, reason } });
    total += erased;
    if (!options.json) print(prose(`Erased ${countOf(erased, 'task')} of ${whose(id, subject)}.`));
  }
  if (options.json) return printJson({ erased: total, accounts });
  advise('This does not reach the ledger, backups, exports or what the skills have kept.');
}

export const erase: AdminCommand = {
  usage: 'erase',
  summary: "Erase a subject's or an account's tasks. Asks first.",
  examples: [
    'ostiary tasks erase --subject user-17 --reason "request 2027-014"',
    'ostiary tasks erase --account acme --yes',
  ],
  inputs: [
    single('--subject <id>', "this person's or program's, in every account unless one is named"),
    single('--account <id>', "this account's; without --subject, those of all its members"),
    REASON,
    YES,
  ],
  run: eraseTasks,
};
