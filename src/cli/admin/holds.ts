import { Argument } from 'commander';
import type { LegalHoldView } from '../../contract/schemas/index.js';
import { facts } from '../table.js';
import { print, prose } from '../terminal.js';
import { group } from './toolkit/command.js';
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

export const retain = routeCommand({
  usage: 'retain <account>',
  summary: 'Set how long its tasks are kept. A shorter time deletes stored tasks.',
  examples: ['ostiary accounts retain acme 30d', 'ostiary accounts retain acme default'],
  route: 'updateAccount',
  flags: { retention: new Argument('<duration>', 'such as 30d, or default') },
  show({ id, retention }) {
    const kept = retention ? `for ${retention}` : 'as the file says';
    print(prose(`The tasks of account ${id} are kept ${kept}.`));
  },
});
