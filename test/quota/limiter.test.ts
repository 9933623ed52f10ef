import fc from 'fast-check';
import assert from 'node:assert/strict';
import { createHash, randomUUID } from 'node:crypto';
import { UsageReport } from '../../src/admin/ledger/usage-report.js';
import { Purge } from '../../src/retention/purge.js';
import { formatAmount } from '../../src/contract/amounts.js';
import { isRefusal } from '../../src/contract/outcomes.js';
import { DailyTotals } from '../../src/metering/ledger/daily-totals.js';
import { Gauges } from '../../src/metering/limits/gauges.js';
import { LedgerSlicer } from '../../src/metering/ledger/slices.js';
import { bindingLimit } from '../../src/metering/limits/limit-use.js';
import { describeEachDatabase } from '../support/databases.js';
import { attemptOf, ledgerOn, limitsFrom } from '../support/ledger.js';
import { ENDINGS, limitsOf, NaiveLimiter } from './naive-limiter.js';
import { amendmentsOn } from '../support/seals.js';

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const RETENTION = { tasks: 2 * MINUTE, calls: HOUR };
const POOLS = ['default', 'other'];

// A comparison is thousands of round trips, each of which waits its turn on a busy machine.
jest.setTimeout(300_000);

const upTo = (max) => fc.integer({ min: 1, max });
const someLimits = fc.record(
  { second: upTo(3), minute: upTo(6), hour: upTo(9), day: upTo(12), month: upTo(20) },
  { requiredKeys: [] },
);
const attempt = fc.record({
  account: fc.constantFrom('a', 'a', 'a', 'b'),
  pool: fc.constantFrom('default', 'default', 'default', 'other'),
  // Every attempt brings its own limits, as if the plan changed at any moment.
  limits: fc.oneof({ weight: 8, arbitrary: someLimits }, fc.constant({}), fc.constant(null)),
  message: fc.option(upTo(8), { freq: 2 }),
});
const MAX_HOLD = 10;
const budget = (max) => fc.integer({ min: MAX_HOLD, max });
const TOTAL_KINDS = {
  day: upTo(14),
  month: upTo(30),
  concurrent: upTo(9),
  'cost day': budget(50),
  'cost month': budget(80),
  'member day': upTo(8),
  'member month': upTo(14),
  'member concurrent': upTo(5),
  'member cost day': budget(30),
  'member cost month': budget(50),
};
const POOL_KINDS = {
  ...TOTAL_KINDS,
  minute: upTo(9),
  'member second': upTo(2),
  'member minute': upTo(4),
  'member hour': upTo(6),
};
const someOf = (kinds, maxLength) =>
  fc
    .subarray(Object.keys(kinds), { maxLength })
    .chain((chosen) => fc.record(Object.fromEntries(chosen.map((kind) => [kind, kinds[kind]]))));
const budgetedAttempt = fc
  .tuple(
    attempt,
    fc.record({
      subject: fc.constantFrom('one', 'one', 'two'),
      limits: someOf(POOL_KINDS, 4),
      totalLimits: someOf(TOTAL_KINDS, 2),
      renewsOn: fc.constantFrom(1, 1, 16, 29, 31),
      hold: fc.constantFrom(undefined, 0, 3, 7, MAX_HOLD, MAX_HOLD),
      lifetimeMs: fc.constantFrom(500, 64_000, 2 * HOUR, 2 * DAY),
    }),
    fc.nat(4),
  )
  // Some have none of these limits, and must still be counted by the others'.
  .map(([plain, more, luck]) => ({ ...plain, ...(luck ? more : { subject: 'one', hold: 7 }) }));
const settlement = fc.record({
  charge: fc.option(fc.nat(MAX_HOLD + 2), { nil: undefined }),
  recent: fc.nat(8),
  ending: fc.constantFrom(...ENDINGS),
});
const edges = [SECOND, MINUTE, RETENTION.tasks, HOUR].flatMap((ms) => [ms - 1, ms, ms + 1]);
const stepOf = (attempts) =>
  fc.record({
    wait: fc.oneof(
      { weight: 8, arbitrary: fc.constantFrom(0, 0, 1, 2, 250, 499, 500, 7000) },
      { weight: 4, arbitrary: fc.constantFrom(...edges, DAY, 29 * DAY) },
      fc.constantFrom('until midnight', 'until just before midnight'),
    ),
    attempts: fc.array(attempts, { maxLength: 5 }),
    settlements: fc.array(settlement, { maxLength: 3 }),
    purges: fc.nat(9).map((luck) => luck === 0),
  });
// It stays within a day of where it began, and purges nothing that it could come back to.
const unsteadyStepOf = (attempts) =>
  fc.record({
    wait: fc.constantFrom(0, 1, 500, 7000, MINUTE, 20 * MINUTE, -7000, -30 * MINUTE),
    attempts: fc.array(
      attempts.map((one) => ({ ...one, message: null })),
      { maxLength: 5 },
    ),
    settlements: fc.array(settlement, { maxLength: 3 }),
  });
const start = fc.constantFrom(
  '2027-12-31T23:59:58Z',
  '2028-02-28T23:00:00Z',
  '2027-06-15T12:00:00Z',
);

function kindOf({ pool, scope, unit, window }) {
  const words = [pool === 'total' && pool, scope === 'member' && scope, unit === 'cost' && unit];
  return [...words.filter(Boolean), window].join(' ');
}

function after(now, wait) {
  if (typeof wait === 'number') return now + wait;
  const midnight = now - (now % DAY) + DAY;
  return wait === 'until midnight' ? midnight : midnight - 1;
}

describeEachDatabase('the limiter', (databases) => {
  let database, ledger;
  beforeAll(async () => {
    database = await databases.open();
    // Of thousands of statements, one might outlast the hot pool's deadline on a busy machine.
    ledger = ledgerOn(database, RETENTION.tasks, database.adminPool);
  });

  // Each step is checked with `assert`, since so many calls of `expect` would take seconds.
  async function commitBoth(model, run, { attempts: wanted, settlements: endings }, now) {
    const ended = new Map(endings.map((end) => [model.calls.at(-1 - end.recent), end]));
    ended.delete(undefined);
    const settlements = [...ended].map(([{ id, at, account }, { ending, charge: cost }]) => {
      const charge = cost === undefined ? undefined : { cost, estimated: false };
      return { id, at, account, ...ending, charge, content: { contextId: 'context', body: '{}' } };
    });
    const attempts = wanted.map(({ message, ...fields }) => {
      const account = run + fields.account;
      const key = createHash('md5').update(`${account} ${message}`).digest('hex');
      return attemptOf({ ...fields, account, retryKey: fields.limits && message && key }, now);
    });

    const { ends, decisions } = await ledger.commit({ settlements, attempts }, now);
    [...ended].forEach(([call, { ending, charge }], place) => {
      const isWon = model.settle(call, ending, charge, now);
      assert.equal(ends.has(place), isWon);
      if (isWon) assert.equal(ends.get(place).cost, call.cost);
    });
    assert.equal(decisions.size, attempts.length);
    return [...decisions].map(([place, decision]) => [attempts[place], decision]);
  }

  /** `isLate`: the batch has admitted a call since it read the oldest of a member's window. */
  function expectUses(model, sent, uses, now, isLate = false) {
    const limits = limitsOf(sent);
    assert.equal(uses.length, limits.length);
    let isTimed = true;
    limits.forEach((limit, place) => {
      const { pool, used, held, freesInMs } = uses[place];
      const expected = [model.used(sent, limit, now), model.held(sent, limit, now)];
      assert.deepEqual([limit, pool, used, held], [limit, limit.pool, ...expected]);
      const wait = model.freesInMs(sent, limit, now);
      if (isLate && limit.scope === 'member' && used > limit.amount && freesInMs < wait)
        isTimed = false;
      else assert.deepEqual([limit, freesInMs], [limit, wait]);
    });
    return isTimed;
  }

  /** What readers see of an account: its limits, and totals that have outlived the ledger. */
  async function expectViews(model, account, refused, now) {
    for (const pool of POOLS) model.followClock(account, pool, now);
    for (const [pool, kinds] of [
      ['default', POOL_KINDS],
      ['total', TOTAL_KINDS],
    ]) {
      const limits = limitsFrom(Object.fromEntries(Object.keys(kinds).map((kind) => [kind, 2])));
      const holder = { account, subject: 'one', renewsOn: 29 };
      const uses = await ledger.store.useOf(holder, pool, limits, new Date(now));
      expectUses(model, { ...holder, pool, limits }, uses, now);
    }
    const report = new UsageReport(database, new LedgerSlicer(database), new DailyTotals(database));
    const always = { from: new Date(0), to: new Date('2100-01-01'), limit: 1 };
    const { items } = await report.page({ account, ...always }, new AbortController().signal);
    const calls = model.calls.filter((call) => call.account === account);
    const count = (...outcomes) => calls.filter(({ outcome }) => outcomes.includes(outcome)).length;
    expect(items[0]).toMatchObject({
      calls: calls.length + refused,
      refused,
      billable: calls.filter(({ billable }) => billable).length,
      failed: count('failed', 'unavailable'),
      cost: formatAmount(calls.reduce((sum, { cost = 0 }) => sum + cost, 0)),
    });
  }

  /** Plays histories to the ledger and to the model, and counts what happened in them. */
  async function compare(steps, numRuns) {
    const seen = { admitted: 0, retry: 0, rate_limited: 0, plan_required: 0, lowered: 0 };
    const count = (name, more = 1) => (seen[name] = (seen[name] ?? 0) + more);
    const purge = new Purge(database, new DailyTotals(database), amendmentsOn(database));
    const histories = fc.array(steps, { minLength: 25, maxLength: 40 });
    // Meters that start near 1,024 spread their unreached calls over two blocks.
    const firstNumber = fc.constantFrom(0, 1015, 1020);

    function prepare(model, attempts, now) {
      for (const sent of attempts) {
        // A gauge follows the clock in all of its account's pools.
        for (const pool of new Gauges([sent]).all.length > 0 ? POOLS : [sent.pool]) {
          if (model.followClock(sent.account, pool, now)) count('stepped');
        }
      }
      for (const sent of attempts) count('lapsed', model.releaseLapsedHolds(sent, now));
    }

    function check(model, sent, { verdict, id, uses }, now, isLate) {
      const expected = model.admit(sent, now);
      assert.deepEqual([verdict, id], [expected.verdict, expected.id ?? sent.id]);
      const isTimed = expectUses(model, sent, uses, now, isLate);
      if (expected.full) {
        const { waitMs, isRunningCalls, limit } = bindingLimit(uses, sent.hold);
        if (isTimed) assert.equal(waitMs, expected.waitMs);
        if (isRunningCalls && limit.unit === 'cost') count('held');
        for (const full of expected.full) count(`full ${kindOf(full)}`);
      }
      count(verdict);
      if (uses.some(({ used, limit }) => used > limit.amount)) count('lowered');
    }

    const property = fc.asyncProperty(
      start,
      firstNumber,
      histories,
      async (from, first, history) => {
        const [model, run] = [new NaiveLimiter(RETENTION.tasks), randomUUID()];
        const account = `${run}a`;
        let [now, refused] = [Date.parse(from), 1];
        await ledger.admit({ account, limits: null }, now);
        await database.prisma.meter.updateMany({ where: { account }, data: { lastNumber: first } });

        for (const next of history) {
          now = after(now, next.wait);
          if (next.purges) count('purged', (await purge.run(RETENTION, now)).calls);
          const decided = await commitBoth(model, run, next, now);
          prepare(
            model,
            decided.map(([sent]) => sent),
            now,
          );
          const before = model.calls.length;
          for (const [sent, decision] of decided) {
            check(model, sent, decision, now, model.calls.length > before);
            if (sent.account === account && isRefusal(decision.verdict)) refused++;
          }
        }
        await expectViews(model, account, refused, now);
      },
    );
    await fc.assert(property, { seed: 20270101, numRuns, endOnFailure: true });
    return seen;
  }

  // The same SQL is slower there, so it gets a short pass.
  if (databases.isEmbedded) {
    test.each([
      ['steady', stepOf],
      ['unsteady', unsteadyStepOf],
    ])(
      'agrees with a naive model on every kind of limit, while the clock is %s',
      async (_, stepsOf) => {
        const { admitted, rate_limited } = await compare(stepsOf(budgetedAttempt), 6);
        expect(Math.min(admitted, rate_limited)).toBeGreaterThan(10);
      },
    );
  } else {
    test('decides, counts and times as a naive model does', async () => {
      const seen = await compare(stepOf(attempt), 40);
      // The histories must reach every branch, or agreeing with the model means little.
      for (const name of [
        'admitted',
        'retry',
        'rate_limited',
        'plan_required',
        'lowered',
        'purged',
      ])
        expect(seen[name]).toBeGreaterThan(50);
    });

    test('does so under a clock that keeps stepping back', async () => {
      const { stepped, rate_limited } = await compare(unsteadyStepOf(attempt), 20);
      expect(Math.min(stepped, rate_limited)).toBeGreaterThan(50);
    });

    test('does so with budgets, members, totals, concurrency and renewal days', async () => {
      const seen = await compare(stepOf(budgetedAttempt), 40);
      for (const kind of Object.keys(POOL_KINDS)) expect(seen[`full ${kind}`]).toBeGreaterThan(1);
      for (const kind of Object.keys(TOTAL_KINDS))
        expect(seen[`full total ${kind}`]).toBeGreaterThan(1);
      expect(Math.min(seen.lapsed, seen.held, seen.retry, seen.purged)).toBeGreaterThan(20);
    });

    test('does so with those under a clock that keeps stepping back', async () => {
      const { stepped, rate_limited } = await compare(unsteadyStepOf(budgetedAttempt), 20);
      expect(Math.min(stepped, rate_limited)).toBeGreaterThan(50);
    });
  }

  test("a member's new window counts an hour of calls, which it takes in several steps", async () => {
    const [account, now] = [randomUUID(), Date.parse('2030-06-01T00:00:00Z')];
    for (let batch = 0; batch < 10; batch++) {
      const attempts = Array.from({ length: 500 }, (_, n) =>
        attemptOf({ account, subject: `member ${n % 2}` }, now + batch),
      );
      await ledger.commit({ attempts }, now + batch);
    }
    const limited = { account, subject: 'member 1', limits: { 'member hour': 1000 } };
    const attempts = [limited, { account: randomUUID() }].map((one) => attemptOf(one, now));
    expect([...(await ledger.commit({ attempts }, now + 10)).decisions.keys()]).toEqual([1]);
    const { verdict, uses } = await ledger.admit(limited, now + 10);
    expect([verdict, uses]).toMatchObject(['rate_limited', [{ used: 2500, freesInMs: HOUR - 4 }]]);
  });

  test('five tries at a busy skill leave an hourly limit of five untouched', async () => {
    const now = Date.parse('2030-01-01T00:00:00Z');
    const fields = { account: randomUUID(), limits: { hour: 5, day: 5 } };
    for (let tries = 0; tries < 5; tries++) {
      await ledger.settle((await ledger.admit(fields, now)).key, 'unavailable', now);
    }
    const { verdict, uses } = await ledger.admit(fields, now + 1);
    expect([verdict, ...uses.map(({ used }) => used)]).toEqual(['admitted', 1, 1]);
  });

  test('a step of under a second is waited out', async () => {
    const now = Date.parse('2030-02-01T00:00:00.200Z');
    const fields = { account: randomUUID(), limits: { minute: 2, day: 5 } };
    await ledger.admit(fields, now);
    const second = await ledger.admit(fields, now - 500);
    expect([second.verdict, second.at, second.uses[1].used]).toEqual(['admitted', now, 2]);
    const third = await ledger.admit(fields, now - 500);
    expect(third.verdict).toBe('rate_limited');
    expect(bindingLimit(third.uses).freesInMs).toBe(MINUTE + 500);
  });

  test('a clock that was 30 minutes fast lets no extra call in, and costs no extra wait', async () => {
    const now = Date.parse('2030-02-28T23:45:00Z');
    const fields = { account: randomUUID(), limits: { second: 3, day: 9, month: 9 } };
    await ledger.admit(fields, now - MINUTE);
    for (let calls = 0; calls < 3; calls++) await ledger.admit(fields, now + 30 * MINUTE);

    const refused = await ledger.admit(fields, now);
    expect([refused.verdict, bindingLimit(refused.uses).freesInMs]).toEqual([
      'rate_limited',
      SECOND,
    ]);
    const { verdict, at, uses } = await ledger.admit(fields, now + SECOND);
    expect([verdict, at]).toEqual(['admitted', now + SECOND]);
    expect(uses.map(({ used }) => used)).toEqual([1, 5, 5]);
  });

  test('refusals that are alike share a row for each second', async () => {
    const [account, now] = [randomUUID(), Date.parse('2030-04-01T00:00:00Z')];
    for (const offset of [0, 1, 999, 1000])
      await ledger.admit({ account, limits: null }, now + offset);
    await ledger.admit({ account, subject: 'another', limits: null }, now + 2);
    const rows = await database.prisma.call.findMany({
      where: { account },
      orderBy: { at: 'asc' },
    });
    expect(rows.map(({ subject, count }) => [subject, count])).toEqual([
      [account, 3],
      ['another', 1],
      [account, 1],
    ]);
  });

  test('of two settlements in one batch, one wins', async () => {
    const now = Date.parse('2030-05-01T00:00:00Z');
    const { key } = await ledger.admit({ account: randomUUID() }, now);
    const settlements = ['canceled', 'completed'].map((outcome) => ({ ...key, outcome }));
    const { ends } = await ledger.commit({ settlements }, now + 5);
    const { outcome } = await database.prisma.call.findFirst({ where: { id: key.id } });
    expect([...ends.keys()].map((place) => settlements[place].outcome)).toEqual([outcome]);
  });
});
