// The commands, from commander's tree. An option that several commands share is explained once.
import { loadProgram } from '../../dist/cli/program.js';
import { code, codeList } from './markdown.mjs';

function leavesOf(command, path) {
  if (command.commands.length === 0) return [{ path, command }];
  return command.commands.flatMap((child) => leavesOf(child, `${path} ${child.name()}`.trim()));
}

// The page's introduction explains these options.
const TIMES = ['--until', '--from', '--to', '--during'];
// The admin API's page has these options' long lists of values.
const LISTED_ELSEWHERE = ['--outcome', '--action'];

function meaningOf({ long, flags, description, argChoices, defaultValue, mandatory }) {
  // A flag such as `--billable <true|false>` shows its choices itself.
  const choices = argChoices && !flags.includes('|') ? `: ${codeList(argChoices)}` : '';
  const fallback = typeof defaultValue === 'string' ? ` (default: ${defaultValue})` : '';
  const meaning = LISTED_ELSEWHERE.includes(long)
    ? description.replace(/one or more of .*/, 'one or more of [these](admin-api.md#rows)')
    : description;
  return meaning + choices + fallback + (mandatory ? ' (required)' : '');
}

const identityOf = (option) => `${option.flags} ${meaningOf(option)}`;

const bulletOf = (option) => `- ${code(option.flags)}: ${meaningOf(option)}`;

/** A filter such as `--account`, described as "only this account", needs no explanation. */
const isPlainFilter = ({ long, description }) => description === `only this ${long.slice(2)}`;

const optionList = (options) => options.map(bulletOf).join('\n');

/** For each option's name, its most frequent form, if several commands have that form. */
function sharedOptions(leaves) {
  const all = leaves.flatMap(({ command }) => command.options);
  const usesOf = (option) => all.filter((other) => identityOf(other) === identityOf(option)).length;
  const shared = new Map();
  for (const option of all.toSorted((one, other) => usesOf(other) - usesOf(one))) {
    if (usesOf(option) < 2 || shared.has(option.long)) continue;
    shared.set(option.long, { option, isCommon: usesOf(option) > leaves.length / 2 });
  }
  return [...shared.values()];
}

export async function commandsPage() {
  const leaves = leavesOf(await loadProgram(), '');
  const shared = sharedOptions(leaves);
  const common = shared.filter(({ isCommon }) => isCommon).map(({ option }) => option);
  const several = shared.filter(({ isCommon }) => !isCommon).map(({ option }) => option);
  const isIn = (options, option) => options.map(identityOf).includes(identityOf(option));
  const hasCommon = ({ command }) => common.every((option) => isIn(command.options, option));

  const isOnlyNamed = (option) => isIn(several, option);
  const explained = new Set();

  function blocksOf(leaf) {
    const { path, command } = leaf;
    const options = command.options.filter((option) => !hasCommon(leaf) || !isIn(common, option));
    const named = options.filter(isOnlyNamed).map(({ long }) => long);
    const usage = command.usage().replace('[options]', '').trim();
    // A group's default command says so in the help, which this page's introduction does once.
    const summary = command.description().replace(/ The default; .*/, '');
    const newArguments = command.registeredArguments.filter(
      ({ description }) => description && !explained.has(description),
    );
    for (const { description } of newArguments) explained.add(description);
    const bullets = [
      ...newArguments.map((argument) => `- ${code(argument.name())}: ${argument.description}`),
      ...options.filter((option) => !isOnlyNamed(option)).map(bulletOf),
      ...(named.length > 0 ? [`- ${codeList(named)}`] : []),
    ];
    return [`### ${code(`${path} ${usage}`.trim())}`, summary, bullets.join('\n')];
  }

  return [
    '## Shared options',
    'Every command that needs a running gateway takes these options.',
    optionList(common),
    'The commands below list these options by name only, as they do the times above and plain filters such as `--account <id>`.',
    optionList(several.filter((option) => !isPlainFilter(option) && !TIMES.includes(option.long))),
    '## Commands that need no running gateway',
    ...leaves.filter((leaf) => !hasCommon(leaf)).flatMap(blocksOf),
    '## Commands that need a running gateway',
    ...leaves.filter(hasCommon).flatMap(blocksOf),
  ];
}
