import { formatAmount } from '../contract/amounts.js';
import type { A2aArtifact, A2aMessage, A2aStatus, A2aTask } from '../wire/a2a/shapes.js';
import type { Artifact, Message, Part } from '../wire/parts.js';
import type { Progress } from '../wire/progress.js';
import { artifactsOf, deliveredTurns, questionOf, type Task, type Turn } from './task.js';

// A task as A2A shows it, to callers in either version and to operators.

function messageOf(task: Task, role: A2aMessage['role'], message: Message): A2aMessage {
  const { messageId, parts, metadata } = message;
  const { id: taskId, contextId } = task;
  return { kind: 'message', role, messageId, parts, contextId, taskId, metadata };
}

const idOf = (task: Task, kind: string, turn: number): string =>
  `${task.id}-${kind}${turn === 0 ? '' : `-${turn}`}`;

export const questionIdOf = (task: Task, turn: number): string => idOf(task, 'question', turn);

export const artifactIdOf = (task: Task, index: number): string => `${task.id}-artifact-${index}`;

function statusMessageOf(task: Task): Message | undefined {
  const { id, state, reason, turns } = task;
  const asked = state === 'input-required' ? questionOf(task)?.parts : undefined;
  if (reason === undefined) {
    return asked && { messageId: questionIdOf(task, turns.length - 1), parts: asked };
  }
  return { messageId: `${id}-status`, parts: [{ kind: 'text', text: reason }, ...(asked ?? [])] };
}

export function a2aStatus(task: Task): A2aStatus {
  const { state, updatedAt } = task;
  const status: A2aStatus = { state, timestamp: new Date(updatedAt).toISOString() };
  const said = statusMessageOf(task);
  if (said) status.message = messageOf(task, 'agent', said);
  return status;
}

export function a2aProgress(task: Task, number: number, report: Progress): A2aStatus {
  const { progress, total } = report;
  const text = report.message || (total === undefined ? `${progress}` : `${progress} of ${total}`);
  const message = messageOf(task, 'agent', {
    messageId: `${task.call.id}-progress-${number}`,
    parts: [{ kind: 'text', text }],
    metadata: { 'ostiary/progress': { progress, total } },
  });
  return { state: 'working', timestamp: new Date().toISOString(), message };
}

export function a2aArtifact(task: Task, { name, parts }: Artifact, index: number): A2aArtifact {
  return { artifactId: artifactIdOf(task, index), name: name ?? task.skillId, parts };
}

/** The A2A messages of `turns`, which must start at the task's first turn. */
export function messagesOf(task: Task, turns: Turn[]): A2aMessage[] {
  const messages: A2aMessage[] = [];
  const say = (messageId: string, parts: Part[]) =>
    messages.push(messageOf(task, 'agent', { messageId, parts }));
  for (const [index, { message, artifacts, question }] of turns.entries()) {
    // With the retention `none`, only the result is stored, so a turn's message has no id.
    if (message.messageId) messages.push(messageOf(task, 'user', message));
    const parts =
      artifacts.length === 1 ? artifacts[0]!.parts : artifacts.flatMap((one) => one.parts);
    const isRunning = task.state === 'working' && index === task.turns.length - 1;
    if (parts.length > 0 && !isRunning) say(idOf(task, 'reply', index), parts);
    if (question && message.messageId) say(questionIdOf(task, index), question.parts);
  }
  return messages;
}

function historyOf(task: Task, { state, message: said }: A2aStatus): A2aMessage[] {
  const history = messagesOf(task, deliveredTurns(task));
  return said && state !== 'input-required' ? [...history, said] : history;
}

export interface TaskDetails {
  /** How many of the latest messages to show. Default: all. */
  historyLength?: number;
  includeArtifacts?: boolean;
}

export function a2aTask(task: Task, details: TaskDetails = {}): A2aTask {
  const { historyLength = Infinity, includeArtifacts = true } = details;
  const { skillId, cost } = task;
  const status = a2aStatus(task);
  const artifacts = includeArtifacts ? artifactsOf(task) : undefined;
  return {
    kind: 'task',
    id: task.id,
    contextId: task.contextId,
    status,
    artifacts: artifacts?.map((artifact, index) => a2aArtifact(task, artifact, index)),
    history: historyLength === 0 ? undefined : historyOf(task, status).slice(-historyLength),
    metadata: cost === undefined ? { skillId } : { skillId, cost: formatAmount(cost) },
  };
}
