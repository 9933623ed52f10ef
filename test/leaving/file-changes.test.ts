import { changesBetween } from '../../src/reload/file-terms.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, newOperator } from '../support/gateway.js';
import { queryOnce } from '../support/postgres.js';
import { eventually } from '../support/servers.js';

const fileWith = (limit, cost = '0.01', rules = []) => ({
  plans: { basic: { default: '1/day' }, pro: { default: limit } },
  skills: { echo: { url: 'http://127.0.0.1:1', cost } },
  rules,
});

test('a change of thousands of prices makes one bounded record', () => {
  const priced = (price) => {
    const prices = Array.from({ length: 5000 }, (_, n) => [`skill${n}`, price]);
    return { plans: [], rules: [], prices };
  };
  const [change, ...others] = changesBetween(priced('1'), priced('2'));
  expect(others).toEqual([]);
  expect(Object.keys(change.after.inFile)).toHaveLength(200);
  expect(change.after.more).toBe(4800);
});

describeOnPostgres('changes of the file', (database) => {
  let one, other, operator;
  const recorded = async (query = 'action=config.plan&action=config.prices&action=config.rules') =>
    (await other.admin(operator, 'GET', `/changes?${query}`)).body.items.reverse();

  beforeAll(async () => {
    const env = { ...(await database.env()), CODE_WORD: 'a-word-from-a-variable' };
    [one, other] = await Promise.all([1, 2].map(() => Gateway.start(fileWith('10/day'), env)));
    operator = await newOperator('admin');
  });

  afterAll(() => Promise.all([one?.destroy(), other?.destroy()]));

  test('a reload on two replicas is recorded once, without its secrets', async () => {
    expect(await recorded()).toEqual([]);
    const rules = [{ name: 'hide', mask: ['${CODE_WORD}', 'a-typed-secret', 'email'] }];
    for (const gateway of [one, other]) gateway.configure(fileWith('20/day', '0.02', rules));
    expect((await one.admin(operator, 'POST', '/reload')).status).toBe(200);

    const changes = await recorded();
    expect(
      changes.map(({ target, before, after }) => [target, before.inFile, after.inFile]),
    ).toEqual([
      ['pro', { default: '10/day' }, { default: '20/day' }],
      [null, { echo: '0.01' }, { echo: '0.02' }],
      [null, { hide: null }, { hide: expect.stringContaining('${CODE_WORD}') }],
    ]);
    expect(JSON.stringify(changes)).not.toMatch(/a-word-from|a-typed-secret/);
  });

  test('changes can be filtered by plan', async () => {
    await one.admin(operator, 'PUT', '/plans/pro/pools/default', { limits: '5/day' });
    await one.admin(operator, 'PATCH', '/accounts/acme', { plan: 'basic' });
    const actionsOn = async (plan) => (await recorded(`plan=${plan}`)).map(({ action }) => action);
    expect(await actionsOn('pro')).toEqual(['config.plan', 'plan.override.set']);
    expect(await actionsOn('basic')).toEqual(['account.update']);
    const { stdout } = await one.cli(['changes', '--plan', 'pro']);
    expect(stdout).toContain('plan pro/default: 10/day → 20/day');
  });

  test('a start and a SIGHUP are recorded, and a replica that follows is not', async () => {
    const limits = async () =>
      (await recorded('action=config.plan')).map(({ operator, after }) => [
        operator,
        after.inFile.default,
      ]);
    await one.stop();
    one.configure(fileWith('30/day'));
    await one.serve();
    other.configure(fileWith('30/day'));
    other.process.kill('SIGHUP');
    await eventually(() => other.log.includes('signal'));
    other.configure(fileWith('40/day'));
    other.process.kill('SIGHUP');
    await eventually(async () => (await limits()).length >= 3);
    expect(await limits()).toEqual([
      ['reload', '20/day'],
      ['start', '30/day'],
      ['SIGHUP', '40/day'],
    ]);
  });

  test('a restart with the old file is no change, until the new file is gone', async () => {
    const newest = async () =>
      (await one.admin(operator, 'GET', '/changes?plan=pro')).body.items[0];
    const reported = 'SELECT 1 FROM replicas JOIN file_terms USING (version)';
    const { DATABASE_URL } = one.env;
    await eventually(async () => (await queryOnce(DATABASE_URL, reported)).length > 0);
    const restarted = await Gateway.start(fileWith('30/day'), one.env);
    await restarted.destroy();
    expect((await newest()).operator).toBe('SIGHUP');

    await other.stop();
    await queryOnce(
      DATABASE_URL,
      "UPDATE file_terms SET recorded_at = now() - INTERVAL '1 minute'",
    );
    await eventually(async () => (await newest()).operator === 'rollback');
    const { before, after } = await newest();
    expect([before.inFile, after.inFile]).toEqual([{ default: '40/day' }, { default: '30/day' }]);
  });
});
