// A tool call's reply is plain JSON, unless its skill reports progress that the caller asked for,
// or asks a question of a caller from before the stateless revision.
// Then it is an event stream, with the result as its last event.

import type { FastifyReply, FastifyRequest } from 'fastify';
import type { LiveTask } from '../../calls/live-task.js';
import { EventStream, hangUpSignal } from '../../platform/http/reply.js';
import { MAX_ID_LENGTH, rpcMessageOf } from '../../platform/http/request-body.js';
import type { JsonObject } from '../../platform/json/json.js';
import { rpcMessage } from '../../wire/json-rpc.js';
import { PROGRESS_METHOD } from '../../wire/progress.js';

type Token = string | number;

const streams = new WeakMap<FastifyReply, EventStream>();

export const acceptsStream = ({ headers }: FastifyRequest): boolean =>
  /text\/event-stream/i.test(headers.accept ?? '');

/** Makes the reply a stream, if it is not one yet. */
export function streamOf(reply: FastifyReply): EventStream {
  const stream = streams.get(reply) ?? new EventStream(reply);
  streams.set(reply, stream);
  return stream;
}

/** The token of a caller that wants progress and can take it. It never goes to a skill. */
export function progressTokenOf(request: FastifyRequest): Token | undefined {
  const { _meta } = rpcMessageOf(request).params as { _meta?: JsonObject };
  const token = _meta?.progressToken;
  // The length is limited because every notification repeats the token.
  const isShortText = typeof token === 'string' && token.length <= MAX_ID_LENGTH;
  if (!isShortText && typeof token !== 'number') return undefined;
  return acceptsStream(request) ? token : undefined;
}

/** Resolves when the call has ended, or its caller has gone. */
export async function sendProgress(reply: FastifyReply, live: LiveTask, progressToken: Token) {
  const hungUp = hangUpSignal(reply);
  try {
    for await (const { progress, total, message } of live.progress(hungUp)) {
      const params = { progressToken, progress, total, message };
      await streamOf(reply).send(rpcMessage({ method: PROGRESS_METHOD, params }));
    }
  } catch (error) {
    if (!hungUp.aborted) throw error;
  }
}

/** Ends the reply with this message if it has become a stream, and says whether it had. */
export function endStream(reply: FastifyReply, message: unknown): boolean {
  const stream = streams.get(reply);
  const end = (): void => stream?.end();
  void stream?.send(message).then(end, end);
  return stream !== undefined;
}
