// How far a skill has come, and MCP's notification of it.

import { z } from 'zod';
import { ExactNumber, isJsonObject, type JsonObject } from '../platform/json/json.js';

/** Only an MCP tool gives figures. */
export interface Progress {
  progress?: number;
  total?: number;
  message?: string;
  /** The message is a piece of the answer, and goes on in the next such report. */
  isPiece?: true;
}

export const PROGRESS_METHOD = 'notifications/progress';

// An odd field is left out: progress never fails a call.
const figure = z
  .preprocess((value) => (value instanceof ExactNumber ? Number(value.literal) : value), z.number())
  .optional()
  .catch(undefined);

const progressParams = z.object({
  progressToken: z.string(),
  progress: figure,
  total: figure,
  message: z.string().optional().catch(undefined),
});

/** What a server's message reports, if it is a notification of progress. */
export function progressIn({ method, params }: JsonObject) {
  return method === PROGRESS_METHOD ? progressParams.safeParse(params).data : undefined;
}

export function withProgressToken(params: JsonObject, progressToken: string): JsonObject {
  return { ...params, _meta: { ...(isJsonObject(params._meta) && params._meta), progressToken } };
}
