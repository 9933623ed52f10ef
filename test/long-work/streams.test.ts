import { once } from 'node:events';
import { request } from 'node:http';
import { Gateway, messageTo, newCaller, textParts } from '../support/gateway.js';
import { eventually } from '../support/servers.js';
import { configFor, startScriptedSkill } from './scripted-skill.js';

const REPLY_BYTES = 30_000_000;
let skill, gateway, idle;

beforeAll(async () => {
  skill = await startScriptedSkill();
  gateway = await Gateway.start(configFor(skill, { limits: { replyBytes: REPLY_BYTES } }));
  // For the last test, so that its ten idle seconds pass during the others.
  const caller = await newCaller('open');
  const { id, run } = await start(caller, 'writer');
  idle = { run, response: await subscribe(caller, id) };
});
afterAll(() => {
  idle?.response.destroy();
  return Promise.all([skill.close(), gateway.destroy()]);
});

async function start(caller, skillId) {
  const params = { ...messageTo(skillId), configuration: { blocking: false } };
  const { id } = (await gateway.rpc(caller, 'message/send', params)).result;
  const get = async () => (await gateway.rpc(caller, 'tasks/get', { id })).result;
  const finished = () =>
    eventually(() => get().then((task) => task.status.state !== 'working' && task));
  return { id, get, finished, run: await skill.runOf(id) };
}

/** The response to a resubscribe, with nothing read from it yet. */
async function subscribe(caller, id) {
  const headers = { authorization: `Bearer ${caller.token}`, 'content-type': 'application/json' };
  const body = { jsonrpc: '2.0', id: 1, method: 'tasks/resubscribe', params: { id } };
  const sent = request(`${gateway.url}/api/v1/a2a`, { method: 'POST', headers });
  const [response] = await once(sent.end(JSON.stringify(body)), 'response');
  return response.setEncoding('utf8');
}

test('401, 403 and 429 come before the stream opens', async () => {
  const spent = await newCaller('one');
  await gateway.send(spent, 'sync');
  for (const [caller, status] of [
    [null, 401],
    [await newCaller('free'), 403],
    [spent, 429],
  ]) {
    const reply = await gateway.rpc(caller, 'message/stream', messageTo('writer'));
    expect([reply.status, typeof reply.error.code]).toEqual([status, 'number']);
  }
});

test('only adjacent text is joined', async () => {
  const { run, finished } = await start(await newCaller('open'), 'writer');
  const data = { kind: 'data', data: { n: 1 } };
  run.say('a');
  run.send(...textParts('b'), data);
  run.say('c');
  run.end();
  const { artifacts } = await finished();
  expect(artifacts).toMatchObject([{ parts: [...textParts('ab'), data, ...textParts('c')] }]);
});

test.each([
  ['breaks off', 'is refunded', (run) => run.cut(), 200],
  ['outgrows replyBytes', 'is billed', (run) => run.say('x'.repeat(REPLY_BYTES)), 429],
])('a stream that %s fails, keeps its parts and %s', async (_how, _bill, spoil, nextStatus) => {
  const caller = await newCaller('one');
  const { run, get, finished } = await start(caller, 'writer');
  run.say('so far');
  await eventually(async () => (await get()).artifacts.length > 0);
  spoil(run);
  expect(await finished()).toMatchObject({
    status: { state: 'failed' },
    artifacts: [{ parts: textParts('so far') }],
  });
  expect((await gateway.send(caller, 'sync')).status).toBe(nextStatus);
});

test('a canceled call is billed, and working ones are listed', async () => {
  const caller = await newCaller('one');
  const { id } = await start(caller, 'writer');
  const { result } = await gateway.rpc(caller, 'ListTasks', { status: 'TASK_STATE_WORKING' });
  expect(result.tasks.map((task) => task.id)).toEqual([id]);
  await gateway.rpc(caller, 'tasks/cancel', { id });
  expect((await gateway.send(caller, 'sync')).status).toBe(429);
});

test('resubscribing to a finished task gives the task in 0.3, and an error in 1.0', async () => {
  const caller = await newCaller('open');
  const task = (await gateway.send(caller, 'whole')).result;
  const { raw } = await gateway.rpc(caller, 'tasks/resubscribe', { id: task.id });
  expect(JSON.parse(raw.replace('data: ', '')).result).toEqual(task);
  expect((await gateway.rpc(caller, 'SubscribeToTask', { id: task.id })).error.code).toBe(-32004);
});

test('a reader that has stopped holds up nobody, and misses nothing when it reads on', async () => {
  const caller = await newCaller('open');
  const { id, run, finished } = await start(caller, 'writer');
  const stalled = await subscribe(caller, id);
  // Far more than the sockets' buffers hold.
  for (let piece = 0; piece < 200; piece++) run.say('x'.repeat(100_000));
  run.end();
  expect((await finished()).artifacts[0].parts[0].text).toHaveLength(20_000_000);

  const events = (await stalled.toArray()).join('').trim().split('\n\n');
  expect(events.filter((event) => event.includes('"artifact-update"'))).toHaveLength(200);
  expect(events.at(-1)).toContain('"final":true');
});

test('an idle stream gets keep-alive comments', async () => {
  const { run, response } = idle;
  let received = '';
  response.on('data', (chunk) => (received += chunk));
  await eventually(() => received.includes(': keep-alive'));
  run.end();
  await eventually(() => received.includes('"final":true'));
  expect(received).toMatch(/^data: .*\n\n: keep-alive\n\n/);
});
