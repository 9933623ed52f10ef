import fc from 'fast-check';
import { randomUUID } from 'node:crypto';
import { formatAmount } from '../../src/contract/amounts.js';
import { costSchema, priceOf } from '../../src/contract/costs.js';
import { WINDOWS } from '../../src/contract/limits.js';
import { LedgerSlicer } from '../../src/metering/ledger/slices.js';
import { PolicyEditor } from '../../src/admin/policy/policy-editor.js';
import { PolicyStore } from '../../src/metering/policy/policy-store.js';
import { Replayer } from '../../src/metering/replay/replayer.js';
import { ENDINGS } from '../quota/naive-limiter.js';
import { describeEachDatabase } from '../support/databases.js';
import { ledgerOn, limitsFrom } from '../support/ledger.js';
import { seedLedger, START } from './support/seeded-ledger.js';

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const MONTH_END = Date.UTC(2024, 2, 1);
const OPERATOR = { name: 'admin', role: 'admin', tokenId: 'token' };

const limitsOf = (amount) =>
  fc.dictionary(fc.constantFrom(...WINDOWS), amount, { minKeys: 1, maxKeys: 3 });
const finiteLimits = limitsOf(fc.integer({ min: 1, max: 7 }));
const overrides = limitsOf(fc.constantFrom(1, 2, 3, 5, 9, Infinity));
const burstsWith = (gaps) =>
  fc.array(
    fc.record({
      gap: fc.constantFrom(...gaps),
      who: fc.constantFrom(0, 0, 1),
      size: fc.integer({ min: 1, max: 3 }),
      plan: fc.constantFrom('pro', 'pro', 'pro', 'other'),
      ending: fc.constantFrom(...ENDINGS),
      lasts: fc.constantFrom(1, SECOND, 2 * MINUTE, 2 * HOUR),
    }),
    { minLength: 8, maxLength: 20 },
  );

describeEachDatabase('replay', (databases) => {
  let database, ledger, policies;
  // The server is given every scenario, and the slower embedded database the first third of them.
  const runs = (count) => ({ seed: 8, numRuns: databases.isEmbedded ? count / 3 : count });

  beforeAll(async () => {
    database = await databases.open();
    await seedLedger((text) => database.adminPrisma.$executeRawUnsafe(text), 45_000);
    ledger = ledgerOn(database);
    policies = new PolicyStore(database);
  });

  /** A gateway whose plan `pro` has these limits on a pool of its own. */
  function gatewayWith(limits, pool = randomUUID(), { others = [], skills = new Map() } = {}) {
    const plans = new Map([
      ['pro', new Map([[pool, limitsFrom(limits)], ...others])],
      ['free', new Map()],
    ]);
    const catalog = { current: { plans, skills, unit: 'credits' } };
    const replayer = new Replayer(catalog, database, policies, new LedgerSlicer(database));
    return {
      pool,
      editor: new PolicyEditor(catalog, database, policies),
      async replay(request) {
        const whole = { plan: 'pro', pool, from: new Date(START), top: 20, ...request };
        const work = await replayer.start(
          { ...whole, limits: request.limits && limitsFrom(request.limits) },
          new AbortController().signal,
        );
        let step = await work.next();
        while (!step.done) step = await work.next();
        return step.value;
      },
    };
  }

  function attemptsOf(bursts, pool) {
    let at = MONTH_END - HOUR - MINUTE;
    return bursts.flatMap(({ gap, who, size, ...rest }) => {
      at += gap;
      return Array(size).fill({ ...rest, at, account: `${pool}-${who}` });
    });
  }

  /** As 0.2.0 charged, whose calls a replay must still price as they were billed. */
  function chargeFor(cost, { outcome, billable }, quantities) {
    if (!cost || !billable) return { cost: 0, estimated: false };
    const isReported = [...cost.per.keys()].some((path) => quantities?.[path] !== undefined);
    const isWhole = !isReported && outcome === 'canceled';
    const estimated = !isReported && cost.per.size > 0;
    return { cost: isWhole ? cost.max : priceOf(cost, quantities), estimated };
  }

  /** Puts attempts through the real limiter, ends each call in its time, and notes the refusals. */
  async function limit(attempts) {
    const running = [];
    const decided = [];
    const endCalls = async (until) => {
      running.sort((one, other) => one.end - other.end);
      while (running[0]?.end <= until) {
        const { key, outcome, end, ending } = running.shift();
        await ledger.settle(key, outcome, end, ending);
      }
    };
    for (const attempt of attempts) {
      const { at, cost, quantities, ending = ENDINGS[0], lasts = 1, ...fields } = attempt;
      const { outcome } = ending;
      const charge = chargeFor(cost, ending, quantities);
      await endCalls(at);
      const { verdict, key } = await ledger.admit(
        { ...fields, hold: cost?.max, lifetimeMs: DAY },
        at,
      );
      if (verdict === 'admitted')
        running.push({ key, outcome, end: at + lasts, ending: { ...ending, charge, quantities } });
      decided.push({
        ...attempt,
        refused: verdict !== 'admitted',
        charged: verdict === 'admitted' ? charge.cost : 0,
      });
    }
    await endCalls(Infinity);
    return decided;
  }

  const finite = (limits) =>
    Object.fromEntries(Object.entries(limits).filter(([, n]) => n < Infinity));
  const refusals = (attempts) => attempts.filter(({ refused }) => refused).length;

  test('refuses exactly what the real limiter would have', async () => {
    // A second or more apart, since refusals within one second are not timed singly.
    const bursts = burstsWith([SECOND, SECOND, 1001, 58_999, MINUTE, HOUR - MINUTE, HOUR, DAY]);
    const scenarios = fc.record({
      bursts,
      written: finiteLimits,
      proposed: overrides,
      own: fc.option(overrides),
      earlier: fc.option(overrides),
      temporary: fc.boolean(),
      skipped: fc.nat(7),
    });
    const property = fc.asyncProperty(
      scenarios,
      async ({ bursts, written, proposed, own, earlier, temporary, skipped }) => {
        const { pool, editor, replay } = gatewayWith(written);
        const attempts = attemptsOf(bursts, pool);
        const past = await limit(
          attempts.map((attempt) => ({ ...attempt, pool, limits: written })),
        );
        const special = `${pool}-1`;
        if (own)
          await editor.setOverride(
            OPERATOR,
            { scope: 'account', target: special, pool },
            { limits: limitsFrom(own) },
          );
        const ofPlan = { scope: 'plan', target: 'pro', pool };
        if (earlier) await editor.setOverride(OPERATOR, ofPlan, { limits: limitsFrom(earlier) });
        const from = attempts[skipped].at;

        const isJudged = ({ at, plan }) => at >= from && plan === 'pro';
        async function decideAgain(name, override) {
          const twins = past
            .filter((attempt) => isJudged(attempt) || !attempt.refused)
            .map((attempt) => ({
              ...attempt,
              pool: `${pool}-${name}`,
              ending: attempt.refused ? ENDINGS[0] : attempt.ending,
              limits: isJudged(attempt)
                ? finite({ ...written, ...override, ...(attempt.account === special && own) })
                : {},
            }));
          return (await limit(twins)).filter(isJudged);
        }
        const then = past.filter(isJudged);
        const today = await decideAgain('today', earlier);
        const now = await decideAgain('now', { ...(temporary && earlier), ...proposed });

        const result = await replay({ limits: proposed, temporary, from: new Date(from) });
        if (earlier) await editor.deleteOverride(OPERATOR, ofPlan, {});
        const tally = (isCounted) => ({
          attempts: then.filter(isCounted).length,
          refusedThen: refusals(then.filter(isCounted)),
          refusedToday: refusals(today.filter(isCounted)),
          refusedNow: refusals(now.filter(isCounted)),
        });
        expect(result).toMatchObject(tally(() => true));
        const harms = result.accounts.map((one) => one.refusedNow - one.refusedToday);
        expect(result.accountsWorse).toBe(harms.filter((harm) => harm > 0).length);
        expect(result.accountsBetter).toBe(harms.filter((harm) => harm < 0).length);
        expect(harms.map(Math.abs)).toEqual(harms.map(Math.abs).sort((one, other) => other - one));
        for (const { account, overridden, ...counts } of result.accounts) {
          expect(counts).toEqual({
            ...tally((attempt) => attempt.account === account),
            costThen: '0',
            costRepriced: '0',
            costNow: '0',
            plan: 'pro',
          });
          expect(overridden).toBe(account === special && own !== null);
        }
        for (const { at, ...counts } of result.timeline) {
          const start = Date.parse(at);
          expect(counts).toEqual(
            tally((one) => one.at >= start && one.at < start + result.bucketMs),
          );
        }
      },
    );
    await fc.assert(property, runs(30));
  });

  test('refuses and bills as the real limiter would, with every kind of limit and new prices', async () => {
    const [few, budget] = [fc.integer({ min: 1, max: 6 }), fc.integer({ min: 9, max: 40 })];
    const kindsOf = (windows) =>
      ['', 'member '].flatMap((scope) => [
        ...windows.map((window) => [scope + window, few]),
        ...['day', 'month'].map((window) => [`${scope}cost ${window}`, budget]),
      ]);
    const someOf = (windows) =>
      fc
        .subarray(kindsOf([...windows, 'concurrent']), { minLength: 1, maxLength: 2 })
        .chain((kinds) => fc.record(Object.fromEntries(kinds)));
    const measured = { max: '0.000009', base: '0.000001', per: { tokens: '1/3000000' } };
    const dearer = { max: '0.000012', per: { tokens: '0.0000007' } };
    const call = fc.record({
      gap: fc.constantFrom(1, 1, 1, 500, SECOND, MINUTE, HOUR, DAY),
      who: fc.constantFrom(0, 0, 0, 1),
      subject: fc.constantFrom('one', 'one', 'two'),
      skill: fc.constantFrom('measured', 'measured', 'elsewhere'),
      plan: fc.constantFrom('pro', 'pro', 'pro', 'pro', 'other'),
      ending: fc.constantFrom(
        ENDINGS[0],
        ...ENDINGS.filter(({ outcome }) => outcome !== 'cut_short'),
      ),
      lasts: fc.constantFrom(1, SECOND, 2 * MINUTE, 2 * HOUR),
      quantities: fc.option(fc.record({ tokens: fc.nat(30) }), { nil: undefined }),
      size: fc.constant(1),
    });
    const scenarios = fc.record({
      calls: fc.array(call, { minLength: 15, maxLength: 25 }),
      limits: someOf(WINDOWS),
      totalLimits: someOf(['day', 'month']),
      proposes: fc.constantFrom('pool', 'total', 'prices'),
      price: fc.constantFrom(undefined, dearer, '0.000004'),
      renewsOn: fc.constantFrom(1, 2, 31),
      skipped: fc.nat(7),
    });
    const refusers = new Set();
    const property = fc.asyncProperty(scenarios, async (scenario) => {
      const { calls, limits, totalLimits, proposes, renewsOn, skipped } = scenario;
      const price = scenario.price ?? (proposes === 'prices' ? dearer : undefined);
      const costs = price && { measured: costSchema.parse(price) };
      const pool = randomUUID();
      const skills = new Map([
        ['measured', { pool, timeout: 2 * HOUR, cost: costSchema.parse(measured) }],
        ['elsewhere', { pool: 'elsewhere', timeout: SECOND, cost: costSchema.parse('0.000002') }],
      ]);
      const others = [
        ['elsewhere', []],
        ['total', limitsFrom(proposes === 'total' ? {} : totalLimits)],
      ];
      const { editor, replay } = gatewayWith(proposes === 'pool' ? {} : limits, pool, {
        others,
        skills,
      });
      // The replay goes by plan, and must not meet the other runs' calls.
      const account = `${pool}-0`;
      await editor.updateAccount(OPERATOR, account, { renewsOn });
      const past = await limit(
        attemptsOf(calls, pool).map((one) => ({ ...one, ...skills.get(one.skill) })),
      );
      const from = past[skipped].at;
      const isJudged = (one) =>
        one.at >= from && one.plan === 'pro' && (proposes !== 'pool' || one.pool === pool);
      const twins = past.map((one) => {
        const twin = { ...one, account: `twin of ${one.account}`, renewsOn };
        if (!isJudged(one)) return twin;
        const cost = costs?.[one.skill] ?? one.cost;
        return { ...twin, cost, limits: one.pool === pool ? limits : {}, totalLimits };
      });
      const judgedOf = (all) => all.filter((one) => isJudged(one) && one.account.endsWith(account));
      const [then, now] = [judgedOf(past), judgedOf(await limit(twins))];
      const bill = (all) => formatAmount(all.reduce((sum, { charged }) => sum + charged, 0));

      const proposal = {
        pool: { limits },
        total: { pool: 'total', limits: totalLimits },
        prices: { pool: undefined },
      }[proposes];
      const result = await replay({ account, ...proposal, costs, from: new Date(from) });
      const expected = {
        attempts: then.length,
        refusedNow: refusals(now),
        costThen: bill(then),
        costNow: bill(now),
      };
      expect(result).toMatchObject(expected);
      for (const listed of result.accounts) expect(listed).toMatchObject({ account, ...expected });
      for (const refuser of Object.keys(result.refusedBy)) refusers.add(refuser);
    });
    await fc.assert(property, { ...runs(42), endOnFailure: true });
    expect([...refusers]).toEqual(expect.arrayContaining(['concurrent', 'day', 'month']));
  });

  test('takes a refused attempt for an average call, and judges one that was too dear again', async () => {
    const cost = costSchema.parse({ max: 10, per: { tokens: 1 } });
    const [pool, limits] = [randomUUID(), { hour: 2 }];
    const skills = new Map([['skill', { pool, timeout: SECOND, cost }]]);
    const { replay } = gatewayWith(limits, pool, { skills });
    const attempts = [2, 4, 0, 0].map((tokens, place) => {
      const at = MONTH_END + place * MINUTE;
      return {
        at,
        account: pool,
        pool,
        cost,
        quantities: { tokens },
        limits: place < 3 ? limits : null,
      };
    });
    await limit(attempts);
    const bill = { refusedThen: 2, refusedNow: 0, costThen: '6', costNow: '12' };
    expect(await replay({ limits: { hour: 9 } })).toMatchObject(bill);
    await expect(replay({ costs: { skil: cost } })).rejects.toThrow('no skill "skil"');
  });

  test('under unchanged limits, gives back what happened, shared rows and all', async () => {
    const bursts = burstsWith([0, 1, 100, 499, 999, SECOND, MINUTE, HOUR]);
    const property = fc.asyncProperty(bursts, finiteLimits, async (bursts, limits) => {
      const { pool, replay } = gatewayWith(limits);
      const past = await limit(
        attemptsOf(bursts, pool).map((one) => ({ ...one, plan: 'pro', pool, limits })),
      );
      const result = await replay({ limits, from: new Date(past[0].at) });
      const refused = refusals(past);
      expect(result).toMatchObject({
        refusedThen: refused,
        refusedToday: refused,
        refusedNow: refused,
        accountsWorse: 0,
      });
    });
    await fc.assert(property, runs(21));
  });

  test("lists the most changed accounts first, and tries one account's override", async () => {
    const limits = { hour: 4 };
    const { pool, replay } = gatewayWith(limits);
    const bursts = [3, 6, 1].map((size, who) => ({ gap: 1, who, size, plan: 'pro' }));
    await limit(attemptsOf(bursts, pool).map((attempt) => ({ ...attempt, pool, limits })));

    const cut = await replay({ limits: { minute: 1 } });
    expect(cut).toMatchObject({ accountsSeen: 3, accountsWorse: 2, refusedBy: { minute: 7 } });
    expect(cut.accounts.map(({ account }) => account)).toEqual([`${pool}-1`, `${pool}-0`]);
    expect(cut.limits).toMatchObject([{ source: 'plan' }, { limit: 4, source: 'file' }]);
    const raised = await replay({ plan: undefined, account: `${pool}-1`, limits: { hour: 5 } });
    expect(raised).toMatchObject({ attempts: 6, refusedThen: 2, refusedNow: 1, accountsBetter: 1 });
  });

  test('a grant lets in those who lacked the pool, but not the suspended', async () => {
    const { pool, editor, replay } = gatewayWith({ hour: 9 });
    const accounts = {
      [`${pool}-free`]: 'free',
      [`${pool}-banned`]: 'free',
      [`${pool}-pro`]: 'pro',
    };
    for (const [account, plan] of Object.entries(accounts)) {
      for (const at of [1, 2, 3])
        await ledger.admit({ account, pool, plan, tokenPlan: plan, limits: null }, MONTH_END + at);
    }
    await editor.updateAccount(OPERATOR, `${pool}-banned`, { suspended: true });
    const limits = { hour: 2 };
    expect((await replay({ plan: 'free', limits })).refusedBy).toEqual({ plan: 6 });
    expect((await replay({ plan: 'free', limits, grant: true })).refusedBy).toEqual({
      plan: 3,
      hour: 1,
    });
    expect((await replay({ limits, grant: true })).refusedBy).toEqual({ plan: 3 });
  });

  test.each(['its token', 'an admin'])(
    'an account that %s has upgraded has its new pools',
    async (by) => {
      const { pool, editor, replay } = gatewayWith({ hour: 3 });
      const account = `${pool}-upgraded`;
      const onFree = { account, plan: 'free', tokenPlan: 'free', limits: null };
      for (const at of [1, 2, 3, 4]) await ledger.admit({ ...onFree, pool }, MONTH_END + at);
      if (by === 'an admin') await editor.updateAccount(OPERATOR, account, { plan: 'pro' });
      else await ledger.admit({ account, pool: 'another' }, MONTH_END + DAY);

      const own = await replay({ plan: undefined, account, limits: { hour: 2 } });
      expect(own).toMatchObject({ refusedThen: 4, refusedToday: 1, refusedBy: { hour: 2 } });
      const ofOldPlan = await replay({ plan: 'free', limits: { hour: 1 }, grant: true });
      expect(ofOldPlan).toMatchObject({
        accountsWorse: 0,
        accountsBetter: 0,
        accounts: [{ plan: 'pro', refusedToday: 1, refusedNow: 1 }],
      });
    },
  );

  test('what was refused in a past suspension stays refused, on a granted pool too', async () => {
    const { pool, editor, replay } = gatewayWith({ hour: 9 });
    const account = `${pool}-granted`;
    const refuseAt = (at) =>
      ledger.admit({ account, pool, plan: 'free', tokenPlan: 'free', limits: null }, at);
    const proposal = { limits: { hour: 5 }, grant: true };
    await refuseAt(Date.now() - MINUTE);
    await editor.setOverride(
      OPERATOR,
      { scope: 'account', target: account, pool },
      { ...proposal, limits: limitsFrom(proposal.limits) },
    );
    await editor.updateAccount(OPERATOR, account, { suspended: true });
    for (let count = 0; count < 3; count++) await refuseAt(Date.now());
    await editor.updateAccount(OPERATOR, account, { suspended: false });
    await refuseAt(Date.now() + MINUTE);

    const outcome = { refusedThen: 5, refusedNow: 3, refusedBy: { plan: 3 } };
    expect(await replay({ plan: 'free', ...proposal })).toMatchObject(outcome);
    expect(await replay({ plan: undefined, account, ...proposal })).toMatchObject(outcome);
  });

  test('a ledger of many slices is played whole, and an empty span is no error', async () => {
    const { replay } = gatewayWith({ minute: 1 }, 'default');
    const { rows } = await database.hotPool.query(`
      SELECT sum(count)::integer AS attempts, sum(count * refused::integer)::integer AS "refusedThen",
             sum(count * (outcome = 'plan_required')::integer)::integer AS "refusedNow"
      FROM calls WHERE plan = 'pro' AND pool = 'default'`);
    expect(await replay({ limits: { minute: Infinity } })).toMatchObject(rows[0]);
    const empty = await replay({ limits: { day: 1 }, from: new Date(0), to: new Date(1) });
    expect(empty).toMatchObject({ attempts: 0, accounts: [], timeline: [] });
  });
});
