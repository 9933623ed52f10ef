import { answer } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import { eventText } from '../support/upstreams/model-replies.js';
import { billed, data, openEvents, requestWith, skillAnswering, stream, text } from './harness.js';
import { CARDS, rpcResult, scriptedAgent, scriptedMcpServer } from './scripted-rpc.js';

const EVENTS = { 'content-type': 'text/event-stream' };
const call = (skill, parts?) => billed(skill.run(requestWith(parts)));
const costOf = (...paths) => ({
  max: '1',
  per: Object.fromEntries(paths.map((path) => [path, '1'])),
});

test.each([
  ['a list of chunks', 'application/json', '[{"n":1},{"n":7},{"n":null}]', 'n', 7],
  ['lines of JSON', 'application/x-ndjson', '{"n":1}\r\n{"n":7}\n{"done":true}\n', 'n', 7],
  ['an item of a list', 'application/json', '{"a":[{"n":1},{"n":2.5}]}', 'a.1.n', 2.5],
  ['every item of a list', 'application/json', '{"a":[{"n":1},{},{"n":2}]}', 'a.*.n', 3],
  ['an empty list', 'application/json', '{"a":[]}', 'a.*.n', undefined],
  ['a key with dots', 'application/json', '{"m":{"com.x/use":{"n":3}}}', 'm.com.x/use.n', 3],
  ['zero', 'application/json', '{"n":0}', 'n', 0],
  ['a vast number', 'application/json', '{"n":1e999}', 'n', Number.MAX_VALUE],
  ['a negative number', 'application/json', '{"n":-1}', 'n', undefined],
  ['digits in a string', 'application/json', '{"n":"7"}', 'n', undefined],
  ['what only JavaScript has', 'application/json', '{"n":"seven"}', 'n.length', undefined],
  ['a page', 'text/html', '{"n":7}', 'n', undefined],
])('%s', async (_what, type, body, path, figure) => {
  const { skill } = await skillAnswering(
    (_call, response) => response.writeHead(200, { 'content-type': type }).end(body),
    { protocol: 'rest', cost: costOf(path) },
  );
  const { outcome, quantities } = await call(skill, data({}));
  expect(outcome).toBe('completed');
  expect(quantities).toEqual(figure === undefined ? undefined : { [path]: figure });
});

describe.each(['http', 'rest'])('a skill of the protocol %s', (protocol) => {
  const settings = { protocol, cost: costOf('usage.in', 'usage.out') };

  test('reports figures with a rejection', async () => {
    const body = { error: { message: 'Too long' }, usage: { in: 9 } };
    const { skill } = await skillAnswering((_, response) => answer(response, body, 422), settings);
    expect(await call(skill)).toMatchObject({ outcome: 'rejected', quantities: { 'usage.in': 9 } });
  });

  test('that is stopped midway keeps the figures so far', async () => {
    const { skill } = await skillAnswering((_call, response) => {
      const send = openEvents(response);
      send({ parts: text('a'), usage: { in: 9, out: 1 } });
      send({ parts: text('b'), usage: { out: 2 } });
    }, settings);
    const { run } = stream(skill);
    await eventually(() => run.bill('canceled').quantities?.['usage.out'] === 2);
    run.stop();
    expect(run.bill('canceled').quantities).toEqual({ 'usage.in': 9, 'usage.out': 2 });
  });
});

test.each([
  ['in an event of their own', [null, { usage: { n: 4 } }], 'completed'],
  ['in a named event', ['usage', { usage: { n: 4 } }], 'completed'],
  ['beside an error', [null, { error: 'broken', usage: { n: 4 } }], 'failed'],
])("an http skill's stream may give figures %s", async (_where, last, outcome) => {
  const events = [[null, { parts: text('a'), usage: { n: 1 } }], last].map(eventText).join('');
  const { skill } = await skillAnswering(
    (_call, response) => response.writeHead(200, EVENTS).end(events),
    { cost: costOf('usage.n') },
  );
  const { run, pieces } = stream(skill);
  expect(await billed(run)).toMatchObject({ outcome, quantities: { 'usage.n': 4 } });
  expect(pieces).toEqual([text('a')]);
});

test.each([false, true])("an MCP tool's result has figures, with isError %s", async (isError) => {
  const result = { content: [], isError, structuredContent: { pages: 3 }, _meta: { gpu: 0.5 } };
  const { skill } = await scriptedMcpServer(
    (request, response) => answer(response, rpcResult(request, result)),
    { toolErrors: 'rejection', cost: costOf('structuredContent.pages', '_meta.gpu') },
  );
  expect(await call(skill)).toMatchObject({
    outcome: isError ? 'rejected' : 'completed',
    quantities: { 'structuredContent.pages': 3, '_meta.gpu': 0.5 },
  });
});

describe.each(['0.3', '1.0'])('an agent of A2A %s', (version) => {
  const settings = { cost: costOf('metadata.tokens') };
  const KINDS = { task: 'task', message: 'message', statusUpdate: 'status-update' };
  const sent = (key, value) =>
    version === '1.0' ? { [key]: value } : { kind: KINDS[key], ...value };
  const working = sent('task', { id: 't', status: { state: 'working' }, metadata: { tokens: 1 } });
  const done = { status: { state: 'completed' }, metadata: { tokens: 8 } };
  const expected = { outcome: 'completed', quantities: { 'metadata.tokens': 8 } };

  test.each([
    ['its message', [sent('message', { parts: [], metadata: { tokens: 8 } })]],
    ['the task that is polled', [working, { id: 't', ...done }]],
  ])('reports figures in %s', async (_where, results) => {
    const script = (request, response) => answer(response, rpcResult(request, results.shift()));
    const { skill } = await scriptedAgent(CARDS[version], script, settings);
    expect(await call(skill)).toMatchObject(expected);
  });

  test('reports figures in its stream', async () => {
    const script = ({ id }, response) => {
      const send = openEvents(response);
      send({ jsonrpc: '2.0', id, result: working });
      send({ jsonrpc: '2.0', id, result: sent('statusUpdate', { taskId: 't', ...done }) });
    };
    const { skill } = await scriptedAgent(CARDS[version], script, settings);
    expect(await billed(stream(skill).run)).toMatchObject(expected);
  });
});
