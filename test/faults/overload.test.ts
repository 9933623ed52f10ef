import { describeOnPostgres } from '../support/databases.js';
import { messageTo, newCaller, textParts } from '../support/gateway.js';
import { eventually, inParallel } from '../support/servers.js';
import { rawClient, rawRequest, requestHead } from './support/raw-client.js';
import { expectTryAgain, LARGE_CHARACTERS, ledgerOf, metricOf, useRig } from './support/rig.js';

const MIB = 1024 * 1024;
const FLOOD = 400;

describeOnPostgres('overload', (postgres) => {
  const rig = useRig();
  let gateway;
  let clients = [];
  beforeAll(async () => {
    gateway = await rig.start(await postgres.env());
  });
  afterEach(async () => {
    const { result } = await gateway.send(await newCaller('open'), 'echo');
    for (const { socket } of clients.splice(0)) socket.destroy();
    rig.release();
    // Another account was served throughout, and nothing is left once the clients have gone.
    expect(result.status.state).toBe('completed');
    await eventually(async () => (await openRequests()) === 0);
  });

  const openRequests = () => metricOf(gateway, 'ostiary_open_requests');
  const countOf = (text) => clients.filter(({ received }) => received.includes(text)).length;

  async function flood(count, request) {
    const replies = await inParallel(50, async () => {
      const own = [];
      while (own.length < count / 50) own.push(await request());
      return own;
    });
    return replies.flat();
  }

  test.each([
    ['ten', 429, 'rate_limited', FLOOD - 10],
    ['free', 403, 'plan_required', FLOOD],
  ])('a flood of refusals on %s is one ledger row a second', async (plan, status, outcome, all) => {
    const caller = await newCaller(plan);
    const logged = gateway.log.length;
    const replies = await flood(FLOOD, () => gateway.send(caller, 'echo'));
    expect(replies.filter((reply) => reply.status === status)).toHaveLength(all);
    const rows = (await ledgerOf(gateway, caller)).filter((row) => row.outcome === outcome);
    expect(rows.reduce((total, { count }) => total + count, 0)).toBe(all);
    expect(new Set(rows.map(({ at }) => at.slice(0, 19))).size).toBe(rows.length);
    expect(gateway.log.slice(logged).split('\n').length).toBeLessThan(100);
  });

  test('a flood of bad tokens gets 401 and does not flood the log', async () => {
    const logged = gateway.log.length;
    const replies = await flood(FLOOD, () => gateway.send({ token: `t${Math.random()}` }, 'echo'));
    expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([401]));
    expect(gateway.log.slice(logged).split('\n').length).toBeLessThan(100);
  });

  test('a flood of retries of a finished call spends nothing and writes nothing', async () => {
    const caller = await newCaller('ten');
    const params = messageTo('echo');
    const replies = await flood(FLOOD, () => gateway.rpc(caller, 'message/send', params));
    expect(new Set(replies.map(({ result }) => result.id)).size).toBe(1);
    expect(await ledgerOf(gateway, caller)).toHaveLength(1);
  });

  test.each(['message/send', 'message/stream'])('256 retries may wait: %s', async (method) => {
    const caller = await newCaller('ten');
    const params = messageTo('long');
    await gateway.rpc(caller, 'message/send', { ...params, configuration: { blocking: false } });
    const request = rawRequest(caller, method, params);
    clients = await inParallel(300, async () => (await rawClient(gateway, request)).read());
    await eventually(() => countOf('"retryAfter":2') === 300 - 256);
    await rig.seen(caller);
    rig.release();
    await eventually(() => countOf('"state":"completed"') === 256);
    expect(rig.skill.callsBy(caller)).toHaveLength(1);
  });

  test("calls beyond a skill's maxInFlight are refused without waiting for it", async () => {
    const caller = await newCaller('open');
    const states = [];
    const send = async () => states.push((await gateway.send(caller, 'held')).result.status.state);
    const done = inParallel(40, send);
    await eventually(() => states.length === 40 - 16);
    await rig.seen(caller, 16);
    rig.release();
    await done;
    expect(states).toEqual([...Array(24).fill('failed'), ...Array(16).fill('completed')]);
  });

  test("one account's large requests hold 64 MiB at most", async () => {
    const [caller, other] = await inParallel(2, () => newCaller('ten'));
    const large = messageTo('held', { parts: textParts('x'.repeat(MIB - 2000)) });
    const request = rawRequest(caller, 'message/send', large);
    const sendHalf = () => inParallel(38, async () => (await rawClient(gateway, request)).read());
    // All at once, they could pass the bound on bodies whose token is unchecked.
    clients = await sendHalf();
    await eventually(async () => (await metricOf(gateway, 'ostiary_held_bytes')) > 37 * MIB);
    clients.push(...(await sendHalf()));
    await eventually(() => countOf('overloaded') === 76 - 64);
    // If it came after the release, it would keep a slot that later tests need.
    await rig.seen(caller);
    expectTryAgain(await gateway.rpc(caller, 'message/send', large));
    const { result } = await gateway.send(other, 'echo', { parts: large.message.parts });
    expect(result.status.state).toBe('completed');
  });

  test('stalled uploads hold 64 MiB at most, and the oldest are the ones refused', async () => {
    const head = requestHead(await newCaller('open'), `Content-Length: ${MIB}`);
    const nearlyAll = Buffer.alloc(MIB - 1, ' ');
    while (clients.length < 100) clients.push((await rawClient(gateway, head, nearlyAll)).read());
    await eventually(async () => (await openRequests()) === 100);
    // The gateway has read them all by the time it has read a later upload.
    await gateway.post(null, nearlyAll);
    for (const client of clients) await client.write(' ');
    await eventually(() => countOf('"error"') === 100);
    expect(clients[0].received).toContain('overloaded');
    expect(clients.at(-1).received).toContain('Parse error');
    expect(countOf('Parse error')).toBeLessThanOrEqual(64);
  });

  test('stalled uploads never cost another account its slow one', async () => {
    const [caller, other] = await inParallel(2, () => newCaller('open'));
    await Promise.all([caller, other].map((each) => gateway.send(each, 'echo')));
    const request = rawRequest(other, 'message/send', messageTo('echo'));
    const slow = (await rawClient(gateway, request.slice(0, -1))).read();
    const head = requestHead(caller, `Content-Length: ${MIB}`);
    const nearlyAll = Buffer.alloc(MIB - 1, ' ');
    clients = [slow, ...(await inParallel(80, () => rawClient(gateway, head, nearlyAll)))];
    await gateway.post(null, nearlyAll);
    await slow.write('}');
    await eventually(() => slow.received.includes('"jsonrpc"'));
    expect(slow.received).toContain('"completed"');
  });

  test('an account may have 4,096 requests open', async () => {
    const caller = await newCaller('open');
    // Each call takes 256 retries.
    const calls = Array.from({ length: 16 }, () => messageTo('held'));
    for (const params of calls) {
      const request = rawRequest(caller, 'message/send', params);
      clients.push(
        ...(await inParallel(256, async () => (await rawClient(gateway, request)).read())),
      );
      await eventually(async () => (await openRequests()) === clients.length);
    }
    expectTryAgain(await gateway.send(caller, 'echo'));
    expect(clients.filter(({ received }) => received !== '')).toEqual([]);
  });

  test('calls that cannot reach their skill are slowed once they have stored 16 MiB', async () => {
    const caller = await newCaller('ten');
    const parts = textParts('x'.repeat(MIB - 2000));
    const replies = [];
    while (!replies.at(-1)?.error) replies.push(await gateway.send(caller, 'down', { parts }));
    expectTryAgain(replies.pop());
    expect(replies.length).toBeGreaterThanOrEqual(17);
    expect(new Set(replies.map(({ result }) => result.status.state))).toEqual(new Set(['failed']));
    await eventually(async () => (await gateway.send(caller, 'down')).result);
    expect((await gateway.send(caller, 'echo')).headers.get('ratelimit')).toContain(';r=9;');
  });

  test('a body in tiny chunks is charged for what the chunks cost', async () => {
    const head = requestHead(await newCaller('open'), 'Transfer-Encoding: chunked');
    clients = [(await rawClient(gateway, head, '1\r\n \r\n'.repeat(400_000), '0\r\n\r\n')).read()];
    await eventually(() => countOf('"error"') === 1);
    expect(clients[0].received).toContain('overloaded');
  });

  test('replies that nobody reads hold 48 MiB of an account, and its others wait', async () => {
    const [caller, other] = await inParallel(2, () => newCaller('open'));
    const { result: task } = await gateway.send(caller, 'large');
    const request = rawRequest(caller, 'tasks/get', { id: task.id });
    const fitting = Math.floor((48 * MIB) / (2 * LARGE_CHARACTERS));
    clients = await inParallel(fitting + 4, () => rawClient(gateway, request));
    const begun = () => clients.filter(({ socket }) => socket.readableLength > 0).length;
    await eventually(() => begun() === fitting);
    expect((await gateway.send(other, 'large')).raw.length).toBeGreaterThan(2 * LARGE_CHARACTERS);
    expect(begun()).toBe(fitting);
    for (const client of clients) client.read();
    await eventually(() => clients.every(({ received }) => received.length > 2 * LARGE_CHARACTERS));
  });

  test('pipelined requests are answered in order, large ones too', async () => {
    const caller = await newCaller('open');
    const skills = ['slow', ...Array(8).fill('large'), 'echo'];
    const requests = skills.map((id) => rawRequest(caller, 'message/send', messageTo(id)));
    clients = [(await rawClient(gateway, requests.join(''))).read()];
    await eventually(() => clients[0].received.endsWith('"metadata":{"skillId":"echo"}}}'));
    const answered = [...clients[0].received.matchAll(/"skillId":"(\w+)"\}\}\}/g)];
    expect(answered.map(([, id]) => id)).toEqual(skills);
  });

  test('a client that pipelines without end is cut off', async () => {
    const request = rawRequest(await newCaller('ten'), 'message/send', messageTo('held'));
    clients = [(await rawClient(gateway, request.repeat(200))).read()];
    await eventually(() => clients[0].socket.destroyed);
  });

  test('when too many pipelined requests wait, the connection with the most is cut off', async () => {
    const held = rawRequest(await newCaller('open'), 'message/send', messageTo('held'));
    const probe = 'GET /healthz HTTP/1.1\r\nHost: gateway\r\n\r\n';
    // 513 wait in all. Nine connections have more than the first, in whatever order they are read.
    for (const waiting of [9, ...Array(9).fill(56)]) {
      clients.push((await rawClient(gateway, held + probe.repeat(waiting))).read());
    }
    await eventually(() => clients.some(({ socket }) => socket.destroyed));
    await eventually(() => {
      rig.release();
      return clients[0].received.match(/"alive"/g)?.length === 9;
    });
  });

  test('connections with large headers are cut off when too many, unless in a call', async () => {
    const padded = (request) => request.replace('\r\n', `\r\nPadding: ${'x'.repeat(60_000)}\r\n`);
    const probe = 'GET /healthz HTTP/1.1\r\nHost: gateway\r\n\r\n';
    async function open(request, awaited = '"alive"') {
      const client = (await rawClient(gateway, request)).read();
      clients.push(client);
      await eventually(() => client.received.includes(awaited));
      return client;
    }
    const caller = await newCaller('open');
    const send = (skill, fields) => rawRequest(caller, 'message/send', messageTo(skill, fields));
    // The first 512 connections are left alone.
    await inParallel(512, () => open(probe));
    const usual = await open(send('echo', { parts: textParts('x'.repeat(100_000)) }), 'completed');
    const waiting = await open(padded(send('held')), '');
    await rig.seen(caller, 2);
    await eventually(async () => (await metricOf(gateway, 'ostiary_held_bytes')) > 60_000);

    const unfinished = await inParallel(150, () => open(probe + padded(probe).slice(0, -2)));
    const idle = await inParallel(750, () => open(padded(probe), ''));
    const isCutOff = ({ socket, received }) => socket.destroyed && !received.includes('Timeout');
    await eventually(() => unfinished.some(isCutOff) && idle.some(isCutOff));
    rig.release();
    await eventually(() => waiting.received.includes('"completed"'));
    await usual.write(probe);
    await eventually(() => usual.received.includes('"alive"'));
  });

  test('headers may be 64 KiB, and no more', async () => {
    const statusWith = async (bytes) =>
      (await gateway.get('/healthz', { headers: { padding: 'x'.repeat(bytes) } })).status;
    expect([await statusWith(60_000), await statusWith(66_000)]).toEqual([200, 431]);
  });
});
