import { LRUCache } from 'lru-cache';
import { hash } from 'node:crypto';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { perSnapshot, skillsByService, type Snapshot } from '../../catalog/snapshot.js';
import { isPattern, NameSet } from '../../contract/patterns.js';
import { perObject } from '../../platform/memo.js';
import { MCP_PATH, servicePath } from '../resources.js';
import type { Grant } from './grant.js';

/** How many skill ids the cached sets may hold in all. */
const MAX_CACHED_IDS = 500_000;
const IDS_PER_ENTRY = 10;

export const isReadOnly = (skill: SkillConfig): boolean => skill.annotations?.readOnlyHint === true;

/** The services that a token for this resource can reach, with their skills. */
export function servicesAt(snapshot: Snapshot, resource: string): [string, SkillConfig[]][] {
  const all = [...skillsByService(snapshot)];
  return isOneService(resource) ? all.filter(([id]) => servicePath(id) === resource) : all;
}

const isOneService = (resource: string): boolean => resource.startsWith(`${MCP_PATH}/`);

const digestOf = (value: unknown): string => hash('sha256', JSON.stringify(value), 'base64');
const digestOfScope = perObject((scope: NameSet) => digestOf(scope.entries));

// Grants that are narrowed alike share one set, and so also the caches that are keyed by it.
const setsOf = perSnapshot(() => {
  const sizeCalculation = ({ entries }: NameSet) => IDS_PER_ENTRY + entries.length;
  return new LRUCache<string, NameSet>({ maxSize: MAX_CACHED_IDS, sizeCalculation });
});

/**
 * Narrows the skills of the key that made a grant to those that the grant allows. Undefined means
 * all.
 */
export type Narrowing = (snapshot: Snapshot, scope: NameSet | undefined) => NameSet | undefined;

export function narrowingOf(terms: Pick<Grant, 'resource' | 'services' | 'readOnly'>): Narrowing {
  const { resource, services, readOnly } = terms;
  const isByService = services.length > 0 || isOneService(resource);
  if (!isByService && !readOnly) return (_snapshot, scope) => scope;

  const chosenIn = (snapshot: Snapshot): SkillConfig[] => {
    if (!isByService) return [...snapshot.skills.values()];
    const named = new Set(services);
    return servicesAt(snapshot, resource)
      .filter(([id]) => named.size === 0 || named.has(id))
      .flatMap(([, skills]) => skills);
  };
  const digest = digestOf([resource, services, readOnly]);
  return (snapshot, scope) => {
    const sets = setsOf(snapshot);
    const key = scope ? digest + digestOfScope(scope) : digest;
    const cached = sets.get(key);
    if (cached) return cached;
    const ids = chosenIn(snapshot)
      .filter((skill) => (!readOnly || isReadOnly(skill)) && (!scope || scope.has(skill.id)))
      .map(({ id }) => id);
    // An id with a * in it would be read as a pattern, and let other skills in.
    const narrowed = new NameSet(ids.filter((id) => !isPattern(id)));
    sets.set(key, narrowed);
    return narrowed;
  };
}
