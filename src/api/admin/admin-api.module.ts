import { Controller, Get, Module } from '@nestjs/common';
import { AdminModule } from '../../admin/admin.module.js';
import { CatalogModule } from '../../catalog/catalog.js';
import { ADMIN_BASE_PATH, ROUTES, type RouteName } from '../../contract/schemas/index.js';
import { EventsModule } from '../../events/events.module.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { MeteringModule } from '../../metering/metering.module.js';
import { PlatformModule } from '../../platform/platform.module.js';
import { ReloadModule } from '../../reload/replicas.js';
import { SealsModule } from '../../seals/seals.module.js';
import { addEndpoint } from './endpoint.js';
import { Exporter } from './exporter.js';
import { AdminHandlers } from './handlers.js';
import { openApiDocument } from './openapi.js';

@Controller()
class AdminController {
  private document?: object;

  constructor(readonly handlers: AdminHandlers) {}

  /** Needs no token: the document is the same on every gateway, and code generators fetch it. */
  @Get(`${ADMIN_BASE_PATH}/openapi.json`)
  openApi(): object {
    return (this.document ??= openApiDocument());
  }
}

for (const name of Object.keys(ROUTES) as RouteName[]) addEndpoint(AdminController.prototype, name);

/** The admin API. ROUTES declares each route, and AdminHandlers answers it. */
@Module({
  imports: [
    PlatformModule,
    CatalogModule,
    IdentityModule,
    MeteringModule,
    AdminModule,
    EventsModule,
    ReloadModule,
    SealsModule,
  ],
  controllers: [AdminController],
  providers: [AdminHandlers, Exporter],
})
export class AdminApiModule {}
