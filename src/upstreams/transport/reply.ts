// What a service answered, and what its status and body mean.

import { parse as parseDisposition } from 'content-disposition';
import { isUtf8 } from 'node:buffer';
import type { z } from 'zod';
import {
  isJsonObject,
  parseJson,
  type Encodings,
  type JsonObject,
} from '../../platform/json/json.js';
import { JsonTooDeepError } from '../../platform/json/scan.js';
import { MAX_FILE_LENGTHS } from '../../wire/files.js';
import { errorResponse, MAX_RPC_DEPTH } from '../../wire/json-rpc.js';
import { dataPart, type Part } from '../../wire/parts.js';
import { textDecoder } from './decoding.js';
import { malformed, ServiceBusy, shortened, SkillFailure, SkillRejection } from '../failure.js';
import { isServersOwnPage, reasonIn } from '../reasons.js';

export type ReplyHeaders = Record<string, string | string[] | undefined>;

const JSON_TYPE = /^\s*(application|text)\/([\w.-]+\+)?json\s*(;|$)/i;
const EVENT_STREAM_TYPE = /^\s*text\/event-stream\s*(;|$)/i;
// These are files even where their bytes happen to read as text.
const FILE_TYPE =
  /^\s*((image|audio|video|font|model)\/|[^;]*\b(octet-stream|pdf|g?zip|msword|officedocument|rtf|postscript)\b)/i;
// eslint-disable-next-line no-control-regex -- no text holds these
const BINARY_BYTE = /[\0-\x08\x0e-\x1a]/;
const SNIFFED_BYTES = 1024;
const BYTE_ORDER_MARK_BYTES = 3;
const OTHER_CHARSET = /charset\s*=\s*(?!\s|"?utf-8)/i;
const REJECTING_STATUSES = new Set([400, 409, 410, 412, 413, 422, 428]);
// The longest id, cursor or address that a service may give. They are kept and sent back, so cannot
// be cut.
const MAX_ID_LENGTH = 8192;
// Shared, as most replies need no decoder of their own. Decoders drop a byte-order mark.
const utf8 = new TextDecoder('utf-8', { fatal: true });

export const isJsonType = (type: string): boolean => JSON_TYPE.test(type);

export function parseReplyJson(
  json: string | Buffer,
  maxDepth?: number,
  known?: Encodings,
): unknown {
  try {
    return parseJson(json, maxDepth, known);
  } catch (error) {
    const detail = error instanceof JsonTooDeepError ? error.message : 'the reply is not JSON';
    throw malformed(detail).withCause(json.toString());
  }
}

/** An HTTP response. Its body is empty if it was read as events. */
export class Reply {
  readonly chunks: Buffer[] = [];
  private decoded?: string;

  constructor(
    readonly status: number,
    readonly headers: ReplyHeaders,
    readonly encodings?: Encodings,
  ) {}

  get isOk(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  get type(): string {
    return this.header('content-type') ?? '';
  }

  get isJson(): boolean {
    return isJsonType(this.type);
  }

  get isEventStream(): boolean {
    return EVENT_STREAM_TYPE.test(this.type);
  }

  header(name: string): string | undefined {
    const value = this.headers[name];
    return Array.isArray(value) ? value[0] : value;
  }

  /** The body for parseJson: its bytes if they are UTF-8, which spares decoding all of it. */
  content(): string | Buffer {
    if (this.decoded !== undefined || OTHER_CHARSET.test(this.type)) return this.text();
    const bytes = this.bytes();
    // A body that is only a byte-order mark is empty as text.
    return bytes.length > BYTE_ORDER_MARK_BYTES && isUtf8(bytes) ? bytes : this.text();
  }

  private bytes(): Buffer {
    const { chunks } = this;
    if (chunks.length !== 1) chunks.push(Buffer.concat(chunks.splice(0)));
    return chunks[0] as Buffer;
  }

  /** Decodes the body once, and lets go of its bytes. */
  text(): string {
    if (this.decoded !== undefined) return this.decoded;
    const { chunks, type } = this;
    const bytes = this.bytes();
    const other = OTHER_CHARSET.test(type) ? textDecoder(type, bytes) : undefined;
    try {
      this.decoded = other ? other.write(bytes) + (other.end() ?? '') : utf8.decode(bytes);
    } catch {
      throw malformed('the reply is not text in its declared charset (UTF-8 if it has none)');
    }
    chunks.length = 0;
    return this.decoded;
  }

  /** For bodies that need not be readable, such as error pages. */
  textIfAny(): string {
    try {
      return this.text();
    } catch {
      return '';
    }
  }

  jsonIfAny(): unknown {
    try {
      return parseJson(this.content());
    } catch {
      return undefined;
    }
  }
}

/** Validates what a service sent. Schemas have fixed keys, so the path in the log is no content. */
export function readShape<T>(schema: z.ZodType<T>, value: unknown): T {
  const { success, data, error } = schema.safeParse(value);
  if (success) return data;
  const path = error.issues[0]?.path.join('.');
  throw malformed(`the reply has the wrong shape${path ? ` at ${path}` : ''}`);
}

/** Checks the length of a service's id, which must be stored or sent back whole. */
export function boundedId(what: string, id: string | undefined): string | undefined {
  if (id === undefined || id.length <= MAX_ID_LENGTH) return id;
  throw malformed(`the ${what} is over ${MAX_ID_LENGTH} characters`);
}

/** The whole seconds that a Retry-After header asks for, as a number of them or as a date. */
export function secondsToWait(reply: Reply): number | undefined {
  const header = reply.header('retry-after')?.trim() ?? '';
  // The date is by the service's clock.
  const now = Date.parse(reply.header('date') ?? '') || Date.now();
  const date = header.endsWith('GMT') ? Date.parse(header) : NaN;
  const seconds = /^\d{1,9}(\.\d+)?$/.test(header) ? Number(header) : (date - now) / 1000;
  return Number.isNaN(seconds) ? undefined : Math.max(1, Math.ceil(seconds));
}

export function unexpectedStatus(reply: Reply): SkillFailure {
  const { status } = reply;
  const isRedirect = status >= 300 && status < 400;
  const detail = `HTTP ${status}${isRedirect ? '; redirects are not followed' : ''}`;
  const isBusy = status === 429 || status === 503;
  const failure = isBusy ? new ServiceBusy(detail, secondsToWait(reply)) : new SkillFailure(detail);
  return failure.withCause(reply.textIfAny());
}

/** What a status other than 2xx means. A bare 404 is a wrong `url`, except from a REST API. */
export function refusal(reply: Reply, { isRest = false, isExpected = false } = {}): SkillFailure {
  const json = reply.jsonIfAny();
  if (isServersOwnPage(reply.type, reply.textIfAny(), json)) return unexpectedStatus(reply);
  const error = isJsonObject(json) && isJsonObject(json.error) ? json.error : {};
  const words = typeof error.message === 'string' ? error.message : undefined;
  const isNotFound = reply.status === 404 && (isRest || words !== undefined);
  const isRejection = isExpected || isNotFound || REJECTING_STATUSES.has(reply.status);
  if (!isRejection) return unexpectedStatus(reply);
  return new SkillRejection(`HTTP ${reply.status}`, words || reasonIn(reply.textIfAny(), json));
}

function isFile(reply: Reply): boolean {
  const { type, chunks } = reply;
  // With no chunks the body is empty, or has been read as text already.
  if (reply.isJson || !chunks[0]) return false;
  if (FILE_TYPE.test(type)) return true;
  if (OTHER_CHARSET.test(type) && /text|xml/i.test(type)) return false;
  const saysText = /^\s*text\//i.test(type);
  if (!saysText && BINARY_BYTE.test(chunks[0].toString('latin1', 0, SNIFFED_BYTES))) return true;
  try {
    reply.text();
    return false;
  } catch {
    return true;
  }
}

function fileNameOf(reply: Reply): string | undefined {
  const { parameters } = parseDisposition(reply.header('content-disposition') ?? '');
  const { filename = '' } = parameters;
  // Many servers write a name's UTF-8 straight into the header, which is read as Latin-1.
  const bytes = Buffer.from(filename, 'latin1');
  const name = !parameters['filename*'] && isUtf8(bytes) ? bytes.toString() : filename;
  return shortened(name.split(/[/\\]/).at(-1) ?? '', MAX_FILE_LENGTHS.name) || undefined;
}

function bodyAsFile(reply: Reply): Part {
  const mimeType = reply.type.trim().slice(0, MAX_FILE_LENGTHS.mimeType);
  const file = {
    name: fileNameOf(reply),
    mimeType: mimeType || 'application/octet-stream',
    bytes: Buffer.concat(reply.chunks.splice(0)).toString('base64'),
  };
  return { kind: 'file', file };
}

/** A whole body as one part. With no Content-Type, a JSON object or list still counts as JSON. */
export function bodyAsPart(reply: Reply): Part {
  if (isFile(reply)) return bodyAsFile(reply);
  const json = reply.isJson && reply.content();
  if (json) return dataPart(parseReplyJson(json, undefined, reply.encodings));
  const text = reply.text();
  const undeclared = reply.type === '' ? reply.jsonIfAny() : undefined;
  const isStructured = isJsonObject(undeclared) || Array.isArray(undeclared);
  return isStructured ? dataPart(undeclared) : { kind: 'text', text };
}

/** A JSON-RPC error. Its `words` may quote content, so they stay out of the log. */
export class RpcError extends SkillFailure {
  constructor(
    readonly code: number,
    readonly words: unknown,
    readonly data?: unknown,
  ) {
    super(`JSON-RPC error ${code}`);
    this.withCause(words);
  }
}

/** Turns an RpcError with one of these codes into a rejection. Returns other errors unchanged. */
export function rejectionFor(error: unknown, codes: number[]): unknown {
  const isAboutInput = error instanceof RpcError && codes.includes(error.code);
  return isAboutInput ? new SkillRejection(error.message, error.words) : error;
}

export function parseRpc(json: string | Buffer, known?: Encodings): JsonObject {
  const message = parseReplyJson(json, MAX_RPC_DEPTH, known);
  if (isJsonObject(message)) return message;
  throw malformed('the reply is not a JSON-RPC message');
}

function errorIn(message: unknown): RpcError | undefined {
  const error = errorResponse.safeParse(message).data?.error;
  return error && new RpcError(error.code, error.message, error.data);
}

export function resultOf(response: JsonObject): JsonObject {
  if (isJsonObject(response.result)) return response.result;
  throw errorIn(response) ?? malformed('the reply is not a JSON-RPC response');
}

/** The JSON-RPC error in a 400 or 404. For any other failure, the status alone decides. */
export function errorOfReply(reply: Reply): RpcError | undefined {
  return reply.status === 400 || reply.status === 404 ? errorIn(reply.jsonIfAny()) : undefined;
}

export function resultOfReply(reply: Reply): JsonObject {
  if (!reply.isOk) throw errorOfReply(reply) ?? unexpectedStatus(reply);
  return resultOf(parseRpc(reply.content(), reply.encodings));
}
