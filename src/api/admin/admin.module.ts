// The admin API. ROUTES gives each endpoint its path, role and schemas, and a handler only passes
// the decoded request to a service.

import { Controller, Get, Module } from '@nestjs/common';
import { create as attachment } from 'content-disposition';
import { Audit, AuditModule } from '../../admin/audit.js';
import { EventsModule } from '../../events/events.module.js';
import { SkillReader } from '../../admin/skill-reader.js';
import { TaskEraser } from '../../admin/tasks/task-eraser.js';
import { Catalog, CatalogModule } from '../../catalog/catalog.js';
import { poolsOf } from '../../catalog/file/names.js';
import { formatCost } from '../../contract/costs.js';
import { nameToSave } from '../../contract/files.js';
import * as schemas from '../../contract/schemas/index.js';
import { shellWord } from '../../contract/wording.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { MeteringModule } from '../../metering/metering.module.js';
import { Database } from '../../platform/database/database.js';
import { Environment } from '../../platform/environment.js';
import { stringifyJson } from '../../platform/json/json.js';
import { PlatformModule } from '../../platform/platform.module.js';
import { VERSION } from '../../platform/version.js';
import { ReloadModule, Replicas } from '../../reload/replicas.js';
import { Endpoint, Validated, type Input } from './endpoint.js';
import { EventsController } from './events.controller.js';
import { columnsOf, Exporter } from './exporter.js';
import { KeysController } from './keys.controller.js';
import { openApiDocument } from './openapi.js';
import { PolicyController } from './policy.controller.js';

/** `ostiary` is on the PATH only after a global install, so the program is named by its file. */
function commandFor({ secret, dataDir }: Environment): string {
  const program = `node ${shellWord(process.argv[1] ?? '')}`;
  return secret === undefined ? `OSTIARY_DATA_DIR=${shellWord(dataDir)} ${program}` : program;
}

@Controller()
class AboutController {
  private document?: object;

  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly env: Environment,
  ) {}

  /** Needs no token: the document is the same on every gateway, and code generators fetch it. */
  @Get(`${schemas.ADMIN_BASE_PATH}/openapi.json`)
  openApi(): object {
    return (this.document ??= openApiDocument());
  }

  @Endpoint('getMe')
  me(@Validated() { operator }: Input<'getMe'>): schemas.Me {
    return { name: operator.name, role: operator.role, tokenId: operator.tokenId };
  }

  @Endpoint('getGateway')
  // eslint-disable-next-line @typescript-eslint/no-unused-vars -- it refuses unknown parameters
  gateway(@Validated() _: Input<'getGateway'>): schemas.GatewayInfo {
    const file = this.catalog.current;
    return {
      name: file.name,
      version: VERSION,
      publicUrl: file.publicUrl,
      now: new Date().toISOString(),
      auth: file.auth ? 'issuer' : 'local',
      database: this.database.isEmbedded ? 'embedded' : 'postgresql',
      command: commandFor(this.env),
      unit: file.unit,
      defaultPlan: file.defaultPlan ?? null,
      defaultSkill: file.defaultSkill ?? null,
      plans: [...file.plans.keys()],
      pools: poolsOf(file),
      skills: [...file.skills.values()].map(({ id, pool, description, cost }) => ({
        id,
        pool,
        description: description ?? null,
        cost: cost && formatCost(cost),
      })),
      retention: { tasksMs: file.retention.tasks, callsMs: file.retention.calls },
    };
  }
}

@Controller()
class ReloadController {
  constructor(private readonly replicas: Replicas) {}

  @Endpoint('reload')
  reload(@Validated() { operator, query }: Input<'reload'>): Promise<schemas.Reload> {
    return this.replicas.reloadAll(operator, query.reason);
  }
}

const USAGE_MEASURES = columnsOf(schemas.usageMeasures);

@Controller()
class AuditController {
  constructor(
    private readonly audit: Audit,
    private readonly eraser: TaskEraser,
    private readonly exporter: Exporter,
  ) {}

  @Endpoint('listPlans')
  async plans(@Validated() input: Input<'listPlans'>) {
    return this.exporter.list(input, columnsOf(schemas.plan), await this.audit.plans(input));
  }

  @Endpoint('listAccounts')
  async accounts(@Validated() input: Input<'listAccounts'>) {
    return this.exporter.list(input, columnsOf(schemas.account), await this.audit.accounts(input));
  }

  @Endpoint('listCalls')
  async calls(@Validated() input: Input<'listCalls'>) {
    return this.exporter.list(input, columnsOf(schemas.call), await this.audit.calls(input));
  }

  @Endpoint('listChanges')
  async changes(@Validated() input: Input<'listChanges'>) {
    return this.exporter.list(input, columnsOf(schemas.change), await this.audit.changes(input));
  }

  @Endpoint('getUsage')
  async usage(@Validated() input: Input<'getUsage'>) {
    const { bucket, groupBy = [] } = input.query;
    const columns = [...(bucket ? ['bucket'] : []), ...groupBy, ...USAGE_MEASURES];
    return this.exporter.list(input, columns, await this.audit.usage(input));
  }

  @Endpoint('listTasks')
  async tasks(@Validated() input: Input<'listTasks'>) {
    const { format, progress = false } = input.query;
    if (format === 'json') return this.exporter.work(input, this.audit.tasks(input), progress);
    const batches = this.audit.exportTasks(input);
    return this.exporter.list(input, columnsOf(schemas.taskSummary), { batches });
  }

  @Endpoint('getTask')
  async task(@Validated() { operator, params, reply }: Input<'getTask'>): Promise<string> {
    const task = await this.audit.task(operator, params.id);
    reply.type('application/json; charset=utf-8');
    return stringifyJson(task);
  }

  /** The file is always sent as a download, so a browser never runs what a caller uploaded. */
  @Endpoint('getTaskFile')
  async taskFile(@Validated() { operator, params, reply }: Input<'getTaskFile'>): Promise<Buffer> {
    const file = await this.audit.taskFile(operator, params.id, params.number);
    reply.type('application/octet-stream').headers({
      'content-disposition': attachment(nameToSave(file)),
      'content-security-policy': "sandbox; default-src 'none'",
      'x-content-type-options': 'nosniff',
    });
    return Buffer.from(file.bytes, 'base64');
  }

  @Endpoint('countTasks')
  async countTasks(@Validated() { query, signal }: Input<'countTasks'>) {
    return { accounts: await this.eraser.count(query, signal) };
  }

  @Endpoint('eraseTasks')
  erase(@Validated() { operator, params, query }: Input<'eraseTasks'>) {
    return this.audit.erase(operator, params.id, query);
  }
}

@Controller()
class SkillsController {
  constructor(
    private readonly reader: SkillReader,
    private readonly exporter: Exporter,
  ) {}

  @Endpoint('listSkills')
  async skills(@Validated() input: Input<'listSkills'>) {
    const listing = await this.reader.list(input.query, input.signal);
    return this.exporter.list(input, columnsOf(schemas.skillSummary), listing);
  }

  @Endpoint('getSkill')
  skill(@Validated() { params, reply }: Input<'getSkill'>): string {
    const skill = this.reader.one(params.id);
    reply.type('application/json; charset=utf-8');
    return stringifyJson(skill);
  }
}

@Module({
  imports: [
    PlatformModule,
    CatalogModule,
    IdentityModule,
    MeteringModule,
    AuditModule,
    EventsModule,
    ReloadModule,
  ],
  controllers: [
    AboutController,
    ReloadController,
    PolicyController,
    AuditController,
    EventsController,
    SkillsController,
    KeysController,
  ],
  providers: [Exporter],
})
export class AdminModule {}
