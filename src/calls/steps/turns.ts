// The rules for a message that answers a task's question, and so becomes its next turn.

import type { Attempt } from '../../metering/ledger/records.js';
import { GatewayError } from '../../platform/errors.js';
import { weigh } from '../../platform/json/json.js';
import { holdsMask } from '../../rules/masks/parts.js';
import { deliveredTurns, serializeTurns, type Task, type Turn } from '../../tasks/task.js';
import type { Caller, RunCommand } from '../call.js';
import { answerKey, normalName } from '../retry-key.js';

const MAX_TURNS = 100;
const LEAST_TASK_BYTES = 16 * 2 ** 20;

export function notWaiting({ state }: Pick<Task, 'state'>): GatewayError {
  const detail =
    state === 'working'
      ? 'the task is working, and is not waiting for a message'
      : `the task is ${state}; send the message with no taskId to begin another`;
  return new GatewayError('taskNotWaiting', detail);
}

export function overtaken(): GatewayError {
  const detail = 'the task has just been answered, canceled or deleted; get it to see which';
  return new GatewayError('taskNotWaiting', detail);
}

/** Whether this very answer is one of the task's turns already. */
export function hasAnswer({ identity }: Caller, task: Task, { message }: RunCommand): boolean {
  const keyOf = (sent: Turn['message']): string => answerKey(identity, task.id, sent);
  const [, ...answers] = deliveredTurns(task).map((turn) => turn.message);
  const namesakes = answers.filter(({ messageId }) => messageId === message.messageId);
  return namesakes.length > 0 && namesakes.map(keyOf).includes(keyOf(message));
}

/**
 * Like `hasAnswer`, for a message that has not been masked yet. A stored turn that was masked
 * cannot be compared with it, so an equal `messageId` is enough.
 */
export function mayHaveAnswer(caller: Caller, task: Task, command: RunCommand): boolean {
  const [, ...answers] = deliveredTurns(task).map((turn) => turn.message);
  const namesakes = answers.filter(({ messageId }) => messageId === command.message.messageId);
  return namesakes.some(({ parts }) => holdsMask(parts)) || hasAnswer(caller, task, command);
}

/** Throws if the message names another skill or context than its task's. */
export function checkAddress(task: Task, { skillId, contextId }: RunCommand): void {
  const differs = (field: string) =>
    new GatewayError('invalidParams', `${field} is not that of the task in taskId`);
  if (contextId !== undefined && contextId !== task.contextId) throw differs('the contextId');
  if (skillId !== undefined && normalName(skillId) !== task.skillId) {
    throw differs('the skill');
  }
}

/**
 * The task's turns with this message as the last, and their JSON. Throws if the task is full, or if
 * the account has too little memory left to keep it while its skill runs.
 */
export async function turnsWith(
  { memory, snapshot: { limits } }: Caller,
  task: Task,
  { message }: RunCommand,
): Promise<{ turns: Turn[]; body: string }> {
  const full = (limit: string) =>
    new GatewayError('invalidParams', `a task may have ${limit}; begin another`);
  const earlier = deliveredTurns(task);
  if (earlier.length >= MAX_TURNS) throw full(`${MAX_TURNS} turns`);

  const turns = [...earlier, { message, artifacts: [], at: Date.now() }];
  const maxBytes = Math.max(LEAST_TASK_BYTES, 2 * (limits.requestBytes + limits.replyBytes));
  const body = await memory.workOn(weigh(turns), () => serializeTurns(turns));
  if (Buffer.byteLength(body) > maxBytes) throw full(`${maxBytes} bytes before its last reply`);
  // The skill's reply will need the permits that the earlier turns were read with.
  memory.dropContent(weigh(earlier));
  return { turns, body };
}

/** Makes the attempt the task's next turn, and resolves to all of its turns. */
export async function prepareTurn(
  caller: Caller,
  task: Task,
  command: RunCommand,
  attempt: Attempt,
): Promise<Turn[]> {
  const { turns, body } = await turnsWith(caller, task, command);
  attempt.follows = task.call.id;
  attempt.content = { contextId: task.contextId, body };
  return turns;
}
