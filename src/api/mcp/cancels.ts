// What happens when an MCP caller stops waiting for a tool's result.
// - In the stateless revision, a cancel is the closing of the request.
// - Before that, it is a notification with the request's id, which may reach any replica. Every
//   client numbers its requests alike, so each is given a session id to tell them apart. The
//   gateway keeps nothing under that id.
// - A cancel stops long work. Any other call runs on, and its reply is kept for a retry.

import { Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { hash, randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import type { UnkeyedRequest } from '../../calls/call.js';
import { runningCallOf } from '../../calls/follower.js';
import type { LiveTask } from '../../calls/live-task.js';
import { Runner } from '../../calls/runner.js';
import { Retries } from '../../calls/steps/retries.js';
import type { CallKey } from '../../metering/ledger/records.js';
import { isJsonObject, stringifyJson } from '../../platform/json/json.js';
import { TaskStore, type TaggedCall } from '../../tasks/task-store.js';
import type { Task } from '../../tasks/task.js';
import { ErrorTranslator } from '../errors.js';
import { isStateless } from './envelope.js';

export const SESSION_HEADER = 'mcp-session-id';
// A cancel that arrives this soon after its call ended was probably sent before the reply came.
const CROSSING_MS = 1000;

/** The start of a request's tag: a digest of all that its cancel will know of it. */
export function tagPrefix(
  { caller, headers, params }: FastifyRequest,
  requestId: unknown,
  isLongWork: boolean,
): string {
  const { account, subject, client } = caller.identity;
  // `params` has the endpoint's service, so a token for one service cancels no other's call.
  const named = [account, subject, client, params, headers[SESSION_HEADER], requestId, isLongWork];
  return hash('sha256', stringifyJson(named)).slice(0, 24);
}

/** The id carries the caller's modes of elicitation and its revision, so any replica knows them. */
export function giveSessionId(reply: FastifyReply, modes: string[], revision: string): void {
  const exposed = [reply.getHeader('access-control-expose-headers') ?? [], 'Mcp-Session-Id'];
  reply.header(SESSION_HEADER, `${[randomUUID(), ...modes].join('.')}_${revision}`);
  reply.header('access-control-expose-headers', exposed.flat().join(', '));
}

/**
 * Whether the sender of a cancel may have discarded the reply of a call that has ended. Some clients
 * cancel requests that were answered: when a timer fires long after, or with a bare abort as they
 * clean up. Those do not count, except for a question, which is harmless to show twice.
 */
function mayHaveMissed({ endedMsAgo, asksAgain }: TaggedCall, reason: unknown): boolean {
  const isBareAbort = typeof reason === 'string' && reason.startsWith('AbortError');
  return asksAgain || (endedMsAgo! < CROSSING_MS && !isBareAbort);
}

@Injectable()
export class Cancels {
  private readonly unwatchers = new WeakMap<Socket, () => void>();

  constructor(
    private readonly tasks: TaskStore,
    private readonly runner: Runner,
    private readonly retries: Retries,
    private readonly translator: ErrorTranslator,
  ) {}

  /** If the caller hangs up before it has the whole reply, stops the call or keeps the reply. */
  onHangUp(
    { raw, request }: FastifyReply,
    live: LiveTask,
    delivery: UnkeyedRequest,
    stops: boolean,
  ): void {
    const hungUp = (): void => {
      if (raw.writableFinished) return;
      const call = runningCallOf(request.caller, live.working);
      this.giveUp(call, delivery, stops && !live.hasEnded)
        // Callers often hang up during an outage. The database is back once the call is saved.
        .catch(() => live.finished().then(() => this.retries.markUndelivered(call, delivery)))
        .catch((error: unknown) => this.translator.translate(error, request.id));
    };
    if (raw.destroyed) hungUp();
    else raw.once('close', hungUp);
  }

  /**
   * A stateless client that gives up just as the reply is written shows it only by closing a
   * connection that it meant to keep. So does one that is simply done with the connection, so this
   * guards against nothing but the same answer being repeated to a further question.
   */
  watchQuestion(
    { raw, request }: FastifyReply,
    task: Task,
    { tag, aliasKey }: UnkeyedRequest,
  ): void {
    if (!aliasKey || !isStateless(request) || !raw.shouldKeepAlive) return;
    const { id, socket } = request;
    const call = runningCallOf(request.caller, task);
    const closed = (): void => {
      this.retries
        .markUndelivered(call, { tag, retryKey: aliasKey })
        .catch((error: unknown) => this.translator.translate(error, id));
    };
    const unwatch = (): void => void socket.off('close', closed);
    // A client that has used the connection again has read the earlier question.
    this.unwatchers.get(socket)?.();
    this.unwatchers.set(socket, unwatch);
    socket.once('close', closed);
    setTimeout(unwatch, CROSSING_MS).unref();
  }

  /** Lets the next identical call have this one's result. */
  keepReply({ caller, id }: FastifyRequest, live: LiveTask, delivery: UnkeyedRequest): void {
    this.retries
      .markUndelivered(runningCallOf(caller, live.working), delivery)
      .catch((error: unknown) => this.translator.translate(error, id));
  }

  /** Acts on `notifications/cancelled`. One that fits two running calls is ignored. */
  async onNotification(request: FastifyRequest, params: unknown): Promise<void> {
    if (!isJsonObject(params) || params.requestId === undefined) return;
    const { caller } = request;
    const longWork = tagPrefix(request, params.requestId, true);
    const prefixes = [longWork, tagPrefix(request, params.requestId, false)];
    const calls = await this.tasks.findTagged(caller, prefixes);
    const running = calls.filter(({ endedMsAgo }) => endedMsAgo === null);
    if (running.length > 1) return;
    const call = running[0] ?? calls.find((ended) => mayHaveMissed(ended, params.reason));
    if (!call) return;
    const key = { id: call.id, at: call.at, account: caller.identity.account };
    await this.giveUp(key, call, running.length > 0 && call.tag.startsWith(longWork));
  }

  private async giveUp(call: CallKey, delivery: UnkeyedRequest, stops: boolean): Promise<void> {
    if (stops) await this.runner.cancel(call);
    // The skill's answer may have beaten the cancel. If it did not, the ledger keeps no reply.
    await this.retries.markUndelivered(call, delivery);
  }
}
