import {
  applyDecorators,
  createParamDecorator,
  Header,
  HttpCode,
  RequestMapping,
  RequestMethod,
  UseFilters,
  UseGuards,
  type ExecutionContext,
} from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { z } from 'zod';
import { invalidField, invalidFields, ProblemError } from '../../contract/problem.js';
import { ROLE_WORDS, type Role } from '../../contract/roles.js';
import {
  ADMIN_BASE_PATH,
  rolesOf,
  ROUTES,
  type Parsed,
  type Route,
  type RouteName,
} from '../../contract/schemas/index.js';
import { OperatorGuard } from '../../identity/operators/operator-guard.js';
import type { Operator } from '../../identity/identity.js';
import { parseBody, requireJsonContentType } from '../../platform/http/request-body.js';
import { Served } from '../../platform/http/routes.js';
import { ProblemFilter } from './problem.js';
import type { Pseudonyms } from '../../identity/pseudonyms/pseudonyms.js';

/** A request that has passed its route's schemas. */
export interface Input<Name extends RouteName> {
  route: Route;
  operator: Operator;
  params: Parsed<Name, 'params'>;
  query: Parsed<Name, 'query'>;
  body: Parsed<Name, 'body'>;
  /** The ETags in If-Match, or `*`. */
  ifMatch: string[] | undefined;
  /** Fires when the client disconnects, so that a long scan can stop. */
  signal: AbortSignal;
  /** Handlers use this only to set headers. */
  reply: FastifyReply;
}

export type HandlerTable = { [Name in RouteName]: (input: Input<Name>) => unknown };

function forbidden(deed: string, allowed: readonly Role[], role: Role): ProblemError {
  const holders = allowed.map((each) => ROLE_WORDS[each].holder).join(' or ');
  const own = `The role ${role} may ${ROLE_WORDS[role].may}.`;
  return new ProblemError(403, `Only ${holders} may ${deed}. ${own}`);
}

/** Checks the body against the role's allowlist, so a new field is forbidden until it is listed. */
function checkFields({ fieldsFor }: Route, role: Role, body: unknown): void {
  const allowed = fieldsFor?.[role];
  if (!allowed) return;
  for (const [field, value] of Object.entries(body ?? {})) {
    if (value === undefined || allowed.includes(field)) continue;
    throw forbidden(`set ${field}`, ['admin'], role);
  }
}

const wording: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === 'invalid_type' && issue.input === undefined) return 'is required';
  if (issue.code !== 'unrecognized_keys') return undefined;
  const known = Object.keys((issue.inst as z.ZodObject).shape);
  return `is unknown; expected ${known.length > 0 ? `one of ${known.join(', ')}` : 'none'}`;
};

function parse(schema: z.ZodType, value: unknown, whole: string): unknown {
  const result = schema.safeParse(value, { error: wording });
  if (result.success) return result.data;
  const errors = result.error.issues.flatMap((issue) => {
    const fields = issue.code === 'unrecognized_keys' ? issue.keys : [issue.path[0] ?? whole];
    return fields.map((field) => ({ field: String(field), message: issue.message }));
  });
  throw invalidFields(errors);
}

function bodyOf(request: FastifyRequest, schema: z.ZodType): unknown {
  const { rawBody } = request;
  const isEmpty = !rawBody || ('bytes' in rawBody && rawBody.bytes.length === 0);
  if (isEmpty && schema.safeParse(undefined).success) return undefined;
  requireJsonContentType(request);
  return parseBody(request);
}

/** Ignoring a body is unsafe: an erasure with its `subject` there would erase a whole account. */
function refuseBody(request: FastifyRequest, { query }: Route): undefined {
  const { rawBody, headers } = request;
  if (rawBody) {
    if ('bytes' in rawBody && /^\s*(\{\s*\}\s*)?$/.test(rawBody.bytes.toString())) return;
  } else if (
    !headers['transfer-encoding'] &&
    Number(headers['content-length'] ?? 0) <= '{}'.length
  ) {
    // A GET's body is not read, but one this short holds no field.
    return;
  }
  const known = Object.keys(query.shape).join(', ');
  const advice = known
    ? `its parameters (${known}) go in the query string`
    : 'it has no parameters';
  throw invalidField('body', `expected none on this route; ${advice}`);
}

/** A proxy that compresses a reply marks its ETag as weak, and a shell drops its quotes. */
function tagsIn(header: string | undefined): string[] | undefined {
  return header?.split(',').map((written) => {
    const tag = written.trim().replace(/^W\//, '');
    return tag === '*' || tag.startsWith('"') ? tag : `"${tag}"`;
  });
}

/** Checks the operator's role, validates the request, and injects it as an Input. */
const Validated = createParamDecorator((name: RouteName, context: ExecutionContext) => {
  const route: Route = ROUTES[name];
  const { params, query, body } = route;
  const http = context.switchToHttp();
  const request = http.getRequest<FastifyRequest>();
  const { role } = request.operator;
  const roles = rolesOf(route);
  if (!roles.includes(role)) throw forbidden(`use ${route.method} ${route.path}`, roles, role);
  const closed = new AbortController();
  const reply = http.getResponse<FastifyReply>();
  reply.raw.once('close', () => closed.abort());
  const input = {
    route,
    operator: request.operator,
    params: params && parse(params, request.params, 'path'),
    query: parse(query, request.query, 'query'),
    body: body ? parse(body, bodyOf(request, body), 'body') : refuseBody(request, route),
    ifMatch: tagsIn(request.headers['if-match']),
    signal: closed.signal,
    reply,
  };
  checkFields(route, role, input.body);
  return input;
});

interface AdminController {
  handlers: { table: HandlerTable; pseudonyms: Pseudonyms };
}

type Fields = { id?: string; subject?: string } | undefined;

/** A change to a forgotten account or member goes to its pseudonym. A read finds nothing. */
function redirectChange(
  input: { params?: unknown; query?: unknown; body?: unknown },
  pseudonyms: Pseudonyms,
  name: RouteName,
): void {
  const parts = [input.params, input.query, input.body] as Fields[];
  const [params, withSubject] = [parts[0]!, parts.find((part) => part?.subject)];
  const ids = { account: params.id!, subject: withSubject?.subject };
  // Another replica may have placed a legal hold just as the forgetting began. That hold blocks the
  // forgetting, so an operator must be able to release it meanwhile.
  if (name === 'releaseLegalHold' && pseudonyms.isBeingForgotten(ids)) return;
  const kept = pseudonyms.toChange(ids);
  params.id = kept.account;
  if (withSubject) withSubject.subject = kept.subject;
}

/** Gives a controller's prototype a method that serves one of ROUTES, and decorates it for Nest. */
export function addEndpoint<Name extends RouteName>(prototype: AdminController, name: Name): void {
  const route: Route = ROUTES[name];
  const changesAccount =
    route.method !== 'GET' && route.path.startsWith('/accounts/{id}') && name !== 'forget';
  async function serve(this: AdminController, input: Input<Name>): Promise<unknown> {
    if (changesAccount) redirectChange(input, this.handlers.pseudonyms, name);
    const answer = await this.handlers.table[name](input);
    if (route.isTagged) input.reply.header('etag', (answer as { etag: string }).etag);
    return answer;
  }
  const method = { value: serve };
  Object.defineProperty(prototype, name, method);
  Validated(name)(prototype, name, 0);
  const path = ADMIN_BASE_PATH + route.path.replace(/\{(\w+)\}/g, ':$1');
  applyDecorators(
    RequestMapping({ method: RequestMethod[route.method], path }),
    Served({ body: route.method === 'GET' ? undefined : 'small' }),
    HttpCode(200),
    Header('Cache-Control', 'no-store'),
    UseGuards(OperatorGuard),
    UseFilters(ProblemFilter),
  )(prototype, name, method);
}
