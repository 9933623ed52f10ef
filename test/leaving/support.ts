import { join } from 'node:path';
import { open } from '../support/databases.js';

/** Opens a gateway's database. The embedded one has a single user, so stop its gateway first. */
export async function withDatabase({ env, folder }, work) {
  const database = await open({ databaseUrl: env.DATABASE_URL, dataDir: join(folder, '.ostiary') });
  try {
    return await work(async (text, values?) => (await database.adminPool.query(text, values)).rows);
  } finally {
    await database.close();
  }
}

/** Every row, in any schema, that holds one of the texts. */
export async function rowsHolding(query, ...texts) {
  const tables = await query(`SELECT format('%I.%I', schemaname, tablename) AS name FROM pg_tables
                              WHERE schemaname NOT IN ('pg_catalog', 'information_schema')`);
  const found = [];
  for (const { name } of tables) {
    const patterns = texts.map((text) => `%${text}%`);
    const rows = await query(`SELECT t::text FROM ${name} t WHERE t::text LIKE ANY ($1)`, [
      patterns,
    ]);
    found.push(...rows.map(({ t }) => `${name}: ${t}`));
  }
  return found;
}
