import { z } from 'zod';
import { invalidField } from '../contract/problem.js';
import type { Page } from '../contract/schemas/index.js';

/** A time in a cursor, in milliseconds. */
export const cursorTime = z
  .int()
  .min(0)
  .max(Date.UTC(9999, 11, 31));

/** The cursor of a list that is in order of time, and then of id. */
export const timeAndId = z.tuple([cursorTime, z.string()]);

export function encodeCursor(key: unknown): string {
  return Buffer.from(JSON.stringify(key)).toString('base64url');
}

export function decodeCursor<Key>(schema: z.ZodType<Key>, cursor?: string): Key | undefined {
  if (cursor === undefined) return undefined;
  try {
    return schema.parse(JSON.parse(Buffer.from(cursor, 'base64url').toString()));
  } catch {
    throw invalidField('cursor', 'expected the `next` of an earlier page of this list');
  }
}

/** A page from up to `limit` + 1 rows; the extra one only shows that there is more. */
export function toPage<Row>(rows: Row[], limit: number, keyOf: (row: Row) => unknown): Page<Row> {
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return {
    items: rows.slice(0, limit),
    next: last === undefined ? null : encodeCursor(keyOf(last)),
  };
}

export interface Paging {
  limit: number;
  cursor?: string;
}

/** Every page from `cursor` on, each read only when it is asked for. */
export async function* allPages<Item>(
  read: (paging: Paging) => Promise<Page<Item>>,
  cursor?: string,
): AsyncGenerator<Item[]> {
  do {
    const { items, next } = await read({ limit: 1000, cursor });
    yield items;
    cursor = next ?? undefined;
  } while (cursor !== undefined);
}
