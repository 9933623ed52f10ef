import { LRUCache } from 'lru-cache';
import { createHash } from 'node:crypto';
import { v4 as uuid } from 'uuid';
import type { JsonObject } from '../../platform/json/json.js';
import type { A2aVersion } from '../../wire/a2a/shapes.js';
import { INVALID_PARAMS, rpcMessage } from '../../wire/json-rpc.js';
import { findAgent, type Agent } from './card.js';
import { AgentTask, handleOf } from './agent-task.js';
import { TurnUsage } from './turn-usage.js';
import type { Adapter, Operation } from '../adapter.js';
import type { Exchange, HttpRequest } from '../transport/exchange.js';
import { SkillRejection } from '../failure.js';
import {
  errorOfReply,
  parseRpc,
  readShape,
  refusal,
  rejectionFor,
  resultOf,
  resultOfReply,
  RpcError,
} from '../transport/reply.js';
import type { PieceListener, SkillRequest } from '../skill.js';

const CARD_LIFETIME_MS = 300_000;
// Callers whose placeholders differ never share a card, so an agent can have one for each caller.
const MAX_CARDS = 1000;
// A quick agent is done by the time its first answer arrives, so the first poll does not wait.
const POLL_MS = { second: 10, growth: 1.5, longest: 1000 };
// A poll is safe to repeat, so only this many failures in a row fail the call.
const MISSED_POLLS_TO_FAIL = 3;
// A call that is stopped before the agent has sent its task id waits this long, to cancel the task.
export const WAIT_FOR_TASK_ID_MS = 300;
const SHORTEST_HIDDEN_ID = 8;
const CONTENT_TYPE_NOT_SUPPORTED = -32005;
const INTERNAL_ERROR = -32603;
const TASK_NOT_FOUND = -32001;
// The word is also used of a model's prompt, and of a Go program's timeouts.
const ABOUT_CONTEXT = /context(?![ _]?(length|window|limit|deadline|cancel))/i;

interface Turn {
  task: AgentTask;
  /** Present if the skill's cost depends on its reply. */
  usage?: TurnUsage;
  context: SkillRequest['agentContext'];
}

/** Derives an id that no other owner can produce, whatever ids they choose. */
function derivedId({ account, subject }: SkillRequest, ...ids: string[]): string {
  const hash = createHash('sha256').update(JSON.stringify([account.id, subject, ...ids]));
  return uuid({ random: hash.digest() });
}

function messageFor(request: SkillRequest, version: A2aVersion, contextId?: string): unknown {
  const { messageId, parts } = request.message;
  // The caller's skillId names a skill of the gateway, and could choose another one of the agent's.
  const { skillId, ...metadata } = request.message.metadata ?? {};
  const handle = handleOf(request.question);
  const turn = request.history ? [String(request.history.length)] : [];
  return version.writeMessage({
    kind: 'message',
    role: 'user',
    // A caller may use a messageId again for other content, which the agent must not take for a retry.
    messageId: derivedId(request, messageId, request.taskId, ...turn),
    taskId: handle?.taskId,
    contextId: handle?.contextId ?? contextId,
    parts,
    metadata,
  });
}

/** Whether the agent refused a message, unread, for its context. A2A has no code for that. */
function isAboutContext(error: unknown, contextId: string): boolean {
  if (error instanceof RpcError && error.code === TASK_NOT_FOUND) return true;
  const isRefusal = error instanceof RpcError && error.code !== INTERNAL_ERROR;
  const words = error instanceof SkillRejection ? error.reason : isRefusal && error.cause;
  if (!words) return false;
  return (
    ABOUT_CONTEXT.test(words) ||
    (contextId.length >= SHORTEST_HIDDEN_ID && words.includes(contextId))
  );
}

/** An agent's refusal reaches the caller, and may quote the agent's id for the task or context. */
function withOurId(error: unknown, agentsId: string | undefined, ours: string): unknown {
  if (!(error instanceof SkillRejection) || !agentsId) return error;
  // A short id, such as a counter, could be any other word of the refusal.
  if (agentsId.length < SHORTEST_HIDDEN_ID) return error;
  return new SkillRejection(error.message, error.reason.replaceAll(agentsId, ours));
}

/** An agent that is told who calls may show each caller a card of its own. */
const cardKey = ({ destination }: Exchange): string => destination.callerKey + destination.url.href;

/** Another A2A agent, called over JSON-RPC in the version that its card prefers. */
export class A2aAdapter implements Adapter, Operation {
  private readonly cards = new LRUCache<string, Agent>({ max: MAX_CARDS, ttl: CARD_LIFETIME_MS });

  /** An agent has one operation: sending it a message. */
  operation(): Operation {
    return this;
  }

  async call(exchange: Exchange, request: SkillRequest, onPiece?: PieceListener) {
    const agent = await this.agent(exchange);
    const streams = agent.streams && (onPiece ?? request.onProgress) !== undefined;
    const { usage: meter, onProgress, onPreview } = exchange.options;
    const task = new AgentTask(
      request.question,
      streams ? onPiece : undefined,
      onProgress,
      onPreview,
    );
    const usage = meter && new TurnUsage(meter, task, handleOf(request.question)?.figures);
    const turn = { task, usage, context: request.agentContext };
    let isLeftWaiting = false;
    // Asking for progress must not cost the answer, so polls take over from a stream that is cut off.
    const canPoll = (): boolean => streams && !onPiece && task.isUnderWay;
    try {
      const send = (contextId?: string) =>
        this.start(exchange, agent, turn, messageFor(request, agent.version, contextId), streams);
      await this.inContext(exchange, request, task, send).catch((error: unknown) => {
        const isAgentsWord = error instanceof RpcError || error instanceof SkillRejection;
        if (isAgentsWord || !canPoll()) throw error;
      });
      if (!streams || canPoll()) await this.poll(exchange, agent, turn);
      const answer = task.answer();
      if (usage && answer.question?.state) answer.question.state.figures = usage.figures;
      isLeftWaiting = answer.question !== undefined && !exchange.ending;
      return answer;
    } catch (error) {
      // The agent may have come back with another card.
      const isUnanswered = task.id === undefined || !exchange.wasDelivered;
      if (isUnanswered && !(error instanceof SkillRejection)) {
        this.cards.delete(cardKey(exchange));
      }
      throw withOurId(withOurId(error, task.id, request.taskId), task.contextId, request.contextId);
    } finally {
      // An answer that was never sent leaves the agent's task waiting, like ours.
      if (task.id !== undefined && !task.isFinal && !isLeftWaiting && exchange.wasDelivered) {
        exchange.notify(this.rpc(agent, 'cancel', { id: task.id }));
      }
    }
  }

  async abandon(exchange: Exchange, { taskId }: JsonObject): Promise<void> {
    exchange.notify(this.rpc(await this.agent(exchange), 'cancel', { id: taskId }));
  }

  async probe(exchange: Exchange): Promise<string> {
    const agent = await findAgent(exchange);
    const { name, version, endpoint, streams } = agent;
    // A card is often public. Asking for a task that cannot exist tries the endpoint and headers.
    const reply = await exchange.send(this.rpc(agent, 'get', { id: uuid() }));
    try {
      resultOfReply(reply);
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
    }
    const found = `${name}, A2A ${version.number}${streams ? ', streams' : ''}`;
    if (endpoint.origin === exchange.destination.url.origin) return found;
    return `${found}; its card names ${endpoint.origin}, but calls go to ${agent.path.split('?')[0]} at the origin in url`;
  }

  private async agent(exchange: Exchange): Promise<Agent> {
    const known = this.cards.get(cardKey(exchange));
    if (known) return known;
    const agent = await findAgent(exchange);
    this.cards.set(cardKey(exchange), agent);
    return agent;
  }

  /** Sends in the agent's context for the caller's, or in a new one if the agent has forgotten it. */
  private async inContext(
    exchange: Exchange,
    request: SkillRequest,
    task: AgentTask,
    send: (contextId?: string) => Promise<void>,
  ): Promise<void> {
    const { agentContext, question } = request;
    if (question || !agentContext) return send();
    const id = await exchange.waitFor(() =>
      agentContext.recall(derivedId(request, request.contextId)),
    );
    await send(id).catch((error: unknown) => {
      if (id === undefined || task.id !== undefined || !isAboutContext(error, id)) throw error;
      return send();
    });
  }

  /** Sends the message, and follows the stream if it asks for one. */
  private async start(
    exchange: Exchange,
    agent: Agent,
    { task, usage, context }: Turn,
    message: unknown,
    streams: boolean,
  ): Promise<void> {
    const isLaterTurn = task.id !== undefined;
    let mayBeOldQuestion = false;
    const apply = (result: JsonObject): void => {
      // Version 1.0 wraps what 0.3 sends bare.
      const wrapped = result.task ?? result.message ?? result.statusUpdate ?? result.artifactUpdate;
      const update = readShape(agent.version.event, result);
      task.apply(update);
      context?.remember(task.contextId);
      usage?.read(update, wrapped ?? result);
      // A later turn's stream may open with the task as it was before the answer.
      mayBeOldQuestion = isLaterTurn && !task.isFinal && (update.isWhole || !update.state);
      exchange.lingerMs = 0;
    };
    const onEvent = (data: string): boolean => {
      apply(resultOf(parseRpc(data, exchange.options.memory?.encodings)));
      return (!task.isRunning && !mayBeOldQuestion) || exchange.ending !== undefined;
    };
    // Returning at once only serves to learn the task's id. In a later turn it may show the old
    // question.
    const configuration = isLaterTurn ? agent.version.returnAtEnd : agent.version.returnAtOnce;
    const request = streams
      ? { ...this.rpc(agent, 'stream', { message }), onEvent }
      : this.rpc(agent, 'send', { message, configuration });

    exchange.lingerMs = isLaterTurn ? 0 : WAIT_FOR_TASK_ID_MS;
    try {
      const reply = await exchange.deliver(request);
      if (!reply.isOk) throw errorOfReply(reply) ?? refusal(reply);
      if (!streams || !reply.isEventStream) apply(resultOfReply(reply));
    } catch (error) {
      throw rejectionFor(error, [INVALID_PARAMS, CONTENT_TYPE_NOT_SUPPORTED]);
    }
  }

  private async poll(exchange: Exchange, agent: Agent, { task, usage }: Turn): Promise<void> {
    let misses = 0;
    for (let wait = 0; task.isRunning; wait = wait * POLL_MS.growth || POLL_MS.second) {
      if (wait > 0) await exchange.pause(Math.min(wait, POLL_MS.longest));
      const request = this.rpc(agent, 'get', { id: task.id, historyLength: 1 });
      try {
        const result = resultOfReply(await exchange.send(request));
        const update = readShape(agent.version.task, result);
        task.apply(update);
        usage?.read(update, result);
        misses = 0;
      } catch (error) {
        // A poll changes nothing, so one that goes astray need not cost the caller the work.
        if (++misses === MISSED_POLLS_TO_FAIL) throw error;
      }
    }
  }

  private rpc(agent: Agent, action: keyof A2aVersion['methods'], params: JsonObject): HttpRequest {
    const { version, path, tenant } = agent;
    return {
      method: 'POST',
      path,
      headers: {
        accept: action === 'stream' ? 'text/event-stream' : 'application/json',
        'a2a-version': version.number,
      },
      json: rpcMessage({
        id: uuid(),
        method: version.methods[action],
        params: { tenant, ...params },
      }),
    };
  }
}
