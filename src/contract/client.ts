// The admin API's one client, for the command line and the console.
//
// Everything in contract/ holds to three rules:
// - It imports nothing from the rest of src/, from Node or from Nest.
// - ROUTES is the only list of routes. The server, its OpenAPI document and this client all read it.
// - What the console loads takes only types from schemas/, which keeps zod out of its bundle.

import type { z } from 'zod';
import type { Role } from './roles.js';
import type {
  Endpoints,
  ForgetProgress,
  Problem,
  ProgressLine,
  ReplayBody,
  ReplayProgress,
  RouteName,
  ROUTES,
  SearchProgress,
  TasksQuery,
  TrialProgress,
  TryRulesBody,
} from './schemas/index.js';
import { holdsSecret, SECRET_REFUSAL } from './secrets.js';

type Routes = typeof ROUTES;
type Input<Name extends RouteName, Part extends string> =
  Routes[Name] extends Record<Part, infer Schema> ? z.input<Schema> : never;
export type Query<Name extends RouteName> = Input<Name, 'query'>;
export type Reply<Name extends RouteName> = z.output<Routes[Name]['response']>;

/** The routes that answer in pages, and can export. */
export type ListRoute = {
  [Name in RouteName]: Reply<Name> extends { items: unknown[] } ? Name : never;
}[RouteName];

export interface ApiRequest<Name extends RouteName> {
  params?: Input<Name, 'params'>;
  query?: Query<Name>;
  body?: Input<Name, 'body'>;
  /** For a write: the `etag` that the plan or account must still have. */
  ifMatch?: string;
  signal?: AbortSignal;
}

export interface HttpRequest {
  method: string;
  /** With its query. */
  path: string;
  body?: string;
  ifMatch?: string;
  /** The roles that may send it. */
  roles: readonly Role[];
  signal?: AbortSignal;
}

export interface HttpResponse {
  status: number;
  header(name: string): string | undefined;
  text: AsyncIterable<string>;
}

export type ApiFault =
  | { code: 'refused'; problem: Problem }
  | { code: 'not_the_api'; response: HttpResponse }
  | { code: 'cut_off'; route: RouteName }
  | { code: 'bad_param'; name: string; value: string };

/** The part of the client that differs between the command line and the console. */
interface Transport {
  /** Adds the address and the token. */
  send(request: HttpRequest): Promise<HttpResponse>;
  /** Reads a reply that succeeded, keeping its numbers exact where that matters. */
  parse(json: string, route: RouteName): unknown;
  explain(fault: ApiFault): string;
}

/** `message` is for the operator to read. Code should test `fault`. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly fault: ApiFault,
  ) {
    super(message);
  }
}

/** The status of the gateway's own refusal. Undefined for any other failure. */
export function refusalStatus(error: unknown): number | undefined {
  if (error instanceof ApiError && error.fault.code === 'refused')
    return error.fault.problem.status;
}

export function isNotFound(error: unknown): boolean {
  return refusalStatus(error) === 404;
}

const isOk = ({ status }: HttpResponse): boolean => status >= 200 && status < 300;

function isProblem(body: unknown): body is Problem {
  const { status, detail } = Object(body) as Partial<Problem>;
  return typeof status === 'number' && typeof detail === 'string';
}

/** `path`, with the parameters that are defined. */
export function withQuery(path: string, query: object = {}): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const search = new URLSearchParams(
    given.map(([name, value]): [string, string] => [name, String(value)]),
  );
  return search.size > 0 ? `${path}?${search.toString()}` : path;
}

/**
 * Proxies log URLs, so no filter or id may hold a key or a token. A `reason` is let through, as
 * the gateway masks it, and its wording must not hold up a revocation.
 */
function refuseSecrets(parameters: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(parameters)) {
    if (name === 'reason' || !holdsSecret(String(value))) continue;
    throw new ApiError(SECRET_REFUSAL, { code: 'bad_param', name, value: '' });
  }
}

export class AdminClient {
  constructor(
    private readonly endpoints: Endpoints,
    private readonly transport: Transport,
  ) {}

  async call<Name extends RouteName>(route: Name, request: ApiRequest<Name> = {}) {
    const response = await this.open(route, request);
    const reply = await this.readJson(route, response);
    if (this.endpoints[route].replyKeys.every((key) => key in Object(reply))) {
      return reply as Reply<Name>;
    }
    throw this.error({ code: 'not_the_api', response });
  }

  /** Undefined if what the route names does not exist. */
  async find<Name extends RouteName>(route: Name, request: ApiRequest<Name>) {
    try {
      return await this.call(route, request);
    } catch (error) {
      if (isNotFound(error)) return undefined;
      throw error;
    }
  }

  /** Every item of a list. A page is read only when it is needed. */
  async *items<Name extends ListRoute>(route: Name, filter: Query<Name>) {
    let cursor: string | undefined;
    do {
      const query = { ...(filter as object), cursor } as Query<Name>;
      const page = (await this.call(route, { query })) as Reply<ListRoute>;
      yield* page.items as Reply<Name>['items'][number][];
      cursor = page.next ?? undefined;
    } while (cursor !== undefined);
  }

  /** Streams a CSV or ndjson reply in chunks of whole lines. Throws if the reply is cut off. */
  async *stream<Name extends RouteName>(route: Name, request: ApiRequest<Name>) {
    const response = await this.open(route, request);
    if (!/^(text\/csv|application\/x-ndjson)/.test(response.header('content-type') ?? '')) {
      throw this.error({ code: 'not_the_api', response });
    }
    yield* this.wholeLines(route, response);
  }

  replay(body: ReplayBody, onProgress: (done: ReplayProgress) => void, signal?: AbortSignal) {
    return this.withProgress('replay', { query: { format: 'ndjson' }, body, signal }, onProgress);
  }

  tryRules(body: TryRulesBody, onProgress: (done: TrialProgress) => void, signal?: AbortSignal) {
    return this.withProgress('tryRules', { query: { format: 'ndjson' }, body, signal }, onProgress);
  }

  forget(id: string, body: Input<'forget', 'body'>, onProgress: (done: ForgetProgress) => void) {
    const request = { params: { id }, query: { format: 'ndjson' }, body } as const;
    return this.withProgress('forget', request, onProgress);
  }

  /** A page of tasks, for a search that may take a while. */
  searchTasks(query: TasksQuery, onProgress: (done: SearchProgress) => void, signal?: AbortSignal) {
    const request = { query: { ...query, progress: 'true' }, signal };
    return this.withProgress('listTasks', request, onProgress);
  }

  private async withProgress<Name extends RouteName, Progress>(
    route: Name,
    request: ApiRequest<Name>,
    onProgress: (done: Progress) => void,
  ) {
    for await (const lines of this.stream(route, request)) {
      // What follows the last line end is empty, or the start of a line that was cut off.
      for (const json of lines.split('\n').slice(0, -1)) {
        const line = this.transport.parse(json, route) as ProgressLine<Progress, Reply<Name>>;
        if ('result' in line) return line.result;
        if ('problem' in line) throw this.error({ code: 'refused', problem: line.problem });
        onProgress(line.progress);
      }
    }
    throw this.error({ code: 'cut_off', route });
  }

  private async open<Name extends RouteName>(route: Name, request: ApiRequest<Name>) {
    const { method, path: template, roles } = this.endpoints[route];
    const params = request.params as Record<string, string>;
    refuseSecrets({ ...params, ...(request.query as object) });
    const path = template.replace(/\{(\w+)\}/g, (_, name: string) => this.segment(name, params));
    const response = await this.transport.send({
      method,
      path: withQuery(path, request.query as object | undefined),
      body: JSON.stringify(request.body),
      ifMatch: request.ifMatch,
      roles,
      signal: request.signal,
    });
    if (isOk(response)) return response;

    const problem = await this.readJson(route, response);
    // The public listener answers with a problem document too.
    const isRefusal = isProblem(problem) && problem.code !== 'no_such_route';
    throw this.error(isRefusal ? { code: 'refused', problem } : { code: 'not_the_api', response });
  }

  private segment(name: string, params: Record<string, string>): string {
    const value = params[name] ?? '';
    if (value === '' || /\p{Cs}/u.test(value)) throw this.error({ code: 'bad_param', name, value });
    // Dots are encoded too, so that no proxy takes `..` for a parent folder.
    return encodeURIComponent(value).replaceAll('.', '%2E');
  }

  /** Undefined if the reply is not JSON. */
  private async readJson(route: RouteName, response: HttpResponse): Promise<unknown> {
    let json = '';
    for await (const lines of this.wholeLines(route, response)) json += lines;
    try {
      return isOk(response) ? this.transport.parse(json, route) : JSON.parse(json);
    } catch {
      return undefined;
    }
  }

  private async *wholeLines(route: RouteName, response: HttpResponse): AsyncGenerator<string> {
    let unfinished = '';
    try {
      for await (const chunk of response.text) {
        const end = chunk.lastIndexOf('\n') + 1;
        if (end > 0) yield unfinished + chunk.slice(0, end);
        unfinished = end > 0 ? chunk.slice(end) : unfinished + chunk;
      }
    } catch {
      throw this.error({ code: 'cut_off', route });
    }
    if (unfinished !== '') yield unfinished;
  }

  private error(fault: ApiFault): ApiError {
    return new ApiError(this.transport.explain(fault), fault);
  }
}
