import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { hastenDeadlines } from '../faults/support/deadlines.js';
import { startLossyProxy } from '../faults/support/lossy-proxy.js';
import { rawClient, rawRequest } from '../faults/support/raw-client.js';
import { metricOf } from '../faults/support/rig.js';
import { MCP_CLIENTS, withToken } from '../support/clients.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, messageTo, newCaller, newOperator, textParts } from '../support/gateway.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually, inParallel, sleep } from '../support/servers.js';

const textsOf = (holders = []) => holders.flatMap(({ parts }) => parts.map(({ text }) => text));
const ask = (text) => ({ state: 'input-required', parts: textParts(text) });
const eventsIn = (raw) =>
  [...raw.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data).result);

/** It asks at first, and when told "again". It holds an answer of "wait" until `call.go()`. */
async function replyTo(call) {
  const [{ text }] = call.body.message.parts;
  if (text.startsWith('wait')) await new Promise((resolve) => (call.go = resolve));
  if (!call.body.history) return ask('Which date?');
  return text.endsWith('again') ? ask('Sure?') : { parts: textParts(`Booked: ${text}`) };
}

const routes = {
  book: async (call, response) => answer(response, await replyTo(call)),
  async stream(call, response) {
    const events = [{ parts: textParts('Looking. ') }, await replyTo(call)];
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(''));
  },
  bulky: (_call, response) => answer(response, ask('x'.repeat(7_000_000))),
};

describeOnPostgres('a skill that asks for more', (postgres) => {
  let skill, env, proxy, config, one, other, admin, database;

  beforeAll(async () => {
    [skill, env, admin] = [
      await startSkill(routes),
      await postgres.env(),
      await newOperator('admin'),
    ];
    const book = { url: `${skill.url}/book` };
    const inputSchema = { type: 'object', required: ['to'] };
    config = {
      plans: { open: { default: 'unlimited' }, one: { default: '1/day' } },
      defaultSkill: 'book',
      // Longer than a test may take, so that a shutdown that waits for it fails the test.
      shutdownGrace: '1h',
      skills: {
        book: { ...book, cost: 0.25 },
        narrow: { ...book, maxInFlight: 1 },
        typed: { ...book, inputSchema },
        streamed: { url: `${skill.url}/stream`, background: true },
        bulky: { url: `${skill.url}/bulky` },
      },
    };
    proxy = await startLossyProxy(env.DATABASE_URL);
    [one, other] = await Promise.all([
      Gateway.start(config, env),
      Gateway.start(config, { DATABASE_URL: proxy.url }),
    ]);
    database = new pg.Pool({ connectionString: env.DATABASE_URL });
  });
  afterAll(() =>
    Promise.all([one.destroy(), other.destroy(), skill.close(), proxy.close(), database.end()]),
  );

  const callsOf = (taskId) => skill.calls.filter(({ body }) => body.taskId === taskId);
  const held = (taskId) => eventually(() => callsOf(taskId).find(({ go }) => go));
  const get = async (caller, id) => (await one.rpc(caller, 'tasks/get', { id })).result;
  const reply = (gateway, caller, taskId, text, fields) =>
    gateway.send(caller, undefined, { taskId, parts: textParts(text), ...fields });
  const v1Message = (taskId, text) => ({
    message: { role: 'ROLE_USER', messageId: randomUUID(), taskId, parts: [{ text }] },
  });
  const replyV1 = (gateway, caller, ...args) =>
    gateway.rpc(caller, 'SendMessage', v1Message(...args));

  /** Resolves once the stream is open. */
  function subscribe(caller, id) {
    return fetch(`${other.url}/api/v1/a2a`, {
      method: 'POST',
      headers: { authorization: `Bearer ${caller.token}`, 'content-type': 'application/json' },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SubscribeToTask', params: { id } }),
    });
  }

  async function ledgerOf({ account }) {
    return (await one.admin(admin, 'GET', `/calls?account=${account}`)).body.items.reverse();
  }

  async function waiting(skillId = 'book', plan = 'open') {
    const caller = await newCaller(plan);
    const { result: task } = await one.send(caller, skillId, { messageId: 'first' });
    expect(task.status.state).toBe('input-required');
    return { caller, task, id: task.id };
  }

  test('keeps the task through its turns, each a call that is charged', async () => {
    const { caller, task, id } = await waiting();
    expect(task).toMatchObject({ artifacts: [], status: { message: { role: 'agent' } } });
    expect(textsOf([task.status.message])).toEqual(['Which date?']);
    expect(await get(caller, id)).toEqual(task);

    const second = (await replyV1(other, caller, id, 'again')).result.task;
    expect(second.status.state).toBe('TASK_STATE_INPUT_REQUIRED');
    const { result: done } = await reply(one, caller, id, 'Monday');
    expect(done).toMatchObject({ id, contextId: task.contextId, metadata: { cost: '0.75' } });
    const said = ['hello', 'Which date?', 'again', 'Sure?', 'Monday', 'Booked: Monday'];
    expect(textsOf(done.history)).toEqual(said);
    expect(new Set(done.history.map(({ messageId }) => messageId)).size).toBe(6);
    expect(await get(caller, id)).toEqual(done);

    const { result: last } = await one.rpc(caller, 'GetTask', { id, history_length: 1 });
    expect(textsOf(last.history)).toEqual(said.slice(-1));

    const sent = callsOf(id).map(({ body }) => body.history);
    expect(sent).toEqual([undefined, done.history.slice(0, 2), done.history.slice(0, 4)]);
    const row = { taskId: id, outcome: 'completed', cost: '0.25', taskStored: true };
    expect(await ledgerOf(caller)).toMatchObject([row, { ...row, protocol: 'a2a-1.0' }, row]);
  });

  test('a retry of any turn gets the task, and runs nothing', async () => {
    const { caller, id } = await waiting();
    const retries = [
      () => other.send(caller, 'book', { messageId: 'first' }),
      () => reply(other, caller, id, 'again', { messageId: 'second' }),
      () => reply(other, caller, id, 'Monday', { messageId: 'third' }),
    ];
    for (const [turn, send] of retries.entries()) {
      if (turn > 0) await send();
      for (const retry of retries.slice(0, turn + 1)) {
        const { result, headers } = await retry();
        expect(result).toEqual(await get(caller, id));
        expect(headers.get('idempotent-replayed')).toBe('true');
      }
    }
    await database.query('DELETE FROM retry_keys WHERE account = $1', [caller.account]);
    expect((await retries[1]()).result).toMatchObject({ id, status: { state: 'completed' } });
    expect([callsOf(id).length, (await ledgerOf(caller)).length]).toEqual([3, 3]);
  });

  test('retries wait for a running answer, on either replica', async () => {
    const { caller, id } = await waiting();
    const send = (gateway) => reply(gateway, caller, id, 'wait', { messageId: 'second' });
    const replies = [send(one), send(other)];
    const call = await held(id);
    replies.push(send(one), send(other), other.send(caller, 'book', { messageId: 'first' }));
    await sleep(100);
    call.go();
    for (const { result } of await Promise.all(replies)) {
      expect(textsOf(result.artifacts)).toEqual(['Booked: wait']);
    }
    expect(callsOf(id)).toHaveLength(2);
  });

  test('the same answer to two tasks is no retry', async () => {
    const { caller, id } = await waiting();
    const { result: second } = await one.send(caller, 'book');
    for (const taskId of [id, second.id]) {
      const { result } = await reply(one, caller, taskId, 'yes', { messageId: '1' });
      expect(result).toMatchObject({ id: taskId, status: { state: 'completed' } });
    }
  });

  test('of different answers at once, one runs', async () => {
    const { caller, id } = await waiting();
    const refusals = [];
    const replies = [0, 1, 2, 3, 4, 5].map(async (n) => {
      const { error } = await (n < 3 ? reply : replyV1)(
        [one, other][n % 2],
        caller,
        id,
        `wait ${n}`,
      );
      if (error) refusals.push(error);
      if (error) expect(error.code).toBe(n < 3 ? -32602 : -32004);
    });
    await eventually(() => refusals.length === 5);
    (await held(id)).go();
    await Promise.all(replies);
    expect([skill.callsBy(caller).length, (await ledgerOf(caller)).length]).toEqual([2, 2]);
  });

  test('an answer against a cancel leaves the task canceled, and nothing running', async () => {
    await inParallel(8, async (index) => {
      const { caller, id } = await waiting();
      const answering = replyV1(one, caller, id, 'wait');
      await sleep(index * 3);
      const canceled = await other.rpc(caller, 'tasks/cancel', { id });
      const { result, error } = await answering;
      expect(canceled.result.status.state).toBe('canceled');
      expect(result?.task.status.state ?? error.code).toBe(result ? 'TASK_STATE_CANCELED' : -32004);
      expect((await get(caller, id)).status.state).toBe('canceled');
      const outcomes = (await ledgerOf(caller)).map(({ outcome }) => outcome);
      expect(outcomes).toEqual(result ? ['completed', 'canceled'] : ['completed']);
    });
  });

  // One statement, as the gateway waits only seconds for a lock.
  const COMMIT_ONCE_AWAITED = `
    SET LOCAL statement_timeout = '30s';
    DO $$ BEGIN
      WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted
                        AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))
      LOOP PERFORM pg_sleep(0.01); END LOOP;
    END $$;
    COMMIT`;

  /** Commits `change` after the gateway has read the task, and before it admits what is sent. */
  async function despite({ account }, change, send) {
    const client = await database.connect();
    try {
      await client.query('BEGIN');
      await client.query('SELECT pg_advisory_xact_lock(account_lock_key($1))', [account]);
      await client.query(change, [account]);
      const [, answered] = await Promise.all([client.query(COMMIT_ONCE_AWAITED), send()]);
      return answered;
    } finally {
      client.release(true);
    }
  }

  test.each([
    ['canceled', `UPDATE tasks SET state = 'canceled' WHERE account = $1`],
    ['asked anew', `UPDATE tasks SET call_id = gen_random_uuid() WHERE account = $1`],
    ['expired', `UPDATE tasks SET updated_at = now() - INTERVAL '25 h' WHERE account = $1`],
    ['purged', `DELETE FROM tasks WHERE account = $1`],
    ['being erased', `INSERT INTO erasures VALUES ($1, 'default', '', 1)`],
  ])('admission refuses an answer to a task that is %s meanwhile', async (_name, change) => {
    const { caller, id } = await waiting();
    const { error } = await despite(caller, change, () => replyV1(one, caller, id, 'Monday'));
    expect([error.code, callsOf(id).length]).toEqual([-32004, 1]);
  });

  test('a retry runs if the task loses the answer that it repeats meanwhile', async () => {
    const { caller, id } = await waiting();
    await database.query(`CREATE TABLE unanswered AS SELECT * FROM tasks WHERE id = '${id}'`);
    const send = () => reply(one, caller, id, 'Monday', { messageId: 'second' });
    await send();
    // As when a turn that was never sent is settled.
    const undo = `
      WITH freed AS (DELETE FROM retry_keys WHERE account = $1)
      UPDATE tasks SET (state, body) = (SELECT state, body FROM unanswered) WHERE account = $1`;
    expect((await despite(caller, undo, send)).result.status.state).toBe('completed');
    expect(callsOf(id)).toHaveLength(3);
  });

  test('an erasure during a turn is not undone by its end', async () => {
    const { caller, id } = await waiting();
    const answering = reply(one, caller, id, 'wait again');
    const call = await held(id);
    await other.admin(admin, 'DELETE', `/accounts/${caller.account}/tasks`);
    call.go();
    await answering;
    expect((await replyV1(one, caller, id, 'Monday')).error.code).toBe(-32001);
    const stored = await database.query('SELECT FROM tasks WHERE id = $1', [id]);
    expect(stored.rowCount).toBe(0);
  });

  test('a refused answer leaves the task waiting', async () => {
    const { caller, task, id } = await waiting('book', 'one');
    const send = (sender) => reply(one, sender, id, 'Monday', { messageId: 'second' });
    expect((await send(caller)).status).toBe(429);
    expect(await get(caller, id)).toEqual(task);
    const upgraded = await newCaller('open', caller);
    expect((await send(upgraded)).result.status.state).toBe('completed');
  });

  test('so does one that never reaches the skill', async () => {
    const { caller, task, id } = await waiting('narrow');
    const rival = await newCaller('open');
    const busy = one.send(rival, 'narrow', { parts: textParts('wait') });
    const call = await eventually(() => skill.callsBy(rival)[0]);
    const send = () => reply(one, caller, id, 'Monday', { messageId: 'second' });
    const { result } = await send();
    expect(result).toMatchObject({ status: { state: 'input-required' }, history: task.history });
    expect(textsOf([result.status.message])).toEqual([
      expect.stringMatching('busy'),
      'Which date?',
    ]);
    const read = async (path) => (await one.admin(admin, 'GET', path)).body;
    const marked = { id, request: 'hello\nMonday', undelivered: true };
    const list = `/tasks?account=${caller.account}`;
    expect((await read(list)).items).toMatchObject([marked]);
    expect((await read(`${list}&q=monday`)).items).toMatchObject([{ ...marked, match: 'Monday' }]);
    const detail = await read(`/tasks/${id}`);
    expect(detail).toMatchObject({ ...marked, turns: [{}, { questionId: null }] });
    expect(textsOf(detail.task.history)).toEqual(['hello', 'Which date?', 'Monday']);
    const { stdout } = await one.cli(['tasks', 'show', id]);
    expect(stdout).toMatch(
      /answered │ Monday\s+The last answer was not delivered.*\s+reason │ .*busy/,
    );
    call.go();
    await busy;
    const said = ['hello', 'Which date?', 'Monday', 'Booked: Monday'];
    expect(textsOf((await send()).result.history)).toEqual(said);
    expect((await read(list)).items).toMatchObject([{ undelivered: false }]);
    const outcomes = (await ledgerOf(caller)).map(({ outcome }) => outcome);
    expect(outcomes).toEqual(['completed', 'unavailable', 'completed']);
  });

  test("and one whose admission's answer is lost", async () => {
    const { caller, id } = await waiting();
    const send = () => reply(other, caller, id, 'Lost on the way', { messageId: 'second' });
    const [{ error }] = await Promise.all([send(), proxy.loseAnswerTo('Lost on the way')]);
    expect(error.code).toBe(-32603);
    const said = ['hello', 'Which date?', 'Lost on the way', 'Booked: Lost on the way'];
    expect(textsOf((await send()).result.history)).toEqual(said);
    const outcomes = (await ledgerOf(caller)).map(({ outcome }) => outcome);
    expect(outcomes).toEqual(['completed', 'unavailable', 'completed']);
  });

  test('only its owner can answer or cancel; the base dialect ignores any other taskId', async () => {
    const { caller, task, id } = await waiting();
    const colleague = await newCaller('open', { account: caller.account, subject: 'colleague' });
    expect((await replyV1(one, colleague, id, 'Monday')).error.code).toBe(-32001);
    expect((await one.rpc(colleague, 'tasks/cancel', { id })).error.code).toBe(-32001);
    for (const taskId of [id, randomUUID(), 'no uuid', 17]) {
      expect((await reply(one, colleague, taskId, 'Monday')).result.history).toHaveLength(2);
    }
    expect(await get(caller, id)).toEqual(task);

    await reply(one, caller, id, 'Monday');
    expect((await reply(one, caller, id, 'Tuesday')).result.id).not.toBe(id);
    expect((await replyV1(one, caller, id, 'Tuesday')).error.code).toBe(-32004);
  });

  test('an answer must not name another skill or context, and its data is checked', async () => {
    const caller = await newCaller('open');
    const data = (fields) => ({ parts: [{ kind: 'data', data: fields }] });
    const typedSkill = { parts: [...textParts('hello'), ...data({ to: 'Rome' }).parts] };
    const { id } = (await one.send(caller, 'typed', typedSkill)).result;
    for (const fields of [{ contextId: 'other' }, { metadata: { skillId: 'book' } }, data({})]) {
      expect((await reply(one, caller, id, 'Monday', fields)).error.code).toBe(-32602);
    }
    expect((await reply(one, caller, id, 'Monday')).result.status.state).toBe('completed');
  });

  test('is kept for retention.tasks after its last turn, with its calls', async () => {
    const { caller, id } = await waiting();
    const idle = (await one.send(caller, 'book')).result.id;
    const age = (hours) =>
      database.query(
        `UPDATE tasks SET updated_at = updated_at - $2 * INTERVAL '1 h' WHERE account = $1`,
        [caller.account, hours],
      );
    await age(23);
    await reply(one, caller, id, 'again');
    await age(2);
    expect((await replyV1(one, caller, idle, 'Monday')).error.code).toBe(-32001);
    const status = 'TASK_STATE_INPUT_REQUIRED';
    expect((await one.rpc(caller, 'ListTasks', { status })).result.tasks).toMatchObject([{ id }]);
    expect((await reply(one, caller, id, 'Monday')).result.id).toBe(id);
  });

  test('takes a bounded number of turns and bytes, and then can still be canceled', async () => {
    const { caller, id } = await waiting();
    for (let turn = 2; turn <= 100; turn++) await reply(one, caller, id, 'again');
    expect((await reply(one, caller, id, 'again')).error.message).toMatch('100 turns');
    expect(callsOf(id)).toHaveLength(100);
    expect((await one.rpc(caller, 'tasks/cancel', { id })).result.history).toHaveLength(200);

    const brief = (taskId) => ({
      ...v1Message(taskId, 'more'),
      configuration: { historyLength: 0 },
    });
    const bulky = await waiting('bulky');
    const more = () => one.rpc(bulky.caller, 'SendMessage', brief(bulky.id));
    expect([(await more()).error, (await more()).error]).toEqual([undefined, undefined]);
    expect((await more()).error.message).toMatch('18874368 bytes');
  });

  test('a stream ends at a question, and the next goes on from its artifacts', async () => {
    const caller = await newCaller('open');
    const stream = async (gateway, ...args) => eventsIn((await gateway.rpc(caller, ...args)).raw);
    const first = await stream(one, 'message/stream', messageTo('streamed'));
    const [{ id }] = first;
    const asked = { state: 'input-required', message: { parts: textParts('Which date?') } };
    expect(first.at(-1)).toMatchObject({ final: true, status: asked });
    expect(await stream(other, 'tasks/resubscribe', { id })).toMatchObject([{ status: asked }]);

    const params = messageTo(undefined, { taskId: id, parts: textParts('Monday') });
    const second = await stream(other, 'message/stream', params);
    const { artifacts } = await get(caller, id);
    expect(textsOf(artifacts)).toEqual(['Looking. ', 'Looking. Booked: Monday']);
    const updated = second.flatMap(({ artifact }) => artifact?.artifactId ?? []);
    expect(new Set(updated)).toEqual(new Set([artifacts[1].artifactId]));
    expect(second.at(-1)).toMatchObject({ final: true, status: { state: 'completed' } });
  });

  test.each(['book', 'streamed'])(
    'a 1.0 subscription waits for the next turn of %s',
    async (name) => {
      const { caller, id } = await waiting(name);
      const response = await subscribe(caller, id);
      await reply(one, caller, id, 'Monday');
      const [opening, ...updates] = eventsIn(await response.text());
      expect(opening.task.status.state).toBe('TASK_STATE_INPUT_REQUIRED');
      const artifacts = updates.flatMap(({ artifactUpdate }) => artifactUpdate?.artifact ?? []);
      expect(textsOf(artifacts)).toEqual([expect.stringContaining('Booked: Monday')]);
      expect(updates.at(-1).statusUpdate.status.state).toBe('TASK_STATE_COMPLETED');
    },
  );

  test('a subscription to a running answer opens with the working task, on either replica', async () => {
    for (const gateway of [one, other]) {
      const { caller, id } = await waiting();
      const answering = reply(gateway, caller, id, 'wait');
      const call = await held(id);
      const client = (await rawClient(other, rawRequest(caller, 'SubscribeToTask', { id }))).read();
      await eventually(() => client.received.includes('TASK_STATE_WORKING'));
      call.go();
      await answering;
      await eventually(() => /Booked: wait.*statusUpdate.*COMPLETED/s.test(client.received));
      client.socket.destroy();
    }
  });

  test.each(Object.keys(MCP_CLIENTS))('the MCP client %s answers with taskId', async (name) => {
    const caller = await newCaller('open');
    const connect = (gateway) => MCP_CLIENTS[name](gateway, withToken(caller));
    const clients = await Promise.all([one, other].map(connect));
    const call = (at, input) => clients[at].callTool({ name: 'book', arguments: input });
    const { tools } = await clients[0].listTools();
    const takers = tools.filter(({ inputSchema }) => inputSchema.properties?.taskId);
    expect(tools.filter((tool) => !takers.includes(tool))).toMatchObject([{ name: 'typed' }]);

    const asked = await call(0, { text: 'hello', taskId: '' });
    const taskId = asked._meta['ostiary/taskId'];
    expect(asked.isError).toBeFalsy();
    expect(asked.content).toMatchObject([
      { text: 'Which date?' },
      { text: expect.stringContaining(taskId) },
    ]);
    expect((await call(1, { text: 'Monday', taskId })).content).toMatchObject([
      { text: 'Booked: Monday' },
    ]);
    for (const stale of [taskId, randomUUID()]) {
      expect((await call(0, { text: 'Monday', taskId: stale })).isError).toBe(true);
    }
    expect(skill.callsBy(caller)).toHaveLength(2);
    await Promise.all(clients.map((client) => client.close()));
  });

  test('operators see every turn', async () => {
    const { caller, id } = await waiting('streamed');
    const listed = await one.admin(admin, 'GET', `/tasks?account=${caller.account}&q=which+date`);
    expect(listed.body.items).toMatchObject([{ id, state: 'input-required' }]);
    await reply(one, caller, id, 'Monday');
    const { stdout } = await one.cli(['tasks', 'show', id], {
      env: { OSTIARY_TOKEN: admin.token },
    });
    expect(stdout.match(/\w+ │ .*\S/g)).toEqual([
      'asked │ hello',
      'reply │ Looking.',
      'question │ Which date?',
      'answered │ Monday',
      'reply │ Looking. Booked: Monday',
    ]);
  });

  test('a task whose skill a reload removes can be read and canceled, and not answered', async () => {
    const { caller, task, id } = await waiting('narrow');
    const { narrow, ...skills } = config.skills;
    one.configure({ ...config, skills });
    one.process.kill('SIGHUP');
    await eventually(
      async () => !(await one.get('/.well-known/agent.json')).raw.includes('narrow'),
    );
    expect((await reply(one, caller, id, 'Monday')).error.code).toBe(-32002);
    expect(await get(caller, id)).toEqual(task);
    expect((await one.rpc(caller, 'tasks/cancel', { id })).result.status.state).toBe('canceled');
  });

  test('a killed gateway fails the turn that it ran, and leaves waiting tasks be', async () => {
    const [doomed, spared] = [await waiting(), await waiting()];
    const send = (gateway) => reply(gateway, doomed.caller, doomed.id, 'wait', { messageId: '2' });
    const lost = send(one).catch(() => {});
    await held(doomed.id);
    await Promise.all([one.stop('SIGKILL'), lost]);
    await hastenDeadlines(one.env.DATABASE_URL, doomed.caller);
    const [{ result }] = await Promise.all([send(other), one.serve()]);
    expect(result.status.state).toBe('failed');
    expect(textsOf(result.history)).toEqual([
      'hello',
      'Which date?',
      'wait',
      expect.stringMatching('interrupted'),
    ]);
    expect(callsOf(doomed.id)).toHaveLength(2);
    expect((await reply(one, spared.caller, spared.id, 'Monday')).result.status.state).toBe(
      'completed',
    );
  });

  test('a subscription to a waiting task does not hold up a shutdown', async () => {
    const { caller, id } = await waiting();
    const response = await subscribe(caller, id);
    // This one is still arriving when the first is sent away.
    const request = rawRequest(caller, 'SubscribeToTask', { id });
    const late = (await rawClient(other, request.slice(0, -1))).read();
    await eventually(async () => (await metricOf(other, 'ostiary_open_requests')) === 2);
    const stopped = other.stop();
    expect(eventsIn(await response.text())).toMatchObject([{ task: { id } }]);
    await late.write('}');
    await eventually(() => late.received.endsWith('\r\n0\r\n\r\n'));
    expect(late.received).toContain('TASK_STATE_INPUT_REQUIRED');
    expect(await stopped).toBe(0);
  });
});
