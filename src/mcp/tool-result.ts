import type { CallToolResult } from '@modelcontextprotocol/server';
import { stringifyJson } from '../json/json.js';
import type { Task } from '../tasks/task.js';

const textBlock = (text: string) => ({ type: 'text' as const, text });

/** An error that the model is meant to read. */
export function errorResult(text: string, meta?: Record<string, unknown>): CallToolResult {
  return { isError: true, content: [textBlock(text)], _meta: meta };
}

export function toolResult(task: Task): CallToolResult {
  const parts = task.artifacts.flatMap((artifact) => artifact.parts);
  // Data is repeated as text, because many clients show the model nothing else.
  const content = parts.map((part) =>
    textBlock(part.kind === 'text' ? part.text : stringifyJson(part.data)),
  );
  const _meta = { 'ostiary/taskId': task.id };
  if (task.state !== 'completed') {
    const why = textBlock(task.reason ?? `The task was ${task.state}.`);
    return { isError: true, content: [why, ...content], _meta };
  }

  const data = parts.flatMap((part) => (part.kind === 'data' ? [part.data] : []));
  if (data.length === 0) return { content, _meta };
  return { content, structuredContent: data.length === 1 ? data[0] : { items: data }, _meta };
}
