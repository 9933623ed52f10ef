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
import { RevisionFollower } from '../platform/database/revision-follower.js';
import { Environment } from '../platform/environment.js';
import { PlatformModule } from '../platform/platform.module.js';
import { Poller } from '../platform/poller.js';
import { REPLICA_ID } from '../platform/replica-id.js';
import { Log } from '../platform/telemetry/log.js';
import { Metrics } from '../platform/telemetry/metrics.js';
import { UpstreamsModule } from '../upstreams/upstreams.js';
import { Reloader } from './reloader.js';
import { ReplicaStore, type Replica } from './replica-store.js';
import { FileHistory } from './file-history.js';
import { CatalogModule } from '../catalog/catalog.js';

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
  /** When the last request that this replica saw was made, on the database's clock. */
  private lastAskedAt?: number;
  private readonly store: ReplicaStore;
  private readonly follower: RevisionFollower;
  // It logs no outage, because the policy's poll fails at the same time, and warns.
  private readonly poller = new Poller({ poll: () => this.poll(), pauseMs: POLL_MS });

  constructor(
    private readonly database: Database,
    private readonly reloader: Reloader,
    private readonly history: FileHistory,
    log: Log,
    metrics: Metrics,
    { adminAddress }: Environment,
  ) {
    const name = `${hostname()}:${adminAddress.port}`;
    this.self = { id: REPLICA_ID, name, answered: 0n, ...reloader.latest };
    this.store = new ReplicaStore(database.controlPrisma);
    this.follower = new RevisionFollower(database.controlPrisma, 'reloads', log);
    // A count and not the digest, so that a scrape, which needs no token, learns nothing of the file.
    metrics.addGauge(
      'ostiary_config_versions',
      'Different configurations that the running replicas serve.',
      async (gauge) => gauge.set(await this.countVersions().catch(() => NaN)),
    );
  }

  async onApplicationBootstrap(): Promise<void> {
    // A replica that starts with a file that others still serve, as during a rollout, changes nothing.
    const { id, version } = this.self;
    const others = await this.store.versionsBeside(id, GONE_MS);
    if (!others.includes(version)) await this.history.record(version, 'start');
    if (this.database.isEmbedded) return;
    await this.store.forgetUnseenFor(GONE_MS);
    await this.poll();
    this.poller.start();
  }

  async beforeApplicationShutdown(): Promise<void> {
    if (this.database.isEmbedded) return;
    await this.poller.stop();
    // If the database is down, another replica deletes the row later.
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

  private async countVersions(): Promise<number> {
    const others = await this.store.versionsBeside(this.self.id, GONE_MS);
    return new Set([this.reloader.latest.version, ...others]).size;
  }

  private async poll(): Promise<void> {
    await this.follower.catchUp((after) => this.answerLastRequest(after !== undefined));
    // The heartbeat is also the write by which an idle replica finds that commits are stuck. While
    // they are, another heartbeat would only wait for the row of the first.
    const isDue = performance.now() - this.reportedAt >= HEARTBEAT_MS;
    if (!isDue || this.database.isWaitingForStandby) return;
    // A signal may have reloaded this replica since its last answer.
    await this.store.put({ ...this.self, version: this.reloader.latest.version });
    this.reportedAt = performance.now();
    await this.recordRollback();
  }

  /**
   * If a rollout is abandoned, the replicas with the newest file stop, and no reload or start
   * records the return to the old one. This records it once all replicas have the same version.
   */
  private async recordRollback(): Promise<void> {
    const { version } = this.reloader.latest;
    if (!(await this.history.isOfAnother(version, GONE_MS))) return;
    if ((await this.countVersions()) === 1) await this.history.record(version, 'rollback');
  }

  /**
   * At the start, and after the database has gone back, a request's number cannot tell whether it
   * is new, so its time does. One made during the start may be for a newer file than was read.
   */
  private async answerLastRequest(canCompareNumbers: boolean): Promise<void> {
    const { number, askedAt, now } = await this.store.lastRequest();
    const startedAt = now - process.uptime() * 1000;
    const isNew = canCompareNumbers
      ? number > this.self.answered
      : askedAt > (this.lastAskedAt ?? startedAt);
    this.lastAskedAt = askedAt;
    if (isNew) await this.answer(number);
    this.self.answered = number;
    this.reportedAt = -Infinity;
  }
}

@Module({
  imports: [
    CatalogModule,
    ConfigModule,
    EventsModule,
    MeteringModule,
    PlatformModule,
    UpstreamsModule,
  ],
  providers: [FileHistory, Reloader, Replicas],
  exports: [Reloader, Replicas],
})
export class ReloadModule {}
