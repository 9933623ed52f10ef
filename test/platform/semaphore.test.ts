import fc from 'fast-check';
import { FairSemaphore } from '../../src/platform/memory/semaphore.js';

const settled = () => new Promise(setImmediate);

test('the account that holds the least is served first, and each in its own order', async () => {
  const semaphore = new FairSemaphore({ perAccount: 3, total: 3 });
  const [first, second, third] = [1, 2, 3].map(() => semaphore.permit('flood'));
  for (const permit of [first, second, third]) permit.growTo(1);
  const served = [];
  for (const [account, name] of [
    ['flood', 'flood 4'],
    ['flood', 'flood 5'],
    ['other', 'other'],
  ]) {
    void semaphore
      .permit(account)
      .growTo(1)
      .then(() => served.push(name));
  }
  expect([semaphore.demandOn('flood'), semaphore.demandOn('other')]).toEqual(['others', 'own']);
  for (const permit of [first, second, third]) permit.release();
  await settled();
  expect(served).toEqual(['other', 'flood 4', 'flood 5']);
});

test('a permit that is released while it waits leaves the line, and takes nothing', async () => {
  const semaphore = new FairSemaphore({ perAccount: 1, total: 1 });
  const [held, gone] = [semaphore.permit('a'), semaphore.permit('a')];
  held.growTo(1);
  const waiting = gone.growTo(1);
  gone.release();
  await waiting;
  held.release();
  expect([semaphore.used, semaphore.demandOn('a')]).toEqual([0, 'none']);
});

test('permits that grow bit by bit all finish, within the bounds and their overdrafts', async () => {
  const [perAccount, total, overdrafts] = [20, 30, 2];
  const steps = fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1, maxLength: 4 });
  const users = fc.array(fc.tuple(fc.constantFrom('a', 'a', 'b', 'c'), steps), { maxLength: 30 });
  let waits = 0;
  const property = fc.asyncProperty(fc.scheduler(), users, async (scheduler, all) => {
    const semaphore = new FairSemaphore({ perAccount, total, overdrafts });
    const permits = all.map(([account]) => semaphore.permit(account));
    const use = async (permit, index) => {
      let amount = 0;
      for (const step of all[index][1]) {
        const waiting = permit.growTo((amount += step));
        if (waiting) waits++;
        await waiting;
        const own = permits.filter(({ account }) => account === permit.account);
        expect(permit.amount).toBe(Math.min(amount, perAccount));
        expect(own.reduce((sum, each) => sum + each.amount, 0)).toBeLessThanOrEqual(2 * perAccount);
        expect(semaphore.used).toBeLessThanOrEqual(total + overdrafts * perAccount);
        await scheduler.schedule(Promise.resolve());
      }
      permit.release();
    };
    await scheduler.waitFor(Promise.all(permits.map(use)));
    expect(semaphore.used).toBe(0);
  });
  await fc.assert(property, { seed: 20270101, numRuns: 300, timeout: 5000 });
  expect(waits).toBeGreaterThan(500);
});
