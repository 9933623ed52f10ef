import type { ServiceConfig } from '../catalog/file/skill-schema.js';
import type { Log } from '../platform/telemetry/log.js';
import type { Adapter } from './adapter.js';
import type { HeldQuestions } from './elicitation.js';
import { SkillFailure } from './failure.js';
import type { CallerFolders } from './mcp/stdio/caller-folders.js';
import { PROTOCOLS } from './protocols.js';
import { Circuit, Slots } from './transport/capacity.js';
import { Connections } from './transport/connections.js';

const CHANGED = new SkillFailure(
  'the service was changed while its question waited',
  'The skill was changed while it waited for an answer. Call it again.',
);

/** One service, and everything that its skills share. */
export class Upstream {
  readonly slots: Slots;
  /** The calls that wait for their callers' answers. They hold no slot. */
  readonly waiting = new Set<HeldQuestions>();
  readonly connections: Connections;
  readonly adapter: Adapter;
  isClosed = false;

  constructor(service: ServiceConfig, log?: Log, folders?: CallerFolders) {
    const fields = { skill: service.id };
    const circuit = new Circuit((isOpen) => {
      if (isOpen) log?.warn(fields, 'Circuit opened: the skill takes no connections');
      else log?.info(fields, 'Circuit closed: the skill takes connections again');
    });
    this.slots = new Slots(service.maxInFlight);
    this.connections = new Connections(service, circuit);
    this.adapter = PROTOCOLS[service.protocol].adapter(service, folders);
  }

  close(): Promise<void> {
    this.isClosed = true;
    for (const { exchange } of this.waiting) exchange.end(CHANGED);
    this.adapter.close?.();
    return this.connections.close();
  }
}
