import { cpSync } from 'node:fs';
import pg from 'pg';
import { Agent, request } from 'undici';
import { STATELESS_META, STATELESS_REVISION } from '../../../src/wire/mcp/requests.js';
import { MCP_CLIENTS, withToken } from '../../support/clients.js';
import { describeOnPostgres } from '../../support/databases.js';
import { Gateway, newCaller, textParts } from '../../support/gateway.js';
import { answer, startSkill } from '../../support/mock-skill.js';
import { eventually } from '../../support/servers.js';

const QUESTIONS = ['Make a backup?', 'Delete all records?'];

/** Each request waits at this gate until a test calls its `go`. */
const gate = (call) => new Promise((resolve) => (call.go = resolve));

const ROUTES = {
  async order(call, response) {
    await gate(call);
    answer(response, { parts: textParts(`Order ${call.body.taskId}`) });
  },
  async tidy(call, response) {
    await gate(call);
    const question = QUESTIONS[(call.body.history?.length ?? 0) / 2];
    const parts = textParts(question ?? 'Deleted');
    answer(response, question ? { state: 'input-required', parts } : { parts });
  },
  async server(call, response) {
    const { id, method } = call.body;
    if (method === 'tools/call') await gate(call);
    const tools = [
      { name: 'look', inputSchema: { type: 'object' }, annotations: { readOnlyHint: true } },
    ];
    answer(response, { id, result: { supportedVersions: ['2026-07-28'], tools, content: [] } });
  },
};

describeOnPostgres('retries', (postgres) => {
  let one, other, skill, config, database;

  beforeAll(async () => {
    skill = await startSkill(ROUTES);
    const [order, echo] = [{ url: `${skill.url}/order` }, { url: `${skill.url}/echo` }];
    config = {
      plans: { open: { default: 'unlimited' }, one: { default: '1/day' } },
      defaultSkill: 'echo',
      services: { shop: { mcp: `${skill.url}/server`, include: ['*'] } },
      skills: {
        order,
        echo,
        renamed: { ...order, inputSchema: { type: 'object', properties: { 'ids[]': {} } } },
        gone: order,
        changed: order,
        long: { ...order, background: true },
        tidy: { url: `${skill.url}/tidy` },
      },
    };
    const env = await postgres.env();
    [one, other] = [await Gateway.create(config, env), await Gateway.create(config, env)];
    expect(await one.cli(['sync'])).toMatchObject({ code: 0 });
    cpSync(one.folder, other.folder, { recursive: true });
    await Promise.all([one.serve(), other.serve()]);
    database = new pg.Pool({ connectionString: env.DATABASE_URL });
  });
  afterAll(() => Promise.all([one?.destroy(), other?.destroy(), skill.close(), database?.end()]));

  const clients = [];
  afterEach(() => Promise.all(clients.splice(0).map((client) => client.close())));

  const rowsOf = async (table, { account }) =>
    (await database.query(`SELECT * FROM ${table} WHERE account = $1`, [account])).rows;
  const marks = (caller, count) =>
    eventually(async () => (await rowsOf('retry_keys', caller)).length === count);
  const idle = (caller) =>
    eventually(async () => (await rowsOf('running_calls', caller)).length === 0);
  const age = ({ account }, minutes) =>
    database.query(`UPDATE calls SET duration_ms = $2 WHERE account = $1`, [
      account,
      -minutes * 60_000,
    ]);
  const textOf = ({ content }) => content[0].text;

  /** Resolves to the function that lets the skill's next request be answered. */
  async function nextAtSkill() {
    const call = await eventually(() => skill.calls.find(({ go, isTaken }) => go && !isTaken));
    call.isTaken = true;
    return call.go;
  }

  async function answered(pending) {
    (await nextAtSkill())();
    return pending;
  }

  /** An official client on one replica, whose notifications go to the other. */
  async function clientOf(version, caller, gateway = one) {
    const send = withToken(caller).fetch;
    const elsewhere = `${(gateway === one ? other : one).url}/mcp`;
    const fetch = (url, init) =>
      send(init.body?.includes('notifications/') ? elsewhere : url, init);
    const client = await MCP_CLIENTS[version](gateway, { fetch });
    clients.push(client);
    const call = (name, input, options?) =>
      client.callTool(
        { name, arguments: input },
        ...(version === '1.x' ? [undefined] : []),
        options,
      );

    /** Gives up on a call that has reached its skill, and resolves to the skill's gate. */
    async function giveUpOn(name, input) {
      const abort = new AbortController();
      const failed = expect(call(name, input, { signal: abort.signal })).rejects.toThrow();
      const go = await nextAtSkill();
      abort.abort();
      await failed;
      return go;
    }
    return { call, giveUpOn, close: () => client.close() };
  }

  const book = { text: 'a book' };

  test("a retry may use an argument's other name", async () => {
    const caller = await newCaller('one');
    const client = await clientOf('1.x', caller);
    const go = await client.giveUpOn('renamed', { ids: [1] });
    await marks(caller, 1);
    go();
    await idle(caller);
    expect(textOf(await client.call('renamed', { 'ids[]': [1] }))).toMatch(/^Order /);
    expect(skill.callsBy(caller)).toHaveLength(1);
  });

  describe.each(Object.keys(MCP_CLIENTS))('the official MCP client %s', (version) => {
    async function setUp(plan = 'open') {
      const caller = await newCaller(plan);
      return {
        caller,
        here: await clientOf(version, caller),
        there: await clientOf(version, caller, other),
      };
    }

    test('joins the call that it gave up on, with no quota left, and only once', async () => {
      const { caller, here, there } = await setUp('one');
      const go = await here.giveUpOn('order', book);
      await marks(caller, 1);
      const retry = there.call('order', book);
      await marks(caller, 0);
      go();
      expect(textOf(await retry)).toBe(`Order ${skill.callsBy(caller)[0].body.taskId}`);
      expect(textOf(await there.call('order', book))).toMatch(/^Rate limit exceeded/);
    });

    test('retries through call_tool the call that it gave up on', async () => {
      const { caller, here } = await setUp('one');
      const go = await here.giveUpOn('order', book);
      await marks(caller, 1);
      go();
      const params = { name: 'call_tool', arguments: { name: 'order', arguments: book } };
      const { result } = await other.rpc(caller, 'tools/call', params, {
        path: '/mcp?tools=search',
      });
      expect(textOf(result)).toBe(`Order ${skill.callsBy(caller)[0].body.taskId}`);
    });

    test('keeps its claim to the result when it gives up on the retry too', async () => {
      const { caller, here, there } = await setUp('one');
      const go = await here.giveUpOn('order', book);
      await marks(caller, 1);
      const abort = new AbortController();
      there.call('order', book, { signal: abort.signal }).catch(() => {});
      await marks(caller, 0);
      abort.abort();
      await marks(caller, 1);
      go();
      await idle(caller);
      expect(textOf(await here.call('order', book))).toMatch(/^Order /);
    });

    test('is shown the question that it missed, and does not answer it unseen', async () => {
      const { caller, here, there } = await setUp();
      const first = await answered(here.call('tidy', { text: 'Tidy up' }));
      const yes = { text: 'yes', taskId: first._meta['ostiary/taskId'] };
      const go = await here.giveUpOn('tidy', yes);
      await marks(caller, 1);
      go();
      await idle(caller);
      expect(textOf(await there.call('tidy', yes))).toBe('Delete all records?');
      expect(await rowsOf('calls', caller)).toHaveLength(2);
      expect(textOf(await answered(there.call('tidy', yes)))).toBe('Deleted');
    });
  });

  describe('an MCP call', () => {
    const [OLD, STATELESS] = ['2.x on 2025-11-25', '2.x on 2026-07-28'];

    async function lose(version, name, input, plan = 'open') {
      const caller = await newCaller(plan);
      const client = await clientOf(version, caller);
      const go = await client.giveUpOn(name, input);
      await marks(caller, 1);
      go();
      await idle(caller);
      return { caller, ...client };
    }

    test('is no retry for another member, with other arguments, or after ten minutes', async () => {
      const { caller, call } = await lose(STATELESS, 'order', book);
      const colleague = await newCaller('open', { account: caller.account, subject: 'colleague' });
      await answered((await clientOf(STATELESS, colleague)).call('order', book));
      await answered(call('order', { text: 'a pen' }));
      await age(caller, 11);
      await answered(call('order', book));
      expect(skill.callsBy(caller)).toHaveLength(4);
    });

    test('is no retry of a read-only call, or of one that its cancel stopped', async () => {
      const caller = await newCaller('open');
      const { call, giveUpOn } = await clientOf(STATELESS, caller);
      for (const name of ['shop_look', 'long']) {
        const go = await giveUpOn(name, book);
        if (name === 'shop_look') go();
        await idle(caller);
        expect((await answered(call(name, book))).isError).toBeFalsy();
      }
      expect(await rowsOf('calls', caller)).toHaveLength(4);
    });

    test('that is repeated on purpose runs twice, and each lost reply has its retry', async () => {
      const caller = await newCaller('open');
      const { call, giveUpOn } = await clientOf(OLD, caller);
      const abort = new AbortController();
      call('order', book, { signal: abort.signal }).catch(() => {});
      const gates = [await nextAtSkill(), await giveUpOn('order', book)];
      abort.abort();
      await marks(caller, 2);
      for (const go of gates) go();
      const results = [await call('order', book), await call('order', book)];
      expect(new Set(results.map(textOf)).size).toBe(2);
      expect(skill.callsBy(caller)).toHaveLength(2);
    });

    test('that was canceled and retried is not offered again when its request closes', async () => {
      const caller = await newCaller('open');
      const [first, second] = [await clientOf(OLD, caller), await clientOf(OLD, caller, other)];
      const go = await first.giveUpOn('order', book);
      await marks(caller, 1);
      const retry = second.call('order', book);
      await marks(caller, 0);
      await first.close();
      go();
      await retry;
      expect(await rowsOf('retry_keys', caller)).toEqual([]);
    });

    test('keeps its reply though the database failed as its caller hung up', async () => {
      const caller = await newCaller('one');
      await database.query(`
        CREATE SEQUENCE tries;
        ALTER TABLE retry_keys ADD CONSTRAINT fails_once CHECK (nextval('tries') > 1) NOT VALID`);
      const { call, giveUpOn } = await clientOf(STATELESS, caller);
      const go = await giveUpOn('order', book);
      await eventually(async () => (await database.query('TABLE tries')).rows[0].is_called);
      go();
      await marks(caller, 1);
      expect(textOf(await call('order', book))).toMatch(/^Order /);
    });

    test.each([
      ['yes', QUESTIONS[1]],
      ['no', 'Deleted'],
    ])('that says %s after a question and a closed connection gets %s', async (text, expected) => {
      async function sayYesAndClose({ token }, taskId) {
        const params = { name: 'tidy', arguments: { text: 'yes', taskId }, _meta: STATELESS_META };
        const dispatcher = new Agent();
        const { body } = await request(`${one.url}/mcp`, {
          method: 'POST',
          dispatcher,
          headers: {
            authorization: `Bearer ${token}`,
            'content-type': 'application/json',
            'mcp-protocol-version': STATELESS_REVISION,
            'mcp-method': 'tools/call',
            'mcp-name': 'tidy',
          },
          body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params }),
        });
        await body.dump();
        await dispatcher.destroy();
      }
      // The gateway heeds the close only for a second, so this goes on until it has heeded one.
      const attempts = [];
      const { call, taskId } = await eventually(async () => {
        for (const attempt of attempts) {
          if ((await rowsOf('retry_keys', attempt.caller)).length > 0) return attempt;
        }
        const caller = await newCaller('open');
        const { call } = await clientOf(STATELESS, caller, other);
        const taskId = (await answered(call('tidy', { text: 'Tidy up' })))._meta['ostiary/taskId'];
        await answered(sayYesAndClose(caller, taskId));
        attempts.push({ caller, call, taskId });
      });
      const reply = call('tidy', { text, taskId });
      expect(textOf(await (text === 'yes' ? reply : answered(reply)))).toBe(expected);
    });

    describe('whose cancel comes after its reply', () => {
      const post = (gateway, caller, message) =>
        gateway.post(caller, { jsonrpc: '2.0', ...message }, { path: '/mcp' });
      const call = async (caller, id, name, input) =>
        (await post(one, caller, { id, method: 'tools/call', params: { name, arguments: input } }))
          .result;

      /** An end in the future is recent however long this process pauses. */
      async function cancel(caller, requestId, endedAgo, reason) {
        await database.query(
          'UPDATE tasks SET updated_at = now() - $2::interval WHERE account = $1',
          [caller.account, endedAgo],
        );
        const params = { requestId, reason };
        await post(other, caller, { method: 'notifications/cancelled', params });
      }

      test.each([
        ['order', '-1 h', 'Request timed out', 1],
        ['long', '-1 h', undefined, 1],
        ['order', '5 s', 'Request timed out', 0],
        ['order', '-1 h', 'AbortError: This operation was aborted', 0],
      ])('to %s, ended %s ago, with the reason %s, keeps %i', async (name, ago, reason, kept) => {
        const caller = await newCaller('one');
        const result = await answered(call(caller, 1, name, book));
        await cancel(caller, 1, ago, reason);
        const refusal = expect.stringMatching(/^Rate limit exceeded/);
        expect(textOf(await call(caller, 2, name, book))).toEqual(kept ? textOf(result) : refusal);
        await cancel(caller, 1, ago, reason);
        expect(textOf(await call(caller, 3, name, book))).toEqual(refusal);
      });

      test('has its question shown once more, even if the client cancels every request', async () => {
        const caller = await newCaller('open');
        const first = await answered(call(caller, 1, 'tidy', { text: 'Tidy up' }));
        const yes = { text: 'yes', taskId: first._meta['ostiary/taskId'] };
        await cancel(caller, 1, '1 h', 'AbortError');
        await answered(call(caller, 2, 'tidy', yes));
        await cancel(caller, 2, '1 h', 'AbortError');
        expect(textOf(await call(caller, 3, 'tidy', yes))).toBe(QUESTIONS[1]);
        await cancel(caller, 3, '1 h', 'AbortError');
        expect(textOf(await answered(call(caller, 4, 'tidy', yes)))).toBe('Deleted');
        expect(await rowsOf('calls', caller)).toHaveLength(3);
      });
    });

    test('answers no unseen question, in other words or much later', async () => {
      const caller = await newCaller('open');
      const { call, giveUpOn } = await clientOf(OLD, caller);
      const taskId = (await answered(call('tidy', { text: 'Tidy up' })))._meta['ostiary/taskId'];
      const go = await giveUpOn('tidy', { text: 'yes', taskId });
      await marks(caller, 1);
      go();
      await idle(caller);
      await age(caller, 60);
      expect(textOf(await call('tidy', { text: 'Yes, please', taskId }))).toBe(QUESTIONS[1]);
    });

    test('that repeats a running answer waits for the next question', async () => {
      const caller = await newCaller('open');
      const { call, giveUpOn } = await clientOf(STATELESS, caller);
      const taskId = (await answered(call('tidy', { text: 'Tidy up' })))._meta['ostiary/taskId'];
      const go = await giveUpOn('tidy', { text: 'yes', taskId });
      await marks(caller, 1);
      const retry = call('tidy', { text: 'yes', taskId });
      await marks(caller, 0);
      go();
      expect(textOf(await retry)).toBe(QUESTIONS[1]);
    });

    test('gets its lost reply after a reload has removed or changed its tool', async () => {
      const lost = {
        gone: await lose(OLD, 'gone', book),
        changed: await lose(OLD, 'changed', book),
      };
      const caller = await newCaller('open');
      const sends = [
        () => one.send(caller, 'gone', { messageId: '1' }),
        () => one.send(caller, 'changed', { messageId: '2' }),
        () => one.send(caller, undefined, { messageId: '3' }),
      ];
      const tasks = [await answered(sends[0]()), await answered(sends[1]()), await sends[2]()];
      const named = await one.send(caller, 'echo', { messageId: '3' });
      expect(named.result).toEqual(tasks[2].result);

      const { gone, ...skills } = config.skills;
      const changed = { ...gone, inputSchema: { type: 'object', required: ['isbn'] } };
      one.configure({ ...config, defaultSkill: 'tidy', skills: { ...skills, changed } });
      one.process.kill('SIGHUP');
      await eventually(
        async () => !(await one.get('/.well-known/agent.json')).raw.includes('gone'),
      );

      for (const [at, send] of sends.entries())
        expect((await send()).result).toEqual(tasks[at].result);
      expect((await one.send(caller, 'gone')).error.message).toMatch(/^Skill not found/);
      expect(await rowsOf('calls', caller)).toHaveLength(3);
      for (const [name, { call }] of Object.entries(lost))
        expect(textOf(await call(name, book))).toMatch(/^Order /);
      await expect(lost.gone.call('gone', book)).rejects.toThrow('Unknown tool');
      expect(textOf(await lost.changed.call('changed', book))).toMatch('isbn');
    });
  });

  test('an A2A answer that is sent again is shown the next question', async () => {
    const caller = await newCaller('open');
    const taskId = (await answered(other.send(caller, 'tidy'))).result.id;
    const yes = () => other.send(caller, undefined, { taskId, messageId: 'yes' });
    await answered(yes());
    expect((await yes()).result.status.message.parts).toEqual(textParts(QUESTIONS[1]));
    expect(skill.callsBy(caller)).toHaveLength(2);
  });
});
