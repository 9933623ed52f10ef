// Turns each operation of a Swagger 2.0 or OpenAPI 3 document into a skill's definition.

import type { Definition, Description } from '../../catalog/lock/definitions.js';
import {
  argumentOf,
  fixedParameters,
  IN_BRACES,
  METHODS,
  parameterSchema,
  PLACES,
  restRequestSchema,
  type Parameter,
} from '../../catalog/file/rest-request.js';
import type { ServiceConfig } from '../../catalog/file/skill-schema.js';
import { UserError } from '../../platform/errors.js';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { asEntries, asList, asObject } from '../../platform/json/loose-json.js';
import { OpenApiDocument, shapeOf, Unusable } from './document.js';
import { chooseBody } from './request-body.js';
import { inputSchemaOf } from './schemas.js';
import { fromSwagger } from './swagger.js';

const READ_ONLY = { readOnlyHint: true };
const ANNOTATIONS: Record<string, JsonObject> = {
  GET: READ_ONLY,
  HEAD: READ_ONLY,
  OPTIONS: READ_ONLY,
  PUT: { idempotentHint: true },
  DELETE: { destructiveHint: true, idempotentHint: true },
};
// A server is often written with no scheme: `localhost:3000/v1`, or `api.example.com/v1`.
const BARE_HOST = /^(?=(localhost|[^/:]*:[^/]+|[\w-]+(\.[\w-]+)+\.[a-z]+)(\/|$))/i;

interface PathOperation {
  method: string;
  path: string;
  /** The path item, whose parameters and servers apply to all of its operations. */
  shared: JsonObject;
  operation: JsonObject;
}

interface Argument {
  parameter: Parameter;
  schema: JsonObject;
  isRequired: boolean;
}

const trimmed = (value: unknown): string | undefined =>
  (typeof value === 'string' && value.trim()) || undefined;

function nameOf({ method, path, operation }: PathOperation): string {
  const words = path.replace(IN_BRACES, '/by/$1/').match(/[\p{L}\p{N}]+/gu) ?? [];
  return trimmed(operation.operationId) ?? [method.toLowerCase(), ...words].join('_');
}

function described(schema: unknown, { description, deprecated, example }: JsonObject): JsonObject {
  const notes = Object.entries({ description, deprecated: deprecated || undefined, example });
  const given = notes.filter(([, value]) => value !== undefined);
  return { ...asObject(schema), ...Object.fromEntries(given) };
}

function argumentFor(written: JsonObject): Argument {
  const { name, in: place, style, explode, allowReserved } = written;
  const [type, media] = asEntries(written.content)[0] ?? [];
  const keys = { name, in: place, style, explode, allowReserved, type };
  return {
    parameter: shapeOf(parameterSchema, keys, `the parameter ${trimmed(name) ?? 'with no name'}`),
    schema: described(isJsonObject(media) ? media.schema : written.schema, written),
    isRequired: written.required === true || place === 'path',
  };
}

/** Keeps one path parameter for each `{name}` in the path, whether or not it was declared. */
function fittedToPath(parameters: JsonObject[], path: string): JsonObject[] {
  const names = new Set([...path.matchAll(IN_BRACES)].map(([, name]) => name));
  const declared = (name: unknown): JsonObject | undefined =>
    parameters.find((each) => each.in === 'path' && each.name === name);
  return [
    ...[...names].map((name) => declared(name) ?? { name, in: 'path' }),
    ...parameters.filter((each) => each.in !== 'path'),
  ];
}

/** A parameter whose name is taken is offered as `query_id`, `header_id` or the like. */
function giveOwnNames(parameters: Parameter[], reserved: string[]): void {
  const taken = new Set(reserved);
  const names = new Set(parameters.map(({ name }) => name));
  const inOrder = parameters.toSorted((a, b) => PLACES.indexOf(a.in) - PLACES.indexOf(b.in));
  for (const parameter of inOrder) {
    const isFree = (name: string): boolean =>
      !taken.has(name) && (name === parameter.name || !names.has(name));
    while (!isFree(argumentOf(parameter))) {
      parameter.argument = `${parameter.in}_${argumentOf(parameter)}`;
    }
    taken.add(argumentOf(parameter));
  }
}

function proseOf({ method, path, operation }: PathOperation) {
  const [title, details] = [trimmed(operation.summary), trimmed(operation.description)];
  const paragraphs = [
    operation.deprecated === true ? 'Deprecated.' : undefined,
    // Many clients show a model only the description.
    title && details?.startsWith(title) ? undefined : title,
    details ?? (title ? undefined : `${method} ${path}`),
  ];
  const tags = asList(operation.tags).flatMap((tag) => trimmed(tag) ?? []);
  return {
    title,
    description: paragraphs.filter(Boolean).join('\n\n'),
    tags: tags.length > 0 ? tags : undefined,
  };
}

class Importer {
  /** The document's first server. */
  readonly server: URL;
  private readonly isFixed: ReturnType<typeof fixedParameters>;

  constructor(
    private readonly document: OpenApiDocument,
    { url, headers }: ServiceConfig,
  ) {
    const { servers, basePath } = document.root;
    const first = this.isSwagger ? { url: basePath } : asList(servers)[0];
    this.server = this.urlOf(first);
    // Parameters that the query of `url` sets are removed later, so the lock does not depend on it.
    this.isFixed = fixedParameters({ url: new URL(url).origin, headers });
  }

  private get isSwagger(): boolean {
    return this.document.root.swagger !== undefined;
  }

  describe(): Description {
    const description: Description = { definitions: [], leftOut: [] };
    const attempt = (name: string, work: () => void): void => {
      try {
        work();
      } catch (error) {
        if (!(error instanceof Unusable)) throw error;
        description.leftOut.push({ name, reason: error.message });
      }
    };
    const routes: PathOperation[] = [];
    for (const [path, item] of asEntries(this.document.root.paths)) {
      if (!path.startsWith('x-')) attempt(path, () => routes.push(...this.routesAt(path, item)));
    }
    const owners = new Map<string, PathOperation>();
    for (const route of routes) {
      const name = nameOf(route);
      attempt(name, () => {
        const owner = owners.get(name);
        if (owner) {
          const [own, other] = [route, owner].map(({ method, path }) => `${method} ${path}`);
          throw new Unusable(`${own} has the same name as ${other}`);
        }
        owners.set(name, route);
        description.definitions.push({ name, ...proseOf(route), ...this.callOf(route) });
      });
    }
    return description;
  }

  private routesAt(path: string, item: unknown): PathOperation[] {
    const shared = this.document.follow(item);
    return [...METHODS, 'TRACE'].flatMap((method) => {
      const operation = shared[method.toLowerCase()];
      if (!isJsonObject(operation)) return [];
      return [{ method, path, shared, operation: this.document.follow(operation) }];
    });
  }

  private urlOf(server: unknown): URL {
    const { url, variables } = asObject(server);
    const defaults = new Map(asEntries(variables));
    const filled = (trimmed(url) ?? '/').replace(IN_BRACES, (whole, name: string) => {
      const variable = defaults.get(name);
      return isJsonObject(variable) ? String(variable.default) : whole;
    });
    const reference = filled.replace(BARE_HOST, '//');
    // The host may still hold a `{variable}` and be unparsable, but only the path is needed.
    const path = reference.replace(/^[^/]*\/\/[^/]*/, '') || '/';
    return URL.parse(reference, this.document.url.href) ?? new URL(path, this.document.url);
  }

  /** The path that an operation's own server adds to the document's server. */
  private prefixOf({ operation, shared }: PathOperation): string {
    const servers = [operation.servers, shared.servers].map(asList).find(({ length }) => length);
    if (!servers) return '';
    const base = this.server.href.replace(/\/?$/, '/');
    const own = servers.map((server) => this.urlOf(server).href.replace(/\/?$/, '/'));
    const within = own.find((href) => href.startsWith(base));
    if (within) return within.slice(base.length - 1, -1);
    throw new Unusable("it has a server of its own, outside the document's first");
  }

  /** An operation's own parameters replace its path's. */
  private parametersOf({ operation, shared }: PathOperation): JsonObject[] {
    const all = [...asList(shared.parameters), ...asList(operation.parameters)];
    const keyed = all.map((written) => {
      const parameter = this.document.follow(written);
      const key = `${String(parameter.in)} ${String(parameter.name)}`;
      return [parameter.in === 'header' ? key.toLowerCase() : key, parameter] as const;
    });
    return [...new Map(keyed).values()];
  }

  /** An Accept header for the operation's 2xx responses, or undefined if plain JSON will do. */
  private acceptOf(responses: unknown): string | undefined {
    const types = asEntries(responses).flatMap(([status, response]) => {
      try {
        return status.startsWith('2') ? asEntries(this.document.follow(response).content) : [];
      } catch {
        // Responses are not validated, so a broken response definition does not spoil the
        // operation.
        return [];
      }
    });
    const names = [...new Set(types.map(([type]) => type))];
    const isUsual = names.some((type) => /^(application\/json\b(?!-)|\*\/\*)/i.test(type));
    return isUsual || names.length === 0 ? undefined : `${names.join(', ')}, */*;q=0.5`;
  }

  private callOf(
    route: PathOperation,
  ): Pick<Definition, 'annotations' | 'request' | 'inputSchema'> {
    const { document } = this;
    const { method, path } = route;
    if (method === 'TRACE') throw new Unusable("TRACE would show callers the service's headers");
    const declared = fittedToPath(this.parametersOf(route), path);
    const operation: JsonObject & { parameters: JsonObject[] } = this.isSwagger
      ? fromSwagger(document.root, route.operation, declared)
      : { ...route.operation, parameters: declared };
    const requestBody = document.follow(operation.requestBody);
    const choice = chooseBody(document, requestBody.content);
    const offered = operation.parameters
      .map(argumentFor)
      .filter((each) => !this.isFixed(each.parameter));
    const parameters = offered.map(({ parameter }) => parameter);
    giveOwnNames(parameters, choice ? ['body'] : []);

    const properties = offered.map(({ parameter, schema }) => [argumentOf(parameter), schema]);
    const required = offered.flatMap((each) => (each.isRequired ? argumentOf(each.parameter) : []));
    if (choice) properties.push(['body', described(choice.schema, requestBody)]);
    if (choice && requestBody.required === true) required.push('body');
    const schema = {
      type: 'object',
      properties: Object.fromEntries(properties) as JsonObject,
      required: required.length > 0 ? required : undefined,
      // A misspelt filter would otherwise be dropped in silence.
      additionalProperties: false,
    };
    const request = {
      method,
      path: this.prefixOf(route) + path,
      parameters: parameters.length > 0 ? parameters : undefined,
      body: choice?.body,
      accept: this.acceptOf(operation.responses),
    };
    return {
      annotations: ANNOTATIONS[method],
      request: shapeOf(restRequestSchema, request, 'its request'),
      inputSchema: inputSchemaOf(document, schema, { hasFiles: choice?.body.as === 'multipart' }),
    };
  }
}

/** Throws a UserError that names the document's path or URL. */
export async function describeOpenApi(service: ServiceConfig): Promise<Description> {
  const place = service.openapi ?? service.url;
  const document = await OpenApiDocument.read(place, service);
  const { openapi, swagger } = document.root;
  if (!/^3\b/.test(String(openapi)) && !/^2\b/.test(String(swagger))) {
    throw new UserError(`${place} is no OpenAPI document: expected openapi: 3.x or swagger: "2.0"`);
  }
  const importer = new Importer(document, service);
  const isFetched = document.url.protocol !== 'file:';
  const url = isFetched ? document.url.origin + importer.server.pathname : undefined;
  return { url, ...importer.describe() };
}
