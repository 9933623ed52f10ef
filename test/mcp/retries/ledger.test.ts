import { randomUUID } from 'node:crypto';
import { describeOnPostgres } from '../../support/databases.js';
import { ledgerOn } from '../../support/ledger.js';

describeOnPostgres('the ledger', (postgres) => {
  let ledger, pool;
  beforeAll(async () => {
    const opened = await postgres.open();
    [ledger, pool] = [ledgerOn(opened), opened.adminPool];
    await ledger.store.onModuleInit();
  });
  const now = Date.now();

  test('holds back a retry that comes before its cancel, and then joins it', async () => {
    const retryKey = randomUUID();
    const ask = (tag, at) => ledger.admit({ retryKey, tag, waitsForCancel: true }, at);
    const { key } = await ask('first', now);
    const { repeated } = await ask('second', now + 70);
    expect(repeated).toEqual({ verdict: 'twin_running', ageMs: 70 });
    await ledger.store.markUndelivered(key, { retryKey, tag: 'first' });
    expect(await ask('second', now + 70)).toMatchObject({ verdict: 'retry', id: key.id });
  });

  test('holds back an answer to a question that was asked a moment ago', async () => {
    const [account, retryKey] = [randomUUID(), randomUUID()];
    const asks = (key, at) => ledger.settle(key, 'completed', at, { state: 'input-required' });
    const { key: first } = await ledger.admit({ account }, now);
    await asks(first, now);
    const content = { contextId: 'context', body: '{}' };
    const turn = { account, retryKey, taskId: first.id, content, waitsForCancel: true };
    const { key } = await ledger.admit({ ...turn, follows: first.id, tag: 'yes' }, now);
    await asks(key, now + 100);
    const answerAt = (at) => ledger.admit({ ...turn, follows: key.id, tag: 'again' }, at);
    expect((await answerAt(now + 150)).verdict).toBe('twin_running');
    expect((await answerAt(now + 1100)).verdict).toBe('admitted');
  });

  test.each([
    'end cancel retry close',
    'cancel end retry close',
    'cancel retry end close',
    'cancel retry close end',
    'cancel close end retry',
    'end cancel close retry',
  ])('offers a reply once, and again only if the retry gives up too: %s', async (order) => {
    const [account, retryKey] = [randomUUID(), randomUUID()];
    const ask = (tag) => ledger.admit({ account, retryKey, tag }, now);
    const { key } = await ask('first');
    const giveUp = (tag) => ledger.store.markUndelivered(key, { retryKey, tag });
    const steps = {
      end: () => ledger.settle(key, 'completed', now),
      cancel: () => giveUp('first'),
      close: () => giveUp('first'),
      retry: async () => expect((await ask('retry')).id).toBe(key.id),
    };
    for (const step of order.split(' ')) await steps[step]();
    expect((await ask('third')).verdict).toBe('admitted');
    await giveUp('retry');
    expect((await ask('fourth')).id).toBe(key.id);
  });

  test('knows a retry while a step forward of the clock is in doubt', async () => {
    const later = now + 100 * 86_400_000;
    const message = { account: randomUUID(), retryKey: randomUUID() };
    const toolCall = { account: randomUUID(), retryKey: randomUUID(), tag: 'tag' };
    for (const fields of [message, toolCall]) {
      const { key } = await ledger.admit(fields, now);
      await ledger.settle(key, 'completed', now);
      if (fields === toolCall) await ledger.store.markUndelivered(key, toolCall);
    }
    await pool.query('INSERT INTO trusted_clock (trusted_at) VALUES ($1)', [new Date(now)]);
    expect((await ledger.admit(message, later)).verdict).toBe('retry');
    expect((await ledger.admit(toolCall, later)).verdict).toBe('retry');
    await pool.query('UPDATE trusted_clock SET trusted_at = $1', [new Date(later - 5000)]);
    expect((await ledger.admit(message, later)).verdict).toBe('admitted');
    await pool.query('DELETE FROM trusted_clock');
  });
});
