import type { SkillPage, SkillSummary } from '../../contract/schemas/index.js';
import { sumOf } from '../../contract/phrases/verdicts.js';
import {
  countOf,
  describeCost,
  formatCount,
  formatDuration,
  printableLines,
} from '../../contract/wording.js';
import { stringifyJson } from '../../platform/json/json.js';
import { countColumn, facts, table, type Column } from '../table.js';
import { advise, print } from '../terminal.js';
import { group } from './toolkit/command.js';
import { listCommand } from './toolkit/list-command.js';
import { routeCommand } from './toolkit/route-command.js';
import { readRange, zonedTime } from './toolkit/times.js';

const TRAFFIC = [
  countColumn('CALLS', 'calls'),
  countColumn('REFUSED', 'refused'),
  countColumn('FAILED', 'failed'),
];

/** Points to the skills in trouble, since they may be on another page. */
function adviseOfTrouble(services: SkillPage['services']): void {
  const failing = sumOf(services, 'failingSkills');
  if (failing > 0) advise(`Failing: ${countOf(failing, 'skill')}. List with --health failing.`);
  const estimated = sumOf(services, 'mostlyEstimatedSkills');
  if (estimated === 0) return;
  advise(
    `Charged mostly by estimate: ${countOf(estimated, 'skill')}. List with --mostly-estimated, ` +
      'and check that the replies have the quantities in cost.per.',
  );
}

/** A column that shows only if some skill has such calls. */
function rareCount(title: string, key: 'rejected' | 'cutShort'): Column<SkillSummary> {
  const cell = (skill: SkillSummary): string => (skill[key] > 0 ? formatCount(skill[key]) : '');
  return { title, cell, right: true, optional: true };
}

function estimatedOf({ estimated, mostlyEstimated }: SkillSummary): string {
  if (estimated === 0) return '';
  return mostlyEstimated ? `${formatCount(estimated)} (most)` : formatCount(estimated);
}

function showPage({ items, services, total, from }: SkillPage): void {
  const servicesTable = table(services, [
    { title: 'SERVICE', cell: ({ id }) => id },
    { title: 'PROTOCOL', cell: ({ protocol }) => protocol },
    countColumn('SKILLS', 'skills'),
    { title: 'HEALTH', cell: ({ health }) => health },
    { title: 'RUNNING', cell: (row) => `${row.inFlight} of ${row.maxInFlight}`, right: true },
    ...TRAFFIC,
  ]);
  const skillsTable = table(items, [
    { title: 'SKILL', cell: ({ id }) => id },
    { title: 'POOL', cell: ({ pool }) => pool },
    { title: 'HEALTH', cell: ({ health }) => health },
    ...TRAFFIC,
    countColumn('P95 MS', 'p95Ms'),
    rareCount('REJECTED', 'rejected'),
    rareCount('CUT SHORT', 'cutShort'),
    { title: 'ESTIMATED', cell: estimatedOf, right: true, optional: true },
  ]);
  print(servicesTable, skillsTable);
  advise(
    `Skills: ${formatCount(items.length)} of ${formatCount(total)}. Calls since ${zonedTime(from)}.`,
  );
  adviseOfTrouble(services);
}

const list = listCommand({
  usage: 'list',
  summary: "List skills in the file's order.",
  examples: [
    'ostiary skills',
    'ostiary skills --service invoices --search "credit note"',
    'ostiary skills --health failing,unreachable --from 1d',
  ],
  route: 'listSkills',
  flags: {
    q: ['--search <words>', 'words in the id, title or description'],
    service: ['--service <id>', 'only this service'],
    pool: ['--pool <name>', 'only this pool'],
    health: ['--health <states>', 'its health'],
    mostlyEstimated: ['--mostly-estimated', 'only those whose charges are mostly estimates'],
    from: [
      '--from <time>',
      'count traffic from this date, timestamp or age (default: 1h)',
      (from) => readRange({ from }).from,
    ],
  },
  noun: 'skills',
  show: showPage,
});

function block(heading: string, text: string | null): string[] {
  if (text === null) return [];
  const lines = printableLines(text).split('\n');
  return [heading, ...lines.map((line) => `  ${line}`)];
}

const show = routeCommand({
  usage: 'show <skill>',
  summary: 'Show one skill, with its schemas.',
  examples: ['ostiary skills show invoices_createInvoice'],
  route: 'getSkill',
  async show(skill, api) {
    const { unit } = await api.call('getGateway');
    print(
      facts([
        ['Skill', skill.id],
        ['Title', skill.title ?? undefined],
        ['Service', `${skill.service} (${skill.protocol})`],
        ['Pool', skill.pool],
        ['Cost', skill.cost === null ? undefined : describeCost(skill.cost, unit)],
        ['MCP tool', skill.toolName],
        ['Timeout', formatDuration(skill.timeoutMs, 'short')],
        ['Long work', skill.background ? 'yes' : 'no'],
      ]),
      block('Description', skill.description),
      block('Input schema', skill.inputSchema && stringifyJson(skill.inputSchema, 2)),
      block('Output schema', skill.outputSchema && stringifyJson(skill.outputSchema, 2)),
    );
  },
});

export const addSkillsCommand = group(
  'skills',
  'Show the services and skills, with their health and recent traffic.',
  [list, show],
);
