import type { ServiceConfig } from '../catalog/file/skill-schema.js';
import type { Log } from '../platform/telemetry/log.js';
import type { Adapter } from './adapter.js';
import type { CallerFolders } from './mcp/caller-folders.js';
import { PROTOCOLS } from './protocols.js';
import { Circuit, Slots } from './transport/capacity.js';
import { Connections } from './transport/connections.js';

/** One service, and everything that its skills share. */
export class Upstream {
  readonly slots: Slots;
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
    this.adapter.close?.();
    return this.connections.close();
  }
}
