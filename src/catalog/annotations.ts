import type { JsonObject } from '../platform/json/json.js';

interface Marks {
  readOnly?: boolean;
  destructive?: boolean;
}

/**
 * A tool's annotations, with the file's `readOnly` and `destructive` in place of its own hints.
 * Setting either to true withdraws an opposite hint, since no tool is both.
 */
export function withMarks(annotations: JsonObject | undefined, { readOnly, destructive }: Marks) {
  if (readOnly === undefined && destructive === undefined) return annotations;
  const marked = { ...annotations };
  if (readOnly && marked.destructiveHint) marked.destructiveHint = false;
  if (destructive && marked.readOnlyHint) marked.readOnlyHint = false;
  if (readOnly !== undefined) marked.readOnlyHint = readOnly;
  if (destructive !== undefined) marked.destructiveHint = destructive;
  return marked;
}
