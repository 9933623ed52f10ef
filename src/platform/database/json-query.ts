// A lean query for the ledger, which every call waits for twice. The driver's own query copies its
// values into one buffer, and asks for its columns' description each time; this one does neither.
import type pg from 'pg';
import { withLengths, type WireValue } from './record-array.js';

const BIND = 'B';
const [TEXT_FORMAT, BINARY_FORMAT] = [0, 1];
// No formats are listed for the result, so it comes as text.
const RESULT_FORMATS = Buffer.alloc(2);

export interface JsonStatement {
  /** With a name, each connection parses it only once. */
  name?: string;
  /** It gives one row of one column, which is JSON, void or null. */
  text: string;
  /** A string is in PostgreSQL's text format, and bytes are in its binary one. */
  values: WireValue[];
  timeoutMs?: number;
}

/** The protocol's Bind message, for the unnamed portal. */
function bindMessage({ name = '', values }: JsonStatement): Buffer[] {
  const formats = values.map((value) => (typeof value === 'string' ? TEXT_FORMAT : BINARY_FORMAT));
  const words = [values.length, ...formats, values.length];
  const start = `${BIND}size\0${name}\0`;
  const header = Buffer.allocUnsafe(start.length + 2 * words.length);
  words.reduce((at, word) => header.writeInt16BE(word, at), header.write(start, 'latin1'));
  const { buffers, length } = withLengths(header, values);
  buffers[0]!.writeInt32BE(length + RESULT_FORMATS.length - BIND.length, BIND.length);
  return [...buffers, RESULT_FORMATS];
}

/** The driver calls these methods, and reads and wraps these fields. */
class JsonQuery implements pg.Submittable {
  readonly name?: string;
  readonly text: string;
  readonly query_timeout?: number;
  callback!: (error: Error | null, json?: string | null) => void;
  private json?: string | null;

  constructor(private readonly statement: JsonStatement) {
    ({ name: this.name, text: this.text, timeoutMs: this.query_timeout } = statement);
  }

  submit(connection: pg.Connection): void {
    const { stream, parsedStatements } = connection as pg.Connection & { parsedStatements: object };
    const { name = '', text } = this;
    if (!stream.writable) return;
    stream.cork();
    if (!(name in parsedStatements)) connection.parse({ name, text, types: [] }, true);
    for (const piece of bindMessage(this.statement)) stream.write(piece);
    connection.execute(null, true);
    connection.sync();
    stream.uncork();
  }

  handleDataRow({ fields }: { fields: (string | null)[] }): void {
    this.json = fields[0];
  }

  handleCommandComplete(): void {}

  handleError(error: Error): void {
    this.callback(error);
  }

  /** The statement has committed only once this message arrives. */
  handleReadyForQuery(): void {
    this.callback(null, this.json);
  }
}

type Submitter = (query: JsonQuery, callback: JsonQuery['callback']) => unknown;

export async function queryJson<Result>(
  client: pg.Pool | pg.PoolClient,
  statement: JsonStatement,
): Promise<Result | null> {
  const json = await new Promise<string | null | undefined>((resolve, reject) => {
    const query = new JsonQuery(statement);
    (client.query as Submitter)(query, (error, text) => (error ? reject(error) : resolve(text)));
  });
  return json ? (JSON.parse(json) as Result) : null;
}
