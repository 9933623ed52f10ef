// How a stretch of a feed is cut into events, and how their size follows what a receiver takes.
import type { CallView } from '../contract/schemas/index.js';
import type { Stretch } from '../metering/ledger/feed-store.js';
import { TIMEOUT_MS, type PostFailure } from './post.js';

export const MOST_ROWS = 500;
const MOST_BYTES = 65_536;
// Room for the type, the timestamp and the brackets around the rows.
const ENVELOPE_BYTES = 100;
// No common server's limit is lower, so a smaller body was refused for some other reason.
const SMALL_BYTES = 8192;
const GROWTH = 1.1;

/** The feed entries of one event. It has no body if they have been purged. */
export interface EventBatch extends Stretch {
  body?: string;
}

export const entryCountOf = ({ after, last }: Stretch): number => last - after;

function callsEvent(rows: string[], last: CallView): string {
  const timestamp = new Date(Date.parse(last.at) + (last.durationMs ?? 0)).toISOString();
  return `{"type":"calls","timestamp":"${timestamp}","data":{"items":[${rows.join()}]}}`;
}

/**
 * `calls` has an element for each place after `after`, undefined where the call has been purged.
 * A row that is too large by itself goes alone and whole, because a shortened bill would be wrong.
 */
export function cutCalls(calls: (CallView | undefined)[], after: number, mostRows: number) {
  const batches: EventBatch[] = [];
  const rows = calls.map((call) => (call ? JSON.stringify(call) : ''));
  let [start, bytes] = [0, ENVELOPE_BYTES];
  const endBatch = (end: number) => {
    const last = calls[end - 1];
    const body = last && callsEvent(rows.slice(start, end), last);
    batches.push({ after: after + start, last: after + end, body });
    [start, bytes] = [end, ENVELOPE_BYTES];
  };
  for (const [index, row] of rows.entries()) {
    const rowBytes = Buffer.byteLength(row) + 1;
    const isFull = index - start >= mostRows || bytes + rowBytes > MOST_BYTES;
    const isPurgedAlike = Boolean(calls[index]) === Boolean(calls[start]);
    if (index > start && (isFull || !isPurgedAlike)) endBatch(index);
    bytes += rowBytes;
  }
  endBatch(rows.length);
  return batches;
}

/** The new limit on rows after a full batch was accepted. It stays as it is if the answer was slow. */
export function grownLimit(mostRows: number, tookMs: number): number {
  if (tookMs > TIMEOUT_MS / 2) return mostRows;
  return Math.min(Math.ceil(mostRows * GROWTH), MOST_ROWS);
}

interface Circumstances {
  /** How many attempts failed before this one. */
  failures: number;
  isOvertaken: boolean;
  bytes: number;
  mostRows: number;
}

/** Whether the receiver might accept other events, although it did not accept this one. */
export function mayBeEventsFault({ sign }: PostFailure, { body = '' }: EventBatch): boolean {
  const isLarge = Buffer.byteLength(body) > SMALL_BYTES;
  return sign === 'rejected' || sign === 'too large' || (sign === 'hung up' && isLarge);
}

/** Whether to send a failed batch's rows as smaller events. Weaker signs need more evidence. */
export function shouldSplit({ sign }: PostFailure, circumstances: Circumstances): boolean {
  const { failures, isOvertaken, bytes, mostRows } = circumstances;
  const isLimitLowered = mostRows < MOST_ROWS;
  switch (sign) {
    case 'too large':
    case 'too slow':
      return true;
    // Some servers hang up on a large body, but one reset may be only a stale connection.
    case 'hung up':
      return failures >= 1 || isLimitLowered;
    // An error handler may turn a body parser's 413 into a 400 or 500. And if later events are
    // accepted, splitting finds the row at fault, so that the others are not dropped with it.
    case 'rejected':
      return failures >= 2 && (bytes > SMALL_BYTES || isOvertaken);
    default:
      return false;
  }
}
