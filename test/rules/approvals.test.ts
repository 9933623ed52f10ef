import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { adminClient } from '../admin/support/admin-client.js';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, messageTo, newCaller, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, freePort, inParallel, listen } from '../support/servers.js';

const CARD = '4111 1111 1111 1111';
const withData = (data) => ({ parts: [{ kind: 'data', data }] });
const idIn = ({ error }) => error.data.approvalId;

describeOnPostgres('approvals', (postgres) => {
  let one, other, skill, admin, auditor, database, latePort;

  beforeAll(async () => {
    skill = await startSkill({ events: (_call, response) => answer(response, {}), hang() {} });
    latePort = await freePort();
    const config = {
      plans: {
        pro: { default: 'unlimited' },
        once: { default: '1/day' },
        other: { default: 'unlimited' },
      },
      skills: {
        refund: { url: `${skill.url}/echo`, inputSchema: { type: 'object' } },
        note: { url: `${skill.url}/echo` },
        hang: { url: `${skill.url}/hang` },
        late: { url: `http://127.0.0.1:${latePort}` },
      },
      rules: [
        { name: 'large', skills: 'refund', when: 'args.amount > 500', then: 'approve' },
        { name: 'notes', skills: ['note', 'late'], then: 'approve', message: 'Ask Finance' },
        { name: 'huge', skills: 'refund', when: 'args.amount == 1000000', then: 'deny' },
        { name: 'cards', mask: 'card' },
        { name: 'tags', mask: 'tag-\\d' },
        { name: 'closed', skills: 'hang', when: 'caller.plan == "once"', then: 'deny' },
        { name: 'pins', skills: 'hang', when: 'caller.plan == "pro"', mask: 'pin \\d+' },
      ],
      webhooks: [
        {
          url: `${skill.url}/events`,
          secret: `whsec_${Buffer.alloc(32).toString('base64')}`,
          events: 'approval.requested',
        },
      ],
      retention: { purgeEvery: '200ms' },
    };
    const env = await postgres.env();
    one = await Gateway.start(config, env);
    other = await Gateway.start(config, env);
    [admin, auditor] = [await adminClient(one, 'admin'), await adminClient(one, 'auditor')];
    database = new pg.Pool({ connectionString: env.DATABASE_URL });
  });
  afterAll(() => Promise.all([one?.destroy(), other?.destroy(), skill?.close(), database?.end()]));

  const refund = (caller, data = { amount: 900 }, gateway = one) =>
    gateway.send(caller, 'refund', withData(data));
  const statusOf = async (id) => (await admin.get(`/approvals/${id}`)).status;
  async function approved(sent) {
    const id = idIn(await sent);
    await admin.post(`/approvals/${id}/approve`);
    return id;
  }

  test('a held request waits, is polled, runs once when approved, and is retried as usual', async () => {
    const caller = await newCaller('pro');
    expect((await refund(caller, { amount: 500 })).result.status.state).toBe('completed');
    const held = await refund(caller, { amount: 900, order: 'a' });
    const id = idIn(held);
    expect(held).toMatchObject({ status: 403, error: { code: -32005 } });
    expect(held.error.message).toMatch(/^Approval required: .*"large".*same request again/);
    expect(idIn(await refund(caller, { order: 'a', amount: 900 }, other))).toBe(id);
    expect((await auditor.get(`/approvals?account=${caller.account}`)).items).toMatchObject([
      { id, status: 'waiting', rule: 'large', skill: 'refund', ...withData({ amount: 900 }) },
    ]);
    expect((await admin.get('/approval-count')).waiting).toBeGreaterThan(0);
    expect((await auditor.request('POST', `/approvals/${id}/approve`)).status).toBe(403);

    await admin.post(`/approvals/${id}/approve`, { reason: 'ticket 7' });
    expect((await admin.request('POST', `/approvals/${id}/deny`)).status).toBe(409);
    const colleague = await newCaller('pro', { account: caller.account, subject: 'another' });
    expect(idIn(await refund(colleague, { amount: 900, order: 'a' }))).not.toBe(id);
    expect(idIn(await refund(caller, { amount: 901, order: 'a' }))).not.toBe(id);

    const params = messageTo('refund', withData({ amount: 900, order: 'a' }));
    const { result: task } = await other.rpc(caller, 'message/send', params);
    expect((await one.rpc(caller, 'message/send', params)).result.id).toBe(task.id);
    expect(await admin.get(`/approvals/${id}`)).toMatchObject({ status: 'used', taskId: task.id });
    expect(idIn(await refund(caller, { amount: 900, order: 'a' }))).not.toBe(id);
    expect(skill.callsBy(caller)).toHaveLength(2);

    const { items } = await admin.get(`/changes?account=${caller.account}`);
    expect(items).toContainEqual(
      expect.objectContaining({ action: 'approval.approve', target: id, reason: 'ticket 7' }),
    );
    expect(items.map(({ action }) => action)).toEqual(
      expect.arrayContaining(['approvals.list', 'approvals.read']),
    );
  });

  test('of ten repeats that race on two replicas, one runs, and the rest make one request', async () => {
    const caller = await newCaller('pro');
    await approved(refund(caller));
    const replies = await inParallel(10, (at) => refund(caller, undefined, at % 2 ? one : other));
    const refused = replies.filter(({ error }) => error);
    expect(refused).toHaveLength(9);
    expect(new Set(refused.map(idIn)).size).toBe(1);
    expect(skill.callsBy(caller)).toHaveLength(1);
  });

  test('a denial says why, and a rule that denies wins over one that holds', async () => {
    const caller = await newCaller('pro');
    const id = idIn(await refund(caller));
    await admin.post(`/approvals/${id}/deny`, { reason: 'already refunded' });
    const told = await refund(caller);
    expect(told.error.message).toMatch(/^Not allowed: .*denied.*already refunded/);
    expect(idIn(told)).toBe(id);
    expect((await refund(caller, { amount: 1e6 })).error.message).toMatch(/^Not allowed: .*"huge"/);

    const { account } = caller;
    expect((await admin.get(`/approvals?account=${account}`)).items).toHaveLength(1);
    const { items: calls } = await admin.get(`/calls?account=${account}&rule=large`);
    expect(calls.map(({ outcome }) => outcome)).toEqual(['denied', 'approval_required']);
    const { items: usage } = await admin.get(`/usage?account=${account}&groupBy=rule`);
    expect(usage).toMatchObject([
      { rule: 'huge', refused: 1 },
      { rule: 'large', refused: 2 },
    ]);
    const replay = await admin.post('/replay', { account, pool: 'default', limits: '9/day' });
    expect(replay).toMatchObject({ refusedThen: 3, refusedNow: 3, refusedBy: { rule: 3 } });
    const metrics = await (await fetch(`${one.adminUrl}/metrics`)).text();
    expect(metrics).toContain('ostiary_rule_refusals_total{rule="huge",outcome="denied"} 1');
  });

  test('an approval is kept while a quota refuses its call, or its service is down', async () => {
    const limited = await newCaller('once');
    await refund(limited, { amount: 1 });
    const kept = await approved(refund(limited));
    expect((await refund(limited)).status).toBe(429);
    expect(await statusOf(kept)).toBe('approved');

    const caller = await newCaller('pro');
    const id = await approved(one.send(caller, 'late'));
    expect((await one.send(caller, 'late')).result.status.state).toBe('failed');
    expect(await admin.get(`/approvals/${id}`)).toMatchObject({ status: 'approved', taskId: null });
    const service = await listen((_request, response) => answer(response, {}, 500), latePort);
    await other.send(caller, 'late').finally(() => service.close());
    expect(await statusOf(id)).toBe('used');
  });

  test('one approval serves every protocol, each of which names it', async () => {
    const caller = await newCaller('pro');
    const id = idIn(await one.send(caller, 'note'));
    const message = { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hello' }] };
    const params = { message: { ...message, metadata: { skillId: 'note' } } };
    const inV1 = await one.rpc(caller, 'SendMessage', params, {
      headers: { 'a2a-version': '1.0' },
    });
    expect(inV1).toMatchObject({ status: 403, error: { code: -31403 } });
    expect(inV1.error.data).toMatchObject([{ metadata: { approvalId: id } }]);

    const client = await MCP_CLIENTS['2.x on 2026-07-28'](one, withToken(caller));
    const call = () => client.callTool({ name: 'note', arguments: { text: 'hello' } });
    const held = await call();
    expect(held).toMatchObject({ isError: true, _meta: { 'ostiary/approvalId': id } });
    expect(held.content[0].text).toMatch(/^Approval required: .* Ask Finance\. Tell the user/);
    await admin.post(`/approvals/${id}/approve`);
    expect((await call()).content[0].text).toBe('hello');
    await client.close();
  });

  test('requests are told apart unmasked and exactly, but stored masked and announced bare', async () => {
    const caller = await newCaller('pro');
    const note = (text, fields?) => one.send(caller, 'note', { parts: textParts(text), ...fields });
    const exact = (literal) => {
      const params = messageTo('refund', withData({ amount: 'N' }));
      const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'message/send', params });
      return one.post(caller, body.replace('"N"', literal));
    };
    const replies = [
      await note(`pay ${CARD}`),
      await note('pay 5555 5555 5555 4444'),
      await note(`pay ${CARD}`, { metadata: { skillId: 'note', force: true } }),
      await note(`pay ${CARD}`, { contextId: 'elsewhere' }),
      await exact('9007199254740993'),
      await exact('9007199254740992'),
    ];
    const ids = replies.map(idIn);
    expect(new Set(ids).size).toBe(6);
    expect((await admin.get(`/approvals/${ids[0]}`)).parts).toEqual(textParts('pay [masked]'));
    expect((await admin.get(`/approvals/${ids[2]}`)).metadata).toEqual({ force: true });
    expect((await admin.request('GET', `/approvals/${ids[4]}`)).raw).toContain(':9007199254740993');
    const csv = await admin.get(`/approvals?account=${caller.account}&format=csv`);
    expect(csv).toContain(':9007199254740993');
    expect(await admin.all('/approvals', { account: caller.account, limit: 4 })).toHaveLength(6);

    const event = await eventually(() => skill.calls.find(({ body }) => body.data?.id === ids[0]));
    expect(event.body).toMatchObject({ type: 'approval.requested', data: { rule: 'notes' } });
    expect(event.raw).not.toContain('pay');

    await admin.post(`/approvals/${ids[0]}/approve`);
    await note(`pay ${CARD}`);
    expect(skill.callsBy(caller)[0].body.message.parts).toEqual(textParts('pay [masked]'));
  });

  test('an approval lapses after a day, and its content is purged and erased', async () => {
    const caller = await newCaller('pro');
    const id = await approved(refund(caller));
    const { createdAt, expiresAt } = await admin.get(`/approvals/${id}`);
    expect(Date.parse(expiresAt) - Date.parse(createdAt)).toBe(86_400_000);
    const age = () =>
      database.query(
        `UPDATE approvals SET expires_at = expires_at - INTERVAL '1 day',
                              ends_at = ends_at - INTERVAL '1 day' WHERE id = $1`,
        [id],
      );
    await age();
    expect(await admin.get(`/approvals/${id}`)).toMatchObject({ status: 'lapsed', parts: [{}] });
    const again = idIn(await refund(caller));
    expect(again).not.toBe(id);
    await age();
    await eventually(async () => (await admin.get(`/approvals/${id}`)).parts === null);

    await admin.delete(`/accounts/${caller.account}/tasks`);
    expect((await admin.request('GET', `/approvals/${again}`)).status).toBe(404);
    expect((await admin.request('POST', '/approvals/nonsense/approve')).status).toBe(404);
  });

  test('an account has 100 waiting, and the member that holds most gives way', async () => {
    const account = randomUUID();
    const greedy = await newCaller('pro', { account, subject: 'greedy' });
    const oldest = idIn(await refund(greedy));
    const replies = await inParallel(104, (at) =>
      refund(greedy, { amount: 1000 + at }, at % 2 ? one : other),
    );
    const turnedAway = replies.filter(({ error }) => !error.data);
    expect(turnedAway).toHaveLength(5);
    expect(turnedAway[0].error.message).toMatch(/^Approval required: .*too many waiting/);

    const id = idIn(await refund(await newCaller('pro', { account, subject: 'modest' })));
    expect([await statusOf(id), await statusOf(oldest)]).toEqual(['waiting', 'lapsed']);
    expect(await admin.all('/approvals', { account, status: 'waiting' })).toHaveLength(100);
  });

  // A blocking call stores no working task, so the retry's draft is all that there is.
  test.each([
    ['a rule would now deny', 'once'],
    ['a mask would no longer take', 'other'],
  ])("a retry that %s is stored masked, in a dead call's place", async (_why, plan) => {
    const caller = await newCaller('pro');
    const { account } = caller;
    const params = messageTo('hang', { parts: textParts(`${CARD}, pin 1234`) });
    one.rpc(caller, 'message/send', params).catch(() => {});
    await eventually(() => skill.callsBy(caller).length === 1);
    await database.query(
      `UPDATE running_calls SET deadline = now() - INTERVAL '1 hour' WHERE account = $1`,
      [account],
    );
    const { result } = await other.rpc(await newCaller(plan, { account }), 'message/send', params);
    expect(result.status.state).toBe('failed');
    expect(result.history[0].parts).toEqual(textParts('[masked], [masked]'));
    expect(JSON.stringify(await admin.get(`/tasks/${result.id}`))).toContain('[masked], [masked]');
  });

  test("a mask's count is that of all replicas, for the period asked, until it is purged", async () => {
    const firedSince = async (from) =>
      (await admin.get(`/rules?from=${from.toISOString()}`)).rules.find(
        ({ name }) => name === 'tags',
      ).fired;
    const hoursAgo = (hours) => new Date(Date.now() - hours * 3_600_000);
    await database.query(
      `INSERT INTO mask_counts VALUES ($1, 'tags', 10, $1), ($2, 'tags', 100, $2)`,
      [hoursAgo(5), new Date(0)],
    );
    const caller = await newCaller('pro');
    for (const gateway of [one, other, other])
      await refund(caller, { amount: 1, tag: 'tag-7' }, gateway);
    await eventually(async () => (await firedSince(hoursAgo(1))) === 3);
    await eventually(async () => (await firedSince(new Date(0))) === 13);
  });

  test('the command line lists, shows and decides', async () => {
    const caller = await newCaller('pro');
    const text = 'wipe \u001b[2Jit\u{e0041}\nsafe: true';
    const parts = [{ kind: 'text', text, metadata: { force: '1' } }];
    const id = idIn(await one.send(caller, 'note', { parts }));
    const listed = await one.cli(['approvals', '--account', caller.account, '--status', 'waiting']);
    expect(listed.stdout).toMatch(new RegExp(`${id} +waiting .* note +notes +wipe`));
    const denied = await one.cli(['approvals', 'deny', id, '--reason', 'not today']);
    expect(denied.stdout).toContain('Denied.');
    const { stdout } = await one.cli(['approvals', 'show', id]);
    expect(stdout).toMatch(/Status:? +denied[^]*not today[^]*wipe/);
    expect(stdout).toContain('it\\udb40\\udc41\n    │ safe: true\nIts metadata\n  force: "1"');
    expect(listed.stdout + stdout).not.toContain('\u001b');
  });
});
