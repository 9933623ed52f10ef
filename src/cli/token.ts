import { Option, type Command } from 'commander';
import { existsSync } from 'node:fs';
import { PERIOD_MS } from '../contract/periods.js';
import { ROLES } from '../contract/roles.js';
import { parseDuration } from '../contract/times.js';
import { MAX_ID_BYTES, storedBytes, type OperatorRole } from '../identity/identity.js';
import { signCallerToken, signOperatorToken } from '../identity/tokens/local-tokens.js';
import { findSecret, loadSecret } from '../identity/tokens/secret.js';
import { Environment, urlOf } from '../platform/environment.js';
import { UserError } from '../platform/errors.js';
import { operatorName, readAdminUrl, requireSecret } from './admin/toolkit/connection.js';

interface TokenOptions {
  account: string;
  subject?: string;
  plan?: string;
  role?: OperatorRole;
  ttl: string;
}

const EXAMPLES = `
Examples:
  ostiary token --account acme --plan pro                a caller
  ostiary token --account acme --subject bot --ttl 90d   one of several that share a quota
  ostiary token --account on-call --role admin           an operator, for the admin API

The token is signed with OSTIARY_SECRET, or else with the secret in OSTIARY_DATA_DIR,
so run this with the gateway's environment. The gateway need not be running.
For a credential that can be listed and rotated, see "ostiary keys".`;

export function readId(option: string, written: string): string {
  const id = written.trim();
  if (id === '') throw new UserError(`${option} is empty.`);
  if (storedBytes(id) > MAX_ID_BYTES) {
    throw new UserError(`${option} is too long: expected at most ${MAX_ID_BYTES} bytes.`);
  }
  return id;
}

export function readTtl(written: string, expected: string, longestMs = Infinity): number {
  const ttlMs = parseDuration(written) ?? 0;
  if (ttlMs >= 1000 && ttlMs <= longestMs) return ttlMs;
  const got = JSON.stringify(written);
  throw new UserError(`--ttl: expected a duration with its unit, such as ${expected}; got ${got}.`);
}

/** Why the gateway configured here would not treat a caller token as its maker expects. */
async function callerWarning(env: Environment, plan?: string): Promise<string | undefined> {
  if (!existsSync(env.configPath)) return undefined;
  const { loadSettings } = await import('../catalog/snapshot.js');
  let file;
  try {
    ({ snapshot: file } = loadSettings());
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return `the token was not compared with ${env.configPath}; "ostiary check" says why.`;
  }
  if (file.auth) {
    const issuers = file.auth.map(({ issuer }) => issuer).join(' or ');
    return `${env.configPath} sets auth, so the gateway takes callers' tokens from ${issuers} and will refuse this one.`;
  }
  if (plan === undefined || file.plans.has(plan)) return undefined;
  const known = [...file.plans.keys()].join(', ');
  const outcome = file.defaultPlan === undefined ? 'no plan' : `the plan ${file.defaultPlan}`;
  return `${env.configPath} has no plan ${JSON.stringify(plan)} (it has ${known}), so this token gets ${outcome}.`;
}

async function printToken(options: TokenOptions): Promise<void> {
  const account = readId('--account', options.account);
  const subject = readId('--subject', options.subject ?? account);
  const plan = options.plan === undefined ? undefined : readId('--plan', options.plan).normalize();
  const ttlMs = readTtl(options.ttl, '30m, 12h or 90d, of at least 1s');
  const { role } = options;
  const env = new Environment();

  // In the wrong folder, the token would be signed with a secret that no gateway has.
  if (findSecret(env) === undefined && !existsSync(env.configPath)) {
    console.error(
      `Warning: generating a new secret in ${env.dataDir}. Only a gateway with that data folder will accept this token.`,
    );
  }
  const secret = loadSecret(env);
  if (role) return console.log(await signOperatorToken(secret, { name: account, role }, ttlMs));

  const warning = await callerWarning(env, plan);
  if (warning) console.error(`Warning: ${warning}`);
  console.log(await signCallerToken(secret, { account, subject, plan }, ttlMs));
}

export function addTokenCommand(program: Command): void {
  const role = new Option('--role <role>', 'make an operator token, for the admin listener')
    .choices(ROLES)
    .conflicts(['subject', 'plan']);
  program
    .command('token')
    .description('Print a local token for a caller or an operator.')
    .requiredOption('--account <id>', "who holds the plan and the quota, or the operator's name")
    .option('--subject <id>', 'who owns the tasks (default: the account)')
    .option('--plan <plan>', "the caller's plan (default: defaultPlan)")
    .addOption(role)
    .option('--ttl <duration>', 'how long the token works', '12h')
    .addHelpText('after', EXAMPLES)
    .action(printToken);
}

interface ConsoleOptions {
  role: OperatorRole;
  as?: string;
  ttl: string;
  url?: string;
}

const CONSOLE_EXAMPLES = `
Examples:
  ostiary console                                    sign in as an admin
  ostiary console --role auditor --as compliance     a link that changes nothing
  ostiary console --url https://admin.example.com    behind a proxy or a tunnel

Whoever has the link is signed in until it expires. Run this with the gateway's
OSTIARY_SECRET or OSTIARY_DATA_DIR.`;

async function printLink(options: ConsoleOptions): Promise<void> {
  const ttlMs = readTtl(options.ttl, '30m, from 1s to 24h', PERIOD_MS.day);
  const env = new Environment();
  const url = options.url === undefined ? urlOf(env.adminAddress) : readAdminUrl(options.url);
  const secret = requireSecret(env);
  const operator = { name: operatorName(options.as), role: options.role };
  console.log(`${url}/#token=${await signOperatorToken(secret, operator, ttlMs)}`);
}

export function addConsoleCommand(program: Command): void {
  const role = new Option('--role <role>', 'what the link may do').choices(ROLES).default('admin');
  program
    .command('console')
    .description('Print a link that opens the web console, signed in.')
    .addOption(role)
    .option('--as <name>', 'your name in the record of changes (default: your user name)')
    .option('--ttl <duration>', 'how long the link and its session work', '1h')
    .option('--url <url>', 'where your browser reaches the admin listener')
    .addHelpText('after', CONSOLE_EXAMPLES)
    .action(printLink);
}
