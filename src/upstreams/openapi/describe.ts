// Turns each operation of a Swagger 2.0 or OpenAPI 3 document into a skill's definition.

import type { Definition, Description } from '../../catalog/lock/definitions.js';
import {
  argumentOf,
  fixedParameters,
  IN_BRACES,
  restRequestSchema,
} from '../../catalog/file/rest-request.js';
import type { ServiceConfig } from '../../catalog/file/skill-schema.js';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { asEntries, asList, asObject } from '../../platform/json/loose-json.js';
import { OpenApiDocument, shapeOf, Unusable } from './document.js';
import { asFlag } from './keywords.js';
import { argumentFor, described, fittedToPath, giveOwnNames, plainPath } from './parameters.js';
import { chooseBody } from './request-body.js';
import { inputSchemaOf } from './schemas.js';
import { fromSwagger, withRequestBody } from './swagger.js';

const METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE', 'HEAD', 'OPTIONS', 'TRACE', 'QUERY'];
// If an operation declares these statuses, they are about the caller's request and no fault of the
// service or of the gateway's credentials. A 301, 307 or 308 to a write means that it was not done.
const TELLING_STATUSES = [300, 302, 303, 304, 405, 414, 416, 417, 423, 424, 425, 451];
const TELLING_STATUSES_OF_READS = [...TELLING_STATUSES, 301, 307, 308];
const READ_ONLY = { readOnlyHint: true };
const ANNOTATIONS: Record<string, JsonObject> = {
  GET: READ_ONLY,
  HEAD: READ_ONLY,
  OPTIONS: READ_ONLY,
  QUERY: READ_ONLY,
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

const trimmed = (value: unknown): string | undefined =>
  (typeof value === 'string' && value.trim()) || undefined;

function nameOf({ method, path, operation }: PathOperation): string {
  const words = path.replace(IN_BRACES, '/by/$1/').match(/[\p{L}\p{N}]+/gu) ?? [];
  return trimmed(operation.operationId) ?? [method.toLowerCase(), ...words].join('_');
}

function statusesOf({ method, operation }: PathOperation): number[] | undefined {
  const telling = ANNOTATIONS[method] === READ_ONLY ? TELLING_STATUSES_OF_READS : TELLING_STATUSES;
  const declared = telling.filter((status) => status in asObject(operation.responses));
  return declared.length > 0 ? declared : undefined;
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
    const repeatedNames = new Map<string, string>();
    const description: Description = { definitions: [], leftOut: [], repeatedNames };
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
    const wanted = new Set(routes.map(nameOf));
    const taken = new Set<string>();
    for (const route of routes) {
      // Operations that repeat a name are numbered, and never take a name that another one has.
      let name = nameOf(route);
      for (let number = 2; taken.has(name) || (number > 2 && wanted.has(name)); number++) {
        name = `${nameOf(route)}_${number}`;
      }
      taken.add(name);
      if (name !== nameOf(route)) repeatedNames.set(name, nameOf(route));
      attempt(name, () => {
        description.definitions.push({ name, ...proseOf(route), ...this.callOf(route) });
      });
    }
    return description;
  }

  private routesAt(path: string, item: unknown): PathOperation[] {
    const shared = this.document.follow(item);
    const usual = METHODS.map(
      (name) => [name, shared[name.toLowerCase()] ?? shared[name]] as const,
    );
    return [...usual, ...asEntries(shared.additionalOperations)].flatMap(([method, operation]) => {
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

  /** The path that an operation's own server adds to the document's. Undefined if it is elsewhere. */
  private prefixOf({ operation, shared }: PathOperation): string | undefined {
    const servers = [operation.servers, shared.servers].map(asList).find(({ length }) => length);
    if (!servers) return '';
    // Documents mix `http:`, `https:` and no scheme for one server.
    const placeOf = ({ host, pathname }: URL): string => host + pathname.replace(/\/?$/, '/');
    const base = placeOf(this.server);
    const own = servers.map((server) => placeOf(this.urlOf(server)));
    const within = own.find((place) => place.startsWith(base));
    return within?.slice(base.length - 1, -1);
  }

  /** An operation's own parameters replace its path's. */
  private parametersOf({ operation, shared }: PathOperation): JsonObject[] {
    const all = [...asList(shared.parameters), ...asList(operation.parameters)];
    const followed = all.map((written) => ({ ...this.document.follow(written) }));
    // Postman exports an empty row of its form as a parameter with no name.
    const named = followed.filter(({ name, in: place }) => place === 'body' || (name ?? '') !== '');
    const keyed = named.map((parameter) => {
      if (typeof parameter.name === 'number') parameter.name = String(parameter.name);
      if (parameter.in !== 'formData') parameter.in = String(parameter.in).toLowerCase();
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
    const names = [...new Set(types.map(([type]) => type))].filter((type) => /^[ -~]+$/.test(type));
    const isUsual = names.some((type) => /^(application\/json\b(?!-)|\*\/\*)/i.test(type));
    return isUsual || names.length === 0 ? undefined : `${names.join(', ')}, */*;q=0.5`;
  }

  private callOf(
    route: PathOperation,
  ): Pick<Definition, 'annotations' | 'request' | 'inputSchema'> {
    const { document } = this;
    const { method } = route;
    if (method === 'TRACE') throw new Unusable("TRACE would show callers the service's headers");
    const written = this.parametersOf(route);
    const path = plainPath(route.path, written);
    const declared = fittedToPath(written, path);
    const operation: JsonObject & { parameters: JsonObject[] } = this.isSwagger
      ? fromSwagger(document.root, route.operation, declared)
      : withRequestBody(route.operation, declared);
    const requestBody = document.follow(operation.requestBody);
    const choice = chooseBody(document, requestBody.content);
    const offered = operation.parameters
      .map((each) => argumentFor(document, each))
      .filter((each) => !this.isFixed(each.parameter));
    const parameters = offered.map(({ parameter }) => parameter);
    giveOwnNames(parameters, choice ? ['body'] : []);

    const properties = offered.map(({ parameter, schema }) => [argumentOf(parameter), schema]);
    const required = offered.flatMap((each) => (each.isRequired ? argumentOf(each.parameter) : []));
    if (choice) properties.push(['body', described(choice.schema, requestBody)]);
    if (choice && asFlag(requestBody.required)) required.push('body');
    const schema = {
      type: 'object',
      properties: Object.fromEntries(properties) as JsonObject,
      required: required.length > 0 ? required : undefined,
      // A misspelt filter would otherwise be dropped in silence.
      additionalProperties: false,
    };
    const prefix = this.prefixOf(route);
    const request = {
      method,
      path: (prefix ?? '') + path,
      needsUrl: prefix === undefined || undefined,
      parameters: parameters.length > 0 ? parameters : undefined,
      body: choice?.body,
      accept: this.acceptOf(operation.responses),
      statuses: statusesOf(route),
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
  const document = await OpenApiDocument.read(service.openapi ?? service.url, service);
  const importer = new Importer(document, service);
  const isFetched = document.url.protocol !== 'file:';
  const url = isFetched ? document.url.origin + importer.server.pathname : undefined;
  return { url, ...importer.describe() };
}
