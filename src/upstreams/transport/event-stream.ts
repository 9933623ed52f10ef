// Server-sent events, from a reply's bytes.

import { createParser, type EventSourceMessage } from 'eventsource-parser';
import type { DecoderStream } from 'iconv-lite';
import { parseJsonObject } from '../../platform/json/json.js';
import { textDecoder } from './decoding.js';
import { malformed } from '../failure.js';

const MAX_HEARTBEAT_LENGTH = 2 ** 14;
const ALWAYS_READ = /^message$|error|fail|abort|exception/i;
const CONTENT_KEYS = ['parts', 'result', 'error'];

/** Heartbeats go by many names, so any named event is one unless it holds an answer or a fault. */
function isHeartbeat({ event, data }: EventSourceMessage): boolean {
  if (!event || ALWAYS_READ.test(event) || data.length > MAX_HEARTBEAT_LENGTH) return false;
  const fields = parseJsonObject(data) ?? {};
  return CONTENT_KEYS.every((key) => fields[key] == null);
}

interface EventListeners {
  /** Takes the `data` of each event but heartbeats. */
  onData?: (data: string) => void;
  /** Takes the data and name of every event. */
  onAnyData?: (data: string, name?: string) => void;
}

/** Returns a function that takes each chunk. Call it with none when the stream ends. */
export function eventReader(
  contentType: string,
  { onData, onAnyData }: EventListeners,
): (chunk?: Buffer) => void {
  let isEnding = false;
  let decoder: DecoderStream | undefined;
  const parser = createParser({
    onEvent(event) {
      if (event.data === '') return;
      onAnyData?.(event.data, event.event);
      if (onData && !isHeartbeat(event)) onData(event.data);
    },
    onError() {
      if (isEnding) throw malformed('the stream ended in the middle of a line');
    },
  });
  return (chunk) => {
    isEnding = chunk === undefined;
    decoder ??= textDecoder(contentType, chunk ?? Buffer.alloc(0));
    let text: string;
    try {
      // A last event with no blank line after it is passed on too: if cut, it will not parse.
      text = chunk ? decoder.write(chunk) : `${decoder.end() ?? ''}\n\n`;
    } catch {
      throw malformed('the stream is not text in its declared charset (UTF-8 if it has none)');
    }
    parser.feed(text);
  };
}
