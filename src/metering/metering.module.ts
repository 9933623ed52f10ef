import { Module } from '@nestjs/common';
import { ConfigModule } from '@nestjs/config';
import { CatalogModule } from '../catalog/catalog.js';
import { PlatformModule } from '../platform/platform.module.js';
import { CallerUsage } from './limits/caller-usage.js';
import { CreditStore } from './credits/credit-store.js';
import { DailyTotals } from './ledger/daily-totals.js';
import { Entitlements } from './policy/entitlements.js';
import { LedgerSlicer } from './ledger/slices.js';
import { LedgerStore } from './ledger/ledger-store.js';
import { Ledger } from './ledger/ledger.js';
import { PolicyStore } from './policy/policy-store.js';
import { Replayer } from './replay/replayer.js';
import { RunningCallStore } from './ledger/running-call-store.js';
import { StoredUnit } from './ledger/stored-unit.js';
import { ThrottledRequests } from './limits/throttled-requests.js';
import { IdentityModule } from '../identity/identity.module.js';

const providers = [
  CallerUsage,
  CreditStore,
  DailyTotals,
  Entitlements,
  Ledger,
  LedgerSlicer,
  LedgerStore,
  PolicyStore,
  Replayer,
  RunningCallStore,
  StoredUnit,
  ThrottledRequests,
];

@Module({
  imports: [ConfigModule, PlatformModule, CatalogModule, IdentityModule],
  providers,
  exports: providers,
})
export class MeteringModule {}
