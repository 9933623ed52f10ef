// PostgreSQL's binary format for arrays. Neither side escapes or parses anything, which matters
// most for task bodies: as text they are escaped twice over.

import { Pieces } from '../json/pieces.js';

// The server checks the OIDs of built-in types only, so this stands for any of our own.
const ANY_USER_TYPE = 16_384;
const OID = { bool: 16, int8: 20, int4: 23, text: 25, timestamptz: 1184, uuid: 2950 };
/** Text that is compared by its bytes, as the tables' indexed columns are. */
export const C_TEXT = 'text COLLATE "C"';
const HEADER_BYTES = 20;
const POSTGRES_EPOCH = Date.UTC(2000, 0, 1);

type Read<Row, Context, Result> = (row: Row, context: Context) => Result | null | undefined;

/** A field's SQL type, and how to read its value. An array of records is given already encoded. */
type Field<Row, Context> =
  | ['text' | typeof C_TEXT | 'uuid', Read<Row, Context, string>]
  | ['int4' | 'int8' | 'timestamptz', Read<Row, Context, number>]
  | [`versioned.${string}[]`, Read<Row, Context, Buffer>]
  | ['bool', Read<Row, Context, boolean>];

export type WireValue = string | Buffer | Pieces | null | undefined;

type Value = string | Buffer | number | boolean | null | undefined;

/** For whole numbers that a double holds. */
function writeInt8(out: Buffer, at: number, value: number): number {
  out.writeInt32BE(Math.floor(value / 2 ** 32), at);
  return out.writeInt32BE(value | 0, at + 4) - at;
}

/** Writes the value at `at` and returns its length in bytes. */
function writeValue(out: Buffer, at: number, oid: number, value: Value): number {
  switch (oid) {
    case OID.text:
      return out.write(value as string, at);
    case OID.uuid:
      return out.write((value as string).replaceAll('-', ''), at, 'hex');
    case OID.bool:
      return out.writeUInt8(Number(value), at) - at;
    case OID.int4:
      return out.writeInt32BE(value as number, at) - at;
    case OID.int8:
      return writeInt8(out, at, value as number);
    case OID.timestamptz:
      return writeInt8(out, at, ((value as number) - POSTGRES_EPOCH) * 1000);
    default:
      return (value as Buffer).copy(out, at);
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
 * A header, and then each value after its length, as arrays and statements carry them. A value
 * that is Pieces is not copied.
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
      const length = writeValue(
        out,
        at + 4,
        typeof value === 'string' ? OID.text : ANY_USER_TYPE,
        value,
      );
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

function oidOf(type: string): number {
  return type === C_TEXT ? OID.text : (OID[type as keyof typeof OID] ?? ANY_USER_TYPE);
}

/** A composite type. Its SQL and its encoding come from one list of fields, so they cannot differ. */
export class RecordType<Row, Context = void> {
  /** The CREATE TYPE statement, for SqlFunctions. */
  readonly sql: string;
  private readonly fields: { oid: number; read: Read<Row, Context, Value> }[];

  constructor(name: string, fields: Record<string, Field<Row, Context>>) {
    const columns = Object.entries(fields).map(([column, [type]]) => `${column} ${type}`);
    this.sql = `CREATE TYPE versioned.${name} AS (${columns.join(', ')});`;
    this.fields = Object.values(fields).map(([type, read]) => ({ oid: oidOf(type), read }));
  }

  /** The rows as an array of this type. */
  encode(rows: readonly Row[], context: Context): Buffer {
    let size = HEADER_BYTES + rows.length * (8 + this.fields.length * 16);
    const columns = this.fields.map(({ oid, read }) => {
      const values = rows.map((row) => read(row, context));
      for (const value of values) size += roomFor(value);
      return { oid, values };
    });

    const out = Buffer.allocUnsafe(size);
    let at = writeHeader(out, ANY_USER_TYPE, rows.length);
    for (let row = 0; row < rows.length; row++) {
      const recordStart = at;
      at = out.writeInt32BE(columns.length, at + 4);
      for (const { oid, values } of columns) {
        const value = values[row];
        const isNull = value === null || value === undefined;
        const length = isNull ? -1 : writeValue(out, at + 8, oid, value);
        out.writeInt32BE(oid, at);
        at = out.writeInt32BE(length, at + 4) + Math.max(length, 0);
      }
      out.writeInt32BE(at - recordStart - 4, recordStart);
    }
    return out.subarray(0, at);
  }
}
