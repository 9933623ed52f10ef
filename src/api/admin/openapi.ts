import { z } from 'zod';
import {
  ADMIN_BASE_PATH,
  describeRoles,
  problem,
  ROUTES,
  type Route,
} from '../../contract/schemas/index.js';
import { VERSION } from '../../platform/version.js';

function jsonSchema(schema: z.ZodType, io: 'input' | 'output'): z.core.JSONSchema.BaseSchema {
  const converted = z.toJSONSchema(schema, { io });
  delete converted.$schema;
  return converted;
}

function parametersOf(schema: z.ZodObject | undefined, place: 'path' | 'query'): object[] {
  if (!schema) return [];
  const { properties = {}, required = [] } = jsonSchema(schema, 'input');
  return Object.entries(properties).map(([name, property]) => ({
    name,
    in: place,
    required: required.includes(name),
    description: typeof property === 'object' ? property.description : undefined,
    schema: property,
  }));
}

function contentOf({ query, response, isDownload }: Route): object {
  if (isDownload) return { 'application/octet-stream': {} };
  const offers = (format: string): boolean =>
    'format' in query.shape && z.safeParse(query.shape.format as z.ZodType, format).success;
  const text = { schema: { type: 'string' } };
  return {
    'application/json': { schema: jsonSchema(response, 'output') },
    ...(offers('csv') && { 'text/csv': text }),
    ...(offers('ndjson') && { 'application/x-ndjson': text }),
  };
}

const IF_MATCH = {
  name: 'If-Match',
  in: 'header',
  description: 'The ETag of the plan or account as it was read. If it has changed since: 412.',
  schema: { type: 'string' },
};
const ETAG = { description: 'Changes only with what admins set.', schema: { type: 'string' } };

function operationOf(operationId: string, route: Route): object {
  return {
    operationId,
    summary: route.summary,
    description: describeRoles(route),
    parameters: [
      ...parametersOf(route.params, 'path'),
      ...parametersOf(route.query, 'query'),
      ...(route.isTagged && route.method !== 'GET' ? [IF_MATCH] : []),
    ],
    requestBody: route.body && {
      required: !route.body.safeParse(undefined).success,
      content: { 'application/json': { schema: jsonSchema(route.body, 'input') } },
    },
    responses: {
      200: {
        description: route.summary,
        headers: route.isTagged && { ETag: ETAG },
        content: contentOf(route),
      },
      default: { $ref: '#/components/responses/Problem' },
    },
  };
}

export function openApiDocument(): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const [operationId, route] of Object.entries(ROUTES)) {
    (paths[route.path] ??= {})[route.method.toLowerCase()] = operationOf(operationId, route);
  }
  return {
    openapi: '3.1.0',
    info: { title: 'Ostiary admin API', version: VERSION },
    servers: [{ url: ADMIN_BASE_PATH }],
    security: [{ operatorToken: [] }],
    paths,
    components: {
      securitySchemes: { operatorToken: { type: 'http', scheme: 'bearer' } },
      responses: {
        Problem: {
          description: 'An RFC 9457 problem document',
          content: { 'application/problem+json': { schema: jsonSchema(problem, 'output') } },
        },
      },
    },
  };
}
