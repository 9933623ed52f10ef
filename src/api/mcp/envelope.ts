// Checks that a message names a supported revision, and that its headers agree with its body. A
// proxy may have routed or authorized the request by those headers.

import {
  classifyInboundRequest,
  isInitializeRequest,
  SUPPORTED_PROTOCOL_VERSIONS,
} from '@modelcontextprotocol/server';
import type { FastifyRequest } from 'fastify';
import type { JsonObject } from '../../platform/json/json.js';
import {
  agrees,
  BAD_REQUEST,
  HEADER_MISMATCH,
  STATELESS_REVISION,
  UNSUPPORTED_REVISION,
  type HeaderArgument,
} from '../../wire/mcp/requests.js';
import { McpError } from './errors.js';
import { asksForSearch } from './scope.js';

const headerOf = ({ headers }: FastifyRequest, name: string) => headers[name] as string | undefined;

export const isStateless = (request: FastifyRequest): boolean =>
  headerOf(request, 'mcp-protocol-version') === STATELESS_REVISION;

/**
 * Clients before 2025-06-18 send no version header, so the session id ends in the revision that was
 * agreed. The specification says to assume 2025-03-26 when nothing tells.
 */
export function revisionOf(request: FastifyRequest): string {
  const sent = headerOf(request, 'mcp-protocol-version');
  if (sent !== undefined) return sent;
  const agreed = headerOf(request, 'mcp-session-id')?.split('_')[1] ?? '';
  return SUPPORTED_PROTOCOL_VERSIONS.includes(agreed) ? agreed : '2025-03-26';
}

/** Checks a header that repeats a value of `source`. Only the stateless revision requires it. */
export function checkMirrored(request: FastifyRequest, mirror: HeaderArgument, source: unknown) {
  const sent = headerOf(request, mirror.header);
  // With a search, a client has not seen the schema that says which arguments go in headers.
  const isUnknown = asksForSearch(request) && mirror.header.startsWith('mcp-param-');
  const isOptional = isUnknown || !isStateless(request);
  if ((sent === undefined && isOptional) || agrees(mirror, source, sent)) return;
  const message = `The header ${mirror.header} does not agree with the arguments`;
  throw new McpError(HEADER_MISMATCH, message, 400);
}

export function checkEnvelope(request: FastifyRequest, body: JsonObject, nameParam?: string): void {
  const protocolVersionHeader = headerOf(request, 'mcp-protocol-version');
  const mcpMethodHeader = headerOf(request, 'mcp-method');
  const inbound = { httpMethod: 'POST', protocolVersionHeader, mcpMethodHeader, body };
  const route = classifyInboundRequest(inbound);
  if (route.kind === 'reject') {
    throw new McpError(route.code, route.message, route.httpStatus, route.data);
  }
  if (route.kind === 'legacy') {
    // `initialize` negotiates the revision, so its header may name any.
    if (protocolVersionHeader === undefined || isInitializeRequest(body)) return;
    if (SUPPORTED_PROTOCOL_VERSIONS.includes(protocolVersionHeader)) return;
    const supported = `supported versions: ${SUPPORTED_PROTOCOL_VERSIONS.join(', ')}`;
    const message = `Unsupported protocol version: ${protocolVersionHeader} (${supported})`;
    throw new McpError(BAD_REQUEST, `Bad Request: ${message}`, 400);
  }
  const { revision: requested = 'unknown' } = route.classification;
  if (requested !== STATELESS_REVISION) {
    const message = `Unsupported protocol version: ${requested}`;
    const data = { supported: [STATELESS_REVISION], requested };
    throw new McpError(UNSUPPORTED_REVISION, message, 400, data);
  }
  if (route.messageKind !== 'request') return;
  if (protocolVersionHeader === undefined || mcpMethodHeader === undefined) {
    const message = 'Bad Request: the MCP-Protocol-Version and Mcp-Method headers are required';
    throw new McpError(HEADER_MISMATCH, message, 400);
  }
  // A name that is not text is reported later, as invalid params.
  if (nameParam && typeof route.message.params?.[nameParam] === 'string') {
    checkMirrored(request, { header: 'mcp-name', path: [nameParam] }, body.params);
  }
}
