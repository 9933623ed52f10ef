import type { FastifyRequest } from 'fastify';
import { validate as isUuid } from 'uuid';
import { z } from 'zod';
import type { RunCommand } from '../../calls/call.js';
import { TASK_STATES, type Protocol } from '../../contract/outcomes.js';
import { GatewayError } from '../../platform/errors.js';
import { MAX_ID_LENGTH, rpcBodyOf, type RpcId } from '../../platform/http/request-body.js';
import { isJsonObject } from '../../platform/json/json.js';
import type { TaskDetails } from '../../tasks/a2a-view.js';
import type { TaskQuery } from '../../tasks/task-lists.js';
import type { Task } from '../../tasks/task.js';
import type { A2aVersion } from '../../wire/a2a/shapes.js';
import { A2A_03 } from '../../wire/a2a/v03.js';
import { A2A_10, ALL_STATES, stateName } from '../../wire/a2a/v1.js';
import { jsonObject, optional } from '../../wire/parts.js';

export interface SendCommand {
  type: 'send';
  run: RunCommand;
  reply: 'finished' | 'at once' | 'stream';
  details?: TaskDetails;
}

/** A decoded request, in neither version's shape. */
export type Command =
  | SendCommand
  | { type: 'get' | 'cancel'; id: string; details?: TaskDetails }
  | { type: 'subscribe'; id: string }
  | { type: 'list'; query: TaskQuery; details: TaskDetails }
  | { type: 'card' };

/** The methods that the gateway offers in one version of A2A. */
export interface Dialect {
  version: A2aVersion;
  /** Each decodes its params, or throws a GatewayError. */
  methods: ReadonlyMap<string, (params: unknown) => Command>;
}

function parseParams<T extends z.ZodType>(schema: T, params: unknown): z.output<T> {
  const result = schema.safeParse(params);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const field = z.core.toDotPath(issue?.path ?? []) || 'params';
  const problem = issue?.message.replace(/^Invalid input: /, '');
  throw new GatewayError('invalidParams', `${field}: ${problem}`);
}

const id = z.string().max(MAX_ID_LENGTH, `expected at most ${MAX_ID_LENGTH} characters`);
// Generated clients send an unset id as the empty string.
const optionalId = id.nullish().transform((sent) => sent || undefined);
const historyLength = optional(z.int().min(0));
const taskParams = z.object({ id: z.string() });
const getParams = taskParams.extend({ historyLength });

function messageIn({ parts }: A2aVersion) {
  return z.object({
    messageId: id.min(1),
    parts,
    contextId: optionalId,
    metadata: optional(jsonObject),
  });
}

function runOf(
  protocol: Protocol,
  sent: z.output<ReturnType<typeof messageIn>> & { taskId?: string },
): RunCommand {
  const { messageId, parts, contextId, taskId, metadata } = sent;
  const skillId = metadata?.skillId ?? undefined;
  if (skillId !== undefined && typeof skillId !== 'string') {
    throw new GatewayError('invalidParams', 'message.metadata.skillId: expected string');
  }
  const message = { messageId, parts, metadata };
  const ignoresStaleTaskId = protocol === 'a2a-0.3';
  return {
    protocol,
    skillId,
    contextId,
    taskId,
    ignoresStaleTaskId,
    message,
    showsWorkingTask: true,
  };
}

const baseSendParams = z.object({
  message: z.object({
    role: z.literal('user'),
    kind: z.literal('message'),
    ...messageIn(A2A_03).shape,
    // A taskId that names no waiting task is ignored, even if it is not a string.
    taskId: optionalId.catch(undefined),
  }),
  configuration: optional(jsonObject),
});

function sendBase(params: unknown): SendCommand {
  const { message, configuration } = parseParams(baseSendParams, params);
  const reply = configuration?.blocking === false ? 'at once' : 'finished';
  return { type: 'send', run: runOf('a2a-0.3', message), reply };
}

const v1SendParams = z.object({
  message: z.object({
    // ProtoJSON may write an enum as its number.
    role: z.literal(['ROLE_USER', 1], 'expected "ROLE_USER"'),
    ...messageIn(A2A_10).shape,
    taskId: optionalId,
  }),
  configuration: optional(
    z.object({
      historyLength,
      returnImmediately: optional(z.boolean()),
      taskPushNotificationConfig: optional(jsonObject),
    }),
  ),
});

function sendV1(params: unknown): SendCommand {
  const { message, configuration } = parseParams(v1SendParams, params);
  if (configuration?.taskPushNotificationConfig) refusePush();
  return {
    type: 'send',
    run: runOf('a2a-1.0', message),
    reply: configuration?.returnImmediately ? 'at once' : 'finished',
    details: { historyLength: configuration?.historyLength },
  };
}

const STATE_NAMES = ALL_STATES.map(stateName);
// The official client writes an unset status as UNRECOGNIZED.
const ANY_STATE = [undefined, stateName('unspecified'), 'UNRECOGNIZED'];

const listParams = z.object({
  contextId: optionalId,
  status: optional(
    z.preprocess(
      (state) => (typeof state === 'number' ? (STATE_NAMES[state] ?? state) : state),
      z.enum([...STATE_NAMES, 'UNRECOGNIZED']),
    ),
  ),
  pageSize: optional(z.int().min(1).max(100)),
  pageToken: optionalId,
  historyLength,
  statusTimestampAfter: optional(z.iso.datetime({ offset: true })),
  includeArtifacts: optional(z.boolean()),
});

export function pageTokenAfter({ updatedAt, id }: Task): string {
  return Buffer.from(`${updatedAt} ${id}`).toString('base64url');
}

function readPageToken(token: string): TaskQuery['after'] {
  const [time = '', id = ''] = Buffer.from(token, 'base64url').toString().split(' ');
  if (/^\d{1,13}$/.test(time) && isUuid(id)) return { updatedAt: Number(time), id };
  throw new GatewayError('invalidParams', 'pageToken: expected the nextPageToken of a list');
}

/** ProtoJSON may also name a field as its .proto file does: history_length. */
function camelCased(params: unknown): unknown {
  if (!isJsonObject(params)) return params;
  const rename = (key: string) => key.replace(/_([a-z])/g, (_, next: string) => next.toUpperCase());
  return Object.fromEntries(Object.entries(params).map(([key, value]) => [rename(key), value]));
}

function list(params: unknown): Command {
  const asked = parseParams(listParams, camelCased(params ?? {}));
  const { contextId, status, pageToken, statusTimestampAfter: since } = asked;
  const { pageSize = 50, historyLength, includeArtifacts = false } = asked;
  const withoutContent = historyLength === 0 && !includeArtifacts;
  const query: TaskQuery = { contextId, pageSize, withoutContent };
  if (pageToken) query.after = readPageToken(pageToken);
  if (since) query.updatedSince = new Date(since);
  if (!ANY_STATE.includes(status)) {
    query.states = TASK_STATES.filter((state) => stateName(state) === status);
  }
  return { type: 'list', query, details: { historyLength, includeArtifacts } };
}

function get(params: unknown): Command {
  const { id, ...details } = parseParams(getParams, params);
  return { type: 'get', id, details };
}

function refusePush(): never {
  throw new GatewayError('pushNotSupported');
}

function asStream(command: SendCommand): SendCommand {
  return { ...command, run: { ...command.run, wantsProgress: true }, reply: 'stream' };
}

function dialect(
  version: A2aVersion,
  send: (params: unknown) => SendCommand,
  otherMethods: Record<string, (params: unknown) => Command> = {},
): Dialect {
  const names = version.methods;
  const idOf = (params: unknown): string => parseParams(taskParams, params).id;
  const methods = new Map<string, (params: unknown) => Command>([
    [names.send, send],
    [names.stream, (params) => asStream(send(params))],
    [names.get, get],
    [names.cancel, (params) => ({ type: 'cancel', id: idOf(params) })],
    [names.subscribe, (params) => ({ type: 'subscribe', id: idOf(params) })],
    [names.extendedCard, () => ({ type: 'card' })],
    ...Object.entries(otherMethods),
  ]);
  return { version, methods };
}

/** JSON-RPC with the shapes of A2A 0.3, and the gateway's own error codes. */
export const baseDialect = dialect(A2A_03, sendBase);

export const v1Dialect = dialect(A2A_10, sendV1, {
  GetTask: (params) => get(camelCased(params)),
  ListTasks: list,
  CreateTaskPushNotificationConfig: refusePush,
  GetTaskPushNotificationConfig: refusePush,
  ListTaskPushNotificationConfigs: refusePush,
  DeleteTaskPushNotificationConfig: refusePush,
});

/** What any reply to a request needs to know of it, however malformed it is. */
export interface Envelope {
  id: RpcId;
  method: string | undefined;
  isStreaming: boolean;
  /** The major and minor number of the A2A-Version header. */
  askedVersion: string;
  dialect: Dialect;
}

function askedVersionOf({ headers, query }: FastifyRequest): string {
  const asked = headers['a2a-version'] ?? (query as Record<string, unknown>)['A2A-Version'];
  if (typeof asked !== 'string' || asked === '') return A2A_03.number;
  return /^\d+\.\d+/.exec(asked)?.[0] ?? asked;
}

/** Chooses by the method's name, or by the version header if no dialect has that method. */
function dialectOf(askedVersion: string, method = ''): Dialect {
  if (baseDialect.methods.has(method)) return baseDialect;
  return v1Dialect.methods.has(method) || askedVersion !== A2A_03.number ? v1Dialect : baseDialect;
}

export function envelopeOf(request: FastifyRequest): Envelope {
  const { id, method } = rpcBodyOf(request);
  const askedVersion = askedVersionOf(request);
  const dialect = dialectOf(askedVersion, method);
  const { stream, subscribe } = dialect.version.methods;
  const isStreaming = method === stream || method === subscribe;
  return { id, method, isStreaming, askedVersion, dialect };
}
