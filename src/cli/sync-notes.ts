// What `ostiary sync` says about an MCP server beyond the changes to the lock.

import type { Description } from '../catalog/lock/definitions.js';
import type { LockedService } from '../catalog/lock/lock-file.js';
import { matchesAny } from '../contract/patterns.js';
import { covers } from '../catalog/resource-uris.js';
import type { Service } from '../catalog/services.js';
import { countOf, formatCount, revealed } from '../contract/wording.js';
import { appUrisOf } from '../wire/mcp/apps.js';

const NAMES_SHOWN = 10;

function notIncluded(noun: string, key: string, names: string[]): string[] {
  if (names.length === 0) return [];
  const rest = names.length - NAMES_SHOWN;
  const shown = names.slice(0, NAMES_SHOWN).join(', ');
  const more = rest > 0 ? ` and ${formatCount(rest)} more` : '';
  return [`Not included by ${key}, ${countOf(names.length, noun)}: ${shown}${more}`];
}

export function notesOn(service: Service, found: Description, record: LockedService): string[] {
  const { id, entry } = service;
  if (entry.openapi) return [];
  const appUris = record.definitions.flatMap(appUrisOf);
  const isOffered = (uri: string): boolean =>
    appUris.includes(uri) || (record.resources !== undefined && covers(record.resources, uri));
  const outside = (patterns: string[], names: string[] = []): string[] =>
    names.filter((name) => !matchesAny(patterns, name));

  const tools = [...found.definitions, ...found.leftOut].map(({ name }) => name);
  const prompts = found.prompts?.map(({ name }) => name);
  const templates = found.templates?.map(({ uriTemplate }) => uriTemplate);
  const resources = found.resourceUris?.filter((uri) => !isOffered(uri)) ?? [];
  const lines = [
    ...notIncluded(
      'tool',
      'include',
      tools.filter((name) => !service.offers(name)),
    ),
    ...notIncluded('prompt', 'prompts', outside(entry.prompts, prompts)),
    ...notIncluded('resource', 'resources', resources),
    ...notIncluded('template', 'resources', outside(entry.resources, templates)),
  ];
  if (appUris.length > 0 && service.prefix !== '') {
    lines.push(
      'Note: this server has an app, which calls its tools by their names without a prefix.',
      `For the app to work, connect to /mcp/${id}, or set prefix: ''.`,
    );
  }
  return lines.map((line) => revealed(`  ${service.hide(line)}`));
}
