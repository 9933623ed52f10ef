import { randomBytes, randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { describeEachDatabase } from '../support/databases.js';
import { Gateway, messageTo, newCaller, newOperator, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, sleep } from '../support/servers.js';

const NOT_KEPT = /content is not kept, as its retention is "none"/;
const V1 = { headers: { 'a2a-version': '1.0' } };

// Compression leaves the first occurrence of random text as it is.
const newPhrase = () => randomBytes(24).toString('base64url');

/** The phrases that a file holds. Half of one counts, as a page boundary may cut it in two. */
function foundIn(files, phrases) {
  const found = new Set();
  for (const file of files) {
    const bytes = readFileSync(file);
    for (const [way, phrase] of Object.entries<string>(phrases)) {
      if (bytes.includes(phrase.slice(0, 16)) || bytes.includes(phrase.slice(16))) found.add(way);
    }
  }
  return [...found].sort();
}

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

describeEachDatabase('the retention none', (database) => {
  let gateway, skill, admin, env;

  beforeAll(async () => {
    skill = await startSkill({
      fail: ({ body }, response) => answer(response, body.message.parts[0].text, 500),
      reject: ({ body }, response) =>
        answer(response, { error: { message: body.message.parts[0].text } }, 400),
      ask: ({ body }, response) =>
        answer(
          response,
          body.history?.length
            ? { parts: body.message.parts }
            : { state: 'input-required', parts: textParts('Which date?') },
        ),
      haggle: ({ body: { message } }, response) =>
        answer(response, {
          state: message.parts[0].text === 'deal' ? undefined : 'input-required',
          parts: textParts('How much?'),
        }),
    });
    const at = (path, keys = {}) => ({ url: `${skill.url}/${path}`, ...keys });
    env = await database.env();
    const config = {
      plans: { open: { default: 'unlimited' } },
      retention: { purgeEvery: '200ms' },
      rules: [{ name: 'ask-first', skills: 'guarded', then: 'approve' }],
      skills: {
        ...Object.fromEntries(
          ['echo', 'fail', 'reject', 'ask', 'haggle'].map((id) => [id, at(id)]),
        ),
        guarded: at('echo'),
        long: at('echo', { background: true }),
        secret: at('echo', { retention: 'none' }),
      },
    };
    gateway = await Gateway.start(config, env);
    admin = await newOperator('admin');
  });
  afterAll(() => Promise.all([gateway?.destroy(), skill?.close()]));

  async function retain({ account }, retention) {
    const reply = await gateway.admin(admin, 'PATCH', `/accounts/${account}`, { retention });
    expect(reply.body.retention).toBe(retention);
  }

  async function callerWith(retention) {
    const caller = await newCaller('open');
    await retain(caller, retention);
    return caller;
  }

  const get = async (caller, id) => (await gateway.rpc(caller, 'tasks/get', { id })).result;
  const asOperator = async (id) => (await gateway.admin(admin, 'GET', `/tasks/${id}`)).body;
  const statusText = ({ status }) => status.message.parts[0].text;

  function sendV1(caller, skillId, text, messageId = randomUUID()) {
    const message = { role: 'ROLE_USER', messageId, parts: [{ text }], metadata: { skillId } };
    return gateway.rpc(caller, 'SendMessage', { message }, V1);
  }

  test("a skill's none beats its account's duration, and a retry is told why it has no content", async () => {
    const caller = await callerWith('30d');
    const messageId = randomUUID();
    const first = await gateway.send(caller, 'secret', { messageId });
    expect(first.result.artifacts[0].parts).toEqual(textParts('hello'));

    const { result: again } = await gateway.send(caller, 'secret', { messageId });
    const { id, contextId } = first.result;
    expect(again).toMatchObject({ id, contextId, status: { state: 'completed' }, artifacts: [] });
    expect(statusText(again)).toMatch(NOT_KEPT);
    const { result: inV1 } = await sendV1(caller, 'secret', 'hello', messageId);
    expect(statusText(inV1.task)).toMatch(NOT_KEPT);
    expect(skill.callsBy(caller)).toHaveLength(1);
    const calls = await gateway.admin(admin, 'GET', `/calls?account=${caller.account}`);
    expect(calls.body.items).toHaveLength(1);
    expect(await asOperator(id)).toMatchObject({ state: 'completed', request: '', turns: [] });
    const listed = await gateway.rpc(caller, 'ListTasks', { historyLength: 0 }, V1);
    expect(listed.result.tasks).toMatchObject([{ id, contextId }]);
  });

  test('a waiting task keeps its content until it is answered or canceled', async () => {
    const caller = await callerWith('none');
    const { result: asked } = await gateway.send(caller, 'ask', { contextId: 'trip' });
    expect(statusText(await get(caller, asked.id))).toBe('Which date?');
    expect((await asOperator(asked.id)).turns).toEqual([]);

    const reply = { taskId: asked.id, messageId: randomUUID(), parts: textParts('Monday') };
    const { result: done } = await gateway.send(caller, 'ask', reply);
    expect(done).toMatchObject({ contextId: 'trip', artifacts: [{ parts: reply.parts }] });
    expect(statusText((await gateway.send(caller, 'ask', reply)).result)).toMatch(NOT_KEPT);
    expect(skill.callsBy(caller)).toHaveLength(2);

    const { result: other } = await gateway.send(caller, 'ask');
    await gateway.rpc(caller, 'tasks/cancel', { id: other.id });
    expect(statusText(await get(caller, other.id))).toMatch(NOT_KEPT);
  });

  test('the result of background work can be read once, without its request', async () => {
    const caller = await callerWith('none');
    const params = { ...messageTo('long'), configuration: { blocking: false } };
    const { id } = (await gateway.rpc(caller, 'message/send', params)).result;
    await eventually(async () => (await asOperator(id)).state === 'completed');

    const read = await get(caller, id);
    expect(read.artifacts[0].parts).toEqual(textParts('hello'));
    expect(read.history.map(({ role }) => role)).toEqual(['agent']);
    expect(statusText(await get(caller, id))).toMatch(NOT_KEPT);
  });

  test('an approval has its content only while it waits, even under a hold', async () => {
    const caller = await callerWith('none');
    const hold = await gateway.admin(admin, 'PUT', `/accounts/${caller.account}/legal-hold`, {});
    expect(hold.body.retentionNone).toEqual({ account: true, skills: ['secret'] });
    await gateway.send(caller, 'guarded');
    const list = async () =>
      (await gateway.admin(admin, 'GET', `/approvals?account=${caller.account}`)).body.items;
    const [waiting] = await list();
    expect(waiting.parts).toEqual(textParts('hello'));

    await gateway.admin(admin, 'POST', `/approvals/${waiting.id}/approve`, {});
    expect(await list()).toMatchObject([{ status: 'approved', parts: null }]);
    expect((await gateway.send(caller, 'guarded')).result.status.state).toBe('completed');
  });

  test('a change to none hides stored content at once, and destroys what no hold keeps', async () => {
    const free = await newCaller('open');
    const { account } = free;
    const held = await newCaller('open', { account, subject: 'held' });
    const { result: kept } = await gateway.send(held, 'echo');
    const { result: lost } = await gateway.send(free, 'echo');
    const { result: asked } = await gateway.send(free, 'ask');
    await gateway.admin(admin, 'PUT', `/accounts/${account}/legal-hold`, { subject: 'held' });

    await retain(free, 'none');
    expect(statusText(await get(held, kept.id))).toMatch(NOT_KEPT);
    expect(statusText(await get(free, lost.id))).toMatch(NOT_KEPT);
    expect((await asOperator(lost.id)).request).toBe('');
    expect((await asOperator(kept.id)).request).toBe('hello');

    // Only going back to a duration shows whether the content is hidden or gone.
    await eventually(async () => {
      await retain(free, null);
      const isGone = (await asOperator(lost.id)).request === '';
      if (isGone) return true;
      await retain(free, 'none');
      await sleep(400);
    });
    expect((await get(held, kept.id)).artifacts).toEqual(kept.artifacts);
    const { result: done } = await gateway.send(free, 'ask', { taskId: asked.id });
    expect(done.status.state).toBe('completed');
  });

  test('a held conversation keeps its turns if it goes on after a change to none', async () => {
    const caller = await newCaller('open');
    const { id: taskId } = (await gateway.send(caller, 'haggle')).result;
    await gateway.admin(admin, 'PUT', `/accounts/${caller.account}/legal-hold`, {});
    await retain(caller, 'none');
    const say = async (text) =>
      (await gateway.send(caller, 'haggle', { taskId, parts: textParts(text) })).result.status
        .state;

    expect([await say('ten'), await say('deal')]).toEqual(['input-required', 'completed']);
    expect(await asOperator(taskId)).toMatchObject({ state: 'completed', request: 'hello\nten' });
    expect(statusText(await get(caller, taskId))).toMatch(NOT_KEPT);
  });

  test('the command does not destroy content unasked', async () => {
    const { account } = await callerWith('30d');
    const options = { env: { OSTIARY_ADMIN_TOKEN: admin.token } };
    const refused = await gateway.cli(['accounts', 'retain', account, 'none'], options);
    expect(refused.stderr).toMatch(/Destroying stored content cannot be undone/);
    const done = await gateway.cli(['accounts', 'retain', account, 'none', '--yes'], options);
    expect(done.stdout).toMatch(/without\s+their\s+content/);
  });

  /** Sends a new phrase in each way that content can come, and returns them by that way. */
  async function sendPhrases(caller) {
    const phrases = {};
    const mark = (way) => (phrases[way] = newPhrase());
    const say = (skillId, text, fields = {}) =>
      gateway.send(caller, skillId, { parts: textParts(text), ...fields });
    const expectEcho = (way, reply) => expect(JSON.stringify(reply)).toContain(phrases[way]);

    expectEcho('A2A 0.3', await say('echo', mark('A2A 0.3')));
    expectEcho('A2A 1.0', await sendV1(caller, 'echo', mark('A2A 1.0')));
    expectEcho('large', await say('echo', mark('large') + ' and so on'.repeat(20_000)));
    expectEcho('contextId', await say('echo', 'hello', { contextId: mark('contextId') }));
    expectEcho('rejection', await say('reject', mark('rejection')));
    const streamed = messageTo('echo', { parts: textParts(mark('stream')) });
    expectEcho('stream', await gateway.rpc(caller, 'message/stream', streamed));
    const { result: asked } = await say('ask', 'hello');
    expectEcho('answer', await say('ask', mark('answer'), { taskId: asked.id }));
    expect((await say('fail', mark('cause'))).result.status.state).toBe('failed');
    for (const [name, connect] of Object.entries(MCP_CLIENTS)) {
      const client = await connect(gateway, withToken(caller));
      expectEcho(name, await client.callTool({ name: 'echo', arguments: { text: mark(name) } }));
      await client.close();
    }
    return phrases;
  }

  // This comes last, as it stops the gateway.
  test("a marked phrase is in none of the database's files, where other retentions leave it", async () => {
    const unkept = await sendPhrases(await callerWith('none'));
    const kept = await sendPhrases(await callerWith('30d'));
    await gateway.stop();
    if (!database.isEmbedded) {
      const client = new pg.Client(env.DATABASE_URL);
      await client.connect();
      await client.query('CHECKPOINT').finally(() => client.end());
    }

    const files = filesIn(database.isEmbedded ? gateway.folder : database.folder);
    const log = files.filter((file) => file.includes('pg_wal'));
    const others = files.filter((file) => !log.includes(file));
    expect(foundIn(log, kept)).toEqual(Object.keys(kept).sort());
    expect(foundIn(others, kept)).toEqual(Object.keys(kept).sort());
    expect(foundIn(files, unkept)).toEqual([]);
  });
});
