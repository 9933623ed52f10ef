import type { z } from 'zod';
import { currentToken, signOut } from '../session/token';
import { withQuery, type Query } from './links';
import type { Problem, ROUTES } from './shared';

type Routes = typeof ROUTES;
export type RouteName = keyof Routes;
export type Reply<Name extends RouteName> = z.output<Routes[Name]['response']>;
type Input<Name extends RouteName, Part extends string> =
  Routes[Name] extends Record<Part, infer Schema> ? z.input<Schema> : never;

export interface Request<Name extends RouteName> {
  params?: Input<Name, 'params'>;
  query?: Query;
  body?: Input<Name, 'body'>;
  signal?: AbortSignal;
}

/** The compiler holds this to the API's own table of routes. */
const ENDPOINTS: { [Name in RouteName]: [Routes[Name]['method'], Routes[Name]['path']] } = {
  getMe: ['GET', '/me'],
  getGateway: ['GET', '/gateway'],
  listPlans: ['GET', '/plans'],
  setPlanOverride: ['PUT', '/plans/{plan}/pools/{pool}'],
  deletePlanOverride: ['DELETE', '/plans/{plan}/pools/{pool}'],
  listAccounts: ['GET', '/accounts'],
  getAccount: ['GET', '/accounts/{id}'],
  updateAccount: ['PATCH', '/accounts/{id}'],
  setAccountOverride: ['PUT', '/accounts/{id}/pools/{pool}'],
  deleteAccountOverride: ['DELETE', '/accounts/{id}/pools/{pool}'],
  eraseTasks: ['DELETE', '/accounts/{id}/tasks'],
  listCalls: ['GET', '/calls'],
  listTasks: ['GET', '/tasks'],
  getTask: ['GET', '/tasks/{id}'],
  getUsage: ['GET', '/usage'],
  listChanges: ['GET', '/changes'],
  replay: ['POST', '/replay'],
};

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

export function isNotFound(error: Error | null): boolean {
  return error instanceof ApiError && error.status === 404;
}

function segment(value = ''): string {
  // A browser resolves these even when they are escaped, so another route would answer.
  if (['', '.', '..'].includes(value)) {
    throw new ApiError(`A browser cannot ask for the name ${JSON.stringify(value)}.`);
  }
  return encodeURIComponent(value);
}

async function errorOf(response: Response): Promise<ApiError> {
  const problem = (await response.json().catch(() => null)) as Problem | null;
  const detail = problem?.detail ?? `The gateway, or a proxy, answered HTTP ${response.status}.`;
  return new ApiError(detail, response.status);
}

/** Resolves to a successful response. A refused token ends the session. */
export async function send<Name extends RouteName>(name: Name, request: Request<Name> = {}) {
  const [method, template]: [string, string] = ENDPOINTS[name];
  const { params, query, body, signal } = request;
  const values = params as Record<string, string>;
  const path = template.replace(/\{(\w+)\}/g, (_, key: string) => segment(values[key]));
  const token = currentToken();
  const response = await fetch(withQuery(`/admin/v1${path}`, query), {
    method,
    signal,
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: JSON.stringify(body),
  }).catch(() => {
    signal?.throwIfAborted();
    throw new ApiError('The gateway is not answering. Check that it is running and reachable.');
  });
  if (response.ok) return response;

  const error = await errorOf(response);
  if (response.status === 401 && token === currentToken()) signOut(error.message);
  throw error;
}

export async function api<Name extends RouteName>(name: Name, request?: Request<Name>) {
  const response = await send(name, request);
  return (await response.json()) as Reply<Name>;
}
