import { Option, type Command } from 'commander';
import { decodeJwt } from 'jose';
import { ROLES, type KeyView, type NewKey } from '../../contract/schemas/index.js';
import { isStorable } from '../../contract/times.js';
import type { OperatorRole } from '../../identity/identity.js';
import { claimsToBeKey, isWellFormedKey, withoutKeys } from '../../identity/keys/key-format.js';
import { UserError } from '../../platform/errors.js';
import { table } from '../table.js';
import { advise, print, printJson, prose } from '../terminal.js';
import { readId, readTtl } from '../token.js';
import { connect } from './client.js';
import {
  adminCommand,
  commandGroup,
  listCommand,
  onlyOnce,
  REASON,
  showList,
  withPaging,
  type ChangeOptions,
  type ListOptions,
} from './command.js';
import { fromNow, untilPhrase, zonedTime } from './times.js';

function jtiOf(token: string): string {
  try {
    const { jti } = decodeJwt(token);
    if (jti) return jti;
  } catch {
    // Answered below.
  }
  throw new UserError('That token has no jti, or is cut short.');
}

/** An id as it is, or that of a key or a token, which is then not sent anywhere. */
export function credentialId(written: string): string {
  const text = written.trim();
  if (/^eyJ[\w-]*\./.test(text)) return jtiOf(text);
  if (claimsToBeKey(text) && !isWellFormedKey(text)) {
    throw new UserError('That key is mistyped or cut short. "ostiary keys" lists the ids.');
  }
  return withoutKeys(text);
}

function endAfter(ttl: string | undefined): string | undefined {
  if (ttl === undefined) return undefined;
  const end = new Date(Date.now() + readTtl(ttl, '12h or 90d, of at least 1s'));
  if (isStorable(end)) return end.toISOString();
  throw new UserError('--ttl is too long. Leave it out for a key with no end.');
}

function statusOf({ status, until, revokedAt, replacedBy }: KeyView): string {
  if (revokedAt !== null) return `revoked ${zonedTime(revokedAt)}`;
  const successor = replacedBy === null ? '' : `, replaced by ${replacedBy}`;
  if (until === null) return status;
  if (status === 'expired') return `expired ${zonedTime(until)}${successor}`;
  return `active, ends ${fromNow(until)}${successor}`;
}

function keysTable(keys: KeyView[]): string[] {
  return table(keys, [
    { title: 'ID', cell: ({ id }) => id },
    { title: 'ACCOUNT', cell: ({ account }) => account },
    {
      title: 'SUBJECT',
      cell: ({ account, subject }) => (subject === account ? '' : subject),
      optional: true,
    },
    { title: 'NAME', cell: ({ name }) => name ?? '', optional: true },
    { title: 'PLAN', cell: ({ plan }) => plan ?? '', optional: true },
    { title: 'ROLE', cell: ({ role }) => role ?? '', optional: true },
    { title: 'SKILLS', cell: ({ skills }) => skills?.join() ?? '', optional: true },
    { title: 'LAST USED', cell: ({ lastUsedAt }) => (lastUsedAt ? fromNow(lastUsedAt) : 'never') },
    { title: 'STATUS', cell: statusOf },
  ]);
}

async function list(options: ListOptions & { account?: string }): Promise<void> {
  await showList(options, {
    route: 'listKeys',
    query: { account: options.account },
    noun: 'keys',
    show: ({ items }) => print(keysTable(items)),
  });
}

function showOnce(made: NewKey, { json }: ChangeOptions, ...notes: string[]): void {
  if (json) {
    printJson(made);
  } else {
    print([made.key]);
    const whose = made.role === null ? made.account : `the ${made.role} ${made.subject}`;
    const about = `Made ${made.id} for ${whose}, ${untilPhrase(made.until)}.`;
    advise(`${about} The key is not shown again.`, ...notes);
  }
  advise(...(made.warnings ?? []).map((warning) => `Warning: ${warning}`));
}

interface CreateOptions extends ChangeOptions {
  account: string;
  subject?: string;
  plan?: string;
  role?: OperatorRole;
  name?: string;
  skills?: string[];
  ttl?: string;
}

async function create(options: CreateOptions): Promise<void> {
  const { plan, role, name, skills, reason } = options;
  const account = readId('--account', options.account);
  const subject = readId('--subject', options.subject ?? account);
  const body = { account, subject, plan, role, name, skills, until: endAfter(options.ttl), reason };
  showOnce(await connect(options).call('createKey', { body }), options);
}

async function rotate(id: string, options: ChangeOptions & { overlap?: string; ttl?: string }) {
  const { overlap, ttl, reason } = options;
  const request = {
    params: { id: credentialId(id) },
    body: { overlap, until: endAfter(ttl), reason },
  };
  const made = await connect(options).call('rotateKey', request);
  const { id: old, until } = made.replaces;
  const fate = Date.parse(until) > Date.now() ? `works ${untilPhrase(until)}` : 'has ended';
  showOnce(made, options, `The old key, ${old}, ${fate}.`);
}

async function revoke(id: string, options: ChangeOptions): Promise<void> {
  const request = { params: { id: credentialId(id) }, query: { reason: options.reason } };
  const revoked = await connect(options).call('revokeKey', request);
  if (options.json) return printJson(revoked);
  const what =
    revoked.kind === 'key'
      ? `The key ${revoked.id} of ${revoked.account}`
      : `The token whose jti is ${revoked.id}`;
  print(prose(`${what} is revoked. Within a second, every replica refuses it.`));
  advise(`To see what it did: ostiary calls --credential ${revoked.id}`);
}

const EXAMPLES = {
  list: ['ostiary keys --account acme'],
  create: [
    'ostiary keys create --account acme --plan pro --name ci',
    'ostiary keys create --account acme --skills search,answer --ttl 90d',
    'ostiary keys create --account sign-up-service --role admin',
  ],
  rotate: ['ostiary keys rotate key_3f9c2a7be41d8065 --overlap 1h'],
  revoke: ['ostiary keys revoke key_3f9c2a7be41d8065 --reason "leaked"'],
};

function skillList(written: string, earlier: string[] = []): string[] {
  return [...earlier, ...written.split(',').flatMap((skill) => skill.trim() || [])];
}

export function addKeysCommand(program: Command): void {
  const keys = commandGroup(program, 'keys', 'Make, list, rotate and revoke API keys.', EXAMPLES);

  const listing = listCommand(keys, 'List keys, with their status and last use.', EXAMPLES.list);
  withPaging(listing.option('--account <id>', 'only this account', onlyOnce)).action(list);

  const role = new Option('--role <role>', "make an operator's key, for the admin listener only")
    .choices(ROLES)
    .conflicts(['plan', 'skills']);
  adminCommand(keys, 'create', 'Make a key, and print it this once.', EXAMPLES.create)
    .requiredOption('--account <id>', "who holds the plan and the quota, or the operator's name")
    .option('--subject <id>', 'who owns the tasks (default: the account)')
    .option('--plan <plan>', "the caller's plan, unless one is assigned (default: defaultPlan)")
    .addOption(role)
    .option('--name <name>', 'what it is for')
    .option('--skills <ids>', 'the only skills that it may use, separated by commas', skillList)
    .option('--ttl <duration>', 'how long it works (default: no end)')
    .addOption(REASON)
    .action(create);

  adminCommand(keys, 'rotate <id>', 'Replace a key, and print the new one.', EXAMPLES.rotate)
    .option('--overlap <duration>', 'how long the old key still works (default: 24h)')
    .option('--ttl <duration>', "how long the new key works (default: to the old key's end)")
    .addOption(REASON)
    .action(rotate);

  const about = 'End a key or a local token. Give its id or jti, or the key or token itself.';
  adminCommand(keys, 'revoke <id>', about, EXAMPLES.revoke).addOption(REASON).action(revoke);
}
