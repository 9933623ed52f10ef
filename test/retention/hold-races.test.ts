import { randomUUID } from 'node:crypto';
import { TaskEraser } from '../../src/admin/tasks/task-eraser.js';
import { DailyTotals } from '../../src/metering/ledger/daily-totals.js';
import { Purge } from '../../src/retention/purge.js';
import { describeOnPostgres } from '../support/databases.js';
import { ledgerOn } from '../support/ledger.js';
import { amendmentsOn } from '../support/seals.js';
import { eventually } from '../support/servers.js';

const HOUR = 3_600_000;
const START = Date.parse('2020-01-01T00:00:00Z');

describeOnPostgres('a hold that is being placed', (postgres) => {
  let database, ledger;
  const tasksOf = (account) => database.prisma.task.count({ where: { account } });
  beforeAll(async () => {
    database = await postgres.open();
    ledger = ledgerOn(database);
  });

  /** Starts the work while the hold is uncommitted, and commits it once the work waits for it. */
  async function whilePlacing(account, work) {
    const placer = await database.hotPool.connect();
    try {
      await placer.query('BEGIN; SELECT pg_advisory_xact_lock(legal_holds_lock_key())');
      await placer.query(
        `INSERT INTO legal_holds (account, subject, placed_by) VALUES ($1, '', 'admin')`,
        [account],
      );
      const result = work().catch((error) => error);
      const waiting = `SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted`;
      await eventually(async () => (await placer.query(waiting)).rowCount > 0);
      await placer.query('COMMIT');
      return await result;
    } finally {
      placer.release(true);
    }
  }

  test('keeps its rows from a purge that has begun', async () => {
    for (const account of ['held', 'free']) {
      const { key } = await ledger.admit({ account }, START);
      await ledger.settle(key, 'completed', START);
    }
    const purge = new Purge(database, new DailyTotals(database), amendmentsOn(database));
    const run = () => purge.run({ tasks: HOUR, calls: HOUR }, START + 2 * HOUR);
    expect(await whilePlacing('held', run)).toMatchObject({ tasks: 1, calls: 1 });
    expect([await tasksOf('held'), await tasksOf('free')]).toEqual([1, 0]);
  });

  test('stops an erasure that has begun, and saves the content of running calls', async () => {
    const [account, retryKey] = ['disputed', randomUUID()];
    const ended = await ledger.admit({ account, retryKey }, START);
    await ledger.settle(ended.key, 'completed', START);
    const running = await ledger.admit({ account }, START);

    const eraser = new TaskEraser(database, ledger.store, undefined);
    const error = await whilePlacing(account, () => eraser.erase(account));
    expect(error.message).toContain('legal hold');
    await ledger.settle(running.key, 'completed', START);
    expect(await tasksOf(account)).toBe(2);
    expect((await ledger.admit({ account, retryKey }, START)).verdict).toBe('retry');
  });
});
