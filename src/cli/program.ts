import { Command } from 'commander';
import { VERSION } from '../platform/version.js';

const COMMANDS = {
  serve: async () => (await import('./serve.js')).addServeCommand,
  init: async () => (await import('./init.js')).addInitCommand,
  check: async () => (await import('./check.js')).addCheckCommand,
  sync: async () => (await import('./sync.js')).addSyncCommand,
  reload: async () => (await import('./reload.js')).addReloadCommand,
  token: async () => (await import('./token.js')).addTokenCommand,
  keys: async () => (await import('./admin/keys.js')).addKeysCommand,
  grants: async () => (await import('./admin/grants.js')).addGrantsCommand,
  skills: async () => (await import('./admin/skills.js')).addSkillsCommand,
  plans: async () => (await import('./admin/quotas/plans.js')).addPlansCommand,
  accounts: async () => (await import('./admin/quotas/accounts.js')).addAccountsCommand,
  members: async () => (await import('./admin/leaving.js')).addMembersCommand,
  credits: async () => (await import('./admin/credits.js')).addCreditsCommand,
  rules: async () => (await import('./admin/rules.js')).addRulesCommand,
  replay: async () => (await import('./admin/quotas/replay.js')).addReplayCommand,
  approvals: async () => (await import('./admin/approvals.js')).addApprovalsCommand,
  calls: async () => (await import('./admin/calls.js')).addCallsCommand,
  tasks: async () => (await import('./admin/tasks.js')).addTasksCommand,
  holds: async () => (await import('./admin/holds.js')).addHoldsCommand,
  usage: async () => (await import('./admin/calls.js')).addUsageCommand,
  changes: async () => (await import('./admin/changes.js')).addChangesCommand,
  verify: async () => (await import('./admin/seals.js')).addVerifyCommand,
  checkpoint: async () => (await import('./admin/seals.js')).addCheckpointCommand,
  seals: async () => (await import('./admin/seals.js')).addSealsCommand,
  webhooks: async () => (await import('./admin/webhooks.js')).addWebhooksCommand,
  console: async () => (await import('./token.js')).addConsoleCommand,
  move: async () => (await import('./move.js')).addMoveCommand,
};

/** The program with only the command `wanted`, or with every command if there is no such one. */
export async function loadProgram(wanted?: string): Promise<Command> {
  const program = new Command('ostiary')
    .description('An API gateway that offers internal skills to outside agents over A2A and MCP.')
    .version(VERSION)
    .showHelpAfterError('Run with --help to see the options.');

  const all = Object.entries(COMMANDS);
  const named = all.filter(([name]) => name === wanted);
  for (const [, load] of named.length > 0 ? named : all) (await load())(program);
  return program;
}
