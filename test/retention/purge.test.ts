import { randomBytes, randomUUID } from 'node:crypto';
import { TaskEraser } from '../../src/admin/tasks/task-eraser.js';
import { CallerFolders } from '../../src/upstreams/mcp/stdio/caller-folders.js';
import { CallWatcher } from '../../src/calls/call-watcher.js';
import { RunningCallStore } from '../../src/metering/ledger/running-call-store.js';
import { Purge } from '../../src/retention/purge.js';
import { DailyTotals } from '../../src/metering/ledger/daily-totals.js';
import { vacuum } from '../../src/platform/database/embedded/vacuum.js';
import { sql } from '../../src/platform/database/sql.js';
import { sweep } from '../../src/platform/database/sweep.js';
import { describeEachDatabase, describeOnEmbedded, silentLog } from '../support/databases.js';
import { attemptOf, ledgerOn, newLedger } from '../support/ledger.js';
import { eventually } from '../support/servers.js';
import { amendmentsOn } from '../support/seals.js';
import { HoldEditor } from '../../src/admin/tasks/hold-editor.js';
import { AccountStore } from '../../src/metering/policy/policy-tables.js';

const HOUR = 3_600_000;
const LIFETIME = 64_000;
const START = Date.parse('2020-01-01T00:00:00Z');
const RETENTION = { tasks: 24 * HOUR, calls: 48 * HOUR };
const NOTHING = { tasks: 0, retry_keys: 0, calls: 0 };

const purgeAt = (database, time, retention = RETENTION) =>
  new Purge(database, new DailyTotals(database), amendmentsOn(database)).run(retention, time);

async function completeCalls(database, count, at, body = '{}') {
  const { commit } = ledgerOn(database);
  const attempts = Array.from({ length: count }, () => attemptOf({ retryKey: randomUUID() }, at));
  await commit({ attempts }, at);
  const end = { at, outcome: 'completed', content: { contextId: 'context', body } };
  await commit({ settlements: attempts.map(({ id, account }) => ({ id, account, ...end })) }, at);
}

describeEachDatabase('purging and erasing', (databases) => {
  let database;
  let ledger;
  beforeAll(async () => {
    database = await databases.open();
    ledger = ledgerOn(database);
  });
  beforeEach(() =>
    database.hotPool.query('TRUNCATE calls, running_calls, tasks, retry_keys, meters, erasures'),
  );

  test('takes a task, its retry key and its call, each at its own time', async () => {
    const { key } = await ledger.admit({ retryKey: randomUUID() }, START);
    await ledger.settle(key, 'completed', START + 5000);
    const expiries = {
      tasks: START + 5000 + RETENTION.tasks,
      retry_keys: START + LIFETIME + RETENTION.tasks,
      calls: START + RETENTION.calls,
    };
    for (const [table, time] of Object.entries(expiries)) {
      expect(await purgeAt(database, time - 1)).toEqual(NOTHING);
      expect(await purgeAt(database, time)).toEqual({ ...NOTHING, [table]: 1 });
    }
    expect(await database.prisma.meter.count()).toBe(1);
  });

  test('keeps held and long-kept rows, and returns for them when they are due', async () => {
    const purge = new Purge(database, new DailyTotals(database), amendmentsOn(database));
    const skills = new Map([['brief', { retention: HOUR }]]);
    const run = (hours) => purge.run({ ...RETENTION, skills }, START + hours * HOUR);
    const complete = async (fields, lasted = 0) => {
      const { key } = await ledger.admit({ retryKey: randomUUID(), ...fields }, START);
      await ledger.settle(key, 'completed', START + lasted);
    };
    await complete({ skill: 'brief' });
    await complete({ skill: 'brief', lifetimeMs: 3 * HOUR }, 2 * HOUR);
    await complete({ skill: 'brief', account: 'long' });
    await complete({ subject: 'held' });
    const holds = new HoldEditor(database, { current: {} });
    const operator = { name: 'admin', role: 'admin', tokenId: 'token' };
    await new AccountStore(database.prisma).setRetention('long', '100h');
    await holds.place(operator, 'account', { subject: 'held' });

    expect(await run(2)).toEqual({ tasks: 1, retry_keys: 1, calls: 0 });
    expect(await run(5)).toEqual({ tasks: 1, retry_keys: 1, calls: 0 });
    expect(await run(99)).toEqual({ tasks: 0, retry_keys: 1, calls: 2 });
    expect(await run(101)).toEqual({ tasks: 1, retry_keys: 1, calls: 1 });
    const eraser = new TaskEraser(database, ledger.store, undefined);
    await expect(eraser.erase('account')).rejects.toThrow('legal hold');
    await holds.release(operator, 'account', { subject: 'held' });
    expect(await run(102)).toEqual({ tasks: 1, retry_keys: 0, calls: 1 });
    await new AccountStore(database.prisma).setRetention('long', null);
  });

  test("recognises a retry of any turn for as long as the turn's task is kept", async () => {
    const [first, second, third] = [randomUUID(), randomUUID(), randomUUID()];
    let task, last;
    for (const [turn, retryKey] of [first, second, third].entries()) {
      const at = START + turn * 20 * HOUR;
      last = await ledger.admit(
        {
          retryKey,
          taskId: task?.id,
          follows: last?.key.id,
          content: task && { contextId: 'context', body: '{}' },
        },
        at,
      );
      expect(last.verdict).toBe('admitted');
      task ??= last.key;
      await ledger.settle(last.key, 'completed', at, turn < 2 ? { state: 'input-required' } : {});
    }
    const expiry = START + 40 * HOUR + RETENTION.tasks;
    expect(await purgeAt(database, expiry - 1)).toEqual(NOTHING);
    for (const retryKey of [first, second]) {
      expect((await ledger.admit({ retryKey }, expiry - 1)).repeated).toMatchObject({
        verdict: 'retry',
      });
    }
    expect((await ledger.admit({ retryKey: first }, expiry)).verdict).toBe('admitted');
    expect(await purgeAt(database, expiry)).toMatchObject({ tasks: 1, retry_keys: 1 });
  });

  test("takes an approval's content and then the rest, unless it is held or kept longer", async () => {
    await database.hotPool.query(
      `INSERT INTO approvals (id, account, subject, skill, rule, request_key, status, body,
                              created_at, expires_at, ends_at)
       SELECT gen_random_uuid(), 'account', name, name, 'rule', gen_random_uuid(), 'denied', '{}',
              $1, $1, $1 FROM unnest(ARRAY['held', 'long', 'usual']) name`,
      [new Date(START)],
    );
    await ledger.admit({}, START);
    const holds = new HoldEditor(database, { current: {} });
    const operator = { name: 'admin', role: 'admin', tokenId: 'token' };
    await holds.place(operator, 'account', { subject: 'held' });
    const purge = new Purge(database, new DailyTotals(database), amendmentsOn(database));
    const skills = new Map([['long', { retention: 100 * HOUR }]]);
    async function leftAfter(hours) {
      await purge.run({ ...RETENTION, skills }, START + hours * HOUR);
      const { rows } = await database.hotPool.query('SELECT subject, body FROM approvals');
      return Object.fromEntries(rows.map(({ subject, body }) => [subject, body]));
    }

    expect(await leftAfter(25)).toEqual({ held: '{}', long: '{}', usual: null });
    expect(await leftAfter(49)).toEqual({ held: '{}', long: '{}' });
    expect(await leftAfter(101)).toEqual({ held: '{}' });
    await holds.release(operator, 'account', { subject: 'held' });
    expect(await leftAfter(102)).toEqual({});
  });

  test('takes refusals too', async () => {
    await ledger.admit({ limits: null }, START);
    expect(await purgeAt(database, START + RETENTION.calls)).toEqual({ ...NOTHING, calls: 1 });
  });

  test('leaves a running call and its working task, however old', async () => {
    await ledger.admit({}, START);
    await ledger.admit({ content: { contextId: 'context', body: '{}' } }, START);
    expect(await purgeAt(database, START + 1000 * HOUR)).toEqual(NOTHING);
  });

  test('leaves a call for as long as its task remains', async () => {
    const retention = { tasks: HOUR, calls: HOUR };
    const { key } = await ledger.admit({}, START);
    await ledger.settle(key, 'completed', START + 5000);
    expect(await purgeAt(database, START + HOUR + 4999, retention)).toEqual(NOTHING);
    const counts = await purgeAt(database, START + HOUR + 5000, retention);
    expect(counts).toEqual({ ...NOTHING, tasks: 1, calls: 1 });
  });

  test('clears a backlog of several batches that share one timestamp', async () => {
    for (let batch = 0; batch < 9; batch++) await completeCalls(database, 500, START);
    await completeCalls(database, 3, START + RETENTION.calls);
    const counts = await purgeAt(database, START + RETENTION.calls + 1);
    expect(counts).toEqual({ tasks: 4500, retry_keys: 4500, calls: 4500 });
    expect(await database.prisma.task.count()).toBe(3);
  });

  test('goes by the task of a later turn', async () => {
    const retention = { tasks: HOUR, calls: HOUR };
    const { key: first } = await ledger.admit({}, START);
    await ledger.settle(first, 'completed', START, { state: 'input-required' });
    const content = { contextId: 'context', body: '{}' };
    const turn = { taskId: first.id, follows: first.id, retryKey: randomUUID(), content };
    const { key: second } = await ledger.admit(turn, START + 1);
    await ledger.settle(second, 'completed', START + 5000);
    const retry = await ledger.admit(turn, START + 5000);
    expect(retry).toMatchObject({ verdict: 'retry', id: second.id, taskId: first.id });

    expect(await purgeAt(database, START + HOUR + 4999, retention)).toEqual(NOTHING);
    const counts = await purgeAt(database, START + HOUR + 5000, retention);
    expect(counts).toEqual({ ...NOTHING, tasks: 1, calls: 2 });
  });

  test('gives back the space that a backlog of totals took, and loses no call', async () => {
    const query = async (text) => (await database.adminPool.query(text)).rows[0];
    // With a page for each row, few rows make a large table.
    await query('ALTER TABLE pending_totals SET (fillfactor = 10)');
    await query(`
      INSERT INTO pending_totals (day, count, account, skill, pool, outcome)
      SELECT '2020-01-01', 1, 'backlog', repeat('s', 500), 'default', 'completed'
      FROM generate_series(1, 8300)`);
    await query('ALTER TABLE pending_totals RESET (fillfactor)');
    // A transaction in another database of the server can hold a vacuum back.
    await eventually(async () => {
      await purgeAt(database, START);
      return (await query("SELECT pg_relation_size('pending_totals') < 1e6 AS small")).small;
    });
    const total = "SELECT sum(calls)::integer AS calls FROM daily_totals WHERE account = 'backlog'";
    expect(await query(total)).toEqual({ calls: 8300 });
  });

  test('a batch is cut short by bytes', async () => {
    const body = randomBytes(3_000_000).toString('base64');
    for (let task = 0; task < 7; task++) await completeCalls(database, 1, START, body);
    // Stops after the first batch.
    let batches = 0;
    const signal = {
      get aborted() {
        return batches++ > 0;
      },
    };
    const tasks = { table: 'tasks', order: { id: 'uuid' }, range: sql`true`, payload: 'body' };
    expect(await sweep(database.adminPrisma, tasks, { signal })).toBe(5);
    expect(await sweep(database.adminPrisma, tasks)).toBe(2);
  });

  test('closes a call that passes its deadline after newer ones have been looked at', async () => {
    const watcher = new CallWatcher(new RunningCallStore(database), newLedger(database));
    await ledger.admit({ lifetimeMs: 10 * HOUR }, Date.now() - 2 * HOUR);
    await ledger.admit({}, Date.now() - HOUR);
    expect([await watcher.closeAllOverdue(), await watcher.closeAllOverdue()]).toEqual([1, 0]);

    await database.hotPool.query("UPDATE running_calls SET deadline = now() - INTERVAL '1 ms'");
    expect(await watcher.closeAllOverdue()).toBe(1);
    expect(await database.prisma.call.count({ where: { outcome: 'failed' } })).toBe(2);
    expect(await database.prisma.runningCall.count()).toBe(0);
  });

  test('a call from a clock that ran fast has no more than its lifetime left', async () => {
    const watcher = new CallWatcher(new RunningCallStore(database), newLedger(database));
    const { key } = await ledger.admit({ lifetimeMs: 50 }, Date.now() + HOUR);
    expect((await watcher.ended([key])).size).toBe(0);
    await database.hotPool.query('SELECT pg_sleep(0.06)');
    await watcher.closeOverdue({ account: 'another' });
    expect(await database.prisma.runningCall.count()).toBe(1);
    await watcher.closeOverdue({ account: key.account });
    expect((await watcher.ended([key])).get(key.id).outcome).toBe('failed');
  });

  const folders = () => new CallerFolders(database, { dataDir: '/nonexistent' });
  const erase = (...whose) => new TaskEraser(database, ledger.store, folders()).erase(...whose);
  const content = { contextId: 'context', body: '"late"' };

  test.each([0, HOUR])(
    'erasing reaches calls stamped %i ms ahead, running or not',
    async (aheadMs) => {
      const at = Date.now() + aheadMs;
      await completeCalls(database, 120, at);
      const { key: running } = await ledger.admit({ retryKey: randomUUID() }, at);
      // This brings the meter back to the true time.
      const { key: spared } = await ledger.admit({ subject: 'other' }, Date.now());
      expect(await erase('account', 'account')).toBe(120);

      const { key: later } = await ledger.admit({}, Date.now());
      for (const key of [running, spared, later]) await ledger.settle(key, 'completed', Date.now());
      const tasks = await database.prisma.task.findMany();
      expect(tasks.map(({ id }) => id).sort()).toEqual([spared.id, later.id].sort());
      expect(await database.prisma.retryKey.count()).toBe(0);
      expect(await erase('account')).toBe(2);
    },
  );

  test('late content makes the task of an abandoned call, unless it was erased', async () => {
    const abandon = async (subject) => {
      const { key } = await ledger.admit({ subject }, START);
      await ledger.commit({ settlements: [{ ...key, outcome: 'failed' }] }, START + 5);
      return key;
    };
    const keys = [await abandon('erased'), await abandon('kept')];
    await erase('account', 'erased');
    for (const key of keys) await newLedger(database).storeContent(key, content);
    expect(await database.prisma.task.findMany()).toMatchObject([
      { subject: 'kept', state: 'failed', body: '"late"', updatedAt: new Date(START + 5) },
    ]);
  });

  test('late content completes a canceled task, once', async () => {
    const { key } = await ledger.admit({ content: { ...content, body: '{}' } }, START);
    const store = (body) => newLedger(database).storeContent(key, { ...content, body });
    await store('"while running"');
    await ledger.commit({ settlements: [{ ...key, outcome: 'canceled' }] }, START + 5);
    await store(Buffer.from('"first é"'));
    await store('"second"');
    expect(await database.prisma.task.findMany()).toMatchObject([
      { state: 'canceled', isFinal: true, body: '"first é"' },
    ]);
  });
});

describeOnEmbedded('the embedded database', (databases) => {
  test('stops growing once tasks go as fast as they come, and has statistics', async () => {
    const database = await databases.open();
    const rowsOf = async (sql) => (await database.hotPool.query(sql)).rows;
    const sizes = [];
    for (let round = 0; round < 10; round++) {
      const now = START + round * RETENTION.calls;
      await completeCalls(database, 400, now, JSON.stringify(randomBytes(2500).toString('hex')));
      await purgeAt(database, now + 1);
      await vacuum(database.hotPool, silentLog);
      const [{ bytes }] = await rowsOf(`
        SELECT sum(pg_total_relation_size(name))::float8 AS bytes
        FROM unnest('{calls, tasks, retry_keys, meters}'::regclass[]) name`);
      sizes.push(bytes);
    }
    // Two rounds' rows are there at once. Without a vacuum, all ten would be.
    expect(sizes[9]).toBeLessThan(3 * sizes[0]);
    const analyzed = await rowsOf('SELECT DISTINCT tablename FROM pg_stats');
    const names = analyzed.map(({ tablename }) => tablename);
    expect(names).toEqual(expect.arrayContaining(['calls', 'tasks', 'retry_keys']));
  });
});
