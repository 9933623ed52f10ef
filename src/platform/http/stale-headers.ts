// Node's HTTP parser has a buffer for each position in a request's list of headers, and frees it
// only when a later request has a header at that position. A client that sends ever shorter lists,
// each ending in a large header, can therefore leave 2 MB in one parser, with or without a token.

import { setMaxIdleHTTPParsers, type IncomingMessage } from 'node:http';
import { createRequire } from 'node:module';
import type { Socket } from 'node:net';

const MAX_STALE_BYTES = 8192;
// Later versions warn when the private module is loaded (DEP0199), and may remove it.
const LAST_NODE_WITH_PRIVATE_POOL = 26;

interface History {
  bytesRead: number;
  mostHeaders: number;
  largestHead: number;
}

const histories = new WeakMap<Socket, History>();

/**
 * Node hands a closed connection's parser, with its buffers, to the next connection. The public
 * `setMaxIdleHTTPParsers` cannot go below one, and one is enough to pass a full parser on. So
 * the pool is turned off through a private module, in the versions of Node that allow that.
 */
export function stopReusingParsers(): void {
  if (parseInt(process.versions.node) > LAST_NODE_WITH_PRIVATE_POOL)
    return setMaxIdleHTTPParsers(1);
  const http = createRequire(import.meta.url)('_http_common') as { parsers: { max: number } };
  http.parsers.max = 0;
}

/**
 * Records a request that is being answered, and returns whether its connection should be closed to
 * free the parser. A client that always sends as many headers keeps its connection, at any size.
 */
export function leavesStaleHeaders(request: IncomingMessage): boolean {
  const { socket, headers, complete } = request;
  let history = histories.get(socket);
  if (!history) histories.set(socket, (history = { bytesRead: 0, mostHeaders: 0, largestHead: 0 }));

  // The size comes from the socket, because Node trims padding from the headers that it shows.
  const { bytesRead } = socket;
  const bodyBytes = complete ? Number(headers['content-length'] ?? 0) : 0;
  history.largestHead = Math.max(history.largestHead, bytesRead - history.bytesRead - bodyBytes);
  history.bytesRead = bytesRead;

  const count = request.rawHeaders.length / 2;
  const stalePositions = history.mostHeaders - count;
  // Trailers use the same buffers, and a chunked body that is still arriving may end in some.
  const mayHaveTrailers = complete ? request.rawTrailers.length > 0 : headers['transfer-encoding'];
  history.mostHeaders = mayHaveTrailers ? Infinity : Math.max(history.mostHeaders, count);
  return stalePositions * history.largestHead > MAX_STALE_BYTES;
}
