// Reads an OpenAPI document, and the files that it refers to.
// - A fetched document refers only to its own origin, and a file only to other files.
// - The service's headers and token go only to the service's own origin.
// - A `$ref` that leads nowhere matters only to the operations that need it.

import { $RefParser, ResolverError, type FileInfo } from '@apidevtools/json-schema-ref-parser';
import { statSync } from 'node:fs';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { z } from 'zod';
import { readText, savingSlipsIn } from '../../catalog/file/read-file.js';
import { withLineFeeds } from '../../catalog/file/yaml-tree.js';
import { isUrl } from '../../catalog/file/service-schema.js';
import type { ServiceConfig } from '../../catalog/file/skill-schema.js';
import { UserError } from '../../platform/errors.js';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { asObject } from '../../platform/json/loose-json.js';
import { OneAtATime } from '../../platform/one-at-a-time.js';
import { Circuit } from '../transport/capacity.js';
import { Connections } from '../transport/connections.js';
import { Exchange, pathOf } from '../transport/exchange.js';
import { ReplyTooLarge, SkillFailure } from '../failure.js';
import { gatewayDestination } from '../transport/destination.js';
import { parseText, References } from './parse.js';

// These two bound a document together with all the files that it refers to.
const MAX_MEGABYTES = 64;
const MAX_FILES = 5000;
const MAX_REDIRECTS = 5;
const MAX_FETCH_MS = 60_000;
const ACCEPT = 'application/json, application/yaml;q=0.9, */*;q=0.5';

/** Why one operation cannot be used. The others still can. */
export class Unusable extends Error {}

class OverLimit extends Error {
  constructor(limit: string) {
    super(`the description is over the limit of ${limit}`);
  }
}

/** Throws Unusable, naming `what` and the key that is wrong. */
export function shapeOf<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const { success, data, error } = schema.safeParse(value);
  if (success) return data;
  const { path = [], message = '' } = error.issues[0] ?? {};
  throw new Unusable(`${what} has a bad "${path.join('.')}": ${message}`);
}

function requireOpenApi(content: unknown): void {
  const { openapi, swagger } = asObject(content);
  if (/^3\b/.test(String(openapi)) || /^2\b/.test(String(swagger))) return;
  throw new Error('it is no OpenAPI document; expected openapi: 3.x or swagger: "2.0"');
}

/** A file that exists but cannot be read. It stops the import, if an operation needs it. */
class BrokenFile extends ResolverError {}

/** Reads one file at a time, within the limits of the whole description. */
class Reader {
  /** Set once a limit is passed, or the origin stops answering. Nothing more is read then. */
  failure?: UserError;
  readonly references = new References();
  private bytesLeft = MAX_MEGABYTES * 2 ** 20;
  private filesLeft = MAX_FILES;
  private readonly reads = new OneAtATime();
  private readonly connections?: Connections;
  private readonly headers: Record<string, string> = {};

  constructor(
    private readonly root: URL,
    private readonly service: ServiceConfig,
  ) {
    if (root.protocol === 'file:') return;
    const isOwn = root.origin === new URL(service.url).origin;
    const settings = { ...service, url: root.href, oauth: isOwn ? service.oauth : undefined };
    this.connections = new Connections(settings, new Circuit(() => {}));
    if (isOwn) this.headers = service.headers;
  }

  /** Rejects with Unusable if the file is not there, or may not be read. */
  read(url: URL): Promise<unknown> {
    return this.reads.run(() => this.readNow(url));
  }

  async close(): Promise<void> {
    await this.connections?.close();
  }

  private async readNow(url: URL): Promise<unknown> {
    if (this.failure) throw this.failure;
    if (url.protocol !== this.root.protocol || url.host !== this.root.host) {
      throw new Unusable(`it is not ${this.connections ? "at the document's origin" : 'a file'}`);
    }
    let text = '';
    try {
      if (--this.filesLeft < 0) throw new OverLimit(`${MAX_FILES} files`);
      const file = this.connections
        ? await this.fetch(this.connections, url)
        : { text: this.readFile(fileURLToPath(url)), at: url };
      text = file.text;
      this.bytesLeft -= Buffer.byteLength(text);
      const content = parseText(withLineFeeds(text));
      if (url === this.root) requireOpenApi(content);
      this.references.add(content, (reference) => {
        if (!reference.startsWith('#'))
          return URL.parse(reference, file.at.href)?.href ?? reference;
        return url === this.root ? reference : url.href + reference;
      });
      return content;
    } catch (error) {
      if (error instanceof Unusable && url !== this.root) throw error;
      // YAML's errors go on to quote the text.
      const [cause = ''] = (error as Error).message.split(/:?\n/);
      const place = this.connections ? url.origin + url.pathname : fileURLToPath(url);
      const failure = new UserError(
        [`${place} cannot be read: ${cause}`, ...savingSlipsIn(text)].join('\n'),
      );
      if (error instanceof OverLimit || error instanceof SkillFailure) this.failure = failure;
      throw failure;
    }
  }

  private readFile(path: string): string {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats?.isFile()) throw new Unusable('there is no such file');
    if (stats.size > this.bytesLeft) throw new OverLimit(`${MAX_MEGABYTES} MiB`);
    return readText(path) ?? '';
  }

  private async fetch(connections: Connections, start: URL): Promise<{ text: string; at: URL }> {
    const { oauth } = connections.service;
    const exchange = new Exchange(connections, {
      destination: gatewayDestination({ url: start.href, headers: this.headers, oauth }),
      timeoutMs: Math.min(this.service.timeout, MAX_FETCH_MS),
      replyBytes: this.bytesLeft,
    });
    const headers = { accept: ACCEPT };
    try {
      for (let at = start, redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        const reply = await exchange.deliver({ method: 'GET', path: pathOf(at), headers });
        const { status } = reply;
        if (reply.isOk) return { text: reply.text(), at };
        const location = status < 400 ? reply.header('location') : undefined;
        if (!location) throw new (status === 404 ? Unusable : Error)(`HTTP ${status}`);
        at = new URL(location, at);
        if (at.origin !== start.origin) throw new Unusable('it redirects to another origin');
      }
      throw new Error(`it redirects over ${MAX_REDIRECTS} times`);
    } catch (error) {
      throw error instanceof ReplyTooLarge ? new OverLimit(`${MAX_MEGABYTES} MiB`) : error;
    } finally {
      exchange.end();
    }
  }
}

export class OpenApiDocument {
  private constructor(
    readonly url: URL,
    readonly root: JsonObject,
    private readonly parser: $RefParser,
  ) {}

  /** Throws a UserError that names the document's path or URL. */
  static async read(place: string, service: ServiceConfig): Promise<OpenApiDocument> {
    const url = isUrl(place)
      ? gatewayDestination({ url: place, headers: {} }).url
      : pathToFileURL(place);
    url.hash = '';
    const reader = new Reader(url, service);
    const parser = new $RefParser();
    const read = (file: FileInfo): Promise<object> =>
      reader.read(new URL(file.url)).then(
        (content) => content as object,
        (error: Error) =>
          Promise.reject(
            new (error instanceof Unusable ? ResolverError : BrokenFile)(error, file.url),
          ),
      );
    try {
      const root = asObject(await reader.read(url));
      const options = {
        continueOnError: true,
        resolve: { file: false, http: false, own: { order: 1, canRead: true, read } },
        parse: { own: { order: 1, canParse: true, parse: ({ data }: FileInfo) => data } },
      };
      // Failures are ignored here. `target` reports one when an operation needs that reference.
      await parser.resolve(url.href, root, options).catch(() => {});
      if (reader.failure) throw reader.failure;
      reader.references.resolveNames(url);
      return new OpenApiDocument(url, root, parser);
    } finally {
      await reader.close();
    }
  }

  /** From OpenAPI 3.1 on, schemas are plain JSON Schema. */
  get usesJsonSchema(): boolean {
    return /^3\.[1-9]/.test(String(this.root.openapi));
  }

  /** Resolves a `$ref`. Throws Unusable if it cannot be followed. */
  target(reference: string): unknown {
    let target: unknown;
    let problem = 'it leads nowhere';
    try {
      target = this.parser.$refs.get(reference);
    } catch (error) {
      if (error instanceof BrokenFile) throw new UserError(error.message);
      if (error instanceof ResolverError) problem = error.message;
    }
    if (typeof target === 'boolean') return target;
    if (isJsonObject(target) && typeof target.$ref !== 'string') return target;
    // The lock must not hold the document's own address.
    const shown = reference.replace(/^[^#]*\/|\?[^#]*/g, '');
    const name = reference.startsWith('#') ? reference : shown;
    throw new Unusable(`the $ref to ${name} cannot be followed: ${problem}`);
  }

  /** Resolves an object's `$ref`, if it has one. Keys beside the `$ref` override the target's. */
  follow(value: unknown): JsonObject {
    if (!isJsonObject(value)) return {};
    const { $ref, ...beside } = value;
    return typeof $ref === 'string' ? { ...(this.target($ref) as object), ...beside } : value;
  }
}
