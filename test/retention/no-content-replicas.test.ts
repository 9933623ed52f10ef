import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { randomUUID } from 'node:crypto';
import { cpSync } from 'node:fs';
import pg from 'pg';
import { UnreadResults } from '../../src/retention/unread-results.js';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { describeOnPostgres, open } from '../support/databases.js';
import { Gateway, messageTo, newCaller, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import { olderServer, statelessServer } from '../support/upstreams/asking-server.mjs';
import { startMcpServer } from '../support/upstreams/mcp-server.js';

const NOT_KEPT = /content is not kept/;
const BLANK = { body: '', context_id: '', reason: null, is_awaited: null };

describeOnPostgres('the retention none, on two replicas', (postgres) => {
  let one, other, skill, servers, pool, env;

  beforeAll(async () => {
    skill = await startSkill({
      gate: (call, response) =>
        (call.finish = () => answer(response, { parts: textParts('done') })),
    });
    servers = {
      held: await startMcpServer('1.x with sessions', { build: olderServer }),
      rounds: await startMcpServer('2.x', { build: statelessServer }),
    };
    const retention = 'none';
    const config = {
      plans: { open: { default: 'unlimited' } },
      skills: {
        gate: { url: `${skill.url}/gate`, retention },
        long: { url: `${skill.url}/echo`, retention, background: true },
      },
      services: {
        held: { mcp: servers.held.url, include: ['book'], retention },
        rounds: { mcp: servers.rounds.url, include: ['book'], retention },
      },
    };
    env = await postgres.env();
    [one, other] = [await Gateway.create(config, env), await Gateway.create(config, env)];
    await one.cli(['sync']);
    cpSync(one.folder, other.folder, { recursive: true });
    await Promise.all([one.serve(), other.serve()]);
    pool = new pg.Pool({ connectionString: env.DATABASE_URL });
  });
  afterAll(async () => {
    await Promise.all([one?.destroy(), other?.destroy(), pool?.end(), skill?.close()]);
    await Promise.all(Object.values(servers).map((server) => server.close()));
  });

  const rows = async (text, { account }) => (await pool.query(text, [account])).rows;
  const stored = (caller) =>
    rows('SELECT body, context_id, reason, is_awaited FROM tasks WHERE account = $1', caller);
  const marks = (caller) => rows('SELECT FROM retry_keys WHERE account = $1', caller);
  const callTool = (gateway, caller, options = {}) => {
    const params = { name: 'gate', arguments: { text: 'hello' } };
    return gateway.rpc(caller, 'tools/call', params, { path: '/mcp', ...options });
  };

  test('an A2A retry on another replica runs nothing, and is told why it has no content', async () => {
    const caller = await newCaller('open');
    const fields = { messageId: randomUUID() };
    const first = one.send(caller, 'gate', fields);
    const call = await eventually(() => skill.callsBy(caller)[0]);
    const retry = other.send(caller, 'gate', fields);
    // The other replica answers this after it has taken up the retry.
    await other.rpc(caller, 'tasks/get', { id: randomUUID() });
    call.finish();

    expect((await first).result.artifacts[0].parts).toEqual(textParts('done'));
    expect((await retry).result.status.message.parts[0].text).toMatch(NOT_KEPT);
    expect(skill.callsBy(caller)).toHaveLength(1);
    expect(await stored(caller)).toEqual([BLANK]);
  });

  test('the result that an MCP caller missed is kept for its retry, and no longer', async () => {
    const caller = await newCaller('open');
    const hangUp = new AbortController();
    const first = callTool(one, caller, { signal: hangUp.signal }).catch(() => {});
    const call = await eventually(() => skill.callsBy(caller)[0]);
    hangUp.abort();
    await first;
    await eventually(async () => (await marks(caller)).length === 1);
    call.finish();
    const { body } = await eventually(async () => (await stored(caller))[0]);
    expect(body).not.toContain('hello');

    expect((await callTool(other, caller)).result.content[0].text).toBe('done');
    expect(skill.callsBy(caller)).toHaveLength(1);
    expect(await stored(caller)).toEqual([BLANK]);
  });

  test('an MCP retry whose result was not stored runs nothing, and is told why', async () => {
    const caller = await newCaller('open');
    const first = callTool(one, caller);
    (await eventually(() => skill.callsBy(caller)[0])).finish();
    await first;
    // A cancel counts only within a second of its call's end, so that end is moved on.
    await rows("UPDATE tasks SET updated_at = now() + '1 hour' WHERE account = $1", caller);
    const cancel = { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 1 } };
    await other.post(caller, cancel, { path: '/mcp' });
    await eventually(async () => (await marks(caller)).length === 1);

    const { result } = await callTool(other, caller);
    expect(result).toMatchObject({
      isError: true,
      content: [{ text: expect.stringMatching(NOT_KEPT) }],
    });
    expect(skill.callsBy(caller)).toHaveLength(1);
  });

  describe.each(['held', 'rounds'])('an elicitation of the service %s', (service) => {
    test.each(['1.x', '2.x on 2026-07-28'])('gives a %s client its result', async (name) => {
      const caller = await newCaller('open');
      const options = { capabilities: { elicitation: { form: {} } } };
      const client = await MCP_CLIENTS[name](one, withToken(caller), '/mcp', options);
      client.setRequestHandler(name === '1.x' ? ElicitRequestSchema : 'elicitation/create', () => ({
        action: 'accept',
        content: { name: 'Ann' },
      }));
      const result = await client.callTool({ name: `${service}_book`, arguments: { forms: 2 } });
      await client.close();
      expect(result.content[0].text).toBe('Ann,Ann');
      expect(await stored(caller)).toEqual([BLANK]);
    });

    test('gives an A2A caller its result on another replica', async () => {
      const caller = await newCaller('open');
      const send = async (gateway, data, taskId?) =>
        (await gateway.send(caller, `${service}_book`, { parts: [{ kind: 'data', data }], taskId }))
          .result;
      const { id } = await send(one, { forms: 1 });
      expect((await send(other, { name: 'Ann' }, id)).artifacts[0].parts[0].text).toBe('Ann');
      expect(await stored(caller)).toEqual([BLANK]);
    });
  });

  test('a result that nobody reads is blanked within 10 minutes', async () => {
    const [late, recent] = [await newCaller('open'), await newCaller('open')];
    for (const caller of [late, recent]) {
      const params = { ...messageTo('long'), configuration: { blocking: false } };
      await one.rpc(caller, 'message/send', params);
      await eventually(async () => (await stored(caller))[0].is_awaited);
    }
    await rows("UPDATE tasks SET updated_at = now() - '590 s'::interval WHERE account = $1", late);

    const database = await open({ databaseUrl: env.DATABASE_URL });
    await new UnreadResults(database).blank().finally(() => database.close());
    expect(await stored(late)).toEqual([BLANK]);
    expect(await stored(recent)).toMatchObject([{ is_awaited: true }]);
  });
});
