import fc from 'fast-check';
import { CallReader } from '../../src/admin/ledger/call-reader.js';
import { UsageReport } from '../../src/admin/ledger/usage-report.js';
import { formatAmount } from '../../src/contract/amounts.js';
import { OUTCOMES } from '../../src/contract/outcomes.js';
import { USAGE_BUCKETS, USAGE_GROUPS, USAGE_SORTS } from '../../src/contract/schemas/index.js';
import { DailyTotals } from '../../src/metering/ledger/daily-totals.js';
import { LedgerSlicer } from '../../src/metering/ledger/slices.js';
import { describeEachDatabase } from '../support/databases.js';
import { seedLedger, START } from './support/seeded-ledger.js';

const ROWS = 60_000;
const VALUES = {
  account: ['big', 'account-7', 'absent'],
  subject: ['big', 'rare', 'account-7', 'absent'],
  client: ['client-0', 'client-1'],
  skill: ['skill-1', 'retired'],
  pool: ['default', 'expensive'],
  plan: ['pro'],
  protocol: ['a2a-0.3', 'mcp'],
};
const ISO_LENGTH = { minute: 16, hour: 13, day: 10, month: 7 };

// On a call's own time, so that the ends of the range are tested.
const callTime = fc.nat(Math.floor(ROWS / 7)).map((n) => new Date(START + n * 37_001));
const conditions = [
  ...Object.entries(VALUES).map(([key, values]) =>
    fc.record({ [key]: fc.constantFrom(...values) }),
  ),
  fc.record({ outcome: fc.subarray([...OUTCOMES], { minLength: 1, maxLength: 2 }) }),
  fc.record({ from: callTime }),
  fc.record({ to: callTime }),
];
const filters = fc
  .array(fc.oneof(...conditions), { maxLength: 3 })
  .map((parts) => Object.assign({}, ...parts));

describeEachDatabase('reading the ledger', (databases) => {
  let ledger, reader, report;
  const { signal } = new AbortController();

  function matches({ from, to, outcome = OUTCOMES, ...columns }) {
    const [start, end] = [from?.getTime() ?? -Infinity, to?.getTime() ?? Infinity];
    const wanted = Object.entries(columns);
    return ledger.filter(
      (call) =>
        call.at.getTime() >= start &&
        call.at.getTime() < end &&
        outcome.includes(call.outcome) &&
        wanted.every(([column, value]) => call[column] === value),
    );
  }

  async function pages(read, most) {
    const items = [];
    for (let count = 0, cursor; count < most && cursor !== null; count++) {
      const page = await read(cursor);
      items.push(...page.items);
      cursor = page.next;
    }
    return items;
  }

  beforeAll(async () => {
    const database = await databases.open();
    await seedLedger((text) => database.adminPrisma.$executeRawUnsafe(text), ROWS);
    ledger = (await database.adminPool.query('SELECT * FROM calls ORDER BY at DESC, id DESC')).rows;
    const catalog = { current: { retention: { tasks: 1000 } } };
    const slicer = new LedgerSlicer(database);
    reader = new CallReader(catalog, database, slicer);
    report = new UsageReport(database, slicer, new DailyTotals(database));
  });

  test('pages of calls are what a plain scan finds, whichever index they come by', async () => {
    const property = fc.asyncProperty(
      filters,
      fc.integer({ min: 1, max: 40 }),
      async (filter, limit) => {
        const found = await pages((cursor) => reader.page({ ...filter, limit, cursor }, signal), 3);
        const expected = matches(filter).slice(0, limit * 3);
        expect(found.map(({ id }) => id)).toEqual(expected.map(({ id }) => id));
      },
    );
    const examples = OUTCOMES.map((outcome) => [{ outcome: [outcome] }, 9]);
    await fc.assert(property, { seed: 3, numRuns: databases.isEmbedded ? 40 : 80, examples });
  });

  test('a search that runs out of time goes on in the next page, and misses nothing', async () => {
    for (const subject of ['rare', 'big']) {
      const filter = { account: 'big', subject, to: new Date(START + 9e7) };
      let pagesRead = 0;
      const found = await pages((cursor) => {
        pagesRead++;
        return reader.page({ ...filter, limit: 100_000, cursor }, signal, 0);
      }, Infinity);
      expect(found.map(({ id }) => id)).toEqual(matches(filter).map(({ id }) => id));
      expect(pagesRead).toBeGreaterThan(1);
    }
  });

  test('usage is what a plain count gives, with percentiles within 1%', async () => {
    const shapes = fc.record({
      groupBy: fc.subarray([...USAGE_GROUPS], { minLength: 1, maxLength: 2 }),
      bucket: fc.constantFrom(undefined, ...USAGE_BUCKETS.filter((one) => one !== 'minute')),
      sort: fc.constantFrom(undefined, undefined, undefined, ...USAGE_SORTS),
    });
    const property = fc.asyncProperty(
      filters,
      shapes,
      async (filter, { groupBy, bucket, sort }) => {
        const keyOf = (time, row) =>
          JSON.stringify([
            bucket && time.slice(0, ISO_LENGTH[bucket]),
            ...groupBy.map((g) => row[g]),
          ]);
        const groups = new Map();
        for (const call of matches(filter)) {
          const key = keyOf(bucket && call.at.toISOString(), call);
          if (!groups.has(key)) groups.set(key, []);
          groups.get(key).push(call);
        }

        const limit = Math.ceil((groups.size + 1) / (sort ? 1 : 2));
        const query = { from: new Date(START), ...filter, groupBy, bucket, sort, limit };
        const rows = await pages((cursor) => report.page({ ...query, cursor }, signal), Infinity);
        expect(rows.map((row) => keyOf(row.bucket, row)).sort()).toEqual([...groups.keys()].sort());
        for (const row of rows.slice(0, 300)) expectTotals(row, groups.get(keyOf(row.bucket, row)));
        const newestThenLargest = (one, other) =>
          (other.bucket ?? '').localeCompare(one.bucket ?? '') ||
          (sort ? other[sort] - one[sort] : 0);
        expect(rows).toEqual(rows.toSorted(newestThenLargest));
      },
    );
    const partDays = { from: new Date(START + 5_000_000), to: new Date(START + 300_000_000) };
    const examples = [
      [{ account: 'account-7' }, { groupBy: ['pool'], bucket: 'minute', sort: undefined }],
      // These read the daily totals, and the ledger for the days at their ends.
      [{}, { groupBy: ['account', 'plan'], bucket: undefined, sort: undefined }],
      [partDays, { groupBy: ['skill'], bucket: 'month', sort: undefined }],
      [
        { ...partDays, plan: 'pro' },
        { groupBy: ['account'], bucket: 'day', sort: undefined },
      ],
      [
        { account: 'big', pool: 'expensive' },
        { groupBy: ['skill'], bucket: 'day', sort: 'calls' },
      ],
    ];
    await fc.assert(property, { seed: 3, numRuns: databases.isEmbedded ? 9 : 18, examples });
  });

  test('a total over no calls is a row of zeros', async () => {
    const { items } = await report.page({ account: 'absent', sort: 'calls', limit: 1 }, signal);
    expect(items).toMatchObject([{ calls: 0, billable: 0, p50Ms: null }]);
  });
});

function expectTotals(row, calls) {
  const total = (outcomes) =>
    calls.reduce((sum, { outcome, count }) => sum + (outcomes.includes(outcome) ? count : 0), 0);
  expect(row).toMatchObject({
    calls: total(OUTCOMES),
    billable: total(['completed', 'rejected', 'canceled']),
    refused: total(['rate_limited', 'plan_required']),
    failed: total(['failed', 'unavailable']),
    cost: formatAmount(calls.reduce((sum, { cost }) => sum + Number(cost), 0)),
  });
  const durations = calls
    .filter((call) => call.duration_ms !== null && call.outcome !== 'unavailable')
    .map((call) => call.duration_ms)
    .sort((one, other) => one - other);
  for (const percent of [50, 95, 99]) {
    const exact = durations[Math.ceil((durations.length * percent) / 100) - 1];
    const given = row[`p${percent}Ms`];
    if (exact === undefined) expect(given).toBeNull();
    else expect(Math.abs(given - exact)).toBeLessThanOrEqual(exact * 0.0101 + 0.52);
  }
}
