// Converts a Swagger 2.0 operation to OpenAPI 3.

import type { Writing } from '../../catalog/file/rest-request.js';
import type { JsonObject } from '../../platform/json/json.js';
import { asList, asObject } from '../../platform/json/loose-json.js';
import { asFlag } from './keywords.js';

const DELIMITED: Record<string, Writing['style']> = {
  ssv: 'spaceDelimited',
  tsv: 'tabDelimited',
  pipes: 'pipeDelimited',
};
const FORM = 'application/x-www-form-urlencoded';
const MULTIPART = 'multipart/form-data';

function writingOf({ type, collectionFormat = 'csv' }: JsonObject): Writing {
  if (type !== 'array') return {};
  return { style: DELIMITED[String(collectionFormat)], explode: collectionFormat === 'multi' };
}

/** Swagger 2.0 writes a schema's keywords directly on the parameter. */
function schemaOf({ required, schema, ...keywords }: JsonObject): JsonObject {
  return { ...asObject(schema), ...keywords };
}

const contentOf = (types: unknown[], media: JsonObject): JsonObject =>
  Object.fromEntries(types.map((type) => [String(type), media]));

function formBody(fields: JsonObject[], consumes: unknown[]): JsonObject {
  const byName = (valueOf: (field: JsonObject) => unknown): JsonObject =>
    Object.fromEntries(fields.map((field) => [String(field.name), valueOf(field)]));
  const required = fields.filter((field) => asFlag(field.required)).map(({ name }) => name);
  const schema = { type: 'object', properties: byName(schemaOf), required };
  const isMultipart =
    fields.map(schemaOf).some(({ type, items }) => [type, asObject(items).type].includes('file')) ||
    (consumes.includes(MULTIPART) && !consumes.includes(FORM));
  return {
    required: required.length > 0,
    content: { [isMultipart ? MULTIPART : FORM]: { schema, encoding: byName(writingOf) } },
  };
}

function requestBodyOf(parameters: JsonObject[], consumes: unknown[]): JsonObject | undefined {
  const fields = parameters.filter((each) => each.in === 'formData');
  if (fields.length > 0) return formBody(fields, consumes);
  const body = parameters.find((each) => each.in === 'body');
  const types = consumes.length > 0 ? consumes : ['application/json'];
  return body && { ...body, content: contentOf(types, { schema: body.schema }) };
}

/** Moves Swagger's body parameters, which linger in OpenAPI 3 documents too, to `requestBody`. */
export function withRequestBody(
  operation: JsonObject,
  all: JsonObject[],
  consumes: unknown[] = [],
) {
  const parameters = all.filter((each) => each.in !== 'body' && each.in !== 'formData');
  const requestBody = operation.requestBody ?? requestBodyOf(all, consumes);
  return { ...operation, parameters, requestBody };
}

/** `parameters` are the operation's and its path's, with their references followed. */
export function fromSwagger(root: JsonObject, operation: JsonObject, parameters: JsonObject[]) {
  const { consumes = root.consumes, produces = root.produces } = operation;
  const converted = withRequestBody(operation, parameters, asList(consumes));
  return {
    ...converted,
    parameters: converted.parameters.map((each) => ({
      ...each,
      ...writingOf(each),
      schema: each.schema ?? schemaOf(each),
    })),
    responses: { 200: { content: contentOf(asList(produces), {}) } },
  };
}
