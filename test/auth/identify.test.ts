import fc from 'fast-check';
import { identify, plansIn } from '../../src/identity/tokens/claims.js';
import { parseJson } from '../../src/platform/json/json.js';

const plans = new Set(['free', 'pro', 'enterprise', 'café']);
const read = (claims, rules = {}) => identify(claims, { subjectClaim: 'sub', ...rules });

describe('the plan', () => {
  const planOf = (claims, planClaim, planMap?) =>
    plansIn(claims, { planClaim, planMap }).find((plan) => plans.has(plan)) ?? null;

  test.each([
    [{ plan: 'pro' }, undefined, null],
    [{ plan: 'gold' }, 'plan', null],
    [{ plan: 'not pro' }, 'plan', null],
    [{ plan: ['gold', {}, 'pro', 'enterprise'] }, 'plan', 'pro'],
    [{ plan: 'cafe\u0301' }, 'plan', 'café'],
    [{ scope: 'openid pro' }, 'scope', 'pro'],
    [{ 'https://example.com/plan': 'pro' }, 'https://example.com/plan', 'pro'],
    [{ 'a.b': 'pro', a: { b: 'enterprise' } }, 'a.b', 'pro'],
    [{ access: { 'api.example.com': { roles: ['pro'] } } }, 'access.api.example.com.roles', 'pro'],
    [{ a: null }, 'a.b', null],
  ])('of %j by %s is %s', (claims, planClaim, plan) => {
    expect(planOf(claims, planClaim)).toBe(plan);
  });

  test.each([
    [['trial', 'corp'], 'enterprise'],
    ['paying', 'pro'],
    [true, 'pro'],
    [2, 'enterprise'],
    ['enterprise', null],
  ])('of %j through a map is %s', (tier, plan) => {
    const planMap = new Map([
      ['enterprise', ['corp', '2']],
      ['pro', ['paying', 'trial', 'true']],
    ]);
    expect(planOf({ tier }, 'tier', planMap)).toBe(plan);
  });
});

describe('the account', () => {
  const accountOf = (org, sub = 'user-17') => read({ sub, org }, { accountClaim: 'org' }).account;

  test.each([
    ['acme', 'acme'],
    [['acme', 'other'], 'acme'],
    [0, '0'],
    [undefined, 'user:user-17'],
    [null, 'user:user-17'],
    ['', 'user:user-17'],
    [[], 'user:user-17'],
    ['user:user-17', 'user:user-17'],
    ['user:user-18', 'account:user:user-18'],
  ])('for %j is %s', (org, account) => expect(accountOf(org)).toBe(account));

  test('is never shared by two organisations, or by one and a stranger', () => {
    const piece = fc.constantFrom('user:', 'account:', 'user-18');
    const id = fc.string({ unit: piece, minLength: 1, maxLength: 3 });
    const property = fc.property(id, id, (one, other) => {
      expect(accountOf(one) === accountOf(other)).toBe(one === other);
      expect(accountOf(one)).not.toBe(accountOf(undefined, other));
    });
    fc.assert(property, { seed: 3, numRuns: 3000 });
  });

  test('is not guessed from an object', () => {
    expect(() => accountOf({ acme: {} })).toThrow('"org": got {"acme":{}}, expected a string');
  });

  test('is not read from what every object inherits', () => {
    expect(read({ sub: 'user-17' }, { accountClaim: 'constructor' }).account).toBe('user:user-17');
  });
});

describe('ids', () => {
  test('that are numbers keep every digit', () => {
    const claims = parseJson('{"sub":9007199254740993,"org":42}');
    expect(read(claims, { accountClaim: 'org' })).toMatchObject({
      subject: '9007199254740993',
      account: '42',
    });
  });

  test('are limited by their stored size', () => {
    expect(read({ sub: 'x'.repeat(1200) }).subject).toHaveLength(1200);
    expect(() => read({ sub: '\0'.repeat(172) })).toThrow('the subject has 1204 bytes');
    expect(() => read({ sub: 'user-17', azp: 'x'.repeat(1201) })).toThrow('the client has 1201');
    expect(() => read({ sub: 'x'.repeat(1200) }, { accountClaim: 'org' })).toThrow('account has');
  });

  test.each([
    ['a1', 'a1'],
    [undefined, null],
    [{}, null],
    ['x'.repeat(1201), null],
  ])('of a token are its credential, if they can be stored (%#)', (jti, credential) => {
    expect(read({ sub: 'user-17', jti }).credential).toBe(credential);
  });

  test('of a subject are not picked from a list', () => {
    expect(() => read({ sub: ['staff', 'user-17'] })).toThrow('bad claim');
  });
});
