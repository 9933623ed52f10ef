// The services behind the gateway. An upstream is one service; a skill is an operation on it.
// - An upstream owns the connections, circuit, slots, sessions and agent card of its skills.
// - A message that may have reached a service is never sent again. `unavailable` means not sent.
// - A run never rejects. It ends exactly once, and frees its slot then.
// - Requests go only to the origin in the configuration, and no redirect is followed.
// - What a service sends is bounded in size, and none of it reaches the log.
// - An upstream that a reload leaves unchanged stays. Any other closes after its last call.
// - No account can use up what an upstream shares.

import { Injectable, Module } from '@nestjs/common';
import type { ServiceConfig, SkillConfig } from '../catalog/file/skill-schema.js';
import { perSnapshot, type Snapshot } from '../catalog/snapshot.js';
import { PlatformModule } from '../platform/platform.module.js';
import { Log } from '../platform/telemetry/log.js';
import { CallerFolders } from './mcp/stdio/caller-folders.js';
import type { Skill } from './skill.js';
import { UpstreamSkill } from './upstream-skill.js';
import { Upstream } from './upstream.js';

// Long enough for the calls that were being admitted during a reload to arrive.
const SWEEP_MS = 1000;

/** The load of one service, given its skills. Those with a `url` of their own add an upstream. */
export function loadOf(skills: Skill[]) {
  const onePerUpstream = new Map(skills.map((skill) => [skill.config.service.url, skill]));
  const load = { inFlight: 0, maxInFlight: 0, isCircuitOpen: false };
  for (const { inFlight, isCircuitOpen, config } of onePerUpstream.values()) {
    load.inFlight += inFlight;
    load.maxInFlight += config.service.maxInFlight;
    load.isCircuitOpen ||= isCircuitOpen;
  }
  return load;
}

@Injectable()
export class Upstreams {
  /** Keyed by settings, so that a reload keeps each upstream that it leaves unchanged. */
  private readonly bySettings = new Map<string, Upstream>();
  private sweeper?: NodeJS.Timeout;

  constructor(
    private readonly log: Log,
    private readonly folders: CallerFolders,
  ) {}

  /** A snapshot's skills by id. None is contacted until it is called. */
  readonly skillsOf = perSnapshot(({ skills, limits }): ReadonlyMap<string, Skill> => {
    const make = (config: SkillConfig): Skill => {
      const upstream = this.upstreamOf(config.service);
      return new UpstreamSkill(upstream, config, limits.replyBytes, () => make(config));
    };
    return new Map([...skills].map(([id, config]) => [id, make(config)]));
  });

  /** Closes each upstream that this snapshot does not have, once its last call has ended. */
  keepOnly({ skills }: Snapshot): void {
    const wanted = new Set([...skills.values()].map(({ service }) => JSON.stringify(service)));
    clearInterval(this.sweeper);
    this.sweeper = setInterval(() => this.sweep(wanted), SWEEP_MS).unref();
  }

  async close(): Promise<void> {
    clearInterval(this.sweeper);
    const upstreams = [...this.bySettings.values()];
    this.bySettings.clear();
    await Promise.all(upstreams.map((upstream) => upstream.close()));
  }

  private upstreamOf(service: ServiceConfig): Upstream {
    const settings = JSON.stringify(service);
    const upstream = this.bySettings.get(settings) ?? new Upstream(service, this.log, this.folders);
    this.bySettings.set(settings, upstream);
    return upstream;
  }

  private sweep(wanted: Set<string>): void {
    for (const [settings, upstream] of this.bySettings) {
      if (wanted.has(settings) || upstream.slots.taken > 0) continue;
      this.bySettings.delete(settings);
      void upstream.close();
    }
  }
}

@Module({
  imports: [PlatformModule],
  providers: [CallerFolders, Upstreams],
  exports: [CallerFolders, Upstreams],
})
export class UpstreamsModule {}
