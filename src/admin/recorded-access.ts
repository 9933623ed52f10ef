// Operators list, export, read and erase through this class, which adds each such access to the
// record of changes.
// - A read is recorded before its data is sent.
// - The record is never erased, so it must hold nothing that a caller wrote.
// - Calls, tasks and accounts are read a bounded range at a time, since one long statement would
//   stall every call on the embedded database. Such a read stops when its client disconnects.

import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import { storedFiles, type StoredFile } from '../contract/tasks/files.js';
import { ProblemError } from '../contract/problem.js';
import {
  USAGE_GROUPS,
  type Action,
  type CallView,
  type Erasure,
  type Page,
  type Parsed,
  type TaskDetail,
} from '../contract/schemas/index.js';
import { countOf } from '../contract/wording.js';
import type { Operator } from '../identity/identity.js';
import { ChangeStore, type NewChange } from '../metering/policy/change-store.js';
import { Database } from '../platform/database/database.js';
import { sql } from '../platform/database/sql.js';
import { CallReader } from './ledger/call-reader.js';
import { allPages, decodeCursor, toPage, type Paging } from './cursor.js';
import { KeyEditor } from './key-editor.js';
import { AccountList } from './policy/account-list.js';
import { PolicyReader } from './policy/policy-reader.js';
import { PhraseFilter } from './tasks/phrase-filter.js';
import { RuleTrial } from './rules/rule-trial.js';
import { TaskEraser } from './tasks/task-eraser.js';
import { TaskReader } from './tasks/task-reader.js';
import { UsageReport } from './ledger/usage-report.js';
import { Pseudonyms } from '../identity/pseudonyms/pseudonyms.js';
import { requireNoHold } from '../tasks/legal-holds.js';
import { HoldEditor } from './tasks/hold-editor.js';

/** An operator's request to read. The signal fires when the client disconnects. */
interface ReadRequest<Query> {
  operator: Operator;
  query: Query;
  signal: AbortSignal;
}

/** One page of a list, or for an export every match, read a batch at a time. */
export type Listing = Page<object> | { batches: AsyncGenerator<object[]> };

type ListQuery = Paging & { format: string; account?: string };

// A search phrase and a contextId are left out, as they can hold what a caller wrote.
const RECORDED_FILTERS = new Set([
  ...USAGE_GROUPS,
  ...['state', 'suspended', 'kind', 'action', 'operator', 'task'],
  ...['from', 'to', 'month', 'groupBy', 'bucket', 'sort', 'format'],
]);

@Injectable()
export class RecordedAccess {
  private readonly changeStore: ChangeStore;

  constructor(
    private readonly policyReader: PolicyReader,
    private readonly accountList: AccountList,
    private readonly callReader: CallReader,
    private readonly taskReader: TaskReader,
    private readonly usageReport: UsageReport,
    private readonly eraser: TaskEraser,
    private readonly holdEditor: HoldEditor,
    private readonly keyEditor: KeyEditor,
    private readonly ruleTrial: RuleTrial,
    private readonly pseudonyms: Pseudonyms,
    private readonly database: Database,
  ) {
    this.changeStore = new ChangeStore(database.adminPrisma);
  }

  plans(request: ReadRequest<Parsed<'listPlans', 'query'>>): Promise<Listing> {
    return this.list(request, {}, (query) => this.policyReader.plans(query));
  }

  async accounts(request: ReadRequest<Parsed<'listAccounts', 'query'>>): Promise<Listing> {
    const read = await this.accountList.pages(request.query, request.signal);
    return this.list(request, { export: 'accounts.export' }, read);
  }

  holds(request: ReadRequest<Parsed<'listLegalHolds', 'query'>>): Promise<Listing> {
    return this.list(request, {}, (query) => this.holdEditor.page(query));
  }

  keys(request: ReadRequest<Parsed<'listKeys', 'query'>>): Promise<Listing> {
    return this.list(request, { export: 'keys.export' }, (query) => this.keyEditor.page(query));
  }

  grants(request: ReadRequest<Parsed<'listGrants', 'query'>>): Promise<Listing> {
    return this.list(request, { export: 'grants.export' }, (query) =>
      this.keyEditor.grantPage(query),
    );
  }

  async calls(request: ReadRequest<Parsed<'listCalls', 'query'>>): Promise<Listing> {
    await this.callReader.requireKnown(request.query, request.signal);
    return this.list(request, { page: 'calls.list', export: 'calls.export' }, async (query) =>
      this.callReader.page(await this.keyEditor.narrowed(query), request.signal),
    );
  }

  async call(operator: Operator, id: string): Promise<CallView> {
    const call = await this.callReader.one(id);
    const { account, subject } = call;
    const read = { account, target: call.id, after: { account, subject } };
    await this.changeStore.add(operator, { action: 'calls.read', ...read });
    return call;
  }

  changes(request: ReadRequest<Parsed<'listChanges', 'query'>>): Promise<Listing> {
    return this.list(request, { export: 'changes.export' }, async (query) => {
      const beforeId = decodeCursor(z.int(), query.cursor);
      const name = query.operatorContains ? new PhraseFilter(query.operatorContains) : undefined;
      const filter = { ...query, byOperator: name?.mayBeIn(sql`operator`) };
      const changes = await this.changeStore.find(filter, beforeId, query.limit + 1);
      const { items, next } = toPage(changes, query.limit, ({ id }) => Number(id));
      return { items: items.filter(({ operator }) => name?.isIn(operator) ?? true), next };
    });
  }

  async usage(request: ReadRequest<Parsed<'getUsage', 'query'>>): Promise<Listing> {
    const { operator, signal } = request;
    const query = await this.keyEditor.narrowed(request.query);
    await this.callReader.requireKnown(query, signal);
    if (query.format === 'json') return this.usageReport.page(query, signal);
    await this.record(operator, 'usage.export', query);
    return { batches: this.usageReport.batches(query, signal) };
  }

  /** Yields its progress, and returns a page. */
  async *tasks({ operator, query, signal }: ReadRequest<Parsed<'listTasks', 'query'>>) {
    const page = yield* this.taskReader.page(query, signal);
    const action = query.q === undefined ? 'tasks.list' : 'tasks.search';
    await this.record(operator, action, query, page.items);
    return page;
  }

  /** Leaves one record for each batch of tasks, and one even if it finds none. */
  async *exportTasks({ operator, query, signal }: ReadRequest<Parsed<'listTasks', 'query'>>) {
    let isRecorded = false;
    for await (const { tasks } of this.taskReader.batches(query, signal)) {
      if (tasks.length > 0) await this.record(operator, 'tasks.export', query, tasks);
      isRecorded ||= tasks.length > 0;
      yield tasks;
    }
    if (!isRecorded) await this.record(operator, 'tasks.export', query);
  }

  /** A rule's text may quote what a caller wrote, so only the rules' names are recorded. */
  tryRules(operator: Operator, request: Parsed<'tryRules', 'body'>, signal: AbortSignal) {
    return this.ruleTrial.start(request, signal, (names, tasks) => {
      const after = { from: request.from, to: request.to, rules: names.join(', ') };
      return this.changeStore.add(operator, { action: 'rules.try', after, tasks });
    });
  }

  async task(operator: Operator, id: string): Promise<TaskDetail> {
    const task = await this.taskReader.one(id);
    if (!task) {
      throw new ProblemError(404, 'No such task is stored. It may have expired or been erased.');
    }
    const owner = { account: task.account, subject: task.subject };
    await this.record(operator, 'tasks.read', owner, [task]);
    return task;
  }

  async taskFile(operator: Operator, id: string, number: string): Promise<StoredFile> {
    const files = storedFiles((await this.task(operator, id)).task);
    const file = files[Number(number) - 1];
    if (file) return file;
    throw new ProblemError(404, `No such file. The task holds ${countOf(files.length, 'file')}.`);
  }

  async erase(operator: Operator, account: string, query: Parsed<'eraseTasks', 'query'>) {
    const { subject, reason } = query;
    const change = { action: 'tasks.erase', account, target: subject, reason } as const;
    await requireNoHold(this.database.adminPrisma, account, subject);
    // Erasing takes many transactions. Recorded first, it leaves a trace even if it is cut short.
    const id = await this.changeStore.add(operator, change);
    const erasure: Erasure = { erased: await this.eraser.erase(account, subject) };
    await this.changeStore.setResult(id, erasure);
    return erasure;
  }

  /** `actions` names what to record for a page and for an export. With no name, nothing is. */
  private async list<Query extends ListQuery>(
    { operator, query }: ReadRequest<Query>,
    actions: { page?: Action; export?: Action },
    read: (query: Query) => Promise<Page<object>>,
  ): Promise<Listing> {
    const page = query.format === 'json' ? await read(query) : undefined;
    const action = page ? actions.page : actions.export;
    if (action) await this.record(operator, action, query);
    return page ?? { batches: allPages((paging) => read({ ...query, ...paging }), query.cursor) };
  }

  private record(
    operator: Operator,
    action: Action,
    query: { account?: string },
    tasks?: NewChange['tasks'],
  ) {
    const filters = Object.entries(query).filter(([name]) => RECORDED_FILTERS.has(name));
    const after = this.pseudonyms.withoutForgotten(Object.fromEntries(filters));
    return this.changeStore.add(operator, { action, account: after.account, after, tasks });
  }
}
