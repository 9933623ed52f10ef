// A skill as `tools/list` shows it. The official clients refuse a whole list, or drop a tool, for
// one schema that they cannot read, so each is put in a form that all of them take.

import type { Tool } from '@modelcontextprotocol/server';
import { rewrittenIfValid, schemaProblem } from '../../catalog/json-schema/input-schema.js';
import { lenientSchema } from '../../catalog/json-schema/lenient-schema.js';
import {
  topNamesOf,
  withExplicitTypes,
  withFlatTop,
  withPlainTuples,
} from '../../catalog/json-schema/listed-schema.js';
import { withMovableParts } from '../../catalog/json-schema/references.js';
import { mapSchema, portableSchema } from '../../catalog/json-schema/portable-schema.js';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { isJsonObject, stringifyJson, type JsonObject } from '../../platform/json/json.js';
import { asList, asObject } from '../../platform/json/loose-json.js';
import { perObject } from '../../platform/memo.js';
import { capabilitiesOf } from '../../upstreams/protocols.js';
import { HEADER_NAME, headerArguments, type HeaderArgument } from '../../wire/mcp/requests.js';
import { listedNamesOf, type ListedNames } from './argument-names.js';

const TEXT_INPUT = {
  type: 'object',
  properties: { text: { type: 'string', description: 'The request, as the description asks.' } },
  required: ['text'],
};
const ANSWER_INPUT = {
  ...TEXT_INPUT,
  properties: {
    ...TEXT_INPUT.properties,
    taskId: { type: 'string', description: 'Only to answer a question that this tool has asked.' },
  },
};
const HEADER_TYPES: unknown[] = ['string', 'integer', 'boolean'];
const ANNOTATION_TYPES = new Map([
  ['title', 'string'],
  ['readOnlyHint', 'boolean'],
  ['destructiveHint', 'boolean'],
  ['idempotentHint', 'boolean'],
  ['openWorldHint', 'boolean'],
]);

/** Whether the tool takes a `taskId` argument. An inputSchema leaves no place for one. */
export function takesAnswers(skill: SkillConfig): boolean {
  return !skill.inputSchema && capabilitiesOf(skill).canAsk === true;
}

/** The schema that is listed for a skill with no inputSchema. */
function plainInput(skill: SkillConfig): JsonObject {
  const { requiredFields: required } = capabilitiesOf(skill);
  if (takesAnswers(skill)) return ANSWER_INPUT;
  if (!required) return TEXT_INPUT;
  const properties = Object.fromEntries(required.map((name) => [name, {}]));
  return { type: 'object', properties: { ...TEXT_INPUT.properties, ...properties }, required };
}

/** Clients read a schema's own `properties` as objects, and its `required` as names. */
function withPlainTop(schema: JsonObject): JsonObject {
  const { properties, required } = schema;
  const asObject = (property: unknown): JsonObject => {
    if (isJsonObject(property)) return property;
    return property === false ? { not: {} } : {};
  };
  const entries = Object.entries(isJsonObject(properties) ? properties : {});
  const names = [required].flat().filter((name) => typeof name === 'string');
  return {
    ...schema,
    ...(properties !== undefined && {
      properties: Object.fromEntries(entries.map(([name, each]) => [name, asObject(each)])),
    }),
    ...(required !== undefined && { required: names }),
  };
}

/** The schema in a form that models' APIs take. Calls are still checked against the original. */
function listedInput(skill: SkillConfig): { schema: JsonObject; names: ListedNames } {
  const written = skill.inputSchema ?? plainInput(skill);
  const meant = skill.isSchemaImported ? lenientSchema(written, 'listing') : written;
  const movable = withMovableParts(portableSchema(meant));
  const names = listedNamesOf(topNamesOf(movable));
  const flat = withExplicitTypes(withFlatTop(withPlainTuples(movable), names));
  const untyped = Object.keys(asObject(flat.properties)).map((name) => [name, {}] as const);
  const schema = rewrittenIfValid(flat) ?? {
    type: 'object',
    properties: Object.fromEntries(untyped),
  };
  return { schema: withValidHeaders(schema), names };
}

/** Keeps `x-mcp-header` only where the specification allows it. */
function withValidHeaders(schema: JsonObject): JsonObject {
  const taken = new Set<string>();
  return mapSchema(schema, (each, path) => {
    const name = each['x-mcp-header'];
    if (name === undefined) return;
    const isProperty = path.length > 0 && path.every((key, at) => at % 2 || key === 'properties');
    const header = typeof name === 'string' && HEADER_NAME.test(name) && name.toLowerCase();
    if (header && !taken.has(header) && isProperty && HEADER_TYPES.includes(each.type)) {
      taken.add(header);
    } else {
      delete each['x-mcp-header'];
    }
  });
}

/** Clients compile all outputSchemas in one validator, so any that might fail is left out. */
function listedOutput({ outputSchema }: SkillConfig): JsonObject | undefined {
  if (!outputSchema || schemaProblem(outputSchema)) return undefined;
  const root = typeof outputSchema.$id === 'string' ? outputSchema.$id.replace(/#$/, '') : '';
  let [hasInnerId, hasReference, needsIds] = [false, false, false];
  const schema = mapSchema(portableSchema(outputSchema), (each, path) => {
    // Two tools' `$id`s could collide.
    hasInnerId ||= path.length > 0 && typeof each.$id === 'string' && !each.$id.startsWith('#/');
    delete each.$id;
    if (typeof each.$ref === 'string') {
      const reference = each.$ref === root ? '#' : each.$ref.replace(`${root}#`, '#');
      each.$ref = reference;
      hasReference = true;
      needsIds ||= !reference.startsWith('#');
    }
    // Clients divide doubles, and would refuse a result of 19.99 for a `multipleOf` of 0.01.
    if (!Number.isInteger(each.multipleOf)) delete each.multipleOf;
  });
  if (needsIds || (hasInnerId && hasReference)) return undefined;
  return rewrittenIfValid(withPlainTop(withPlainTuples(schema)));
}

function listedAnnotations({ annotations }: SkillConfig): Tool['annotations'] {
  const isReadable = ([name, value]: [string, unknown]): boolean =>
    !ANNOTATION_TYPES.has(name) || ANNOTATION_TYPES.get(name) === typeof value;
  return annotations && Object.fromEntries(Object.entries(annotations).filter(isReadable));
}

interface Listing {
  tool: Tool;
  /** The bytes of its JSON. */
  size: number;
  headerArguments: HeaderArgument[];
  names: ListedNames;
}

export const toolNameOf = ({ mcpName, id }: SkillConfig): string => mcpName ?? id;

/** The listings of a large import take seconds to build, so a loop over them pauses this often. */
export const LISTING_TURN_MS = 10;

export const listingOf = perObject((skill: SkillConfig): Listing => {
  const { schema, names } = listedInput(skill);
  const tool: Tool = {
    name: toolNameOf(skill),
    title: skill.title,
    description: skill.description,
    inputSchema: schema as Tool['inputSchema'],
    outputSchema: listedOutput(skill),
    annotations: listedAnnotations(skill),
    icons: skill.icons as Tool['icons'],
    _meta: skill._meta,
  };
  const size = Buffer.byteLength(stringifyJson(tool));
  return { tool, size, names, headerArguments: headerArguments(tool.inputSchema) };
});

/** Before the stateless revision, an outputSchema must be an object. Others go under `result`. */
export const olderToolOf = perObject(({ tool }: Listing): Tool => {
  const { outputSchema: schema } = tool;
  if (!schema || schema.type === 'object') return tool;
  const root = '#/properties/result';
  const result = mapSchema(schema, (each) => {
    for (const key of ['$ref', '$dynamicRef']) {
      if (typeof each[key] === 'string') each[key] = each[key].replace(/^#(?=\/|$)/, root);
    }
    if (each.$recursiveRef !== '#' || schema.$recursiveAnchor) return;
    delete each.$recursiveRef;
    each.allOf = [...asList(each.allOf), { $ref: root }];
  });
  const wrapper = { type: 'object', properties: { result }, required: ['result'] };
  return { ...tool, outputSchema: { $schema: schema.$schema, ...wrapper } };
});
