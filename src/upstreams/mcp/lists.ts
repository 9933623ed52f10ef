// Reads a server's paginated lists. They are held in memory, and their cursors may never end.

import { z } from 'zod';
import { weigh } from '../../platform/json/json.js';
import { METHOD_NOT_FOUND } from '../../wire/json-rpc.js';
import { listOf, optional } from '../../wire/parts.js';
import { SkillFailure } from '../failure.js';
import type { Requester } from '../skill.js';
import { boundedId, readShape, RpcError } from '../transport/reply.js';

const MAX_PAGES = 200;
const MAX_LIST_MIB = 64;

/** The method of each list, by the key under which its result has the items. */
const LIST_METHODS = {
  tools: 'tools/list',
  prompts: 'prompts/list',
  resources: 'resources/list',
  resourceTemplates: 'resources/templates/list',
};

export type ListName = keyof typeof LIST_METHODS;

export const isUnknownMethod = (error: unknown): boolean =>
  error instanceof RpcError && error.code === METHOD_NOT_FOUND;

const page = z.object({ items: listOf(z.unknown()), nextCursor: optional(z.string()) });

async function pageOf(request: Requester, list: ListName, cursor: string | undefined) {
  try {
    const result = await request(LIST_METHODS[list], { cursor });
    return readShape(page, { items: result[list], nextCursor: result.nextCursor });
  } catch (error) {
    // An empty cursor is a cursor, but some servers mean the end by it, and refuse to get it back.
    if (cursor === '' && error instanceof RpcError) return { items: [], nextCursor: undefined };
    throw error;
  }
}

/** The items of a list as the server wrote them, page by page. */
export async function* itemsOf(request: Requester, list: ListName): AsyncGenerator<unknown> {
  const cursors = new Set<string | undefined>();
  let cursor: string | undefined;
  let bytes = 0;
  // The list ends with no cursor, or with one that leads in a circle.
  while (!cursors.has(cursor)) {
    if (cursors.add(cursor).size > MAX_PAGES) {
      throw new SkillFailure(`the list of ${list} has over ${MAX_PAGES} pages`);
    }
    const { items, nextCursor } = await pageOf(request, list, cursor);
    bytes += weigh(items);
    if (bytes > MAX_LIST_MIB * 2 ** 20) {
      throw new SkillFailure(`the list of ${list} takes over ${MAX_LIST_MIB} MiB`);
    }
    yield* items;
    cursor = boundedId('cursor', nextCursor);
  }
}
