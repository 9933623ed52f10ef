import { Module } from '@nestjs/common';
import { CatalogModule } from '../catalog/catalog.js';
import { IdentityModule } from '../identity/identity.module.js';
import { MeteringModule } from '../metering/metering.module.js';
import { PlatformModule } from '../platform/platform.module.js';
import { UpstreamsModule } from '../upstreams/upstreams.js';
import { AccountList } from './policy/account-list.js';
import { AccountMonths } from './policy/account-months.js';
import { AccountUse } from './policy/account-use.js';
import { Approvals } from './approvals.js';
import { CallReader } from './ledger/call-reader.js';
import { CreditEditor } from './ledger/credit-editor.js';
import { KeyEditor } from './key-editor.js';
import { OwnKeys } from './own-keys.js';
import { PolicyEditor } from './policy/policy-editor.js';
import { PolicyReader } from './policy/policy-reader.js';
import { EndingCounts } from './ledger/ending-counts.js';
import { RuleList } from './rules/rule-list.js';
import { RuleTrial } from './rules/rule-trial.js';
import { SkillReader } from './skill-reader.js';
import { TaskEraser } from './tasks/task-eraser.js';
import { TaskReader } from './tasks/task-reader.js';
import { UsageReport } from './ledger/usage-report.js';
import { RecordedAccess } from './recorded-access.js';
import { Departures } from './leaving/departures.js';
import { Forgetting } from './leaving/forgetting.js';
import { Members } from './leaving/members.js';
import { SealsModule } from '../seals/seals.module.js';
import { HoldEditor } from './tasks/hold-editor.js';

/** The services behind the admin API: what operators read and change. */
@Module({
  imports: [
    PlatformModule,
    CatalogModule,
    IdentityModule,
    MeteringModule,
    SealsModule,
    UpstreamsModule,
  ],
  providers: [
    HoldEditor,
    Departures,
    Forgetting,
    Members,
    AccountList,
    AccountMonths,
    AccountUse,
    Approvals,
    RecordedAccess,
    CallReader,
    CreditEditor,
    KeyEditor,
    OwnKeys,
    PolicyEditor,
    PolicyReader,
    RuleList,
    RuleTrial,
    SkillReader,
    EndingCounts,
    TaskEraser,
    TaskReader,
    UsageReport,
  ],
  exports: [
    HoldEditor,
    Forgetting,
    Members,
    AccountUse,
    OwnKeys,
    Approvals,
    RecordedAccess,
    CallReader,
    CreditEditor,
    KeyEditor,
    PolicyEditor,
    PolicyReader,
    RuleList,
    SkillReader,
    TaskEraser,
  ],
})
export class AdminModule {}
