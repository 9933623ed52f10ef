import { reconcile } from '../../src/platform/trusted-clock.js';
import { ledgerOf, useRig } from '../faults/support/rig.js';
import { describeOnPostgres } from '../support/databases.js';
import { newCaller } from '../support/gateway.js';
import { queryOnce } from '../support/postgres.js';
import { eventually } from '../support/servers.js';

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

describe('the trusted time', () => {
  /** How far it is ahead of the true time, after a reading each minute with each of these leads. */
  function leadAfter(leads) {
    let trust = { trustedAt: 0 };
    for (const [index, lead] of leads.entries()) {
      const measured = { ...trust, trustedAt: trust.trustedAt + MINUTE };
      trust = reconcile(measured, (index + 1) * MINUTE + lead);
    }
    return trust.trustedAt - leads.length * MINUTE;
  }
  const lasting = (minutes, lead) => Array(minutes).fill(lead);

  test.each([
    ['follows a small step at once', [30_000], 30_000],
    ['follows a step back at once', [-DAY], -DAY],
    ['ignores a step for an hour', lasting(60, 100 * DAY), 0],
    ['then follows it', lasting(61, 100 * DAY), 100 * DAY],
    ['follows five minutes after five minutes', lasting(6, 5 * MINUTE), 5 * MINUTE],
    [
      'follows a week of downtime, but not a step during the start',
      [100 * DAY, ...lasting(60, 7 * DAY)],
      7 * DAY,
    ],
    ['does not add up brief steps', [...lasting(59, DAY), 0, ...lasting(59, DAY)], 0],
    ['does not accept a step along with a lasting one', [...lasting(60, HOUR), 100 * DAY], HOUR],
  ])('%s', (_title, leads, expected) => {
    expect(leadAfter(leads)).toBe(expected);
  });
});

describeOnPostgres("with the database's clock 100 days ahead", (postgres) => {
  const rig = useRig();

  test('nothing is purged, even by a gateway that starts then, until the step has lasted', async () => {
    const env = await postgres.env();
    const query = (text) => queryOnce(env.DATABASE_URL, text);
    // In this database alone, now() is replaced by a function that the test can step.
    await query(`
      CREATE SCHEMA stepped;
      CREATE TABLE stepped.lead AS SELECT INTERVAL '0' AS lead;
      ALTER FUNCTION pg_catalog.now() RENAME TO true_now;
      CREATE FUNCTION pg_catalog.now() RETURNS timestamptz LANGUAGE sql STABLE
        AS 'SELECT transaction_timestamp() + lead FROM stepped.lead'`);
    const gateway = await rig.start(env, { retention: { calls: '30d', purgeEvery: '100ms' } });
    const caller = await newCaller('open');
    await gateway.send(caller, 'echo');
    await query(`INSERT INTO operator_sessions
      VALUES (gen_random_uuid(), 'digest', 'ada', 'ada', '{}', now() + INTERVAL '8 h')`);

    const tables = ['calls', 'tasks', 'retry_keys', 'operator_sessions'];
    const counts = tables.map((table) => `(SELECT count(*)::integer FROM ${table})`);
    async function countsAfterPurge() {
      const key = "SELECT gen_random_uuid(), gen_random_uuid(), 'epoch', 'epoch', 'a', 'a'";
      const left = () => query("SELECT FROM retry_keys WHERE account = 'a'");
      // Of the runs that take these keys, the second lies wholly within this function.
      for (let run = 0; run < 3; run++) {
        await query(`INSERT INTO retry_keys ${key}`);
        await eventually(async () => (await left()).length === 0);
      }
      return (await query(`SELECT ARRAY[${counts.join()}] AS counts`))[0].counts;
    }

    await query("UPDATE stepped.lead SET lead = INTERVAL '100 days'");
    expect(await countsAfterPurge()).toEqual([1, 1, 1, 1]);
    await eventually(() => gateway.log.includes("The database's clock has stepped forward"));

    await gateway.stop();
    await gateway.serve();
    expect(await countsAfterPurge()).toEqual([1, 1, 1, 1]);
    expect(await ledgerOf(gateway, caller)).toHaveLength(1);

    // The first start after an upgrade finds no trusted time.
    await gateway.stop();
    await query('DELETE FROM trusted_clock');
    await gateway.serve();
    expect(await countsAfterPurge()).toEqual([1, 1, 1, 1]);

    await eventually(async () => {
      await query("UPDATE trusted_clock SET doubted_since = doubted_since - INTERVAL '1 h'");
      return gateway.log.includes("The purge follows the database's clock again");
    });
    expect(await countsAfterPurge()).toEqual([0, 0, 0, 0]);
  }, 300_000);
});
