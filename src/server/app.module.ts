import { Module, type DynamicModule } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { APP_FILTER } from '@nestjs/core';
import { A2aModule } from '../a2a/a2a.module.js';
import { AdminModule } from '../admin/admin.module.js';
import { ConsoleModule } from '../admin/console/console.module.js';
import { AuthModule } from '../auth/auth.module.js';
import { CallsModule } from '../calls/calls.module.js';
import { Settings } from '../config/settings.js';
import { Database } from '../database/database.js';
import { HttpModule } from '../http/http.module.js';
import { McpModule } from '../mcp/mcp.module.js';
import { Log } from '../observability/log.js';
import { Metrics } from '../observability/metrics.js';
import { Tracer } from '../observability/tracer.js';
import { QuotaModule } from '../quota/quota.module.js';
import { RetentionModule } from '../retention/retention.module.js';
import { FallbackFilter } from './fallback.filter.js';
import { Listeners } from './listeners.js';
import { MetricsController } from './metrics.controller.js';
import { ProbesController } from './probes.controller.js';

/** What is opened before Nest starts, and closed after it has stopped. */
export interface Resources {
  settings: Settings;
  log: Log;
  tracer: Tracer;
  database: Database;
  listeners: Listeners;
}

@Module({
  imports: [
    AuthModule,
    QuotaModule,
    CallsModule,
    HttpModule,
    RetentionModule,
    A2aModule,
    McpModule,
    AdminModule,
    ConsoleModule,
  ],
  controllers: [ProbesController, MetricsController],
  providers: [{ provide: APP_FILTER, useClass: FallbackFilter }],
})
export class AppModule {
  static with({ settings, log, tracer, database, listeners }: Resources): DynamicModule {
    const providers = [
      {
        provide: Settings,
        inject: [ConfigService],
        useFactory: (config: ConfigService) => config.getOrThrow<Settings>('settings'),
      },
      { provide: Log, useValue: log },
      { provide: Tracer, useValue: tracer },
      { provide: Database, useValue: database },
      { provide: Listeners, useValue: listeners },
      Metrics,
    ];
    const config = ConfigModule.forRoot({
      ignoreEnvFile: true,
      skipProcessEnv: true,
      load: [() => ({ settings })],
    });
    return { module: AppModule, global: true, imports: [config], providers, exports: providers };
  }
}
