import type { FastifyReply } from 'fastify';
import { stringifyJson } from '../json/json.js';
import { LARGE_BYTES } from './holdings.js';
import { holdUntilRead } from './unread-replies.js';

/** A client that takes nothing of its reply for this long is cut off, and the reply freed. */
export const STALLED_READER_MS = 60_000;

export function sendJsonText(reply: FastifyReply, status: number, json: string): void {
  if (json.length > LARGE_BYTES) {
    reply.raw.setTimeout(STALLED_READER_MS);
    holdUntilRead(reply, json.length);
  }
  void reply.code(status).header('content-type', 'application/json; charset=utf-8').send(json);
}

export function sendJson(reply: FastifyReply, status: number, body: unknown): void {
  sendJsonText(reply, status, stringifyJson(body));
}

/** Aborts when the client hangs up. */
export function hangUpSignal({ raw }: FastifyReply): AbortSignal {
  if (raw.destroyed) return AbortSignal.abort();
  const controller = new AbortController();
  raw.once('close', () => controller.abort());
  return controller.signal;
}
