import { Option } from 'commander';
import { decodeJwt } from 'jose';
import { ROLES } from '../../contract/roles.js';
import type { GrantView, KeyView, NewKey, Revocation } from '../../contract/schemas/index.js';
import { isStorable } from '../../contract/times.js';
import { claimsToBeKey, isWellFormedKey, withoutKeys } from '../../identity/keys/key-format.js';
import { UserError } from '../../platform/errors.js';
import { table, type Column } from '../table.js';
import { advise, print, prose } from '../terminal.js';
import { readId, readTtl } from '../token.js';
import { group } from './toolkit/command.js';
import { listCommand } from './toolkit/list-command.js';
import { routeCommand } from './toolkit/route-command.js';
import { fromNow, untilPhrase, zonedTime } from './toolkit/times.js';

function jtiOf(token: string): string {
  try {
    const { jti } = decodeJwt(token);
    if (jti) return jti;
  } catch {
    // A token that cannot be decoded gets the same error as one with no jti.
  }
  throw new UserError('That token has no jti, or is cut short.');
}

/** Takes an id, a key or a token, and returns the id, so that the secret is never sent. */
export function credentialId(written: string): string {
  const text = written.trim();
  if (/^eyJ[\w-]*\./.test(text)) return jtiOf(text);
  if (claimsToBeKey(text) && !isWellFormedKey(text)) {
    throw new UserError('That key is mistyped or cut short. "ostiary keys" lists the ids.');
  }
  return withoutKeys(text);
}

function endAfter(ttl: string): string {
  const end = new Date(Date.now() + readTtl(ttl, '12h or 90d, of at least 1s'));
  if (isStorable(end)) return end.toISOString();
  throw new UserError('--ttl is too long. Leave it out for a key with no end.');
}

function statusOf(credential: KeyView | GrantView): string {
  const { status, until, revokedAt, replacedBy } = { replacedBy: null, ...credential };
  if (revokedAt !== null) return `revoked ${zonedTime(revokedAt)}`;
  const successor = replacedBy === null ? '' : `, replaced by ${replacedBy}`;
  if (until === null) return status;
  if (status === 'expired') return `expired ${zonedTime(until)}${successor}`;
  return `${status}, ends ${fromNow(until)}${successor}`;
}

/** A table of keys or grants, with the columns of its own kind in the middle. */
export function credentialsTable<Row extends KeyView | GrantView>(
  rows: Row[],
  own: Column<Row>[],
): string[] {
  return table(rows, [
    { title: 'ID', cell: ({ id }) => id },
    { title: 'ACCOUNT', cell: ({ account }) => account },
    {
      title: 'SUBJECT',
      cell: ({ account, subject }) => (subject === account ? '' : subject),
      optional: true,
    },
    ...own,
    { title: 'LAST USED', cell: ({ lastUsedAt }) => (lastUsedAt ? fromNow(lastUsedAt) : 'never') },
    { title: 'STATUS', cell: statusOf },
  ]);
}

function keysTable(keys: KeyView[]): string[] {
  return credentialsTable(keys, [
    { title: 'NAME', cell: ({ name }) => name ?? '', optional: true },
    { title: 'PLAN', cell: ({ plan }) => plan ?? '', optional: true },
    { title: 'ROLE', cell: ({ role }) => role ?? '', optional: true },
    { title: 'SKILLS', cell: ({ skills }) => skills?.join() ?? '', optional: true },
  ]);
}

function printNewKey(made: NewKey, ...notes: string[]): void {
  print([made.key]);
  const whose = made.role === null ? made.account : `the ${made.role} ${made.subject}`;
  const about = `Made ${made.id} for ${whose}, ${untilPhrase(made.until)}.`;
  advise(`${about} The key is not shown again.`, ...notes);
}

export function printRevocation({ kind, id, account }: Revocation): void {
  const what =
    kind === 'token' ? `The token whose jti is ${id}` : `The ${kind} ${id} of ${account}`;
  print(prose(`${what} is revoked. Within a second, every replica refuses it.`));
  advise(`To see what it did: ostiary calls --credential ${id}`);
}

const warningsOf = ({ warnings = [] }: NewKey) => warnings.map((text) => `Warning: ${text}`);

const list = listCommand({
  usage: 'list',
  summary: 'List keys, with their status and last use.',
  examples: ['ostiary keys --account acme'],
  route: 'listKeys',
  flags: { account: ['--account <id>', 'only this account'] },
  noun: 'keys',
  show: ({ items }) => print(keysTable(items)),
});

const create = routeCommand({
  usage: 'create',
  summary: 'Make a key, and print it this once.',
  examples: [
    'ostiary keys create --account acme --plan pro --name ci',
    'ostiary keys create --account acme --skills search,answer --ttl 90d',
    'ostiary keys create --account acme --skills "gh_issues_*"',
    'ostiary keys create --account sign-up-service --role admin',
  ],
  route: 'createKey',
  flags: {
    account: [
      '--account <id>',
      "who holds the plan and the quota, or the operator's name",
      (id) => readId('--account', id),
    ],
    subject: [
      '--subject <id>',
      'who owns the tasks (default: the account)',
      (id) => readId('--subject', id),
    ],
    plan: ['--plan <plan>', "the caller's plan, unless one is assigned (default: defaultPlan)"],
    role: new Option('--role <role>', "make an operator's key, for the admin listener only")
      .choices(ROLES)
      .conflicts(['plan', 'skills']),
    name: ['--name <name>', 'what it is for'],
    skills: [
      '--skills <ids>',
      'the only skills that it may use: ids or patterns, separated by commas',
    ],
    until: ['--ttl <duration>', 'how long it works (default: no end)', endAfter],
  },
  show: (made) => printNewKey(made),
  warnings: warningsOf,
});

const rotate = routeCommand({
  usage: 'rotate <id>',
  summary: 'Replace a key, and print the new one.',
  examples: ['ostiary keys rotate key_3f9c2a7be41d8065 --overlap 1h'],
  route: 'rotateKey',
  readId: credentialId,
  flags: {
    overlap: ['--overlap <duration>', 'how long the old key still works (default: 24h)'],
    until: [
      '--ttl <duration>',
      "how long the new key works (default: to the old key's end)",
      endAfter,
    ],
  },
  show(made) {
    const { id, until } = made.replaces;
    const fate = Date.parse(until) > Date.now() ? `works ${untilPhrase(until)}` : 'has ended';
    printNewKey(made, `The old key, ${id}, ${fate}.`);
  },
  warnings: warningsOf,
});

const revoke = routeCommand({
  usage: 'revoke <id>',
  summary: 'End a key or a local token. Give its id or jti, or the key or token itself.',
  examples: ['ostiary keys revoke key_3f9c2a7be41d8065 --reason "leaked"'],
  route: 'revokeKey',
  readId: credentialId,
  show: printRevocation,
});

export const addKeysCommand = group('keys', 'Make, list, rotate and revoke API keys.', [
  list,
  create,
  rotate,
  revoke,
]);
