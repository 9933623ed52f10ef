// Answers one MCP message, in any revision and with no session. The official package's own handler
// builds a server for each request, which costs several times as much as the rest of a tool call.

import { SERVER_INFO_META_KEY, type Result } from '@modelcontextprotocol/server';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { sendJson } from '../../platform/http/reply.js';
import { rpcBodyOf, rpcMessageOf } from '../../platform/http/request-body.js';
import { INVALID_PARAMS, METHOD_NOT_FOUND, rpcMessage } from '../../wire/json-rpc.js';
import { declaredModesOf } from './elicitation.js';
import { checkEnvelope, isStateless } from './envelope.js';
import { McpError } from './errors.js';
import { serverInfo, type Method } from './methods.js';
import { endStream } from './progress.js';
import { scopeOf } from './scope.js';

// Results differ by caller, and a reload or a change of plan may outdate them at any time.
const NO_CACHING = { ttlMs: 0, cacheScope: 'private' };

function checkParams(name: string, method: Method, params: unknown): void {
  const issue = method.params?.['~standard'].validate(params).issues?.[0];
  if (!issue) return;
  const place = ['params', ...(issue.path ?? [])].map(String).join('.');
  throw new McpError(INVALID_PARAMS, `Invalid params for ${name}: ${place}: ${issue.message}`);
}

/** Adds the fields that the stateless revision requires in a result. */
function statelessResult(request: FastifyRequest, method: Method, result: Result): Result {
  const _meta = { ...result._meta, [SERVER_INFO_META_KEY]: serverInfo(request) };
  if (result.resultType === 'input_required') return { ...result, _meta };
  return { ...result, ...(method.isCacheable && NO_CACHING), _meta, resultType: 'complete' };
}

/** `method` is undefined if the message names none that the gateway has. */
export async function answerMessage(reply: FastifyReply, method?: Method): Promise<void> {
  const { request } = reply;
  const message = rpcMessageOf(request);
  const { id, method: name } = rpcBodyOf(request);
  const { params = {} } = message;
  const respond = (status: number, outcome: object): void => {
    const response = rpcMessage({ id, ...outcome });
    if (!endStream(reply, response)) sendJson(reply, status, response);
  };
  try {
    // This refuses an unknown service, whatever the method.
    scopeOf(request);
    checkEnvelope(request, message, method?.nameParam);
    request.caller.elicitation = {
      modes: declaredModesOf(request),
      isAskedInCall: !isStateless(request),
    };
    const isNotification = name?.startsWith('notifications/');
    if (name === undefined || id === null) {
      if (isNotification || name === undefined) await method?.answer(reply, params);
      return void reply.code(202).send();
    }
    const stateless = isStateless(request);
    if (!method || isNotification || method.onlyIn === (stateless ? 'handshake' : 'stateless')) {
      throw new McpError(METHOD_NOT_FOUND, 'Method not found', stateless ? 404 : 200);
    }
    checkParams(name, method, params);
    const result = (await method.answer(reply, params)) as Result;
    if (method.staysOpen) return;
    respond(200, { result: stateless ? statelessResult(request, method, result) : result });
  } catch (error) {
    if (!(error instanceof McpError)) throw error;
    respond(error.status, {
      error: { code: error.code, message: error.message, data: error.data },
    });
  }
}
