// How a REST skill's arguments become an HTTP request. The lock holds one for each operation.

import { z } from 'zod';
import type { JsonObject } from '../../platform/json/json.js';
import { HEADER_NAME } from '../../wire/mcp/requests.js';

/** Of parameters that share a name, the one in the earliest of these places keeps it. */
export const PLACES = ['path', 'query', 'header', 'cookie'] as const;
export const STYLES = [
  'simple',
  'label',
  'matrix',
  'form',
  'spaceDelimited',
  'pipeDelimited',
  'tabDelimited',
  'deepObject',
  'cookie',
] as const;

export const BYTES_TYPE = 'application/octet-stream';
export const JSON_PATCH = 'application/json-patch+json';
/** A `{name}` in an operation's path, or in a server's URL. */
export const IN_BRACES = /\{([^{}]+)\}/g;
const NOT_IN_A_PATH = /\p{Cc}|\\|\/(\.|%2e){1,2}\s*([/;?#]|$)/iu;

const headerValue = z.string().regex(/^[\x20-\x7e]+$/, 'expected one line of ASCII text');

/** How a value is written as text, in OpenAPI's terms and with its defaults. */
const writingSchema = z.strictObject({
  style: z.enum(STYLES).optional(),
  explode: z.boolean().optional(),
  allowReserved: z.boolean().optional(),
  /** With it, the value is written whole in this media type, and has no style. */
  type: headerValue.optional(),
});

export const parameterSchema = z
  .strictObject({
    name: z.string().min(1),
    in: z.enum(PLACES),
    /** The argument's name for callers, if its own is taken by another parameter. */
    argument: z.string().optional(),
    ...writingSchema.shape,
  })
  .refine(
    ({ name, in: place, style }) => {
      if (style === 'matrix') return /^\w[\w.-]*$/.test(name);
      return place === 'header' ? HEADER_NAME.test(name) : name.isWellFormed();
    },
    { path: ['name'], message: 'it cannot be sent in its place' },
  );

/** A field of a form. A `file` is given in base64, alone or with its name. */
export const fieldSchema = writingSchema.extend({ file: z.boolean().optional() });

const bodySchema = z.strictObject({
  /** How the `body` argument is written. `bytes` are given in base64. */
  as: z.enum(['json', 'form', 'multipart', 'text', 'bytes']),
  /** The request's Content-Type. */
  type: headerValue,
  /** The Content-Type of a JSON body that is a list, if that differs. */
  listType: headerValue.optional(),
  /** The fields that are not written in the default way. */
  fields: z.record(z.string(), fieldSchema).optional(),
  /** How to write the fields that the form does not declare. */
  otherFields: fieldSchema.optional(),
  /** With it, the `body` argument is the value of this field, and not the whole form. */
  soleField: z.string().optional(),
});

export const restRequestSchema = z.strictObject({
  // TRACE and TRACK would echo the service's headers, and CONNECT would open a tunnel.
  method: z.string().regex(/^(?!(TRACE|TRACK|CONNECT)$)[a-z][\w-]*$/i, 'it cannot be sent safely'),
  /** Follows the service's `url`. Each `{name}` in it is a parameter. */
  path: z
    .string()
    .startsWith('/', 'expected it to start with /')
    .refine((path) => !NOT_IN_A_PATH.test(path), 'it could lead outside the base URL'),
  /** The operation has a server of its own, whose URL only the configuration may give. */
  needsUrl: z.literal(true).optional(),
  parameters: z.array(parameterSchema).optional(),
  body: bodySchema.optional(),
  /** The Accept header, if the operation does not answer in JSON. */
  accept: headerValue.optional(),
  /** Declared statuses that are no fault: a 3xx is an answer, and a 4xx is a rejection. */
  statuses: z.array(z.int().min(300).max(499)).optional(),
});

export type RestRequest = z.output<typeof restRequestSchema>;
export type Writing = z.output<typeof writingSchema>;
export type Parameter = z.output<typeof parameterSchema>;
export type Field = z.output<typeof fieldSchema>;
export type Body = z.output<typeof bodySchema>;

export function formKindOf(mediaType: string): 'form' | 'multipart' | undefined {
  if (/^application\/x-www-form-urlencoded/i.test(mediaType)) return 'form';
  return /^multipart\/form-data/i.test(mediaType) ? 'multipart' : undefined;
}

export function hasFiles({ fields = {}, otherFields }: Body): boolean {
  return [...Object.values(fields), otherFields].some((field) => field?.file);
}

interface Labelled {
  headers: Record<string, string>;
  service: { headers: Record<string, string> };
}

/** An operation's body in the Content-Type that `headers` sets. Undefined if it cannot be in that. */
export function inConfiguredType(body: Body, { headers, service }: Labelled): Body | undefined {
  const type = headers['content-type'];
  if (type === undefined) return body;
  // A service's header reaches all of its operations, and is often plain JSON out of habit.
  const isInherited = type === service.headers['content-type'];
  const isPlainJson = (name: string): boolean => /^application\/json\s*(;|$)/i.test(name);
  if (isInherited && isPlainJson(type) && !isPlainJson(body.type)) return undefined;
  // JSON is valid YAML.
  const as = formKindOf(type) ?? (/json|yaml/i.test(type) ? 'json' : undefined);
  if (body.as === 'text' || body.as === 'bytes') {
    return isInherited && as ? undefined : { ...body, type };
  }
  if (hasFiles(body)) return as === 'multipart' ? body : undefined;
  // A merge patch is an object, so a list is still a JSON Patch.
  const listType = type.includes('merge-patch') ? body.listType : undefined;
  if (as) return { ...body, as, type, listType };
  return body.as === 'json' && !/xml/i.test(type) ? { as: 'json', type } : undefined;
}

/** Headers that frame, route or authenticate a request. No argument sets one. */
const GATEWAY_HEADERS = [
  /^(connection|content-length|expect|keep-alive|te|trailer|transfer-encoding|upgrade)$/,
  /^(accept|accept-encoding|content-encoding|content-type|traceparent|user-agent)$/,
  /^(host|forwarded|x-forwarded-.*|x-(original|rewrite)-url|x-(http-)?method(-override)?)$/,
  /^(authorization|cookie|proxy-.*)$/,
];

export const argumentOf = ({ argument, name }: Parameter): string => argument ?? name;

interface Configured {
  url: string;
  headers: Record<string, string>;
}

/** Many servers read `_` in a header's name as `-`. */
const headerKey = (name: string): string => name.toLowerCase().replaceAll('_', '-');

/** Tells whether the gateway, or a skill's `url` or `headers`, already sets a parameter. */
export function fixedParameters({ url, headers }: Configured) {
  const query = [...new URL(url).searchParams.keys()].map((name) => name.toLowerCase());
  const headerKeys = Object.keys(headers).map(headerKey);
  const cookies = headers.cookie?.split(';').map((pair) => pair.split('=')[0]?.trim()) ?? [];
  return ({ in: place, name }: Pick<Parameter, 'in' | 'name'>): boolean => {
    if (place === 'cookie') return cookies.includes(name);
    if (place === 'header') {
      const header = headerKey(name);
      return headerKeys.includes(header) || GATEWAY_HEADERS.some((kind) => kind.test(header));
    }
    const key = name.toLowerCase();
    // To many servers, `key[]` is `key` too.
    return place === 'query' && query.some((fixed) => key === fixed || key.startsWith(`${fixed}[`));
  };
}

interface Offer {
  request?: RestRequest;
  inputSchema?: JsonObject;
}

/** The operation's request and schema, without the parameters that the configuration sets. */
export function withoutFixedParameters(skill: Configured & Offer): Offer {
  const { request, inputSchema = {} } = skill;
  if (!request?.parameters) return {};
  const isFixed = fixedParameters(skill);
  const fixed = request.parameters.filter(isFixed).map(argumentOf);
  if (fixed.length === 0) return {};
  const { properties = {}, required } = inputSchema as { properties?: object; required?: string[] };
  const offered = Object.entries(properties).filter(([name]) => !fixed.includes(name));
  return {
    request: { ...request, parameters: request.parameters.filter((each) => !isFixed(each)) },
    inputSchema: {
      ...inputSchema,
      properties: Object.fromEntries(offered),
      ...(required && { required: required.filter((name) => !fixed.includes(name)) }),
    },
  };
}
