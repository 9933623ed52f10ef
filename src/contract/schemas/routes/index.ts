import { z } from 'zod';
import { ACCESS_ROUTES } from './access.js';
import { GATEWAY_ROUTES } from './gateway.js';
import { LEAVING_ROUTES } from './leaving.js';
import { POLICY_ROUTES } from './policy.js';
import { RECORDS_ROUTES } from './records.js';
import { rolesOf, type Route } from './route.js';
import { TRIALS_ROUTES } from './trials.js';

export const ADMIN_BASE_PATH = '/admin/v1';

export const ROUTES = {
  ...GATEWAY_ROUTES,
  ...POLICY_ROUTES,
  ...LEAVING_ROUTES,
  ...ACCESS_ROUTES,
  ...RECORDS_ROUTES,
  ...TRIALS_ROUTES,
} as const;

/** A route's path, query or body, once it has passed its schema. */
export type Parsed<Name extends keyof typeof ROUTES, Part extends 'params' | 'query' | 'body'> =
  (typeof ROUTES)[Name] extends Record<Part, infer Schema extends z.ZodType>
    ? z.output<Schema>
    : undefined;

export type RouteName = keyof typeof ROUTES;

function endpointOf(route: Route) {
  const { method, path, response } = route;
  const required = Object.keys(response.shape).filter(
    (key) => !(response.shape[key] instanceof z.ZodOptional),
  );
  return { method, path: ADMIN_BASE_PATH + path, roles: rolesOf(route), replyKeys: required };
}
export type Endpoints = Record<RouteName, ReturnType<typeof endpointOf>>;

/** What the client needs of ROUTES, as plain data, which the console's build copies in. */
export const ENDPOINTS = Object.fromEntries(
  Object.entries(ROUTES).map(([name, route]) => [name, endpointOf(route)]),
) as Endpoints;
