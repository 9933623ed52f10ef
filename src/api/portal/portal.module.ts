import { Module } from '@nestjs/common';
import { AdminModule } from '../../admin/admin.module.js';
import { CatalogModule } from '../../catalog/catalog.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { MeteringModule } from '../../metering/metering.module.js';
import { PlatformModule } from '../../platform/platform.module.js';
import { ApiModule } from '../api.module.js';
import { CallerUsageModule } from '../usage/usage.controller.js';
import { OverviewReader } from './overview.js';
import { PortalDataController, PortalPageController } from './portal.controller.js';
import { PortalSignInController } from './sign-in.controller.js';

@Module({
  imports: [
    PlatformModule,
    CatalogModule,
    IdentityModule,
    MeteringModule,
    AdminModule,
    ApiModule,
    CallerUsageModule,
  ],
  controllers: [PortalSignInController, PortalPageController, PortalDataController],
  providers: [OverviewReader],
})
export class PortalModule {}
