// One valid schema that a model's API or an MCP client dislikes can fail a whole conversation. These
// functions rewrite a schema into a form that they take, and that accepts all that the original does.

import { isJsonObject, stringifyJson, type JsonObject } from '../../platform/json/json.js';
import { asList, asObject, ownValue } from '../../platform/json/loose-json.js';
import { loosened } from './lenient-schema.js';
import { distinct, mapSchema, typeOfValue } from './portable-schema.js';
import {
  alternativesOf,
  choicesOf,
  applicableSchemas,
  partsOf,
  unionsOf,
  withMovableParts,
} from './references.js';

const ALL_TYPES = ['object', 'array', 'string', 'number', 'boolean', 'null'];
const REFUSED_AT_THE_TOP = 'allOf anyOf oneOf not if then else enum const $ref'.split(' ');

function combined(keyword: 'allOf' | 'anyOf', schemas: JsonObject[]): JsonObject {
  const [first = {}, ...others] = distinct(schemas);
  if (others.length === 0) return first;
  const { description } = schemas.find((each) => each.description) ?? {};
  return { ...(description !== undefined && { description }), [keyword]: [first, ...others] };
}

/** Draft-07 validators apply `items` to every place of a tuple, and 2020-12's refuse a list there. */
function rewriteTuple(schema: JsonObject): void {
  const isOlder = Array.isArray(schema.items);
  const places = asList(isOlder ? schema.items : schema.prefixItems);
  if (places.length === 0) return;
  const rest = (isOlder ? schema.additionalItems : schema.items) ?? true;
  if (rest === false) schema.maxItems ??= places.length;
  const allowed = Number(schema.maxItems) <= places.length ? places : [...places, rest];
  schema.prefixItems = places;
  schema.items = allowed.includes(true) ? {} : combined('anyOf', allowed.filter(isJsonObject));
  delete schema.additionalItems;
}

export function withPlainTuples(schema: JsonObject): JsonObject {
  const hasTuple = /"(prefixItems|items)":\[/.test(stringifyJson(schema));
  return hasTuple ? loosened(withMovableParts(schema), rewriteTuple) : schema;
}

/** The types that a schema's values can have, if it limits them. */
function typesOf(root: JsonObject, schema: JsonObject, outer: JsonObject[] = []): unknown[] {
  if (schema.type !== undefined) return [schema.type].flat();
  const choices = choicesOf(schema);
  if (choices.length > 0) return distinct(choices.map(typeOfValue));
  if (outer.includes(schema)) return ALL_TYPES;
  const typesIn = (branch: JsonObject) => typesOf(root, branch, [...outer, schema]);
  const limits = alternativesOf(root, schema).map((union) => union.flatMap(typesIn));
  return limits.map(distinct).find(({ length }) => length < ALL_TYPES.length) ?? ALL_TYPES;
}

/** Gives each reference and list of choices its `type`, and each array its `items`. */
export function withExplicitTypes(schema: JsonObject): JsonObject {
  return mapSchema(schema, (each) => {
    if (each.type === undefined && ('$ref' in each || 'enum' in each || 'const' in each)) {
      const types = typesOf(schema, each);
      each.type = types.length === 1 ? types[0] : types;
    }
    if (![each.type].flat().includes('array')) return;
    if (each.items === false && !each.prefixItems) each.maxItems = 0;
    if (typeof each.items !== 'object') each.items = {};
  });
}

/** What a schema says of one field. `schemas` is undefined if the field cannot be there. */
interface Field {
  schemas?: JsonObject[];
  isRequired: boolean;
}

function fieldOf(root: JsonObject, schema: JsonObject, name: string, outer: JsonObject[]): Field {
  if (outer.includes(schema)) return { schemas: [], isRequired: false };
  const within = (member: JsonObject): Field => fieldOf(root, member, name, [...outer, schema]);
  const own = ownValue(asObject(schema.properties), name);
  const isClosed = schema.additionalProperties === false && !schema.patternProperties;
  const isBarred = own === false || (own === undefined && isClosed);
  const fields: Field[] = [
    {
      schemas: isBarred ? undefined : [own].filter(isJsonObject),
      isRequired: asList(schema.required).includes(name),
    },
    ...partsOf(root, schema).map(within),
    ...unionsOf(schema).map((union) => eitherOf(union.map(within))),
  ];
  const isPossible = fields.every(({ schemas }) => schemas);
  return {
    schemas: isPossible ? fields.flatMap(({ schemas = [] }) => schemas) : undefined,
    isRequired: fields.some(({ isRequired }) => isRequired),
  };
}

function eitherOf(branches: Field[]): Field {
  const isRequired = branches.every((branch) => branch.isRequired);
  const possible = branches.flatMap(({ schemas }) => (schemas ? [combined('allOf', schemas)] : []));
  if (possible.length === 0) return { isRequired };
  const either = combined('anyOf', possible);
  return { schemas: Object.keys(either).length > 0 ? [either] : [], isRequired };
}

/** A union with an empty branch allows any value, so it is kept only if nothing else describes the field. */
function withoutMereHints(schemas: JsonObject[]): JsonObject[] {
  const isEmpty = (branch: unknown): boolean => stringifyJson(branch) === '{}';
  const binding = schemas.filter(({ anyOf, type }) => type || !asList(anyOf).some(isEmpty));
  return binding.length > 0 ? binding : schemas;
}

/** Says in words which arguments a union's branches require, as the flat schema cannot. */
function choiceNotes(root: JsonObject, names: string[], nameOf: (name: string) => string) {
  const requiredBy = (branch: JsonObject): string[] =>
    names.filter((name) => fieldOf(root, branch, name, []).isRequired);
  return [root, ...partsOf(root, root)].flatMap(({ anyOf, oneOf }) => {
    const sets = distinct(asList(anyOf ?? oneOf).map((branch) => requiredBy(asObject(branch))));
    if (sets.length < 2 || sets.some(({ length }) => length === 0)) return [];
    return `Give ${sets.map((set) => set.map(nameOf).join(' and ')).join(', or ')}.`;
  });
}

/** The names of all fields that a schema declares or requires at its top, in any branch. */
export function topNamesOf(schema: JsonObject): string[] {
  const namesIn = ({ properties, required }: JsonObject): string[] => [
    ...Object.keys(asObject(properties)),
    ...asList(required).map(String),
  ];
  return [...new Set(applicableSchemas(schema, [schema]).flatMap(namesIn))];
}

/** Makes the top of a schema one plain object, whose properties have the names in `renamed`. */
export function withFlatTop(schema: JsonObject, renamed: Map<string, string>): JsonObject {
  const names = topNamesOf(schema);
  const nameOf = (name: string): string => renamed.get(name) ?? name;
  const properties: [string, JsonObject][] = [];
  const required: string[] = [];
  for (const name of names) {
    const { schemas, isRequired } = fieldOf(schema, schema, name, []);
    properties.push([
      nameOf(name),
      schemas ? combined('allOf', withoutMereHints(schemas)) : { not: {} },
    ]);
    if (isRequired) required.push(nameOf(name));
  }
  const flat: JsonObject = {
    ...schema,
    type: 'object',
    properties: Object.fromEntries(properties),
  };
  if (required.length > 0) flat.required = required;
  const notes = choiceNotes(schema, names, nameOf);
  const lead = typeof schema.description === 'string' ? [schema.description] : [];
  if (notes.length > 0) flat.description = [...lead, ...notes].join('\n');

  const dropped = REFUSED_AT_THE_TOP.filter((keyword) => keyword in schema);
  if (dropped.length > 0 || renamed.size > 0) dropped.push('unevaluatedProperties');
  if (renamed.size > 0) {
    // These keywords speak of the arguments by their own names.
    dropped.push('propertyNames', 'dependencies', 'dependentRequired', 'dependentSchemas');
    if (schema.patternProperties) dropped.push('patternProperties', 'additionalProperties');
  }
  for (const keyword of dropped) delete flat[keyword];
  return flat;
}
