// MCP's revisions, and what each of them puts around a request.

import { z } from 'zod';
import {
  ExactNumber,
  isJsonObject,
  stringifyJson,
  type JsonObject,
} from '../../platform/json/json.js';
import { VERSION } from '../../platform/version.js';
import { listOf } from '../parts.js';
import { APPS_CAPABILITY } from './apps.js';

/** From this revision on there is no handshake, and each request says who sends it. */
export const STATELESS_REVISION = '2026-07-28';

const CLIENT = { name: 'ostiary', version: VERSION };

export const CAPABILITIES_KEY = 'io.modelcontextprotocol/clientCapabilities';

export const STATELESS_META = {
  'io.modelcontextprotocol/protocolVersion': STATELESS_REVISION,
  'io.modelcontextprotocol/clientInfo': CLIENT,
  [CAPABILITIES_KEY]: APPS_CAPABILITY,
};
export const HANDSHAKE_PARAMS = {
  protocolVersion: '2025-11-25',
  capabilities: APPS_CAPABILITY,
  clientInfo: CLIENT,
};

const discovery = z.object({ supportedVersions: listOf(z.string()) });
export const handshake = z.object({ protocolVersion: z.iso.date() });

/** Whether the result of `server/discover` has the stateless revision. */
export function offersStateless(result: unknown): boolean {
  return discovery.safeParse(result).data?.supportedVersions.includes(STATELESS_REVISION) ?? false;
}

/** Requests that carry a caller's message. Once one is sent, the service may have done work. */
export const DELIVERY_METHODS = new Set(['tools/call', 'resources/read', 'prompts/get']);

export const BAD_REQUEST = -32000;
export const HEADER_MISMATCH = -32020;
export const MISSING_CAPABILITY = -32021;
export const UNSUPPORTED_REVISION = -32022;
/** The errors of a request that a server refuses for its session, headers or revision. */
export const TRANSPORT_ERRORS = new Set<unknown>([
  BAD_REQUEST,
  HEADER_MISMATCH,
  UNSUPPORTED_REVISION,
]);

const PLAIN_VALUE = /^(?! |=\?base64\?.*\?=$)[\x20-\x7e]+(?<! )$/;
const ENCODED_VALUE = /^=\?base64\?(.*)\?=$/;
const DECIMAL = /^-?\d+(\.\d+)?$/;
export const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

function headerValue(text: string): string {
  return PLAIN_VALUE.test(text) ? text : `=?base64?${Buffer.from(text).toString('base64')}?=`;
}

/** An argument that a tool's schema marks with `x-mcp-header`. */
export interface HeaderArgument {
  header: string;
  path: string[];
}

export function headerArguments(schema: unknown, path: string[] = []): HeaderArgument[] {
  if (!isJsonObject(schema)) return [];
  const name = schema['x-mcp-header'];
  if (typeof name === 'string' && HEADER_NAME.test(name) && path.length > 0) {
    return [{ header: `mcp-param-${name.toLowerCase()}`, path }];
  }
  const properties = Object.entries(isJsonObject(schema.properties) ? schema.properties : {});
  return properties.flatMap(([key, property]) => headerArguments(property, [...path, key]));
}

/** The argument's value, if it has one that a header can hold. */
function valueOf({ path }: HeaderArgument, input: unknown): unknown {
  const child = (parent: unknown, key: string): unknown =>
    isJsonObject(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined;
  const value = path.reduce(child, input) ?? undefined;
  return isJsonObject(value) || Array.isArray(value) ? undefined : value;
}

const asText = (value: unknown): string =>
  typeof value === 'string' ? value : stringifyJson(value);

/** Whether a header, or its absence, matches the argument in the request's body. */
export function agrees(argument: HeaderArgument, input: unknown, header?: string): boolean {
  const value = valueOf(argument, input);
  // Clients that have only doubles send no header for a longer number.
  if (header === undefined) return value === undefined || value instanceof ExactNumber;
  if (value === undefined) return false;
  if (typeof value === 'number' && DECIMAL.test(header)) return Number(header) === value;
  const encoded = ENCODED_VALUE.exec(header)?.[1];
  if (encoded === undefined) return header === asText(value);
  return encoded === Buffer.from(asText(value)).toString('base64');
}

/** The header in which the stateless revision repeats the name or URI that a request is for. */
export function nameHeader({ name, uri }: JsonObject): Record<string, string> {
  const value = name ?? uri;
  return typeof value === 'string' ? { 'mcp-name': headerValue(value) } : {};
}

/** The stateless revision repeats parts of a tool call in headers, for proxies to route by. */
export function mirroredHeaders(
  call: { name: string; arguments: JsonObject },
  schema: JsonObject,
): Record<string, string> {
  const headers = nameHeader(call);
  for (const argument of headerArguments(schema)) {
    const value = valueOf(argument, call.arguments);
    if (value !== undefined) headers[argument.header] = headerValue(asText(value));
  }
  return headers;
}
