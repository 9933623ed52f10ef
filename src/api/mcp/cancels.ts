// What happens when an MCP caller stops waiting for a tool's result.
// - In the stateless revision, a cancel is the closing of the request.
// - Before that, it is a notification with the request's id, which may reach any replica. Every
//   client numbers its requests alike, so each is given a session id to tell them apart. The
//   gateway keeps nothing under that id.
// - A cancel stops long work. Any other call runs on, and its reply is kept for a retry.

import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { hash, randomUUID } from 'node:crypto';
import type { Delivery } from '../../calls/call.js';
import { CallerTasks } from '../../calls/caller-tasks.js';
import { runningCallOf } from '../../calls/follower.js';
import type { LiveTask } from '../../calls/live-task.js';
import { Runner } from '../../calls/runner.js';
import { Retries } from '../../calls/steps/retries.js';
import { isJsonObject, stringifyJson } from '../../platform/json/json.js';
import { ErrorTranslator } from '../errors.js';

const SESSION_HEADER = 'mcp-session-id';

/** A digest that identifies one caller's request, so that its cancel can find it. */
export function tagOf(
  { caller, headers }: FastifyRequest,
  requestId: unknown,
  isLongWork: boolean,
): string {
  const { account, subject, client } = caller.identity;
  const named = [account, subject, client, headers[SESSION_HEADER], requestId, isLongWork];
  return hash('sha256', stringifyJson(named)).slice(0, 24);
}

export function giveSessionId(reply: FastifyReply): void {
  const exposed = [reply.getHeader('access-control-expose-headers') ?? [], 'Mcp-Session-Id'];
  reply.header(SESSION_HEADER, randomUUID());
  reply.header('access-control-expose-headers', exposed.flat().join(', '));
}

@Injectable()
export class Cancels {
  constructor(
    private readonly tasks: CallerTasks,
    private readonly runner: Runner,
    private readonly retries: Retries,
    private readonly translator: ErrorTranslator,
  ) {}

  /** If the caller hangs up before it has the whole reply, stops the call or keeps the reply. */
  onHangUp(
    { raw, request }: FastifyReply,
    live: LiveTask,
    delivery: Delivery,
    stops: boolean,
  ): void {
    const hungUp = (): void => {
      if (raw.writableFinished) return;
      if (!stops || live.hasEnded) return this.keepReply(request, live, delivery);
      this.stop(request, live, delivery).catch((error: unknown) =>
        this.translator.translate(error, request.id),
      );
    };
    if (raw.destroyed) hungUp();
    else raw.once('close', hungUp);
  }

  /** Lets the next identical call have this one's result. */
  keepReply({ caller, id }: FastifyRequest, live: LiveTask, delivery: Delivery): void {
    this.retries
      .markUndelivered(runningCallOf(caller, live.working), delivery)
      .catch((error: unknown) => this.translator.translate(error, id));
  }

  private async stop(request: FastifyRequest, live: LiveTask, delivery: Delivery): Promise<void> {
    await this.runner.cancel(runningCallOf(request.caller, live.working));
    // The skill's answer may have beaten the cancel.
    if ((await live.finished()).state !== 'canceled') this.keepReply(request, live, delivery);
  }

  /** Acts on `notifications/cancelled`. One that names no running call is ignored. */
  async onNotification(request: FastifyRequest, params: unknown): Promise<void> {
    if (!isJsonObject(params) || params.requestId === undefined) return;
    await this.retries.markTagged(request.caller, tagOf(request, params.requestId, false));
    await this.tasks.cancelTagged(request.caller, tagOf(request, params.requestId, true));
  }
}
