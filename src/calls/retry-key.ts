import { hash } from 'node:crypto';
import type { Identity } from '../identity/identity.js';
import type { RetryKeys } from '../metering/ledger/records.js';
import { ExactNumber, isJsonObject } from '../platform/json/json.js';
import type { Owner, Task } from '../tasks/task.js';
import type { Message, Part } from '../wire/parts.js';
import type { Caller, RunCommand } from './call.js';

/** The same text for values that differ only in key order. Objects become tagged lists. */
function ordered(value: unknown): unknown {
  if (Array.isArray(value)) return ['list', ...(value as unknown[]).map(ordered)];
  // An exact number's own JSON form differs between processes.
  if (value instanceof ExactNumber) return ['number', value.literal];
  if (!isJsonObject(value)) return value;
  const keys = Object.keys(value).sort();
  return ['map', ...keys.map((key) => [key, ordered(value[key])])];
}

function orderedPart(part: Part): unknown {
  if (part.kind === 'file') {
    const { name, mimeType, bytes, uri } = part.file;
    return [['file', name, mimeType, uri, bytes && hash('sha256', bytes)], ordered(part.metadata)];
  }
  return [part.kind === 'text' ? part.text : ordered(part.data), ordered(part.metadata)];
}

/** 128 bits, in hex. */
const digest = (json: string): string => hash('sha256', json).slice(0, 32);

// No skill's id is empty or has a control character.
const AN_ANSWER = '';
const THE_DEFAULT_SKILL = '\n';

type Sent = Pick<RunCommand, 'message' | 'contextId'>;

/** Gives the message's key for any skill, having encoded its parts once. */
function keyMaker({ account, subject }: Owner, { message, contextId }: Sent) {
  const parts = JSON.stringify(message.parts.map(orderedPart));
  return (skillId: string): string => {
    const identity = JSON.stringify([account, subject, skillId, message.messageId, contextId]);
    return digest(`[${identity},${parts}]`);
  };
}

/** Two messages share this only if one is a retry of the other. */
export function retryKey(owner: Owner, skillId: string, sent: Sent): string {
  return keyMaker(owner, sent)(skillId);
}

/** The same for an answer, whose task implies its skill and context. */
export function answerKey(owner: Owner, taskId: string, message: Message): string {
  return retryKey(owner, AN_ANSWER, { message, contextId: taskId });
}

/** For a request with no idempotency key: the same for identical calls through one client. */
export function contentKey(
  { account, subject, client }: Identity,
  name: string,
  input: unknown,
): string {
  return digest(JSON.stringify([account, subject, client, name, ordered(input)]));
}

/**
 * For an answer with no idempotency key. It is the same for all answers to a task: once a reply has
 * gone undelivered, the next answer was written without seeing it, whatever its words.
 */
export function nextAnswerKey({ account, subject }: Owner, taskId: string): string {
  return digest(JSON.stringify([account, subject, taskId.toLowerCase()]));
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
  if (delivery) return { ...delivery };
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
