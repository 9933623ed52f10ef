import { createHash, hash } from 'node:crypto';
import type { Identity } from '../identity/identity.js';
import type { RetryKeys } from '../metering/ledger/records.js';
import { canonicalJson, Unordered } from '../platform/json/canonical.js';
import type { JsonObject } from '../platform/json/json.js';
import { deliveredTurns, questionOf, type Owner, type Task } from '../tasks/task.js';
import type { Message, Part } from '../wire/parts.js';
import type { Caller, RunCommand, Target } from './call.js';

function canonicalPart(part: Part): unknown {
  const metadata = new Unordered(part.metadata);
  if (part.kind === 'file') {
    const { name, mimeType, bytes, uri } = part.file;
    return [['file', name, mimeType, uri, bytes && hash('sha256', bytes)], metadata];
  }
  return [part.kind === 'text' ? part.text : new Unordered(part.data), metadata];
}

/** 128 bits, in hex. */
function digest(chunks: (Buffer | string)[]): string {
  const sha256 = createHash('sha256');
  for (const chunk of chunks) sha256.update(chunk);
  return sha256.digest('hex').slice(0, 32);
}

const keyOf = (...fields: unknown[]): string => digest(canonicalJson(fields));

// These stand in for a skill's id in a key. No real id is empty or has a control character.
const AN_ANSWER = '';
const THE_DEFAULT_SKILL = '\n';

type Sent = Pick<RunCommand, 'message' | 'contextId'>;

/** Returns a function from a skill's id to the message's key, so the parts are encoded once. */
function keyMaker({ account, subject }: Owner, { message, contextId }: Sent) {
  const parts = canonicalJson(message.parts.map(canonicalPart));
  return (skillId: string): string => {
    const identity = JSON.stringify([account, subject, skillId, message.messageId, contextId]);
    return digest([`[${identity},`, ...parts, ']']);
  };
}

/** A message's idempotency key. Two messages share it only if one is a retry of the other. */
export function retryKey(owner: Owner, skillId: string, sent: Sent): string {
  return keyMaker(owner, sent)(skillId);
}

/** The idempotency key of an answer, whose task implies its skill and context. */
export function answerKey(owner: Owner, taskId: string, message: Message): string {
  return retryKey(owner, AN_ANSWER, { message, contextId: taskId });
}

/** The key of a request with no id of its own. Identical calls through one client share it. */
export function contentKey(
  { account, subject, client }: Identity,
  name: string,
  input: unknown,
): string {
  return keyOf(account, subject, client, name, new Unordered(input));
}

/**
 * The key of an answer with no id of its own. All answers to a task share it, because after an
 * undelivered reply the next answer, whatever it says, was written without seeing that reply.
 */
export function nextAnswerKey({ account, subject }: Owner, taskId: string): string {
  return keyOf(account, subject, taskId.toLowerCase());
}

/** A message's metadata without the skill's id, which only A2A puts there. */
export function ownMetadata({ metadata }: Message): JsonObject | undefined {
  const { skillId, ...own } = metadata ?? {};
  return Object.keys(own).length > 0 ? own : undefined;
}

/** Where in a conversation a message is sent, since that changes what it means. */
function placeOf(task: Task | undefined, { contextId }: RunCommand): unknown {
  if (!task) return contextId;
  const { elicitation } = questionOf(task) ?? {};
  if (!elicitation) return [task.id, deliveredTurns(task).length];
  // A client that is asked during its request cannot wait for an approval, and calls the tool
  // again. That starts a new task, so the request and the question stand in for the task's id.
  return [task.turns[0]!.message.parts.map(canonicalPart), elicitation.params.message];
}

/** The key of a request for approval. It is the same in every protocol, and for any `messageId`. */
export function approvalKey({ identity }: Caller, { skill, task }: Target, command: RunCommand) {
  const { message } = command;
  const request = [message.parts.map(canonicalPart), new Unordered(ownMetadata(message))];
  const { account, subject } = identity;
  return keyOf(account, subject, skill.config.id, placeOf(task, command), request);
}

/** Names in the configuration are trimmed and normalised too. */
export const normalName = (name: string): string => name.trim().normalize();

/** A request's keys. They depend on what was sent and not on the catalog, so a reload keeps them. */
export function retryKeysOf(
  { identity, snapshot }: Caller,
  command: RunCommand,
  answered?: Task,
): RetryKeys {
  const { delivery, skillId, message } = command;
  if (delivery) return { ...delivery, taskId: answered?.id };
  if (answered) return { retryKey: answerKey(identity, answered.id, message) };

  const { defaultSkill } = snapshot;
  const keyFor = keyMaker(identity, command);
  if (skillId === undefined) {
    return { retryKey: keyFor(THE_DEFAULT_SKILL), aliasKey: defaultSkill && keyFor(defaultSkill) };
  }
  const id = snapshot.skills.has(skillId) ? skillId : normalName(skillId);
  if (id === AN_ANSWER) return { retryKey: null };
  const aliasKey = id === defaultSkill ? keyFor(THE_DEFAULT_SKILL) : undefined;
  return { retryKey: keyFor(id), aliasKey };
}
