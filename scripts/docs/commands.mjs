// The commands, from commander's tree. Options are only named, because --help explains each one.
import { loadProgram } from '../../dist/cli/program.js';
import { code, codeList } from './markdown.mjs';

function leavesOf(command, path) {
  if (command.commands.length === 0) return [{ path, command }];
  return command.commands.flatMap((child) => leavesOf(child, `${path} ${child.name()}`.trim()));
}

const optionsOf = ({ command }) => command.options.map(({ long }) => long);

function itemOf(leaf, leftOut = []) {
  const { path, command } = leaf;
  const usage = command.usage().replace('[options]', '').trim();
  // A group's default command says so in the help, which this page's introduction does once.
  const summary = command.description().replace(/ The default; .*/, '');
  const options = optionsOf(leaf).filter((name) => !leftOut.includes(name));
  const item = `- **${code(`${path} ${usage}`.trim())}**: ${summary.replace(/\.?$/, '.')}`;
  return options.length > 0 ? `${item}\\\n  ${codeList(options)}` : item;
}

export async function commandsPage() {
  const leaves = leavesOf(await loadProgram(), '');
  const usesOf = (name) => leaves.filter((leaf) => optionsOf(leaf).includes(name)).length;
  const isRemote = (leaf) => optionsOf(leaf).includes('--tz');
  const remote = leaves.filter(isRemote);
  const common = remote[0].command.options.filter(({ long }) => usesOf(long) >= remote.length);
  const commonNames = common.map(({ long }) => long);

  return [
    '## Commands that need no running gateway',
    leaves
      .filter((leaf) => !isRemote(leaf))
      .map((leaf) => itemOf(leaf))
      .join('\n'),
    '## Commands that need a running gateway',
    remote.map((leaf) => itemOf(leaf, commonNames)).join('\n'),
    'All of those also take these options:',
    common.map(({ flags, description }) => `- ${code(flags)}: ${description}`).join('\n'),
  ];
}
