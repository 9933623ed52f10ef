import fc from 'fast-check';
import { baseDialect, v1Dialect } from '../../src/api/a2a/dialects.js';
import { readShape } from '../../src/upstreams/transport/reply.js';
import { A2A_03 } from '../../src/wire/a2a/v03.js';
import { A2A_10 } from '../../src/wire/a2a/v1.js';
import { toolAnswer } from '../../src/wire/mcp/tools.js';
import { partList, partSchema } from '../../src/wire/parts.js';

const sendBase = (parts) =>
  baseDialect.methods.get('message/send')({
    message: { kind: 'message', role: 'user', messageId: 'm', parts },
  });
const send = v1Dialect.methods.get('SendMessage');
const sendV1 = (parts) => send({ message: { role: 'ROLE_USER', messageId: 'm', parts } });
const taskWith = (parts) => ({ id: 't', status: { state: 'completed' }, artifacts: [{ parts }] });

test.each([
  ['a message in the base dialect', sendBase, 'message.parts[1]'],
  ['a message in 1.0', sendV1, 'message.parts[1]'],
  ['an http skill’s reply', (parts) => readShape(partList, parts), 'at 1'],
  ['a 0.3 agent’s task', (parts) => readShape(A2A_03.task, taskWith(parts)), 'artifacts.0.parts.1'],
  ['a 1.0 agent’s task', (parts) => readShape(A2A_10.task, taskWith(parts)), 'artifacts.0.parts.1'],
  ['a tool’s result', (content) => readShape(toolAnswer, { content }), 'content.1'],
])('%s is read no further than its first bad part', (_name, read, place) => {
  const readThird = jest.fn(() => 1);
  const parts = Object.defineProperty([{ kind: 'text', text: 'good' }, 1], 2, { get: readThird });
  expect(() => read(parts)).toThrow(place);
  expect(readThird).not.toHaveBeenCalled();
});

test.each([[[]], [undefined], ['text'], [{ length: 1 }]])('%j is no list of parts', (parts) => {
  expect(() => sendBase(parts)).toThrow(/message\.parts: expected a list of at least one/);
  expect(() => sendV1(parts)).toThrow(/message\.parts: expected a list of at least one/);
});

test('a message without the key parts is refused', () => {
  expect(() => send({ message: { role: 'ROLE_USER', messageId: 'm' } })).toThrow(
    'message.parts: expected a list',
  );
});

test('the shortcut for plain parts agrees with their schema', () => {
  const field = fc.constantFrom(undefined, null, '', 'words', 1, [], { a: 1 });
  const kind = fc.constantFrom('text', 'data', 'file');
  const part = fc.record({ kind, text: field, data: field, metadata: field, extra: field });
  const agrees = fc.property(part, (value) => {
    expect(partList.safeParse([value]).data?.[0]).toEqual(partSchema.safeParse(value).data);
  });
  fc.assert(agrees, { seed: 1, numRuns: 1000 });
});
