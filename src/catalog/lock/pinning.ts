// Makes a service's entry in the lock from its OpenAPI document or from what its MCP server lists.

import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { UserError } from '../../platform/errors.js';
import { parseJson, restoreExactNumbers } from '../../platform/json/json.js';
import { problemLine } from '../../platform/validation.js';
import type { Description } from './definitions.js';
import { inOrder, lockedService, type LockedService } from './lock-file.js';
import { isUrl } from '../file/service-schema.js';
import { matchesAny } from '../../contract/patterns.js';
import { OWN_SERVER, type Service } from '../services.js';

// Fields that may repeat a secret or an address of ours, and that are safe to rewrite.
const PROSE = /^(title|description|default|examples?|reason|instructions)$/;

/** Relative, because the document's own path may have come from a variable. */
function baseOf({ entry: { openapi } }: Service, { url }: Description): string | undefined {
  if (!openapi || !isUrl(openapi) || url === undefined) return undefined;
  return posix.relative(new URL('.', openapi).pathname, new URL(url).pathname) || '.';
}

function withoutSecrets(service: Service, key: string, value: unknown): unknown {
  if (!PROSE.test(key)) return value;
  const hide = (each: unknown): unknown => (typeof each === 'string' ? service.hide(each) : each);
  return Array.isArray(value) ? value.map(hide) : hide(value);
}

function included<Key extends string, Item extends Record<Key, string>>(
  patterns: string[],
  key: Key,
  items: Item[] = [],
): Item[] {
  const taken = items.filter((item) => matchesAny(patterns, item[key]));
  return taken.sort((one, other) => inOrder(one[key], other[key]));
}

/** What an MCP server offers besides its tools. */
function beyondTools(service: Service, found: Description): Partial<LockedService> {
  const [prompts, resources] = [service.patterns('prompts'), service.patterns('resources')];
  return {
    instructions: found.instructions,
    prompts: prompts && { include: prompts, definitions: included(prompts, 'name', found.prompts) },
    resources: resources && {
      include: resources,
      templates: included(resources, 'uriTemplate', found.templates),
    },
    completes: (found.completes && (prompts ?? resources) !== undefined) || undefined,
  };
}

/** Throws a UserError if the entry names what is not there, or leaves nothing to offer. */
export function pin(service: Service, found: Description, before?: LockedService): LockedService {
  const { include, exclude, prompts } = service.entry;
  const promptNames = (found.prompts ?? []).map(({ name }) => name).sort(inOrder);
  const names = [...found.definitions, ...found.leftOut].map(({ name }) => name).sort(inOrder);
  const offered = <Item extends { name: string }>(items: Item[]): Item[] =>
    items
      .filter(({ name }) => service.offers(name, found.repeatedNames?.get(name)))
      .sort((a, b) => inOrder(a.name, b.name));
  const definitions = offered(found.definitions.filter((each) => !service.lacksUrl(each)));
  const withoutUrl = found.definitions.filter((each) => service.lacksUrl(each));
  const reason = `${OWN_SERVER}; give it that server's url under skills`;
  const leftOut = offered([...found.leftOut, ...withoutUrl.map(({ name }) => ({ name, reason }))]);

  const problems = [
    ...service.unmatched('include', include, names),
    ...service.unmatched('exclude', exclude, names),
    ...service.unmatched('prompts', prompts, promptNames),
  ].map(problemLine);
  if (problems.length === 0 && include.length > 0 && definitions.length === 0) {
    const reasons = leftOut.map(({ name, reason }) => `  ${name} is left out: ${reason}`);
    problems.push(`services.${service.id}: nothing is left to offer`, ...reasons);
  }
  if (problems.length > 0) throw new UserError(problems.join('\n'));

  const record = {
    ...service.terms,
    base: baseOf(service, found),
    leftOut,
    definitions,
    ...beyondTools(service, found),
  };
  const json = JSON.stringify(record, (key, value) => withoutSecrets(service, key, value));
  const locked = lockedService.parse(parseJson(restoreExactNumbers(json), Infinity));
  // Some servers list a schema's keys in a new order each time.
  const earlier = new Map(before?.definitions.map((each) => [each.name, each]));
  locked.definitions = locked.definitions.map((each) => {
    const old = earlier.get(each.name);
    return old && isDeepStrictEqual(old, each) ? old : each;
  });
  return locked;
}
