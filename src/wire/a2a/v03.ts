import { z } from 'zod';
import type { JsonObject } from '../../platform/json/json.js';
import { listOf, partSchema, plainPart, type Part } from '../parts.js';
import { agentUpdates, type A2aVersion, type AgentUpdate } from './shapes.js';

const updates = agentUpdates(partSchema);

function ofKind(kind: string, update: z.ZodType<AgentUpdate>) {
  return z.custom((value) => (value as JsonObject).kind === kind).pipe(update);
}

const asItIs = (value: unknown): unknown => value;

export const A2A_03: A2aVersion = {
  number: '0.3',
  methods: {
    send: 'message/send',
    stream: 'message/stream',
    get: 'tasks/get',
    cancel: 'tasks/cancel',
    subscribe: 'tasks/resubscribe',
    extendedCard: 'agent/getAuthenticatedExtendedCard',
  },
  returnAtOnce: { blocking: false },
  returnAtEnd: { blocking: true },
  writeMessage: asItIs,
  writeTask: asItIs,
  writeEvent: asItIs,
  parts: listOf<Part>(partSchema, { readPlain: plainPart, needsOne: true }),
  task: updates.task,
  event: z.union([
    ofKind('artifact-update', updates.artifactUpdate),
    ofKind('status-update', updates.statusUpdate),
    ofKind('task', updates.task),
    ofKind('message', updates.message),
  ]),
};
