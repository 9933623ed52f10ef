import { Argument, type Command } from 'commander';
import { EFFECT_OF_NONE, gapsOfHold } from '../../contract/phrases/retention.js';
import type { LegalHoldView } from '../../contract/schemas/index.js';
import { UserError } from '../../platform/errors.js';
import { facts } from '../table.js';
import { print, prose } from '../terminal.js';
import { group, type AdminCommand } from './toolkit/command.js';
import { confirm, mustConfirm, YES } from './toolkit/confirm.js';
import { listCommand } from './toolkit/list-command.js';
import { routeCommand } from './toolkit/route-command.js';

const whose = ({ account, subject }: LegalHoldView): string =>
  subject === null ? `the account ${account}` : `the subject ${subject} of the account ${account}`;

const list = listCommand({
  usage: 'list',
  summary: 'List the legal holds.',
  examples: ['ostiary holds --account acme'],
  route: 'listLegalHolds',
  flags: { account: ['--account <id>', "only this account's"] },
  noun: 'holds',
  show: ({ items }) =>
    print(
      ...items.map((hold) =>
        facts([
          ['Hold on', whose(hold)],
          ['Placed', `${hold.placedAt} by ${hold.placedBy}`],
          ['Reason', hold.reason ?? undefined],
        ]),
      ),
    ),
});

const place = routeCommand({
  usage: 'place <account>',
  summary: 'Keep its tasks and calls from the purge and from erasure.',
  examples: ['ostiary holds place acme --reason "dispute 2027-03"'],
  route: 'placeLegalHold',
  flags: { subject: ['--subject <id>', "only this subject's records"] },
  show: (hold) => print(prose(`A legal hold keeps the records of ${whose(hold)}.`)),
  warnings: gapsOfHold,
});

const release = routeCommand({
  usage: 'release <account>',
  summary: 'Release a hold. The next purge deletes what has expired.',
  examples: ['ostiary holds release acme --reason settled'],
  route: 'releaseLegalHold',
  flags: { subject: ['--subject <id>', "this subject's hold"] },
  show: (hold) => print(prose(`Released the hold on ${whose(hold)}.`)),
});

export const addHoldsCommand = group('holds', 'Preserve records for a dispute.', [
  list,
  place,
  release,
]);

const setRetention = routeCommand({
  usage: 'retain <account>',
  summary: 'Set how long its tasks are kept. A shorter time, or none, destroys content.',
  examples: ['ostiary accounts retain acme 30d', 'ostiary accounts retain acme default'],
  route: 'updateAccount',
  flags: { retention: new Argument('<duration>', 'such as 30d, or none, or default') },
  show({ id, retention }) {
    const time = retention ? `for ${retention}` : 'as the file says';
    const kept = retention === 'none' ? 'without their content' : time;
    print(prose(`The tasks of account ${id} are kept ${kept}.`));
  },
});

export const retain: AdminCommand = {
  ...setRetention,
  inputs: [...(setRetention.inputs ?? []), YES],
  async run(this: Command, _account: string, retention: string) {
    if (retention.trim() === 'none' && mustConfirm(this.opts(), 'Destroying stored content')) {
      console.error(EFFECT_OF_NONE);
      if (!(await confirm('It cannot be undone. Keep no content? [y/N] '))) {
        throw new UserError('The retention is unchanged.');
      }
    }
    await setRetention.run.call(this);
  },
};
