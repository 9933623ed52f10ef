import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sql } from '../../src/platform/database/sql.js';
import { startReceiver } from '../events/receiver.js';
import { ledgerOf, metricOf, useRig } from '../faults/support/rig.js';
import { postgresTool } from '../fixtures/postgres-tool.js';
import { describeOnPostgres, open as openDatabase } from '../support/databases.js';
import { newCaller, newOperator } from '../support/gateway.js';
import { queryOnce } from '../support/postgres.js';
import { amendmentsOn, sealsOn, verified } from '../support/seals.js';
import { eventually, sleep } from '../support/servers.js';

const INTACT = { status: 'intact', findings: [] };

describeOnPostgres('seals', (postgres) => {
  const rig = useRig();

  describe('from the embedded database to a server and its backup', () => {
    let gateway, receiver, caller, server;
    const save = (name, content) => writeFileSync(join(gateway.folder, name), content);
    const query = (text, values?) => queryOnce(gateway.env.DATABASE_URL, text, values);

    beforeAll(async () => {
      [receiver, caller, server] = await Promise.all([
        startReceiver(),
        newCaller('ten'),
        postgres.env(),
      ]);
      gateway = await rig.start(
        {},
        {
          unit: 'USD',
          skills: { echo: { url: `${rig.skill.url}/echo`, cost: '0.5' } },
          webhooks: [receiver.hook('auditor', ['checkpoint'])],
        },
      );
      for (let sent = 0; sent < 12; sent++) await gateway.send(caller, 'echo');
      const { id } = (await ledgerOf(gateway, caller)).find(
        ({ outcome }) => outcome === 'completed',
      );
      const refund = await gateway.admin(await newOperator('admin'), 'POST', `/calls/${id}/refund`);
      expect(refund.body.changed).toBe(true);
      save('checkpoint.json', (await gateway.cli(['checkpoint'])).stdout);
    });
    afterAll(() => receiver.close());

    test("the documented lines check a checkpoint's signature, and an event's", async () => {
      const [, lines] = /### Checking a signature[^]*?```sh\n([^]*?)```/.exec(
        readFileSync('docs/reference/audit.md', 'utf8'),
      );
      const { stdout } = await gateway.cli(['seals']);
      save('trusted-key.txt', `${/Public key +(\S+)/.exec(stdout)[1]}\n`);
      const genuine = readFileSync(join(gateway.folder, 'checkpoint.json'), 'utf8');
      const check = (checkpoint) => {
        save('checkpoint.json', checkpoint);
        return spawnSync('sh', ['-ec', lines], {
          cwd: gateway.folder,
          encoding: 'utf8',
        }).stdout.trim();
      };
      await eventually(() => receiver.attempts.length > 0);
      const [{ type, data }] = receiver.attempts;
      save('event.json', JSON.stringify({ type, data }));
      expect(check(JSON.stringify({ type, data }))).toBe('Signature Verified Successfully');
      expect(check(JSON.stringify({ ...data, seal: data.seal + 1 }))).toBe(
        'Signature Verification Failure',
      );
      expect(check(genuine)).toBe('Signature Verified Successfully');
    });

    test('verify passes, and explains a file that is no checkpoint', async () => {
      expect(await gateway.cli(['verify', '--checkpoint', 'event.json'])).toMatchObject({
        code: 0,
        stdout: expect.stringContaining('and the checkpoint. All are intact.'),
      });
      expect(await gateway.cli(['verify', '--checkpoint', 'ostiary.yaml'])).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('ostiary.yaml cannot be read as a checkpoint'),
      });
      expect(await metricOf(gateway, 'ostiary_seal_lag_seconds')).toBeGreaterThan(0);
    });

    test('they survive a move, a dump, and a restore into another time zone', async () => {
      await gateway.stop();
      expect((await gateway.cli(['move'], { env: server })).code).toBe(0);
      const restored = await postgres.env();
      const name = new URL(restored.DATABASE_URL).pathname.slice(1);
      await queryOnce(
        restored.DATABASE_URL,
        `ALTER DATABASE ${name} SET timezone = 'Asia/Kathmandu'`,
      );
      const dump = join(gateway.folder, 'dump');
      postgresTool('pg_dump', ['--format=custom', `--file=${dump}`, server.DATABASE_URL]);
      postgresTool('pg_restore', ['--no-owner', `--dbname=${restored.DATABASE_URL}`, dump]);
      Object.assign(gateway.env, restored, { OSTIARY_DATA_DIR: 'unused' });
      await gateway.serve();
      expect((await gateway.cli(['verify', '--checkpoint', 'checkpoint.json'])).code).toBe(0);

      const { seal, digest } = JSON.parse(readFileSync(join(gateway.folder, 'checkpoint.json')));
      const [{ statement }] = await query('SELECT statement FROM seals WHERE number = $1', [seal]);
      expect(createHash('sha256').update(statement).digest('base64url')).toBe(digest);
    });

    test('a call is sealed without anyone asking, and verify names it once it is changed', async () => {
      const count = async () =>
        (await query("SELECT sum(length(entries)) FROM seal_pages WHERE source = 'calls'"))[0].sum;
      await gateway.admin(await newOperator('auditor'), 'GET', '/checkpoint');
      const before = await count();
      const { id } = (await gateway.send(await newCaller('ten'), 'echo')).result;
      const unsealed =
        'SELECT FROM pending_totals UNION ALL SELECT FROM feed_pages WHERE awaits_seal';
      await eventually(async () => (await query(unsealed)).length === 0, 60_000);
      expect(await count()).not.toBe(before);
      await query('UPDATE calls SET cost = cost + 1 WHERE id = $1', [id]);
      expect(await gateway.cli(['verify'])).toMatchObject({
        code: 1,
        stdout: expect.stringMatching(
          new RegExp(`^Call ${id}, dated .*, was changed after it was sealed`),
        ),
        stderr: expect.stringContaining('Found 1 problem'),
      });
      await query('UPDATE calls SET cost = cost - 1 WHERE id = $1', [id]);
    });

    test('a new secret fails verify until an admin accepts it, which is recorded', async () => {
      await gateway.stop();
      gateway.env.OSTIARY_SECRET = 'a new secret, which is also long enough';
      await gateway.serve();
      expect(await gateway.cli(['verify'])).toMatchObject({
        code: 1,
        stdout: expect.stringContaining('ostiary seals accept'),
      });
      expect((await gateway.cli(['seals', 'accept', '--reason', 'rotation'])).code).toBe(0);
      expect((await gateway.cli(['verify', '--checkpoint', 'checkpoint.json'])).code).toBe(0);
      expect((await gateway.cli(['changes'])).stdout).toMatch(/seals\.accept.*rotation/);
    });
  });

  test('three replicas race to call, seal and verify, beside purges and forgetting, and one is killed', async () => {
    const env = await postgres.env();
    const replicas = await Promise.all([1, 2, 3].map(() => rig.start(env)));
    const [first, second, victim] = replicas;
    const [open, limited, auditor] = await Promise.all([
      newCaller('open'),
      newCaller('ten'),
      newOperator('auditor'),
    ]);
    let isCalling = true;
    const traffic = replicas.map(async (replica) => {
      while (isCalling) {
        const work = [
          replica.send(open, 'brief'),
          replica.send(limited, 'echo'),
          replica.admin(auditor, 'GET', '/calls?limit=1'),
          replica.admin(auditor, 'GET', '/checkpoint'),
        ];
        if ((await Promise.allSettled(work)).some(({ status }) => status === 'rejected')) return;
      }
    });
    // The gateways' own purge would wait an hour.
    const database = await openDatabase({ databaseUrl: env.DATABASE_URL });
    const amendments = amendmentsOn(database);
    async function amendAllTheTime() {
      for (; isCalling; await sleep(50)) {
        const choice = sql`subject <> 'nobody' AND id::text ~ '[0-7]$' AND outcome <> 'running' LIMIT 20`;
        await amendments.rewrite(
          'calls',
          choice,
          (db, isChosen) => db.$executeRaw`UPDATE calls SET subject = 'nobody' WHERE ${isChosen}`,
        );
        await amendments.purge({
          table: 'calls',
          order: { at: 'timestamptz', id: 'uuid' },
          range: sql`at < now() - INTERVAL '1 s'`,
          condition: sql`outcome <> 'running' AND right(id::text, 1) <> '0'`,
        });
      }
    }
    traffic.push(amendAllTheTime().finally(() => database.close()));
    const verifyUntil = async (isDone) => {
      for (;;) {
        const report = await verified(first, { poller: second });
        expect(report).toMatchObject(INTACT);
        if (isDone(report)) return report;
      }
    };
    try {
      const before = await verifyUntil(({ purged, forgotten }) => purged > 0 && forgotten > 0);
      await victim.stop('SIGKILL');
      await verifyUntil(({ purged }) => purged > before.purged);
    } finally {
      isCalling = false;
      await Promise.all(traffic);
    }
    expect(await verified(second)).toMatchObject(INTACT);
    await Promise.all([first.stop(), second.stop()]);
  });

  test("while a frozen replica holds the chain's lock, other queries still get a connection", async () => {
    const database = await postgres.open();
    const [frozen, waiting] = [sealsOn(database).chain, sealsOn(database).chain];
    const seals = [];
    await frozen.extend(async () => {
      seals.push(...[1, 2, 3].map(() => waiting.extend(async () => {})));
      const isBlocked = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
      await eventually(async () => (await database.adminPool.query(isBlocked)).rowCount === 1);
    });
    await Promise.all(seals);
  });

  test("steps of the database's clock raise no alarm", async () => {
    const env = await postgres.env();
    await queryOnce(
      env.DATABASE_URL,
      `
      CREATE SCHEMA stepped;
      CREATE TABLE stepped.lead AS SELECT INTERVAL '0' AS lead;
      ALTER FUNCTION pg_catalog.now() RENAME TO true_now;
      ALTER FUNCTION pg_catalog.clock_timestamp() RENAME TO true_clock;
      CREATE FUNCTION pg_catalog.now() RETURNS timestamptz LANGUAGE sql STABLE
        AS 'SELECT true_now() + lead FROM stepped.lead';
      CREATE FUNCTION pg_catalog.clock_timestamp() RETURNS timestamptz LANGUAGE sql
        AS 'SELECT true_clock() + lead FROM stepped.lead'`,
    );
    const gateway = await rig.start(env);
    const step = (lead) => queryOnce(env.DATABASE_URL, 'UPDATE stepped.lead SET lead = $1', [lead]);
    const call = async () => gateway.send(await newCaller('open'), 'echo');
    for (const lead of ['0', '-1 hour', '100 days', '0']) {
      await step(lead);
      await ledgerOf(gateway, await newCaller('open'));
      await call();
      expect(await verified(gateway)).toMatchObject(INTACT);
    }
    // Each of these steps is over before its row is sealed.
    for (const write of [call, async () => ledgerOf(gateway, await newCaller('open'))]) {
      await step('-1 day');
      await write();
      await step('0');
      expect(await verified(gateway)).toMatchObject(INTACT);
    }
    expect(await verified(gateway)).toMatchObject({ rows: 10 });
  });
});
