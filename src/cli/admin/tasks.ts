import { Option, type Command } from 'commander';
import type { AdminClient, Query } from '../../contract/client.js';
import {
  MAX_PAGE_SIZE,
  type ChangeView,
  type PartView,
  type SearchProgress,
  type TaskDetail,
  type TaskSummary,
} from '../../contract/schemas/index.js';
import { describeFile, partsAsText, storedFiles } from '../../contract/tasks/files.js';
import { countOf, formatCount, formatDuration, printable } from '../../contract/wording.js';
import { reasonOf, turnsOf, UNDELIVERED } from '../../contract/tasks/turns.js';
import { UserError } from '../../platform/errors.js';
import { stringifyJson } from '../../platform/json/json.js';
import { facts, table } from '../table.js';
import { advise, print, printAnswer, screenWidth, StatusLine, wrap } from '../terminal.js';
import { erase } from './erase.js';
import { connect } from './toolkit/client.js';
import { group, type AdminCommand, type CommonOptions } from './toolkit/command.js';
import { listCommand, rangeNotes } from './toolkit/list-command.js';
import { routeCommand, routeInputs, type Flags } from './toolkit/route-command.js';
import { timeColumn, zonedTime } from './toolkit/times.js';

const LABEL_WIDTH = 8;

/** Prefixes each line of content with a bar, so that it cannot imitate the command's own output. */
export function quote(label: string, text: string): string[] {
  const room = screenWidth() - LABEL_WIDTH - 3;
  const lines = text.split(/\r?\n/).flatMap((line) => wrap(line.replaceAll('\t', '    '), room));
  return lines.map(
    (line, index) => `${(index === 0 ? label : '').padStart(LABEL_WIDTH)} │ ${line}`,
  );
}

function replyLabel({ state }: TaskSummary): string {
  if (state === 'input-required') return 'question';
  return state === 'completed' ? 'reply' : state;
}

function taskPreview(task: TaskSummary): string[] {
  const { id, createdAt, account, subject, skill, request, reply, match, cause } = task;
  const caller = subject === account ? account : `${subject} (account ${account})`;
  const oneLine = (text: string): string => text.replace(/[ \t\r\n]+/g, ' ');
  const found = match?.replace(/^…|…$/g, '');
  const isHidden =
    found !== undefined && ![request, reply, cause].some((text) => text?.includes(found));
  return [
    printable(`${zonedTime(createdAt)}  ${id}  ${skill}`),
    ...quote('by', printable(caller)),
    ...quote('asked', oneLine(request)),
    ...quote(replyLabel(task), oneLine(reply)),
    ...(task.undelivered ? [`${UNDELIVERED}.`] : []),
    ...(cause ? quote('cause', oneLine(cause)) : []),
    ...(match !== null && isHidden ? quote('match', oneLine(match)) : []),
  ];
}

const asText = (parts: PartView[]): string => partsAsText(parts, (data) => stringifyJson(data, 2));

function conversation(detail: TaskDetail): string[][] {
  const tookMs = Date.parse(detail.updatedAt) - Date.parse(detail.createdAt);
  const took = tookMs < 1000 ? `${tookMs}ms` : formatDuration(tookMs, 'short');
  const summary = facts([
    ['Task', detail.id],
    ['Asked', zonedTime(detail.createdAt)],
    ['Account', detail.account],
    ['Subject', detail.subject],
    ['Skill', detail.skill],
    ['Context', detail.contextId],
    ['State', detail.state === 'working' ? detail.state : `${detail.state}, after ${took}`],
  ]);
  const said = turnsOf(detail).flatMap(({ message, artifacts, question }, turn) => [
    quote(turn === 0 ? 'asked' : 'answered', asText(message)),
    ...artifacts.map(({ name, parts }) => {
      const heading = artifacts.length > 1 && name !== undefined ? `[${name}]\n` : '';
      return quote('reply', heading + asText(parts));
    }),
    question ? quote('question', asText(question)) : [],
  ]);
  const reason = reasonOf(detail);
  return [
    summary,
    ...said,
    detail.undelivered ? [`${UNDELIVERED}.`] : [],
    reason.length > 0 ? quote(detail.undelivered ? 'reason' : 'failed', asText(reason)) : [],
    detail.cause ? quote('cause', detail.cause) : [],
    storedFiles(detail.task).flatMap((file, at) => quote(`file ${at + 1}`, describeFile(file))),
  ];
}

function readPage(api: AdminClient, query: Query<'listTasks'>) {
  let done: SearchProgress | undefined;
  const statusLine = new StatusLine(() =>
    done
      ? `Searching: ${Math.floor(100 * done.fraction)}%, back to ${zonedTime(done.reached)}`
      : 'Waiting for the gateway',
  );
  return api.searchTasks(query, (progress) => (done = progress)).finally(() => statusLine.stop());
}

/** The recorded reads of `tasks`, newest first, each with `taskIds` narrowed to those tasks. */
async function findReads(api: AdminClient, tasks: string[], lastId: number): Promise<ChangeView[]> {
  const reads = new Map<string, ChangeView>();
  for (const task of tasks) {
    for await (const change of api.items('listChanges', { task, limit: MAX_PAGE_SIZE })) {
      if (Number(change.id) > lastId) continue;
      const read = reads.get(change.id) ?? { ...change, taskIds: [] };
      read.taskIds.push(task);
      reads.set(change.id, read);
    }
  }
  return [...reads.values()].sort((one, other) => Number(other.id) - Number(one.id));
}

const TASK_FILTERS: Flags<'listTasks'> = {
  q: ['--search <phrase>', 'text to find, whatever its case, accents and spaces'],
  account: ['--account <id>', 'only this account'],
  subject: ['--subject <id>', 'only this person or program'],
  skill: ['--skill <id>', 'only this skill'],
  contextId: ['--context <id>', 'only this conversation (contextId)'],
  state: ['--state <states>', 'its state'],
};
const taskFilters = routeInputs('listTasks', TASK_FILTERS);

function readsTable(reads: ChangeView[], total: number): string[] {
  const seen = ({ taskIds }: ChangeView): string =>
    taskIds.length === 1
      ? taskIds[0]!
      : `${formatCount(taskIds.length)} of the ${formatCount(total)}`;
  return table(reads, [
    timeColumn(),
    { title: 'OPERATOR', cell: ({ operator }) => operator },
    { title: 'ACTION', cell: ({ action }) => action },
    { title: 'SAW', cell: seen },
  ]);
}

const readers: AdminCommand = {
  usage: 'readers',
  summary: 'Show which operators saw the matching tasks.',
  examples: [
    'ostiary tasks readers --search "late fee"',
    'ostiary tasks readers --subject user-17',
  ],
  inputs: taskFilters.inputs,
  async run(options: CommonOptions, command: Command) {
    const filter = taskFilters.readFields(command);
    const api = connect(options);
    // The search below is itself recorded as a read, so records after this one are left out.
    const [latest] = (await api.call('listChanges', { query: { limit: 1 } })).items;
    const page = await readPage(api, { ...filter, limit: MAX_PAGE_SIZE });
    if (page.next !== null) {
      throw new UserError(
        `Over ${formatCount(MAX_PAGE_SIZE)} tasks match. Add a filter, or see every read with ` +
          '"ostiary changes --kind read".',
      );
    }
    const tasks = page.items.map(({ id }) => id);
    const reads = await findReads(api, tasks, Number(latest?.id ?? 0));
    const operators = new Set(reads.map(({ operator }) => operator));
    const summary = `${countOf(tasks.length, 'stored task')}, seen by ${countOf(operators.size, 'operator')}.`;
    const heading = tasks.length > 0 ? summary : 'No stored tasks match.';
    printAnswer(options, { tasks, reads }, [heading], readsTable(reads, tasks.length));
    advise(...(await rangeNotes(api, filter, 'tasks')));
  },
};

const RULE = '─'.repeat(60);

/** Reads the tasks one at a time, as each may hold megabytes. */
async function printInFull(api: AdminClient, tasks: TaskSummary[]): Promise<void> {
  for (const [index, { id }] of tasks.entries()) {
    const task = await api.find('getTask', { params: { id } });
    const blocks = task ? conversation(task) : [[`Task ${id} has just expired or been erased.`]];
    print(index > 0 ? ['', RULE] : [], ...blocks);
  }
}

const FULL = new Option('--full', 'whole conversations, not their starts (as JSON: ndjson)');

const list = listCommand({
  usage: 'list',
  summary: 'List or search tasks, newest first.',
  examples: [
    'ostiary tasks --subject user-17 --during yesterday --full',
    'ostiary tasks --search "late fee"',
    'ostiary tasks --account acme --format ndjson > acme.ndjson',
  ],
  route: 'listTasks',
  flags: TASK_FILTERS,
  inputs: [FULL.conflicts(['json', 'format'])],
  noun: 'stored tasks',
  retained: 'tasks',
  read: readPage,
  show: ({ items }, { api, command }) =>
    command.getOptionValue('full') ? printInFull(api, items) : print(...items.map(taskPreview)),
});

const show = routeCommand({
  usage: 'show <task>',
  summary: 'Show one task, whole.',
  examples: ['ostiary tasks show 01a2b3c4-d5e6-7f80-9a1b-2c3d4e5f6a7b'],
  route: 'getTask',
  readId: (id) => id.trim(),
  show: (task) => print(...conversation(task)),
});

const file: AdminCommand = {
  usage: 'file <task> <number>',
  summary: 'Write out one of the files that "show" numbers.',
  examples: ['ostiary tasks file 01a2b3c4-d5e6-7f80-9a1b-2c3d4e5f6a7b 1 > scan.pdf'],
  async run(id: string, number: string, options: CommonOptions) {
    // A file's bytes could hold escape sequences, so they never go to a terminal.
    if (process.stdout.isTTY)
      throw new UserError('Say where to save it: add "> name" to the command.');
    const { task } = await connect(options).call('getTask', { params: { id: id.trim() } });
    const files = storedFiles(task);
    const file = files[Number(number) - 1];
    if (!file)
      throw new UserError(`No such file. The task holds ${countOf(files.length, 'file')}.`);
    await new Promise((done) => process.stdout.write(Buffer.from(file.bytes, 'base64'), done));
  },
};

export const addTasksCommand = group(
  'tasks',
  'Read, search or erase what was asked and answered. Reads are recorded.',
  [list, show, file, readers, erase],
);
