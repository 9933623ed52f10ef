import fc from 'fast-check';
import { randomUUID } from 'node:crypto';
import { bindingLimit } from '../../src/metering/limits/limit-use.js';
import { termsInForce } from '../../src/metering/policy/policy.js';
import { waitAcrossEnds } from '../../src/metering/limits/waits.js';
import { describeOnPostgres } from '../support/databases.js';
import { attemptOf, ledgerOn, limitsFrom } from '../support/ledger.js';
import { NaiveLimiter } from './naive-limiter.js';

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const NOW = Date.UTC(2024, 1, 27, 12);

const amounts = (kinds) =>
  fc.dictionary(fc.constantFrom(...kinds), fc.constantFrom(1, 2, 3, 6, Infinity), {
    minKeys: 1,
    maxKeys: 2,
  });
const ofPool = amounts(['minute', 'hour', 'member hour', 'day', 'month']);
const end = fc
  .constantFrom(12 * SECOND, 50 * SECOND, 20 * MINUTE, 2 * HOUR, 2 * DAY)
  .map((ms) => NOW + ms);
const layer = (limits, until) => fc.option(fc.record({ limits, until }), { freq: 3 });

const scenarios = fc.record({
  ages: fc.array(fc.constantFrom(1, 20 * SECOND, 55 * SECOND, 30 * MINUTE, DAY), {
    minLength: 2,
    maxLength: 6,
  }),
  trial: fc.record({ limits: ofPool, until: end }),
  pro: ofPool,
  ofPro: layer(ofPool, end),
  permanent: layer(ofPool, fc.constant(null)),
  temporary: layer(ofPool, end),
  total: layer(amounts(['day', 'month']), end),
});

/** The rules of layering, said again in the plainest way. */
function limitsAt({ trial, pro, ofPro, permanent, temporary, total }, at) {
  const held = (one) => (one && (one.until ?? Infinity) > at ? one.limits : undefined);
  const finite = (all) => limitsFrom(all).filter(({ amount }) => amount < Infinity);
  const ofPlan = held(trial) ?? { ...pro, ...held(ofPro) };
  return {
    limits: finite({ ...ofPlan, ...held(permanent), ...held(temporary) }),
    totalLimits: finite({ ...held(total) }),
  };
}

function termsOf({ trial, pro, ofPro, permanent, temporary, total }) {
  const override = (one, pool = 'default') =>
    one ? [{ pool, limits: limitsFrom(one.limits), until: one.until }] : [];
  const plan = (limits) => new Map([['default', limitsFrom(limits)]]);
  const plans = new Map([
    ['trial', plan(trial.limits)],
    ['pro', plan(pro)],
  ]);
  const policy = {
    tokenPlan: null,
    settings: { plan: 'trial', planUntil: trial.until, planBeneath: 'pro' },
    planOverrides: new Map([['pro', override(ofPro)]]),
    accountOverrides: [...override(permanent), ...override(temporary), ...override(total, 'total')],
  };
  return termsInForce({ plans }, policy, NOW);
}

describeOnPostgres('the wait of a refused call', (postgres) => {
  test('is until the first moment at which it would pass, whatever ends meanwhile', async () => {
    const database = await postgres.open();
    const ledger = ledgerOn(database, DAY, database.adminPool);
    const reader = { useOf: (...asked) => ledger.store.useOf(...asked, new Date(NOW)) };
    const corrections = new Set();
    const property = fc.asyncProperty(scenarios, async (scenario) => {
      const [account, naive] = [randomUUID(), new NaiveLimiter(DAY)];
      const times = scenario.ages.map((age) => NOW - age).sort();
      for (const at of times) {
        await ledger.settle((await ledger.admit({ account }, at)).key, 'completed', at);
        naive.admit(attemptOf({ account }, at), at);
        naive.settle(naive.calls.at(-1), 'completed', 0, at);
      }
      const attemptAt = (at) => ({ ...attemptOf({ account }, at), ...limitsAt(scenario, at) });
      const attempt = attemptAt(NOW);
      const { verdict, uses } = (await ledger.commit({ attempts: [attempt] }, NOW)).decisions.get(
        0,
      );
      if (verdict === 'admitted') return;

      const moments = [
        ...times.flatMap((at) => [at + MINUTE, at + HOUR]),
        ...[0, 1, 2].map((days) => NOW + 12 * HOUR + days * DAY),
        ...Object.values(scenario).map((one) => one?.until),
      ];
      const passesAt = moments
        .filter((at) => at > NOW)
        .sort()
        .find((at) => naive.admit(attemptAt(at), at).verdict === 'admitted');
      const plain = bindingLimit(uses).waitMs;
      const waitMs = await waitAcrossEnds(reader, termsOf(scenario), attempt, plain, { now: NOW });
      expect(waitMs).toBe(passesAt - NOW);
      corrections.add(Math.sign(waitMs - plain));
    });
    await fc.assert(property, { seed: 8, numRuns: 80 });
    expect(corrections).toEqual(new Set([-1, 0, 1]));
  });
});
