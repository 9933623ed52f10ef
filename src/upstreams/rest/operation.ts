// Calls an existing HTTP API: a message's fields become the request, and the reply becomes one
// part.
// - No argument changes the origin, leaves the configured path, or sets a parameter that the
//   gateway or the configuration sets.
// - A skill that is written by hand and an imported operation differ only in their `Template`.

import { STATUS_CODES } from 'node:http';
import { FIELD } from '../../catalog/file/placeholders.js';
import {
  argumentOf,
  fixedParameters,
  formKindOf,
  IN_BRACES,
  inConfiguredType,
  type Body,
  type Parameter,
  type RestRequest,
} from '../../catalog/file/rest-request.js';
import type { SkillConfig } from '../../catalog/file/skill-schema.js';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { ownValue } from '../../platform/json/loose-json.js';
import { dataPart, type Part } from '../../wire/parts.js';
import {
  eventWatcher,
  fieldsOf,
  invalidInput,
  soleData,
  textOf,
  type Operation,
} from '../adapter.js';
import { checkEndOfStream } from '../stream-errors.js';
import type { Exchange, HttpRequest } from '../transport/exchange.js';
import { bodyAsPart, refusal, type Reply } from '../transport/reply.js';
import { writeBody } from './body.js';
import { withFilesInBody } from './files.js';
import { encodedPairs, headerText, joinPairs, scalarText, urlText, type Pair } from './styles.js';

// Stands in for a parameter while the URL is normalised, which would escape its braces.
const SLOT = /~slot(\d+)~/g;
// These cannot be a path segment, however escaped: servers merge slashes and resolve even %2e%2e.
const NOT_A_SEGMENT = /^(\.\.?(;|$)|$)/;
// Some proxies decode a slash before they resolve the path.
const CLIMBS = /(^|%2F|%5C)\.\.($|%2F|%5C|%3B)/;
const USUAL_ACCEPT = 'application/json, */*;q=0.5';

interface Template extends Omit<RestRequest, 'path' | 'parameters'> {
  /** The URL, with `~slotN~` where the parameter at index N goes. */
  url: string;
  parameters: Parameter[];
  /** For a hand-written skill, where to send the fields that are not declared parameters. */
  others?: 'query' | 'body';
}

const isNested = (value: unknown): boolean =>
  [value].flat().some((item) => isJsonObject(item) || Array.isArray(item));

const slot = (index: number): string => `~slot${index}~`;

function importedTemplate(
  config: SkillConfig,
  { path, parameters = [], ...request }: RestRequest,
): Template {
  const [, start, query] = /^([^?#]*?)\/*(\?[^#]*)?(#.*)?$/.exec(config.url) ?? [];
  // Documents add a fragment to tell apart two operations that have the same path.
  const slotted = path
    .replace(/#.*/, '')
    .replace(IN_BRACES, (_, name: string) =>
      slot(parameters.findIndex((each) => each.in === 'path' && each.name === name)),
    );
  const fixedQuery = query?.replace('?', slotted.includes('?') ? '&' : '?') ?? '';
  const body = request.body && (inConfiguredType(request.body, config) ?? request.body);
  return { ...request, parameters, body, url: `${start}${slotted}${fixedQuery}` };
}

function handWrittenTemplate({ url, method = 'POST', query, headers }: SkillConfig): Template {
  const parameters: Parameter[] = [];
  const slotted = url.replace(FIELD, (_, name: string) =>
    slot(parameters.push({ name, in: 'path' }) - 1),
  );
  if (method === 'GET' || (method === 'DELETE' && query?.length !== 0)) {
    return { method, url: slotted, parameters, others: 'query' };
  }
  parameters.push(...(query ?? []).map((name) => ({ name, in: 'query' as const })));
  const type = headers['content-type'] ?? 'application/json';
  const body: Body = { as: formKindOf(type) ?? 'json', type };
  return { method, url: slotted, parameters, body, others: 'body' };
}

/** Makes requests from callers' fields. Bad fields throw an invalidParams error. */
export class RequestWriter {
  private readonly template: Template;
  private readonly segments: string[];
  private readonly search: string;
  private readonly isFixed: ReturnType<typeof fixedParameters>;

  constructor(config: SkillConfig) {
    const { request, headers } = config;
    this.template = request ? importedTemplate(config, request) : handWrittenTemplate(config);
    const { pathname, search } = new URL(this.template.url);
    // Restores the braces of `{caller.…}` and `{task.…}`, which the Destination fills in later.
    this.segments = pathname.replace(/%7B((?:caller|task)\.[\w.-]+)%7D/g, '{$1}').split('/');
    this.search = search;
    this.isFixed = fixedParameters({ url: this.template.url, headers });
  }

  check(fields: JsonObject): void {
    this.head(fields);
    // Any value can be written as JSON.
    if (this.template.body?.as !== 'json') this.body(fields);
  }

  /** The request's method, path and headers. */
  head(fields: JsonObject): HttpRequest {
    const { method, accept = USUAL_ACCEPT } = this.template;
    const headers: Record<string, string> = { accept };
    const pairs = { query: [] as Pair[][], cookie: [] as Pair[][] };
    for (const parameter of this.parametersOf(fields)) {
      const { name, in: place } = parameter;
      const field = `data.${argumentOf(parameter)}`;
      const value = ownValue(fields, argumentOf(parameter));
      if (place === 'path' || value == null) continue;
      if (this.template.others && isNested(value)) {
        throw invalidInput(field, 'expected text, a number, a boolean or a list, to put in a URL');
      }
      const own: Pair[] =
        place === 'header'
          ? [[name, headerText(field, value, parameter)]]
          : encodedPairs(field, name, value, parameter);
      if (own.some(([key]) => this.isFixed({ in: place, name: key }))) {
        throw invalidInput(field, 'the skill sets this parameter itself');
      }
      if (place !== 'header') pairs[place].push(own);
      else for (const [key, text] of own) headers[key.toLowerCase()] = text;
    }

    const cookies = joinPairs(pairs.cookie.flat(), '; ');
    if (cookies) headers.cookie = cookies;
    const path = this.segments.map((each) => this.fillSegment(each, fields)).join('/');
    const search = this.search.replace(SLOT, (_, index: string) => this.fill(index, fields));
    const query = joinPairs(pairs.query.flat(), '&');
    return { method, headers, path: path + search + (query && (search ? '&' : '?') + query) };
  }

  body(fields: JsonObject): HttpRequest['body'] {
    const { body, others, parameters } = this.template;
    if (!body) return undefined;
    if (others !== 'body') {
      const value = ownValue(fields, 'body');
      return value === undefined ? undefined : writeBody(body, 'data.body', value);
    }
    const inQuery = parameters.filter((each) => each.in === 'query').map(argumentOf);
    if (inQuery.length === 0) return writeBody(body, 'data', fields);
    const rest = Object.entries(fields).filter(([name]) => !inQuery.includes(name));
    return writeBody(body, 'data', Object.fromEntries(rest));
  }

  private parametersOf(fields: JsonObject): Parameter[] {
    const { parameters, others } = this.template;
    if (others !== 'query') return parameters;
    const names = Object.keys(fields).filter((key) => parameters.every(({ name }) => name !== key));
    return names.map((name) => ({ name, in: 'query' }));
  }

  private fillSegment(segment: string, fields: JsonObject): string {
    let field: string | undefined;
    const filled = segment.replace(SLOT, (_, index: string) => {
      const name = argumentOf(this.parameterAt(index));
      field = `data.${name}`;
      const text = this.fill(index, fields);
      // A hand-written skill declares no style for a list in its path, so only scalars are allowed.
      if (this.template.others) scalarText(field, fields[name]);
      return text;
    });
    if (field === undefined || !(NOT_A_SEGMENT.test(filled) || CLIMBS.test(filled))) return filled;
    throw invalidInput(field, 'a part of a path cannot be empty, "." or ".."');
  }

  private fill(index: string, fields: JsonObject): string {
    const parameter = this.parameterAt(index);
    const field = `data.${argumentOf(parameter)}`;
    const value = ownValue(fields, argumentOf(parameter));
    if (value == null) throw invalidInput(field, 'required');
    return urlText(field, parameter.name, value, parameter);
  }

  private parameterAt(index: string): Parameter {
    return this.template.parameters[Number(index)] as Parameter;
  }
}

/** A message needs at least one part, so empty text stands for no arguments. */
export function argumentsOf(parts: Part[]): JsonObject {
  return soleData(parts) ?? (textOf(parts).trim() === '' ? {} : fieldsOf(parts));
}

/** A 3xx as an answer. Its `location` names neither the service's origin nor its credentials. */
function redirectionAsPart(reply: Reply, exchange: Exchange): Part {
  const { status } = reply;
  const target = reply.header('location')?.replace(exchange.destination.url.origin, '');
  const location = target && exchange.withoutCredentials(target);
  return dataPart({ status, message: STATUS_CODES[status], ...(location && { location }) });
}

export function restOperation(config: SkillConfig): Operation {
  // Made at the first call, because a service may have a thousand operations.
  let made: RequestWriter | undefined;
  const writer = (): RequestWriter => (made ??= new RequestWriter(config));
  return {
    answersInBody: true,
    withoutFiles: (parts) => withFilesInBody(config, parts),
    checkInput: (parts) => writer().check(argumentsOf(parts)),
    async call(exchange, { message }) {
      const fields = argumentsOf(withFilesInBody(config, message.parts));
      const { method, headers, path } = writer().head(fields);
      const reply = await exchange.deliver({
        method,
        headers,
        path: exchange.destination.fill(path),
        body: writer().body(fields),
        watchEvent: eventWatcher(exchange, true),
      });
      exchange.options.usage?.readBody(reply);
      if (!reply.isOk) {
        const { status } = reply;
        const isConditional = 'if-none-match' in headers || 'if-modified-since' in headers;
        const isExpected =
          config.request?.statuses?.includes(status) || (status === 304 && isConditional);
        if (isExpected && status < 400) return [{ parts: [redirectionAsPart(reply, exchange)] }];
        throw refusal(reply, { isRest: true, isExpected });
      }
      const body = bodyAsPart(reply);
      checkEndOfStream(reply, body);
      return [{ parts: [body] }];
    },
  };
}
