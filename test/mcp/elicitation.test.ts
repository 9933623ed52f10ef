import {
  Client as Mcp2,
  StreamableHTTPClientTransport as Http2,
} from '@modelcontextprotocol/client';
import { Client as Mcp1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as Http1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { randomUUID } from 'node:crypto';
import { cpSync } from 'node:fs';
import { request as forward } from 'node:http';
import { resolve } from 'node:path';
import pg from 'pg';
import { withToken } from '../support/clients.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, newCaller, textParts } from '../support/gateway.js';
import { eventually, listen, sleep } from '../support/servers.js';
import { FORM, olderServer, statelessServer } from '../support/upstreams/asking-server.mjs';
import { startMcpServer } from '../support/upstreams/mcp-server.js';

const [OLDER, STATELESS] = ['2025-11-25', '2026-07-28'];
const INFO = { name: 'tests', version: '1' };
const EVERYTHING = { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} };
const SCRIPT = resolve('test/support/upstreams/asking-server.mjs');
const COST = { base: 1, per: { '_meta.pages': 0.25 }, max: 2 };
const SHORT_TIMEOUT_MS = 8000;

const textOf = ({ content }) => content[0].text;
const accept = (name) => ({ action: 'accept', content: { name } });
const dataParts = (data) => [{ kind: 'data', data }];

/** Sends each request to the next replica. */
function roundRobin(replicas) {
  let turn = 0;
  return listen((request, response) => {
    const { method, url, headers } = request;
    const target = replicas[turn++ % replicas.length].url + url;
    const onward = forward(target, { method, headers, agent: false }, (reply) => {
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      reply.pipe(response);
    });
    request.pipe(onward.on('error', () => response.destroy()));
    response.on('close', () => onward.destroy());
  });
}

describeOnPostgres('elicitation', (postgres) => {
  let one, other, proxy, servers, config, database;
  const clients = [];

  beforeAll(async () => {
    servers = {
      held: await startMcpServer('1.x with sessions', { build: olderServer }),
      rounds: await startMcpServer('2.x', { build: statelessServer }),
    };
    const service = (keys) => ({
      include: ['*'],
      prompts: ['*'],
      resources: ['table://*'],
      cost: COST,
      ...keys,
    });
    const stdio = (version) => ({ command: [process.execPath, SCRIPT, version] });
    config = {
      unit: 'USD',
      plans: {
        open: { default: 'unlimited' },
        budget: { default: ['2 USD/day', '1 concurrent'] },
        once: { default: ['1/minute', '1/day'] },
      },
      services: {
        held: service({ mcp: servers.held.url }),
        rounds: service({ mcp: servers.rounds.url }),
        costly: service({ mcp: servers.rounds.url, cost: { ...COST, per: { '_meta.pages': 5 } } }),
        heldio: service(stdio('1.x')),
        roundsio: service(stdio('2.x')),
        shared: service({ ...stdio('1.x'), shared: true }),
        narrow: service({
          mcp: servers.held.url,
          maxInFlight: 1,
          timeout: `${SHORT_TIMEOUT_MS}ms`,
        }),
      },
    };
    const env = await postgres.env();
    [one, other] = [await Gateway.create(config, env), await Gateway.create(config, env)];
    const { code, stderr } = await one.cli(['sync']);
    if (code !== 0) throw new Error(stderr);
    cpSync(one.folder, other.folder, { recursive: true });
    await Promise.all([one.serve(), other.serve()]);
    proxy = await roundRobin([one, other]);
    database = new pg.Pool({ connectionString: env.DATABASE_URL });
  });
  afterEach(() => Promise.all(clients.splice(0).map((client) => client.close())));
  afterAll(async () => {
    await Promise.all([one?.destroy(), other?.destroy(), proxy?.close(), database?.end()]);
    await Promise.all(Object.values(servers).map((server) => server.close()));
  });

  /** An official client behind the proxy. It keeps what it was asked in `asked`. */
  async function clientOf(revision, caller, capabilities = EVERYTHING, path = '/mcp') {
    const isOlder = revision === OLDER;
    const options = { capabilities, versionNegotiation: { mode: { pin: STATELESS } } };
    const client = isOlder ? new Mcp1(INFO, { capabilities }) : new Mcp2(INFO, options);
    client.asked = [];
    if (capabilities.elicitation) {
      client.setRequestHandler(
        isOlder ? ElicitRequestSchema : 'elicitation/create',
        ({ params }) => {
          const count = client.asked.push(params);
          return params.url ? { action: 'accept' } : accept(`guest${count}`);
        },
      );
    }
    const Transport = isOlder ? Http1 : Http2;
    await client.connect(new Transport(new URL(proxy.url + path), withToken(caller)));
    clients.push(client);
    return client;
  }

  /** A tool call of the stateless revision, as its JSON-RPC response. */
  async function post(gateway, caller, name, more = {}) {
    const _meta = {
      'io.modelcontextprotocol/protocolVersion': STATELESS,
      'io.modelcontextprotocol/clientInfo': INFO,
      'io.modelcontextprotocol/clientCapabilities': { elicitation: {} },
    };
    const method = 'tools/call';
    const headers = { 'mcp-protocol-version': STATELESS, 'mcp-method': method, 'mcp-name': name };
    const params = { name, arguments: { forms: 2 }, _meta, ...more };
    return (await gateway.rpc(caller, method, params, { path: '/mcp', headers })).body;
  }

  function answerTo({ result: { inputRequests, requestState } }, name) {
    return { requestState, inputResponses: { [Object.keys(inputRequests)[0]]: accept(name) } };
  }

  const begin = async (gateway, caller, skill, forms = 1) =>
    (await gateway.send(caller, skill, { parts: dataParts({ forms }) })).body.result;
  const taskOf = async (caller, { id }) => (await one.rpc(caller, 'tasks/get', { id })).body.result;

  /** What the ledger's rows, the meter and the member's total each say, once no call runs. */
  async function billOf({ account }) {
    const total = async (text) => (await database.query(text, [account])).rows[0];
    await eventually(async () => !(await total('SELECT FROM running_calls WHERE account = $1')));
    const bill = await total(`SELECT count(*) FILTER (WHERE billable)::int AS calls,
      coalesce(sum(cost), 0)::float8 / 1e6 AS cost FROM calls WHERE account = $1`);
    expect(
      await total(`SELECT coalesce(sum(calls), 0)::int AS calls,
        coalesce(sum(cost), 0)::float8 / 1e6 AS cost
        FROM usage_days WHERE account = $1 AND subject <> ''`),
    ).toEqual(bill);
    return bill;
  }

  describe.each([OLDER, STATELESS])('a caller of %s', (revision) => {
    test.each(['held', 'rounds'])('answers forms from %s through call_tool', async (service) => {
      const caller = await newCaller('once');
      const client = await clientOf(revision, caller, EVERYTHING, '/mcp?tools=search');
      const wrapped = { name: `${service}_book`, arguments: { forms: 2 } };
      const result = await client.callTool({ name: 'call_tool', arguments: wrapped });
      expect(textOf(result)).toMatch(/guest1.*guest2/s);
      expect((await billOf(caller)).calls).toBe(1);
    });

    test.each(['held', 'rounds', 'heldio', 'roundsio'])(
      'answers forms and a URL from %s on any replica, as one call',
      async (service) => {
        const caller = await newCaller('once');
        const client = await clientOf(revision, caller);
        const call = { name: `${service}_book`, arguments: { forms: 2, url: true } };
        const result = await client.callTool(call);
        expect(textOf(result)).toBe('guest1,guest2,accept');
        expect(result._meta['ostiary/cost']).toBe('1.5');
        expect(client.asked).toMatchObject([
          { message: 'Who is guest 1?', requestedSchema: FORM },
          { message: 'Who is guest 2?' },
          { mode: 'url', url: 'https://example.com/pay' },
        ]);
        expect(await billOf(caller)).toEqual({ calls: 1, cost: 1.5 });
        const usage = await one.get('/api/v1/usage', { headers: bearer(caller) });
        expect(JSON.stringify(usage.body).match(/(?<="used":")\d+/g)).toEqual(['1', '1']);
        expect(textOf(await client.callTool(call))).toMatch(/Rate limit/);
      },
    );

    test.each(['held', 'rounds'])('answers for a prompt and a resource of %s', async (service) => {
      const caller = await newCaller('open');
      const client = await clientOf(revision, caller, EVERYTHING, `/mcp/${service}`);
      expect(await client.getPrompt({ name: 'greet' })).toMatchObject({
        messages: [{ content: { text: 'guest1' } }],
      });
      expect(await client.readResource({ uri: 'table://card' })).toMatchObject({
        contents: [{ text: 'guest2' }],
      });
      expect(await billOf(caller)).toEqual({ calls: 2, cost: 2 });
    });

    test('is asked to open a URL that an earlier server requires with an error', async () => {
      const caller = await newCaller('once');
      const client = await clientOf(revision, caller);
      servers.held.runs.length = 0;
      expect(textOf(await client.callTool({ name: 'held_deposit', arguments: {} }))).toBe('paid');
      expect(client.asked).toMatchObject([{ mode: 'url', url: 'https://example.com/pay' }]);
      expect(await billOf(caller)).toEqual({ calls: 1, cost: 1 });
    });

    test('gets questions that come together, or on the stream of the session', async () => {
      const client = await clientOf(revision, await newCaller('open'));
      const call = async (name) => textOf(await client.callTool({ name, arguments: { forms: 2 } }));
      expect(await call('rounds_together')).toBe('guest1,guest2');
      expect(await call('held_aside')).toBe('guest3,guest4');
    });

    test('has only its own modes offered, and never to a shared server', async () => {
      const caller = await newCaller('open');
      const offered = async (client, service) => {
        const result = await client.callTool({ name: `${service}_offered`, arguments: {} });
        const { extensions, ...capabilities } = JSON.parse(textOf(result));
        return capabilities;
      };
      const all = await clientOf(revision, caller);
      const forms = await clientOf(revision, caller, { elicitation: {} });
      const none = await clientOf(revision, caller, {});
      for (const service of ['held', 'rounds']) {
        expect(await offered(all, service)).toEqual({ elicitation: { form: {}, url: {} } });
        expect(await offered(forms, service)).toEqual({ elicitation: { form: {} } });
        expect(await offered(none, service)).toEqual({});
        const call = { name: `${service}_book`, arguments: { forms: 0, url: true } };
        expect(await forms.callTool(call)).toMatchObject({ isError: true });
      }
      expect(await offered(all, 'shared')).toEqual({});
      const call = { name: 'shared_book', arguments: { forms: 1 } };
      expect(await all.callTool(call)).toMatchObject({ isError: true });
      expect([...all.asked, ...forms.asked]).toEqual([]);
    });
  });

  const bearer = ({ token }) => ({ authorization: `Bearer ${token}` });

  describe.each(['held', 'rounds'])('a question from %s', (service) => {
    const tool = `${service}_book`;

    test('is answered once, by its own caller, for its own request', async () => {
      const caller = await newCaller('open');
      const first = await post(one, caller, tool);
      expect(JSON.stringify(first)).not.toContain('private');
      const answer = answerTo(first, 'Ada');
      const colleague = await newCaller('open', { account: caller.account, subject: 'another' });
      const altered = answer.requestState.replace(/.$/, (last) => (last === '0' ? '1' : '0'));
      const refused = [
        await post(other, colleague, tool, answer),
        await post(other, caller, tool, { ...answer, requestState: altered }),
        await post(other, caller, tool, { ...answer, arguments: { forms: 3 } }),
        await post(other, caller, `${service}_offered`, answer),
      ];
      expect(refused.map(({ error }) => error?.code)).toEqual(Array(4).fill(-32602));
      const unanswered = await post(other, caller, tool, { ...answer, inputResponses: {} });
      expect(unanswered.result.inputRequests).toEqual(first.result.inputRequests);

      const twins = await Promise.all([one, other].map((at) => post(at, caller, tool, answer)));
      const [second, another] = twins.filter(({ result }) => result);
      expect(another).toBeUndefined();
      expect((await post(one, caller, tool, answer)).error.code).toBe(-32602);
      expect(textOf((await post(one, caller, tool, answerTo(second, 'Bo'))).result)).toBe('Ada,Bo');
      expect(await billOf(caller)).toEqual({ calls: 1, cost: 1.5 });
    });

    test('reaches an A2A caller as text and data, and is answered with data', async () => {
      const caller = await newCaller('once');
      const task = await begin(one, caller, tool);
      const parts = [...textParts('Who is guest 1?'), ...dataParts(FORM)];
      expect(task.status).toMatchObject({ state: 'input-required', message: { parts } });
      const send = async (fields) =>
        (await other.send(caller, tool, { taskId: task.id, ...fields })).body;
      expect((await send({ parts: textParts('Ada') })).error.message).toMatch(/one data part/);
      expect((await send({ parts: dataParts({}) })).error.message).toMatch(/data.name: required/);

      const answer = { messageId: randomUUID(), parts: dataParts({ name: 'Ada' }) };
      const done = { status: { state: 'completed' }, artifacts: [{ parts: textParts('Ada') }] };
      expect((await send(answer)).result).toMatchObject(done);
      expect((await send(answer)).result).toMatchObject(done);
      expect(await billOf(caller)).toEqual({ calls: 1, cost: 1.5 });
    });

    test('is declined by a cancel, and its first round is paid for', async () => {
      const caller = await newCaller('open');
      const { runs } = servers[service];
      const { id } = await begin(one, caller, tool);
      runs.length = 0;
      const { result } = (await other.rpc(caller, 'tasks/cancel', { id })).body;
      expect(result.status.state).toBe('canceled');
      expect(await eventually(() => runs[0])).toEqual({ action: 'decline' });
      expect(await billOf(caller)).toEqual({ calls: 1, cost: 1 });
    });
  });

  test('an operator reads a form as a list of its fields, and then its answer', async () => {
    const caller = await newCaller('open');
    const { id } = await begin(one, caller, 'held_book');
    await one.send(caller, 'held_book', { taskId: id, parts: dataParts({ name: 'Ada' }) });
    const { stdout } = await one.cli(['tasks', 'show', id]);
    expect(stdout).toContain('• name (Name): text; required. Who the table is for');
    expect(stdout).toContain('• seat: one of window, garden; "window" by default.');
    expect(stdout).toMatch(/answered │ \{\s+│ +"name": "Ada"/);
  });

  test.each(['held', 'rounds'])(
    'a caller that gives up at a later question from %s gets it again, in the same call',
    async (service) => {
      const caller = await newCaller('once');
      const client = await clientOf(OLDER, caller);
      const call = { name: `${service}_book`, arguments: { forms: 2 } };
      client.setRequestHandler(ElicitRequestSchema, ({ params }) =>
        params.message === 'Who is guest 1?'
          ? accept('Ada')
          : client.close().then(() => new Promise(() => {})),
      );
      await expect(client.callTool(call)).rejects.toThrow(/closed/);
      const kept = () =>
        database.query('SELECT FROM retry_keys WHERE account = $1', [caller.account]);
      await eventually(async () => (await kept()).rowCount === 1);

      expect(textOf(await (await clientOf(OLDER, caller)).callTool(call))).toBe('Ada,guest1');
      expect(await billOf(caller)).toEqual({ calls: 1, cost: 1.5 });
    },
  );

  test('a later round stays within what its task has left of `max`', async () => {
    const caller = await newCaller('budget');
    const { id } = await begin(one, caller, 'costly_book');
    const answer = { taskId: id, parts: dataParts({ name: 'Ada' }) };
    const { result } = (await other.send(caller, 'costly_book', answer)).body;
    expect([result.status.state, result.metadata.cost]).toEqual(['completed', '2']);
    expect(await billOf(caller)).toEqual({ calls: 1, cost: 2 });
  });

  test('one call pays for a bounded number of rounds', async () => {
    const caller = await newCaller('once');
    const input = { arguments: { forms: 100 } };
    let reply = await post(one, caller, 'rounds_book', input);
    let questions = 0;
    for (; reply.result.inputRequests; questions++) {
      reply = await post(one, caller, 'rounds_book', { ...input, ...answerTo(reply, 'Ada') });
    }
    expect([questions, textOf(reply.result)]).toEqual([16, 'The skill asked too many questions.']);
    expect(await billOf(caller)).toEqual({ calls: 1, cost: 1 });
  });

  test('a held question holds no slot, outlasts the timeout, and ends with its service', async () => {
    const [caller, another] = [await newCaller('open'), await newCaller('open')];
    const [task, left] = [
      await begin(one, caller, 'narrow_book'),
      await begin(one, another, 'narrow_book'),
    ];
    await sleep(SHORT_TIMEOUT_MS);
    const answer = { taskId: task.id, parts: dataParts({ name: 'Ada' }) };
    expect((await one.send(caller, 'narrow_book', answer)).body.result.status.state).toBe(
      'completed',
    );

    config.services.narrow.maxInFlight = 2;
    one.configure(config);
    one.process.kill('SIGHUP');
    expect(await billOf(another)).toEqual({ calls: 0, cost: 0 });
    expect((await taskOf(another, left)).status.message.parts[0].text).toMatch(/was changed/);
  });

  test("a replica's death fails the task that it holds, unbilled, and no other", async () => {
    const [caller, survivor] = [await newCaller('open'), await newCaller('open')];
    const held = await post(other, caller, 'held_book');
    const rounds = await post(other, survivor, 'rounds_book', { arguments: { forms: 1 } });
    await other.stop('SIGKILL');
    // The server still runs what the replica had sent, such as a heartbeat that would outlive it.
    await eventually(async () => {
      await database.query(`UPDATE replicas SET seen_at = now() - INTERVAL '1 minute'`);
      const task = await taskOf(caller, { id: held.result._meta['ostiary/taskId'] });
      return task.status.state === 'failed';
    });

    const answer = { ...answerTo(rounds, 'Ada'), arguments: { forms: 1 } };
    expect(textOf((await post(one, survivor, 'rounds_book', answer)).result)).toBe('Ada');
    expect(await billOf(caller)).toEqual({ calls: 0, cost: 0 });
  });

  test('the ceiling on unmetered requests counts a stale response, and lets an answer pass', async () => {
    const caller = await newCaller('open');
    const { requestState: id } = (await post(one, caller, 'held_book', { arguments: { forms: 1 } }))
      .result;
    const respond = async (id) => {
      const response = { jsonrpc: '2.0', id, result: accept('Ada') };
      return (await one.post(caller, response, { path: '/mcp' })).status;
    };
    one.configure({ ...config, limits: { unmeteredPerSecond: 1 } });
    one.process.kill('SIGHUP');
    const altered = id.replace(/.$/, (last) => (last === '0' ? '1' : '0'));
    for (const stale of ['no handle', altered]) {
      await eventually(async () => (await respond(stale)) === 429);
    }
    expect(await respond(id)).toBe(202);
    expect(await billOf(caller)).toEqual({ calls: 1, cost: 1.5 });
  });

  test('a shutdown does not wait for an answer, and bills nothing for the held call', async () => {
    const caller = await newCaller('open');
    const { id } = await begin(one, caller, 'held_book');
    expect(await one.stop()).toBe(0);
    const { rows } = await database.query('SELECT state, reason FROM tasks WHERE id = $1', [id]);
    expect(rows).toEqual([
      { state: 'failed', reason: expect.stringMatching(/waited for an answer/) },
    ]);
    expect(await billOf(caller)).toEqual({ calls: 0, cost: 0 });
  });
});
