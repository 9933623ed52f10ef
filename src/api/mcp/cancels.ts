// An MCP caller's cancel of long work.
// - In the stateless revision, it is the closing of the request.
// - Before that, it is a notification with the request's id, which may reach any replica. Every
//   client numbers its requests alike, so each is given a session id to tell them apart. The
//   gateway keeps nothing under that id.

import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { hash, randomUUID } from 'node:crypto';
import { CallerTasks } from '../../calls/caller-tasks.js';
import { runningCallOf } from '../../calls/follower.js';
import type { LiveTask } from '../../calls/live-task.js';
import { Runner } from '../../calls/runner.js';
import { hangUpSignal } from '../../platform/http/reply.js';
import { isJsonObject, stringifyJson } from '../../platform/json/json.js';
import { TAG_LENGTH } from '../../tasks/task-id.js';
import { ErrorTranslator } from '../errors.js';

const SESSION_HEADER = 'mcp-session-id';

/** The same for a request and for its cancel, and for nobody else's. */
export function tagOf({ caller, headers }: FastifyRequest, requestId: unknown): string {
  const { account, subject, client } = caller.identity;
  const named = stringifyJson([account, subject, client, headers[SESSION_HEADER], requestId]);
  return hash('sha256', named).slice(0, TAG_LENGTH);
}

/** For the answer to `initialize`. Where there is nothing to cancel, no client needs one. */
export function giveSessionId(reply: FastifyReply): void {
  const { skills } = reply.request.caller.snapshot;
  if (![...skills.values()].some(({ background }) => background)) return;
  const exposed = [reply.getHeader('access-control-expose-headers') ?? [], 'Mcp-Session-Id'];
  reply.header(SESSION_HEADER, randomUUID());
  reply.header('access-control-expose-headers', exposed.flat().join(', '));
}

@Injectable()
export class Cancels {
  constructor(
    private readonly tasks: CallerTasks,
    private readonly runner: Runner,
    private readonly translator: ErrorTranslator,
  ) {}

  /** Cancels the call if its caller hangs up before it ends. */
  onHangUp(reply: FastifyReply, live: LiveTask): void {
    const { caller, id } = reply.request;
    live
      .finished(hangUpSignal(reply))
      .catch(async () => {
        if (!live.hasEnded) await this.runner.cancel(runningCallOf(caller, live.working));
      })
      .catch((error: unknown) => this.translator.translate(error, id));
  }

  /** Acts on `notifications/cancelled`. One that names no running call is ignored. */
  async onNotification(request: FastifyRequest, params: unknown): Promise<void> {
    if (!isJsonObject(params) || params.requestId === undefined) return;
    await this.tasks.cancelTagged(request.caller, tagOf(request, params.requestId));
  }
}
