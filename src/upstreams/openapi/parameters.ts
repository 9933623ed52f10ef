// Turns an operation's parameters into a skill's arguments.

import {
  argumentOf,
  formKindOf,
  IN_BRACES,
  parameterSchema,
  PLACES,
  STYLES,
  type Parameter,
} from '../../catalog/file/rest-request.js';
import type { JsonObject } from '../../platform/json/json.js';
import { asEntries, asObject } from '../../platform/json/loose-json.js';
import { shapeOf, Unusable, type OpenApiDocument } from './document.js';
import { asFlag } from './keywords.js';
import { exampleOf } from './schemas.js';

// Generators leave their routers' syntax in paths: {id:int}, {+name}, {path*}, <int:id> and :id.
const ROUTER_FIELD =
  /\{[+*]*([\w.-]+)(?:[?*+]|[:=](?:[^{}]|\{[^{}]*\})*)?\}|<(?:\w+:)?(\w+)>|(?<=\/):(\w+)\??/g;
// RFC 6570's {?page,size} only repeats the query's parameters.
const QUERY_EXPRESSION = /\{[?&][^{}]*\}/g;

interface Argument {
  parameter: Parameter;
  schema: JsonObject;
  isRequired: boolean;
}

export function described(
  schema: unknown,
  { description, deprecated, example }: JsonObject,
): JsonObject {
  const notes = Object.entries({ description, deprecated: deprecated || undefined, example });
  const given = notes.filter(([, value]) => value !== undefined);
  return { ...asObject(schema), ...Object.fromEntries(given) };
}

/** OpenAPI 3.2's `querystring`, when it is a form, is the same as an exploded object in the query. */
function asQuery(name: unknown, type = '', { encoding }: JsonObject): JsonObject {
  if (formKindOf(type) === 'form' && encoding === undefined) return { name, in: 'query' };
  throw new Unusable('a querystring parameter can be written only as a form with no encoding');
}

/** A scalar is written the same way in nearly every style, so an unknown one does it no harm. */
function styleOf(style: unknown, schema: unknown): unknown {
  const known = STYLES.find((each) => each.toLowerCase() === String(style).toLowerCase());
  const isScalar = /^(string|number|integer|boolean)$/.test(String(asObject(schema).type));
  return known ?? (isScalar || !style ? undefined : style);
}

export function argumentFor(document: OpenApiDocument, written: JsonObject): Argument {
  const { name, in: place, style } = written;
  const [type, content] = asEntries(written.content)[0] ?? [];
  const media = content ? document.follow(content) : written;
  const [explode, allowReserved] = [written.explode, written.allowReserved].map(asFlag);
  const keys =
    place === 'querystring'
      ? asQuery(name, type, media)
      : { name, in: place, style: styleOf(style, media.schema), explode, allowReserved, type };
  return {
    parameter: shapeOf(parameterSchema, keys, `the parameter ${String(name)}`),
    schema: described(media.schema, { ...written, example: exampleOf(written) }),
    isRequired: asFlag(written.required) === true || place === 'path',
  };
}

/** The path with each of its declared parameters as a plain `{name}`. */
export function plainPath(written: string, parameters: JsonObject[]): string {
  const names = parameters.filter((each) => each.in === 'path').map(({ name }) => name);
  return written
    .replace(/^(?=[\w{])/, '/')
    .replace(QUERY_EXPRESSION, '')
    .replace(ROUTER_FIELD, (whole, inBraces?: string, inAngles?: string, afterColon?: string) => {
      const name = inBraces ?? inAngles ?? afterColon;
      return names.includes(name) ? `{${name}}` : whole;
    });
}

/** Keeps one path parameter for each `{name}` in the path, whether or not it was declared. */
export function fittedToPath(parameters: JsonObject[], path: string): JsonObject[] {
  const names = new Set([...path.matchAll(IN_BRACES)].map(([, name]) => name));
  const declared = (name: unknown): JsonObject | undefined =>
    parameters.find((each) => each.in === 'path' && each.name === name);
  return [
    ...[...names].map((name) => declared(name) ?? { name, in: 'path' }),
    ...parameters.filter((each) => each.in !== 'path'),
  ];
}

/** A parameter whose name is taken is offered as `query_id`, `header_id` or the like. */
export function giveOwnNames(parameters: Parameter[], reserved: string[]): void {
  const taken = new Set(reserved);
  const names = new Set(parameters.map(({ name }) => name));
  const inOrder = parameters.toSorted((a, b) => PLACES.indexOf(a.in) - PLACES.indexOf(b.in));
  for (const parameter of inOrder) {
    const isFree = (name: string): boolean =>
      !taken.has(name) && (name === parameter.name || !names.has(name));
    while (!isFree(argumentOf(parameter))) {
      parameter.argument = `${parameter.in}_${argumentOf(parameter)}`;
    }
    taken.add(argumentOf(parameter));
  }
}
