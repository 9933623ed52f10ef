// The JSON Schema keywords that are imported. Documents often give one a value of the wrong type.
// Such a value is converted if its meaning is plain, and otherwise dropped: the service checks it.

import { ExactNumber, isJsonObject, parseJson, type JsonObject } from '../../platform/json/json.js';
import { asEntries, asList } from '../../platform/json/loose-json.js';

/** Returns undefined for a value that cannot be used. */
type Repair = (value: unknown) => unknown;

const TYPES = new Set(['null', 'boolean', 'object', 'array', 'number', 'integer', 'string']);
const QUOTED_LITERAL = /^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$/i;

function unquoted(value: unknown): unknown {
  const isLiteral = typeof value === 'string' && QUOTED_LITERAL.test(value);
  return isLiteral ? parseJson(value.toLowerCase()) : value;
}

export function asFlag(value: unknown): boolean | undefined {
  const flag = unquoted(value);
  return typeof flag === 'boolean' ? flag : undefined;
}

function numberWhere(isValid: (number: number) => boolean): Repair {
  return (written) => {
    const value = unquoted(written);
    const isNumber = typeof value === 'number' || value instanceof ExactNumber;
    const rounded = isNumber ? Number(String(value)) : NaN;
    return Number.isFinite(rounded) && isValid(rounded) ? value : undefined;
  };
}

const asNumber = numberWhere(() => true);
const asSchema: Repair = (value) => (isJsonObject(value) ? value : asFlag(value));
const asFilledList: Repair = (value) => (asList(value).length > 0 ? value : undefined);
const asSchemas: Repair = (value) => asFilledList(asList(value).map((one) => asSchema(one) ?? {}));

function asNames(value: unknown): string[] {
  const names = [value].flat().filter((name) => ['string', 'number'].includes(typeof name));
  return [...new Set(names.map(String))];
}

function mapOf(repair: Repair): Repair {
  return (map) => Object.fromEntries(asEntries(map).map(([key, one]) => [key, repair(one) ?? {}]));
}

function asType(value: unknown): unknown {
  const types = [...new Set([value].flat().map((type) => String(type).toLowerCase()))];
  if (value === null || !types.every((type) => TYPES.has(type))) return undefined;
  return Array.isArray(value) ? asFilledList(types) : types[0];
}

const KINDS: [string, Repair][] = [
  ['const default', (value) => value],
  ['type', asType],
  ['enum examples', asFilledList],
  [
    '$ref title description format pattern contentEncoding contentMediaType',
    (value) => (typeof value === 'string' ? value : undefined),
  ],
  ['deprecated nullable uniqueItems', asFlag],
  ['minimum maximum', asNumber],
  ['exclusiveMinimum exclusiveMaximum', (value) => asNumber(value) ?? asFlag(value)],
  ['multipleOf', numberWhere((number) => number > 0)],
  [
    'minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties',
    numberWhere((number) => Number.isInteger(number) && number >= 0),
  ],
  ['additionalItems unevaluatedItems contains not if then else', asSchema],
  ['additionalProperties unevaluatedProperties propertyNames', asSchema],
  ['allOf anyOf oneOf prefixItems', asSchemas],
  ['items', (value) => asSchema(value) ?? asSchemas(value)],
  ['properties patternProperties dependentSchemas', mapOf(asSchema)],
  ['required', (value) => asFlag(value) ?? asNames(value)],
  ['dependentRequired', mapOf(asNames)],
];
const REPAIRS = new Map(
  KINDS.flatMap(([keywords, repair]) => keywords.split(' ').map((one) => [one, repair] as const)),
);

/** One subschema with only known keywords, each with a valid value. */
export function withValidKeywords(schema: JsonObject): JsonObject {
  const repaired = Object.entries(schema).map(
    ([keyword, value]) => [keyword, REPAIRS.get(keyword)?.(value)] as const,
  );
  return Object.fromEntries(repaired.filter(([, value]) => value !== undefined));
}
