// A task is a conversation with one skill. It has turns, and each turn is one call, except
// where an MCP server holds one call open through its questions.
// - A task belongs to the subject that made it. Unknown, expired, erased and someone else's all
//   look the same to a caller.
// - It is written only in the commit that admits or settles one of its calls, to cancel it
//   while it waits, or to pass on a held call's question or answer.
// - It waits when a turn ends in a question. An answer that never reaches the skill leaves it
//   waiting, and the next answer takes that turn's place.
// - What callers see beyond its turns, such as the ids of replies, is derived and never stored.

import type { TaskState } from '../contract/outcomes.js';
import type { Task as TaskModel } from '../platform/database/generated/client.js';
import { fromStored } from '../platform/database/stored-text.js';
import { jsonPieces } from '../platform/json/json-pieces.js';
import {
  parseJson,
  stringifyJson,
  type Encodings,
  type JsonObject,
} from '../platform/json/json.js';
import type { Pieces } from '../platform/json/pieces.js';
import { SMALL_BYTES } from '../platform/memory/request-memory.js';
import type { ElicitParams } from '../wire/mcp/elicitation.js';
import type { Artifact, Message, Part } from '../wire/parts.js';

export interface Owner {
  account: string;
  subject: string;
}

/** A skill's request for more input. */
export interface Question {
  parts: Part[];
  /** The JSON Schema that the answer's data should match, if the skill gave one. */
  schema?: JsonObject;
  /** What the adapter needs for the next turn. Only it reads this, and no caller is shown it. */
  state?: JsonObject;
  /** An MCP server's request. `id` is random, and `key` is the server's name for the request. */
  elicitation?: { id: string; key: string; params: ElicitParams };
  /** The server holds its call open for the answer, so that call is still running. */
  isHeld?: true;
}

/** What the caller sent in one call, and what came back. */
export interface Turn {
  /** Only in a first turn. See AgentContext. No view may read it. */
  agentContext?: [key: string, id: string];
  message: Message;
  /** When a later turn's message came, on the gateway's clock. */
  at?: number;
  artifacts: Artifact[];
  question?: Question;
  /** Why its call failed. For operators only: no view for a caller may read it. */
  cause?: string;
  /** The `_meta` of an MCP tool's `isError` result, which has no parts to carry it. */
  errorMeta?: JsonObject;
}

export interface Task {
  id: string;
  contextId: string;
  skillId: string;
  state: TaskState;
  /** Why it failed, or why its last answer was not delivered, in words for the caller. */
  reason?: string;
  /** When its first call was admitted, in milliseconds on the database's clock. */
  createdAt: number;
  /** When it reached its state. */
  updatedAt: number;
  /** Its latest call. The first has the task's id. */
  call: { id: string; at: number };
  /** What its finished turns were charged, in millionths. Absent if its skill has no cost. */
  cost?: bigint;
  /** Oldest first. Empty only where the content was not read, or is not kept. */
  turns: Turn[];
  /** With the retention `none`: whether its content is stored for now, for a caller who waits. */
  isAwaited?: boolean;
  /** With the retention `none`: whether it was read without its content. */
  isBlank?: boolean;
}

/** How a call ends when it is still running past its deadline. */
export const ABANDONED = {
  outcome: 'failed',
  reason: 'The gateway was interrupted before it could store an answer.',
} as const;

export function stateOf(outcome: string): TaskState {
  return outcome === 'completed' || outcome === 'canceled' ? outcome : 'failed';
}

export function artifactsOf({ turns }: Task): Artifact[] {
  return turns.length === 1 ? turns[0]!.artifacts : turns.flatMap(({ artifacts }) => artifacts);
}

/** A task's turns, less an answer that left it waiting because it never reached the skill. */
export function deliveredTurns({ state, turns }: Task): Turn[] {
  return state === 'input-required' ? turns.filter(({ question }) => question) : turns;
}

/** The latest question that its skill asked. */
export function questionOf({ turns }: Task): Question | undefined {
  return turns.findLast(({ question }) => question)?.question;
}

/** Whether its latest call is still running. That call may be waiting for an answer. */
export function isRunning(task: Task): boolean {
  if (task.state !== 'input-required') return task.state === 'working';
  return questionOf(task)?.isHeld === true;
}

/** Returns the task with the skill's reply added to its last turn. */
export function withAnswer(task: Task, answer: Omit<Turn, 'message' | 'at'>): Task {
  const last = task.turns.at(-1);
  if (!last) return task;
  // A call may end while its question waits.
  const { artifacts, question = last.question, cause, errorMeta } = answer;
  const answered = { message: last.message, at: last.at, artifacts, question, cause, errorMeta };
  return { ...task, turns: task.turns.with(-1, answered) };
}

/** The task's cost once its running turn has been charged this. */
export function costWith({ cost }: Task, charge: number | undefined): bigint | undefined {
  return charge === undefined ? cost : (cost ?? 0n) + BigInt(charge);
}

/** A question's `state` is stored under the key `agent`. */
type StoredTurn = Turn & { question?: { agent?: JsonObject } };
/** The JSON of the column `body`: the first turn, with any others after it. */
type StoredTurns = StoredTurn & { later?: StoredTurn[] };

function toStoredTurn(turn: Turn): StoredTurn {
  if (!turn.question) return turn;
  const { state, ...question } = turn.question;
  return { ...turn, question: { ...question, agent: state } };
}

function fromStoredTurn(turn: StoredTurn): Turn {
  if (!turn.question) return turn;
  const { agent, ...question } = turn.question;
  return { ...turn, question: { ...question, state: agent } };
}

function storedTurns(turns: Turn[]) {
  const [first, ...later] = turns.map(toStoredTurn);
  return later.length > 0 ? { ...first, later } : first;
}

export function serializeTurns(turns: Turn[]): string {
  return stringifyJson(storedTurns(turns));
}

/** Serializes turns that will be sent too. `known` caches the JSON of their long strings. */
export function serializeAnswered(
  turns: Turn[],
  weight: number,
  known: Encodings,
): string | Pieces {
  // A reply shows an answer twice, and only a large reply reuses encodings.
  if (2 * weight <= SMALL_BYTES) return serializeTurns(turns);
  return jsonPieces(storedTurns(turns), known, weight);
}

export function parseTurns(body: string, known?: Encodings): Turn[] {
  // The depth was checked on the way in, before the body added levels of its own.
  const { later = [], ...first } = parseJson(body, Infinity, known) as StoredTurns;
  return [first, ...later].map(fromStoredTurn);
}

/** `cost` is read as text. With `isHidden`, the reader may not see the row's content. */
export type TaskRow = Omit<TaskModel, 'cost' | 'isAwaited'> & {
  cost: string | null;
  isAwaited?: boolean | null;
  isHidden?: boolean;
};

export type TaskColumns = Omit<TaskRow, 'account' | 'subject' | 'isFinal' | 'body'> & {
  body: string | null;
};

/** A blank task's id stands in for its context. */
function blankTask(row: TaskColumns): Task {
  const task = taskFromRow({ ...row, isHidden: false, contextId: row.id, body: null });
  const why = `The task is ${task.state}, but its content is not kept, as its retention is "none".`;
  return { ...task, reason: task.state === 'working' ? undefined : why, isBlank: true };
}

export function taskFromRow(row: TaskColumns, known?: Encodings): Task {
  if (row.isHidden || row.body === '') return blankTask(row);
  return {
    id: row.id,
    contextId: fromStored(row.contextId),
    skillId: row.skill,
    state: row.state as TaskState,
    reason: row.reason === null ? undefined : fromStored(row.reason),
    createdAt: row.createdAt.getTime(),
    updatedAt: row.updatedAt.getTime(),
    call: { id: row.callId ?? row.id, at: (row.callAt ?? row.createdAt).getTime() },
    cost: row.cost === null ? undefined : BigInt(row.cost),
    turns: row.body === null ? [] : parseTurns(row.body, known),
    isAwaited: row.isAwaited ?? undefined,
  };
}
