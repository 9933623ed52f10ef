import fc from 'fast-check';
import { FairSemaphore } from '../../src/platform/memory/semaphore.js';

const settled = () => new Promise(setImmediate);

test('the account that holds the least is served first, and each in its own order', async () => {
  const budget = new FairSemaphore({ perAccount: 3, total: 3 });
  const [first, second, third] = [1, 2, 3].map(() => budget.hold('flood'));
  for (const hold of [first, second, third]) hold.growTo(1);
  const served = [];
  for (const [account, name] of [
    ['flood', 'flood 4'],
    ['flood', 'flood 5'],
    ['other', 'other'],
  ]) {
    void budget
      .hold(account)
      .growTo(1)
      .then(() => served.push(name));
  }
  expect([budget.demandOn('flood'), budget.demandOn('other')]).toEqual(['others', 'own']);
  for (const hold of [first, second, third]) hold.release();
  await settled();
  expect(served).toEqual(['other', 'flood 4', 'flood 5']);
});

test('a hold that is released while it waits leaves the line, and takes nothing', async () => {
  const budget = new FairSemaphore({ perAccount: 1, total: 1 });
  const [held, gone] = [budget.hold('a'), budget.hold('a')];
  held.growTo(1);
  const waiting = gone.growTo(1);
  gone.release();
  await waiting;
  held.release();
  expect([budget.used, budget.demandOn('a')]).toEqual([0, 'none']);
});

test('holds that grow bit by bit all finish, within the bounds and their overdrafts', async () => {
  const [perAccount, total, overdrafts] = [20, 30, 2];
  const steps = fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1, maxLength: 4 });
  const users = fc.array(fc.tuple(fc.constantFrom('a', 'a', 'b', 'c'), steps), { maxLength: 30 });
  let waits = 0;
  const property = fc.asyncProperty(fc.scheduler(), users, async (scheduler, all) => {
    const budget = new FairSemaphore({ perAccount, total, overdrafts });
    const holds = all.map(([account]) => budget.hold(account));
    const use = async (hold, index) => {
      let amount = 0;
      for (const step of all[index][1]) {
        const waiting = hold.growTo((amount += step));
        if (waiting) waits++;
        await waiting;
        const own = holds.filter(({ account }) => account === hold.account);
        expect(hold.amount).toBe(Math.min(amount, perAccount));
        expect(own.reduce((sum, each) => sum + each.amount, 0)).toBeLessThanOrEqual(2 * perAccount);
        expect(budget.used).toBeLessThanOrEqual(total + overdrafts * perAccount);
        await scheduler.schedule(Promise.resolve());
      }
      hold.release();
    };
    await scheduler.waitFor(Promise.all(holds.map(use)));
    expect(budget.used).toBe(0);
  });
  await fc.assert(property, { seed: 20270101, numRuns: 300, timeout: 5000 });
  expect(waits).toBeGreaterThan(500);
});
