import { decodeJwt } from 'jose';
import { randomUUID } from 'node:crypto';
import { newKey } from '../../src/identity/keys/key-format.js';
import { adminClient } from '../admin/support/admin-client.js';
import { keepBusy } from '../faults/support/load.js';
import { startLossyProxy } from '../faults/support/lossy-proxy.js';
import { a2a03Client, MCP_CLIENTS, withToken } from '../support/clients.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, messageTo, newCaller, newOperator, textParts } from '../support/gateway.js';
import { MockIssuer } from '../support/issuer.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { queryOnce } from '../support/postgres.js';
import { eventually, inParallel, sleep } from '../support/servers.js';

const V1 = { headers: { 'a2a-version': '1.0' } };
const MCP = { path: '/mcp' };
const PROMISED_MS = 1000;

describeOnPostgres('API keys on two replicas', (postgres) => {
  let skill, url, proxy, one, other, admin, config;
  const everyKey = [];

  function asCaller(made) {
    everyKey.push(made.key);
    return { ...made, token: made.key };
  }
  const make = async (terms = {}) =>
    asCaller(await admin.post('/keys', { account: randomUUID(), plan: 'pro', ...terms }));
  const makeOperator = (role) => make({ account: `a-${role}`, role, plan: undefined });
  const statuses = (caller, skillId = 'echo') =>
    Promise.all([one, other].map(async (each) => (await each.send(caller, skillId)).status));

  async function cli(...args) {
    const { code, stdout, stderr } = await one.cli(args);
    expect({ code, stderr }).toMatchObject({ code: 0 });
    return { stdout, stderr };
  }

  beforeAll(async () => {
    skill = await startSkill({
      ask: (_call, response) =>
        answer(response, { state: 'input-required', parts: textParts('?') }),
    });
    url = await postgres.createDatabase();
    proxy = await startLossyProxy(url);
    const echo = { url: `${skill.url}/echo` };
    const inputSchema = { type: 'object', required: ['city'] };
    config = {
      plans: {
        free: {},
        pro: { default: 'unlimited' },
        top: { default: '9/hour', dear: '1/hour' },
      },
      skills: {
        echo,
        strict: { ...echo, inputSchema },
        dear: { ...echo, pool: 'dear' },
        ask: { url: `${skill.url}/ask`, background: true },
      },
    };
    [one, other] = await Promise.all(
      [url, proxy.url].map((DATABASE_URL) =>
        Gateway.start(config, { DATABASE_URL, OSTIARY_LOG_LEVEL: 'debug' }),
      ),
    );
    admin = await adminClient(one, 'admin');
  });
  afterAll(async () => {
    await Promise.all([one?.destroy(), other?.destroy(), skill.close()]);
    proxy.close();
  });

  test('a customer gets a key, rotates it with no failed call, and loses a leaked one', async () => {
    const created = await cli(
      'keys',
      'create',
      '--account',
      'acme',
      '--plan',
      'pro',
      '--name',
      'ci',
    );
    expect(created.stdout).toMatch(/^ost_\w{48}\n$/);
    const first = asCaller({ key: created.stdout.trim(), id: /key_\w+/.exec(created.stderr)[0] });

    let current = first;
    const seen = [];
    const load = keepBusy(2, async () => void seen.push(...(await statuses(current))));
    await eventually(() => seen.length > 0);
    const rotated = await cli('keys', 'rotate', first.id, '--json');
    const second = (current = asCaller(JSON.parse(rotated.stdout)));
    seen.push(...(await statuses(second)), ...(await statuses(first)));
    await load.stop();
    expect(new Set(seen)).toEqual(new Set([200]));
    const overlapMs = Date.parse(second.replaces.until) - Date.parse(second.createdAt);
    expect(Math.round(overlapMs / 3_600_000)).toBe(24);

    await cli('keys', 'revoke', first.key, '--reason', `found ${first.key} in a gist`);
    await sleep(PROMISED_MS);
    expect(await statuses(first)).toEqual([401, 401]);
    expect((await other.send(first, 'echo')).error.message).toMatch(/has been revoked/);
    expect(await statuses(second)).toEqual([200, 200]);

    await eventually(async () => (await admin.all('/keys')).every((key) => key.lastUsedAt));
    const { stdout: listed } = await cli('keys', '--account', 'acme');
    expect(listed).toMatch(
      RegExp(`${second.id} +acme +ci +pro .* ago +active\n${first.id}.*revoked`),
    );
    expect(await admin.all('/changes', { account: 'acme', kind: 'write' })).toMatchObject([
      { action: 'key.revoke', target: first.id, reason: `found ${first.id} in a gist` },
      { action: 'key.rotate', target: first.id, after: { replacedBy: second.id } },
      { action: 'key.create', target: first.id, after: { name: 'ci', plan: 'pro' } },
    ]);

    const calls = await admin.all('/calls', { account: 'acme' });
    const ofFirst = calls.filter(({ credential }) => credential === first.id);
    expect(new Set(calls.map(({ credential }) => credential))).toEqual(
      new Set([first.id, second.id]),
    );
    const { stdout } = await cli('calls', '--credential', first.key, '--json', '--limit', '1000');
    expect(JSON.parse(stdout).items).toEqual(ofFirst.slice(0, 1000));
    const usage = await admin.all('/usage', { account: 'acme', groupBy: 'credential' });
    expect(usage).toContainEqual(
      expect.objectContaining({ credential: first.id, calls: ofFirst.length }),
    );
  });

  test('a new key works at once on the replica that did not make it', async () => {
    for (let round = 0; round < 5; round++) {
      expect((await other.send(await make(), 'echo')).status).toBe(200);
    }
  });

  test('mistyped and made-up keys are told apart, and real ones pass among them', async () => {
    const real = await make();
    const mistyped = await other.send({ token: real.key.slice(0, -1) }, 'echo');
    expect([mistyped.status, mistyped.error.message]).toEqual([
      401,
      expect.stringMatching(/mistyped/),
    ]);
    const flood = inParallel(100, () => other.send({ token: newKey() }, 'echo'));
    expect((await other.send(await make(), 'echo')).status).toBe(200);
    expect(new Set((await flood).map(({ status }) => status))).toEqual(new Set([401]));
  });

  test('a replica that cannot read revocations accepts nothing that may have been revoked', async () => {
    const [key, operatorKey, bystander] = [await make(), await makeOperator('admin'), await make()];
    const [local, operator] = [await newCaller('pro'), await newOperator('admin')];
    const jtiOf = ({ token }) => decodeJwt(token).jti;
    const knock = () =>
      Promise.all([
        ...[key, local].map((caller) => other.send(caller, 'echo')),
        ...[operatorKey, operator].map((each) => other.admin(each, 'GET', '/me')),
      ]);
    expect((await knock()).filter(({ status, error }) => status !== 200 || error)).toEqual([]);

    let isCut = true;
    const cutting = (async () => {
      while (isCut) await proxy.loseStatement('key_revision');
    })();
    for (const id of [key.id, operatorKey.id, jtiOf(local), jtiOf(operator)]) {
      await admin.delete(`/keys/${id}`);
    }
    await sleep(PROMISED_MS);
    const tryAgain = { error: { code: -32603, data: { retryAfter: 2 } } };
    expect(await knock()).toMatchObject([tryAgain, tryAgain, { status: 503 }, { status: 503 }]);

    isCut = false;
    await cutting;
    await eventually(async () => (await other.send(bystander, 'echo')).result);
    expect((await knock()).map(({ status }) => status)).toEqual([401, 401, 401, 401]);
    expect(await admin.all('/calls', { credential: jtiOf(local) })).toMatchObject([
      { account: local.account, outcome: 'completed' },
    ]);
    expect((await other.send(await newCaller('pro', local), 'echo')).status).toBe(200);
  });

  test('rotation keeps the terms and the tasks, and the old key ends with its overlap', async () => {
    const terms = { subject: 'bot', name: 'ci', skills: ['echo'] };
    const old = await make({ ...terms, until: '30d' });
    const { result: task } = await one.send(old, 'echo');
    const middle = asCaller(await admin.post(`/keys/${old.id}/rotate`));
    expect(middle).toMatchObject({ ...terms, account: old.account, plan: 'pro', until: old.until });
    expect((await other.rpc(middle, 'tasks/get', { id: task.id })).result).toEqual(task);
    const again = await admin.request('POST', `/keys/${old.id}/rotate`, {});
    expect([again.status, again.body.detail]).toEqual([409, expect.stringContaining(middle.id)]);

    const last = asCaller(await admin.post(`/keys/${middle.id}/rotate`, { overlap: '0s' }));
    expect((await one.send(middle, 'echo')).error.message).toMatch(/expired/);
    expect(await admin.all('/keys', { account: old.account, limit: 1 })).toMatchObject([
      { id: last.id, status: 'active' },
      { id: middle.id, status: 'expired', replacedBy: last.id },
      { id: old.id, status: 'active', replacedBy: middle.id },
    ]);

    const racing = await inParallel(4, () => admin.request('POST', `/keys/${last.id}/rotate`));
    expect(racing.map(({ status }) => status).sort()).toEqual([200, 409, 409, 409]);
  });

  test("a key's plan counts as a token's does", async () => {
    const [paid, planless] = [await make(), await make({ plan: null })];
    expect((await one.send(paid, 'dear')).status).toBe(403);
    await admin.patch(`/accounts/${paid.account}`, { plan: 'top' });
    expect((await one.send(paid, 'dear')).status).toBe(200);
    expect((await one.send(planless, 'echo')).error.message).toMatch(/has no plan/);
  });

  test('a key with skills gets 403 for any other at every door, and is shown no other', async () => {
    const narrow = await make({ skills: ['echo', 'dear'] });
    const wide = await make({ account: narrow.account });
    const [hidden, own] = [await one.send(wide, 'ask'), await one.send(wide, 'echo')];
    const { id } = hidden.result;
    const v1Message = { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'hi' }] };
    const attempts = [
      await one.send(narrow, 'ask'),
      await one.send(narrow, 'strict'),
      await one.send(narrow, undefined, { taskId: id }),
      await one.rpc(narrow, 'message/stream', messageTo('ask')),
      await one.rpc(
        narrow,
        'SendMessage',
        { message: { ...v1Message, metadata: { skillId: 'ask' } } },
        V1,
      ),
      await one.rpc(narrow, 'tools/call', { name: 'strict', arguments: {} }, MCP),
    ];
    const reads = ['tasks/get', 'tasks/cancel', 'tasks/resubscribe'].map((method) =>
      one.rpc(narrow, method, { id }),
    );
    for (const { status, error } of [...attempts, ...(await Promise.all(reads))]) {
      expect([status, error.message]).toEqual([403, expect.stringMatching(/key does not include/)]);
    }
    expect(skill.callsBy(narrow)).toHaveLength(2);
    const [usage] = await admin.all('/usage', { credential: narrow.id });
    expect(usage).toMatchObject({ calls: attempts.length, refused: attempts.length });

    const { tasks } = (await one.rpc(narrow, 'ListTasks', {}, V1)).result;
    expect(tasks.map((task) => task.id)).toEqual([own.result.id]);
    const skillsOnCard = async (caller) =>
      (await (await a2a03Client(one, caller)).getAgentCard()).skills.map((each) => each.id);
    expect(await skillsOnCard(narrow)).toEqual(['echo']);
    expect(await skillsOnCard(wide)).toEqual(['echo', 'strict', 'ask']);
    for (const connect of Object.values(MCP_CLIENTS)) {
      const client = await connect(one, withToken(narrow));
      expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['echo']);
      const call = (name) => client.callTool({ name, arguments: { text: 'hi' } });
      expect((await call('echo')).content).toEqual([{ type: 'text', text: 'hi' }]);
      await expect(call('ask')).rejects.toThrow(/key does not include/);
      await client.close();
    }
  });

  test("a key's patterns cover the skills that match, for calls, reads and lists", async () => {
    const narrow = await make({ skills: ['e*o', 'str*'] });
    const wide = await make({ account: narrow.account });
    const [hidden, own] = [await one.send(wide, 'ask'), await one.send(narrow, 'echo')];
    const statusOfRead = async ({ result: { id } }) =>
      (await one.rpc(narrow, 'tasks/get', { id })).status;
    expect((await one.send(narrow, 'ask')).status).toBe(403);
    expect([await statusOfRead(hidden), await statusOfRead(own)]).toEqual([403, 200]);
    const { tasks } = (await one.rpc(narrow, 'ListTasks', {}, V1)).result;
    expect(tasks.map((task) => task.id)).toEqual([own.result.id]);
    const { tools } = (await one.rpc(narrow, 'tools/list', {}, MCP)).result;
    expect(tools.map(({ name }) => name)).toEqual(['echo', 'strict']);
  });

  test("a revoked key's open subscription gets no more of its task", async () => {
    const leaked = await make();
    const owner = await make({ account: leaked.account });
    const { id } = (await one.send(owner, 'ask')).result;
    const stream = await fetch(`${one.url}/api/v1/a2a`, {
      method: 'POST',
      headers: {
        ...V1.headers,
        authorization: `Bearer ${leaked.key}`,
        'content-type': 'application/json',
      },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SubscribeToTask', params: { id } }),
    });
    await admin.delete(`/keys/${leaked.id}`);
    await one.send(owner, 'ask', { taskId: id, parts: textParts('a private answer') });
    const events = await stream.text();
    expect(events).toContain('has been revoked');
    expect(events).not.toContain('a private answer');
  });

  test('a key with a role opens the admin listener only, as that role', async () => {
    const [service, auditor, caller] = [
      await makeOperator('admin'),
      await makeOperator('auditor'),
      await make(),
    ];
    expect((await other.admin(auditor, 'GET', '/me')).body).toEqual({
      name: 'a-auditor',
      role: 'auditor',
      tokenId: auditor.id,
    });
    const customer = { account: randomUUID(), plan: 'pro' };
    expect((await other.admin(auditor, 'POST', '/keys', customer)).status).toBe(403);
    expect((await other.admin(caller, 'GET', '/me')).status).toBe(401);
    expect(await statuses(service)).toEqual([401, 401]);
    expect((await one.rpc(service, 'tools/list', {}, MCP)).status).toBe(401);

    const args = ['keys', 'create', '--account', customer.account, '--json'];
    const { stdout, stderr } = await one.cli(args, { env: { OSTIARY_TOKEN: service.key } });
    expect(asCaller(JSON.parse(stdout))).toMatchObject({ createdBy: 'a-admin' });
    expect(stderr).toMatch(/Warning: it has no plan/);
    expect(await admin.all('/changes', { account: customer.account })).toMatchObject([
      { operator: 'a-admin', tokenId: service.id },
    ]);
  });

  test('making or rotating a key warns of what it cannot call', async () => {
    const warningsOf = async (terms) => (await make(terms)).warnings;
    expect(await warningsOf({})).toBeUndefined();
    expect(await warningsOf({ skills: ['*e*'] })).toEqual([expect.stringMatching(/call dear /)]);
    expect(await warningsOf({ skills: ['echo', 'dear'] })).toEqual([
      'it cannot call dear (not in the plan pro).',
    ]);
    const { id, account, warnings } = await make({ skills: ['dear'] });
    expect(warnings).toEqual(['it can call nothing: dear (not in the plan pro).']);
    await admin.patch(`/accounts/${account}`, { plan: 'top' });
    expect(await warningsOf({ account, skills: ['dear'] })).toBeUndefined();
    await admin.patch(`/accounts/${account}`, { suspended: true });
    const rotated = await admin.request('POST', `/keys/${id}/rotate`, {});
    expect(rotated.body.warnings).toEqual([expect.stringContaining('account is suspended')]);
  });

  test('a key or a token that is given as a filter is not sent, and never recorded', async () => {
    const token = 'eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.c2lnbmF0dXJl';
    const { code, stderr } = await one.cli(['tasks', '--search', newKey()]);
    expect([code, stderr]).toEqual([1, expect.stringContaining('was not sent')]);
    await admin.all('/calls', { account: token, subject: token, credential: token });
    const [record] = await admin.all('/changes', { action: 'calls.list' });
    expect(record).toMatchObject({ account: '[secret]', after: { credential: '[secret]' } });
    expect(JSON.stringify(record)).not.toContain(token);
  });

  test.each([
    [{ account: undefined }, /^account: is required/],
    [{ account: 'é'.repeat(700) }, /^account: expected at most 1200 bytes/],
    [{ subject: newKey() }, /^subject: expected an id; got an API key/],
    [{ plan: 'gold' }, /^plan: there is no plan "gold"/],
    [{ skills: ['echo', 'ecko'] }, /^skills: there is no skill "ecko"/],
    [{ skills: ['ec*', 'ek*'] }, /^skills: no skill matches "ek\*"/],
    [{ skills: Array(101).fill('*') }, /^skills: expected at most 100 patterns/],
    [{ skills: [] }, /^skills: expected at least one/],
    [{ role: 'admin', skills: ['echo'] }, /^skills: expected none with a role/],
    [{ role: 'admin', plan: 'pro' }, /^plan: expected none with a role/],
    [{ until: '2001-01-01' }, /^until: expected a time in the future/],
  ])('bad terms are named (%#)', async (terms, detail) => {
    const { status, body } = await admin.request('POST', '/keys', { account: 'a', ...terms });
    expect([status, body.detail]).toEqual([400, expect.stringMatching(detail)]);
  });

  test('revoking twice is one change, and what is no credential is not found', async () => {
    const key = await make({ account: 'odd\0 \ud800', name: 'a\0b' });
    expect(key).toMatchObject({ account: 'odd\0 \ud800', name: 'a\0b' });
    const tooLong = await admin.request('POST', `/keys/${key.id}/rotate`, { overlap: '9999y' });
    expect(tooLong.body.detail).toMatch(/^overlap: expected a duration/);
    expect(await admin.delete(`/keys/${key.key}`)).toEqual(await admin.delete(`/keys/${key.id}`));
    const revocations = await admin.all('/changes', { action: 'key.revoke' });
    expect(revocations.filter(({ target }) => target === key.id)).toHaveLength(1);
    expect((await admin.request('POST', `/keys/${key.id}/rotate`)).status).toBe(409);
    for (const id of ['key_0000000000000000', '%00', newKey()]) {
      expect((await admin.request('DELETE', `/keys/${id}`)).status).toBe(404);
    }
  });

  test('keys work beside an issuer, which is never sent one', async () => {
    const issuer = await MockIssuer.start();
    const key = await make();
    other.configure({ ...config, auth: { ...issuer.auth, introspection: issuer.introspection } });
    other.process.kill('SIGHUP');
    const fromIssuer = { token: await issuer.token({ plan: 'pro' }) };
    await eventually(async () => (await other.send(fromIssuer, 'echo')).result);
    await issuer.goDown();
    expect((await other.send(key, 'echo')).result.status.state).toBe('completed');
    expect((await other.send({ token: newKey() }, 'echo')).status).toBe(401);
  });

  test('no key is in the database, a log, a change record or a request to a skill', async () => {
    const { key, id } = await make({ name: `copy of ${everyKey[0]}`, reason: everyKey[0] });
    await one.send({ token: key }, 'echo');
    expect(await admin.all('/calls', { credential: key })).toMatchObject([{ credential: id }]);
    const mistakes = [
      await admin.request('PATCH', `/accounts/${key}`, { suspended: true }),
      await admin.request('DELETE', `/accounts/acme/tasks?subject=${key}`),
      await admin.request('GET', `/tasks?account=${key}`),
    ];
    const tables = await queryOnce(
      url,
      `SELECT query_to_xml(format('SELECT t::text FROM %I.%I t', schemaname, tablename),
                           false, false, '')::text AS content
       FROM pg_tables WHERE schemaname IN ('public', 'bullmq')`,
    );
    const stored = tables.map(({ content }) => content).join();
    expect(stored).toContain(id);
    const lists = [await admin.lines('/changes'), await admin.lines('/keys'), skill.calls];
    const everything = [stored, one.log, other.log, JSON.stringify(lists)].join();
    expect(everyKey.length).toBeGreaterThan(20);
    expect(everyKey.filter((each) => everything.includes(each.slice(4, 20)))).toEqual([]);
    for (const { body } of mistakes) expect(body.detail).toMatch(/expected an id; got an API key/);
  });
});
