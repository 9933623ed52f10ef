import { parseJson, stringifyJson } from '../../src/platform/json/json.js';
import { answer, startSkill } from '../support/mock-skill.js';
import { eventually } from '../support/servers.js';
import {
  call,
  completedWith,
  data,
  DELICATE_JSON,
  forThisTest,
  openEvents,
  skillAnswering,
  skillAt,
  stream,
  text,
  TRACEPARENT,
} from './harness.js';

const JSON_TYPE = 'application/json';

async function resultOf(type, body, status = 200) {
  const { skill } = await skillAnswering((_call, response) => {
    response.writeHead(status, type ? { 'content-type': type } : {}).end(body);
  });
  return call(skill);
}

test('the skill gets the envelope, its own headers and the trace', async () => {
  const service = forThisTest(await startSkill());
  const skill = skillAt(`${service.url}/echo?v=2`, { headers: { 'X-Key': 'secret' } });
  expect(await call(skill, text('hi'), { taskId: 't' })).toEqual(completedWith(text('hi')));

  const [{ method, url, headers, body }] = service.calls;
  expect([method, url]).toEqual(['POST', '/echo?v=2']);
  expect(headers).toMatchObject({ 'x-key': 'secret', traceparent: TRACEPARENT });
  expect(body).toEqual({
    taskId: 't',
    contextId: 'context',
    skillId: 'the_skill',
    account: { id: 'acme', plan: 'pro' },
    subject: 'user-17',
    client: null,
    message: { messageId: 'message', parts: text('hi'), metadata: {} },
  });
});

test('content passes intact both ways', async () => {
  const { skill, service } = await skillAnswering((_call, response) => {
    answer(response, `{"parts":[{"kind":"data","data":${DELICATE_JSON}}]}`);
  });
  const { artifacts } = await call(skill, data(parseJson(DELICATE_JSON)));
  expect(service.calls[0].raw).toContain(DELICATE_JSON);
  expect(stringifyJson(artifacts[0].parts[0].data)).toBe(DELICATE_JSON);
});

test('artifacts keep their names', async () => {
  const artifacts = [{ name: 'first', parts: text('a') }, { parts: data({ b: 1 }) }];
  const result = await resultOf(JSON_TYPE, JSON.stringify({ artifacts }));
  expect(result).toEqual({ outcome: 'completed', artifacts });
});

test.each([
  ['another object', JSON_TYPE, '{"a":1}', data({ a: 1 })],
  ['a list', 'application/vnd.api+json', '[1]', data({ value: [1] })],
  ['null', JSON_TYPE, 'null', data({ value: null })],
  ['JSON after a byte-order mark', JSON_TYPE, '\ufeff{"a":1}', data({ a: 1 })],
  ['JSON with no type', undefined, '{"a":1}', data({ a: 1 })],
  ['text with no type', undefined, '42', text('42')],
  ['text that looks like JSON', 'text/plain', '{"a":1}', text('{"a":1}')],
  ['Latin-1', 'text/plain; charset="ISO-8859-1"', Buffer.from('café', 'latin1'), text('café')],
  ['UTF-16', `${JSON_TYPE};charset=utf-16`, Buffer.from('\ufeff{}', 'utf16le'), data({})],
  ['an empty body', JSON_TYPE, '', text('')],
  ['no parts', JSON_TYPE, '{"parts":[]}', text('')],
])('%s is one part', async (_name, type, body, parts) => {
  expect(await resultOf(type, body)).toEqual(completedWith(parts));
});

test.each([
  ['broken JSON', JSON_TYPE, '{"private": private}', 'not JSON'],
  ['a bad part', JSON_TYPE, '{"parts":[{"kind":"private"}]}', 'parts.0.kind'],
  ['deep JSON', JSON_TYPE, '['.repeat(100_000), 'nested'],
  ['JSON that is not UTF-8', JSON_TYPE, Buffer.from([0x89, 0x50, 0xff]), 'not text'],
  ['an unknown charset', 'text/plain; charset=private', 'a', 'charset'],
  ['too much', 'text/plain', 'private'.repeat(200_000), '1000000 bytes'],
])('%s fails, and the log gets the cause without content', async (_name, type, body, cause) => {
  const result = await resultOf(type, body);
  expect(result).toMatchObject({ outcome: 'failed', detail: expect.stringContaining(cause) });
  expect(result.detail + result.reason).not.toContain('private');
});

test.each([400, 404, 409, 410, 412, 413, 422, 428])(
  '%d rejects, in the skill’s words',
  async (status) => {
    const result = await resultOf(JSON_TYPE, '{"error":{"message":"No such day"}}', status);
    expect(result).toEqual({
      outcome: 'rejected',
      reason: 'No such day',
      detail: `HTTP ${status}`,
    });
  },
);

test.each([401, 403, 500])('%d fails, without the skill’s words', async (status) => {
  const result = await resultOf(JSON_TYPE, '{"error":{"message":"at db.internal"}}', status);
  const reason = 'The skill failed.';
  const cause = expect.stringContaining('at db.internal');
  expect(result).toEqual({ outcome: 'failed', reason, detail: `HTTP ${status}`, cause });
});

test('without a message, 400 still rejects and 404 fails', async () => {
  expect((await resultOf('text/html', 'Bad', 400)).outcome).toBe('rejected');
  expect((await resultOf('text/html', 'Lost', 404)).outcome).toBe('failed');
});

describe('a stream', () => {
  const piece = (content) => ({ parts: text(content) });

  test('is passed on as it comes, even when a character is split', async () => {
    let response;
    const { skill } = await skillAnswering((_call, opened) => (response = opened));
    const { result, pieces } = stream(skill);
    await eventually(() => response);
    openEvents(response)(piece('one'));
    const second = Buffer.from(`: idle\r\n\r\ndata: ${JSON.stringify(piece('é'))}\r\n\r\n`);
    const middle = second.indexOf('é') + 1;
    response.write(second.subarray(0, middle));
    await eventually(() => pieces.length === 1);
    response.end(second.subarray(middle));

    expect(await result).toEqual({ outcome: 'completed', artifacts: [] });
    expect(pieces).toEqual([text('one'), text('é')]);
  });

  test.each([
    ['is reset', (response) => response.write('', () => response.destroy())],
    ['ends inside an event', (response) => response.end('data: {"parts":[')],
    ['ends inside a field name', (response) => response.end('dat')],
    ['has an event without parts', (response) => response.write('data: {"error":1}\n\n')],
  ])('that %s fails after its first piece', async (_how, spoil) => {
    const route = (_call, response) => {
      openEvents(response)(piece('one'));
      spoil(response);
    };
    const { skill, service } = await skillAnswering(route);
    const { result, pieces } = stream(skill);
    expect((await result).outcome).toBe('failed');
    expect(pieces).toEqual([text('one')]);
    await eventually(() => service.calls[0].closed);
  });
});
