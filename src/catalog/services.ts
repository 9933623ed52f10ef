// Makes skills of a service's entry in the file and its definitions in the lock.

import { dirname, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { matches, matchesAny } from '../contract/patterns.js';
import type { JsonObject } from '../platform/json/json.js';
import type { SettingProblem } from '../platform/validation.js';
import { withMarks } from './annotations.js';
import type { Definition } from './lock/definitions.js';
import { inOrder, shortDigest, type LockedService } from './lock/lock-file.js';
import type { ConfigFile } from './file/read-file.js';
import { withoutFixedParameters } from './file/rest-request.js';
import { isUrl, SOURCES, type ServiceEntry } from './file/service-schema.js';
import type { ServiceConfig, SkillConfig } from './file/skill-schema.js';

// Many MCP clients refuse a longer tool name. A longer id is cut, and ends in a digest of the
// whole.
const MAX_ID_LENGTH = 64;
const NAMES_SHOWN = 20;
export const OWN_SERVER = 'it has a server of its own';

/** A skill, and where in the file each of its keys is set. */
export interface PlacedSkill {
  skill: SkillConfig;
  /** For messages, such as `skills.search`. */
  label: string;
  pathOf(key: string): string[];
}

/** A skill's name in its service, and what the lock says of it. */
type Imported = Pick<Definition, 'name'> &
  Partial<Definition & Pick<SkillConfig, 'prompts' | 'resources' | 'billRejections'>>;

const asSet = (patterns: string[]): string[] => [...new Set(patterns)].sort(inOrder);

/** One entry of `services`. */
export class Service {
  constructor(
    readonly file: ConfigFile,
    readonly id: string,
    readonly entry: ServiceEntry,
  ) {}

  /** What the lock records of the entry. The variables' values may differ from machine to machine. */
  get terms(): Pick<LockedService, 'source' | 'include' | 'exclude'> {
    const { services } = this.file.written as { services: Record<string, JsonObject> };
    const [, written = {}] =
      Object.entries(services).find(([id]) => id.trim().normalize() === this.id) ?? [];
    const sources = SOURCES.map((key) => [written[key] ?? []].flat() as string[]);
    const trimmed = sources.map((words) => words.map((word) => word.trim()));
    // A parameter that a header sets is left out of an operation.
    const headers = this.entry.openapi ? asSet(Object.keys(this.entry.headers)) : [];
    const source = shortDigest(JSON.stringify([trimmed, headers]));
    return { source, include: asSet(this.entry.include), exclude: asSet(this.entry.exclude) };
  }

  /** The entry's `prompts` or `resources` as the lock records them, if it has any. */
  patterns(key: 'prompts' | 'resources'): string[] | undefined {
    return this.entry[key].length > 0 ? asSet(this.entry[key]) : undefined;
  }

  /** Why the lock's record cannot be used, if it cannot. */
  misfit(locked: LockedService | undefined): string | undefined {
    if (!locked) return 'is not in the lock';
    const { terms, entry } = this;
    if (locked.source !== terms.source) {
      const headers = entry.openapi ? ', or the names of its headers,' : '';
      return `its ${SOURCES.find((key) => entry[key])}${headers} changed since the last sync`;
    }
    for (const key of ['include', 'exclude'] as const) {
      if (!isDeepStrictEqual(locked[key], terms[key])) {
        return `its ${key} changed since the last sync`;
      }
    }
    for (const key of ['prompts', 'resources'] as const) {
      if (!isDeepStrictEqual(locked[key]?.include, this.patterns(key))) {
        return `its ${key} changed since the last sync`;
      }
    }
    if (entry.openapi && !entry.url && locked.base === undefined) return 'has no url in the lock';
    const needsSync = [
      ...locked.definitions.filter((each) => this.lacksUrl(each)),
      ...locked.leftOut.filter(
        ({ name, reason }) => reason.startsWith(OWN_SERVER) && this.hasUrl(name),
      ),
    ];
    if (needsSync[0]) return `the url of ${needsSync[0].name} changed since the last sync`;
    const isRest = entry.openapi !== undefined;
    const odd = locked.definitions.find(
      ({ name, request }) => !this.offers(name) || isRest !== (request !== undefined),
    );
    const stray =
      odd ?? locked.prompts?.definitions.find(({ name }) => !matchesAny(entry.prompts, name));
    return stray && `${stray.name} in the lock does not belong to it`;
  }

  /** `base` is from the lock. With neither that nor `url`, the URL is the OpenAPI document's own. */
  config(base?: string): ServiceConfig {
    const { mcp, command, env, shared, maxInFlight, timeout, headers, oauth } = this.entry;
    const common = { id: this.id, maxInFlight, timeout, headers, oauth };
    const { openapi: place, url } = this.entry;
    const folder = resolve(dirname(this.file.path));
    if (mcp) return { ...common, protocol: 'mcp', url: mcp };
    if (!place) return { ...common, protocol: 'mcp', url: 'stdio:', command, env, shared, folder };
    const openapi = isUrl(place) ? place : resolve(folder, place);
    return { ...common, protocol: 'rest', url: url ?? baseUrl(openapi, base), openapi };
  }

  /** Replaces the values of this entry's variables with their names. */
  hide(text: string): string {
    return this.file.variables.hide(text, ['services', this.id]);
  }

  /** Excluding a name also excludes the operations that were numbered for repeating it. */
  offers(name: string, repeatedName = name): boolean {
    const { include, exclude } = this.entry;
    const isExcluded = matchesAny(exclude, name) || matchesAny(exclude, repeatedName);
    return matchesAny(include, name) && !isExcluded;
  }

  /** A problem for each of `patterns` that none of `names` matches. */
  unmatched(
    key: 'include' | 'exclude' | 'prompts' | 'skills',
    patterns: string[],
    names: string[],
  ): SettingProblem[] {
    const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : '';
    const known = names.slice(0, NAMES_SHOWN).join(', ') + more || 'nothing';
    const has = key === 'skills' ? 'includes' : 'has';
    return patterns
      .filter((pattern) => !names.some((name) => matches(pattern, name)))
      .map((pattern) => {
        const advice = pattern.includes(',') ? ' (a list needs its [ ])' : '';
        const message = `"${pattern}" matches nothing${advice}; the service ${has} ${known}`;
        return { path: ['services', this.id, key], message };
      });
  }

  /** Whether an operation has a server of its own, and `skills` does not say where that is. */
  lacksUrl({ name, request }: Definition): boolean {
    return request?.needsUrl === true && !this.hasUrl(name);
  }

  get prefix(): string {
    return this.entry.prefix ?? `${this.id}_`;
  }

  /** The skills' ids, by name. An id that is too long, or that another name gives too, ends in a digest. */
  skillIds(definitions: Imported[], prefix = this.prefix): Map<string, string> {
    const plain = (text: string): string => text.replace(/[^A-Za-z0-9_-]/gu, '_');
    const counts = new Map<string, number>();
    for (const { name } of definitions) counts.set(plain(name), (counts.get(plain(name)) ?? 0) + 1);
    const idOf = (name: string): string => {
      const id = plain(prefix + name);
      const isOwn = plain(name) === name || counts.get(plain(name)) === 1;
      if (isOwn && id.length <= MAX_ID_LENGTH) return id;
      const ending = `_${shortDigest(prefix + name).slice(0, 8)}`;
      return id.slice(0, MAX_ID_LENGTH - ending.length) + ending;
    };
    return new Map(definitions.map(({ name }) => [name, idOf(name)]));
  }

  /** A skill for each definition, one for all of the prompts, and one for all of the resources. */
  imported({ definitions, prompts, resources }: LockedService): Imported[] {
    const all: Imported[] = [...definitions];
    const annotations = { readOnlyHint: true };
    if (prompts) {
      const description = `Gets a prompt of ${this.id}.`;
      const offer = { ...prompts, prefix: this.prefix };
      all.push({ name: 'prompts', description, annotations, prompts: offer });
    }
    if (resources) {
      const description = `Reads a resource of ${this.id}.`;
      // A read is rejected only if its resource is missing, and that is free.
      all.push({ name: 'resources', description, annotations, resources, billRejections: false });
    }
    return all;
  }

  skills(locked: LockedService): PlacedSkill[] {
    const { base, instructions, completes } = locked;
    const service = { ...this.config(base), instructions, completes };
    const definitions = this.imported(locked);
    const ids = this.skillIds(definitions);
    // An MCP server's names stay exact, because its instructions and its apps use them.
    const unprefixed = service.protocol === 'mcp' ? undefined : this.skillIds(definitions, '');
    return definitions.map((each) => {
      const placed = this.skillOf(ids.get(each.name)!, each, service);
      placed.skill.unprefixedName = unprefixed?.get(each.name) ?? each.name;
      return placed;
    });
  }

  /** The definition's annotations, as the service's keys and then those under `skills` change them. */
  annotationsOf({ name, annotations }: Pick<Definition, 'name' | 'annotations'>) {
    const layers = [this.entry, ...this.overridesOf(name).map(([, keys]) => keys)];
    return layers.reduce(withMarks, annotations);
  }

  /** Patterns apply in the file's order, and then the exact name. */
  private overridesOf(name: string) {
    return [...this.entry.skills]
      .filter(([pattern]) => matches(pattern, name))
      .sort(([one], [other]) => Number(other.includes('*')) - Number(one.includes('*')));
  }

  private hasUrl(name: string): boolean {
    return [...this.entry.skills].some(([pattern, { url }]) => url && matches(pattern, name));
  }

  private skillOf(
    id: string,
    { name, ...definition }: Imported,
    service: ServiceConfig,
  ): PlacedSkill {
    const { openapi, mcp, command, env, shared, url, maxInFlight, ...rest } = this.entry;
    const { include, exclude, prompts, resources, prefix, skills, ...defaults } = rest;
    const overrides = this.overridesOf(name);

    let skill: SkillConfig = {
      ...defaults,
      ...definition,
      tags: defaults.tags.length > 0 ? defaults.tags : (definition.tags ?? []),
      annotations: this.annotationsOf({ name, ...definition }),
      id,
      url: service.url,
      service,
      isImported: true,
      isSchemaImported: !overrides.some(([, keys]) => keys.inputSchema),
      ...(service.protocol === 'mcp' &&
        definition.inputSchema && { tool: name, lockedSchema: definition.inputSchema }),
    };
    for (const [, keys] of overrides) {
      skill = { ...skill, ...keys, headers: { ...skill.headers, ...keys.headers } };
    }
    // A service's connections reach only one origin, so another url needs its own.
    if (skill.url !== service.url) skill.service = { ...service, url: skill.url };
    return {
      skill: { ...skill, ...withoutFixedParameters(skill) },
      label: `${name} of services.${this.id}`,
      pathOf: (key) => {
        const [pattern] = overrides.findLast(([, keys]) => key in keys) ?? [];
        return ['services', this.id, ...(pattern ? ['skills', pattern] : []), key];
      },
    };
  }
}

export function servicesOf(file: ConfigFile): Service[] {
  return [...file.settings.services].map(([id, entry]) => new Service(file, id, entry));
}

/** Only the path is taken from `base`, so that no lock can send a service's headers elsewhere. */
function baseUrl(document: string, base: string | undefined): string {
  if (base === undefined) return document;
  const { origin } = new URL(document);
  const { pathname } = new URL(`./${base}`, document);
  return origin + pathname.replace(/\/$/, '').replace(/%7B([\w.-]+)%7D/g, '{$1}');
}
