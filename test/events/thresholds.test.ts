import { randomUUID } from 'node:crypto';
import { describeEachDatabase } from '../support/databases.js';
import { attemptOf, ledgerOn } from '../support/ledger.js';

const DAY = 86_400_000;
const START = Date.parse('2030-01-10T12:00:00Z');

describeEachDatabase('thresholds', (databases) => {
  let database, ledger, account;
  beforeAll(async () => {
    database = await databases.open();
    ledger = ledgerOn(database);
    ledger.options.notesThresholds = true;
  });
  beforeEach(() => (account = randomUUID()));

  const admit = (fields, at = START) => ledger.admit({ account, ...fields }, at);
  const charge = ({ key }, cost) => ledger.settle(key, 'completed', key.at, { charge: { cost } });
  async function spend(fields, cost, at) {
    await charge(await admit(fields, at), cost);
  }

  /** Each as `percent@used`, after the fields that are asked for. */
  async function reached(...fields) {
    const where = { account, reachedAt: { not: null } };
    const rows = await database.prisma.threshold.findMany({ where });
    const described = rows.map((row) => {
      const values = fields.map((field) => row[field].toISOString?.().slice(0, 10) ?? row[field]);
      return [...values, `${row.percent}@${row.used}`].join(' ');
    });
    return described.sort();
  }

  test('a limit on calls reports 80% and 100%, once in each period', async () => {
    const fields = { limits: { hour: 5, day: 5, month: 10 } };
    for (let call = 0; call < 3; call++) await admit(fields);
    expect(await reached()).toEqual([]);
    for (let call = 0; call < 4; call++) await admit(fields);
    expect(await reached('period')).toEqual(['day 100@5', 'day 80@4']);

    for (let call = 0; call < 4; call++) await admit(fields, START + DAY);
    expect(await reached('period', 'startsOn')).toEqual([
      'day 2030-01-10 100@5',
      'day 2030-01-10 80@4',
      'day 2030-01-11 80@4',
      'month 2030-01-01 80@8',
    ]);
  });

  test('a refund does not report it again, and a raised limit does', async () => {
    const { key } = await admit({ limits: { day: 1 } });
    await ledger.settle(key, 'failed', START);
    await admit({ limits: { day: 1 } });
    await admit({ limits: { day: 2 } });
    expect(await reached('amount')).toEqual(['1 100@1', '1 80@1', '2 100@2', '2 80@2']);
  });

  test('members, totals and renewal days each have their own', async () => {
    const fields = { limits: { 'member day': 2 }, totalLimits: { month: 5 }, renewsOn: 15 };
    for (const subject of ['ann', 'ann', 'bo']) await admit({ ...fields, subject });
    await admit({ ...fields, subject: 'bo', pool: 'other' });
    expect(await reached('subject', 'pool', 'startsOn')).toEqual([
      '  2029-12-15 80@4',
      'ann default 2030-01-10 100@2',
      'ann default 2030-01-10 80@2',
    ]);
  });

  test('a budget goes by charges, whichever call ends last', async () => {
    const fields = { limits: { 'cost day': 100 }, hold: 45 };
    const calls = [await admit(fields), await admit(fields)];
    for (const call of calls) await charge(call, 5);
    expect(await reached()).toEqual([]);

    const [first, second] = [await admit(fields, START + 1), await admit(fields, START + 2)];
    await charge(second, 40);
    expect(await reached()).toEqual([]);
    await ledger.commit({ settlements: [{ ...first.key, outcome: 'completed' }] }, START + 3);
    expect(await reached()).toEqual(['80@95']);
  });

  test('being refused by a budget is 100%, and by another limit is not', async () => {
    await spend({ limits: { 'cost month': 100 }, hold: 60 }, 60);
    await admit({ limits: { minute: 1, 'cost month': 100 }, hold: 10 });
    expect(await reached()).toEqual([]);
    await admit({ limits: { 'cost month': 100 }, hold: 60 });
    expect(await reached()).toEqual(['100@60', '80@60']);
  });

  test("a refusal that only running calls' holds caused reaches no threshold", async () => {
    const fields = { account, limits: { 'cost month': 100 }, hold: 25 };
    const attempts = Array.from({ length: 5 }, () => attemptOf(fields, START));
    const { decisions } = await ledger.commit({ attempts }, START);
    const admitted = [...decisions.values()].filter(({ verdict }) => verdict === 'admitted');
    expect([admitted.length, (await admit(fields)).verdict]).toEqual([4, 'rate_limited']);
    for (const { id, at } of admitted) await charge({ key: { id, at, account } }, 1);
    expect(await reached()).toEqual([]);

    for (const cost of [25, 25, 20]) await spend(fields, cost, START + 1);
    expect(await reached()).toEqual([]);
    await spend(fields, 10, START + 2);
    expect(await reached()).toEqual(['80@84']);
    await admit(fields, START + 3);
    expect(await reached()).toEqual(['100@84', '80@84']);
  });

  test('a budget that has been raised is not reported at its old size', async () => {
    await spend({ limits: { 'cost day': 100 }, hold: 90 }, 1);
    await spend({ limits: { 'cost day': 1000 }, hold: 90 }, 90, START + 1);
    expect(await reached()).toEqual([]);
  });

  test('nothing is noted unless it is wanted', async () => {
    await ledgerOn(database).admit({ account, limits: { day: 1 } }, START);
    expect(await database.prisma.threshold.count({ where: { account } })).toBe(0);
  });
});
