// A digest of each list that a caller is shown. It is the same on every replica, and changes only
// when the list does.

import { hash } from 'node:crypto';
import { hiddenFrom, maySee, type Viewer } from '../../../calls/call.js';
import type { SkillConfig } from '../../../catalog/file/skill-schema.js';
import { stringifyJson } from '../../../platform/json/json.js';
import { perObject } from '../../../platform/memo.js';
import { inTurns, NO_ACCOUNT } from '../../../platform/memory/thread-turns.js';
import { appUrisOf } from '../../../wire/mcp/apps.js';
import { promptsOf } from '../contents/prompts.js';
import { resourceSkillsOf } from '../contents/resources.js';
import { LISTING_TURN_MS, listingOf } from '../listing.js';
import type { Scope } from '../scope.js';

export const LISTS = ['tools', 'prompts', 'resources'] as const;
export type List = (typeof LISTS)[number];
export type ListDigests = Record<List, string>;

const digestOf = (value: unknown): string => hash('sha256', stringifyJson(value)).slice(0, 16);

const EMPTY = digestOf([]);
const NO_LISTS: ListDigests = { tools: EMPTY, prompts: EMPTY, resources: EMPTY };

const toolDigestOf = perObject((skill: SkillConfig) => digestOf(listingOf(skill).tool));

async function computeDigests(scope: Scope, viewer: Viewer): Promise<ListDigests> {
  // A search endpoint lists the same three tools to everyone.
  const skills = scope.isSearch ? [] : scope.visibleTo(viewer, 'tool');
  const tools: string[][] = [];
  for await (const skill of inTurns(NO_ACCOUNT, skills, LISTING_TURN_MS)) {
    tools.push([scope.nameOf(skill), toolDigestOf(skill)]);
  }
  const prompts = [...promptsOf(scope)].filter(([, { skill }]) => maySee(viewer, skill));
  // The list of resources is live, so the digest covers its patterns, templates and app pages.
  const resources = resourceSkillsOf(scope)
    .filter((skill) => maySee(viewer, skill))
    .flatMap((skill) =>
      skill.resources ? digestOf([skill.service.id, skill.resources]) : appUrisOf(skill),
    );
  return {
    tools: digestOf(tools),
    prompts: digestOf(prompts.map(([name, { prompt }]) => [name, prompt])),
    resources: digestOf([...new Set(resources)]),
  };
}

const EVERY_SKILL = {};

/** Callers share digests if they have the same pools and hidden skills, and their credentials cover the same skills. */
const cacheOf = perObject((scope: Scope) => ({
  pools: [...new Set(scope.skills.map(({ pool }) => pool))],
  forCovered: perObject<object, Map<string, Promise<ListDigests>>>(() => new Map()),
}));

/** `scope` is undefined if a reload has removed the endpoint's service. */
export function listDigestsOf(scope: Scope | undefined, viewer: Viewer): Promise<ListDigests> {
  if (!scope) return Promise.resolve(NO_LISTS);
  const { pools, forCovered } = cacheOf(scope);
  const byPools = forCovered(viewer.identity.skills ?? EVERY_SKILL);
  const allowed = pools.map((pool) => Number(viewer.entitlement.limitsOf(pool) !== null)).join('');
  const key = allowed + hiddenFrom(viewer).digest;
  const digests = byPools.get(key) ?? computeDigests(scope, viewer);
  byPools.set(key, digests);
  return digests;
}
