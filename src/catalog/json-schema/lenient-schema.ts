// Services take more than their published schemas say, and the gateway must not refuse what the
// service would take. So an imported schema is read as its author meant it. A schema that the
// operator writes is a guard, and is never read this way.

import { stringifyJson, type JsonObject } from '../../platform/json/json.js';
import { asList, asObject } from '../../platform/json/loose-json.js';
import { rewrittenIfValid } from './input-schema.js';
import { distinct, mapSchema, portableSchema, typeOfValue } from './portable-schema.js';
import {
  alternativesOf,
  choicesOf,
  applicableSchemas,
  targetOf,
  withMovableParts,
} from './references.js';

const CONDITIONS = ['not', 'if'];
/** A pattern that was copied from source code with its slashes, such as `/^\d+$/i`. */
const REGEXP_LITERAL = /^\/(\^.*|.*\$)\/[a-z]*$/s;

/**
 * Copies a schema through a `rewrite` that makes subschemas accept more. Under `oneOf`, `not` or
 * `if`, that could make the whole accept less, so those keywords are relaxed or left untouched.
 */
export function loosened(schema: JsonObject, rewrite: (subschema: JsonObject) => void): JsonObject {
  const subschemas: JsonObject[] = [];
  let hasLostCondition = false;
  const copy = mapSchema(schema, (each, path) => {
    const isKeyword = (at: number): boolean => path[at - 1] !== 'properties';
    if (path.some((key, at) => CONDITIONS.includes(key) && isKeyword(at))) return;
    for (const keyword of CONDITIONS) {
      if (!(keyword in each) || !stringifyJson(each[keyword]).includes('"$ref"')) continue;
      delete each[keyword];
      hasLostCondition = true;
    }
    if (each.oneOf && each.anyOf) each.allOf = [...asList(each.allOf), { anyOf: each.oneOf }];
    else if (each.oneOf) each.anyOf = each.oneOf;
    delete each.oneOf;
    delete each.maxContains;
    subschemas.push(each);
  });
  for (const each of subschemas) {
    if (hasLostCondition) delete each.unevaluatedProperties;
    rewrite(each);
  }
  return copy;
}

const patternFor = (name: string): string => `^${name.replace(/[$()*+./?[\\\]^{|}]/g, '\\$&')}$`;

/** Lets a closed object have these fields too, without offering them as properties. */
export function allowFields(schema: JsonObject, names: string[], patterns: string[] = []): void {
  if ((schema.additionalProperties ?? schema.unevaluatedProperties ?? true) === true) return;
  const undeclared = names.filter((name) => !Object.hasOwn(asObject(schema.properties), name));
  const allowed = [...undeclared.map(patternFor), ...patterns].map((each) => [each, {}] as const);
  if (allowed.length === 0) return;
  const own = asObject(schema.patternProperties);
  schema.patternProperties = { ...Object.fromEntries(allowed), ...own };
}

/** Authors combine closed objects with `allOf`, and mean each to allow the fields of the others. */
function shareFields(root: JsonObject, schema: JsonObject): void {
  allowFields(schema, asList(schema.required).map(String));
  // The schema itself comes last, or it would pass one branch's fields on to the others.
  const groups = [
    ...alternativesOf(root, schema).map((union) => applicableSchemas(root, union)),
    [schema],
  ];
  for (const group of groups) {
    const others = groups.filter((other) => other !== group).flat();
    const keysOf = (keyword: string) =>
      others.flatMap((one) => Object.keys(asObject(one[keyword])));
    const [names, patterns] = [keysOf('properties'), keysOf('patternProperties')];
    for (const member of group) allowFields(member, names, patterns);
  }
}

/** A subtype often extends the union that lists it. A validator would follow that circle forever. */
function cutInheritanceCycles(root: JsonObject, schema: JsonObject): void {
  for (const part of asList(schema.allOf).map(asObject)) {
    const parent = targetOf(root, part);
    if (!parent || !applicableSchemas(root, [parent]).includes(part)) continue;
    const { anyOf, allOf, $ref, ...inherited } = parent;
    delete part.$ref;
    Object.assign(part, inherited);
  }
}

/** Converts choices to the declared type, as in `{ type: string, enum: [256] }`. */
function repairChoices(schema: JsonObject, keepsWritten: boolean): void {
  const written = choicesOf(schema);
  if (schema.type === undefined || written.length === 0) return;
  const types = [schema.type].flat();
  const fits = (value: unknown): boolean =>
    types.includes(typeOfValue(value)) || (types.includes('integer') && Number.isInteger(value));
  if (Array.isArray(schema.enum) && types.includes('null') && !written.includes(null)) {
    schema.enum = [...written, null];
  }
  if (written.every(fits)) return;
  const converted = written.flatMap((value) => {
    if (value === null) return fits(value) ? [null] : [];
    const text = typeof value === 'string' ? value : stringifyJson(value);
    const number = text.trim() === '' ? undefined : Number(text);
    const flag = /^(true|false)$/.test(text) ? text === 'true' : undefined;
    return [value, text, number, flag].filter(fits).slice(0, 1);
  });
  delete schema.const;
  // Choices that fit in no form are usually meant for the items of an array.
  if (converted.length === 0) return void delete schema.enum;
  schema.enum = [...converted, ...(keepsWritten ? written : []), ...(fits(null) ? [null] : [])];
  if (keepsWritten) delete schema.type;
}

/** Allows the scalar types that a schema shows by its examples or its format, but does not declare. */
function allowShownTypes(schema: JsonObject): void {
  const types = [schema.type].flat();
  if (schema.type === undefined || types.includes('object')) return;
  const shown = asList(schema.examples).flatMap((example) => {
    // A list's example is often its JSON as text, which a service would not take.
    if (typeof example === 'string') return example.trim().startsWith('[') ? [] : 'string';
    if (typeof example === 'object') return [];
    return Number.isInteger(example) && !types.includes('number') ? 'integer' : typeof example;
  });
  // Protocol Buffers write a 64-bit integer as text, and read it in either form.
  if (/^u?int64$/.test(String(schema.format))) shown.push('integer');
  if (shown.some((type) => !types.includes(type))) schema.type = distinct([...types, ...shown]);
}

/** `listing` keeps the hints that help a model, and `checking` drops all that a service may ignore. */
export function lenientSchema(original: JsonObject, use: 'listing' | 'checking'): JsonObject {
  const subschemas: JsonObject[] = [];
  const root = loosened(withMovableParts(portableSchema(original)), (each) => {
    subschemas.push(each);
    if (each.format === 'int-or-string' || each['x-kubernetes-int-or-string'] === true) {
      if (each.type) each.type = distinct([each.type, 'integer', 'string'].flat());
    }
    if (REGEXP_LITERAL.test(String(each.pattern))) delete each.pattern;
    repairChoices(each, use === 'checking');
    if (use === 'listing') return;
    allowShownTypes(each);
    for (const keyword in each) if (/^format($|Ex|M)/.test(keyword)) delete each[keyword];
  });
  for (const each of subschemas) shareFields(root, each);
  for (const each of subschemas) cutInheritanceCycles(root, each);
  return rewrittenIfValid(root) ?? original;
}
