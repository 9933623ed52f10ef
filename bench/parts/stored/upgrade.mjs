import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { query } from '../../support/postgres.mjs';
import { progress, whole } from '../../support/report.mjs';
import { restDatabase, seedLedger } from '../../support/seed.mjs';
import { besideStandard } from '../loads/shapes.mjs';

const RELEASED = fileURLToPath(new URL('../../../test/fixtures/0.1.0/server.sql', import.meta.url));

/** A gateway starts on a large database of 0.1.0, and then serves the standard load from it. */
export async function upgrade(stage, options) {
  const rows = 5_000_000 * options.scale;
  const name = `${whole(rows)} ledger rows`;
  progress(`writing ${name} in the tables of 0.1.0`);
  const url = await stage.postgres.createDatabase('released');
  execFileSync('psql', ['--no-psqlrc', '--set=ON_ERROR_STOP=1', `--file=${RELEASED}`, url]);
  await query(url, 'TRUNCATE calls, meters');
  // The migration reads the last day's calls, so in the worst case all of them are that recent.
  await seedLedger(url, rows, 0.9);
  await restDatabase(url);
  const [{ before }] = await query(url, 'SELECT now() AS before');

  const server = await stage.startGateway(url);
  const [{ ms }] = await query(
    url,
    `SELECT epoch_ms(max(finished_at)) - epoch_ms(min(started_at)) AS ms
     FROM _prisma_migrations WHERE started_at >= $1 AND started_at <= now()`,
    [before],
  );
  await restDatabase(url);
  const empty = await stage.startGateway('empty');
  return [
    { name: `Upgrading ${name}`, measured: `migrated in ${whole(ms)} ms` },
    ...(await besideStandard(stage, options, empty, { full: { name, server, least: 0.8 } })),
  ];
}
