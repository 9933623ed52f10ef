import { userInfo } from 'node:os';
import { newCaller } from '../support/gateway.js';
import { useDesk } from './desk.js';

const desk = useDesk();
const { run, refused, api, statuses } = desk;
const DAY_MS = 86_400_000;

test('show says why an account gets 429s', async () => {
  const caller = await newCaller('pro');
  expect(await statuses(caller, 3)).toEqual([200, 200, 429]);
  const { stdout } = await run('accounts', 'show', caller.account);
  expect(stdout).toMatch(/^Plan +pro, from the key or token of its last call$/m);
  expect(stdout).toMatch(
    /^Limited now \(429\).* 2 of 2\/hour in the pool default\..* in (1h|5\dm)/m,
  );
  expect(stdout).toMatch(/^default +2\/hour +2 +█{10} .* file$/m);
  expect(stdout).toMatch(/^expensive +1\/hour +0 +░{10} /m);
  expect(stdout).toMatch(/^default +3 +1 +0$/m);
});

test('an override until Friday lets the next call in, and is recorded', async () => {
  const caller = await newCaller('pro');
  await statuses(caller, 2);
  const change = ['30', 'per', 'hour', '--until', 'Friday', '--tz', 'Asia/Tokyo'];
  const { stdout } = await run('accounts', 'set', caller.account, ...change, '--reason', 'launch');
  expect(stdout).toMatch(/until the end of Fri \d{4}-\d\d-\d\d Asia\/Tokyo/);
  expect(stdout).toMatch(/^default +hour +2 +30 +account override$/m);
  expect(await statuses(caller, 1)).toEqual([200]);

  const [record] = (await api(`/changes?account=${caller.account}`)).items;
  expect(record).toMatchObject({ operator: userInfo().username, role: 'admin', reason: 'launch' });
  expect(new Date(record.after.until).toUTCString()).toMatch(/^Fri, .* 15:00:00 GMT$/);
  const changes = await run('changes', '--account', caller.account);
  expect(changes.stdout).toMatch(/2\/hour → 30\/hour until Fri .* 15:00 UTC\. Reason: launch/);
});

test('a replaced override shows the window that it lost, and reset drops it', async () => {
  const caller = await newCaller('pro');
  await statuses(caller, 2);
  await run('accounts', 'set', caller.account, '9/hour,500/month');
  const { stdout, stderr } = await run('accounts', 'set', caller.account, '20/hour');
  expect(stdout).toMatch(/^Override before +9\/hour, 500\/month/m);
  expect(stdout).toMatch(/^default +month +500 +unlimited$/m);
  expect(stderr).toContain('set them together: 20/hour 500/month');

  const reset = await run('accounts', 'reset', caller.account);
  expect(reset.stdout).toMatch(/^default +hour +20 +2 +file$/m);
  expect(await statuses(caller, 1)).toEqual([429]);
  expect(await refused(['accounts', 'reset', caller.account])).toContain('has no override');
});

test('--until goes on top, --temporary takes it off, and a stale --if-match is refused', async () => {
  const { account } = await newCaller('pro');
  await run('accounts', 'assign', account, 'pro');
  const { etag } = JSON.parse((await run('accounts', 'set', account, '100/hour', '--json')).stdout);
  const raise = ['accounts', 'set', account, '200/hour', '--until', '3d', '--if-match', etag];
  expect((await run(...raise)).stdout).toMatch(
    /^Override now +200\/hour, until .*; on top of 100\/hour/m,
  );
  expect(await refused(raise)).toContain('has changed since it was read');
  const { stdout } = await run('accounts', 'reset', account, '--temporary');
  expect(stdout).toMatch(/^default +hour +200 +100 +account override$/m);
  const trial = await run('accounts', 'assign', account, 'team', '--until', '14d');
  expect(trial.stdout).toMatch(/^Plan now +team, .*; then pro$/m);
});

test('an override of a pool that the plan lacks says that it needs --grant', async () => {
  const caller = await newCaller('team');
  const change = ['accounts', 'set', caller.account, '5/hour', '--pool', 'expensive'];
  await statuses(caller, 1);
  expect((await run(...change)).stderr).toContain('add --grant');
  expect(await statuses(caller, 1, 'costly')).toEqual([403]);
  expect((await run(...change, '--grant')).stderr).toBe('');
  expect(await statuses(caller, 1, 'costly')).toEqual([200]);
});

test.each(['accounts', 'plans'])('%s set keeps a grant until told to drop it', async (kind) => {
  const caller = await newCaller('free');
  const owner = kind === 'plans' ? 'free' : caller.account;
  await run(kind, 'set', owner, '5/hour', '--grant');
  expect((await run(kind, 'set', owner, '30/hour')).stderr).toContain('granted the pool');
  expect(await statuses(caller, 1)).toEqual([200]);
  const replayed = await run('replay', `--${kind.slice(0, -1)}`, owner, '9/hour');
  expect(replayed.stdout).toMatch(/^Proposed +9\/hour$/m);
  await run(kind, 'set', owner, '30/hour', '--no-grant');
  expect(await statuses(caller, 1)).toEqual([403]);
  await run(kind, 'reset', owner);
});

test('a 14-day trial works before the first call, and can be ended', async () => {
  const caller = await newCaller(undefined);
  const before = Date.now();
  const { stderr } = await run('accounts', 'assign', caller.account, 'pro', '--until', '14d');
  expect(stderr).toContain('never made a call');
  const start = Date.parse((await api(`/accounts/${caller.account}`)).assigned.until) - 14 * DAY_MS;
  expect(start).toBeGreaterThanOrEqual(before);
  expect(start).toBeLessThanOrEqual(Date.now());
  expect(await statuses(caller, 1)).toEqual([200]);

  const { stdout } = await run('accounts', 'unassign', caller.account);
  expect(stdout).toMatch(/^Plan now +free, the default plan$/m);
  expect(await statuses(caller, 1)).toEqual([403]);
});

test.each(['auth0|a/b@c', '100%25 ?#', '.', '..', '-dash', '東京 שלום', 'я'.repeat(255)])(
  'the account %s can be suspended and let in again',
  async (account) => {
    const caller = await newCaller('open', { account });
    await run('accounts', 'suspend', '--', account);
    expect(await statuses(caller, 1)).toEqual([403]);
    const { stdout } = await run('accounts', 'unsuspend', '--json', '--', account);
    expect(JSON.parse(stdout)).toMatchObject({ id: account, suspended: false });
    expect(await statuses(caller, 1)).toEqual([200]);
  },
);

test('replay names who is hurt, changes nothing, and suggests a command that works', async () => {
  const [busy, calm] = [await newCaller('team'), await newCaller('team')];
  const from = new Date().toISOString();
  await statuses(busy, 5);
  await statuses(calm, 1);
  const { stdout, stderr } = await run('replay', '--plan', 'team', '1/hour', '--from', from);
  expect(stdout).toMatch(/^Today +4\/hour\nProposed +1\/hour$/m);
  expect(stdout).toContain("3 more calls would have been refused than under today's limits.");
  expect(stdout).toMatch(/Of 2 accounts,\s1\swould\sbe\sworse/);
  expect(stdout).toMatch(/^Refused +1 \(16\.7%\) +1 \(16\.7%\) +4 \(66\.7%\) +\+3$/m);
  expect(stdout).toMatch(new RegExp(`^${busy.account} +5 +1 +1 +4 +\\+3 +80\\.0%$`, 'm'));
  expect(stdout).not.toContain(calm.account);
  expect(await statuses(calm, 1)).toEqual([200]);

  await run(.../^ {2}ostiary (.*)$/m.exec(stderr)[1].split(' '));
  expect(await statuses(calm, 1)).toEqual([429]);
  expect((await run('plans')).stdout).toMatch(/^team +default +1\/hour +plan override +4\/hour$/m);
  await run('plans', 'reset', 'team');
  expect(await statuses(calm, 1)).toEqual([200]);
});

test.each([
  [['accounts', 'set', 'a', '30'], 'such as 15/minute'],
  [['accounts', 'set', 'a', '1,000/day'], 'got "1,000/day"'],
  [['accounts', 'set', 'a', '3/hour', '--pool', 'cheap'], 'expected one of default, expensive'],
  [['accounts', 'set', 'a', '3/hour', '--until', '2020-01-01'], 'has passed'],
  [['accounts', 'assign', 'a', 'gold'], 'there is no plan "gold"'],
  [['accounts', 'suspend', ''], 'The id is empty'],
  [['accounts', 'supend', 'a'], 'unknown command "supend"'],
  [['plans', 'set', 'gold', '3/hour'], 'expected one of free, pro'],
  [['replay', '3/hour'], 'Say whose calls'],
  [['plans', '--tz', 'Mars'], '--tz: expected'],
  [['plans', '--tz', 'BST'], "--tz: BST is no zone's name"],
])('%j is refused, and changes nothing', async (args, message) => {
  const before = await api('/changes?kind=write&limit=1');
  expect(await refused(args)).toContain(message);
  expect(await api('/changes?kind=write&limit=1')).toEqual(before);
});
