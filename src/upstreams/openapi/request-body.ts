// Chooses the media type in which an operation's body is sent, and says how to write it.

import {
  BYTES_TYPE,
  fieldSchema,
  formKindOf,
  type Body,
  type Field,
} from '../../catalog/file/rest-request.js';
import type { JsonObject } from '../../platform/json/json.js';
import { asEntries, asObject } from '../../platform/json/loose-json.js';
import { isJsonType } from '../transport/reply.js';
import { shapeOf, Unusable, type OpenApiDocument } from './document.js';
import { isBinary, membersOf } from './schemas.js';

const TEXT_TYPE = /^text\/|[/+-](xml|yaml|ndjson|jsonl|graphql|sql|jwt)\b/i;
const PREFERENCE: Body['as'][] = ['json', 'form', 'multipart', 'text', 'bytes'];
const COMPOSITIONS = ['allOf', 'oneOf', 'anyOf'];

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

function fieldsOf(document: OpenApiDocument, media: JsonObject, isMultipart: boolean) {
  const encodings = new Map(asEntries(media.encoding));
  const properties = membersOf(document, media.schema, COMPOSITIONS).flatMap((member) =>
    asEntries(member.properties),
  );
  const fields = properties.flatMap(([name, property]): [string, Field][] => {
    const { contentType, style, explode, allowReserved } = document.follow(encodings.get(name));
    const own = membersOf(document, property, COMPOSITIONS);
    const schemas = [...own, ...own.flatMap(({ items }) => membersOf(document, items))];
    const binary = schemas.find(isBinary);
    const type = exactType(contentType ?? binary?.contentMediaType);
    // OpenAPI 3.1 may give a file nothing but its media type.
    const isBytes = type && !isJsonType(type) && schemas.every((each) => !each.type);
    const file = (isMultipart && Boolean(binary ?? isBytes)) || undefined;
    const field = shapeOf(fieldSchema, { style, explode, allowReserved, type, file }, name);
    return Object.values(field).some((value) => value !== undefined) ? [[name, field]] : [];
  });
  return fields.length > 0 ? Object.fromEntries(fields) : undefined;
}

function choiceOf(document: OpenApiDocument, type: string, media: JsonObject): Choice | undefined {
  const { schema = {} } = media;
  const isBytes = (): boolean => membersOf(document, schema).some(isBinary);
  if (isJsonType(type) || (/^(\*|application)\/\*/.test(type) && !isBytes())) {
    return { body: { as: 'json', type: exactType(type) ?? 'application/json' }, schema };
  }
  const as = formKindOf(type);
  if (as)
    return { body: { as, type, fields: fieldsOf(document, media, as === 'multipart') }, schema };
  if (/^multipart\//i.test(type)) return undefined;
  if (TEXT_TYPE.test(type) && !isBytes()) {
    const isText = document.follow(schema).type === 'string';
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
function rank({ body: { as, type, fields = {} } }: Choice): number {
  if (Object.values(fields).some(({ file }) => file)) return 0.5;
  return type === 'application/json' ? -1 : PREFERENCE.indexOf(as);
}

/** Undefined if the operation takes no body. Throws Unusable. */
export function chooseBody(document: OpenApiDocument, content: unknown): Choice | undefined {
  const offers = asEntries(content);
  const [best] = offers
    .flatMap(([type, media]) => choiceOf(document, type, asObject(media)) ?? [])
    .sort((one, other) => rank(one) - rank(other));
  if (best || offers.length === 0) return best;
  throw new Unusable(`a body of ${offers.map(([type]) => type).join(' or ')} cannot be written`);
}
