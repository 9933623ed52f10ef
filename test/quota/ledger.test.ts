import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDatabaseDown } from '../../src/platform/database/errors.js';
import { Pieces } from '../../src/platform/json/pieces.js';
import { describeEachDatabase, describeOnPostgres, open, silentLog } from '../support/databases.js';
import { attemptOf, ledgerOn, limitsFrom, newLedger } from '../support/ledger.js';
import { eventually, inParallel } from '../support/servers.js';

const HOUR = 3_600_000;

/** Keeps the connection of each batch that `isSlow` picks, until `isOver`. */
function slowDown({ store }, isSlow, isOver) {
  const commitBatch = store.commitBatch.bind(store);
  store.commitBatch = async (client, batch, options) => {
    const rows = [...batch.settlements, ...batch.attempts];
    if (isSlow(rows, options)) await eventually(isOver);
    return commitBatch(client, batch, options);
  };
}

describeEachDatabase('batches', (databases) => {
  let database, ledger, batches, warnings;

  beforeAll(async () => {
    database = await databases.open();
    const log = { ...silentLog, warn: (fields) => warnings.push(fields) };
    ledger = newLedger(database, { countBatch: (...rows) => batches.push(rows), log });
  });
  beforeEach(() => {
    [batches, warnings] = [[], []];
  });

  const admit = (account, fields) =>
    ledger.admit(attemptOf({ account, limits: { day: 1000 }, ...fields }, Date.now()));

  test('attempts that arrive together share a commit', async () => {
    await Promise.all(['a', 'b', 'c'].map((account) => admit(account)));
    expect(batches).toEqual([[3, 0]]);
  });

  test('a row that the database refuses does not fail its neighbours', async () => {
    const tooLongToIndex = randomBytes(4000).toString('hex');
    const accounts = ['before', tooLongToIndex, 'after'];
    const results = await Promise.allSettled(accounts.map((account) => admit(account)));
    expect(results.map(({ value }) => value?.verdict)).toEqual(['admitted', undefined, 'admitted']);
    expect(results[0].value.uses[0].used).toBe(1);
  });

  test.each([
    ['small', 600, '{}'],
    ['large', 12, 'x'.repeat(600_000)],
  ])("one account's %s settlements let another's pass", async (size, count, body) => {
    const accounts = [...Array(count).fill(`flood-${size}`), 'other'];
    const calls = await Promise.all(accounts.map((account) => admit(account)));
    const [order, flooded] = [[], newLedger(database)];
    // Otherwise the flood might end while the other account's connection was still opening.
    slowDown(
      flooded,
      (rows) => order.length >= count / 2 && rows.some(({ account }) => account !== 'other'),
      () => order.includes('other'),
    );
    await inParallel(calls.length, async (place) => {
      const [{ id, at }, account] = [calls[place], accounts[place]];
      const content = { contextId: 'context', body };
      await flooded.settle({ id, at, account, outcome: 'completed', content });
      order.push(account);
    });
    expect(order.indexOf('other')).toBeLessThan(count * 0.75);
  });

  test('each settlement of a batch stores its own body, whole or in pieces', async () => {
    const split = Buffer.from('"in piéces"');
    const inPieces = new Pieces([split.subarray(0, 7), Buffer.alloc(0), split.subarray(7)]);
    const bodies = ['"whöle"', inPieces, undefined, inPieces, `"${'ü'.repeat(300)}"`];
    const calls = await inParallel(bodies.length, () => admit('bodies'));
    await inParallel(calls.length, (place) => {
      const [{ id, at }, body] = [calls[place], bodies[place]];
      const content = body && { contextId: 'context', body };
      return ledger.settle({ id, at, account: 'bodies', outcome: 'completed', content });
    });

    const tasks = await database.prisma.task.findMany({ where: { account: 'bodies' } });
    const stored = calls.map(({ id }) => tasks.find((task) => task.id === id)?.body);
    expect(batches.at(-1)).toEqual([0, bodies.length]);
    expect(stored).toEqual(bodies.map((body) => (body === inPieces ? '"in piéces"' : body)));
  });

  test('a step of the clock is followed by attempts and by readers, and is logged', async () => {
    const limits = { minute: 1 };
    for (const account of ['sends', 'is-read'])
      await ledgerOn(database).admit({ account, limits }, Date.now() + HOUR);
    const { verdict, uses } = await admit('sends', { limits });
    const read = await ledgerOn(database).store.useOf(
      { account: 'is-read' },
      'default',
      limitsFrom(limits),
    );
    expect(verdict).toBe('rate_limited');
    for (const [use] of [uses, read]) expect(use).toMatchObject({ used: 1, freesInMs: 60_000 });
    expect(warnings).toEqual([{ seconds: expect.closeTo(3600, -2) }]);
  });
});

describeOnPostgres('an account that is held up', (postgres) => {
  let database;
  beforeAll(async () => {
    database = await postgres.open();
  });

  test.each([
    ['lock', 'SELECT pg_advisory_xact_lock(account_lock_key($1))'],
    ['meter', 'SELECT FROM meters WHERE account = $1 FOR UPDATE'],
  ])('by its %s waits alone, and then is told to try again', async (_what, hold) => {
    const [ledger, held] = [newLedger(database), randomUUID()];
    const admit = (account, content) => ledger.admit(attemptOf({ account, content }, Date.now()));
    const { id, at } = await admit(held);
    const holder = await database.adminPool.connect();
    try {
      await holder.query('BEGIN');
      await holder.query(hold, [held]);

      const large = { contextId: 'context', body: 'x'.repeat(200_000) };
      const settle = () => ledger.settle({ id, at, account: held, outcome: 'failed' });
      let [served, waits] = [0, 0];
      slowDown(
        ledger,
        (rows, { waitsForLock }) => waitsForLock && rows[0].account === held && ++waits,
        () => served === 20,
      );
      const waiting = Promise.allSettled([admit(held), admit(held, large), settle()]);
      // One wait is for the large row, and one for the others.
      await eventually(() => waits === 2);
      for (; served < 20; served++) {
        expect((await admit('other', served % 2 ? large : undefined)).verdict).toBe('admitted');
      }
      expect((await waiting).map(({ reason }) => isDatabaseDown(reason))).toEqual([
        true,
        true,
        true,
      ]);

      const late = Promise.all([admit(held), settle()]);
      await holder.query('SELECT pg_sleep(0.3); COMMIT');
      expect(await late).toMatchObject([{ verdict: 'admitted' }, { endedAt: expect.any(Number) }]);
      expect(await database.prisma.call.count({ where: { account: held } })).toBe(2);
    } finally {
      holder.release(true);
    }
  });

  test('by a slow link has its large answer saved, while others are served', async () => {
    const url = new URL(await postgres.createDatabase());
    const { port } = url;
    // At this rate, the answer takes longer than a shared batch may.
    let served = 0;
    async function* slowly(chunks) {
      let carried = 0;
      for await (const chunk of chunks) {
        carried += chunk.length;
        if (carried > 900_000) await eventually(() => served === 10);
        yield await sleep(chunk.length / 250, chunk);
      }
    }
    const link = createServer((near) => {
      const far = connect(port, '127.0.0.1');
      pipeline(near, slowly, far, () => {});
      far.pipe(near);
    });
    await once(link.listen(0, '127.0.0.1'), 'listening');
    url.port = link.address().port;
    const distant = await open({ databaseUrl: url.href });
    try {
      const ledger = newLedger(distant);
      const admit = (account) => ledger.admit(attemptOf({ account }, Date.now()));
      const { id, at } = await admit('large');
      const content = { contextId: 'context', body: 'x'.repeat(1_000_000) };
      const saving = ledger.settle({ id, at, account: 'large', outcome: 'completed', content });
      for (; served < 10; served++) expect((await admit('other')).verdict).toBe('admitted');
      expect((await saving).endedAt).toBeGreaterThanOrEqual(at);
    } finally {
      await distant.close();
      link.close();
    }
  });

  test('by other replicas, without a pause, is still served by each, exactly', async () => {
    const replicas = Array.from({ length: 3 }, () => newLedger(database));
    const fields = { account: 'hot', limits: { hour: 500 } };
    const verdicts = [];
    await inParallel(30, async (caller) => {
      for (let call = 0; call < 20; call++) {
        verdicts.push((await replicas[caller % 3].admit(attemptOf(fields, Date.now()))).verdict);
      }
    });
    expect(verdicts.filter((verdict) => verdict === 'admitted')).toHaveLength(500);
  });
});
