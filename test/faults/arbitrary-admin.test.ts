import fc from 'fast-check';
import { ROUTES } from '../../src/contract/schemas/index.js';
import { newCaller, newOperator } from '../support/gateway.js';
import { bytesNear, FUZZ, jsonText, nearly, oddText, oddValue } from './support/arbitrary.js';
import { useRig } from './support/rig.js';

const rig = useRig();
let gateway, admin;

beforeAll(async () => {
  gateway = await rig.start();
  admin = await newOperator('admin');
  const caller = await newCaller('ten', { account: 'acme' });
  for (let call = 0; call < 12; call++) await gateway.send(caller, 'echo');
});

const VALID_PARAMS = { plan: 'ten', pool: 'default', id: 'acme' };
const override = { limits: ['5/minute', '9/month'], until: '14d', grant: true, reason: 'why' };
const RULES = '- { name: large, when: args.amount > 500, then: approve }';
const VALID_BODIES = {
  addCredits: { amount: '20', until: '90d', id: 'order', reason: 'paid' },
  refundCall: { reason: 'wrong answer' },
  createKey: { account: 'acme', name: 'ci', skills: ['echo'], until: '90d' },
  rotateKey: { overlap: '1h' },
  setPlanOverride: override,
  setAccountOverride: override,
  updateAccount: { plan: 'open', planUntil: '14d', suspended: false, reason: 'why' },
  updateMember: { suspended: true, reason: 'why' },
  forget: { subject: 'ann', reason: 'why' },
  approveApproval: { reason: 'why' },
  denyApproval: { reason: 'why' },
  acceptSeals: { reason: 'why' },
  startVerification: {},
  placeLegalHold: { subject: 'ann', reason: 'why' },
  checkRules: { yaml: RULES },
  tryRules: { yaml: RULES, from: '2h', to: '0s', limit: 5 },
  replay: {
    plan: 'ten',
    account: 'acme',
    pool: 'default',
    limits: ['5/minute'],
    grant: true,
    from: '2h',
    to: '0s',
    top: 5,
  },
};

const escape = (text) => encodeURIComponent(text.toWellFormed());
const cursor = fc
  .array(fc.oneof(oddValue, fc.nat(), fc.uuid()), { maxLength: 3 })
  .map((values) => Buffer.from(jsonText(values)).toString('base64url'));
const plausible = fc.constantFrom('acme', 'csv', 'ndjson', 'hour', 'account', 'true', '2h', '1');
const queryValue = fc.oneof(fc.oneof(oddText, plausible).map(escape), fc.constant('%ff%'));

function queryOf({ query }) {
  const pairs = Object.keys(query.shape).map((key) =>
    (key === 'cursor' ? cursor : queryValue).map((value) => `${key}=${value}`),
  );
  if (pairs.length === 0) return fc.constant('');
  return fc.array(fc.oneof(...pairs), { maxLength: 2 }).map((chosen) => chosen.join('&'));
}

function pathOf({ path }) {
  const segments = path.split('/').map((segment) => {
    const valid = VALID_PARAMS[segment.slice(1, -1)];
    if (!valid) return fc.constant(segment);
    return fc.oneof({ weight: 3, arbitrary: fc.constant(valid) }, oddText.map(escape));
  });
  return fc.tuple(...segments).map((chosen) => chosen.join('/'));
}

function bodyNear(valid) {
  if (!valid) return fc.constant(undefined);
  const near = { weight: 4, arbitrary: nearly(valid).map(jsonText) };
  return fc.oneof(near, oddValue.map(jsonText), bytesNear(valid));
}

test.each(Object.entries(ROUTES))('%s gives its answer or a problem', async (name, route) => {
  expect(name in VALID_BODIES).toBe('body' in route);
  async function check(path, query, body) {
    const reply = await gateway.admin(admin, route.method, `${path}?${query}`, body);
    expect([200, 400, 404, 409, 422]).toContain(reply.status);
    if (reply.status === 200) return expect(reply.raw).not.toMatch(/^\{"problem"/m);
    expect(reply.headers.get('content-type')).toContain('application/problem+json');
    expect(reply.body).toMatchObject({ status: reply.status, detail: expect.any(String) });
  }
  const inputs = [pathOf(route), queryOf(route), bodyNear(VALID_BODIES[name])];
  const numRuns = Math.ceil(FUZZ.numRuns / 5);
  // A route that takes little input would otherwise get the same request again and again.
  const plugins = [fc.ignoreEqualValues()];
  await fc.assert(fc.asyncProperty(...inputs, check), { ...FUZZ, numRuns, plugins });
});

test('callers are still served, and no fault was logged', async () => {
  const { result } = await gateway.send(await newCaller('open'), 'echo');
  expect(result.status.state).toBe('completed');
  expect(gateway.log).not.toContain('"level":"error"');
});
