import {
  Controller,
  Get,
  Module,
  Options,
  Post,
  Req,
  Res,
  UseFilters,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Started } from '../../calls/call.js';
import { CallerTasks } from '../../calls/caller-tasks.js';
import { Calls } from '../../calls/calls.js';
import { CallsModule } from '../../calls/calls.module.js';
import type { LiveTask, TaskUpdate } from '../../calls/live-task.js';
import { planRequired } from '../../calls/refusals.js';
import { CatalogModule } from '../../catalog/catalog.js';
import { BearerGuard } from '../../identity/guards.js';
import { A2A_PATH } from '../../identity/resources.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { KeyRing } from '../../identity/keys/key-ring.js';
import { MeteringModule } from '../../metering/metering.module.js';
import { GatewayError } from '../../platform/errors.js';
import { preflightHeaders } from '../../platform/http/cors.js';
import { EventStream, hangUpSignal, sendJson, sendSharedJson } from '../../platform/http/reply.js';
import { rpcBodyOf } from '../../platform/http/request-body.js';
import { Public } from '../../platform/http/routes.js';
import { stringifyJson } from '../../platform/json/json.js';
import { PlatformModule } from '../../platform/platform.module.js';
import {
  a2aArtifact,
  a2aProgress,
  a2aStatus,
  a2aTask,
  type TaskDetails,
} from '../../tasks/a2a-view.js';
import type { TaskQuery } from '../../tasks/task-lists.js';
import type { Task } from '../../tasks/task.js';
import type { A2aEvent, A2aVersion } from '../../wire/a2a/shapes.js';
import { ApiModule } from '../api.module.js';
import { ErrorTranslator } from '../errors.js';
import { AgentCardController, extendedCard } from './agent-card.js';
import { baseDialect, envelopeOf, pageTokenAfter, type SendCommand } from './dialects.js';
import { A2aErrorFilter, A2aErrorInterceptor, errorBody } from './errors.js';
import { A2aCeilingGuard, A2aPlanGuard } from './guards.js';

const PREFLIGHT = preflightHeaders('POST, OPTIONS', 'A2A-Version, A2A-Extensions');

/** An A2A task can carry a form, but its caller may have no browser for a URL. */
const FORMS_ONLY = { modes: ['form'] } as const;

const versionOf = (request: FastifyRequest): A2aVersion => envelopeOf(request).dialect.version;

function eventOf(update: TaskUpdate): A2aEvent {
  const { task } = update;
  const ids = { taskId: task.id, contextId: task.contextId };
  switch (update.type) {
    case 'task':
      return a2aTask(task);
    case 'status':
      return { kind: 'status-update', ...ids, status: a2aStatus(task), final: true };
    case 'progress': {
      const status = a2aProgress(task, update.entry.number, update.entry);
      return { kind: 'status-update', ...ids, status, final: false };
    }
    case 'artifact': {
      const { append, isLast: lastChunk } = update;
      const artifact = a2aArtifact(task, update.artifact, update.index);
      return { kind: 'artifact-update', ...ids, artifact, append, lastChunk };
    }
  }
}

type Updates = (signal: AbortSignal) => AsyncIterable<TaskUpdate>;

const updatesOf =
  (live: LiveTask): Updates =>
  (signal) =>
    live.updates(signal);

function sendResult(reply: FastifyReply, result: unknown): void {
  sendJson(reply, 200, { jsonrpc: '2.0', id: rpcBodyOf(reply.request).id, result });
}

@Controller(A2A_PATH)
export class A2aController {
  constructor(
    private readonly calls: Calls,
    private readonly tasks: CallerTasks,
    private readonly translator: ErrorTranslator,
    private readonly ring: KeyRing,
  ) {}

  @Public()
  @Options()
  preflight(@Res() reply: FastifyReply): void {
    void reply.code(204).headers(PREFLIGHT).send();
  }

  /** For someone who opens the card's URL in a browser. */
  @Public()
  @Get()
  explain(@Res() reply: FastifyReply): void {
    const error = { code: -32600, message: 'Invalid request: send JSON-RPC in a POST' };
    sendJson(reply.header('allow', 'POST, OPTIONS'), 405, { jsonrpc: '2.0', id: null, error });
  }

  @Public({ body: 'large' })
  @Post()
  @UseGuards(BearerGuard, A2aPlanGuard, A2aCeilingGuard)
  @UseInterceptors(A2aErrorInterceptor)
  @UseFilters(A2aErrorFilter)
  async handle(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const { asked, caller } = request;
    switch (asked.type) {
      case 'invalid':
        throw asked.error;
      case 'send':
        return this.run(reply, asked);
      case 'get':
      case 'cancel': {
        const task = await this.tasks[asked.type](caller, asked.id);
        if (task.isAwaited) await this.noteRead(reply, task);
        return sendResult(reply, versionOf(request).writeTask(a2aTask(task, asked.details)));
      }
      case 'list':
        return this.list(reply, asked.query, asked.details);
      case 'subscribe':
        return this.subscribe(reply, asked.id);
      case 'card': {
        const id = stringifyJson(rpcBodyOf(request).id);
        const start = `{"jsonrpc":"2.0","id":${id},"result":`;
        return sendSharedJson(reply, [start, ...extendedCard(caller, versionOf(request)), '}']);
      }
    }
  }

  private async run(reply: FastifyReply, command: SendCommand): Promise<void> {
    const { caller } = reply.request;
    caller.elicitation = FORMS_ONLY;
    let started: Started;
    try {
      started = await this.calls.start(caller, command.run);
    } catch (error) {
      // As in the plan guard, having no pools outranks anything that is wrong with the request.
      const isOutranked = error instanceof GatewayError && error.kind !== 'planRequired';
      throw isOutranked && !caller.entitlement.hasAnyPool() ? planRequired(caller) : error;
    }
    const { live, isRetry } = started;
    reply.headers(started.rateHeaders);
    if (isRetry) reply.header('idempotent-replayed', 'true');
    if (command.reply === 'stream') return this.stream(reply, [updatesOf(live)]);

    // Retries are not metered, so one whose caller has gone must not keep waiting.
    const task =
      command.reply === 'at once' && live.isLongWork
        ? live.current()
        : await live.finished(isRetry ? hangUpSignal(reply) : undefined);
    if (task.isAwaited) await this.noteRead(reply, task);
    sendResult(reply, versionOf(reply.request).writeEvent(a2aTask(task, command.details)));
  }

  /** A caller that has hung up has not read the result, and may come back for it. */
  private async noteRead({ raw, request }: FastifyReply, task: Task): Promise<void> {
    if (!raw.destroyed) await this.tasks.noteRead(request.caller, task);
  }

  private async list(reply: FastifyReply, query: TaskQuery, details: TaskDetails): Promise<void> {
    const { tasks, hasMore, total } = await this.tasks.list(reply.request.caller, query);
    const version = versionOf(reply.request);
    const last = tasks.at(-1);
    sendResult(reply, {
      tasks: tasks.map((task) => version.writeTask(a2aTask(task, details))),
      nextPageToken: hasMore && last ? pageTokenAfter(last) : '',
      pageSize: query.pageSize,
      totalSize: total,
    });
  }

  /** In 1.0 a subscription to a waiting task stays open for its next turn. */
  private async subscribe(reply: FastifyReply, id: string): Promise<void> {
    const { caller } = reply.request;
    const live = await this.tasks.subscribe(caller, id);
    const { state } = live.working;
    if (state === 'working') return this.stream(reply, [(signal) => live.updates(signal, true)]);
    if (envelopeOf(reply.request).dialect === baseDialect) {
      return this.stream(reply, [updatesOf(live)]);
    }
    if (state === 'input-required') {
      return this.stream(reply, [updatesOf(live), this.tasks.nextTurn(caller, live.working)]);
    }
    throw new GatewayError('unsupportedOperation', 'the task has finished; get it instead');
  }

  /** Takes each source off the list in turn, so that what it has sent can be freed. */
  private async stream(reply: FastifyReply, sources: Updates[]): Promise<void> {
    const envelope = envelopeOf(reply.request);
    const { id, dialect } = envelope;
    const stream = new EventStream(reply);
    const send = async (updates: Updates): Promise<void> => {
      for await (const update of updates(stream.hungUp)) {
        // A subscription may wait hours for its task's next turn.
        if (this.ring.isRevoked(reply.request.identity.credential)) {
          throw new GatewayError('unauthorized', 'the token has been revoked');
        }
        const result = dialect.version.writeEvent(eventOf(update));
        await stream.send({ jsonrpc: '2.0', id, result });
        if (update.task.isAwaited && update.type !== 'artifact')
          await this.noteRead(reply, update.task);
      }
    };
    try {
      while (sources.length > 0) await send(sources.shift()!);
      stream.end();
    } catch (thrown) {
      if (stream.hungUp.aborted) return stream.end();
      stream.end(errorBody(envelope, this.translator.translate(thrown, reply.request.id)));
    }
  }
}

@Module({
  imports: [PlatformModule, CatalogModule, IdentityModule, MeteringModule, CallsModule, ApiModule],
  controllers: [A2aController, AgentCardController],
})
export class A2aModule {}
