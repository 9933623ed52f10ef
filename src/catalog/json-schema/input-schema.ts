// Compiles and checks skills' JSON Schemas. Creating an Ajv instance is slow, and so is compiling,
// so all skills share an instance, and each schema is compiled when it is first used.

import type { FuncKeywordDefinition, SchemaValidateFunction, ValidateFunction } from 'ajv';
import formats from 'ajv-formats';
import { Ajv2019 } from 'ajv/dist/2019.js';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { splitNumber } from 'lossless-json';
import {
  ExactNumber,
  isJsonObject,
  stringifyJson,
  type JsonObject,
} from '../../platform/json/json.js';
import { COUNTED, countedRegExp, countSteps } from './check-cost.js';
import { draftOf, mapSchema, portablePattern, portableSchema } from './portable-schema.js';

const REFERENCES = ['$ref', '$dynamicRef', '$recursiveRef'];
/** Keywords whose misuse is found only by compiling the schema. */
const INTRICATE = /^(\$id|\$anchor|\$dynamic|\$recursive|format(Ex|M))/;
const MAX_EXACT_DIGITS = 100;

/** The same text for values that JSON Schema calls equal, whatever the order of their keys. */
function spelling(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(spelling).join()}]`;
  if (!isJsonObject(value))
    return typeof value === 'string' ? JSON.stringify(value) : String(value);
  const keys = Object.keys(value).sort();
  return `{${keys.map((key) => `${JSON.stringify(key)}:${spelling(value[key])}`).join()}}`;
}

/** Splits a JSON Pointer into its unescaped segments. */
export function stepsOf(pointer: string): string[] {
  const steps = pointer.split('/').slice(1);
  return steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

/** The value at a JSON Pointer. */
export function valueAt(root: unknown, pointer = ''): unknown {
  const child = (parent: unknown, step: string) => (parent as JsonObject | undefined)?.[step];
  return stepsOf(pointer).reduce(child, root);
}

/** `this` is the data with its exact numbers: as doubles, two 64-bit ids may look the same. */
const hasUniqueItems: SchemaValidateFunction = function (
  this: unknown,
  isRequired: boolean,
  rounded: unknown[],
  _schema,
  where,
) {
  if (!isRequired) return true;
  const exact = valueAt(this, where?.instancePath);
  const items: unknown[] = Array.isArray(exact) ? exact : rounded;
  const places = new Map<string, number>();
  for (const [place, item] of items.entries()) {
    const spelled = spelling(item);
    const earlier = places.get(spelled);
    if (earlier !== undefined) {
      const message = `must not have duplicate items (${earlier} and ${place} are the same)`;
      hasUniqueItems.errors = [{ keyword: 'uniqueItems', message, params: {} }];
      return false;
    }
    places.set(spelled, place);
  }
  return true;
};

/** Runs in linear time. Ajv's own compares every pair, so one caller could block the event loop. */
const uniqueItems: FuncKeywordDefinition = {
  keyword: 'uniqueItems',
  type: 'array',
  schemaType: 'boolean',
  validate: hasUniqueItems,
};

/** A number as a whole number times a power of ten. */
function decimal(value: number | ExactNumber): { whole: bigint; power: number } {
  const { digits, exponent } = splitNumber(String(value));
  return { whole: BigInt(digits), power: exponent - digits.length + 1 };
}

const isMultiple: SchemaValidateFunction = function (
  this: unknown,
  step: number,
  rounded: number,
  _schema,
  where,
) {
  isMultiple.errors = [
    { keyword: 'multipleOf', message: `must be multiple of ${step}`, params: {} },
  ];
  if (!Number.isFinite(rounded)) return false;
  const exact = valueAt(this, where?.instancePath);
  const isUsable = exact instanceof ExactNumber && exact.literal.length <= MAX_EXACT_DIGITS;
  const [value, unit] = [decimal(isUsable ? exact : rounded), decimal(step)];
  if (value.whole === 0n) return true;
  if (value.power < unit.power) return false;
  return (value.whole * 10n ** BigInt(value.power - unit.power)) % unit.whole === 0n;
};

/** Uses decimal arithmetic. Ajv's own divides doubles, and finds 19.99 no multiple of 0.01. */
const multipleOf: FuncKeywordDefinition = {
  keyword: 'multipleOf',
  type: 'number',
  schemaType: 'number',
  validate: isMultiple,
};

// The drafts before 2020-12 give `items` another meaning, so they have a validator of their own.
const VALIDATORS = { '2020-12': Ajv2020, older: Ajv2019 };
const validators = new Map<string, Ajv2020 | Ajv2019>();

function validatorFor(schema: JsonObject): Ajv2020 | Ajv2019 {
  const draft = draftOf(schema) ?? '2020-12';
  let ajv = validators.get(draft);
  if (ajv) return ajv;
  ajv = new VALIDATORS[draft]({
    strict: false,
    logger: false,
    ownProperties: true,
    passContext: true,
    validateSchema: false,
    inlineRefs: false,
    // Errors then hold their schema and value, which tell a union's branches apart.
    verbose: true,
    code: { regExp: countedRegExp, optimize: false },
  });
  formats.default(ajv);
  ajv.removeKeyword('uniqueItems').addKeyword(uniqueItems);
  ajv.removeKeyword('multipleOf').addKeyword(multipleOf);
  countSteps(ajv);
  validators.set(draft, ajv);
  return ajv;
}

/** Prepares a schema for Ajv: portable, with exact numbers rounded and references counted. */
function forValidator(schema: JsonObject): JsonObject {
  const rounded = JSON.parse(stringifyJson(portableSchema(schema))) as JsonObject;
  return mapSchema(rounded, (subschema) => {
    delete subschema.$schema;
    // Draft-07 writes an anchor as an `$id`, and generators put each subschema's own pointer there.
    const { $id } = subschema;
    if (typeof $id === 'string' && $id.startsWith('#')) {
      delete subschema.$id;
      if (/^#[a-z][\w.-]*$/i.test($id)) subschema.$anchor = $id.slice(1);
    }
    if (REFERENCES.some((keyword) => keyword in subschema)) subschema[COUNTED] = true;
  });
}

/** Validators by schema text. Ajv never frees compiled code, so a reload must reuse them. */
const compiled = new Map<string, ValidateFunction>();

export function compileInputSchema(schema: JsonObject): ValidateFunction {
  const text = stringifyJson(schema);
  let validate = compiled.get(text);
  if (validate) return validate;
  const ajv = validatorFor(schema);
  try {
    validate = ajv.compile(forValidator(schema));
  } finally {
    // Otherwise this schema's `$id`s would collide with those of other skills.
    ajv.removeSchema();
  }
  compiled.set(text, validate);
  return validate;
}

const placeOf = (path: string[]): string => (path.length > 0 ? `${path.join('.')}: ` : '');

/** Whether a schema that fits its draft is sure to compile. */
function isPlain(schema: JsonObject): boolean {
  let isPlainSoFar = true;
  const isDefined = (reference: string): boolean =>
    /^#(\/(\$defs|definitions)\/[^/%]+)?$/.test(reference) &&
    isJsonObject(valueAt(schema, reference));
  mapSchema(schema, (subschema) => {
    const { $ref, enum: choices } = subschema;
    if (typeof $ref === 'string' && !isDefined($ref)) isPlainSoFar = false;
    if (Array.isArray(choices) && choices.length === 0) isPlainSoFar = false;
    if (Object.keys(subschema).some((keyword) => INTRICATE.test(keyword))) isPlainSoFar = false;
  });
  return isPlainSoFar;
}

/** Why a schema cannot be used, if so. Most need no compiling to tell. */
export function schemaProblem(schema: JsonObject): string | undefined {
  if (!draftOf(schema)) {
    const supported = 'expected 2020-12, 2019-09, draft-07 or draft-06';
    return `$schema: the draft ${stringifyJson(schema.$schema)} is not supported; ${supported}`;
  }
  const ajv = validatorFor(schema);
  try {
    const prepared = forValidator(schema);
    const [error] = ajv.validateSchema(prepared) ? [] : (ajv.errors ?? []);
    if (error) {
      const { allowedValues } = error.params as { allowedValues?: string[] };
      const choices = allowedValues ? ` (${allowedValues.join(', ')})` : '';
      return `${placeOf(stepsOf(error.instancePath))}${error.message}${choices}`;
    }
    if (!isPlain(prepared)) compileInputSchema(schema);
    return undefined;
  } catch (error) {
    return (error as Error).message;
  }
}

/** Moving or copying subschemas can break a schema that names them by `$id` or by an anchor. */
export function rewrittenIfValid(rewritten: JsonObject): JsonObject | undefined {
  const hasNames = /"\$(id|anchor|dynamicAnchor)":/.test(stringifyJson(rewritten));
  return hasNames && schemaProblem(rewritten) ? undefined : rewritten;
}

/** Names a pattern that the gateway cannot check, so that the schema's author can fix it. */
export function patternProblem(schema: JsonObject): string | undefined {
  let problem: string | undefined;
  mapSchema(schema, ({ pattern, patternProperties }, path) => {
    const keys = isJsonObject(patternProperties) ? Object.keys(patternProperties) : [];
    for (const each of typeof pattern === 'string' ? [pattern, ...keys] : keys) {
      if (portablePattern(each) !== undefined) continue;
      problem ??= `${placeOf(path)}the pattern ${each} is not a JavaScript regular expression`;
    }
  });
  return problem;
}
