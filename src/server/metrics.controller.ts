import { Controller, Get, Header } from '@nestjs/common';
import { Registry, type Gauge } from 'prom-client';
import { Catalog } from '../catalog/catalog.js';
import { skillsByService } from '../catalog/snapshot.js';
import { PolicyStore } from '../metering/policy/policy-store.js';
import { Database } from '../platform/database/database.js';
import { heldBytes } from '../platform/memory/request-memory.js';
import { Metrics } from '../platform/telemetry/metrics.js';
import { loadOf, Upstreams } from '../upstreams/upstreams.js';
import { Listeners } from './listeners.js';

@Controller('metrics')
export class MetricsController {
  constructor(
    private readonly metrics: Metrics,
    private readonly database: Database,
    catalog: Catalog,
    upstreams: Upstreams,
    listeners: Listeners,
    policies: PolicyStore,
  ) {
    const perService = (name: string, help: string, figure: keyof ReturnType<typeof loadOf>) => {
      const readAll = (gauge: Gauge): void => {
        gauge.reset();
        const skills = upstreams.skillsOf(catalog.current);
        for (const [service, configs] of skillsByService(catalog.current)) {
          const load = loadOf(configs.map(({ id }) => skills.get(id)!));
          gauge.set({ skill: service }, Number(load[figure]));
        }
      };
      metrics.addGauge(name, help, readAll, ['skill']);
    };
    const single = (name: string, help: string, read: () => number | Promise<number>): void =>
      metrics.addGauge(name, help, async (gauge) => gauge.set(await read()));

    perService('ostiary_skill_in_flight', 'Calls waiting for the skill.', 'inFlight');
    perService('ostiary_skill_max_in_flight', 'Its maxInFlight.', 'maxInFlight');
    perService('ostiary_skill_circuit_open', '1 while calls are not sent.', 'isCircuitOpen');
    single('ostiary_open_requests', 'Public requests and streams.', () => listeners.openRequests);
    single('ostiary_held_bytes', 'Content held for requests.', heldBytes);
    single('ostiary_database_up', '1 if the database takes writes.', async () =>
      Number(await database.isReachable()),
    );
    single(
      'ostiary_task_retention_seconds',
      'retention.tasks.',
      () => catalog.current.retention.tasks / 1000,
    );
    single('ostiary_policy_age_seconds', 'Since the last poll.', () => policies.ageMs / 1000);
    single('ostiary_oldest_task_seconds', 'Age of the oldest unpurged task.', () =>
      this.oldestTaskSeconds(),
    );
  }

  @Get()
  @Header('content-type', Registry.PROMETHEUS_CONTENT_TYPE)
  scrape(): Promise<string> {
    return this.metrics.registry.metrics();
  }

  private async oldestTaskSeconds(): Promise<number> {
    try {
      const oldest = await this.database.controlPrisma.task.findFirst({
        // A long conversation has an old id and a recent time, and would hide the tasks behind it.
        where: { state: { not: 'working' }, callId: null },
        orderBy: { id: 'asc' },
        select: { updatedAt: true },
      });
      return oldest ? (Date.now() - oldest.updatedAt.getTime()) / 1000 : 0;
    } catch {
      // The other metrics matter most when the database is down.
      return NaN;
    }
  }
}
