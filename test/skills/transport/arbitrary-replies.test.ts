import fc from 'fast-check';
import { stringifyJson } from '../../../src/platform/json/json.js';
import { partSchema } from '../../../src/wire/parts.js';
import { requestWith, skillAnswering } from '../harness.js';
import { CARDS, scriptedAgent, scriptedMcpServer } from '../scripted-rpc.js';

const SERVICES = {
  http: (script) => skillAnswering(script),
  rest: (script) => skillAnswering(script, { protocol: 'rest' }),
  'a2a 0.3': (script) => scriptedAgent(CARDS['0.3'], script),
  'a2a 1.0': (script) => scriptedAgent(CARDS['1.0'], script),
  mcp: (script) => scriptedMcpServer(script),
};

const CONTENT = 'confidential';
const junk = fc.oneof(fc.constant(CONTENT), fc.jsonValue({ maxDepth: 2 }));

/** A value like `sample`, with junk in some places, so that it gets past the first checks. */
function spoiled(sample) {
  let faithful = fc.constant(sample);
  if (Array.isArray(sample)) faithful = fc.tuple(...sample.map(spoiled));
  else if (typeof sample === 'object') {
    const entries = Object.entries(sample).map(([key, value]) => [key, spoiled(value)]);
    faithful = fc.record(Object.fromEntries(entries));
  }
  return fc.oneof({ weight: 15, arbitrary: faithful }, junk, fc.constant(undefined));
}

const parts = [
  { kind: 'text', text: CONTENT },
  { kind: 'data', data: { [CONTENT]: 1 } },
];
const artifacts = [{ name: CONTENT, parts }];
const task = (state) => ({ id: 't', status: { state, message: { parts } }, artifacts });
const SAMPLES = [
  { parts },
  { artifacts },
  { id: 'ID', error: { code: -32602, message: CONTENT } },
  { id: 'ID', result: { kind: 'task', ...task('completed'), task: task('TASK_STATE_COMPLETED') } },
  { id: 'ID', result: { content: [{ type: 'text', text: CONTENT }], isError: false } },
];

const json = fc.oneof(...SAMPLES.map(spoiled)).map((value) => JSON.stringify(value) ?? '');
const events = fc.array(json, { maxLength: 3 }).map((all) => {
  return all.map((each) => `data: ${each}\n\n`).join('');
});
const anyType = fc.constantFrom('application/json', 'text/event-stream', 'a/b;charset=utf-16', '');
const replies = fc.record({
  status: fc.constantFrom(200, 200, 200, 200, 200, 200, 204, 302, 400, 404, 500),
  typeAndBody: fc.oneof(
    fc.tuple(fc.constant('application/json'), json),
    fc.tuple(fc.constant('text/event-stream'), events),
    fc.tuple(anyType, fc.oneof(json, fc.uint8Array(), fc.constant(`{"a": ${CONTENT}`))),
  ),
  streams: fc.boolean(),
});

test.each(Object.keys(SERVICES))('any reply to %s gives a well-formed result', async (name) => {
  let reply;
  const { skill } = await SERVICES[name](({ id, method }, response) => {
    // Ends the polling of a task whose state is junk.
    if (/get|cancel/i.test(method)) return response.writeHead(500).end();
    const [type, body] = reply.typeAndBody;
    response.writeHead(reply.status, { 'content-type': type });
    response.end(typeof body === 'string' ? body.replaceAll('"ID"', `"${id}"`) : body);
  });

  const outcomes = new Set();
  const isWellFormed = fc.asyncProperty(replies, async (next) => {
    reply = next;
    const received = [];
    const onPiece = reply.streams ? (piece) => received.push(piece) : undefined;
    const result = await skill.run(requestWith(), onPiece).result;
    outcomes.add(result.outcome);
    expect(skill.inFlight).toBe(0);
    if (result.outcome === 'completed') {
      received.push(...result.artifacts.map((artifact) => artifact.parts));
      expect(received).not.toEqual([]);
    } else {
      expect(result.reason).toMatch(/./su);
      // An error class in the log would be a bug of ours, caught by the last resort.
      expect(result.detail).not.toMatch(new RegExp(`${CONTENT}|Error`));
      const { cause, ...told } = result;
      if (result.outcome === 'failed') expect(stringifyJson(told)).not.toContain(CONTENT);
    }
    for (const piece of received) partSchema.array().min(1).parse(piece);
  });
  await fc.assert(isWellFormed, { seed: 7, numRuns: 400 });
  expect([...outcomes].sort()).toEqual(['completed', 'failed', 'rejected']);
});
