// Real JSON Schemas mix in OpenAPI's keywords, older drafts' and other languages' patterns.
// These are rewritten once, for the gateway's validator and for MCP clients' alike.

import {
  ExactNumber,
  isJsonObject,
  stringifyJson,
  type JsonObject,
} from '../../platform/json/json.js';

const DRAFTS =
  /^https?:\/\/json-schema\.org\/(draft-0[67]|draft\/2019-09|draft\/2020-12)\/schema#?$/;
const NO_PARTICULAR_DRAFT = /^https?:\/\/json-schema\.org\/schema#?$/;
const HOLDS_DATA = /^(const|enum|default|examples?|discriminator|dependentRequired|x-.*)$/;
const HOLDS_NAMES =
  /^(properties|patternProperties|\$defs|definitions|dependentSchemas|dependencies)$/;
const MAY_REFUSE_NULL = ['allOf', 'anyOf', 'oneOf', 'not', '$ref', 'const'];

/** Undefined for a draft that is not supported. A schema that names none is in 2020-12. */
export function draftOf({ $schema }: JsonObject): '2020-12' | 'older' | undefined {
  if ($schema === undefined) return '2020-12';
  if (typeof $schema !== 'string') return undefined;
  if (NO_PARTICULAR_DRAFT.test($schema)) return '2020-12';
  if (!DRAFTS.test($schema)) return undefined;
  return $schema.includes('2020-12') ? '2020-12' : 'older';
}

/** The JSON Schema type of a value. Integers count as `number`. */
export function typeOfValue(value: unknown): string {
  if (value === null) return 'null';
  if (value instanceof ExactNumber) return 'number';
  return Array.isArray(value) ? 'array' : typeof value;
}

/** The values without repeats, compared by their JSON. */
export function distinct<Value>(values: Value[]): Value[] {
  return [...new Map(values.map((value) => [stringifyJson(value), value])).values()];
}

function mapValues(object: JsonObject, change: (value: unknown, key: string) => unknown) {
  const entries = Object.entries(object).map(([key, value]) => [key, change(value, key)] as const);
  return Object.fromEntries(entries);
}

/** Gets a copy of one subschema, which it may change, and the keys that lead to it. */
type Rewrite = (subschema: JsonObject, path: string[]) => JsonObject | void;

/** Copies a schema, passing each subschema through `rewrite`, the innermost first. */
export function mapSchema(schema: JsonObject, rewrite: Rewrite, path: string[] = []): JsonObject {
  const visit = (value: unknown, at: string[]): unknown => {
    if (Array.isArray(value)) return value.map((item, index) => visit(item, [...at, `${index}`]));
    return isJsonObject(value) ? mapSchema(value, rewrite, at) : value;
  };
  const copy = mapValues(schema, (value, keyword) => {
    if (typeof value !== 'object' || HOLDS_DATA.test(keyword)) return value;
    if (!HOLDS_NAMES.test(keyword) || !isJsonObject(value)) return visit(value, [...path, keyword]);
    return mapValues(value, (named, name) => visit(named, [...path, keyword, name]));
  });
  return rewrite(copy, path) ?? copy;
}

function isValidPattern(pattern: string): boolean {
  try {
    return RegExp(pattern, 'u').unicode;
  } catch {
    return false;
  }
}

const PATTERN_TOKEN =
  /\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^\\\]])*\]|\{\d+(?:,\d*)?\}|\{,\d+\}|\(\?P<|[{}\]]/gsu;
const NEEDLESS_ESCAPE = /^\\[^a-zA-Z\d^$\\.*+?()[\]{}|/]$/u;
const POSIX_CLASS = /\[:[a-z]+:\]/;
const SPELLINGS: Record<string, string> = {
  '\\A': '^',
  '\\Z': '$',
  '\\z': '$',
  '(?P<': '(?<',
  '{': '\\{',
  '}': '\\}',
  ']': '\\]',
};

function unescaped(token: string): string {
  return NEEDLESS_ESCAPE.test(token) ? token.slice(1) : token;
}

/** In a character class, a dash beside `\w` or the like is literal, and must be escaped. */
function respelledInClass(token: string): string {
  if (/^(\\[wds]-|-\\[wds]-?)$/i.test(token)) return token.replaceAll('-', '\\-');
  return token === '\\-' ? token : unescaped(token);
}

function respelled(token: string): string {
  if (token.startsWith('[')) return token.replace(/-?\\[wds]-?|\\./gisu, respelledInClass);
  if (token.startsWith('{,')) return `{0${token.slice(1)}`;
  return SPELLINGS[token] ?? unescaped(token);
}

/** Rewrites a pattern to be valid with the Unicode flag, which validators use, if possible. */
export function portablePattern(pattern: string): string | undefined {
  if (isValidPattern(pattern)) return pattern;
  if (POSIX_CLASS.test(pattern)) return undefined;
  const rewritten = pattern.replace(PATTERN_TOKEN, respelled);
  return isValidPattern(rewritten) ? rewritten : undefined;
}

/** A pattern that cannot be rewritten is left for the service to check. */
function rewritePatterns(schema: JsonObject): void {
  if (typeof schema.pattern === 'string') schema.pattern = portablePattern(schema.pattern);
  if (!isJsonObject(schema.patternProperties)) return;
  const rewritten: [string, unknown][] = [];
  for (const [pattern, subschema] of Object.entries(schema.patternProperties)) {
    const portable = portablePattern(pattern);
    if (portable === undefined) delete schema.additionalProperties;
    else rewritten.push([portable, subschema]);
  }
  schema.patternProperties = Object.fromEntries(rewritten);
}

/** Draft 4 and OpenAPI 3.0 write `minimum: 0, exclusiveMinimum: true`. */
function rewriteBound(schema: JsonObject, exclusive: string, inclusive: string): void {
  if (schema[exclusive] === false) delete schema[exclusive];
  if (schema[exclusive] !== true) return;
  schema[exclusive] = schema[inclusive];
  delete schema[inclusive];
}

/** Draft 3 writes `required: true` in the property itself. */
function gatherRequired(schema: JsonObject): void {
  if (!isJsonObject(schema.properties)) return;
  for (const [name, property] of Object.entries(schema.properties)) {
    if (!isJsonObject(property) || typeof property.required !== 'boolean') continue;
    const { required = [] } = schema;
    if (property.required && Array.isArray(required)) {
      schema.required = [...new Set<unknown>(required).add(name)];
    }
    delete property.required;
  }
}

function rewriteTuple(schema: JsonObject): void {
  if (!Array.isArray(schema.items)) return;
  schema.prefixItems = schema.items;
  schema.items = schema.additionalItems;
  delete schema.additionalItems;
}

function orNull(schema: JsonObject): JsonObject {
  if (MAY_REFUSE_NULL.some((keyword) => keyword in schema)) {
    const { description, ...rest } = schema;
    return { ...(description !== undefined && { description }), anyOf: [rest, { type: 'null' }] };
  }
  if (schema.type !== undefined) schema.type = [...new Set([schema.type, 'null'].flat())];
  if (Array.isArray(schema.enum)) schema.enum = [...new Set<unknown>(schema.enum).add(null)];
  return schema;
}

/** A schema with the same meaning, in the keywords of its draft alone. */
export function portableSchema(original: JsonObject): JsonObject {
  const isCurrent = draftOf(original) === '2020-12';
  return mapSchema(original, (schema, path) => {
    const isNullable = schema.nullable === true && path.length > 0;
    delete schema.nullable;
    // Ajv refuses draft 4's `id`, and would answer `$async` with a promise, which looks like a yes.
    if (typeof schema.id === 'string') delete schema.id;
    delete schema.$async;
    if (NO_PARTICULAR_DRAFT.test(String(schema.$schema))) delete schema.$schema;
    rewritePatterns(schema);
    rewriteBound(schema, 'exclusiveMinimum', 'minimum');
    rewriteBound(schema, 'exclusiveMaximum', 'maximum');
    gatherRequired(schema);
    for (const keyword of ['enum', 'required']) {
      if (Array.isArray(schema[keyword])) schema[keyword] = distinct<unknown>(schema[keyword]);
    }
    if (isCurrent) rewriteTuple(schema);
    for (const keyword in schema) if (schema[keyword] === undefined) delete schema[keyword];
    return isNullable ? orNull(schema) : schema;
  });
}
