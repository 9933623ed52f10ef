// Follows the references and compositions within one JSON Schema.

import { hash } from 'node:crypto';
import { unescape } from 'node:querystring';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { asList, asObject } from '../../platform/json/loose-json.js';
import { valueAt } from './input-schema.js';
import { mapSchema } from './portable-schema.js';

const TO_A_DEFINITION = /^#\/(\$defs|definitions)\/[^/]+$/;

/** The subschema that a `$ref` names by a JSON Pointer. */
export function targetOf(root: JsonObject, { $ref }: JsonObject): JsonObject | undefined {
  if (typeof $ref !== 'string') return undefined;
  const [address, pointer = ''] = $ref.split('#');
  if ((address !== '' && address !== root.$id) || /^[^/]/.test(pointer)) return undefined;
  const target = valueAt(root, unescape(pointer));
  return isJsonObject(target) ? target : undefined;
}

/** The subschemas that a value must match as well as `schema`. */
export function partsOf(root: JsonObject, schema: JsonObject): JsonObject[] {
  return [targetOf(root, schema), ...asList(schema.allOf)].filter(isJsonObject);
}

/** Lists of subschemas. A value must match at least one of each list. */
export function unionsOf(schema: JsonObject): JsonObject[][] {
  const outcomes = schema.if === undefined ? undefined : [schema.then, schema.else];
  const unions = [schema.anyOf, schema.oneOf, outcomes].filter(Array.isArray);
  return unions.map((branches) => branches.map(asObject));
}

/** The unions of a schema, with each of its parts as a union of one. */
export function alternativesOf(root: JsonObject, schema: JsonObject): JsonObject[][] {
  return [...partsOf(root, schema).map((part) => [part]), ...unionsOf(schema)];
}

/** The values that a schema's `const` or `enum` allows. */
export function choicesOf(schema: JsonObject): unknown[] {
  return 'const' in schema ? [schema.const] : asList(schema.enum);
}

/** The schemas, and every subschema that may apply to the same value as one of them. */
export function applicableSchemas(root: JsonObject, schemas: unknown[]): JsonObject[] {
  const members = new Set(schemas.filter(isJsonObject));
  // The loop also visits the members that it adds.
  for (const each of members) {
    for (const member of alternativesOf(root, each).flat()) members.add(member);
  }
  return [...members];
}

/** Copies whatever is referred to into `$defs`, so that the rest can be moved or renamed. */
export function withMovableParts(schema: JsonObject): JsonObject {
  const targets = new Map<string, JsonObject>();
  const redirect = (each: JsonObject): void => {
    const target = targetOf(schema, each);
    if (!target || TO_A_DEFINITION.test(String(each.$ref))) return;
    const name = `part_${hash('sha256', String(each.$ref)).slice(0, 8)}`;
    targets.set(name, target);
    each.$ref = `#/$defs/${name}`;
  };
  const copy = mapSchema(schema, redirect);
  for (const [name, { $schema, $id, $defs, definitions, ...target }] of targets) {
    copy.$defs = { ...asObject(copy.$defs), [name]: mapSchema(target, redirect) };
  }
  return copy;
}
