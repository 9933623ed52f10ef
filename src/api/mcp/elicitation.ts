// Puts a server's question to an MCP caller, and reads the answer.
// - In the stateless revision, the question is a result, and the caller repeats its request.
// - Before that, it is a request on the call's stream, and the response is a POST to any replica.
// The task stores the server's state. The caller gets only a handle, which names its task and one
// question by a random id, and is worth nothing to another caller or once it has been answered.

import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';
import { randomUUID } from 'node:crypto';
import type { RunCommand } from '../../calls/call.js';
import { CallerTasks } from '../../calls/caller-tasks.js';
import { Calls } from '../../calls/calls.js';
import type { LiveTask } from '../../calls/live-task.js';
import { contentKey } from '../../calls/retry-key.js';
import { WaitingTasks } from '../../calls/waiting-tasks.js';
import { coversSkill } from '../../identity/identity.js';
import { Ceiling } from '../../metering/limits/ceiling.js';
import { GatewayError } from '../../platform/errors.js';
import { rpcBodyOf, rpcMessageOf } from '../../platform/http/request-body.js';
import type { JsonObject } from '../../platform/json/json.js';
import { asObject, ownValue } from '../../platform/json/loose-json.js';
import { TaskStore } from '../../tasks/task-store.js';
import { questionOf, type Question, type Task } from '../../tasks/task.js';
import { INVALID_PARAMS, rpcMessage } from '../../wire/json-rpc.js';
import {
  ELICIT_METHOD,
  ELICITATION_MODES,
  elicitResponse,
  messageOfResponse,
  modesIn,
  type ElicitationMode,
  type ElicitResponse,
} from '../../wire/mcp/elicitation.js';
import { BAD_REQUEST, CAPABILITIES_KEY } from '../../wire/mcp/requests.js';
import { errorMessage } from '../errors.js';
import { SESSION_HEADER } from './cancels.js';
import { isStateless } from './envelope.js';
import { McpError, mcpErrorCode } from './errors.js';
import { acceptsStream, streamOf } from './progress.js';

type Asked = NonNullable<Question['elicitation']>;

const HANDLE = /^([\da-f-]{36})\.([\da-f]{32})$/;
const STALE_KINDS = new Set(['taskNotFound', 'taskNotWaiting', 'invalidParams']);

const handleOf = (task: Task, { id }: Asked): string => `${task.id}.${id}`;
const paramsOf = (request: FastifyRequest): JsonObject => asObject(rpcMessageOf(request).params);

/** Whether a response has the id of a question. Such a one is counted by `onResponse`. */
export function namesQuestion(request: FastifyRequest): boolean {
  const { id } = rpcBodyOf(request);
  return typeof id === 'string' && HANDLE.test(id);
}

/** Whether an answer was refused because its handle names no waiting question of this request. */
export const isStale = (error: unknown): boolean =>
  error instanceof GatewayError && STALE_KINDS.has(error.kind);

export function staleState(): McpError {
  const problem =
    'it is not that of a question that waits for this request; begin again without it';
  return new McpError(INVALID_PARAMS, `Invalid requestState: ${problem}`);
}

/** The modes that the caller has declared. Before the stateless revision, its session id has them. */
export function declaredModesOf(request: FastifyRequest): ElicitationMode[] {
  if (isStateless(request)) return modesIn(asObject(paramsOf(request)._meta)[CAPABILITIES_KEY]);
  const session = request.headers[SESSION_HEADER];
  if (!session?.includes('.') || !acceptsStream(request)) return [];
  return ELICITATION_MODES.filter((mode) => session.includes(`.${mode}`));
}

/** The task's question, if it is an elicitation that this caller can take. */
export function askedIn(request: FastifyRequest, task: Task): Asked | undefined {
  // A reason says that the last answer did not reach the server, which is the request's result.
  if (task.state !== 'input-required' || task.reason !== undefined) return undefined;
  const asked = questionOf(task)?.elicitation;
  return asked && request.caller.elicitation?.modes.includes(asked.params.mode ?? 'form')
    ? asked
    : undefined;
}

export function inputRequiredResult(task: Task, asked: Asked): object {
  return {
    resultType: 'input_required',
    inputRequests: { [asked.key]: { method: ELICIT_METHOD, params: asked.params } },
    requestState: handleOf(task, asked),
    _meta: { 'ostiary/taskId': task.id },
  };
}

@Injectable()
export class Elicitations {
  /**
   * Why this replica refused an answer, by task id. Clients do not show the model the HTTP reply to
   * a JSON-RPC response, so the reason is kept for the tool's result.
   */
  private readonly refusals = new LRUCache<string, string>({ max: 1000, ttl: 60_000 });

  constructor(
    private readonly calls: Calls,
    private readonly tasks: CallerTasks,
    private readonly waiting: WaitingTasks,
    private readonly store: TaskStore,
    private readonly ceiling: Ceiling,
  ) {}

  /** Whether the request continues an earlier one. Answers that come with no handle are ignored. */
  isContinued(request: FastifyRequest): boolean {
    return isStateless(request) && (paramsOf(request).requestState ?? undefined) !== undefined;
  }

  /**
   * The command that answers a continued request's question, or that question again. No quota limits
   * a request that brings no answer, so it is counted as unmetered, as is the read of a large task.
   */
  async answerIn<Command extends RunCommand>(
    request: FastifyRequest,
    command: Command,
  ): Promise<{ command: Command } | { question: object }> {
    const { requestState, inputResponses } = paramsOf(request);
    const handle = typeof requestState === 'string' ? HANDLE.exec(requestState) : null;
    if (!handle) throw staleState();
    const [, taskId = '', questionId = ''] = handle;
    const { identity } = request.caller;
    const count = this.counterFor(request);

    const task = await this.store.findConversation(request.caller, taskId, count);
    const questions = task?.turns.map(({ question }) => question?.elicitation);
    const asked = questions?.find((each) => each?.id === questionId);
    if (
      !task ||
      !asked ||
      task.skillId !== command.skillId ||
      !coversSkill(identity, task.skillId)
    ) {
      await count();
      throw staleState();
    }

    const given = ownValue(asObject(inputResponses), asked.key);
    const response = elicitResponse.safeParse(given).data;
    if (!response) {
      await count();
      if (given !== undefined) {
        throw new McpError(
          INVALID_PARAMS,
          'Invalid inputResponses: expected an elicitation result',
        );
      }
      if (askedIn(request, task) !== asked) throw staleState();
      return { question: inputRequiredResult(task, asked) };
    }
    request.caller.memory.dropContent();
    // A reply that the caller missed is kept for a request with the same handle.
    const retryKey = contentKey(identity, '', requestState);
    return {
      command: {
        ...command,
        taskId,
        answers: { questionId, request: command.message.parts },
        message: messageOfResponse(command.message.messageId, response),
        delivery: { ...command.delivery, retryKey },
      },
    };
  }

  /** Asks on the reply's stream. Resolves to the task's next turn, and throws if no answer comes. */
  async askOnStream(reply: FastifyReply, task: Task, asked: Asked): Promise<LiveTask> {
    const { caller } = reply.request;
    const stream = streamOf(reply);
    const params =
      asked.params.mode === 'url' ? { elicitationId: asked.id, ...asked.params } : asked.params;
    await stream.send(rpcMessage({ id: handleOf(task, asked), method: ELICIT_METHOD, params }));
    caller.memory.dropContent();
    if (!(await this.waiting.untilChanged(caller, task, stream.hungUp))) {
      throw new McpError(BAD_REQUEST, 'The gateway has stopped waiting for an answer; call again');
    }
    return this.tasks.subscribe(caller, task.id);
  }

  /**
   * Takes the response to a question that any replica asked. One that fits none is ignored, and
   * counted as unmetered. One that fits is not, because its client would not send it again.
   */
  async onResponse(request: FastifyRequest, { id, result }: JsonObject): Promise<void> {
    const [, taskId, questionId] = (typeof id === 'string' && HANDLE.exec(id)) || [];
    if (taskId === undefined || questionId === undefined) return;
    const count = this.counterFor(request);
    if (!(await this.isWaiting(request, taskId, questionId, count))) return count();
    request.caller.memory.dropContent();
    // A client that cannot show the question responds with an error.
    const response: ElicitResponse = elicitResponse.safeParse(result).data ?? { action: 'cancel' };
    const messageId = randomUUID();
    try {
      await this.calls.start(request.caller, {
        protocol: 'mcp',
        reachesMcpOnly: true,
        taskId,
        answers: { questionId },
        message: messageOfResponse(messageId, response),
        delivery: { tag: messageId, retryKey: null },
        showsWorkingTask: false,
      });
    } catch (error) {
      if (isStale(error)) return;
      if (error instanceof GatewayError) {
        this.refusals.set(taskId, errorMessage(mcpErrorCode(error.kind), error));
      }
      // Clients do not send a response again, so the request that asked would wait in vain.
      await this.tasks.cancel(request.caller, taskId).catch(() => {});
      throw error;
    }
  }

  /** The task, with the refusal of its answer as the reason, if that is why it was canceled. */
  explained(task: Task): Task {
    const reason = task.state === 'canceled' && this.refusals.get(task.id);
    return reason ? { ...task, reason } : task;
  }

  private async isWaiting(
    { caller }: FastifyRequest,
    taskId: string,
    questionId: string,
    beforeLargeRead: () => Promise<void>,
  ): Promise<boolean> {
    const task = await this.store.findConversation(caller, taskId, beforeLargeRead);
    return (
      task?.state === 'input-required' &&
      questionOf(task)?.elicitation?.id === questionId &&
      coversSkill(caller.identity, task.skillId)
    );
  }

  /** Returns a function that counts the request as unmetered, once however often it is called. */
  private counterFor({ caller: { identity, snapshot } }: FastifyRequest): () => Promise<void> {
    let counted: Promise<void> | undefined;
    return () =>
      (counted ??= this.ceiling.count(identity.account, snapshot.limits.unmeteredPerSecond));
  }
}
