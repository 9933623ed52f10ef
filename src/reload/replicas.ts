import {
  Injectable,
  Module,
  type BeforeApplicationShutdown,
  type OnApplicationBootstrap,
} from '@nestjs/common';
import { ConfigModule } from '@nestjs/config';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { EventsModule } from '../events/events.module.js';
import { ProblemError } from '../contract/problem.js';
import type { Reload } from '../contract/schemas/index.js';
import { countOf } from '../contract/wording.js';
import type { Operator } from '../identity/identity.js';
import { ChangeStore } from '../metering/policy/change-store.js';
import { MeteringModule } from '../metering/metering.module.js';
import { Database } from '../platform/database/database.js';
import { Environment } from '../platform/environment.js';
import { PlatformModule } from '../platform/platform.module.js';
import { REPLICA_ID } from '../platform/replica-id.js';
import { describeError, Log } from '../platform/telemetry/log.js';
import { UpstreamsModule } from '../upstreams/upstreams.js';
import { Reloader } from './reloader.js';
import { ReplicaStore, type Replica } from './replica-store.js';

const POLL_MS = 500;
const HEARTBEAT_MS = 4000;
// A replica that is unseen for this long is forgotten. If it is cut off, it is no longer ready.
const GONE_MS = 15_000;
const ANSWER_MS = 10_000;
const LOOK_MS = 100;

const SILENT =
  `did not answer within ${ANSWER_MS / 1000} s. If it is still running, ` +
  'it reloads when it next reaches the database.';

function outcomeOf({ answered, problem }: Replica, request: bigint) {
  if (answered < request) return 'silent';
  return problem === null ? 'reloaded' : 'refused';
}

function notAllReloaded(replicas: Replica[], request: bigint, reloaded: number): ProblemError {
  const errors = replicas.map((replica) => {
    const messages = {
      reloaded: `reloaded, and serves the configuration ${replica.version}.`,
      refused: `refused, and still serves the configuration ${replica.version}.\n${replica.problem}`,
      silent: SILENT,
    };
    return { field: replica.name, message: messages[outcomeOf(replica, request)] };
  });
  const detail = `${reloaded} of ${countOf(replicas.length, 'replica')} reloaded.`;
  return new ProblemError(409, detail, errors);
}

/** Carries a reload to every replica, and their answers back. The embedded database has only one. */
@Injectable()
export class Replicas implements OnApplicationBootstrap, BeforeApplicationShutdown {
  private self: Replica;
  private reportedAt = -Infinity;
  private polling = Promise.resolve();
  private timer?: NodeJS.Timeout;
  private isStopped = false;
  private readonly store: ReplicaStore;

  constructor(
    private readonly database: Database,
    private readonly reloader: Reloader,
    private readonly log: Log,
    { adminAddress }: Environment,
  ) {
    const name = `${hostname()}:${adminAddress.port}`;
    this.self = { id: REPLICA_ID, name, answered: 0n, ...reloader.latest };
    this.store = new ReplicaStore(database.controlPrisma);
  }

  async onApplicationBootstrap(): Promise<void> {
    if (this.database.isEmbedded) return;
    const { number, ageMs } = await this.store.lastRequest();
    // A request that was made during the start may be for a newer file than was read.
    const isMissed = ageMs < process.uptime() * 1000;
    this.self.answered = isMissed ? number - 1n : number;
    await this.store.forgetUnseenFor(GONE_MS);
    await (this.polling = this.poll());
  }

  async beforeApplicationShutdown(): Promise<void> {
    this.isStopped = true;
    clearTimeout(this.timer);
    if (this.database.isEmbedded) return;
    await this.polling;
    // If the database is down, the row lapses.
    await this.store.remove(this.self.id).catch(() => {});
  }

  /** Throws a ProblemError, with each replica's answer, unless all of them reloaded. */
  async reloadAll(operator: Operator, reason?: string): Promise<Reload> {
    const { adminPrisma, isEmbedded } = this.database;
    const [request, change] = await adminPrisma.$transaction<[bigint, bigint]>(
      async (transaction) => [
        await new ReplicaStore(transaction).ask(),
        await new ChangeStore(transaction).add(operator, { action: 'config.reload', reason }),
      ],
    );
    const replicas = isEmbedded ? [await this.answer(request)] : await this.answersTo(request);

    const counts = { reloaded: 0, refused: 0, silent: 0 };
    for (const replica of replicas) counts[outcomeOf(replica, request)]++;
    const versions = [...new Set(replicas.map(({ version }) => version))];
    await new ChangeStore(adminPrisma).setResult(change, { ...counts, versions });

    if (counts.reloaded < replicas.length) throw notAllReloaded(replicas, request, counts.reloaded);
    return {
      replicas: replicas.map(({ name, version, warnings }) => ({ name, version, warnings })),
    };
  }

  private async answersTo(request: bigint): Promise<Replica[]> {
    const deadline = performance.now() + ANSWER_MS;
    await this.store.forgetUnseenFor(GONE_MS);
    for (;;) {
      await sleep(LOOK_MS);
      const replicas = await this.store.all();
      if (!replicas.some(({ id }) => id === this.self.id)) replicas.push(this.self);
      const isComplete = replicas.every(({ answered }) => answered >= request);
      if (isComplete || performance.now() > deadline) return replicas;
    }
  }

  private async answer(request: bigint): Promise<Replica> {
    const result = await this.reloader.reload('admin');
    this.reportedAt = -Infinity;
    return (this.self = { ...this.self, answered: request, ...result });
  }

  private async poll(): Promise<void> {
    try {
      const { number } = await this.store.lastRequest();
      // A lower number means that a backup was restored, which asks for nothing.
      if (number > this.self.answered) await this.answer(number);
      else if (number < this.self.answered)
        [this.self.answered, this.reportedAt] = [number, -Infinity];
      if (performance.now() - this.reportedAt >= HEARTBEAT_MS) {
        await this.store.put(this.self);
        this.reportedAt = performance.now();
      }
    } catch (error) {
      // The policy's poll fails too, and warns.
      this.log.debug(describeError(error), 'requests to reload cannot be read');
    }
    if (!this.isStopped) this.timer = setTimeout(() => void (this.polling = this.poll()), POLL_MS);
  }
}

@Module({
  imports: [ConfigModule, EventsModule, MeteringModule, PlatformModule, UpstreamsModule],
  providers: [Reloader, Replicas],
  exports: [Reloader, Replicas],
})
export class ReloadModule {}
