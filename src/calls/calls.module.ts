import { Module } from '@nestjs/common';
import { CatalogModule } from '../catalog/catalog.js';
import { Ceiling } from '../metering/limits/ceiling.js';
import { MeteringModule } from '../metering/metering.module.js';
import { PlatformModule } from '../platform/platform.module.js';
import { TasksModule } from '../tasks/tasks.module.js';
import { UpstreamsModule } from '../upstreams/upstreams.js';
import { CallReport } from './call-report.js';
import { CallWatcher } from './call-watcher.js';
import { CallerTasks } from './caller-tasks.js';
import { Calls } from './calls.js';
import { HeldCalls } from './elicitation/held-calls.js';
import { Follower } from './follower.js';
import { MaskCounts } from './mask-counts.js';
import { Runner } from './runner.js';
import { Admission } from './steps/admission.js';
import { LostAdmissions } from './steps/lost-admissions.js';
import { Resolver } from './steps/resolver.js';
import { Retries } from './steps/retries.js';
import { RuleRefusals } from './steps/rule-refusals.js';
import { Settler } from './steps/settler.js';
import { UnreachedCalls } from './unreached-calls.js';
import { WaitingTasks } from './waiting-tasks.js';
import { IdentityModule } from '../identity/identity.module.js';

const exported = [Calls, CallerTasks, CallWatcher, Follower, Retries, Runner, WaitingTasks];

@Module({
  imports: [
    IdentityModule,
    PlatformModule,
    CatalogModule,
    MeteringModule,
    TasksModule,
    UpstreamsModule,
  ],
  providers: [
    ...exported,
    Admission,
    CallReport,
    Ceiling,
    HeldCalls,
    LostAdmissions,
    MaskCounts,
    Resolver,
    RuleRefusals,
    Settler,
    UnreachedCalls,
  ],
  exports: [Ceiling, ...exported, UpstreamsModule],
})
export class CallsModule {}
