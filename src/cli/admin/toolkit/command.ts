// An admin command is described as data, which standalone or group turns into commander's objects.
// routeCommand and listCommand write that description for a command that serves one route.

import { Argument, Option, type Command } from 'commander';
import { watchStdout } from '../../terminal.js';
import type { ConnectionOptions } from './connection.js';
import { setZone } from './times.js';

export interface CommonOptions extends ConnectionOptions {
  json?: boolean;
  tz: string;
}

export interface CommandHelp {
  /** The name and arguments, as in `show <account>`. A group runs the one named `list` by default. */
  usage: string;
  summary: string;
  examples: string[];
}

export interface AdminCommand extends CommandHelp {
  /** Its options, and any arguments that `usage` does not name. */
  inputs?: (Option | Argument)[];
  /** Commander's action: it gets each argument, then the options. */
  run: Parameters<Command['action']>[0];
}

const COMMON_OPTIONS = [
  new Option('--tz <zone>', 'the zone of times: a name such as Europe/Paris, or local').default(
    'UTC',
  ),
  new Option('--url <url>', 'the admin listener (default: from OSTIARY_ADMIN_HOST and _PORT)'),
  new Option('--as <name>', 'your name in the record of changes (default: your user name)'),
];

const CONNECTING = `
In the gateway's folder, or with its OSTIARY_DATA_DIR or OSTIARY_SECRET, no
token is needed. Elsewhere, give --url and set OSTIARY_TOKEN.`;

function helpWith(examples: string[]): string {
  return `\nExamples:\n${examples.map((line) => `  ${line}`).join('\n')}\n${CONNECTING}`;
}

/** A mistyped subcommand arrives at the group's default command, as an argument. */
function refuseArguments(list: Command): void {
  if (list.args.length === 0) return;
  const known = list.parent!.commands.map((command) => command.name()).join(', ');
  list.error(`error: unknown command ${JSON.stringify(list.args[0])}; expected one of ${known}`);
}

function addCommand(
  parent: Command,
  { usage, summary, examples, inputs = [], run }: AdminCommand,
): void {
  const isDefault = usage.split(' ')[0] === 'list';
  const command = parent
    .command(usage, { isDefault })
    .description(isDefault ? `${summary} The default; "list --help" has its options.` : summary)
    .option('--json', 'print JSON')
    .addHelpText('after', helpWith(examples))
    .action(run);
  for (const option of COMMON_OPTIONS) command.addOption(option.helpGroup('Common options:'));
  for (const input of inputs) {
    if (input instanceof Argument) command.addArgument(input);
    else command.addOption(input);
  }
  command.hook('preAction', () => {
    setZone(command.opts<CommonOptions>().tz);
    watchStdout();
  });
  if (usage === 'list') command.allowExcessArguments().hook('preAction', refuseArguments);
}

/** Returns the function that adds a command to the program. */
export function standalone(command: AdminCommand) {
  return (program: Command) => addCommand(program, command);
}

/** The same for a command that only holds others. Its help shows the examples of them all. */
export function group(name: string, summary: string, commands: AdminCommand[]) {
  return (program: Command) => {
    const help = helpWith(commands.flatMap(({ examples }) => examples));
    const parent = program.command(name).description(summary).addHelpText('after', help);
    for (const command of commands) addCommand(parent, command);
  };
}
