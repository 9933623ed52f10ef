// Reading the configuration again while the gateway runs.
// - A snapshot is put in force whole, or not at all. A refusal is logged and counted.
// - A running call keeps the snapshot, and the upstream, that it began with.
// - A request for all replicas is a number in the database, so one that was cut off catches up.

import { Injectable, type OnModuleInit } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { Subscriptions } from '../events/subscriptions.js';
import { UnsetVariableError } from '../catalog/file/read-file.js';
import type { Settings } from '../catalog/snapshot.js';
import { printableLines } from '../contract/wording.js';
import { StoredUnit } from '../metering/ledger/stored-unit.js';
import { UserError } from '../platform/errors.js';
import { OneAtATime } from '../platform/one-at-a-time.js';
import { describeError, Log } from '../platform/telemetry/log.js';
import { Metrics } from '../platform/telemetry/metrics.js';
import { Upstreams } from '../upstreams/upstreams.js';
import { FileHistory } from './file-history.js';

const MAX_LINES = 50;
const NEEDS_RESTART = 'A running gateway cannot see new variables, so this change needs a restart.';

export interface ReloadableSettings extends Settings {
  /** Reads the configuration again. */
  load: () => Settings;
}

/** What one replica made of a reload. */
export interface ReloadResult {
  /** The version of the configuration that is in force afterwards. */
  version: string;
  warnings: string[];
  problem: string | null;
}

function problemOf(error: unknown): string {
  if (!(error instanceof UserError)) return "The reload failed. The gateway's log says where.";
  const lines = printableLines(error.message).split('\n', MAX_LINES);
  return [...lines, ...(error instanceof UnsetVariableError ? [NEEDS_RESTART] : [])].join('\n');
}

/** Reloads this replica. */
@Injectable()
export class Reloader implements OnModuleInit {
  latest: ReloadResult;
  private readonly reloads = new OneAtATime();

  constructor(
    private readonly config: ConfigService<ReloadableSettings, true>,
    private readonly upstreams: Upstreams,
    private readonly unit: StoredUnit,
    private readonly subscriptions: Subscriptions,
    private readonly metrics: Metrics,
    private readonly log: Log,
    private readonly history?: FileHistory,
  ) {
    this.latest = {
      version: config.get('version'),
      warnings: config.get('warnings'),
      problem: null,
    };
    metrics.addGauge('ostiary_config_reload_failed', '1 if the last reload was refused.', (gauge) =>
      gauge.set(Number(this.latest.problem !== null)),
    );
  }

  onModuleInit(): void {
    this.logWarnings();
  }

  /** Never throws. */
  reload(by: 'signal' | 'admin'): Promise<ReloadResult> {
    // One at a time, so that an older file never replaces a newer one.
    return this.reloads.run(() => this.reloadNow(by));
  }

  private async reloadNow(by: 'signal' | 'admin'): Promise<ReloadResult> {
    const oldVersion = this.latest.version;
    try {
      const { snapshot: read, version, warnings } = this.config.get<() => Settings>('load')();
      // Whatever may refuse the file comes before anything is stored. The trial build is of a copy,
      // because a sweep may close its upstreams during the waits that follow.
      this.upstreams.skillsOf({ ...read });
      const changesUnit = read.unit !== this.config.get('snapshot', { infer: true }).unit;
      const snapshot = changesUnit ? await this.unit.check(read) : read;

      await this.subscriptions.adopt(snapshot);
      if (changesUnit) await this.unit.store(snapshot);
      // Nothing is awaited from here to `keepOnly`, or a sweep could close the new upstreams.
      this.upstreams.skillsOf(snapshot);
      this.config.set('snapshot', snapshot);
      this.latest = { version, warnings, problem: null };
      this.log.info({ by, configuration: version, skills: snapshot.skills.size }, 'reloaded');
      this.logWarnings();
    } catch (error) {
      this.latest = { version: this.latest.version, warnings: [], problem: problemOf(error) };
      const fields =
        error instanceof UserError ? { problem: this.latest.problem } : describeError(error);
      this.log.error({ by, ...fields }, 'The reload was refused; the old configuration stays');
    }
    this.upstreams.keepOnly(this.config.get('snapshot'));
    if (this.latest.version !== oldVersion) {
      // The new file is in force either way. The next start, or a heartbeat, makes up for a failure.
      await this.history
        ?.record(this.latest.version, by === 'admin' ? 'reload' : 'SIGHUP')
        .catch((error) => this.log.error(describeError(error), 'The change was not recorded'));
    }
    this.metrics.countReload(this.latest.problem === null ? 'reloaded' : 'refused');
    return this.latest;
  }

  private logWarnings(): void {
    for (const warning of this.latest.warnings) {
      this.log.warn({ warning }, 'The configuration may not mean what was intended');
    }
  }
}
