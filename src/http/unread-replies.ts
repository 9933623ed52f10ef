import type { FastifyReply } from 'fastify';
import { Holdings } from './holdings.js';

const BUDGET_BYTES = 256 * 1024 * 1024;

// Memory is the process's, so one budget covers every listener and protocol.
const unread = new Holdings();

/**
 * Counts a large reply until its client has taken it. Others are cut off to make room, since a
 * small request can ask for a large task and then never read it.
 */
export function holdUntilRead({ raw, request }: FastifyReply, bytes: number): void {
  while (unread.totalBytes > 0 && unread.totalBytes + bytes > BUDGET_BYTES) unread.cutOne();
  // A refusal can be large too, as it echoes the request's id, and it may have no account.
  unread.add(request.identity?.account ?? '', raw, bytes);
}
