import { z } from 'zod';
import { isJsonObject, type JsonObject } from '../json/json.js';
import type { Part } from './task.js';

/** Passes an object through untouched; z.record would copy it and drop a `__proto__` key. */
export const jsonObject = z.custom<JsonObject>(isJsonObject, 'expected an object');

/** An optional field, where null counts as absent. */
export function optional<T extends z.ZodType>(schema: T) {
  return schema.nullish().transform((value) => value ?? undefined);
}

export const partSchema: z.ZodType<Part> = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('text'), text: z.string(), metadata: optional(jsonObject) }),
  z.object({ kind: z.literal('data'), data: jsonObject, metadata: optional(jsonObject) }),
]);
