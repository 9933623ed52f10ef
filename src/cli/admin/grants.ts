import type { GrantView } from '../../contract/schemas/index.js';
import { describeApp, describeGrantScope } from '../../contract/phrases/grants.js';
import { print } from '../terminal.js';
import { credentialId, credentialsTable, printRevocation } from './keys.js';
import { group } from './toolkit/command.js';
import { listCommand } from './toolkit/list-command.js';
import { routeCommand } from './toolkit/route-command.js';

function grantsTable(grants: GrantView[]): string[] {
  return credentialsTable(grants, [
    { title: 'APP', cell: describeApp },
    { title: 'MADE WITH', cell: ({ keyId, issuer }) => keyId ?? issuer ?? '' },
    { title: 'ONLY', cell: describeGrantScope, optional: true },
  ]);
}

const list = listCommand({
  usage: 'list',
  summary: 'List grants, with their app, status and last use.',
  examples: ['ostiary grants --account acme'],
  route: 'listGrants',
  flags: {
    account: ['--account <id>', 'only this account'],
    subject: ['--subject <id>', 'only this person or program'],
  },
  noun: 'grants',
  show: ({ items }) => print(grantsTable(items)),
});

const revoke = routeCommand({
  usage: 'revoke <id>',
  summary: 'End a grant, so that its app has to ask for consent again.',
  examples: ['ostiary grants revoke grant_5b1e09c47ad2f3860c91e7a4 --reason "laptop lost"'],
  route: 'revokeKey',
  readId: credentialId,
  show: printRevocation,
});

export const addGrantsCommand = group(
  'grants',
  'List and revoke what customers have allowed their apps to do.',
  [list, revoke],
);
