// What an endpoint offers. `/mcp` has every service, and `/mcp/<service>` has one, with its names
// unprefixed. A skill that is written by hand is a service of its own, which has the skill's id.

import type { FastifyRequest } from 'fastify';
import { maySee, type Viewer } from '../../calls/call.js';
import type { ServiceConfig, SkillConfig } from '../../catalog/file/skill-schema.js';
import { perSnapshot, skillsByService, type Snapshot } from '../../catalog/snapshot.js';
import { serviceOf } from '../../identity/guards.js';
import { capabilitiesOf, type Capabilities } from '../../upstreams/protocols.js';
import { INVALID_PARAMS } from '../../wire/json-rpc.js';
import { McpError } from './errors.js';
import { toolNameOf } from './listing.js';

type Kind = Capabilities['kind'];

/** One endpoint in one snapshot. It is shared by all requests, so it can be the key of a cache. */
export class Scope {
  private readonly names = new Map<SkillConfig, string>();
  /** The tools, by their names at this endpoint. */
  readonly tools = new Map<string, SkillConfig>();

  constructor(
    /** The skills of every kind, including those that a given caller may not use. */
    readonly skills: readonly SkillConfig[],
    /** Absent on `/mcp`. Compare services by `id`, as a skill with its own `url` has a copy. */
    readonly service: ServiceConfig | undefined,
    /** Whether the URL has `?tools=search`. */
    readonly isSearch: boolean,
  ) {
    const tools = skills.filter((skill) => capabilitiesOf(skill).kind === 'tool');
    const takenOnMcp = new Set(tools.map(toolNameOf));
    for (const skill of tools) {
      const short = service && !skill.mcpName ? skill.unprefixedName : undefined;
      // A tool keeps its prefix if another tool already has the name without it.
      const isFree = short !== undefined && !takenOnMcp.has(short) && !this.tools.has(short);
      const name = isFree ? short : toolNameOf(skill);
      this.names.set(skill, name);
      this.tools.set(name, skill);
    }
  }

  /** The skill's name at this endpoint. */
  nameOf(skill: SkillConfig): string {
    return this.names.get(skill) ?? toolNameOf(skill);
  }

  toolNamed(name: string): SkillConfig | undefined {
    return this.tools.get(name);
  }

  /** The skills of one kind that the caller may be shown here. */
  visibleTo(caller: Viewer, kind: Kind): SkillConfig[] {
    return this.skills.filter(
      (skill) => capabilitiesOf(skill).kind === kind && maySee(caller, skill),
    );
  }
}

const endpointOf = (skills: SkillConfig[], service?: ServiceConfig) => ({
  plain: new Scope(skills, service, false),
  search: new Scope(skills, service, true),
});

/** By service. `/mcp` is under `undefined`. */
const endpointsOf = perSnapshot((snapshot) => {
  const endpoints = new Map<string | undefined, ReturnType<typeof endpointOf>>();
  endpoints.set(undefined, endpointOf([...snapshot.skills.values()]));
  for (const [id, skills] of skillsByService(snapshot)) {
    endpoints.set(id, endpointOf(skills, skills[0]?.service));
  }
  return endpoints;
});

/** What a URL says of its endpoint. */
export interface EndpointAddress {
  service: string | undefined;
  isSearch: boolean;
}

export function addressOf(request: FastifyRequest): EndpointAddress {
  return { service: serviceOf(request), isSearch: asksForSearch(request) };
}

/** Undefined if the snapshot has no such service. */
export function findScope(
  snapshot: Snapshot,
  { service, isSearch }: EndpointAddress,
): Scope | undefined {
  const endpoint = endpointsOf(snapshot).get(service);
  return isSearch ? endpoint?.search : endpoint?.plain;
}

export const asksForSearch = ({ query }: FastifyRequest): boolean =>
  (query as { tools?: unknown }).tools === 'search';

/** The scope of the request's endpoint. Throws if its URL names no service. */
export function scopeOf(request: FastifyRequest): Scope {
  const address = addressOf(request);
  const scope = findScope(request.caller.snapshot, address);
  if (scope) return scope;
  throw new McpError(INVALID_PARAMS, `Unknown service: ${JSON.stringify(address.service)}`, 404);
}

/** The name on `/mcp` of the tool that a request names, even if a reload has removed that tool. */
export function nameOnMcp(request: FastifyRequest, name: string): string {
  const scope = scopeOf(request);
  const skill = scope.toolNamed(name);
  if (skill) return toolNameOf(skill);
  if (!scope.service) return name;
  const { id } = scope.service;
  return (request.caller.snapshot.services.get(id)?.prefix ?? `${id}_`) + name;
}
