import { z } from 'zod';
import type { JsonObject } from '../../platform/json/json.js';
import { listOf, optional, type Message, type Part } from '../parts.js';

// A2A's objects, in the shape of version 0.3. Each version writes and reads them in its own way.

export interface A2aMessage extends Message {
  kind: 'message';
  role: 'user' | 'agent';
  contextId?: string;
  taskId?: string;
}

export interface A2aStatus {
  state: string;
  timestamp: string;
  message?: A2aMessage;
}

export interface A2aArtifact {
  artifactId: string;
  name: string;
  parts: Part[];
}

export interface A2aTask {
  kind: 'task';
  id: string;
  contextId: string;
  status: A2aStatus;
  artifacts?: A2aArtifact[];
  history?: A2aMessage[];
  metadata: JsonObject;
}

export interface StatusEvent {
  kind: 'status-update';
  taskId: string;
  contextId: string;
  status: A2aStatus;
  final: boolean;
}

export interface ArtifactEvent {
  kind: 'artifact-update';
  taskId: string;
  contextId: string;
  artifact: A2aArtifact;
  append: boolean;
  lastChunk: boolean;
}

export type A2aEvent = A2aTask | StatusEvent | ArtifactEvent;

export interface AgentArtifact {
  artifactId?: string;
  name?: string;
  parts: Part[];
}

/** What an agent sent: a message, a task or a change to one. Agents often leave fields out. */
export interface AgentUpdate {
  taskId?: string;
  contextId?: string;
  /** Whether it is the whole task, not a change to it. */
  isWhole?: boolean;
  /** As 0.3 spells it. */
  state?: string;
  /** What the agent said apart from its artifacts. */
  said?: Part[];
  artifacts?: AgentArtifact[];
  append?: boolean;
}

/** One version of A2A's JSON-RPC binding. */
export interface A2aVersion {
  number: string;
  methods: Record<'send' | 'stream' | 'get' | 'cancel' | 'subscribe' | 'extendedCard', string>;
  /** The `configuration` of a send that does not wait for its task to finish. */
  returnAtOnce: JsonObject;
  /** The `configuration` of a send that waits. */
  returnAtEnd: JsonObject;
  writeMessage(message: A2aMessage): unknown;
  writeTask(task: A2aTask): unknown;
  /** Writes a stream's event, or the result of a send. */
  writeEvent(event: A2aEvent): unknown;
  /** A caller's parts. */
  parts: z.ZodType<Part[]>;
  task: z.ZodType<AgentUpdate>;
  event: z.ZodType<AgentUpdate>;
}

/** Readers of what an agent sends, which differs between the versions only in its parts. */
export function agentUpdates(versionsPart: z.ZodType<Part>) {
  const text = optional(z.string());
  const list = <T>(item: z.ZodType<T>) => optional(listOf(item)).transform((all) => all ?? []);
  const parts = list(versionsPart);
  const state = z.string().transform((name) => {
    return name.toLowerCase().replace('task_state_', '').replaceAll('_', '-');
  });
  const message = z.object({ role: text, parts });
  const artifact = z.object({ artifactId: text, name: text, parts });
  const status = z.object({ state, message: optional(message) });
  const change = z.object({ taskId: z.string(), contextId: text });
  const isAgents = ({ role }: { role?: string }) => role === 'agent' || role === 'ROLE_AGENT';
  // Some agents repeat the caller's message in a task's first status.
  const saidIn = ({ message }: z.output<typeof status>) =>
    message?.role === 'user' || message?.role === 'ROLE_USER' ? undefined : message?.parts;
  return {
    message: message.extend({ contextId: text }).transform(({ contextId, parts }): AgentUpdate => {
      return { contextId, state: 'completed', said: parts };
    }),
    task: z
      .object({
        id: z.string(),
        contextId: text,
        status,
        artifacts: list(artifact),
        history: list(message),
      })
      .transform(({ id, contextId, status, artifacts, history }): AgentUpdate => {
        const said = saidIn(status) ?? history.findLast(isAgents)?.parts;
        return { taskId: id, contextId, isWhole: true, state: status.state, said, artifacts };
      }),
    statusUpdate: change.extend({ status }).transform(({ status, ...ids }) => {
      return { ...ids, state: status.state, said: saidIn(status) };
    }),
    artifactUpdate: change
      .extend({ artifact, append: optional(z.boolean()) })
      .transform(({ artifact, ...rest }) => ({ ...rest, artifacts: [artifact] })),
  };
}
