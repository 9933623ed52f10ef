// Reading other people's JSON, in which a value of the wrong type counts as empty.

import { isJsonObject, type JsonObject } from './json.js';

export const asList = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export const asObject = (value: unknown): JsonObject => (isJsonObject(value) ? value : {});

export const asEntries = (value: unknown): [string, unknown][] => Object.entries(asObject(value));

/** Reads a property, but never an inherited one such as `constructor`. */
export function ownValue<Value>(object: Record<string, Value>, key: string): Value | undefined {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}
