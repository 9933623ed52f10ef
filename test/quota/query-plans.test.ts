import { randomUUID } from 'node:crypto';
import { describeOnPostgres } from '../support/databases.js';
import { attemptOf, ledgerOn } from '../support/ledger.js';

describeOnPostgres('the query plans of a call', (postgres) => {
  const limits = { second: 1e6, minute: 1e6, hour: 1e6, month: 1e6 };
  const everyKind = {
    limits: {
      ...limits,
      concurrent: 1e6,
      'member hour': 1e6,
      'member month': 1e6,
      'cost day': 1e9,
    },
    totalLimits: { month: 1e6, 'member cost month': 1e9 },
    hold: 5,
  };
  const content = { contextId: 'context', body: '{}' };

  async function runCalls(ledger, count, now, fields) {
    const attempts = Array.from({ length: count }, () =>
      attemptOf({ limits, retryKey: randomUUID(), content, ...fields }, now),
    );
    await ledger.commit({ attempts }, now);
    await ledger.commit({ attempts }, now);
    const settlements = attempts.map(({ id, account }, index) => {
      return {
        id,
        account,
        at: now,
        ...(index % 2 ? { outcome: 'completed', content } : { outcome: 'failed' }),
      };
    });
    await ledger.commit({ settlements }, now);
  }

  // Plans are cached per connection, often while the tables are still empty.
  test.each([
    ['never analysed', 'SELECT 1', {}, 180],
    ['analysed while empty', 'VACUUM ANALYZE', {}, 180],
    [
      'analysed while empty, for tagged calls',
      'VACUUM ANALYZE',
      { tag: 'a', waitsForCancel: true },
      180,
    ],
    ['analysed while empty, under every kind of limit', 'VACUUM ANALYZE', everyKind, 350],
  ])(
    'read no more as the tables fill, if they were %s',
    async (_name, statement, fields, mostPages) => {
      const database = await postgres.open();
      const client = await database.adminPool.connect();
      const ledger = ledgerOn(database, undefined, client);
      await ledger.store.onModuleInit();
      const pagesRead = async () => {
        const { rows } = await client.query(`
        SELECT sum(pg_stat_get_xact_blocks_fetched(oid))::int AS pages
        FROM pg_class WHERE relnamespace = 'public'::regnamespace`);
        return rows[0].pages;
      };
      const pagesFor = async (now) => {
        await client.query('BEGIN');
        const before = await pagesRead();
        await runCalls(ledger, 2, now, fields);
        const pages = (await pagesRead()) - before;
        await client.query('COMMIT');
        return pages;
      };

      try {
        await client.query(statement);
        let now = Date.now();
        await pagesFor(now);
        for (let batch = 0; batch < 40; batch++) await runCalls(ledger, 250, ++now, fields);
        // Any scan of 10,000 calls, tasks or keys reads more than 100 pages, and there are several.
        // The first to read a budget also clears away the last batch's running calls.
        await pagesFor(++now);
        expect(await pagesFor(now + 1)).toBeLessThan(mostPages);
      } finally {
        client.release();
      }
    },
  );
});
