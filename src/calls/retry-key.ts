import { hash } from 'node:crypto';
import { ExactNumber, isJsonObject } from '../platform/json/json.js';
import type { Owner } from '../tasks/task.js';
import type { Message, Part } from '../wire/parts.js';
import type { RunCommand } from './call.js';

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

/** 128 bits, in hex, that two messages share only if one is a retry of the other. */
export function retryKey(
  owner: Owner,
  skillId: string,
  command: Pick<RunCommand, 'message' | 'contextId'>,
): string {
  const { messageId, parts } = command.message;
  const identity = [owner.account, owner.subject, skillId, messageId, command.contextId];
  return hash('sha256', JSON.stringify([identity, parts.map(orderedPart)])).slice(0, 32);
}

/** The same for an answer, whose task implies its skill and context. */
export function answerKey(owner: Owner, taskId: string, message: Message): string {
  // No skill's id is empty.
  return retryKey(owner, '', { message, contextId: taskId });
}
