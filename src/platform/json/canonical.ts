// The JSON that retry and approval keys are hashes of. Those keys are stored, so it must not change.
// It is written directly, as building the lists that it describes costs more than the rest of a call.

import { ExactNumber, isJsonObject, type JsonObject } from './json.js';

// Text is turned into bytes at this length, while the many strings that make it up are still young.
const CHUNK_LENGTH = 16_384;
// eslint-disable-next-line no-control-regex -- JSON escapes these
const MAY_NEED_ESCAPES = /["\\\0-\x1f\ud800-\udfff]/;

/** Marks content in which the order of keys does not matter. Its containers become tagged lists. */
export class Unordered {
  constructor(readonly content: unknown) {}
}

/** An object's keys, and the same sorted, each with the text that comes before its value. */
interface Shape {
  keys: string[];
  fields: { key: string; opening: string }[];
}

const quoted = (text: string): string =>
  MAY_NEED_ESCAPES.test(text) ? JSON.stringify(text) : `"${text}"`;

class Writer {
  readonly chunks: Buffer[] = [];
  text = '';
  /** The last shape at each depth. Rows share one, so their keys are sorted only once. */
  private readonly shapes: Shape[] = [];

  write(value: unknown): void {
    if (value instanceof Unordered) return this.writeContent(value.content, 0);
    if (!Array.isArray(value)) return this.writeContent(value, 0);
    this.text += '[';
    for (const [index, item] of value.entries()) {
      if (index > 0) this.text += ',';
      this.write(item);
    }
    this.text += ']';
  }

  private writeContent(value: unknown, depth: number): void {
    if (typeof value === 'string') this.text += quoted(value);
    else if (typeof value === 'number' || typeof value === 'boolean') this.text += String(value);
    else if (value instanceof ExactNumber) this.text += `["number","${value.literal}"]`;
    else if (Array.isArray(value)) this.writeList(value, depth);
    else if (isJsonObject(value)) this.writeMap(value, depth);
    else this.text += 'null';
    if (this.text.length < CHUNK_LENGTH) return;
    this.chunks.push(Buffer.from(this.text));
    this.text = '';
  }

  private writeList(list: unknown[], depth: number): void {
    this.text += '["list"';
    for (const item of list) {
      this.text += ',';
      this.writeContent(item, depth + 1);
    }
    this.text += ']';
  }

  private writeMap(map: JsonObject, depth: number): void {
    this.text += '["map"';
    for (const { key, opening } of this.shapeOf(map, depth).fields) {
      this.text += opening;
      this.writeContent(map[key], depth + 1);
      this.text += ']';
    }
    this.text += ']';
  }

  private shapeOf(map: JsonObject, depth: number): Shape {
    const keys = Object.keys(map);
    const last = this.shapes[depth];
    if (last?.keys.length === keys.length && last.keys.every((key, at) => key === keys[at])) {
      return last;
    }
    const fields = keys.toSorted().map((key) => ({ key, opening: `,[${quoted(key)},` }));
    return (this.shapes[depth] = { keys, fields });
  }
}

/** The JSON of nested lists, which may hold Unordered content. A short one comes as one string. */
export function canonicalJson(lists: unknown[]): (Buffer | string)[] {
  const writer = new Writer();
  writer.write(lists);
  return [...writer.chunks, writer.text];
}
