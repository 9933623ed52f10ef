// PostgreSQL's binary format for arrays. Neither side escapes or parses anything, which matters
// most for task bodies: as text they are escaped twice over.

import { Pieces } from '../json/pieces.js';

// The server checks the OIDs of built-in types only, so this stands for any of our own.
const ANY_USER_TYPE = 16_384;
const OID = {
  bool: 16,
  int8: 20,
  int4: 23,
  text: 25,
  timestamptz: 1184,
  uuid: 2950,
  records: ANY_USER_TYPE,
};
const HEADER_BYTES = 20;
const POSTGRES_EPOCH = Date.UTC(2000, 0, 1);

export type Field<Row> =
  | [type: 'text' | 'uuid', read: (row: Row) => string | null | undefined]
  | [type: 'int4' | 'int8' | 'timestamptz', read: (row: Row) => number | null | undefined]
  | [type: 'records', read: (row: Row) => Buffer | null]
  | [type: 'bool', read: (row: Row) => boolean | undefined];

export type WireValue = string | Buffer | Pieces | null | undefined;

type Value = string | Buffer | number | boolean | null | undefined;

// Up to this length, a loop is quicker than a call into Node.
const SHORT_TEXT = 64;
const DASH = 0x2d;

function writeText(out: Buffer, at: number, text: string): number {
  if (text.length > SHORT_TEXT) return out.write(text, at);
  for (let next = 0; next < text.length; next++) {
    const code = text.charCodeAt(next);
    if (code > 0x7f) return out.write(text, at);
    out[at + next] = code;
  }
  return text.length;
}

/** The value of a hex digit, in either case. */
const digitOf = (code: number): number => (code & 0xf) + 9 * (code >> 6);

function writeUuid(out: Buffer, at: number, uuid: string): number {
  let length = 0;
  for (let next = 0; next < uuid.length; next += 2) {
    if (uuid.charCodeAt(next) === DASH) next++;
    out[at + length++] = 16 * digitOf(uuid.charCodeAt(next)) + digitOf(uuid.charCodeAt(next + 1));
  }
  return length;
}

/** For whole numbers that a double holds. A BigInt would cost more than the rest of its row. */
function writeInt8(out: Buffer, at: number, value: number): number {
  out.writeInt32BE(Math.floor(value / 2 ** 32), at);
  return out.writeInt32BE(value | 0, at + 4) - at;
}

/** Writes the value at `at` and returns its length in bytes. */
function writeValue(out: Buffer, at: number, type: keyof typeof OID, value: Value): number {
  switch (type) {
    case 'text':
      return writeText(out, at, value as string);
    case 'records':
      return (value as Buffer).copy(out, at);
    case 'uuid':
      return writeUuid(out, at, value as string);
    case 'bool':
      return out.writeUInt8(Number(value), at) - at;
    case 'int4':
      return out.writeInt32BE(value as number, at) - at;
    case 'int8':
      return writeInt8(out, at, value as number);
    case 'timestamptz':
      return writeInt8(out, at, ((value as number) - POSTGRES_EPOCH) * 1000);
  }
}

/** Counting the bytes of a short string costs more than allowing for the worst case. */
function roomFor(value: Value | Pieces): number {
  if (typeof value !== 'string') return value instanceof Buffer ? value.length : 0;
  return value.length < 256 ? value.length * 3 : Buffer.byteLength(value);
}

function writeHeader(out: Buffer, elementType: number, length: number): number {
  // Dimensions, whether an element is null, element type, length, and first index.
  return [1, 0, elementType, length, 1].reduce((at, word) => out.writeInt32BE(word, at), 0);
}

/**
 * A header, and then each value after its length, as arrays and statements carry them. What comes
 * in pieces is not copied.
 */
export function withLengths(header: Buffer, values: WireValue[]): Pieces {
  let size = header.length + 4 * values.length;
  for (const value of values) size += roomFor(value);
  const out = Buffer.allocUnsafe(size);
  const buffers: Buffer[] = [];
  let start = 0;
  let at = header.copy(out);
  for (const value of values) {
    if (value instanceof Pieces) {
      at = out.writeInt32BE(value.length, at);
      buffers.push(out.subarray(start, at));
      for (const buffer of value.buffers) buffers.push(buffer);
      start = at;
    } else if (value === null || value === undefined) {
      at = out.writeInt32BE(-1, at);
    } else {
      const length = writeValue(out, at + 4, typeof value === 'string' ? 'text' : 'records', value);
      at = out.writeInt32BE(length, at) + length;
    }
  }
  if (at > start) buffers.push(out.subarray(start, at));
  return new Pieces(buffers);
}

export function encodeTexts(texts: (string | Pieces | undefined)[]): Pieces {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  writeHeader(header, OID.text, texts.length);
  return withLengths(header, texts);
}

export function encodeRecords<Row>(fields: Field<Row>[], rows: readonly Row[]): Buffer {
  let size = HEADER_BYTES + rows.length * (8 + fields.length * 16);
  const columns = fields.map(([type, read]) => {
    const values = rows.map<Value>(read);
    for (const value of values) size += roomFor(value);
    return { type, oid: OID[type], values };
  });

  const out = Buffer.allocUnsafe(size);
  let at = writeHeader(out, ANY_USER_TYPE, rows.length);
  for (let row = 0; row < rows.length; row++) {
    const recordStart = at;
    at = out.writeInt32BE(fields.length, at + 4);
    for (const { type, oid, values } of columns) {
      const value = values[row];
      const isNull = value === null || value === undefined;
      const length = isNull ? -1 : writeValue(out, at + 8, type, value);
      out.writeInt32BE(oid, at);
      at = out.writeInt32BE(length, at + 4) + Math.max(length, 0);
    }
    out.writeInt32BE(at - recordStart - 4, recordStart);
  }
  return out.subarray(0, at);
}
