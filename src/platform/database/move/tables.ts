import type pg from 'pg';

export interface TableColumn {
  /** Quoted for SQL. */
  name: string;
  type: string;
  sequence: string | null;
}

export interface Table {
  /** Quoted for SQL. */
  name: string;
  columns: TableColumn[];
}

/** Ostiary's tables, from the catalog, so that a later migration's are copied too. */
export async function listTables(client: pg.ClientBase): Promise<Table[]> {
  const { rows } = await client.query<Table>(`
    SELECT quote_ident(relname) AS name,
           json_agg(json_build_object(
             'name', quote_ident(attname),
             'type', format_type(atttypid, atttypmod),
             'sequence', pg_get_serial_sequence(quote_ident(relname), attname)
           ) ORDER BY attnum) AS columns
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
      AND relname <> '_prisma_migrations'
      AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    GROUP BY relname ORDER BY relname`);
  return rows;
}

export async function countRows(client: pg.ClientBase, table: Table): Promise<number> {
  const { rows } = await client.query<{ count: string }>(`SELECT count(*) FROM ${table.name}`);
  return Number(rows[0]!.count);
}

const PAGES_PER_SCAN = 128;
const BATCH_BYTES = 4 * 1024 * 1024;

/** Copies a table that nobody is writing to, a few megabytes at a time, every value as text. */
export async function copyTable(
  source: pg.ClientBase,
  target: pg.ClientBase,
  table: Table,
): Promise<void> {
  const list = (format: (column: Table['columns'][number], index: number) => string) =>
    table.columns.map(format).join(', ');
  const select = `
    SELECT ${list(({ name }) => `${name}::text`)} FROM ${table.name} WHERE ctid = ANY($1::tid[])`;
  const insert = `
    INSERT INTO ${table.name} (${list(({ name }) => name)}) OVERRIDING SYSTEM VALUE
    SELECT ${list(({ name, type }) => `${name}::${type}`)}
    FROM unnest(${list((_, index) => `$${index + 1}::text[]`)}) AS batch(${list(({ name }) => name)})`;

  for await (const places of batchesOf(source, table)) {
    const query = { text: select, values: [places], rowMode: 'array' as const };
    const { rows } = await source.query<(string | null)[]>(query);
    const columns = table.columns.map((_, index) => rows.map((row) => row[index]));
    await target.query(insert, columns);
  }
  await copySequences(source, target, table);
}

/** The rows' ctids, in groups by size: one task may be larger than ten thousand ledger rows. */
async function* batchesOf(source: pg.ClientBase, table: Table): AsyncGenerator<string[]> {
  const { rows: sizes } = await source.query<{ pages: number }>(
    "SELECT (pg_relation_size($1) / current_setting('block_size')::int)::int AS pages",
    [table.name],
  );
  // The length of a long text is known without reading it.
  const lengths = table.columns.map(({ name }) => `coalesce(octet_length(${name}::text), 0)`);
  const scan = `
    SELECT ctid AS place, ${lengths.join(' + ')} AS bytes FROM ${table.name}
    WHERE ctid >= $1 AND ctid < $2`;

  let places: string[] = [];
  let total = 0;
  for (let page = 0; page < sizes[0]!.pages; page += PAGES_PER_SCAN) {
    const range = [`(${page},0)`, `(${page + PAGES_PER_SCAN},0)`];
    const { rows } = await source.query<{ place: string; bytes: number }>(scan, range);
    for (const { place, bytes } of rows) {
      places.push(place);
      total += bytes;
      if (total < BATCH_BYTES) continue;
      yield places;
      places = [];
      total = 0;
    }
  }
  if (places.length > 0) yield places;
}

async function copySequences(source: pg.ClientBase, target: pg.ClientBase, table: Table) {
  for (const { sequence } of table.columns) {
    if (sequence === null) continue;
    const text = `SELECT last_value, is_called FROM ${sequence}`;
    const { rows } = await source.query<[string, boolean]>({ text, rowMode: 'array' });
    await target.query('SELECT setval($1, $2, $3)', [sequence, ...rows[0]!]);
  }
}
