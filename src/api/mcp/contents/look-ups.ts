// Asks servers for what is not a call: live lists, completions and the pages of apps. No quota
// limits these, so they count against `limits.unmeteredPerSecond`, and few may be open at once.

import { isSpecType, type Resource } from '@modelcontextprotocol/server';
import { Injectable } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { randomUUID } from 'node:crypto';
import { onBehalfOf } from '../../../calls/call.js';
import type { SkillConfig } from '../../../catalog/file/skill-schema.js';
import { weigh } from '../../../platform/json/json.js';
import { FairSemaphore } from '../../../platform/memory/semaphore.js';
import { Log } from '../../../platform/telemetry/log.js';
import { asFailure } from '../../../upstreams/failure.js';
import { isUnknownMethod, itemsOf } from '../../../upstreams/mcp/lists.js';
import type { LookUp } from '../../../upstreams/skill.js';
import { Upstreams } from '../../../upstreams/upstreams.js';
import { serviceFailed } from './content-calls.js';

/** Requests that wait on look-ups. An account's others queue behind these. */
const OPEN_REQUESTS = new FairSemaphore({ perAccount: 8, total: 256 });
/** A service's list is cut off here. */
const MAX_LIST_BYTES = 4 * 2 ** 20;

/** Some resources of one service, and a skill through which the caller may use them. */
export interface ResourceSource {
  skill: SkillConfig;
  offers(uri: string): boolean;
}

function listOf(source: ResourceSource): LookUp<Resource[]> {
  return async (ask) => {
    const resources: Resource[] = [];
    let bytes = 0;
    try {
      for await (const item of itemsOf(ask, 'resources')) {
        // Clients refuse a whole list for one malformed item.
        if (!isSpecType.Resource(item) || !source.offers(item.uri)) continue;
        bytes += weigh(item);
        if (bytes > MAX_LIST_BYTES) break;
        resources.push(item);
      }
    } catch (error) {
      if (!isUnknownMethod(error)) throw error;
    }
    return resources;
  };
}

@Injectable()
export class LookUps {
  constructor(
    private readonly upstreams: Upstreams,
    private readonly log: Log,
  ) {}

  /** Throws an McpError if the skill's service fails. */
  ask<Found>(request: FastifyRequest, skill: SkillConfig, lookUp: LookUp<Found>): Promise<Found> {
    return request.caller.memory.withPermit(OPEN_REQUESTS, () => this.send(request, skill, lookUp));
  }

  /** Each source's live list, or the reason that it has none. */
  list(
    request: FastifyRequest,
    sources: ResourceSource[],
  ): Promise<PromiseSettledResult<Resource[]>[]> {
    return request.caller.memory.withPermit(OPEN_REQUESTS, () =>
      Promise.allSettled(sources.map((source) => this.send(request, source.skill, listOf(source)))),
    );
  }

  private async send<Found>(
    request: FastifyRequest,
    { id, service }: SkillConfig,
    lookUp: LookUp<Found>,
  ) {
    const { snapshot, memory, requestId, elicitation } = request.caller;
    const onBehalf = {
      // A look-up has no task, but the service's headers may name one.
      ...onBehalfOf(request.caller, randomUUID()),
      memory,
      elicitation,
    };
    try {
      return await this.upstreams.skillsOf(snapshot).get(id)!.lookUp(onBehalf, lookUp);
    } catch (error) {
      const { message: detail, reason } = asFailure(error);
      this.log.warn({ requestId, service: service.id, detail }, 'a look-up failed');
      throw serviceFailed(reason);
    }
  }
}
