import { describeEachDatabase } from '../support/databases.js';
import { Gateway, newCaller, newOperator, textParts } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import { rowsHolding, withDatabase } from './support.js';

const PSEUDONYM = /^forgotten-[0-9a-f]{24}$/;

describeEachDatabase('leaving', (database) => {
  let gateway, replica, skill, admin;
  const held = [];
  const statusOf = async (caller) => (await replica.send(caller, 'echo')).status;
  const forget = (account, body?) => admin('POST', `/accounts/${account}/forget`, body);
  const suspend = (account, subject, suspended) =>
    admin('PATCH', `/accounts/${account}/members/${subject}`, { suspended });
  const usage = async (query = '') =>
    (await admin('GET', `/usage?groupBy=skill${query}`)).body.items.map(({ calls, cost }) => ({
      calls,
      cost,
    }));

  beforeAll(async () => {
    skill = await startSkill({
      slow: (_, response) => held.push(() => response.end(JSON.stringify({ text: 'late-words' }))),
    });
    const config = {
      plans: {
        members: { default: ['100/day', '2/hour per member'] },
        daily: { default: '2/day per member' },
        small: { default: '3/hour' },
        large: { default: '100000/day' },
      },
      skills: {
        echo: { url: `${skill.url}/echo`, cost: '0.01' },
        slow: { url: `${skill.url}/slow` },
      },
    };
    const env = await database.env();
    gateway = await Gateway.start(config, env);
    replica = database.isEmbedded ? gateway : await Gateway.start(config, env);
    const operator = await newOperator('admin');
    admin = (method, path, body?) => gateway.admin(operator, method, path, body);
  });

  afterAll(() => Promise.all([gateway?.destroy(), replica?.destroy(), skill.close()]));

  test('a suspended member is refused with any credential, and the others are not', async () => {
    const [ann, bob] = await Promise.all(
      ['ann', 'bob'].map((subject) => newCaller('large', { account: 'shop', subject })),
    );
    const terms = { account: 'shop', subject: 'ann', plan: 'large' };
    const key = { token: (await admin('POST', '/keys', terms)).body.key };
    expect((await gateway.cli(['members', 'suspend', 'shop', 'ann'])).code).toBe(0);
    await eventually(async () => (await statusOf(ann)) === 403);

    expect((await replica.send(key, 'echo')).raw).toContain('the member is suspended');
    const call = { name: 'echo', arguments: { text: 'hi' } };
    const overMcp = await replica.rpc(ann, 'tools/call', call, { path: '/mcp' });
    expect(overMcp.raw).toContain('the member is suspended');
    expect(await statusOf(bob)).toBe(200);
    expect((await gateway.cli(['members', 'suspended', 'shop'])).stdout).toContain('ann');

    await suspend('shop', 'ann', false);
    await eventually(async () => (await statusOf(ann)) === 200);
    const { stdout } = await gateway.cli(['changes', '--action', 'member.update']);
    expect(stdout).toContain('shop, subject ann: not suspended → suspended');
  });

  test('a forgotten member keeps its use and its suspension, and the bill stays', async () => {
    const member = (subject, plan = 'members') => newCaller(plan, { account: 'firm', subject });
    const [leaver, stayer] = await Promise.all([member('gone-1@x.test'), member('stayer')]);
    const terms = { account: 'firm', subject: leaver.subject, plan: 'large', name: 'gone-1 phone' };
    const key = { token: (await admin('POST', '/keys', terms)).body.key };
    await admin('POST', '/keys', { account: 'firm', name: `made for ${leaver.subject}` });
    await replica.send(leaver, 'echo', { parts: textParts('gone-words') });
    const running = replica.send(leaver, 'slow');
    await eventually(() => held.length === 1);
    expect([await statusOf(leaver), await statusOf(stayer)]).toEqual([429, 200]);
    const [{ id }] = (await admin('GET', `/calls?subject=${leaver.subject}&outcome=completed`)).body
      .items;
    expect((await admin('POST', `/calls/${id}/refund`)).status).toBe(200);
    await suspend('firm', leaver.subject, true);
    await eventually(async () => (await statusOf(leaver)) === 403);
    const before = await usage('&account=firm');

    const { body } = await forget('firm', { subject: leaver.subject, reason: 'asked' });
    expect(body).toMatchObject({ account: 'firm', erased: 1, revoked: 1 });
    expect(body.subject).toMatch(PSEUDONYM);
    expect(await usage('&account=firm')).toEqual(before);
    held.pop()();
    expect((await running).raw).toContain('late-words');

    expect((await admin('GET', `/calls?subject=${leaver.subject}`)).body.items).toEqual([]);
    expect(await statusOf(key)).toBe(401);
    await eventually(async () => (await replica.send(leaver, 'echo')).raw.includes('suspended'));
    await suspend('firm', leaver.subject, false);
    await eventually(async () => (await statusOf(leaver)) === 429);
    expect(await statusOf(await member(leaver.subject, 'daily'))).toBe(429);
    expect(await statusOf(await member(leaver.subject, 'large'))).toBe(200);
    expect([await statusOf(stayer), await statusOf(stayer)]).toEqual([200, 429]);
    expect((await admin('GET', '/tasks?subject=stayer')).body.items).toHaveLength(2);
  });

  test('an account is not forgotten while it has credits, and then keeps its use', async () => {
    const member = (subject) => newCaller('small', { account: 'gone-corp', subject });
    const [first, second] = await Promise.all([member('gone-2'), member('gone-3')]);
    await admin('PUT', '/accounts/gone-corp/pools/default', { limits: '3/hour' });
    await admin('POST', '/accounts/gone-corp/credits', { amount: '5', id: 'gone-corp-1' });
    const running = replica.send(first, 'slow');
    await eventually(() => held.length === 1);
    expect([await statusOf(first), await statusOf(second)]).toEqual([200, 200]);
    await admin('GET', '/tasks?subject=gone-3');
    expect((await forget('gone-corp')).status).toBe(409);
    await admin('DELETE', '/accounts/gone-corp/credits/gone-corp-1');
    expect(await statusOf(second)).toBe(429);
    const before = await usage();

    const { stdout } = await gateway.cli(['accounts', 'forget', 'gone-corp', '--yes', '--json']);
    const { account } = JSON.parse(stdout);
    held.pop()();
    await running;
    expect(account).toMatch(PSEUDONYM);
    expect(await usage()).toEqual(before);
    expect((await admin('GET', '/accounts/gone-corp')).status).toBe(404);
    expect((await admin('GET', `/accounts/${account}`)).body.overrides).toHaveLength(1);
    await eventually(async () => (await statusOf(first)) === 429);
    expect((await forget('gone-corp')).body.account).toBe(account);
  });

  test('a personal account goes with its subject, and bad requests change nothing', async () => {
    await statusOf(await newCaller('large', { account: 'user:gone-4', subject: 'gone-4' }));
    expect((await forget('user:gone-4', { subject: 'gone-4' })).body.account).toMatch(PSEUDONYM);
    expect((await forget('nobody')).status).toBe(404);
    for (const subject of ['', null]) expect((await forget('shop', { subject })).status).toBe(400);
    expect((await forget('shop', { subject: 'shop' })).status).toBe(409);
  });

  test('a hold keeps its subject and its account', async () => {
    await admin('PUT', '/accounts/shop/legal-hold', { subject: 'bob', reason: 'dispute' });
    expect((await forget('shop')).raw).toContain('legal hold');
    expect((await forget('shop', { subject: 'bob' })).status).toBe(409);
    expect(await statusOf(await newCaller('large', { account: 'shop', subject: 'bob' }))).toBe(200);
    expect((await forget('shop', { subject: 'ann' })).status).toBe(200);
  });

  /** Resolves to the reply of a run that has begun, and that goes on without its client. */
  async function beginForgetting(account) {
    const { token } = await newOperator('admin');
    const url = `${gateway.adminUrl}/admin/v1/accounts/${account}/forget?format=ndjson`;
    return fetch(url, { method: 'POST', headers: { authorization: `Bearer ${token}` } });
  }

  /** Kills the gateway during a run. A pause can let the run finish first, so it tries again. */
  async function interruptedRun(attempt = 1) {
    const caller = await newCaller('large', { account: `gone-big${attempt}`, subject: 'gone-5' });
    await statusOf(caller);
    const [call] = (await admin('GET', `/calls?account=${caller.account}`)).body.items;
    const running = gateway.send(caller, 'slow').catch(() => {});
    await eventually(() => held.pop());
    const cutShort = (await beginForgetting(caller.account)).text().catch(() => {});
    await gateway.stop('SIGKILL');
    await Promise.all([running, cutShort, gateway.serve()]);
    const isRefused = (await gateway.send(caller, 'echo')).status === 403;
    return isRefused || attempt === 3 ? { caller, call } : interruptedRun(attempt + 1);
  }

  test('an interrupted run refuses the id, and a second run finishes it without its client', async () => {
    const { caller, call } = await interruptedRun();
    expect((await gateway.send(caller, 'echo')).raw).toContain('being forgotten');
    expect((await admin('PATCH', `/accounts/${caller.account}`, { renewsOn: 2 })).status).toBe(409);
    expect((await admin('POST', `/calls/${call.id}/refund`)).status).toBe(409);
    const [{ account }] = (await admin('GET', '/changes?action=account.forget')).body.items;
    expect((await admin('PATCH', `/accounts/${account}`, { renewsOn: 2 })).status).toBe(409);
    expect((await gateway.cli(['accounts', 'show', caller.account])).stdout).toContain(
      'being forgotten',
    );
    expect(gateway.log).toContain('A forgetting has not finished');

    // The second run's client leaves as soon as it has begun.
    const reply = await beginForgetting(caller.account);
    await reply.body.cancel();
    await eventually(
      async () => (await admin('GET', `/accounts/${account}`)).body.forgetting === null,
    );
    expect((await gateway.send(caller, 'echo')).status).toBe(200);
  });

  test('an admin cannot leave the record of changes by forgetting their own name', async () => {
    await admin('PATCH', '/accounts/the-admin', { plan: 'small', reason: 'own account' });
    expect((await admin('POST', '/accounts/the-admin/forget', {})).status).toBe(200);
    const [change] = (await admin('GET', '/changes?action=account.update')).body.items;
    expect(change).toMatchObject({ operator: 'the-admin', reason: 'own account' });
    expect(change.account).not.toBe('the-admin');
  });

  test('afterwards no forgotten id or content is anywhere in the database', async () => {
    expect(await gateway.cli(['verify'])).toMatchObject({ code: 0 });
    await Promise.all([gateway.stop(), replica.stop()]);
    await withDatabase(gateway, async (query) => {
      expect(await rowsHolding(query, 'gone-', 'late-words')).toEqual([]);
      expect((await rowsHolding(query, 'stayer')).length).toBeGreaterThan(0);
    });
  });
});
