import fc from 'fast-check';
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { UsageReport } from '../../src/admin/ledger/usage-report.js';
import { formatAmount } from '../../src/contract/amounts.js';
import { periodAround, startOf } from '../../src/contract/periods.js';
import { CreditStore } from '../../src/metering/credits/credit-store.js';
import { DailyTotals } from '../../src/metering/ledger/daily-totals.js';
import { LedgerSlicer } from '../../src/metering/ledger/slices.js';
import { describeEachDatabase } from '../support/databases.js';
import { attemptOf, ledgerOn } from '../support/ledger.js';

const DAY = 86_400_000;
const START = Date.parse('2026-01-29T12:00:00Z');
const sum = (items, valueOf) => items.reduce((total, item) => total + Number(valueOf(item)), 0);

/** One account's books, kept as lists. It knows nothing of how holds are shared out. */
class Books {
  terms = { budget: 20, renewsOn: 1 };
  credits = [];
  calls = [];

  get running() {
    return this.calls.filter(({ cost }) => cost === undefined);
  }

  live(now) {
    return this.credits
      .filter(({ end }) => end > now)
      .sort((one, other) => one.end - other.end || 0);
  }

  budgetLeft({ budget, renewsOn }, at) {
    const { start, end } = periodAround('month', at, renewsOn);
    const counted = this.calls.filter(
      (call) => call.at >= start && call.at < end && !call.refundedAt,
    );
    return Math.max(0, budget - sum(counted, ({ due = 0 }) => due));
  }

  /** What is due for each calendar month. */
  bills() {
    const bills = new Map();
    const add = (at, amount) =>
      bills.set(startOf('month', at), (bills.get(startOf('month', at)) ?? 0) + amount);
    for (const { at, due, refundedAt } of this.calls) {
      add(at, due);
      if (refundedAt) add(refundedAt, -due);
    }
    return bills;
  }
}

const step = (type, fields, weight) => ({
  arbitrary: fc.record({ type: fc.constant(type), ...fields }),
  weight,
});
const few = (item) => fc.array(item, { minLength: 1, maxLength: 4 });
const between = (min, max) => fc.integer({ min, max });
const anyStep = fc.oneof(
  step('admit', { holds: few(between(1, 12)) }, 8),
  step('settle', { endings: few(fc.record({ which: fc.nat(), cost: between(0, 13) })) }, 7),
  step('add', { amount: between(1, 30), days: fc.constantFrom(undefined, 1, 3, 40) }, 4),
  step('void', { which: fc.nat() }, 1),
  step('refund', { which: fc.nat() }, 2),
  step('wait', { ms: fc.constantFrom(1, DAY, 2 * DAY, 12 * DAY) }, 3),
  step(
    'change',
    { budget: fc.constantFrom(0, 8, 20, 40), renewsOn: fc.constantFrom(1, 15, 31) },
    1,
  ),
);

describeEachDatabase('credits', (databases) => {
  let database, ledger, store, report;
  beforeAll(async () => {
    database = await databases.open();
    ledger = ledgerOn(database);
    ledger.options.notesThresholds = true;
    await ledger.store.onModuleInit();
    store = new CreditStore(database, ledger.store);
    report = new UsageReport(database, new LedgerSlicer(database), new DailyTotals(database));
  });

  /** Plays steps against the ledger and the books, and checks each against the other. */
  class History {
    account = randomUUID();
    books = new Books();
    now = START;

    constructor(readonly seen) {}

    saw(name) {
      this.seen[name] = (this.seen[name] ?? 0) + 1;
    }

    edit(work) {
      return store.change(this.account, work, this.now);
    }

    wait({ ms }) {
      this.now += ms;
    }

    change({ budget, renewsOn }) {
      this.books.terms = { budget, renewsOn };
    }

    async add({ amount, days }) {
      const until = days && this.now + days * DAY;
      const added = await this.edit((credits) => credits.add({ amount: BigInt(amount), until }));
      this.books.credits.push({ ...added, left: amount, end: until ?? Infinity });
    }

    async void({ which }) {
      const credit = this.books.credits[which % this.books.credits.length];
      if (!credit) return;
      assert.equal(await this.edit((credits) => credits.void(credit)), credit.end > this.now);
      credit.end = Math.min(credit.end, this.now);
      this.now++;
    }

    async admit({ holds }) {
      const { account, books, now } = this;
      const { terms } = books;
      const limits = { totalLimits: { 'cost month': terms.budget }, renewsOn: terms.renewsOn };
      const attempts = holds.map((hold) =>
        attemptOf({ account, hold, lifetimeMs: 24 * DAY, ...limits }, now),
      );
      const funds = books.budgetLeft(terms, now) + sum(books.live(now), ({ left }) => left);
      for (const [place, { verdict }] of (await ledger.commit({ attempts }, now)).decisions) {
        const { id, hold } = attempts[place];
        const { running } = books;
        this.saw(verdict);
        if (verdict === 'admitted') {
          assert(hold <= funds, 'admitted without funds');
          const call = { id, hold, at: now, terms, beside: [...running] };
          for (const other of running) other.beside.push(call);
          books.calls.push(call);
        } else {
          assert(hold + sum(running, (other) => other.hold) > funds, 'refused with funds');
          const isOutOfReach =
            books.credits.length === 0 && terms.budget > 0 && hold > terms.budget;
          assert.equal(verdict, isOutOfReach ? 'plan_required' : 'rate_limited');
        }
      }
    }

    async settle({ endings }) {
      const { account, books, now } = this;
      const { running } = books;
      if (running.length === 0) return;
      // A call may be named twice, as when a cancel meets its reply.
      const settlements = endings.map(({ which, cost }) => {
        const { id, at } = running[which % running.length];
        return { id, at, account, outcome: cost ? 'completed' : 'failed', charge: { cost } };
      });
      const { ends } = await ledger.commit({ settlements }, now);
      const calls = [...ends.keys()].map((place) =>
        running.find(({ id }) => id === settlements[place].id),
      );
      const rows = await database.prisma.call.findMany({ where: { account, refused: false } });
      const budgetLeft = books.budgetLeft(calls[0].terms, calls[0].at);
      for (const call of calls)
        this.pay(
          call,
          rows.find(({ id }) => id === call.id),
        );

      // Under one set of terms in one month, credits pay exactly what the budget cannot.
      const monthOf = ({ at, terms }) =>
        `${terms.budget} ${terms.renewsOn} ${periodAround('month', at, terms.renewsOn).start}`;
      const involved = calls.flatMap((call) => [call, ...call.beside]);
      if (new Set(involved.map(monthOf)).size > 1 || involved.some(({ isLapsed }) => isLapsed))
        return;
      const cost = sum(calls, (call) => call.cost);
      assert.equal(
        sum(calls, ({ due }) => due),
        Math.min(cost, budgetLeft),
      );
      if (cost > budgetLeft && budgetLeft > 0) this.saw('split');
    }

    pay(call, row) {
      const paidFrom = JSON.parse(row.paidFrom ?? '{}');
      const [cost, credited] = [Number(row.cost), Number(row.credited ?? 0)];
      Object.assign(call, { cost, due: cost - credited, paidFrom });
      call.isLapsed = this.now >= call.at + 24 * DAY;
      assert.equal(sum(Object.values(paidFrom), Number), credited);
      assert(cost <= call.hold && credited <= cost);
      assert(call.due <= call.terms.budget, 'the budget paid what credits should have');

      const payers = this.books.credits.filter(({ number }) => paidFrom[number]);
      for (const credit of payers) {
        credit.left -= paidFrom[credit.number];
        assert(credit.left >= 0, 'overspent');
        if (credit.end <= this.now) this.saw('paid after its end');
        if (call.beside.length === 0) assert(credit.end >= call.at, 'paid from ended credits');
        const sooner = this.books.live(this.now).filter(({ end }) => end < credit.end);
        this.passedOver = [...(this.passedOver ?? []), ...sooner];
      }
    }

    async refund({ which }) {
      const { books, now } = this;
      const ended = books.calls.filter(({ cost }) => cost !== undefined);
      const call = ended[which % ended.length];
      if (!call) return;
      const refund = await this.edit((credits) => credits.refund(call));
      assert.equal(refund !== undefined, call.cost > 0 && !call.refundedAt);
      if (!refund) return;
      call.refundedAt = now;
      const live = books.live(now).filter(({ number }) => call.paidFrom[number]);
      for (const credit of live) credit.left += call.paidFrom[credit.number];
      const left = call.cost - call.due - sum(live, ({ number }) => call.paidFrom[number]);
      this.saw(left > 0 ? 'came back' : 'refunded');
      if (left > 0)
        books.credits.push({ number: books.credits.length + 1, left, end: now + 30 * DAY });
    }

    async play(step) {
      this.passedOver = [];
      await this[step.type](step);
      assert.equal(
        sum(this.passedOver, ({ left }) => left),
        0,
        'sooner credits were passed over',
      );
      const { balance, held } = await store.read(this.account, (own) => own.balance(), this.now);
      assert.equal(
        Number(balance),
        sum(this.books.live(this.now), ({ left }) => left),
      );
      assert(held <= balance, 'more is held than there is');
    }

    async close() {
      const { account, books } = this;
      while (books.running.length > 0)
        await this.play({ type: 'settle', endings: [{ which: 0, cost: 13 }] });

      const credits = await store.read(account, (own) => own.list(1000));
      const added = sum(credits, ({ amount, refundOf }) => (refundOf ? 0 : amount));
      const kept = books.calls.filter(({ refundedAt }) => !refundedAt);
      const spent = sum(kept, ({ cost, due }) => cost - due);
      assert.equal(added, spent + sum(credits, ({ remaining, voided }) => remaining + voided));

      const bills = [...books.bills()].map(([month, due]) => [
        new Date(month).toISOString(),
        formatAmount(due),
      ]);
      const query = {
        account,
        bucket: 'month',
        limit: 100,
        from: new Date(0),
        to: new Date(startOf('month', this.now, 1)),
      };
      // A filter on the protocol reads the ledger, and whole days the daily totals.
      for (const filter of [{}, { protocol: 'a2a-0.3' }]) {
        const { items } = await report.page({ ...query, ...filter }, new AbortController().signal);
        const owing = (all) => all.filter(([, due]) => due !== '0').sort();
        assert.deepEqual(owing(items.map(({ bucket, due }) => [bucket, due])), owing(bills));
      }
    }
  }

  test('agree with a simple model through expiry, voids, refunds, month ends and new terms', async () => {
    const seen = {};
    const steps = fc.array(anyStep, { minLength: 40, maxLength: 60 });
    const property = fc.asyncProperty(steps, async (all) => {
      const history = new History(seen);
      for (const each of all) await history.play(each);
      await history.close();
    });
    const numRuns = Number(process.env.FUZZ_RUNS ?? (databases.isEmbedded ? 3 : 25));
    await fc.assert(property, {
      seed: Number(process.env.FUZZ_SEED ?? 27),
      numRuns,
      endOnFailure: true,
    });
    // The histories must reach every branch, or agreeing with the model means little.
    const rare = databases.isEmbedded ? [] : ['split', 'paid after its end', 'came back'];
    expect(Object.keys(seen)).toEqual(
      expect.arrayContaining(['admitted', 'rate_limited', 'refunded', ...rare]),
    );
  }, 600_000);

  test('pay nothing while the budget is only held, and the call that held it pays instead', async () => {
    const history = new History({});
    await history.play({ type: 'add', amount: 20 });
    await history.play({ type: 'admit', holds: [20, 20] });
    await history.play({ type: 'settle', endings: [{ which: 1, cost: 3 }] });
    await history.play({ type: 'settle', endings: [{ which: 0, cost: 20 }] });
    expect(history.books.calls.map(({ due }) => due)).toEqual([17, 3]);
  });

  test.each([
    { type: 'admit', holds: [10] },
    { type: 'void', which: 0 },
  ])('that an overdue call held are never billed once they go to $type', async (taking) => {
    const history = new History({});
    history.change({ budget: 0, renewsOn: 1 });
    await history.play({ type: 'add', amount: 10 });
    await history.play({ type: 'admit', holds: [10] });
    await history.play({ type: 'wait', ms: 25 * DAY });
    await history.play(taking);
    await history.close();
    expect(history.books.calls[0].cost).toBe(0);
  });

  test('can be added after newer replicas have dropped the functions of this one', async () => {
    await database.adminPool.query(`DROP SCHEMA ${ledger.store.functions.schema} CASCADE`);
    const history = new History({});
    await history.play({ type: 'add', amount: 20 });
    expect(await store.balanceOf(history.account)).toEqual({ balance: 20n, held: 0n });
  });

  test('that have ended pay only for the calls that held them, and block no others', async () => {
    const history = new History({});
    history.change({ budget: 0, renewsOn: 1 });
    await history.play({ type: 'add', amount: 10, days: 1 });
    for (const amount of [5, 7]) await history.play({ type: 'add', amount });
    await history.play({ type: 'admit', holds: [6] });
    // No call holds these, so all of them go.
    await history.play({ type: 'void', which: 2 });
    await history.play({ type: 'wait', ms: 2 * DAY });
    await history.play({ type: 'admit', holds: [5, 1] });
    await history.play({
      type: 'settle',
      endings: [
        { which: 1, cost: 5 },
        { which: 0, cost: 6 },
      ],
    });
    expect(history.books.calls.map(({ paidFrom }) => paidFrom)).toEqual([{ 1: 6 }, { 2: 5 }]);
  });
});
