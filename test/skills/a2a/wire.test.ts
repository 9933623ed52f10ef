import { parseJson, stringifyJson } from '../../../src/platform/json/json.js';
import { WAIT_FOR_TASK_ID_MS } from '../../../src/upstreams/a2a/adapter.js';
import { answer, startSkill } from '../../support/mock-skill.js';
import { eventually } from '../../support/servers.js';
import {
  call,
  completedWith,
  data,
  DELICATE_JSON,
  forThisTest,
  holdTimers,
  openEvents,
  requestWith,
  stream,
  text,
} from '../harness.js';
import { CARDS, rpcResult, scriptedAgent } from '../scripted-rpc.js';

const replying = (result) => (request, response) => answer(response, rpcResult(request, result));
const task = (state, fields) => ({ kind: 'task', id: 't', status: { state }, ...fields });
const artifact = (parts) => ({ artifactId: 'a', parts });
const update = (parts, append) => {
  return { kind: 'artifact-update', taskId: 't', artifact: artifact(parts), append };
};

function streaming(...results) {
  return scriptedAgent(CARDS['0.3'], ({ id }, response) => {
    const send = openEvents(response);
    for (const result of results) send({ jsonrpc: '2.0', id, result });
    response.end();
  });
}

test.each([
  ['0.3', `{"kind":"message","parts":[{"kind":"data","data":${DELICATE_JSON}}]}`],
  ['1.0', `{"message":{"parts":[{"data":${DELICATE_JSON}}]}}`],
])('content passes intact both ways in %s', async (version, result) => {
  const { skill, calls } = await scriptedAgent(CARDS[version], replying(result));
  const { artifacts } = await call(skill, data(parseJson(DELICATE_JSON)));
  expect(calls[0].raw).toContain(DELICATE_JSON);
  expect(stringifyJson(artifacts[0].parts[0].data)).toBe(DELICATE_JSON);
});

test.each([
  ['0.3', { kind: 'message', parts: [{ kind: 'file', file: { name: 'a', bytes: 'AA==' } }] }],
  ['1.0', { message: { parts: [{ filename: 'a', raw: 'AA==' }] } }],
])('a file of %s is passed on as a file', async (version, result) => {
  const { skill } = await scriptedAgent(CARDS[version], replying(result));
  expect(await call(skill)).toEqual(
    completedWith([{ kind: 'file', file: { name: 'a', bytes: 'AA==' } }]),
  );
});

test('a card cannot send the call, or its headers, to another origin', async () => {
  const elsewhere = forThisTest(await startSkill());
  const card = { url: `${elsewhere.url}/echo` };
  const { skill, calls } = await scriptedAgent(card, replying(task('completed')));
  expect((await call(skill)).outcome).toBe('completed');
  expect([calls[0].url, elsewhere.calls]).toEqual(['/echo', []]);
});

test('the first JSON-RPC interface is used, with its tenant', async () => {
  const [offer] = CARDS['1.0'].supportedInterfaces;
  const grpc = { ...offer, url: '/grpc', protocolBinding: 'GRPC' };
  const card = { supportedInterfaces: [grpc, { ...offer, tenant: 'ours' }] };
  const { skill, calls } = await scriptedAgent(card, replying({ message: { parts: [] } }));
  await call(skill);
  expect(calls).toMatchObject([{ url: '/rpc', params: { tenant: 'ours' } }]);
});

test.each([
  [-32602, { outcome: 'rejected', reason: 'its words' }],
  [-32603, { outcome: 'failed', reason: 'The skill failed.', cause: 'its words' }],
])('error %d is told apart', async (code, expected) => {
  const { skill } = await scriptedAgent(CARDS['0.3'], ({ id }, response) => {
    answer(response, { jsonrpc: '2.0', id, error: { code, message: 'its words' } });
  });
  expect(await call(skill)).toEqual({ ...expected, detail: `JSON-RPC error ${code}` });
});

test('replyBytes limits the answer, and not the card', async () => {
  const long = 'x'.repeat(2000);
  const script = replying({ kind: 'message', parts: text(long) });
  const { skill } = await scriptedAgent({ url: '/rpc', name: long }, script, { replyBytes: 1000 });
  expect(await call(skill)).toMatchObject({
    outcome: 'failed',
    reason: "The skill's reply is too large.",
  });
});

test('a lost poll is made again, and the message is not', async () => {
  const steps = [
    replying(task('working')),
    (_request, response) => response.socket.resetAndDestroy(),
    (_request, response) => answer(response, {}, 502),
    replying(task('completed', { artifacts: [artifact(text('done'))] })),
  ];
  const { skill, calls } = await scriptedAgent(CARDS['0.3'], (...both) => steps.shift()(...both));
  expect(await call(skill)).toEqual(completedWith(text('done')));
  expect(calls.filter(({ method }) => method === 'message/send')).toHaveLength(1);
});

test('a stream that ends before its task fails, and the task is canceled', async () => {
  const { skill, calls } = await streaming(task('working'), update(text('one')));
  const { result, pieces } = stream(skill);
  expect([(await result).outcome, pieces]).toEqual(['failed', [text('one')]]);
  await eventually(() => calls.length === 2);
  expect(calls[1]).toMatchObject({ method: 'tasks/cancel', params: { id: 't' } });
});

describe('a stream that is read only for progress, and ends early', () => {
  const watch = async (events, fields?) => {
    const { skill } = await scriptedAgent(CARDS['0.3'], (request, response) => {
      const done = task('completed', { artifacts: [artifact(text('one two'))] });
      if (request.method !== 'message/stream') return replying(done)(request, response);
      const send = openEvents(response);
      for (const event of events) send({ jsonrpc: '2.0', id: request.id, ...event });
      response.end();
    });
    return call(skill, text('hello'), { onProgress() {}, ...fields });
  };

  test('is followed by polls', async () => {
    const result = await watch([{ result: task('working') }, { result: update(text('one')) }]);
    expect(result).toEqual(completedWith(text('one two')));
  });

  test("fails at once with the agent's own error", async () => {
    const result = await watch([
      { result: task('working') },
      { error: { code: -32603, message: 'No disk' } },
    ]);
    expect(result).toMatchObject({ outcome: 'failed', cause: 'No disk' });
  });

  test('fails a later turn that has not begun, whose poll would show the turn before', async () => {
    const question = { parts: text('Which date?'), state: { taskId: 't', known: [] } };
    expect((await watch([], { question })).outcome).toBe('failed');
  });
});

test('an artifact that is sent again whole is not repeated', async () => {
  const whole = [...text('one two three'), ...data({ n: 3 })];
  const { skill } = await streaming(
    update(text('one ')),
    update(text('two'), true),
    update(whole),
    task('completed', { artifacts: [artifact(whole)] }),
  );
  const { result, pieces } = stream(skill);
  expect(await result).toEqual({ outcome: 'completed', artifacts: [] });
  expect(pieces.flat()).toEqual([...['one ', 'two', ' three'].flatMap(text), ...data({ n: 3 })]);
});

test('an artifact that is rewritten comes apart from its draft', async () => {
  const { skill } = await streaming(update(text('draft')), update(text('new')), task('completed'));
  const { result, pieces } = stream(skill);
  expect([await result, pieces]).toEqual([completedWith(text('new')), [text('draft')]]);
});

test('a call stopped before its task is named still cancels it, before closing', async () => {
  holdTimers(WAIT_FOR_TASK_ID_MS);
  const { skill, calls } = await scriptedAgent(CARDS['0.3'], (request, response) => {
    run.stop();
    replying(task('working'))(request, response);
  });
  const run = skill.run(requestWith());
  await run.result;
  await skill.upstream.close();
  expect(calls.map(({ method }) => method)).toEqual(['message/send', 'tasks/cancel']);
});

describe('a streamed agent that makes no artifact answers with its last message', () => {
  const said = (content, role = 'agent') => ({ role, parts: text(content) });
  const status = (state, message?) => ({
    kind: 'status-update',
    taskId: 't',
    status: { state, message },
  });
  const answered = [status('working', said('Looking')), status('working', said('Easter'))];

  test.each([
    ['then completes', [...answered, status('completed')], 'Easter'],
    ['then sends its task', [...answered, task('completed')], 'Easter'],
    ['then an empty message', [...answered, status('completed', { parts: [] })], 'Easter'],
    ['then an empty artifact', [...answered, update([]), status('completed')], 'Easter'],
    ['then has a last word', [...answered, status('completed', said('Lent'))], 'Lent'],
    [
      "which is never the caller's",
      [status('submitted', said('Hi', 'user')), task('completed')],
      '',
    ],
  ])('%s', async (_name, events, expected) => {
    const { skill } = await streaming(...events);
    expect(await stream(skill).result).toEqual(completedWith(text(expected)));
  });

  test('or fails with it as the cause', async () => {
    const { skill } = await streaming(status('working', said('No disk')), status('failed'));
    const expected = { outcome: 'failed', reason: 'The skill failed.', cause: 'No disk' };
    expect(await stream(skill).result).toMatchObject(expected);
  });
});
