import { describeForgotten, effectsOfForgetting } from '../../contract/phrases/leaving.js';
import { countOf, printable } from '../../contract/wording.js';
import { UserError } from '../../platform/errors.js';
import { table } from '../table.js';
import { print, printAnswer, prose, StatusLine } from '../terminal.js';
import { connect } from './toolkit/client.js';
import { group, type AdminCommand, type CommonOptions } from './toolkit/command.js';
import { confirm, mustConfirm, YES } from './toolkit/confirm.js';
import { REASON, single } from './toolkit/options.js';
import { routeCommand } from './toolkit/route-command.js';
import { zonedTime } from './toolkit/times.js';

const suspended = routeCommand({
  usage: 'suspended <account>',
  summary: 'List its suspended members.',
  examples: ['ostiary members suspended acme'],
  route: 'listSuspendedMembers',
  show({ members }) {
    if (members.length === 0) return print(prose('No member is suspended.'));
    print(
      table(members, [
        { title: 'SUBJECT', cell: ({ subject }) => subject },
        { title: 'SINCE', cell: ({ since }) => zonedTime(since) },
      ]),
    );
  },
});

const suspend = routeCommand({
  usage: 'suspend <account> <subject>',
  summary: "Refuse all of one member's requests.",
  examples: ['ostiary members suspend acme user-17 --reason "left the company"'],
  route: 'updateMember',
  fixed: { suspended: true },
  show: ({ account, subject }) =>
    print(prose(`Member ${subject} of ${account} is suspended: every request is refused (403).`)),
});

const unsuspend = routeCommand({
  usage: 'unsuspend <account> <subject>',
  summary: "Lift a member's suspension.",
  examples: ['ostiary members unsuspend acme user-17'],
  route: 'updateMember',
  fixed: { suspended: false },
  show: ({ account, subject }) => print(prose(`Member ${subject} of ${account} is not suspended.`)),
});

export const addMembersCommand = group('members', 'Suspend and resume single members.', [
  suspended,
  suspend,
  unsuspend,
]);

type ForgetOptions = CommonOptions & { subject?: string; reason?: string; yes?: boolean };

export const forget: AdminCommand = {
  usage: 'forget <account>',
  summary: 'Erase it or one member, and replace the ids with pseudonyms. Asks first.',
  examples: [
    'ostiary accounts forget acme --subject user-17 --reason "request 2027-014"',
    'ostiary accounts forget acme --yes',
  ],
  inputs: [single('--subject <id>', 'only this member'), REASON, YES],
  async run(account: string, options: ForgetOptions) {
    const { subject, reason } = options;
    const api = connect(options);
    if (mustConfirm(options, 'Forgetting')) {
      const who = subject === undefined ? 'every member' : `the member ${subject}`;
      const effects = effectsOfForgetting(subject === undefined).map((line) => `  ${line}`);
      console.error(
        [printable(`This forgets ${who} of the account ${account}.`), ...effects].join('\n'),
      );
      if (!(await confirm('It cannot be undone. Forget? [y/N] '))) {
        throw new UserError('Nothing was forgotten.');
      }
    }
    let renamed = 0;
    const statusLine = new StatusLine(() => `Forgetting: ${countOf(renamed, 'row')} so far`);
    const result = await api
      .forget(account, { subject, reason }, (progress) => (renamed = progress.renamed))
      .finally(() => statusLine.stop());
    printAnswer(options, result, prose(describeForgotten(result)));
  },
};
