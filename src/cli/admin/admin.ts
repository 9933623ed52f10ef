import type { Command } from 'commander';
import { addAccountsCommand } from './commands/accounts.js';
import { addCallsCommand } from './commands/calls.js';
import { addChangesCommand } from './commands/changes.js';
import { addPlansCommand } from './commands/plans.js';
import { addReplayCommand } from './commands/replay.js';
import { addTasksCommand } from './commands/tasks.js';
import { addUsageCommand } from './commands/usage.js';

/** The clients of the admin API. */
export function addAdminCommands(program: Command): void {
  addPlansCommand(program);
  addAccountsCommand(program);
  addReplayCommand(program);
  addCallsCommand(program);
  addTasksCommand(program);
  addUsageCommand(program);
  addChangesCommand(program);
}
