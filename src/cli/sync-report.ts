// What `ostiary sync` prints about one service: its record in the lock, before and after.

import { isDeepStrictEqual } from 'node:util';
import { CALLER_FOLDER, usesCallerFolder } from '../catalog/file/placeholders.js';
import type { ServiceEntry } from '../catalog/file/service-schema.js';
import type { Definition } from '../catalog/lock/definitions.js';
import type { LockedService } from '../catalog/lock/lock-file.js';
import { countOf, formatCount, revealed } from '../contract/wording.js';
import { isJsonObject, stringifyJson, type JsonObject } from '../platform/json/json.js';
import { asList, asObject, ownValue } from '../platform/json/loose-json.js';

const SUMMARY_LENGTH = 160;
const SCREEN_LINES = 40;

const indented = (lines: string[]): string[] => lines.map((line) => `    ${line}`);
const keysOf = (...objects: object[]): string[] => [...new Set(objects.flatMap(Object.keys))];

function briefly(text: string): string {
  const [paragraph = ''] = text.trim().split(/\n\s*\n/, 1);
  const shown = paragraph.slice(0, SUMMARY_LENGTH);
  const rest = text.trim().length - shown.length;
  const line = shown.toWellFormed().replace(/\s+/g, ' ');
  return rest > 0 ? `${line} … (${countOf(rest, 'more character')})` : line;
}

/** Changed text is shown whole, since a service could hide an instruction at its end. */
function textChanges(label: string, before: string, after: string): string[] {
  const [old, fresh] = [before.split('\n'), after.split('\n')];
  const gone = old.filter((line) => !fresh.includes(line)).map((line) => `- ${line}`);
  const come = fresh.filter((line) => !old.includes(line)).map((line) => `+ ${line}`);
  if (gone.length + come.length === 0) return [`~ ${label}: the same lines, rearranged`];
  return [`~ ${label}`, ...indented([...gone, ...come])];
}

function valueChanges(label: string, before: unknown, after: unknown): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (before === undefined) return [`+ ${label}: ${stringifyJson(after)}`];
  if (after === undefined) return [`- ${label}: ${briefly(stringifyJson(before))}`];
  if (typeof before === 'string' && typeof after === 'string' && /\s/.test(before + after)) {
    return textChanges(label, before, after);
  }
  if (isJsonObject(before) && isJsonObject(after)) {
    return keysOf(before, after).flatMap((key) =>
      valueChanges(`${label}.${key}`, ownValue(before, key), ownValue(after, key)),
    );
  }
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length) {
    if (before.every(isJsonObject)) {
      return before.flatMap((item, at) => valueChanges(`${label}[${at}]`, item, after[at]));
    }
  }
  return [`~ ${label}: ${stringifyJson(before)} → ${stringifyJson(after)}`];
}

const isRequired = (schema: JsonObject, name: string) => asList(schema.required).includes(name);

function typeOf(schema: unknown): string {
  const { type, items } = asObject(schema);
  if (type === 'array' && asObject(items).type) return `list of ${typeOf(items)}`;
  return typeof type === 'string' ? type : asList(type).join(' or ') || 'any';
}

/** `noun` is what a caller calls the schema's fields, and `path` locates this nested schema. */
function schemaChanges(noun: string, path: string, before: unknown, after: unknown): string[] {
  const label = path ? `${noun} ${path}` : `${noun}s`;
  if (!isJsonObject(before) || !isJsonObject(after)) return valueChanges(label, before, after);
  const [was, now] = [asObject(before.properties), asObject(after.properties)];
  const required = [...asList(before.required), ...asList(after.required)].map(String);

  const fields = [...new Set([...keysOf(was, now), ...required])].flatMap((name) => {
    const place = path ? `${path}.${name}` : name;
    const [old, fresh] = [ownValue(was, name), ownValue(now, name)];
    const need = isRequired(after, name) ? 'required' : 'optional';
    if (old !== undefined && fresh === undefined) return [`- ${noun} ${place}`];
    if (old === undefined && fresh !== undefined) {
      const { type, ...rest } = asObject(fresh);
      const details = Object.entries(rest).map(([key, value]) => `${key}: ${stringifyJson(value)}`);
      return [`+ ${noun} ${place} (${typeOf(fresh)}, ${need})`, ...indented(details)];
    }
    const isSameNeed = isRequired(before, name) === isRequired(after, name);
    const needChange = isSameNeed ? [] : [`~ ${noun} ${place} is now ${need}`];
    return [...needChange, ...schemaChanges(noun, place, old, fresh)];
  });
  const keywords = keysOf(before, after).flatMap((key) => {
    if (key === 'properties' || key === 'required') return [];
    if (key === 'items') return schemaChanges(noun, `${path}[]`, before.items, after.items);
    return valueChanges(`${label}, ${key}`, ownValue(before, key), ownValue(after, key));
  });
  return [...fields, ...keywords];
}

/** The request, with its parameters by name. Added and removed ones are reported as arguments. */
function requestOf({ request }: Definition, other: Definition): JsonObject | undefined {
  const others = other.request?.parameters?.map(({ name }) => name) ?? [];
  const kept = request?.parameters?.filter(({ name }) => others.includes(name)) ?? [];
  const byName = kept.map((each) => [each.argument ?? each.name, each] as const);
  return request && { ...request, parameters: Object.fromEntries(byName) };
}

function definitionChanges(before: Definition, after: Definition): string[] {
  const keys = ['title', 'description', 'tags', 'annotations', 'icons', '_meta'] as const;
  const lines = [
    ...keys.flatMap((key) => valueChanges(key, before[key], after[key])),
    ...valueChanges('request', requestOf(before, after), requestOf(after, before)),
    ...schemaChanges('argument', '', before.inputSchema, after.inputSchema),
    ...schemaChanges('result field', '', before.outputSchema, after.outputSchema),
  ];
  return lines.length > 0
    ? lines
    : ["~ a detail, such as the order of a list; see the lock's diff"];
}

function introduction(id: string, definition: Definition): string[] {
  const { request, annotations = {}, description = definition.title, inputSchema } = definition;
  const kind = annotations.readOnlyHint
    ? 'read-only'
    : annotations.destructiveHint && 'destructive';
  const heading = [
    `+ ${id}`,
    request && `${request.method} ${request.path}`,
    kind && `(${kind as string})`,
  ];
  const names = Object.keys(asObject(inputSchema.properties)).map((name) =>
    isRequired(inputSchema, name) ? name : `${name}?`,
  );
  const takes = `Takes ${names.join(', ') || 'no arguments'}`;
  return [
    heading.filter(Boolean).join('  '),
    ...indented([...(description ? [briefly(description)] : []), takes]),
  ];
}

function settingChanges(before: LockedService, after: LockedService): string[] {
  const source = before.source === after.source ? [] : ['~ its source in the configuration'];
  const keys = ['include', 'exclude', 'base', 'completes'] as const;
  const offers = ['prompts', 'resources'] as const;
  return [
    ...source,
    ...keys.flatMap((key) => valueChanges(key, before[key], after[key])),
    ...offers.flatMap((key) => valueChanges(key, before[key]?.include, after[key]?.include)),
  ];
}

/** Prompts and templates by name, under the labels that the report gives them. */
function beyondTools(locked: LockedService | undefined): Map<string, JsonObject> {
  const prompts = locked?.prompts?.definitions ?? [];
  const templates = locked?.resources?.templates ?? [];
  return new Map<string, JsonObject>([
    ...prompts.map((each) => [`prompt ${each.name}`, each] as const),
    ...templates.map((each) => [`template ${each.uriTemplate}`, each] as const),
  ]);
}

function changesBeyondTools(before: LockedService | undefined, after: LockedService): string[] {
  const [was, now] = [beyondTools(before), beyondTools(after)];
  const lines = [...new Set([...was.keys(), ...now.keys()])].flatMap((label) => {
    const [old, fresh] = [was.get(label), now.get(label)];
    if (!fresh) return [`- ${label}`];
    if (old) return valueChanges(label, old, fresh);
    const { description } = fresh;
    return [
      `+ ${label}`,
      ...indented(typeof description === 'string' ? [briefly(description)] : []),
    ];
  });
  const { instructions } = after;
  if (before || !instructions) {
    return [...valueChanges('instructions', before?.instructions, instructions), ...lines];
  }
  return ['+ instructions', ...indented([briefly(instructions)]), ...lines];
}

export function sharedFilesNote(entry: ServiceEntry): string[] {
  if (!entry.command || usesCallerFolder(entry)) return [];
  const remedy = entry.shared ? 'remove shared, and use' : 'use';
  return [
    "  Note: this command's processes share its files, so one account may read what another stored.",
    `  For a folder of each account's own, ${remedy} ${CALLER_FOLDER} in command or env.`,
  ];
}

/** The report's lines, escaped for a terminal. `idOf` gives the skill's id for a name. */
export function reportOn(
  service: string,
  idOf: (name: string) => string,
  before: LockedService | undefined,
  after: LockedService,
  annotationsOf = (definition: Definition) => definition.annotations,
): string[] {
  const earlier = new Map(before?.definitions.map((each) => [each.name, each]));
  const [added, changed]: [string[][], string[][]] = [[], []];
  for (const definition of after.definitions) {
    const [id, old] = [idOf(definition.name), earlier.get(definition.name)];
    earlier.delete(definition.name);
    if (!old)
      added.push(introduction(id, { ...definition, annotations: annotationsOf(definition) }));
    else if (!isDeepStrictEqual(old, definition)) {
      changed.push([`~ ${id}`, ...indented(definitionChanges(old, definition))]);
    }
  }
  const removed = [...earlier.keys()].map((name) => [`- ${idOf(name)}`]);
  const leftOut = after.leftOut.map(({ name, reason }) => [`! ${name} is left out: ${reason}`]);

  const counts = Object.entries({ added, removed, changed, 'left out': leftOut })
    .filter(([, items]) => items.length > 0)
    .map(([what, items]) => `${formatCount(items.length)} ${what}`);
  if (isDeepStrictEqual(before, after)) counts.unshift('unchanged');
  const sizes = [countOf(after.definitions.length, 'skill')];
  if (after.prompts) sizes.push(countOf(after.prompts.definitions.length, 'prompt'));
  if (after.resources) sizes.push(countOf(after.resources.templates.length, 'resource template'));
  const heading = `${service}: ${[...sizes, ...counts].join(', ')}`;
  const settings = before ? settingChanges(before, after) : [];
  const lines = [
    ...settings,
    ...[added, removed, changed, leftOut].flat(2),
    ...changesBeyondTools(before, after),
  ];
  const headingAgain = lines.length > SCREEN_LINES ? [heading] : [];
  return [heading, ...lines.map((line) => `  ${line}`), ...headingAgain].map(revealed);
}
