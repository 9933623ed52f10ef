import fc from 'fast-check';
import { DailyTotals } from '../../src/metering/ledger/daily-totals.js';
import { entriesOf, FeedStore } from '../../src/metering/ledger/feed-store.js';
import { describeEachDatabase, describeOnPostgres, open } from '../support/databases.js';
import { attemptOf, ledgerOn } from '../support/ledger.js';
import { inParallel, sleep } from '../support/servers.js';

const START = Date.parse('2020-01-01T00:00:00Z');

/** Follows the feed of calls, and keeps each row as it was when it first appeared. */
function readerOn(database) {
  const seen = [];
  let after = 0;
  async function poll() {
    await new DailyTotals(database).catchUp();
    const { last } = await new FeedStore(database.adminPrisma).extent('calls');
    const rows = await database.adminPrisma.$queryRaw`
      SELECT c.id::text, c.outcome, c.count FROM ${entriesOf('calls', { after, last })} entry
      JOIN calls c ON c.id = entry.id AND epoch_ms(c.at) = entry.number ORDER BY place`;
    expect(rows).toHaveLength(last - after);
    seen.push(...rows);
    after = last;
    return rows;
  }
  return { seen, poll };
}

describeEachDatabase('the feed of calls', (databases) => {
  let database, ledger, reader;
  beforeAll(async () => {
    database = await databases.open();
    [ledger, reader] = [ledgerOn(database), readerOn(database)];
  });

  test('has calls in the order in which they end, and a long one holds none back', async () => {
    const [long, slow, quick] = [
      await ledger.admit({}, START),
      await ledger.admit({}, START + 1),
      await ledger.admit({}, START + 2),
    ];
    await ledger.settle(quick.key, 'completed', START + 3);
    await ledger.settle(slow.key, 'failed', START + 4);
    expect((await reader.poll()).map(({ id }) => id)).toEqual([quick.id, slow.id]);
    await ledger.settle(long.key, 'completed', START + 5);
    expect(await reader.poll()).toEqual([{ id: long.id, outcome: 'completed', count: 1 }]);
  });

  test('a refusal whose second comes again leaves the row in the feed as it was', async () => {
    const refused = (account) => attemptOf({ account, limits: null }, START);
    await ledger.commit({ attempts: [refused('a'), refused('a')] }, START);
    await ledger.commit({ attempts: [refused('a')] }, START + 1);
    const [first, ...others] = await reader.poll();
    expect([first.count, others]).toEqual([3, []]);

    await ledger.commit({ attempts: [refused('b'), refused('a'), refused('a')] }, START + 2);
    expect((await reader.poll()).map(({ count }) => count).sort()).toEqual([1, 2]);
    expect(await database.prisma.call.findFirst({ where: { id: first.id } })).toMatchObject(first);
  });
});

describeOnPostgres('the feed of calls, on several replicas', (postgres) => {
  const step = fc.record({
    act: fc.constantFrom('start', 'start', 'end', 'end', 'refuse'),
    account: fc.constantFrom('a', 'b', 'c', 'd'),
    size: fc.integer({ min: 1, max: 4 }),
    // The commit waits this long, so that later transactions overtake it.
    lingerMs: fc.constantFrom(0, 0, 2, 15),
    finish: fc.constantFrom('COMMIT', 'COMMIT', 'COMMIT', 'ROLLBACK'),
  });

  async function write(database, steps) {
    const client = await database.hotPool.connect();
    const { commit } = ledgerOn(database, undefined, client);
    let running = [];
    for (const [index, { act, account, size, lingerMs, finish }] of steps.entries()) {
      // Old seconds, so that readers close refusals' rows while writers still add to them.
      const at = START + index * 10;
      const fields = { account, limits: act === 'refuse' ? null : {} };
      const attempts = Array.from({ length: act === 'end' ? 0 : size }, () =>
        attemptOf(fields, at),
      );
      const ending = act === 'end' ? running.slice(-size) : [];
      const settlements = ending.map((key) => ({ ...key, outcome: 'completed' }));
      await client.query('BEGIN');
      const done = await commit({ attempts, settlements }, at).catch((error) => {
        // A reader is closing the row, and was kept waiting. The ledger would try again.
        if (error.code !== '55P03') throw error;
      });
      await sleep(lingerMs);
      await client.query(finish);
      if (!done || finish === 'ROLLBACK') continue;
      running = running.filter((key) => !done.ends.has(ending.indexOf(key)));
      for (const { verdict, id, at } of done.decisions.values()) {
        if (verdict === 'admitted') running.push({ id, at, account });
      }
    }
    client.release();
  }

  test('a reader waits for a replica that stalls while it gives out places', async () => {
    const database = await postgres.open();
    const ledger = ledgerOn(database);
    const { id, key } = await ledger.admit({}, START);
    await ledger.settle(key, 'completed', START + 1);
    let polled;
    await database.adminPrisma.$transaction(async (uncommitted) => {
      const adminPrisma = { $transaction: (work) => work(uncommitted) };
      await new DailyTotals({ adminPrisma }).catchUp();
      polled = readerOn(database).poll();
      await sleep(1000);
    });
    expect(await polled).toMatchObject([{ id }]);
  });

  test('racing readers each get every final row once, in one order (seed 18)', async () => {
    const databaseUrl = await postgres.createDatabase();
    const replicas = await inParallel(2, () => open({ databaseUrl }));
    await ledgerOn(replicas[0]).store.onModuleInit();
    // It has a transaction id and a snapshot from before every call, until the end.
    const bystander = await replicas[0].bulkPool.connect();
    try {
      await bystander.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()');
      await bystander.query('SET LOCAL idle_in_transaction_session_timeout = 0');
      const scripts = fc.sample(fc.array(step, { minLength: 100, maxLength: 100 }), {
        seed: 18,
        numRuns: 4,
      });
      const readers = replicas.map(readerOn);
      let isWriting = true;
      const writing = Promise.all(scripts.map((steps, n) => write(replicas[n % 2], steps)));
      const reading = readers.map(async ({ poll }) => {
        while (isWriting) await poll();
      });
      await Promise.all([writing.finally(() => (isWriting = false)), ...reading]);
      for (const { poll } of readers) await poll();

      const { rows: final } = await replicas[0].hotPool.query(
        "SELECT id, outcome, count FROM calls WHERE outcome <> 'running' ORDER BY id",
      );
      expect(final.length).toBeGreaterThan(100);
      expect(readers[0].seen.toSorted((a, b) => (a.id < b.id ? -1 : 1))).toEqual(final);
      expect(readers[1].seen).toEqual(readers[0].seen);
      const { _sum } = await replicas[0].prisma.dailyTotal.aggregate({ _sum: { calls: true } });
      expect(Number(_sum.calls)).toBe(final.reduce((sum, { count }) => sum + count, 0));
    } finally {
      bystander.release(true);
      await Promise.all(replicas.map((replica) => replica.close()));
    }
  });
});
