import fc from 'fast-check';
import { formatAmount, parseAmount, parseSum } from '../../src/contract/amounts.js';
import { costSchema, formatCost, priceOf } from '../../src/contract/costs.js';
import { formatLimits, overlay, parseLimits } from '../../src/contract/limits.js';
import { fileSchema } from '../../src/catalog/file/file-schema.js';
import { validate } from '../../src/platform/validation.js';

const SEEDED = { seed: 7, numRuns: 300 };

function load({ limits = '1/minute', pool = 'default', cost, ...rest }) {
  const plans = { pro: { default: '1/minute', [pool]: limits } };
  const skills = { answer: { url: 'http://127.0.0.1:1', cost } };
  return validate(fileSchema, { unit: 'USD', plans, skills, ...rest }, 'the file');
}

test.each([
  ['50 USD / month', '50 USD/month'],
  ['50USD/mo', '50 USD/month'],
  [' 0.50\u00a0usd per day ', '0.5 USD/day'],
  ['1 USD/day/member', '1 USD/day per member'],
  ['5 calls per minute Per Member', '5/minute per member'],
  ['3 concurrent calls', '3 concurrent'],
  ['unlimited concurrent per member', 'unlimited concurrent per member'],
  ['unlimited USD/month', 'unlimited USD/month'],
])('the limit %j is %s', (limits, written) => {
  expect(formatLimits(load({ limits }).plans.get('pro').get('default'))).toEqual([written]);
});

test.each([
  [{ limits: '50 EUR/month' }, /default: expected a budget in USD, .*got "50 EUR\/month"/],
  [{ limits: '50 USD/month', unit: undefined }, /in credits, which `unit` names/],
  ...[
    '10k/month',
    '1M/day',
    '1.5k/minute',
    '10k USD/month',
    '2 million calls/day',
    '1k concurrent',
  ].map((limits) => [{ limits }, /whole number in digits, such as 10000 for 10k/]),
  ...['10 requests/minute', '500 req/day'].map((limits) => [{ limits }, /calls with no word/]),
  [{ limits: '1 USD/minute' }, /per day or month, not per minute/],
  [{ limits: '0.0000001 USD/day' }, /at most six decimals/],
  [{ limits: '1,50 USD/day' }, /digits and a decimal point only/],
  [{ limits: '0 USD/day' }, /above 0/],
  [{ limits: '9007199255 USD/day' }, /at most 9007199254.740991/],
  [{ limits: '$50/month' }, /such as 50 USD\/month/],
  [{ limits: '1.5/day' }, /whole number of calls/],
  [{ limits: '0 concurrent' }, /from 1 to/],
  [{ limits: ['1 USD/day', '2 usd/day'] }, /one budget per day; got two/],
  [{ pool: 'total', limits: '5/minute' }, /total: expected a day, month or concurrent limit/],
  [
    { skills: { a: { url: 'http://127.0.0.1:1', pool: 'total' } } },
    /a.pool: expected another name/,
  ],
  [{ unit: 'US dollars' }, /unit: expected one word/],
  [{ unit: 'calls' }, /unit: has another meaning/],
  [{ cost: { per: { tokens: '1' } } }, /cost.max: expected max, the most/],
  [{ cost: '0.0000001' }, /answer.cost: expected at most six decimals/],
  [{ cost: '-1' }, /0 or more/],
  [{ cost: '0.25 USD' }, /digits and a decimal point only/],
  [{ cost: { max: '1', base: '2' } }, /cost.base: expected at most max \(1\)/],
  [{ cost: { max: '1', per: { tokens: '3/0' } } }, /cost.per.tokens: expected a price/],
  [{ cost: { max: '1', per: { tokens: '3/1.000' } } }, /3\/1000000 for 3 a million; got/],
  [{ cost: { max: '1', per: { 'a[0].n': '1' } } }, /expected a dotted path/],
  [{ cost: { max: '1', per: { usage: { tokens: '1' } } } }, /cost.per.usage: expected a price/],
  [{ cost: { max: '1', prices: {} } }, /cost.prices: .*max, base and per/],
])('%j is refused, with its cause', (settings, message) => {
  expect(() => load(settings)).toThrow(message);
});

test.each([
  [['9 USD/month'], ['15/minute', '9 USD/month', '1 USD/day per member']],
  [
    ['2/minute per member'],
    ['15/minute', '5 USD/month', '2/minute per member', '1 USD/day per member'],
  ],
  [['unlimited/minute'], ['unlimited/minute', '5 USD/month', '1 USD/day per member']],
  [['unlimited'], ['unlimited']],
  [
    ['unlimited', '2 USD/month'],
    ['unlimited', '2 USD/month'],
  ],
])('the override %j replaces only what it names', (override, inForce) => {
  const base = parseLimits(['15/minute', '5 USD/month', '1 USD/day per member']);
  expect(formatLimits(overlay(base, parseLimits(override)))).toEqual(inForce);
});

test('amounts of any size are written and read back exactly', () => {
  const property = fc.property(fc.bigInt(0n, 10n ** 30n), (millionths) => {
    expect(formatAmount(millionths)).toMatch(/^(0|[1-9]\d*)(\.\d{0,5}[1-9])?$/);
    expect(parseSum(formatAmount(millionths))).toBe(millionths);
  });
  fc.assert(property, SEEDED);
});

const measured = costSchema.parse({
  max: '0.25',
  base: '0.001',
  per: { a: '3/1000000', b: '0.1' },
});

test.each([
  [{ a: 1000 }, '0.004'],
  [{ b: 0.1 + 0.2 }, '0.031001'],
  [{ b: 0.7 }, '0.071'],
  [{ a: 0.1, b: 1e-7 }, '0.001001'],
  [{ a: 0 }, '0.001'],
  [{ a: Number.MAX_VALUE }, '0.25'],
  [{ other: 5 }, '0.001'],
  [undefined, '0.001'],
])('the figures %j cost %s', (quantities, cost) => {
  expect(priceOf(measured, quantities)).toBe(parseAmount(cost));
});

test('a plain cost is charged whole', () => {
  const plain = costSchema.parse('0.002');
  expect(priceOf(plain)).toBe(2000);
  expect([plain, measured].map((cost) => costSchema.parse(formatCost(cost)))).toEqual([
    plain,
    measured,
  ]);
});

test('a charge is the least number of millionths that covers the price', () => {
  const figure = fc.integer({ min: 1, max: 1e6 });
  const property = fc.property(figure, figure, figure, (tokens, charge, lot) => {
    const cost = costSchema.parse({ max: '9000000000', per: { n: `${charge}/${lot}000` } });
    const millionths = BigInt(priceOf(cost, { n: tokens }));
    const [owed, per] = [BigInt(tokens) * BigInt(charge) * 1000n, BigInt(lot)];
    expect(millionths * per >= owed && (millionths - 1n) * per < owed).toBe(true);
  });
  fc.assert(property, SEEDED);
});
