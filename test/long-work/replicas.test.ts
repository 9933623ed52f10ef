import { SendMessageRequest, StreamResponse, Task } from '@a2a-js/sdk';
import { randomUUID } from 'node:crypto';
import { hastenDeadlines } from '../faults/support/deadlines.js';
import { a2a03Client, a2a1Client } from '../support/clients.js';
import { describeOnPostgres } from '../support/databases.js';
import { Gateway, messageTo, newCaller } from '../support/gateway.js';
import { queryOnce } from '../support/postgres.js';
import { eventually, inParallel, sleep } from '../support/servers.js';
import { configFor, startScriptedSkill } from './scripted-skill.js';

const textOf = (artifacts = []) => artifacts.flatMap(({ parts }) => parts.map(({ text }) => text));
const stateOf = ({ state }) => state.replace('TASK_STATE_', '').toLowerCase();
const summary = ({ id, status, artifacts }) => ({
  id,
  state: stateOf(status),
  text: textOf(artifacts),
});

function eventSummary({ task, artifactUpdate, statusUpdate }) {
  if (task) return summary(task);
  if (statusUpdate) return { state: stateOf(statusUpdate.status) };
  return { text: textOf([artifactUpdate.artifact]), append: artifactUpdate.append ?? false };
}

async function* summaries(events, toV1) {
  for await (const event of events) yield eventSummary(toV1(event));
}

/** Each official client behind the same few calls, with answers reduced to the same summaries. */
const CLIENTS = {
  async 0.3(gateway, caller) {
    const client = await a2a03Client(gateway, caller);
    const names = {
      task: 'task',
      'artifact-update': 'artifactUpdate',
      'status-update': 'statusUpdate',
    };
    const toV1 = (event) => ({ [names[event.kind]]: event });
    const params = (skillId, messageId) => messageTo(skillId, { messageId });
    return {
      start: async (skillId, messageId = randomUUID()) =>
        summary(
          await client.sendMessage({
            ...params(skillId, messageId),
            configuration: { blocking: false },
          }),
        ),
      stream: (skillId, messageId = randomUUID()) =>
        summaries(client.sendMessageStream(params(skillId, messageId)), toV1),
      resubscribe: (id) => summaries(client.resubscribeTask({ id }), toV1),
      get: async (id) => summary(await client.getTask({ id })),
      cancel: async (id) => summary(await client.cancelTask({ id })),
    };
  },
  async '1.x'(gateway, caller) {
    const client = await a2a1Client(gateway, caller);
    const params = (skillId, messageId = randomUUID(), configuration) => {
      const message = {
        role: 'ROLE_USER',
        messageId,
        parts: [{ text: 'hello' }],
        metadata: { skillId },
      };
      return SendMessageRequest.fromJSON({ message, configuration });
    };
    const summarise = async (task) => summary(Task.toJSON(await task));
    return {
      start: (skillId, messageId) =>
        summarise(client.sendMessage(params(skillId, messageId, { returnImmediately: true }))),
      stream: (...args) =>
        summaries(client.sendMessageStream(params(...args)), StreamResponse.toJSON),
      resubscribe: (id) => summaries(client.resubscribeTask({ id }), StreamResponse.toJSON),
      get: (id) => summarise(client.getTask({ id })),
      cancel: (id) => summarise(client.cancelTask({ id })),
    };
  },
};

const next = async (stream) => (await stream.next()).value;

async function rest(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}

describeOnPostgres('long work across two gateways', (postgres) => {
  let skill, env, gateways;

  beforeAll(async () => {
    [skill, env] = [await startScriptedSkill(), await postgres.env()];
    gateways = await inParallel(2, () => Gateway.start(configFor(skill), env));
  });
  afterAll(() => Promise.all([skill.close(), ...gateways.map((gateway) => gateway.destroy())]));

  describe.each(Object.entries(CLIENTS))('the official %s client', (_version, connect) => {
    let caller, here, there;
    beforeEach(async () => {
      caller = await newCaller('open');
      [here, there] = await Promise.all(gateways.map((gateway) => connect(gateway, caller)));
    });

    async function streamFirstPiece(messageId) {
      const stream = here.stream('writer', messageId);
      const { id, state } = await next(stream);
      const run = await skill.runOf(id);
      run.say('one ');
      expect([state, await next(stream)]).toEqual(['working', { text: ['one '], append: false }]);
      return { stream, id, run };
    }

    test('gets each piece as it is made, and the stored task has them joined', async () => {
      const { stream, id, run } = await streamFirstPiece();
      run.say('two');
      expect(await next(stream)).toEqual({ text: ['two'], append: true });
      run.end();
      expect(await rest(stream)).toEqual([{ state: 'completed' }]);
      expect(await there.get(id)).toEqual({ id, state: 'completed', text: ['one two'] });
    });

    test('starts work, retries and polls it on the other gateway', async () => {
      const task = await here.start('writer', 'm');
      expect(task.state).toBe('working');
      expect(await there.get(task.id)).toEqual(task);
      expect(await there.start('writer', 'm')).toEqual(task);

      const run = await skill.runOf(task.id);
      run.say('done');
      run.end();
      await eventually(async () => (await there.get(task.id)).state === 'completed');
      expect(skill.callsBy(caller)).toHaveLength(1);
    });

    test('drops, and gets everything again on either gateway', async () => {
      const { stream, id, run } = await streamFirstPiece('m');
      await stream.return();
      const [near, retried, far] = [
        here.resubscribe(id),
        here.stream('writer', 'm'),
        there.resubscribe(id),
      ];
      for (const local of [near, retried])
        expect(await next(local)).toEqual({ id, state: 'working', text: ['one '] });
      expect(await next(far)).toEqual({ id, state: 'working', text: [] });

      run.say('two');
      run.end();
      const completed = { state: 'completed' };
      for (const local of [near, retried])
        expect(await rest(local)).toEqual([{ text: ['two'], append: true }, completed]);
      expect(await rest(far)).toEqual([{ text: ['one two'], append: false }, completed]);
    });

    test.each(['the same', 'the other'])(
      'cancels on %s gateway, keeping the parts',
      async (which) => {
        const { stream, id, run } = await streamFirstPiece();
        const stranger = await connect(gateways[1], await newCaller('open'));
        await expect(stranger.cancel(id)).rejects.toThrow(/not found/i);

        const canceled = { id, state: 'canceled', text: ['one '] };
        expect(await (which === 'the same' ? here : there).cancel(id)).toEqual(canceled);
        await eventually(() => run.closed);
        expect(await rest(stream)).toEqual([{ state: 'canceled' }]);
        expect(await there.get(id)).toEqual(canceled);
        await expect(there.cancel(id)).rejects.toThrow(/state transition|cannot be canceled/);
      },
    );

    test('streams a synchronous skill as one finished task', async () => {
      expect(await rest(here.stream('sync'))).toMatchObject([
        { state: 'completed', text: ['hello'] },
      ]);
      expect((await here.start('sync')).state).toBe('completed');
    });

    test('streams a background skill that answers all at once', async () => {
      expect(await rest(here.stream('whole'))).toMatchObject([
        { state: 'working' },
        { text: ['hello'] },
        { state: 'completed' },
      ]);
    });

    test('reads the error of a stream that cannot start', async () => {
      await expect(rest(here.stream('unknown'))).rejects.toThrow(/Skill not found/);
    });
  });

  test('in a race of cancel and finish, the canceller is told the state that lasts', async () => {
    const caller = await newCaller('open');
    const [here, there] = await Promise.all(
      gateways.map((gateway) => CLIENTS[0.3](gateway, caller)),
    );
    const races = await inParallel(30, async (index) => {
      const { id } = await here.start('writer');
      const run = await skill.runOf(id);
      const cancel = sleep(index % 10).then(() => (index % 2 ? here : there).cancel(id));
      const told = cancel.then(
        ({ state }) => state,
        () => 'completed',
      );
      await sleep(9 - (index % 10));
      run.end();
      return { id, state: await told };
    });
    await sleep(500);
    for (const { id, state } of races) expect((await here.get(id)).state).toBe(state);
  });

  test('a cancel on the other gateway is charged by the quantities reported so far', async () => {
    const caller = await newCaller('open');
    const here = await CLIENTS[0.3](gateways[0], caller);
    const { id } = await here.start('measured');
    const run = await skill.runOf(id);
    run.report({ tokens: 30 });
    run.say('one');
    await eventually(async () => (await here.get(id)).text.length > 0);

    const { result } = await gateways[1].rpc(caller, 'tasks/cancel', { id });
    expect(summary(result)).toEqual({ id, state: 'canceled', text: ['one'] });
    // The 30 tokens that were reported, and one for the word after them.
    expect(result.metadata.cost).toBe('0.031');
    await eventually(() => run.closed);
  });

  test('work whose gateway dies fails at its deadline, and is never run again', async () => {
    const caller = await newCaller('open');
    const doomed = gateways[1];
    const { id } = await (await CLIENTS[0.3](doomed, caller)).start('writer', 'm');
    await skill.runOf(id);
    const canceller = await newCaller('open');
    const measured = await (await CLIENTS[0.3](doomed, canceller)).start('measured');
    await doomed.stop('SIGKILL');
    await queryOnce(
      env.DATABASE_URL,
      `UPDATE replicas SET seen_at = now() - INTERVAL '1 minute'
       WHERE id IN (SELECT replica FROM running_calls WHERE account = $1)`,
      [canceller.account],
    );
    const ask = (method) => gateways[0].rpc(canceller, method, { id: measured.id });
    const canceled = ask('tasks/cancel');

    const survivor = await CLIENTS['1.x'](gateways[0], caller);
    expect((await survivor.get(id)).state).toBe('working');
    await hastenDeadlines(env.DATABASE_URL, caller);
    await eventually(async () => (await survivor.get(id)).state === 'failed');
    expect(await survivor.start('writer', 'm')).toMatchObject({ id, state: 'failed' });
    expect(skill.callsBy(caller)).toHaveLength(1);
    const free = { status: { state: 'canceled' }, metadata: { cost: '0' } };
    expect((await canceled).result).toMatchObject(free);
    expect((await ask('tasks/get')).result).toMatchObject(free);
  });
});
