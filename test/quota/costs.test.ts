import { describeEachDatabase } from '../support/databases.js';
import { Gateway, messageTo, newCaller, newOperator, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';

describeEachDatabase('costs, as callers and operators see them', (database) => {
  let skill, gateway, admin, config;
  const held = [];
  const release = () => held.splice(0).forEach((response) => answer(response, { text: 'done' }));

  beforeAll(async () => {
    skill = await startSkill({
      think: ({ body }, response) =>
        answer(response, { text: 'done', usage: { tokens: Number(body.message.parts[0].text) } }),
      held: (_call, response) => held.push(response),
    });
    const cost = { max: 0.4, base: 0.01, per: { 'usage.tokens': '3/1000' } };
    config = {
      unit: 'USD',
      plans: {
        pro: { default: ['100/minute', '50/minute per member'], total: '1 USD/month' },
        narrow: { default: ['2 concurrent', '1 concurrent per member'] },
        tiny: { default: '0.3 USD/day per member' },
      },
      skills: {
        think: { url: `${skill.url}/think`, cost },
        held: { url: `${skill.url}/held`, cost, background: true },
        broken: { url: `${skill.url}/status/500`, cost },
        free: { url: `${skill.url}/echo` },
      },
    };
    gateway = await Gateway.start(config, await database.env());
    admin = await newOperator('admin');
  });
  afterAll(async () => {
    await gateway.destroy();
    await skill.close();
  });

  const think = (caller, tokens) =>
    gateway.send(caller, 'think', { parts: textParts(`${tokens}`) });
  const startHeld = (caller) =>
    gateway.rpc(caller, 'message/send', {
      ...messageTo('held'),
      configuration: { blocking: false },
    });
  const callsOf = async ({ account }) =>
    (await gateway.admin(admin, 'GET', `/calls?account=${account}`)).body.items.reverse();

  test('a charge is in the task, the ledger, the log and the metrics, once', async () => {
    const caller = await newCaller('pro');
    const params = messageTo('think', { parts: textParts('7') });
    const { result, headers } = await gateway.rpc(caller, 'message/send', params);
    expect(result.metadata).toEqual({ skillId: 'think', cost: '0.031' });
    expect(headers.get('ratelimit-policy')).toBe(
      '"default-minute";q=100;w=60, "default-minute-member";q=50;w=60',
    );
    expect((await gateway.rpc(caller, 'message/send', params)).result).toEqual(result);
    expect((await gateway.rpc(caller, 'tasks/get', { id: result.id })).result).toEqual(result);
    const metrics = await (await fetch(`${gateway.adminUrl}/metrics`)).text();
    expect(metrics).toContain('ostiary_cost_total{skill="think",plan="pro"} 0.031');

    await think(caller, 'no figure');
    expect((await gateway.send(caller, 'broken')).result.metadata.cost).toBe('0');
    expect((await gateway.send(caller, 'free')).result.metadata).toEqual({ skillId: 'free' });
    expect(await callsOf(caller)).toMatchObject([
      { cost: '0.031', quantities: { 'usage.tokens': 7 }, costEstimated: false },
      { cost: '0.013', quantities: { 'usage.tokens': 1 }, costEstimated: true },
      { cost: '0', costEstimated: false, outcome: 'failed' },
      { cost: '0', costEstimated: false, quantities: null },
    ]);
    await eventually(
      () => /"cost":"0.031"/.test(gateway.log) && /its charge is an estimate/.test(gateway.log),
    );
  });

  test('a refusal says what is left, and whether running calls are in the way', async () => {
    const caller = await newCaller('pro');
    const [first] = [await startHeld(caller), await startHeld(caller)];
    const blocked = await think(caller, 1);
    expect([blocked.status, blocked.error.data.retryAfter]).toEqual([429, 1]);
    expect(blocked.error.message).toContain(
      'the plan allows 1 USD per month in total; 0.2 is left while running calls hold 0.8, and this call may cost 0.4',
    );

    await eventually(() => skill.callsBy(caller).length === 2);
    const canceled = await gateway.rpc(caller, 'tasks/cancel', { id: first.result.id });
    // It had no output, so it pays only its base.
    expect(canceled.result.metadata.cost).toBe('0.01');
    release();
    await eventually(async () => (await callsOf(caller))[1].outcome === 'completed');
    expect((await callsOf(caller))[0]).toMatchObject({ cost: '0.01', costEstimated: true });
    await think(caller, 1e6);
    expect((await think(caller, 1e6)).result.metadata.cost).toBe('0.4');
    const spent = await think(caller, 1);
    expect(spent.error.message).toContain('0.177 is left, and this call may cost 0.4');
    expect(spent.error.data.retryAfter).toBeGreaterThan(1);

    await gateway.admin(admin, 'PUT', `/accounts/${caller.account}/pools/total`, {
      limits: ['0.5 USD/month'],
    });
    expect((await think(caller, 1)).error.message).toContain(
      '0.5 USD per month in total; 0 is left',
    );
    expect((await gateway.send(caller, 'free')).result.status.state).toBe('completed');
  });

  test('concurrency counts the account and each member', async () => {
    const one = await newCaller('narrow');
    const member = (subject) => newCaller('narrow', { account: one.account, subject });
    const { headers } = await startHeld(one);
    expect(headers.get('ratelimit-policy')).toContain(
      '"default-concurrent";q=2;qu="concurrent-requests"',
    );
    expect((await startHeld(one)).error.message).toContain('allows 1 concurrent per member');
    expect((await startHeld(await member('two'))).status).toBe(200);
    const { error } = await startHeld(await member('three'));
    expect([error.message, error.data.retryAfter]).toEqual([
      expect.stringContaining('allows 2 concurrent;'),
      1,
    ]);
    await eventually(() => skill.callsBy(one).length === 2);
    release();
    await eventually(async () => (await gateway.send(one, 'free')).status === 200);
  });

  test('a max above the limit itself is 403, but a retry still gets its task', async () => {
    const caller = await newCaller('pro');
    const params = messageTo('think', { parts: textParts('1') });
    const { result } = await gateway.rpc(caller, 'message/send', params);
    const poorer = await newCaller('tiny', caller);
    const { status, error } = await think(poorer, 1);
    expect([status, error.code]).toEqual([403, -32005]);
    expect(error.message).toContain(
      '0.3 USD per day per member, and one call of this skill may cost 0.4',
    );
    expect((await gateway.rpc(poorer, 'message/send', params)).result).toEqual(result);
  });

  test('the unit cannot change once costs are stored, at a reload or at a start', async () => {
    await think(await newCaller('pro'), 1);
    gateway.configure(JSON.stringify(config).replaceAll('USD', 'EUR'));
    const cause = 'cannot change to EUR, because the database holds amounts in USD';
    expect((await gateway.admin(admin, 'POST', '/reload', {})).raw).toContain(cause);
    await gateway.stop();
    const { code, stdout, stderr } = await gateway.cli(['serve']);
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(cause)]);
  });
});
