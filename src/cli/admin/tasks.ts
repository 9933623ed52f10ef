import { Option, type Command } from 'commander';
import type { AdminClient, Query } from '../../contract/client.js';
import { describeFile, partsAsText, storedFiles } from '../../contract/files.js';
import { TASK_STATES } from '../../contract/outcomes.js';
import {
  MAX_PAGE_SIZE,
  type ChangeView,
  type PartView,
  type SearchProgress,
  type TaskDetail,
  type TaskSummary,
} from '../../contract/schemas/index.js';
import {
  countOf,
  formatCount,
  formatDuration,
  printable,
  reasonOf,
  turnsOf,
  UNDELIVERED,
} from '../../contract/wording.js';
import { UserError } from '../../platform/errors.js';
import { stringifyJson } from '../../platform/json/json.js';
import { facts, table } from '../table.js';
import {
  advise,
  print,
  printAnswer,
  printJson,
  screenWidth,
  StatusLine,
  wrap,
} from '../terminal.js';
import { connect } from './client.js';
import {
  adminCommand,
  commandGroup,
  listCommand,
  onlyOnce,
  rangeNotes,
  several,
  showList,
  withPaging,
  withRange,
  type CommonOptions,
  type ListOptions,
} from './command.js';
import { addEraseCommand } from './erase.js';
import { readRange, timeColumn, zonedTime, type RangeOptions } from './times.js';

const LABEL_WIDTH = 8;

/** Content stands behind a bar, so that none of its lines can pass for one of ours. */
function quote(label: string, text: string): string[] {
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

/** Newest first. Each record keeps only those of its tasks that are among `tasks`. */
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

async function showReaders(options: TasksOptions) {
  const filter = filterOf(options);
  const api = connect(options);
  // Finding the tasks is itself recorded as a read, which is not what was asked about.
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
}

interface TasksOptions extends ListOptions, RangeOptions {
  search?: string;
  account?: string;
  subject?: string;
  skill?: string;
  state?: string[];
  context?: string;
  full?: boolean;
}

const RULE = '─'.repeat(60);
const EXAMPLES = {
  list: [
    'ostiary tasks --subject user-17 --during yesterday --full',
    'ostiary tasks --search "late fee"',
    'ostiary tasks --account acme --format ndjson > acme.ndjson',
  ],
  show: ['ostiary tasks show 01a2b3c4-d5e6-7f80-9a1b-2c3d4e5f6a7b'],
  file: ['ostiary tasks file 01a2b3c4-d5e6-7f80-9a1b-2c3d4e5f6a7b 1 > scan.pdf'],
  readers: ['ostiary tasks readers --search "late fee"', 'ostiary tasks readers --subject user-17'],
  erase: [
    'ostiary tasks erase --subject user-17 --reason "request 2027-014"',
    'ostiary tasks erase --account acme --yes',
  ],
};

function filterOf(options: TasksOptions) {
  const { search: q, account, subject, skill, state, context: contextId } = options;
  return { q, account, subject, skill, state, contextId, ...readRange(options) };
}

/** One at a time, as each may hold megabytes. */
async function printInFull(api: AdminClient, tasks: TaskSummary[]): Promise<void> {
  for (const [index, { id }] of tasks.entries()) {
    const task = await api.find('getTask', { params: { id } });
    const blocks = task ? conversation(task) : [[`Task ${id} has just expired or been erased.`]];
    print(index > 0 ? ['', RULE] : [], ...blocks);
  }
}

async function list(options: TasksOptions): Promise<void> {
  await showList(options, {
    route: 'listTasks',
    query: filterOf(options),
    noun: 'stored tasks',
    kept: 'tasks',
    read: readPage,
    show: ({ items }, api) =>
      options.full ? printInFull(api, items) : print(...items.map(taskPreview)),
  });
}

async function show(id: string, options: CommonOptions): Promise<void> {
  const task = await connect(options).call('getTask', { params: { id: id.trim() } });
  if (options.json) printJson(task);
  else print(...conversation(task));
}

async function writeFile(id: string, number: string, options: CommonOptions): Promise<void> {
  // Its bytes could steer a terminal.
  if (process.stdout.isTTY)
    throw new UserError('Say where to save it: add "> name" to the command.');
  const { task } = await connect(options).call('getTask', { params: { id: id.trim() } });
  const files = storedFiles(task);
  const file = files[Number(number) - 1];
  if (!file) throw new UserError(`No such file. The task holds ${countOf(files.length, 'file')}.`);
  await new Promise((done) => process.stdout.write(Buffer.from(file.bytes, 'base64'), done));
}

function withTaskFilters(command: Command): Command {
  return withRange(command)
    .option('--search <phrase>', 'text to find, whatever its case, accents and spaces', onlyOnce)
    .option('--account <id>', 'only this account', onlyOnce)
    .option('--subject <id>', 'only this person or program', onlyOnce)
    .option('--skill <id>', 'only this skill', onlyOnce)
    .option('--context <id>', 'only this conversation (contextId)', onlyOnce)
    .addOption(several('--state <states>', 'its state', TASK_STATES));
}

export function addTasksCommand(program: Command): void {
  const about = 'Read, search or erase what was asked and answered. Reads are recorded.';
  const tasks = commandGroup(program, 'tasks', about, EXAMPLES);
  const full = new Option('--full', 'whole conversations, not their starts (as JSON: ndjson)');

  withPaging(
    withTaskFilters(listCommand(tasks, 'List or search tasks, newest first.', EXAMPLES.list)),
  )
    .addOption(full.conflicts(['json', 'format']))
    .action(list);
  adminCommand(tasks, 'show <task>', 'Show one task, whole.', EXAMPLES.show).action(show);
  const aboutFile = 'Write out one of the files that "show" numbers.';
  adminCommand(tasks, 'file <task> <number>', aboutFile, EXAMPLES.file).action(writeFile);
  const aboutReaders = 'Show which operators saw the matching tasks.';
  withTaskFilters(adminCommand(tasks, 'readers', aboutReaders, EXAMPLES.readers)).action(
    showReaders,
  );
  addEraseCommand(tasks, EXAMPLES.erase);
}
