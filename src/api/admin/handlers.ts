import { Injectable } from '@nestjs/common';
import { create as attachment } from 'content-disposition';
import type { FastifyReply } from 'fastify';
import { Approvals } from '../../admin/approvals.js';
import { KeyEditor } from '../../admin/key-editor.js';
import { CreditEditor } from '../../admin/ledger/credit-editor.js';
import { PolicyEditor } from '../../admin/policy/policy-editor.js';
import { PolicyReader } from '../../admin/policy/policy-reader.js';
import { RecordedAccess } from '../../admin/recorded-access.js';
import { RuleList } from '../../admin/rules/rule-list.js';
import { readRules } from '../../admin/rules/rule-trial.js';
import { SkillReader } from '../../admin/skill-reader.js';
import { TaskEraser } from '../../admin/tasks/task-eraser.js';
import { Catalog } from '../../catalog/catalog.js';
import { nameToSave, type StoredFile } from '../../contract/tasks/files.js';
import { usageMeasures, type Parsed } from '../../contract/schemas/index.js';
import { Feeds } from '../../events/feeds.js';
import { Webhooks } from '../../events/webhooks.js';
import { Replayer } from '../../metering/replay/replayer.js';
import { Database } from '../../platform/database/database.js';
import { Environment } from '../../platform/environment.js';
import { stringifyJson } from '../../platform/json/json.js';
import { Replicas } from '../../reload/replicas.js';
import { Checkpoints } from '../../seals/checkpoints.js';
import { SealKeeper } from '../../seals/seal-keeper.js';
import { Verifications } from '../../seals/verifications.js';
import type { HandlerTable } from './endpoint.js';
import { Exporter } from './exporter.js';
import { gatewayInfo } from './gateway-info.js';
import { Pseudonyms } from '../../identity/pseudonyms/pseudonyms.js';
import { Forgetting } from '../../admin/leaving/forgetting.js';
import { Members } from '../../admin/leaving/members.js';
import { HoldEditor } from '../../admin/tasks/hold-editor.js';

const planPool = ({ plan, pool }: Parsed<'setPlanOverride', 'params'>) =>
  ({ scope: 'plan', target: plan, pool }) as const;
const accountPool = ({ id, pool }: Parsed<'setAccountOverride', 'params'>) =>
  ({ scope: 'account', target: id, pool }) as const;

function usageColumns({ bucket, groupBy = [] }: Parsed<'getUsage', 'query'>): string[] {
  return [...(bucket ? ['bucket'] : []), ...groupBy, ...Object.keys(usageMeasures.shape)];
}

/** For a reply that holds other people's JSON, whose numbers must not be rounded. */
function exactJson(reply: FastifyReply, value: object): string {
  reply.type('application/json; charset=utf-8');
  return stringifyJson(value);
}

/** A file is always sent as a download, so a browser never runs what a caller uploaded. */
function download(reply: FastifyReply, file: StoredFile): Buffer {
  reply.type('application/octet-stream').headers({
    'content-disposition': attachment(nameToSave(file)),
    'content-security-policy': "sandbox; default-src 'none'",
    'x-content-type-options': 'nosniff',
  });
  return Buffer.from(file.bytes, 'base64');
}

/** One handler for each of ROUTES. A handler only passes the validated request to a service. */
@Injectable()
export class AdminHandlers {
  constructor(
    private readonly access: RecordedAccess,
    private readonly approvals: Approvals,
    private readonly catalog: Catalog,
    private readonly checkpoints: Checkpoints,
    private readonly credits: CreditEditor,
    private readonly database: Database,
    private readonly env: Environment,
    private readonly eraser: TaskEraser,
    private readonly exporter: Exporter,
    private readonly feeds: Feeds,
    private readonly forgetting: Forgetting,
    private readonly holds: HoldEditor,
    private readonly keys: KeyEditor,
    private readonly members: Members,
    readonly pseudonyms: Pseudonyms,
    private readonly policyEditor: PolicyEditor,
    private readonly policyReader: PolicyReader,
    private readonly replayer: Replayer,
    private readonly replicas: Replicas,
    private readonly rules: RuleList,
    private readonly seals: SealKeeper,
    private readonly skills: SkillReader,
    private readonly verifications: Verifications,
    private readonly webhooks: Webhooks,
  ) {}

  readonly table: HandlerTable = {
    getMe: ({ operator: { name, role, tokenId } }) => ({ name, role, tokenId }),
    getGateway: () => gatewayInfo(this.catalog, this.database, this.env),
    reload: ({ operator, query }) => this.replicas.reloadAll(operator, query.reason),

    listSkills: (input) => this.exporter.list(input, this.skills.list(input.query, input.signal)),
    getSkill: ({ params, reply }) => exactJson(reply, this.skills.one(params.id)),

    listPlans: (input) => this.exporter.list(input, this.access.plans(input)),
    getPlan: ({ params }) => this.policyReader.existingPlan(params.plan),
    setPlanOverride: async ({ operator, params, body, ifMatch }) => {
      await this.policyEditor.setOverride(operator, planPool(params), body, ifMatch);
      return this.policyReader.plan(params.plan);
    },
    deletePlanOverride: async ({ operator, params, query, ifMatch }) => {
      await this.policyEditor.deleteOverride(operator, planPool(params), query, ifMatch);
      return this.policyReader.plan(params.plan);
    },

    listAccounts: (input) => this.exporter.list(input, this.access.accounts(input)),
    getAccount: ({ params }) => this.policyReader.account(params.id),
    updateAccount: async ({ operator, params, body, ifMatch }) => {
      await this.policyEditor.updateAccount(operator, params.id, body, ifMatch);
      return this.policyReader.account(params.id);
    },
    setAccountOverride: async ({ operator, params, body, ifMatch }) => {
      await this.policyEditor.setOverride(operator, accountPool(params), body, ifMatch);
      return this.policyReader.account(params.id);
    },
    deleteAccountOverride: async ({ operator, params, query, ifMatch }) => {
      await this.policyEditor.deleteOverride(operator, accountPool(params), query, ifMatch);
      return this.policyReader.account(params.id);
    },
    listSuspendedMembers: async ({ params }) => ({
      members: await this.members.suspendedIn(params.id),
    }),
    updateMember: ({ operator, params: { id, subject }, body }) =>
      this.members.update(operator, { account: id, subject }, body),
    forget: async (input) => {
      const work = await this.forgetting.start(input.operator, input.params.id, input.body);
      return this.exporter.work(input, work, input.query.format === 'ndjson');
    },
    replay: async (input) => {
      const work = await this.replayer.start(input.body, input.signal);
      return this.exporter.work(input, work, input.query.format === 'ndjson');
    },

    listCredits: ({ params, query }) => this.credits.list(params.id, query),
    addCredits: ({ operator, params, body }) => this.credits.add(operator, params.id, body),
    voidCredits: ({ operator, params, query }) =>
      this.credits.void(operator, params.id, params.credit, query.reason),
    refundCall: ({ operator, params, body }) =>
      this.credits.refund(operator, params.id, body?.reason),
    listRules: ({ query, signal }) => this.rules.list(query, signal),
    checkRules: ({ body }) => ({ problems: readRules(body.yaml).problems }),
    tryRules: (input) => {
      const work = this.access.tryRules(input.operator, input.body, input.signal);
      return this.exporter.work(input, work, input.query.format === 'ndjson');
    },

    listApprovals: async (input) => {
      const listing = await this.approvals.list(input.operator, input.query);
      return 'items' in listing
        ? exactJson(input.reply, listing)
        : this.exporter.list(input, listing);
    },
    countApprovals: () => this.approvals.count(),
    getApproval: async ({ operator, params, reply }) =>
      exactJson(reply, await this.approvals.one(operator, params.id)),
    approveApproval: ({ operator, params, body }) =>
      this.approvals.decide(operator, params.id, 'approve', body?.reason),
    denyApproval: ({ operator, params, body }) =>
      this.approvals.decide(operator, params.id, 'deny', body?.reason),

    listKeys: (input) => this.exporter.list(input, this.access.keys(input)),
    createKey: ({ operator, body }) => this.keys.create(operator, body),
    rotateKey: ({ operator, params, body }) => this.keys.rotate(operator, params.id, body),
    revokeKey: ({ operator, params, query }) => this.keys.revoke(operator, params.id, query.reason),
    listGrants: (input) => this.exporter.list(input, this.access.grants(input)),

    listCalls: (input) => this.exporter.list(input, this.access.calls(input)),
    getCall: ({ operator, params }) => this.access.call(operator, params.id),
    getUsage: (input) =>
      this.exporter.list(input, this.access.usage(input), usageColumns(input.query)),
    listChanges: (input) => this.exporter.list(input, this.access.changes(input)),

    listTasks: (input) =>
      input.query.format === 'json'
        ? this.exporter.work(input, this.access.tasks(input), input.query.progress ?? false)
        : this.exporter.list(input, { batches: this.access.exportTasks(input) }),
    getTask: async ({ operator, params, reply }) =>
      exactJson(reply, await this.access.task(operator, params.id)),
    getTaskFile: async ({ operator, params, reply }) =>
      download(reply, await this.access.taskFile(operator, params.id, params.number)),
    countTasks: async ({ query, signal }) => ({ accounts: await this.eraser.count(query, signal) }),
    eraseTasks: ({ operator, params, query }) => this.access.erase(operator, params.id, query),

    listLegalHolds: (input) => this.exporter.list(input, this.access.holds(input)),
    placeLegalHold: ({ operator, params, body }) => this.holds.place(operator, params.id, body),
    releaseLegalHold: ({ operator, params, query }) =>
      this.holds.release(operator, params.id, query),

    getSeals: () => this.seals.status(),
    acceptSeals: ({ operator, body }) => this.seals.accept(operator, body?.reason),
    getCheckpoint: () => this.checkpoints.current(),
    startVerification: ({ operator, body }) => this.verifications.start(operator, body?.checkpoint),
    getVerification: ({ params }) => this.verifications.one(params.id),

    feedCalls: (input) => this.feeds.calls(input),
    feedChanges: (input) => this.feeds.changes(input),
    listWebhooks: async () => ({ webhooks: await this.webhooks.list() }),
    testWebhook: ({ operator, params, signal }) =>
      this.webhooks.test(operator, params.name, signal),
  };
}
