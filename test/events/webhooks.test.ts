import express from 'express';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { json } from 'node:stream/consumers';
import { retryDelayMs } from '../../src/events/webhook-sender.js';
import { adminClient } from '../admin/support/admin-client.js';
import { ledgerOf } from '../faults/support/rig.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, newCaller, textParts } from '../support/gateway.js';
import { startSkill } from '../support/mock-skill.js';
import { queryOnce } from '../support/postgres.js';
import { eventually, freePort, inParallel, listen } from '../support/servers.js';
import { newSecret, startReceiver } from './receiver.js';

const ALL = ['quota.threshold', 'change', 'calls'];
const byId = (rows) => rows.toSorted((one, other) => (one.id < other.id ? -1 : 1));

test('retries come within seconds at first, and never more than five minutes apart', () => {
  const delays = [0, 1, 2, 3, 4, 5].map((failures) => retryDelayMs({ failures, ageMs: 0 }, {}));
  expect(delays).toEqual([1000, 2000, 4000, 8000, 15_000, 15_000]);
  expect(retryDelayMs({ failures: 5000, ageMs: 72 * 3_600_000 }, {})).toBe(300_000);
  expect(retryDelayMs({ failures: 0, ageMs: 0 }, { retryAfterMs: 9000 })).toBe(9000);
  expect(retryDelayMs({ failures: 0, ageMs: 0 }, { retryAfterMs: Infinity })).toBe(300_000);
});

describeOnPostgres('webhooks', (postgres) => {
  let skill, main, silent, replicas, gateway, admin, databaseUrl, config;

  const configure = (webhooks) =>
    replicas.forEach((each) => each.configure({ ...config, webhooks }));
  const standingOf = async (name) =>
    (await admin.get('/webhooks')).webhooks.find((webhook) => webhook.name === name);
  const callMany = (caller, count) =>
    inParallel(count, (n) => replicas[n % 2].send(caller, 'echo'));
  const metrics = async () => (await fetch(`${gateway.adminUrl}/metrics`)).text();

  /** Ended calls, numbered by `client`. `subject` is SQL in terms of that number, `n`. */
  const addCalls = (account, count, { age = '0 s', subject = "'someone'" } = {}) =>
    queryOnce(
      databaseUrl,
      `WITH made AS (
         INSERT INTO calls (at, id, refused, account, subject, client, skill, pool, protocol, outcome)
         SELECT now() - INTERVAL '${age}', gen_random_uuid(), false, '${account}', ${subject}, n,
                'echo', 'default', 'mcp', 'completed' FROM generate_series(1, ${count}) n RETURNING *)
       INSERT INTO pending_totals (day, count, account, skill, pool, outcome, at, id, duration_ms)
       SELECT utc_day(at), 1, account, skill, pool, outcome, at, id, client::integer FROM made`,
    );

  /** A run that takes a second key began after the one that took the first had ended. */
  async function purgeOnce() {
    const key = "SELECT gen_random_uuid(), gen_random_uuid(), 'epoch', 'epoch', 'a', 'a'";
    const left = () => queryOnce(databaseUrl, "SELECT FROM retry_keys WHERE account = 'a'");
    for (let run = 0; run < 2; run++) {
      await queryOnce(databaseUrl, `INSERT INTO retry_keys ${key}`);
      await eventually(async () => (await left()).length === 0);
    }
  }

  beforeAll(async () => {
    [skill, main, silent] = await Promise.all([startSkill(), startReceiver(), startReceiver()]);
    silent.statusFor = () => undefined;
    config = {
      unit: 'USD',
      plans: { open: { default: 'unlimited' }, small: { default: '5/day', total: '9 USD/month' } },
      skills: { echo: { url: `${skill.url}/echo`, cost: 1.5 } },
      retention: { tasks: '1h', calls: '1h', purgeEvery: '500ms' },
      webhooks: [silent.hook('silent', ALL), main.hook('main', ALL, '/hook?key=in-the-url')],
    };
    const env = await postgres.env();
    databaseUrl = env.DATABASE_URL;
    replicas = await inParallel(2, () => Gateway.start(config, env));
    [gateway] = replicas;
    admin = await adminClient(gateway, 'admin');
  });
  afterEach(() => (main.statusFor = () => 204));
  afterAll(async () => {
    await Promise.all(replicas.map((each) => each.destroy()));
    await Promise.all([skill.close(), main.close(), silent.close()]);
  });

  test('every kind arrives, signed and without content, while another receiver hangs', async () => {
    const caller = await newCaller('small');
    const { account } = caller;
    for (let call = 0; call < 6; call++) {
      await replicas[call % 2].send(caller, 'echo', { parts: textParts('a private word') });
    }
    await admin.patch(`/accounts/${account}`, { suspended: true });

    expect(byId(await main.received('calls', caller, 6))).toEqual(
      byId(await ledgerOf(gateway, caller)),
    );
    const [update] = (await admin.get(`/changes?account=${account}&kind=write`)).items;
    expect((await main.received('change', caller, 1))[0]).toEqual(update);
    const thresholds = await main.received('quota.threshold', caller, 3);
    const resetsAt = expect.stringMatching(/T00:00:00.000Z$/);
    const [daily, monthly] = [
      { account, subject: null, pool: 'default', limit: '5/day', resetsAt },
      { account, subject: null, pool: 'total', limit: '9 USD/month', resetsAt },
    ];
    expect(thresholds).toEqual([
      { ...daily, used: '4', percent: 80 },
      { ...daily, used: '5', percent: 100 },
      { ...monthly, used: '7.5', percent: 80 },
    ]);
    await eventually(() => silent.attempts.length > 0);
    expect(main.attempts.map(({ raw }) => raw).join()).not.toContain('private');
  });

  test('a receiver that is down while the gateways are killed gets every event', async () => {
    const caller = await newCaller('open');
    main.statusFor = () => 503;
    await callMany(caller, 10);
    const refused = await eventually(() => main.attempts.find(({ status }) => status === 503));
    await callMany(caller, 10);
    await admin.patch(`/accounts/${caller.account}`, { suspended: true });

    const standing = await eventually(async () => {
      const now = await standingOf('main');
      return now.status === 'failing' && now.events.at(-1).backlog === 20 && now;
    });
    expect(standing).toMatchObject({ origin: main.url, lastError: { message: 'HTTP 503' } });
    expect(await metrics()).toContain('ostiary_webhook_backlog{webhook="main",type="calls"} 20');

    await Promise.all(replicas.map((each) => each.stop('SIGKILL')));
    // The server still runs what they had sent, such as a heartbeat that would outlive them.
    const sessions = "SELECT FROM pg_stat_activity WHERE application_name = 'ostiary'";
    await eventually(async () => (await queryOnce(databaseUrl, sessions)).length === 0);
    // As if the outage had lasted 72 hours, with a call from then that no task keeps.
    await queryOnce(
      databaseUrl,
      `WITH old AS (
         INSERT INTO calls (at, id, refused, account, subject, skill, pool, protocol, outcome)
         SELECT now() - INTERVAL '72 h', gen_random_uuid(), false, '${caller.account}', 'old',
                'echo', 'default', 'mcp', 'completed' RETURNING *)
       INSERT INTO pending_totals (day, count, account, skill, pool, outcome, at, id)
       SELECT utc_day(at), 1, account, skill, pool, outcome, at, id FROM old;
       DELETE FROM replicas;
       UPDATE deliveries SET created_at = created_at - INTERVAL '72 h';
       UPDATE subscriptions SET seen_at = seen_at - INTERVAL '72 h'`,
    );
    await Promise.all(replicas.map((each) => each.serve()));
    await purgeOnce();
    main.statusFor = () => 204;
    expect(await admin.post('/webhooks/main/test')).toMatchObject({ delivered: true });

    const calls = await main.received('calls', caller, 21);
    expect(byId(calls)).toEqual(byId(await ledgerOf(gateway, caller)));
    // The export of the ledger, just above, is on record too.
    const changes = await main.received('change', caller, 2);
    expect(changes.map(({ action }) => action)).toEqual(['account.update', 'calls.export']);
    const again = main.attempts.filter(({ id }) => id === refused.id);
    expect([again.at(-1).status, new Set(again.map(({ raw }) => raw)).size]).toEqual([204, 1]);
    await eventually(async () => (await standingOf('main')).waitingSince === null);
    expect(JSON.stringify(standing) + replicas.map(({ log }) => log).join()).not.toMatch(
      /in-the-url|whsec_/,
    );
  });

  test('a call is purged once no webhook is owed it', async () => {
    const old = () => queryOnce(databaseUrl, "SELECT FROM calls WHERE subject = 'old'");
    configure([main.hook('main', ALL)]);
    await admin.post('/reload');
    expect(await old()).toHaveLength(1);
    const age = "UPDATE subscriptions SET seen_at = 'epoch' WHERE webhook = 'silent'";
    await queryOnce(databaseUrl, age);
    await eventually(async () => (await old()).length === 0);
  });

  test('an event that is always refused holds up no other, and is dropped after a week', async () => {
    const accounts = [randomUUID(), randomUUID()];
    main.statusFor = ({ data }) => (data.account === accounts[0] ? 400 : 204);
    for (const account of accounts) await admin.patch(`/accounts/${account}`, { suspended: true });
    await main.received('change', { account: accounts[1] }, 1);
    expect(await standingOf('main')).toMatchObject({ status: 'failing' });

    const age = "UPDATE deliveries SET created_at = now() - INTERVAL '8 days', due_at = now()";
    await eventually(async () => {
      await queryOnce(databaseUrl, age);
      return replicas.some(({ log }) => /"reason":"HTTP 400".*An event was given up/.test(log));
    });
    const { status, dropped } = await standingOf('main');
    expect(status).toBe('dropping');
    expect(dropped).toMatchObject([{ type: 'change', cause: 'refused', count: 1 }]);
    const { feedFrom } = dropped[0];
    const { items } = await admin.get(`/feed/changes?from=${feedFrom}`);
    expect(items.map(({ account }) => account)).toContain(accounts[0]);
    const { stdout } = await gateway.cli(['webhooks']);
    expect(stdout).toMatch(/Dropped +1 change, refused for 7 days/);
    expect(stdout).toContain(`ostiary changes --follow --json --from ${feedFrom}`);
    expect(await metrics()).toContain('ostiary_webhook_dropped{webhook="main",type="change"} 1');
  });

  test('a 410 pauses a webhook, which loses nothing however long it waits for a test', async () => {
    const account = randomUUID();
    // An event still on its way could arrive after the attempts are counted.
    await eventually(async () => (await standingOf('main')).waitingSince === null);
    main.statusFor = () => 410;
    await addCalls(account, 3);
    await eventually(async () => (await standingOf('main')).status === 'paused');
    // As if it had been paused for three weeks, and the next calls were made on the second day.
    await queryOnce(databaseUrl, "UPDATE feed_pages SET oldest_at = now() - INTERVAL '21 days'");
    await purgeOnce();
    const attempts = main.attempts.length;
    await addCalls(account, 3, { age: '20 days' });
    await admin.patch(`/accounts/${account}`, { suspended: true });
    configure([main.hook('main', ALL, '/moved')]);
    await admin.post('/reload');
    await replicas[1].stop();
    await replicas[1].serve();
    await purgeOnce();
    expect(main.attempts).toHaveLength(attempts);
    expect(await metrics()).toContain('ostiary_webhook_paused{webhook="main"} 1');
    expect((await gateway.cli(['webhooks'])).stdout).toMatch(
      /To resume +ostiary webhooks test main/,
    );

    // The backlog is still kept while the receiver works through it.
    main.statusFor = ({ type }) => (type === 'test' ? 204 : 503);
    await admin.post('/webhooks/main/test');
    await purgeOnce();
    main.statusFor = () => 204;
    await admin.post('/webhooks/main/test');
    expect(await main.received('calls', { account }, 6)).toHaveLength(6);
    await main.received('change', { account }, 1);
    // Old rows that are purged before their acceptance is stored would count as dropped.
    await eventually(async () => (await standingOf('main')).waitingSince === null);
    await queryOnce(databaseUrl, 'UPDATE subscriptions SET resumed_at = NULL');
    configure([main.hook('main', ALL)]);
    await admin.post('/reload');
  });

  test('rows that are purged before they are accepted are counted, and the others arrive', async () => {
    const account = randomUUID();
    const isDoomed = (row) => row.account === account && row.client === '4';
    const holdsDoomed = ({ data }) => data.items?.some(isDoomed);
    main.statusFor = (event) => (holdsDoomed(event) ? 503 : 204);
    await addCalls(account, 10);
    const { id } = await eventually(() => main.attempts.find(holdsDoomed));
    const purge = `DELETE FROM calls WHERE account = '${account}' AND client IN ('4', '5', '9')`;
    await queryOnce(databaseUrl, purge);

    expect(await main.received('calls', { account }, 7)).toHaveLength(7);
    await eventually(async () => (await standingOf('main')).waitingSince === null);
    const { dropped } = await standingOf('main');
    expect(dropped.at(-1)).toMatchObject({ type: 'calls', cause: 'purged', count: 3 });
    expect(main.attempts.findLast((each) => each.id === id).status).toBe(503);
  });

  test('delivery goes on after the database crashes', async () => {
    const caller = await newCaller('open');
    await callMany(caller, 4);
    await postgres.crash();
    await postgres.restart();
    await eventually(async () => (await gateway.send(caller, 'echo')).result);
    await main.received('calls', caller, 5);
    await eventually(async () =>
      (await inParallel(2, (n) => replicas[n].isReady())).every(Boolean),
    );
  });

  test('long ids make smaller batches, and a renamed webhook keeps its backlog', async () => {
    const account = randomUUID();
    main.statusFor = () => 503;
    await addCalls(account, 1800, { subject: "repeat('é', 500 * (n % 2) * (n / 600))" });
    configure([main.hook('renamed', ALL)]);
    await admin.post('/reload');
    main.statusFor = () => 204;

    const calls = await main.received('calls', { account }, 1800);
    expect([calls.length, new Set(calls.map(({ id }) => id)).size]).toEqual([1800, 1800]);
    const sizes = main.attempts.map(({ raw }) => Buffer.byteLength(raw));
    expect(Math.max(...sizes)).toBeLessThanOrEqual(65_536);
    expect(Math.max(...sizes)).toBeGreaterThan(60_000);
  });

  describe('a receiver with limits', () => {
    let server, handle, rows, bodies;
    const take = ({ data }) => data.items?.forEach((row) => rows.set(row.id, row));
    const expressWith = (options) =>
      express()
        .set('env', 'test')
        .post('/', express.json(options), (request, response) => {
          take(request.body);
          bodies.push(request.body);
          response.sendStatus(204);
        });
    const hangingUpOver = (bytes) => (request, response) =>
      request.headers['content-length'] > bytes
        ? request.socket.resetAndDestroy()
        : expressWith()(request, response);

    beforeAll(async () => {
      server = await listen((request, response) => handle(request, response));
      configure([{ name: 'small', url: server.url, secret: newSecret(), events: 'calls' }]);
      await admin.post('/reload');
    });
    beforeEach(async () => {
      await eventually(async () => (await standingOf('small')).waitingSince === null);
      await queryOnce(databaseUrl, 'UPDATE subscriptions SET batch_rows = NULL');
      [rows, bodies] = [new Map(), []];
    });
    afterAll(() => server.close());

    test("Express's default limit takes the 500 rows that 0.2.0 stored as one event", async () => {
      const id = randomUUID();
      handle = expressWith();
      const small = "WHERE webhook = 'small'";
      await queryOnce(databaseUrl, `UPDATE subscriptions SET paused_at = now() ${small}`);
      await addCalls('stored', 700);
      await eventually(async () => (await standingOf('small')).events[0].backlog === 700);
      await queryOnce(
        databaseUrl,
        `INSERT INTO deliveries (id, subscription_id, after_place, last_place, due_at, failures, is_set_aside)
         SELECT '${id}', id, place, place + 500, now(), 9, true FROM subscriptions ${small};
         UPDATE subscriptions SET place = place + 500, paused_at = NULL ${small}`,
      );
      await eventually(() => rows.size === 700);
      expect((await standingOf('small')).lastError).toBeNull();
    });

    test.each([
      ['a 413', () => expressWith({ limit: '5kb' })],
      ['a reset', () => hangingUpOver(5000)],
    ])('%s makes events smaller, in order, until the limit is lifted', async (_name, limited) => {
      const lengthsById = new Map();
      const handler = limited();
      handle = (request, response) => {
        const { 'webhook-id': id, 'content-length': length } = request.headers;
        lengthsById.set(id, new Set(lengthsById.get(id)).add(length));
        handler(request, response);
      };
      await addCalls('limited', 300);
      await eventually(() => rows.size === 300);
      const numbers = [...rows.values()].map(({ client }) => Number(client));
      expect(numbers).toEqual(numbers.toSorted((one, other) => one - other));
      expect([...lengthsById.values()].filter((lengths) => lengths.size > 1)).toEqual([]);

      handle = expressWith();
      await addCalls('unlimited', 3000);
      await eventually(() => rows.size === 3300);
      expect(Math.max(...bodies.map(({ data }) => data.items.length))).toBeGreaterThan(100);
    });

    test("a proxy's timeout makes events smaller, down to one row", async () => {
      handle = async (request, response) => {
        const event = await json(request);
        if (event.data.items.length === 1) take(event);
        response.writeHead(event.data.items.length === 1 ? 204 : 504).end();
      };
      await addCalls('slow', 12);
      await eventually(() => rows.size === 12);
      expect((await standingOf('small')).dropped).toEqual([]);
    });

    test('a row that is too large by itself goes alone, and holds up no other', async () => {
      handle = expressWith();
      await addCalls('large', 5, { subject: "repeat('x', CASE n WHEN 3 THEN 110000 ELSE 1 END)" });
      await eventually(() => rows.size === 4);
      handle = expressWith({ limit: '1mb' });
      await admin.post('/webhooks/small/test');
      await eventually(() => rows.size === 5);
      expect(bodies.at(-1).data.items ?? bodies.at(-2).data.items).toHaveLength(1);
    });
  });

  test("the docs' receiver, added by a reload, bills each call and refund once", async () => {
    const [keys, charges] = [[], new Map()];
    const billing = await listen(async (request, response) => {
      const key = request.headers['idempotency-key'];
      const charge = await json(request);
      if (!charges.has(key)) charges.set(key, charge);
      // The first charge is made, and its answer is lost.
      response.writeHead(keys.push(key) === 1 ? 502 : 200).end();
    });

    const env = { HOOK_SECRET: newSecret(), BILLING_URL: billing.url, PORT: `${await freePort()}` };
    const child = spawn(process.execPath, ['examples/billing-receiver.mjs'], { env });
    try {
      const url = `http://127.0.0.1:${env.PORT}/`;
      const unsigned = () => fetch(url, { method: 'POST', body: '{}' }).catch(() => null);
      expect((await eventually(unsigned)).status).toBe(401);
      configure([{ url, secret: env.HOOK_SECRET, events: ['calls', 'change'] }]);
      await admin.post('/reload');
      const caller = await newCaller('open');
      await callMany(caller, 5);

      const ledger = await ledgerOf(gateway, caller);
      await eventually(() => charges.size >= 5 && keys.length > 5);
      const due = ({ id, at }) => [id, { customer: caller.account, amount: '1.5', time: at }];
      expect(charges).toEqual(new Map(ledger.map(due)));
      await admin.post(`/calls/${ledger[0].id}/refund`);
      const refund = await eventually(() => charges.get(`refund-${ledger[0].id}`));
      expect(refund).toMatchObject({ customer: caller.account, amount: '-1.5' });
      expect((await gateway.cli(['webhooks', 'test'])).stdout).toMatch(/^127.0.0.1-\w{6} accepted/);
    } finally {
      child.kill();
      await billing.close();
    }
  });

  test('operators are told why a test event failed, and only admins may send one', async () => {
    const url = `http://user:p%40ss@127.0.0.1:${main.port}/`;
    configure([{ ...main.hook('main', 'change'), url }]);
    await admin.post('/reload');
    main.statusFor = ({ type }) => (type === 'test' ? 308 : 204);
    expect(await gateway.cli(['webhooks', 'test', 'main'])).toMatchObject({
      code: 1,
      stderr: 'main did not accept the test event. HTTP 308; redirects are not followed.\n',
    });
    expect(main.attempts.at(-1).headers.authorization).toBe(`Basic ${btoa('user:p@ss')}`);
    expect((await gateway.cli(['webhooks'])).stdout).toMatch(
      /^Webhook +main\nReceiver +http:..127/,
    );
    expect((await admin.get('/changes?action=webhook.test')).items[0].target).toBe('main');

    const auditor = await adminClient(gateway, 'auditor');
    expect((await auditor.request('POST', '/webhooks/main/test')).status).toBe(403);
    expect((await admin.request('POST', '/webhooks/other/test')).status).toBe(404);
  });

  test('a webhook that cannot work is refused, without its secret being shown', async () => {
    const hook = main.hook(undefined, ALL);
    const problemsOf = async (webhooks) => {
      configure(webhooks);
      return (await admin.request('POST', '/reload')).body.errors[0].message;
    };
    const problems = await problemsOf([{ ...hook, secret: 'hunter2-hunter2', events: ['call'] }]);
    expect(problems).toMatch(/webhooks.0.secret: expected whsec_.*events.0: expected one of/s);
    expect(problems).not.toContain('hunter2');
    expect(await problemsOf([hook, hook])).toContain('webhooks.1: has the name, or the url');
  });
});
