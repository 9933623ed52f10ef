import { createHash } from 'node:crypto';
import { appendFileSync, cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CREATE_TYPES } from '../../src/metering/ledger/record-types.js';
import { SqlFunctions } from '../../src/platform/database/functions.js';
import { ledgerOn } from '../support/ledger.js';
import { describeEachDatabase, describeOnPostgres, open } from '../support/databases.js';
import { queryOnce } from '../support/postgres.js';
import { inParallel } from '../support/servers.js';
import { Host, killHosts } from './support/host.js';

const SQL_TYPES = {
  String: 'text',
  Int: 'integer',
  SmallInt: 'smallint',
  BigInt: 'bigint',
  Float: 'double precision',
  Decimal: 'numeric',
  Boolean: 'boolean',
  Bytes: 'bytea',
  Uuid: 'uuid',
  Date: 'date',
  'Bit(1024)': 'bit(1024)',
  'Timestamptz(3)': 'timestamp(3) with time zone',
};

/** Each column of schema.prisma, described as the query below describes the database's. */
function declaredColumns() {
  const schema = readFileSync('prisma/schema.prisma', 'utf8');
  return [...schema.matchAll(/^model \w+ \{(.*?)^\}/gms)].flatMap(([, model]) => {
    const key = /@@id\(\[(.*?)\]/.exec(model)?.[1].split(', ') ?? [];
    const fields = [...model.matchAll(/^ +(\w+) +(\w+)(\[\]|)(\??)(.*)$/gm)];
    return fields.map(([, field, type, list, optional, attributes]) => ({
      table: /@@map\("(\w+)"/.exec(model)[1],
      column: /@map\("(\w+)"/.exec(attributes)?.[1] ?? field,
      type: SQL_TYPES[/@db\.(\S+)/.exec(attributes)?.[1] ?? type] + list,
      isRequired: !optional,
      hasDefault: attributes.includes('@default'),
      placeInKey: attributes.includes('@id') ? 1 : key.indexOf(field) + 1,
    }));
  });
}

const ACTUAL_COLUMNS = `
  SELECT relname AS table, attname AS column, format_type(atttypid, atttypmod) AS type,
         attnotnull AS "isRequired", atthasdef OR attidentity <> '' AS "hasDefault",
         coalesce(array_position(conkey, attnum), 0) AS "placeInKey"
  FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
  LEFT JOIN pg_constraint ON conrelid = pg_class.oid AND contype = 'p'
  WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND attnum > 0
    AND NOT attisdropped AND relname <> '_prisma_migrations'`;

const byName = (columns) => Object.fromEntries(columns.map((c) => [`${c.table}.${c.column}`, c]));

describeEachDatabase('the schema', (databases) => {
  test('schema.prisma has the columns, types and keys that the migrations make', async () => {
    const { rows } = await (await databases.open()).hotPool.query(ACTUAL_COLUMNS);
    expect(byName(declaredColumns())).toEqual(byName(rows));
  });
});

describeOnPostgres('migrations', (postgres) => {
  afterEach(killHosts);

  test('three replicas that start at once on an empty database run them once', async () => {
    const databaseUrl = await postgres.createDatabase();
    const hosts = await inParallel(3, () => Host.start({ databaseUrl }));

    const names = readdirSync('prisma/migrations').filter((name) => /^\d/.test(name));
    const sql = (name) => readFileSync(`prisma/migrations/${name}/migration.sql`);
    const history = await hosts[0].query(`
      SELECT migration_name AS name, checksum FROM _prisma_migrations
      WHERE finished_at IS NOT NULL ORDER BY migration_name`);
    expect(history).toEqual(
      names.map((name) => ({
        name,
        checksum: createHash('sha256').update(sql(name)).digest('hex'),
      })),
    );
    // A log is whole only once its process has ended.
    await Promise.all(hosts.map((host) => host.close()));
    expect(hosts.filter(({ log }) => log.includes('Migrated the database'))).toHaveLength(1);
  });

  test('eight that start in the same instant all succeed', async () => {
    const databaseUrl = await postgres.createDatabase();
    const databases = await inParallel(8, () => open({ databaseUrl }));
    expect(await databases[0].prisma.gatewayState.count()).toBe(1);
    await Promise.all(databases.map((database) => database.close()));
  });

  test.each([
    [
      /newer release.*9999_later/,
      `INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at)
       VALUES ('id', '', '9999_later', now())`,
    ],
    [/newer release.*job queue/, 'UPDATE bullmq.migration SET min_client_version = 99'],
    [/did not finish/, 'UPDATE _prisma_migrations SET finished_at = NULL'],
  ])('a database is refused with %s', async (message, change) => {
    const databaseUrl = await postgres.createDatabase();
    await (await open({ databaseUrl })).close();
    await queryOnce(databaseUrl, change);
    await expect(open({ databaseUrl })).rejects.toThrow(message);
  });

  test("a migration that fails leaves another program's database as it was", async () => {
    const databaseUrl = await postgres.createDatabase();
    await queryOnce(databaseUrl, 'CREATE TABLE accounts (name text)');
    await expect(open({ databaseUrl })).rejects.toThrow('"accounts" already exists');
    const tables = "SELECT tablename FROM pg_tables WHERE schemaname IN ('public', 'bullmq')";
    expect(await queryOnce(databaseUrl, tables)).toEqual([{ tablename: 'accounts' }]);
  });
});

describeOnPostgres("the ledger's functions", (postgres) => {
  /** A replica whose SQL differs from today's by `edit`. */
  async function replicaWith(database, edit) {
    const folder = mkdtempSync(join(tmpdir(), 'ostiary-sql-'));
    cpSync('src/metering/sql', folder, { recursive: true });
    appendFileSync(join(folder, '9-edit.sql'), edit);
    const ledger = ledgerOn(database);
    ledger.store.functions = new SqlFunctions(
      database.adminPool,
      CREATE_TYPES,
      pathToFileURL(`${folder}/`),
    );
    rmSync(folder, { recursive: true });
    await ledger.store.onModuleInit();
    return ledger;
  }
  const fields = { limits: { hour: 20 } };

  test('two versions run side by side, and share one count', async () => {
    const databaseUrl = await postgres.createDatabase();
    const databases = [await open({ databaseUrl }), await open({ databaseUrl })];
    const old = ledgerOn(databases[0]);
    const { key } = await old.admit(fields, Date.now());
    const edit = `CREATE OR REPLACE FUNCTION versioned.refusal_id(likeness text, clock timestamptz)
                  RETURNS uuid LANGUAGE sql RETURN md5('new')::uuid;`;
    const edited = await replicaWith(databases[1], edit);

    expect(await edited.settle(key, 'completed', Date.now())).toBe(true);
    const verdicts = [];
    for (let call = 0; call < 21; call++) {
      verdicts.push((await [old, edited][call % 2].admit(fields, Date.now())).verdict);
    }
    expect(verdicts).toEqual([...Array(19).fill('admitted'), 'rate_limited', 'rate_limited']);
    const byNew = "SELECT id = md5('new')::uuid AS new FROM calls WHERE refused ORDER BY 1";
    expect(await queryOnce(databaseUrl, byNew)).toEqual([{ new: false }, { new: true }]);
    await Promise.all(databases.map((database) => database.close()));
  });

  test('only three versions are kept, and a replica that has lost its own puts it back', async () => {
    const database = await postgres.open();
    const schemas = async () => {
      const text = "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'ostiary%'";
      return (await database.adminPool.query(text)).rows.map(({ nspname }) => nspname);
    };
    const client = await database.hotPool.connect();
    try {
      const oldest = ledgerOn(database, undefined, client);
      await oldest.admit(fields, Date.now());
      for (const version of [2, 3, 4]) await replicaWith(database, `-- ${version}`);
      expect(await schemas()).toHaveLength(3);
      expect(await schemas()).not.toContain(oldest.store.functions.schema);
      expect((await oldest.admit(fields, Date.now())).uses[0].used).toBe(2);
      expect(await schemas()).toHaveLength(3);
    } finally {
      client.release();
    }
  });
});
