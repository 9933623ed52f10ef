import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { verifyCallerToken, verifyOperatorToken } from '../../src/identity/tokens/local-tokens.js';
import { findSecret, loadSecret } from '../../src/identity/tokens/secret.js';
import { Environment } from '../../src/platform/environment.js';
import { Gateway, SECRET } from '../support/gateway.js';
import { inParallel } from '../support/servers.js';

const CONFIG = {
  plans: { pro: { default: 'unlimited' } },
  skills: { search: { url: 'http://127.0.0.1/never-called' } },
};

let gateway;
const token = (args, env?) => gateway.cli(['token', ...args], { env });

beforeEach(async () => (gateway = await Gateway.create()));
afterEach(() => gateway.destroy());

test('prints a caller token and nothing else, with no configuration file', async () => {
  const { code, stdout, stderr } = await token(['--account', ' équipe-7 ', '--plan', 'pro']);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/^[\w.-]+\n$/);
  const claims = await verifyCallerToken(SECRET, stdout.trim());
  expect(claims).toMatchObject({ account: 'équipe-7', sub: 'équipe-7', plan: 'pro' });
  expect((claims.exp - claims.iat) / 3600).toBeCloseTo(12);
});

test('takes a subject and a time to live', async () => {
  gateway.configure(CONFIG);
  const { stdout, stderr } = await token([
    '--account=acme',
    '--subject=bot',
    '--plan=pro',
    '--ttl=90 days',
  ]);
  const claims = await verifyCallerToken(SECRET, stdout.trim());
  expect({ stderr, ...claims }).toMatchObject({ stderr: '', account: 'acme', sub: 'bot' });
  expect((claims.exp - claims.iat) / 86_400).toBeCloseTo(90);
});

test('prints an operator token', async () => {
  const { stdout } = await token(['--account=on-call', '--role=auditor']);
  const operator = await verifyOperatorToken(SECRET, stdout.trim());
  expect(operator).toMatchObject({ name: 'on-call', role: 'auditor' });
});

test.each([
  ['has no plan "gold" (it has pro)', CONFIG],
  ['sets auth', { ...CONFIG, auth: { issuer: 'http://127.0.0.1/never-called', audience: 'x' } }],
  ['"ostiary check" says why', 'plans: ['],
])('still prints the token when it warns: %s', async (warning, config) => {
  gateway.configure(config);
  const { code, stdout, stderr } = await token(['--account=user-17', '--plan=gold']);
  expect(code).toBe(0);
  expect(stderr).toContain(warning);
  expect(await verifyCallerToken(SECRET, stdout.trim())).toMatchObject({ plan: 'gold' });
});

test.each([
  ['--account is empty', ['--account= ']],
  ['--subject is too long', ['--account=a', `--subject=${'é'.repeat(601)}`]],
  ['--ttl: expected a duration with its unit', ['--account=a', '--ttl=3600']],
  ['admin, auditor', ['--account=a', '--role=root']],
  ['cannot be used with', ['--account=a', '--role=admin', '--plan=pro']],
])('refuses with: %s', async (message, args) => {
  expect(await token(args)).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining(message),
  });
});

describe('the generated secret', () => {
  const folder = () => join(gateway.folder, '.ostiary');
  const env = () => new Environment({ OSTIARY_DATA_DIR: folder() });

  test('is one, however many commands race to make it, and is private', async () => {
    const runs = await inParallel(4, () => token(['--account=user-17'], { OSTIARY_SECRET: '' }));
    const path = join(folder(), 'secret');
    const secret = readFileSync(path, 'utf8').trim();
    for (const { stdout } of runs) {
      expect(await verifyCallerToken(secret, stdout.trim())).toMatchObject({ sub: 'user-17' });
    }
    expect(runs.map(({ stderr }) => stderr).join()).toContain('generating a new secret');
    expect(readdirSync(folder())).toEqual(['secret']);
    expect([statSync(folder()).mode & 0o777, statSync(path).mode & 0o777]).toEqual([0o700, 0o600]);
  });

  test('is not made by looking for it', () => {
    expect(findSecret(env())).toBeUndefined();
    expect(readdirSync(gateway.folder)).toEqual([]);
    expect(loadSecret(env())).toBe(findSecret(env()));
  });

  test('is neither used nor replaced once it has been emptied', () => {
    loadSecret(env());
    writeFileSync(join(folder(), 'secret'), '\n');
    expect(() => loadSecret(env())).toThrow('fewer than 32 characters');
  });
});
