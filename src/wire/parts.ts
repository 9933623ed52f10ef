// The content that every protocol translates to and from. Each protocol's own shapes are in a
// folder here, written once for callers and for services. Nothing in wire/ does any I/O.

import { z } from 'zod';
import { isJsonObject, type JsonObject } from '../platform/json/json.js';
import { fileSchema, type FileContent } from './files.js';

export interface FilePart {
  kind: 'file';
  file: FileContent;
  metadata?: JsonObject;
}

export type Part =
  | { kind: 'text'; text: string; metadata?: JsonObject }
  | { kind: 'data'; data: JsonObject; metadata?: JsonObject }
  | FilePart;

/** The key of a skill's `replyHeaders`, in the metadata of its answer's first part. */
export const REPLY_HEADERS = 'ostiary/headers';

export interface Message {
  messageId: string;
  parts: Part[];
  metadata?: JsonObject;
}

export interface Artifact {
  name?: string;
  parts: Part[];
  /** Adjacent text parts are pieces of one streamed text, to be joined when they are read. */
  isStreamedInPieces?: true;
}

/** Passes an object through untouched; z.record would copy it and drop a `__proto__` key. */
export const jsonObject = z.custom<JsonObject>(isJsonObject, 'expected an object');

/** An optional field, where null counts as absent. */
export function optional<T extends z.ZodType>(schema: T) {
  return schema.nullish().transform((value) => value ?? undefined);
}

interface ListOptions<T> {
  /** A shortcut for the usual items. It must agree with the schema on those that it takes. */
  readPlain?: (value: unknown) => T | undefined;
  needsOne?: boolean;
}

/**
 * A list that is read only up to its first bad item; z.array describes every one, which takes a
 * second for a megabyte of them.
 */
export function listOf<T>(item: z.ZodType<T>, { readPlain, needsOne }: ListOptions<T> = {}) {
  return z.transform((values: unknown, context): T[] => {
    if (!Array.isArray(values) || (needsOne && values.length === 0)) {
      const message = needsOne ? 'expected a list of at least one' : 'expected a list';
      context.issues.push({ code: 'custom', input: values, message });
      return z.NEVER;
    }
    const items: T[] = [];
    for (const value of values) {
      const plain = readPlain?.(value);
      if (plain !== undefined) {
        items.push(plain);
        continue;
      }
      const { success, data, error } = item.safeParse(value);
      if (!success) {
        for (const { path, message } of error.issues) {
          context.issues.push({
            code: 'custom',
            input: value,
            path: [items.length, ...path],
            message,
          });
        }
        return z.NEVER;
      }
      items.push(data);
    }
    return items;
  });
}

export const partSchema = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('text'), text: z.string(), metadata: optional(jsonObject) }),
  z.object({ kind: z.literal('data'), data: jsonObject, metadata: optional(jsonObject) }),
  z.object({ kind: z.literal('file'), file: fileSchema, metadata: optional(jsonObject) }),
]);

export function plainPart(value: unknown): Part | undefined {
  if (!isJsonObject(value) || value.metadata !== undefined) return undefined;
  const { kind, text, data } = value;
  if (kind === 'text' && typeof text === 'string') return { kind, text };
  return kind === 'data' && isJsonObject(data) ? { kind, data } : undefined;
}

/** A data part holds an object, so any other value goes under the key `value`. */
export function dataPart(value: unknown): Part {
  return { kind: 'data', data: isJsonObject(value) ? value : { value } };
}

export const partList = listOf<Part>(partSchema, { readPlain: plainPart });
