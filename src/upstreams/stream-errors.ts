// Detects an error at the end of a stream, which a service reports in the body after sending 200.

import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { isJsonObject } from '../platform/json/json.js';
import type { Part } from '../wire/parts.js';
import { tokensInEvent } from './billing/token-estimate.js';
import { SkillFailure } from './failure.js';
import { parseOrKeep } from './transport/json-stream.js';
import type { Reply } from './transport/reply.js';

const JSON_LINES = /ndjson|jsonl|json-lines/i;
const ERROR_EVENT = /^(error|response\.(failed|error))$/i;
// An error may be followed by a few closing events, such as `[DONE]`.
const LAST_EVENTS = 5;

/** A row of data may have a field named `error` too, but it has others beside it. */
function isOnlyAnError(item: unknown): item is { error: unknown } {
  return isJsonObject(item) && Boolean(item.error) && Object.keys(item).length === 1;
}

function isErrorEvent(name: string | undefined, event: unknown): boolean {
  const { type, error } = isJsonObject(event) ? event : { type: undefined, error: undefined };
  if ([name, type].some((label) => typeof label === 'string' && ERROR_EVENT.test(label))) {
    return true;
  }
  return Boolean(error);
}

function errorEndingEvents(text: string): string | undefined {
  // Gemini may break off its events with a bare JSON error.
  const bare = text.slice(text.lastIndexOf('\n{') + 1);
  if (bare.startsWith('{') && isOnlyAnError(parseOrKeep(bare))) return bare;

  const lastFirst: EventSourceMessage[] = [];
  const onEvent = (event: EventSourceMessage): void => {
    if (lastFirst.unshift(event) > LAST_EVENTS) lastFirst.pop();
  };
  createParser({ onEvent }).feed(`${text}\n\n`);
  for (const { event: name, data } of lastFirst) {
    const event = parseOrKeep(data);
    if (isErrorEvent(name, event)) return data;
    if (tokensInEvent(event, name, 1) > 0) break;
  }
  return undefined;
}

function errorEndingLines(text: string): string | undefined {
  const lines = text.trimEnd();
  const last = lines.slice(lines.lastIndexOf('\n') + 1);
  return isOnlyAnError(parseOrKeep(last)) ? last : undefined;
}

/** Only Google's form counts, as a list of results may well end with one item's own error. */
function errorEndingList(list: unknown): string | undefined {
  const last: unknown = Array.isArray(list) ? list.at(-1) : undefined;
  if (!isOnlyAnError(last) || !isJsonObject(last.error)) return undefined;
  const { code, message } = last.error;
  return typeof code === 'number' && typeof message === 'string' ? message : undefined;
}

function errorEnding(reply: Reply, body: Part): string | undefined {
  if (body.kind === 'data') return errorEndingList(body.data.value);
  if (body.kind === 'file') return undefined;
  if (reply.isEventStream) return errorEndingEvents(body.text);
  return JSON_LINES.test(reply.type) ? errorEndingLines(body.text) : undefined;
}

/** Throws if `body`, the whole of a 2xx reply, is a stream that ends in an error. */
export function checkEndOfStream(reply: Reply, body: Part): void {
  const words = errorEnding(reply, body);
  if (words !== undefined) throw new SkillFailure('the stream ended in an error').withCause(words);
}
