import { Gateway, newCaller } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';

let gateway, skill, env;

beforeAll(async () => {
  skill = await startSkill();
  gateway = await Gateway.start({
    unit: 'USD',
    plans: { team: { default: '100/hour', total: '1 USD/month' } },
    skills: { echo: { url: `${skill.url}/echo`, cost: '0.75' } },
  });
  const { stdout } = await gateway.cli(['token', '--account', 'clerk', '--role', 'billing']);
  env = { OSTIARY_TOKEN: stdout.trim() };
});

afterAll(() => Promise.all([gateway?.destroy(), skill.close()]));

const asBilling = (...args) => gateway.cli([...args, '--url', gateway.adminUrl], { env });

async function run(...args) {
  const { code, stdout, stderr } = await asBilling(...args);
  if (code !== 0) throw new Error(stderr);
  return stdout;
}

test('credits are added once for each id, listed and voided', async () => {
  const order = ['--until', '90d', '--id', 'order-1'];
  const first = await asBilling('credits', 'add', 'new', '1200.5', ...order);
  expect(first.stdout).toContain('Added 1,200.5 USD. The balance is 1,200.5 USD.');
  expect(first.stderr).toContain('no monthly `total` budget');
  expect(await run('credits', 'add', 'new', '1200.5', ...order)).toContain('Nothing changed');
  expect(await asBilling('credits', 'add', 'new', '3', ...order)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('use another id'),
  });
  expect(await run('credits', 'new')).toMatch(/^Balance +1,200\.5 USD$[^]*^order-1 .* active /m);
  expect(await run('credits', 'void', 'new', 'order-1', '--reason', 'charged back')).toContain(
    'Voided 1,200.5 USD. The balance is 0 USD.',
  );
  const { stdout } = await gateway.cli(['changes', '--account', 'new']);
  expect(stdout).toContain('new: voided 1,200.5 (order-1); balance 0. Reason: charged back');
  expect(stdout).toContain('new: added 1,200.5 until ');
});

test('a call is found, shown and refunded, and usage says what is due', async () => {
  const caller = await newCaller('team', { account: 'acme' });
  await run('credits', 'add', 'acme', '5');
  for (let call = 0; call < 2; call++) await gateway.send(caller, 'echo');
  const [header, latest] = (await run('calls', '--account', 'acme')).split('\n');
  expect(header).toMatch(/COST +CREDITED +DUE +TASK$/);
  const id = latest.split(' ').at(-1);

  expect((await run('calls', 'refund', id)).replaceAll('\n', ' ')).toMatch(
    /^Refunded 0\.25 USD to the budget .*; 0\.5 USD to the credits/,
  );
  expect(await run('calls', 'refund', id)).toContain('was refunded before');
  expect(await run('calls', 'show', id)).toMatch(
    /^Cost +0\.75 USD\nCredited +0\.5 USD\nDue +0\.25 USD\nRefunded +0\.75 USD$/m,
  );
  expect(await run('usage', '--account', 'acme')).toMatch(
    /COST +CREDITED +REFUNDED +DUE\n.* 1\.5 +0\.5 +0\.75 +0\.75$/m,
  );
  const { stdout } = await gateway.cli(['changes', '--action', 'call.refund']);
  expect(stdout).toContain(`acme, call ${id}: 0.25 to the budget`);
});
