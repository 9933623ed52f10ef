// Chooses the media type in which an operation's body is sent, and says how to write it.

import {
  BYTES_TYPE,
  fieldSchema,
  formKindOf,
  hasFiles,
  JSON_PATCH,
  type Body,
  type Field,
} from '../../catalog/file/rest-request.js';
import type { JsonObject } from '../../platform/json/json.js';
import { asEntries, asList, asObject } from '../../platform/json/loose-json.js';
import { isJsonType } from '../transport/reply.js';
import { shapeOf, Unusable, type OpenApiDocument } from './document.js';
import { asFlag } from './keywords.js';
import { exampleOf, fileDescription, isBinary, membersOf, TEXT_TYPE } from './schemas.js';

const PREFERENCE: Body['as'][] = ['json', 'form', 'multipart', 'text', 'bytes'];
const COMPOSITIONS = ['allOf', 'oneOf', 'anyOf'];
const ANNOTATION = /^(title|description|deprecated|writeOnly|contentMediaType|x-.*)$/;
const PATCH_STEPS = {
  type: 'array',
  description: 'A JSON Patch (RFC 6902).',
  items: {
    type: 'object',
    properties: { op: {}, path: {}, from: {}, value: {} },
    required: ['op', 'path'],
  },
};

interface Choice {
  body: Body;
  /** The schema of the skill's `body` argument. */
  schema: unknown;
}

/** The first of a list of types, unless it is a range such as `image/*`. */
function exactType(types: unknown): string | undefined {
  const [first = ''] = typeof types === 'string' ? types.split(',') : [];
  return /^[^*]+$/.test(first) ? first.trim() : undefined;
}

function hasType(document: OpenApiDocument, schema: unknown, wanted: string): boolean {
  return membersOf(document, schema).some(({ type }) => [type].flat().includes(wanted));
}

/** The schemas that a field's value may have, or each of its items if it is a list. */
function valueSchemas(document: OpenApiDocument, property: unknown): JsonObject[] {
  const own = membersOf(document, property, COMPOSITIONS);
  const items = own.flatMap((each) => membersOf(document, each.items, COMPOSITIONS));
  return [...own, ...items].filter(({ type }) => type !== 'array' && type !== 'null');
}

/** OpenAPI 3.1 describes a file by its media type alone, or by a schema that says nothing. */
function isImpliedFile(document: OpenApiDocument, schemas: JsonObject[], types: unknown): boolean {
  if (typeof types !== 'string') {
    const saysNothing = (schema: JsonObject) =>
      Object.keys(schema).every((key) => ANNOTATION.test(key));
    return document.usesJsonSchema && schemas.some(saysNothing);
  }
  const isEncoded = ({ contentEncoding, format }: JsonObject) => Boolean(contentEncoding ?? format);
  if (isJsonType(types) || schemas.some(isEncoded)) return false;
  return schemas.every(({ type }) => !type || (type === 'string' && !TEXT_TYPE.test(types)));
}

function formOf(document: OpenApiDocument, body: Body, media: JsonObject): Choice {
  const encodings = new Map(asEntries(media.encoding));
  const members = membersOf(document, media.schema, COMPOSITIONS);
  const others = members.flatMap((each) => valueSchemas(document, each.additionalProperties));
  if (body.as === 'multipart' && others.some(isBinary)) body.otherFields = { file: true };
  const fields: [string, Field][] = [];
  const impliedFiles: [string, JsonObject][] = [];
  for (const [name, property] of members.flatMap((member) => asEntries(member.properties))) {
    const encoding = document.follow(encodings.get(name));
    const [explode, allowReserved] = [encoding.explode, encoding.allowReserved].map(asFlag);
    const schemas = body.as === 'multipart' ? valueSchemas(document, property) : [];
    const types =
      encoding.contentType ?? schemas.find((each) => each.contentMediaType)?.contentMediaType;
    let file = schemas.some(isBinary) || undefined;
    if (!file && schemas.length > 0 && isImpliedFile(document, schemas, types)) {
      file = true;
      impliedFiles.push([name, describedAsFile(document.follow(property))]);
    }
    const keys = { style: encoding.style, explode, allowReserved, type: exactType(types), file };
    if (!body.otherFields && Object.values(keys).every((value) => value === undefined)) continue;
    fields.push([name, shapeOf(fieldSchema, keys, name)]);
  }
  if (fields.length > 0) body.fields = Object.fromEntries(fields);
  if (impliedFiles.length === 0) return { body, schema: media.schema ?? {} };
  const schema = document.follow(media.schema);
  const properties = { ...asObject(schema.properties), ...Object.fromEntries(impliedFiles) };
  return { body, schema: { ...schema, properties } };
}

function describedAsFile({ type, ...rest }: JsonObject): JsonObject {
  const shape = type === 'array' ? { type } : { contentEncoding: 'base64' };
  return { ...rest, ...shape, description: fileDescription(rest) };
}

function showsPatchSteps(media: JsonObject): boolean {
  const { op, path } = asObject(asList(exampleOf(media))[0]);
  return op !== undefined && path !== undefined;
}

function choiceOf(document: OpenApiDocument, type: string, media: JsonObject): Choice | undefined {
  const { schema = {} } = media;
  const isBytes = (): boolean => membersOf(document, schema).some(isBinary);
  if (isJsonType(type) || (/^(\*|application)\/\*/.test(type) && !isBytes())) {
    const body: Body = { as: 'json', type: exactType(type) ?? 'application/json' };
    // ASP.NET describes a JSON Patch by its class, an object, although the body is a list of steps.
    const isMisdescribed = showsPatchSteps(media) && !hasType(document, schema, 'array');
    return { body, schema: isMisdescribed ? { anyOf: [PATCH_STEPS, schema] } : schema };
  }
  const as = formKindOf(type);
  const isText = hasType(document, schema, 'string');
  if (as === 'multipart' && (isText || valueSchemas(document, schema).some(isBinary))) {
    const [soleField = 'file'] = Object.keys(asObject(media.encoding));
    const body: Body = { as, type, soleField, fields: { [soleField]: { file: true } } };
    return { body, schema: isText ? { ...document.follow(schema), format: 'binary' } : schema };
  }
  if (as && !isText) return formOf(document, { as, type }, media);
  if (/^multipart\//i.test(type)) return undefined;
  if ((as || TEXT_TYPE.test(type)) && !isBytes()) {
    return {
      body: { as: 'text', type: exactType(type) ?? 'text/plain' },
      schema: isText ? schema : { type: 'string', description: `The body, as ${type} text.` },
    };
  }
  return {
    body: { as: 'bytes', type: exactType(type) ?? BYTES_TYPE },
    schema: { type: 'string', contentEncoding: 'base64', description: `${type}, in base64.` },
  };
}

/** Lower is better: plain JSON, which services test most, then other JSON, then file uploads. */
function rank({ body }: Choice): number {
  // The name of a sole field is a guess, so any other way to send the file is better.
  if (body.soleField) return PREFERENCE.length;
  if (hasFiles(body)) return 0.5;
  if (body.type.startsWith(JSON_PATCH)) return 0.25;
  return body.type === 'application/json' ? -1 : PREFERENCE.indexOf(body.as);
}

/** Where JSON Patch is offered beside other JSON, a list is sent as the one and an object as the other. */
function withJsonPatch(document: OpenApiDocument, best: Choice, choices: Choice[]): Choice {
  const patch = choices.find(({ body }) => body.type.startsWith(JSON_PATCH));
  if (!patch) return best;
  if (patch === best) {
    const isObject = hasType(document, patch.schema, 'object');
    return isObject ? { ...patch, schema: { anyOf: [PATCH_STEPS, patch.schema] } } : patch;
  }
  const isMerge = best.body.type.includes('merge-patch');
  if (hasType(document, best.schema, 'array')) return isMerge ? patch : best;
  // Kubernetes gives every kind of patch an object's schema. ASP.NET lists the type for any body.
  const isList = hasType(document, patch.schema, 'array');
  if (!isList && !isMerge) return best;
  return {
    body: { ...best.body, listType: patch.body.type },
    schema: { anyOf: [best.schema, isList ? patch.schema : PATCH_STEPS] },
  };
}

/** Undefined if the operation takes no body. Throws Unusable. */
export function chooseBody(document: OpenApiDocument, content: unknown): Choice | undefined {
  const offers = asEntries(content);
  const choices = offers
    .flatMap(([type, media]) => choiceOf(document, type, document.follow(media)) ?? [])
    .sort((one, other) => rank(one) - rank(other));
  if (choices[0]) return withJsonPatch(document, choices[0], choices);
  if (offers.length === 0) return undefined;
  throw new Unusable(`a body of ${offers.map(([type]) => type).join(' or ')} cannot be written`);
}
