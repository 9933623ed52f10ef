import { parseLimits } from '../../src/contract/limits.js';
import { termsInForce } from '../../src/metering/policy/policy.js';
import { FairQueue } from '../../src/platform/fair-queue.js';

const NOW = 1000;
const file = parseLimits(['15/minute', '1000/month']);
const override = (written, fields) => ({
  pool: 'default',
  limits: parseLimits(written),
  grant: false,
  until: null,
  ...fields,
});

function shown({ file, plan, account }) {
  const plans = new Map([['pro', new Map(file && [['default', file]])]]);
  const policy = {
    tokenPlan: 'pro',
    planOverrides: new Map(plan && [['pro', [{ ...plan, scope: 'plan' }]]]),
    accountOverrides: account && [{ ...account, scope: 'account' }],
  };
  const limits = termsInForce({ plans }, policy, NOW).limitsOf('default');
  return limits?.map(({ amount, window, source }) => `${amount}/${window} from ${source}`);
}

test.each([
  ['pro', { plan: 'trial', planUntil: NOW + 1 }, 'trial', 'assigned'],
  ['pro', { plan: 'trial', planUntil: NOW }, 'pro', 'token'],
  ['pro', { plan: 'removed', planUntil: null }, 'pro', 'token'],
  ['pro', { plan: 'trial', planUntil: NOW + 1, planBeneath: 'free' }, 'trial', 'assigned'],
  ['pro', { plan: 'trial', planUntil: NOW, planBeneath: 'free' }, 'free', 'assigned'],
  ['pro', { plan: 'removed', planUntil: NOW + 1, planBeneath: 'free' }, 'free', 'assigned'],
  ['pro', { plan: 'trial', planUntil: NOW, planBeneath: 'removed' }, 'pro', 'token'],
  ['removed', undefined, 'free', 'default'],
  [null, undefined, 'free', 'default'],
])('a token for %s, with %j assigned, has the plan %s', (tokenPlan, settings, plan, planSource) => {
  const plans = new Map(['free', 'pro', 'trial'].map((name) => [name, new Map()]));
  const policy = { tokenPlan, settings, planOverrides: new Map() };
  const terms = termsInForce({ plans, defaultPlan: 'free' }, policy, NOW);
  expect(terms).toMatchObject({ plan, planSource });
});

describe('limits in force', () => {
  test('an override replaces only the windows that it names', () => {
    const layers = {
      file,
      plan: override(['30/minute', '90/day']),
      account: override(['unlimited/day']),
    };
    expect(shown(layers)).toEqual([
      '30/minute from plan',
      'Infinity/day from account',
      '1000/month from file',
    ]);
  });

  test('an override ends at its time', () => {
    expect(shown({ file, account: override(['1/minute'], { until: NOW }) })[0]).toBe(
      '15/minute from file',
    );
  });

  test('only a grant gives a pool that the plan lacks', () => {
    const topUp = override(['50/month']);
    expect(shown({ account: topUp })).toBeUndefined();
    expect(shown({ plan: override(['5/hour'], { grant: true }), account: topUp })).toEqual([
      '5/hour from plan',
      '50/month from account',
    ]);
  });
});

test('the admission queue serves accounts in turn, and bounds each', () => {
  const queue = new FairQueue(5, 3);
  const added = ['a1', 'a2', 'a3', 'a4', 'b1', 'c1', 'c2'].filter((item) =>
    queue.add(item[0], item),
  );
  expect(added).toEqual(['a1', 'a2', 'a3', 'b1', 'c1']);
  expect(added.map(() => queue.take())).toEqual(['a1', 'b1', 'c1', 'a2', 'a3']);
});
