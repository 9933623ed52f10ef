// Runs a skill for an MCP request of any method, and brings its task back to the caller.

import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { randomUUID } from 'node:crypto';
import type { UnkeyedRequest, RunCommand, Started } from '../../calls/call.js';
import { CallerTasks } from '../../calls/caller-tasks.js';
import { Calls } from '../../calls/calls.js';
import { hangUpSignal } from '../../platform/http/reply.js';
import { rpcBodyOf } from '../../platform/http/request-body.js';
import type { Task } from '../../tasks/task.js';
import { BAD_REQUEST } from '../../wire/mcp/requests.js';
import type { Part } from '../../wire/parts.js';
import { Cancels, tagPrefix } from './cancels.js';
import { askedIn, Elicitations, inputRequiredResult, isStale, staleState } from './elicitation.js';
import { isStateless } from './envelope.js';
import { McpError } from './errors.js';
import { progressTokenOf, sendProgress } from './progress.js';

export type McpCommand = RunCommand & { delivery: UnkeyedRequest };

/** Writes a task as the result of the request's method, or throws an McpError. */
export type ResultWriter = (task: Task) => object;

/** With a null `retryKey`, a reply that the caller missed is not kept. */
export function commandOf(
  request: FastifyRequest,
  parts: Part[],
  retryKey: string | null,
  isLongWork = false,
): McpCommand {
  const messageId = randomUUID();
  // A client may use a request id again, so the tag ends with something of this request's own.
  const prefix = isStateless(request) ? '' : tagPrefix(request, rpcBodyOf(request).id, isLongWork);
  const tag = prefix + messageId.slice(-12);
  return {
    protocol: 'mcp',
    reachesMcpOnly: true,
    message: { messageId, parts },
    delivery: { tag, retryKey },
    wantsProgress: progressTokenOf(request) !== undefined,
    showsWorkingTask: false,
  };
}

@Injectable()
export class Deliveries {
  constructor(
    private readonly calls: Calls,
    private readonly tasks: CallerTasks,
    private readonly cancels: Cancels,
    private readonly elicitations: Elicitations,
  ) {}

  /** Starts a call and resolves to the request's result. Throws a GatewayError if it is refused. */
  async run(reply: FastifyReply, command: McpCommand, resultOf: ResultWriter): Promise<object> {
    if (this.elicitations.isContinued(reply.request)) return this.resume(reply, command, resultOf);
    const started = await this.calls.start(reply.request.caller, command);
    return this.deliver(reply, command, started, resultOf);
  }

  /** Runs a request that repeats an earlier one, with the answer to its question. */
  private async resume(reply: FastifyReply, repeated: McpCommand, resultOf: ResultWriter) {
    const { request } = reply;
    try {
      const found = await this.elicitations.answerIn(request, repeated);
      if ('question' in found) return found.question;
      const started = await this.calls.start(request.caller, found.command);
      return await this.deliver(reply, found.command, started, resultOf);
    } catch (error) {
      throw isStale(error) ? staleState() : error;
    }
  }

  /** Waits for a call that has started, and keeps its reply for a retry if the caller misses it. */
  async deliver(
    reply: FastifyReply,
    { delivery }: McpCommand,
    { live, isRetry, rateHeaders }: Started,
    resultOf: ResultWriter,
  ): Promise<object> {
    const { request } = reply;
    const token = progressTokenOf(request);
    reply.headers(rateHeaders);
    this.cancels.onHangUp(reply, live, delivery, live.isLongWork && isStateless(request));
    // Retries are not metered, so one whose caller has gone must not keep waiting.
    let hungUp = isRetry ? hangUpSignal(reply) : undefined;
    let turn = live;
    let task: Task;
    try {
      if (token !== undefined) await sendProgress(reply, live, token);
      task = await live.finished(hungUp);
      for (let asked; (asked = askedIn(request, task));) {
        if (isStateless(request)) return inputRequiredResult(task, asked);
        hungUp ??= hangUpSignal(reply);
        turn = await this.elicitations.askOnStream(reply, task, asked);
        // Each turn gets a signal of its own, so that listeners do not pile up on one.
        task = await turn.finished(AbortSignal.any([hungUp]));
      }
    } catch (error) {
      // A hang-up has kept the reply already, unless the task has moved on to a later round.
      if (!hungUp?.aborted || turn !== live) this.cancels.keepReply(request, turn, delivery);
      if (hungUp?.aborted) throw new McpError(BAD_REQUEST, 'The caller has gone');
      // The caller is told to try again, and the call may yet be billed.
      throw error;
    }
    if (task.state === 'input-required' && !isRetry)
      this.cancels.watchQuestion(reply, task, delivery);
    if (task.isAwaited && !reply.raw.destroyed) {
      await this.tasks.noteRead(request.caller, task, delivery.retryKey ? delivery.tag : undefined);
    }
    return resultOf(this.elicitations.explained(task));
  }
}
