import { Module, type DynamicModule } from '@nestjs/common';
import { ConfigModule } from '@nestjs/config';
import { APP_FILTER } from '@nestjs/core';
import { A2aModule } from '../api/a2a/a2a.controller.js';
import { AdminApiModule } from '../api/admin/admin-api.module.js';
import { ConsoleModule } from '../api/admin/console.module.js';
import { SignInModule } from '../api/admin/sign-in.controller.js';
import { ApiModule } from '../api/api.module.js';
import { McpModule } from '../api/mcp/mcp.controller.js';
import { PortalModule } from '../api/portal/portal.module.js';
import { OAuthModule } from '../api/oauth/oauth.module.js';
import { DefaultErrorFilter } from '../api/problems.js';
import { CallerUsageModule } from '../api/usage/usage.controller.js';
import { CallsModule } from '../calls/calls.module.js';
import { RetentionModule } from '../retention/retention.module.js';
import { CatalogModule } from '../catalog/catalog.js';
import { loadSettings, type Settings } from '../catalog/snapshot.js';
import { MeteringModule } from '../metering/metering.module.js';
import { PlatformModule } from '../platform/platform.module.js';
import type { ReloadableSettings } from '../reload/reloader.js';
import { Listeners } from './listeners.js';
import { MetricsController } from './metrics.controller.js';
import { ProbesController } from './probes.controller.js';

@Module({
  imports: [
    PlatformModule,
    CatalogModule,
    MeteringModule,
    CallsModule,
    RetentionModule,
    ApiModule,
    A2aModule,
    McpModule,
    OAuthModule,
    CallerUsageModule,
    PortalModule,
    AdminApiModule,
    SignInModule,
    ConsoleModule,
  ],
  controllers: [ProbesController, MetricsController],
  providers: [Listeners, { provide: APP_FILTER, useClass: DefaultErrorFilter }],
})
export class AppModule {
  /** No provider that depends on the settings is made until they have loaded. */
  static from(variables: NodeJS.ProcessEnv): DynamicModule {
    const read = (): Settings => loadSettings(variables);
    const load = [(): ReloadableSettings => ({ ...read(), load: read })];
    const settings = ConfigModule.forRoot({ ignoreEnvFile: true, skipProcessEnv: true, load });
    return { module: AppModule, imports: [settings] };
  }
}
