import { Module } from '@nestjs/common';
import { AboutController } from './about.controller.js';
import { CallFinder } from './calls/call-finder.js';
import { CallReader } from './calls/call-reader.js';
import { CallsController } from './calls/calls.controller.js';
import { LedgerSlicer } from './calls/ledger-slicer.js';
import { ChangeLog } from './changes/change-log.js';
import { ChangesController } from './changes/changes.controller.js';
import { Exporter } from './http/exporter.js';
import { OpenApiController } from './openapi.controller.js';
import { AccountReader } from './policy/account-reader.js';
import { AccountsController } from './policy/accounts.controller.js';
import { PlansController } from './policy/plans.controller.js';
import { PolicyEditor } from './policy/policy-editor.js';
import { AttemptReader } from './replay/attempt-reader.js';
import { ReplayController } from './replay/replay.controller.js';
import { Replayer } from './replay/replayer.js';
import { TaskReader } from './tasks/task-reader.js';
import { TasksController } from './tasks/tasks.controller.js';
import { UsageReport } from './usage/usage-report.js';
import { UsageController } from './usage/usage.controller.js';

@Module({
  controllers: [
    AboutController,
    AccountsController,
    CallsController,
    ChangesController,
    OpenApiController,
    PlansController,
    ReplayController,
    TasksController,
    UsageController,
  ],
  providers: [
    AccountReader,
    AttemptReader,
    CallFinder,
    CallReader,
    ChangeLog,
    Exporter,
    LedgerSlicer,
    PolicyEditor,
    Replayer,
    TaskReader,
    UsageReport,
  ],
})
export class AdminModule {}
