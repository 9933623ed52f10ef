import type { FastifyReply } from 'fastify';
import { temporarilyUnavailable } from '../errors/gateway-error.js';
import { Holdings } from './holdings.js';

const BYTES_PER_ACCOUNT = 128 * 1024 * 1024;
const BUDGET_BYTES = 4 * BYTES_PER_ACCOUNT;

// Memory is the process's, so one budget covers every protocol.
const unanswered = new Holdings();

/** Counts a large request until it is answered. Throws if there is no room for it. */
export function holdUntilAnswered({ raw, request }: FastifyReply, bytes: number): void {
  const { account } = request.identity;
  const isOverShare = unanswered.bytesOf(account) + bytes > BYTES_PER_ACCOUNT;
  if (isOverShare || unanswered.totalBytes + bytes > BUDGET_BYTES) {
    throw temporarilyUnavailable('the gateway is overloaded');
  }
  unanswered.add(account, raw, bytes);
}
