// Finds the JSON-RPC messages in a server's stdout. Servers also write logs and progress bars there,
// with or without a line end, so a line is taken from the start of its first JSON object.

import { isUtf8 } from 'node:buffer';
import { isJsonObject, parseJson, type JsonObject } from '../../../platform/json/json.js';
import { JsonTooDeepError } from '../../../platform/json/scan.js';
import { SMALL_BYTES } from '../../../platform/memory/request-memory.js';
import { MAX_RPC_DEPTH } from '../../../wire/json-rpc.js';
import { ELICIT_METHOD } from '../../../wire/mcp/elicitation.js';
import { malformed } from '../../failure.js';

// A form may list thousands of choices. It is parsed at once, without waiting for memory.
const MAX_QUESTION_BYTES = 2 ** 20;
const [NEWLINE, RETURN, QUOTE, BACKSLASH, OPEN, CLOSE] = Buffer.from('\n\r"\\{}');
// A response has one large member, its result or error, so its id is near one end or the other.
const END_BYTES = 256;
const OUR_ID = /"id"\s*:\s*"([\da-f-]{36})"/g;
/** An object up to the end of its line. At the end of a chunk, its first key may be yet to come. */
const OBJECT_LINE = /\{[ \t]*(?:"[^\r\n]*|$)/g;
const MESSAGE_KEY = /"(?:id|method)"/;

/** Where the object that ends at `end` starts, or -1. */
function startOfObject(bytes: Buffer, end: number): number {
  let depth = 0;
  let isInString = false;
  for (let at = end - 1; at >= 0; at--) {
    const byte = bytes[at];
    if (byte === QUOTE) {
      let backslashes = 0;
      while (bytes[at - backslashes - 1] === BACKSLASH) backslashes++;
      if (backslashes % 2 === 0) isInString = !isInString;
    } else if (!isInString) {
      if (byte === CLOSE) depth++;
      if (byte === OPEN && --depth === 0) return at;
    }
  }
  return -1;
}

/** The bytes of one line as they arrive. Past its limit, only its two ends are kept. */
export class Line {
  bytes = 0;
  chunks?: Buffer[] = [];
  private head = '';
  private tail = '';

  add(chunk: Buffer, maxBytes: number): this {
    if (this.bytes < END_BYTES) this.head += chunk.toString('latin1', 0, END_BYTES);
    this.tail = (this.tail + chunk.subarray(-END_BYTES).toString('latin1')).slice(-END_BYTES);
    this.bytes += chunk.length;
    if (this.bytes > maxBytes) this.chunks = undefined;
    this.chunks?.push(chunk);
    return this;
  }

  get ids(): string[] {
    return [...`${this.head}\n${this.tail}`.matchAll(OUR_ID)].map(([, id = '']) => id);
  }

  get mayBeRequest(): boolean {
    const ends = `${this.head}${this.tail}`;
    if (this.bytes <= SMALL_BYTES) return ends.includes('"method"');
    return this.bytes <= MAX_QUESTION_BYTES && ends.includes(ELICIT_METHOD);
  }

  /** Its last JSON object, if there is noise before or after that. */
  withoutNoise(): Line | undefined {
    const whole = Buffer.concat(this.chunks ?? []);
    const end = whole.lastIndexOf('}') + 1;
    const start = startOfObject(whole, end);
    if (start === -1 || end - start === whole.length) return undefined;
    return new Line().add(whole.subarray(start, end), Infinity);
  }

  /** Its message, if it has one. */
  message(): JsonObject | undefined {
    const bytes = Buffer.concat(this.chunks ?? []);
    try {
      const message = parseJson(bytes.toString(), MAX_RPC_DEPTH);
      if (isUtf8(bytes)) return isJsonObject(message) ? message : undefined;
    } catch (error) {
      if (error instanceof JsonTooDeepError) throw malformed(error.message);
      return this.withoutNoise()?.message();
    }
    throw malformed('the reply is not UTF-8 text');
  }
}

/** A progress bar ends its lines with a carriage return alone. */
function endOfLine(chunk: Buffer): number {
  const ends = [chunk.indexOf(NEWLINE!), chunk.indexOf(RETURN!)].filter((at) => at !== -1);
  return Math.min(chunk.length, ...ends);
}

export class LineSplitter {
  /** The line whose end has not arrived yet. */
  unfinished?: Line;

  /** The lines that end in this chunk and may hold a message, each with the offset of its end. */
  *split(chunk: Buffer, maxBytes: number): Generator<[Line, number]> {
    let offset = 0;
    if (this.unfinished) {
      offset = endOfLine(chunk);
      const line = this.unfinished.add(chunk.subarray(0, offset), maxBytes);
      if (offset === chunk.length) return;
      this.unfinished = undefined;
      yield [line, offset];
    }
    for (const { 0: text, index } of chunk.toString('latin1', offset).matchAll(OBJECT_LINE)) {
      const [start, end] = [offset + index, offset + index + text.length];
      if (end < chunk.length && !MESSAGE_KEY.test(text)) continue;
      const line = new Line().add(chunk.subarray(start, end), maxBytes);
      if (end < chunk.length) yield [line, end];
      else this.unfinished = line;
    }
  }
}
