import { z } from 'zod';
import { isJsonObject, type JsonObject } from '../../platform/json/json.js';
import { fileFields } from '../files.js';
import { dataPart, jsonObject, listOf, optional, type Part } from '../parts.js';
import {
  agentUpdates,
  type A2aArtifact,
  type A2aEvent,
  type A2aMessage,
  type A2aStatus,
  type A2aTask,
  type A2aVersion,
} from './shapes.js';

/** In the order of their numbers in the protocol, as 0.3 spells them. */
export const ALL_STATES = [
  'unspecified',
  'submitted',
  'working',
  'completed',
  'failed',
  'canceled',
  'input-required',
  'rejected',
  'auth-required',
];

export function stateName(state: string): string {
  return `TASK_STATE_${state.toUpperCase().replaceAll('-', '_')}`;
}

const part = z
  .object({
    text: optional(z.string()),
    data: z.unknown().optional(),
    raw: fileFields.bytes,
    url: fileFields.uri,
    filename: fileFields.name,
    mediaType: fileFields.mimeType,
    metadata: optional(jsonObject),
  })
  .transform((sent, context): Part => {
    const {
      text,
      data,
      raw: bytes,
      url: uri,
      filename: name,
      mediaType: mimeType,
      metadata,
    } = sent;
    const given = [text, data, bytes, uri].filter((content) => content != null);
    if (given.length <= 1) {
      if (text !== undefined) return { kind: 'text', text, metadata };
      if (bytes !== undefined) return { kind: 'file', file: { name, mimeType, bytes }, metadata };
      if (uri !== undefined) return { kind: 'file', file: { name, mimeType, uri }, metadata };
      if (data !== undefined) return { ...dataPart(data), metadata };
    }
    context.addIssue('expected either text or data, or a file in raw or url');
    return z.NEVER;
  });

function plainPart(value: unknown): Part | undefined {
  if (!isJsonObject(value) || Object.keys(value).length !== 1) return undefined;
  if (typeof value.text === 'string') return { kind: 'text', text: value.text };
  return isJsonObject(value.data) ? dataPart(value.data) : undefined;
}

function writePart(part: Part) {
  const { metadata } = part;
  if (part.kind === 'text') return { text: part.text, metadata };
  if (part.kind === 'data') return { data: part.data, metadata };
  const { bytes, uri, name, mimeType } = part.file;
  return { raw: bytes, url: uri, filename: name, mediaType: mimeType, metadata };
}

function writeMessage({ messageId, contextId, taskId, role, parts, metadata }: A2aMessage) {
  const roleName = role === 'user' ? 'ROLE_USER' : 'ROLE_AGENT';
  return { messageId, contextId, taskId, role: roleName, parts: parts.map(writePart), metadata };
}

function writeStatus({ state, timestamp, message }: A2aStatus) {
  return { state: stateName(state), timestamp, message: message && writeMessage(message) };
}

function writeArtifact({ artifactId, name, parts }: A2aArtifact) {
  return { artifactId, name, parts: parts.map(writePart) };
}

function writeTask({ id, contextId, status, artifacts, history, metadata }: A2aTask) {
  return {
    id,
    contextId,
    status: writeStatus(status),
    artifacts: artifacts?.map(writeArtifact),
    history: history?.map(writeMessage),
    metadata,
  };
}

function writeEvent(event: A2aEvent) {
  if (event.kind === 'task') return { task: writeTask(event) };
  const { taskId, contextId } = event;
  if (event.kind === 'status-update') {
    return { statusUpdate: { taskId, contextId, status: writeStatus(event.status) } };
  }
  const { append, lastChunk } = event;
  const artifact = writeArtifact(event.artifact);
  return { artifactUpdate: { taskId, contextId, artifact, append, lastChunk } };
}

const updates = agentUpdates(part);

export const A2A_10: A2aVersion = {
  number: '1.0',
  methods: {
    send: 'SendMessage',
    stream: 'SendStreamingMessage',
    get: 'GetTask',
    cancel: 'CancelTask',
    subscribe: 'SubscribeToTask',
    extendedCard: 'GetExtendedAgentCard',
  },
  returnAtOnce: { returnImmediately: true },
  returnAtEnd: { returnImmediately: false },
  writeMessage,
  writeTask,
  writeEvent,
  parts: listOf(part, { readPlain: plainPart, needsOne: true }),
  task: updates.task,
  event: z.union(
    Object.entries(updates).map(([key, update]) => {
      return z.preprocess((value) => (value as JsonObject)[key], update);
    }),
  ),
};
