// The resources of an endpoint's services: their lists, and which service reads each URI.

import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';
import { maySee, type Caller } from '../../../calls/call.js';
import type { SkillConfig } from '../../../catalog/file/skill-schema.js';
import {
  covers,
  hasDotSegment,
  hasTemplateFor,
  MAX_URI_LENGTH,
} from '../../../catalog/resource-uris.js';
import { servicePath } from '../../../identity/resources.js';
import { Ceiling } from '../../../metering/limits/ceiling.js';
import { weigh } from '../../../platform/json/json.js';
import { perObject } from '../../../platform/memo.js';
import { isMissingResource } from '../../../upstreams/mcp/contents.js';
import { readShape } from '../../../upstreams/transport/reply.js';
import { INVALID_PARAMS } from '../../../wire/json-rpc.js';
import { appUrisOf } from '../../../wire/mcp/apps.js';
import {
  contentsOfParts,
  MISSING_RESOURCE,
  readResult,
  RESOURCE_NOT_FOUND,
} from '../../../wire/mcp/contents.js';
import { passedMeta } from '../../../wire/mcp/result-fields.js';
import { isStateless } from '../envelope.js';
import { McpError } from '../errors.js';
import { scopeOf, type Scope } from '../scope.js';
import { ContentCalls } from './content-calls.js';
import { LookUps, type ResourceSource } from './look-ups.js';

/** The skills that offer resources: those that read them, and the tools that have an app. */
export const resourceSkillsOf = perObject(({ skills }: Scope) =>
  skills.filter((skill) => skill.resources ?? appUrisOf(skill).length > 0),
);

function offersUri(skill: SkillConfig, uri: string): boolean {
  if (skill.resources) return covers(skill.resources, uri);
  return appUrisOf(skill).includes(uri) && !hasDotSegment(uri);
}

/** One source for each service among these skills. */
function sourcesOf(skills: SkillConfig[]): ResourceSource[] {
  const sources = new Map<string, ResourceSource>();
  for (const skill of skills) {
    const { id } = skill.service;
    // The skill that reads resources is preferred, as it may have headers of its own.
    if (sources.has(id) && !skill.resources) continue;
    const own = skills.filter(({ service }) => service.id === id);
    sources.set(id, { skill, offers: (uri) => own.some((each) => offersUri(each, uri)) });
  }
  return [...sources.values()];
}

function visibleResourceSkills(request: FastifyRequest): SkillConfig[] {
  return resourceSkillsOf(scopeOf(request)).filter((skill) => maySee(request.caller, skill));
}

function notFound(request: FastifyRequest, wholeUri: string, reason = MISSING_RESOURCE): McpError {
  const code = isStateless(request) ? INVALID_PARAMS : RESOURCE_NOT_FOUND;
  const uri = wholeUri.slice(0, MAX_URI_LENGTH);
  const message = reason === MISSING_RESOURCE ? `${reason}: ${uri}` : reason;
  return new McpError(code, message, 200, { uri });
}

export function severalServices({ snapshot }: Caller, skills: SkillConfig[]): McpError {
  const endpoints = skills.map(({ service }) => snapshot.publicUrl + servicePath(service.id));
  const message = `Several services may have this resource. Ask one of ${endpoints.join(', ')}`;
  return new McpError(INVALID_PARAMS, message, 200, { endpoints });
}

@Injectable()
export class Resources {
  /** The URIs that a service has listed to a subject, so that a run of reads lists them once. */
  private readonly recentLists = new LRUCache<string, Set<string>>({
    ttl: 30_000,
    maxSize: 16 * 2 ** 20,
    sizeCalculation: (uris, key) => weigh([key, ...uris]) + 256,
  });

  constructor(
    private readonly contentCalls: ContentCalls,
    private readonly lookUps: LookUps,
    private readonly ceiling: Ceiling,
  ) {}

  /** On `/mcp`, a service that fails is left out. On its own endpoint, its failure is the answer. */
  async list(request: FastifyRequest) {
    const lists = await this.lookUps.list(request, sourcesOf(visibleResourceSkills(request)));
    const resources = lists.flatMap((list) => {
      if (list.status === 'fulfilled') return list.value;
      if (scopeOf(request).service) throw list.reason;
      return [];
    });
    return { resources };
  }

  listTemplates(request: FastifyRequest) {
    const skills = scopeOf(request).visibleTo(request.caller, 'resources');
    return { resourceTemplates: skills.flatMap(({ resources }) => resources?.templates ?? []) };
  }

  async read(reply: FastifyReply, uri: string): Promise<object> {
    const { request } = reply;
    const skill = await this.route(request, uri);
    if (!skill.resources) return this.readApp(request, skill, uri);
    return this.contentCalls.run(reply, {
      skill,
      params: { uri },
      contentOf: (parts) => ({ contents: contentsOfParts(parts) }),
      errorFor: (reason) =>
        reason.startsWith(MISSING_RESOURCE) ? notFound(request, uri, reason) : undefined,
    });
  }

  /** The skill that reads this URI, or a tool whose app it is. */
  private async route(request: FastifyRequest, uri: string): Promise<SkillConfig> {
    const { caller } = request;
    const skills = uri.length > MAX_URI_LENGTH ? [] : resourceSkillsOf(scopeOf(request));
    const covering = skills.filter((skill) => offersUri(skill, uri));
    const usable = covering.filter((skill) => maySee(caller, skill));
    const apps = usable.filter(({ resources }) => !resources);
    const candidates = apps.length > 0 ? sourcesOf(apps).map(({ skill }) => skill) : usable;
    // A caller that may use none of them is refused by the call, which says why and records it.
    const only =
      candidates.length > 1
        ? undefined
        : (candidates[0] ?? covering.find((skill) => skill.resources));
    if (only?.resources) return only;

    await this.ceiling.count(caller.identity.account, caller.snapshot.limits.unmeteredPerSecond);
    if (only) return only;
    if (candidates.length === 0) throw notFound(request, uri);
    const owners = apps.length > 0 ? candidates : await this.ownersAmong(request, candidates, uri);
    if (owners.length === 1) return owners[0]!;
    throw severalServices(caller, owners.length > 0 ? owners : candidates);
  }

  /** The skills whose service has a template for the URI, or lists it. */
  private async ownersAmong(request: FastifyRequest, skills: SkillConfig[], uri: string) {
    const byTemplate = skills.filter(
      ({ resources }) => resources && hasTemplateFor(resources, uri),
    );
    const others = skills.filter((skill) => !byTemplate.includes(skill));
    const { account, subject } = request.caller.identity;
    const keyOf = ({ id }: SkillConfig) => JSON.stringify([account, subject, id]);
    const ownersIn = (lists: (Set<string> | undefined)[]) => [
      ...byTemplate,
      ...others.filter((_, at) => lists[at]?.has(uri)),
    ];
    const recent = others.map((skill) => this.recentLists.get(keyOf(skill)));
    // Recent lists never refuse a read, because a tool may just have made the resource.
    if (!recent.includes(undefined) && ownersIn(recent).length === 1) return ownersIn(recent);

    const lists = await this.lookUps.list(request, sourcesOf(others));
    const fresh = lists.map((list) => {
      const listed = list.status === 'fulfilled' ? list.value : [];
      // These are copies, because a slice of a reply would keep all of that reply in memory.
      return new Set(listed.map((each) => Buffer.from(each.uri).toString()));
    });
    for (const [at, skill] of others.entries()) this.recentLists.set(keyOf(skill), fresh[at]);
    return ownersIn(fresh);
  }

  /** An app's page comes with its tool, so reading it is no call. */
  private async readApp(request: FastifyRequest, tool: SkillConfig, uri: string) {
    const page = await this.lookUps.ask(request, tool, async (ask) => {
      try {
        const result = await ask('resources/read', { uri });
        return { ...readShape(readResult, result), _meta: passedMeta(result._meta) };
      } catch (error) {
        if (isMissingResource(error)) return undefined;
        throw error;
      }
    });
    if (!page) throw notFound(request, uri);
    return page;
  }
}
