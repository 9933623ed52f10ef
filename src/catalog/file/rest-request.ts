// How a REST skill's arguments become an HTTP request. The lock holds one for each operation.

import { z } from 'zod';
import type { JsonObject } from '../../platform/json/json.js';
import { HEADER_NAME } from '../../wire/mcp/requests.js';

export const METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE', 'HEAD', 'OPTIONS'] as const;
/** Of parameters that share a name, the one in the earliest of these places keeps it. */
export const PLACES = ['path', 'query', 'header', 'cookie'] as const;
const STYLES = [
  'simple',
  'label',
  'matrix',
  'form',
  'spaceDelimited',
  'pipeDelimited',
  'tabDelimited',
  'deepObject',
] as const;

export const BYTES_TYPE = 'application/octet-stream';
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
  /** The fields that are not written in the default way. */
  fields: z.record(z.string(), fieldSchema).optional(),
});

export const restRequestSchema = z.strictObject({
  method: z.enum(METHODS),
  /** Follows the service's `url`. Each `{name}` in it is a parameter. */
  path: z
    .string()
    .startsWith('/', 'expected it to start with /')
    .refine((path) => !NOT_IN_A_PATH.test(path), 'it could lead outside the base URL'),
  parameters: z.array(parameterSchema).optional(),
  body: bodySchema.optional(),
  /** The Accept header, if the operation does not answer in JSON. */
  accept: headerValue.optional(),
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
